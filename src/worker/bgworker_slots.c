/*
 * bgworker_slots.c
 *	  What is done and reported when max_worker_processes is exhausted.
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
#define STARVATION_DELAY MILLISECONDS(1000)

#define WARN_EVERY MILLISECONDS(60000)

static bool has_launcher = false;

/* Registers the launcher.  Only the postmaster's list shows whether a slot was free for it. */
void
bgworker_slots_register_launcher(BackgroundWorker *launcher)
{
	char before[sizeof(BackgroundWorkerList)];

	memcpy(before, &BackgroundWorkerList, sizeof(before));
	RegisterBackgroundWorker(launcher);
	has_launcher = memcmp(before, (char *) &BackgroundWorkerList, sizeof(before)) != 0;
}

/*
 * Warns that no slot is free for a process.  The warning is rate-limited, because it would recur
 * at each turn when databases take turns.
 */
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

/*
 * Records whether a database needs a worker while none runs and none can be started.  If that
 * lasts, a decoder is stopped to make room.
 */
void
bgworker_slots_note_starving(bool is_starving, Oid database)
{
	static TimestampTz starved_at = NEVER;
	TimestampTz now = GetCurrentTimestamp();

	if (!is_starving)
	{
		starved_at = NEVER;
		pg_atomic_write_u32(&worker_shared->starved, 0);
	}
	else if (starved_at == NEVER)
		starved_at = now + STARVATION_DELAY;
	else if (now >= starved_at)
	{
		starved_at = now + STARVATION_DELAY;
		pg_atomic_write_u32(&worker_shared->starved, 1);
		decoders_stop_one(database);
	}
}

/*
 * Returns why no stream of this server is being maintained, or NULL.  On a standby that is
 * normal.
 */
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
