/*
 * bgworker_slots.c
 *	  What is done and said when max_worker_processes leaves no room for a worker.
 *
 * A decoder is of no use without a worker, so the first worker goes before all
 * decoders, and they go before further workers.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "postmaster/bgworker_internals.h"
#include "utils/timestamp.h"

#include "worker/bgworker_slots.h"
#include "worker/decoder_launcher.h"
#include "worker/shared.h"

/* Parallel queries take slots too, but mostly not for long. */
#define PATIENCE MILLISECONDS(1000)

#define WARN_EVERY MILLISECONDS(60000)

static bool has_launcher = false;

/* Registers the launcher.  That it found no room shows only in the postmaster's list. */
void
bgworker_slots_register_launcher(BackgroundWorker *launcher)
{
	char before[sizeof(BackgroundWorkerList)];

	memcpy(before, &BackgroundWorkerList, sizeof(before));
	RegisterBackgroundWorker(launcher);
	has_launcher = memcmp(before, (char *) &BackgroundWorkerList, sizeof(before)) != 0;
}

/* Warns that a process found no room.  When databases take turns, that happens at each turn. */
void
bgworker_slots_warn(const char *who)
{
	static TimestampTz quiet_until = 0;
	TimestampTz now = GetCurrentTimestamp();

	if (now < quiet_until)
		return;
	quiet_until = now + WARN_EVERY;
	ereport(WARNING, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
			errmsg("%s is waiting for a background worker slot", who),
			errhint("Consider increasing max_worker_processes."));
}

/* The launcher says whether a database needs a worker while none runs and none can be started. */
void
bgworker_slots_note_starving(bool is_starving, Oid database)
{
	static TimestampTz patient_until = NEVER;
	TimestampTz now = GetCurrentTimestamp();

	if (!is_starving)
	{
		patient_until = NEVER;
		pg_atomic_write_u32(&worker_shared->starved, 0);
	}
	else if (patient_until == NEVER)
		patient_until = now + PATIENCE;
	else if (now >= patient_until)
	{
		patient_until = now + PATIENCE;
		pg_atomic_write_u32(&worker_shared->starved, 1);
		decoders_stop_one(database);
	}
}

/* Why no stream of this server is being maintained, or NULL.  A standby is not meant to. */
const char *
workers_problem(void)
{
	if (worker_shared == NULL)
		return "streamext is not in shared_preload_libraries";
	if (!RecoveryInProgress() &&
		(!has_launcher || pg_atomic_read_u32(&worker_shared->starved) != 0))
		return "none of max_worker_processes is free";
	return NULL;
}
