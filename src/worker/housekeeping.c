/*
 * housekeeping.c
 *	  Finds the streams that run no batches, to limit their backlog or to drop them.
 *
 * Neither task can become necessary without a commit or a wake-up, so an idle database
 * does no housekeeping.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/streams.h"
#include "catalog/temporary.h"
#include "engine/engine.h"
#include "worker/backlog.h"
#include "worker/housekeeping.h"
#include "worker/shared.h"
#include "worker/transaction.h"
#include "worker/worker.h"

/* The least time between rounds: while rows change, and after a statement about streams. */
#define USUAL_INTERVAL MILLISECONDS(1000)
#define SHORT_INTERVAL MILLISECONDS(20)

/* Measuring a large backlog takes long, so the next round waits this many times as long. */
#define REST_FACTOR 10

/* Runs in a transaction of its own, and returns false if it is to be tried again. */
typedef bool (*HousekeepingTask)(Stream *stream);

static TimestampTz due = 0;
static TimestampTz rested_at = 0;
static uint64 seen_wake_ups = 0;

static bool run_round(void);
static bool run_task(HousekeepingTask task, int32 stream_id);

/* Runs a round of housekeeping if one is due, and returns when the next is. */
TimestampTz
housekeeping_run(bool saw_changes)
{
	uint64 wake_ups = workers_change_count(ANY_LOG);
	TimestampTz start = GetCurrentTimestamp();
	TimestampTz end;

	if (saw_changes)
		due = Min(due, rested_at + (wake_ups != seen_wake_ups ? SHORT_INTERVAL : USUAL_INTERVAL));
	if (start < due)
		return due;

	seen_wake_ups = wake_ups;
	due = run_round() ? NEVER : start + USUAL_INTERVAL;
	end = GetCurrentTimestamp();
	rested_at = end + (end - start) * REST_FACTOR;
	return due;
}

/*
 * Tries to lock a stream for changing its record, without waiting.  A subscriber has no view to
 * lock, so a temporary stream's target is locked too.
 */
bool
housekeeping_lock_stream(const Stream *stream)
{
	return engine_lock_stream(stream, false) &&
		   (!stream_is_temporary(stream) ||
			ConditionalLockRelationOid(stream->target, ShareUpdateExclusiveLock));
}

/*
 * Finds the abandoned and the stopped streams and runs their tasks, newest stream first.  Returns
 * false if something is left to do.
 */
static bool
run_round(void)
{
	MemoryContext context =
		AllocSetContextCreate(TopMemoryContext, "streamext housekeeping", ALLOCSET_DEFAULT_SIZES);
	List *abandoned = NIL;
	List *stopped = NIL;
	bool done = true;
	ListCell *cell;

	worker_begin_transaction("looking for stopped streams", false);
	(void) set_config_option("lock_timeout", "0", PGC_SUSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true,
							 0, false);
	MemoryContextSwitchTo(context);
	foreach(cell, catalog_all_streams())
	{
		Stream *stream = lfirst(cell);

		if (stream->name == NULL)
			continue;
		if (stream_is_abandoned(stream))
			abandoned = lcons_int(stream->id, abandoned);
		else if (stream_holding_back(stream, true) != NULL)
			stopped = lcons_int(stream->id, stopped);
	}
	worker_commit();

	foreach(cell, abandoned)
		done &= run_task(abandoned_stream_drop, lfirst_int(cell));
	foreach(cell, stopped)
		done &= run_task(backlog_limit_enforce, lfirst_int(cell));
	MemoryContextSwitchTo(TopMemoryContext);
	MemoryContextDelete(context);
	return done;
}

/* Runs a task for a stream, if that still exists.  Returns false if it is to be tried again. */
static bool
run_task(HousekeepingTask task, int32 stream_id)
{
	volatile bool done = false;

	PG_TRY();
	{
		Stream *stream;
		bool result;

		worker_begin_transaction("looking after a stopped stream", true);
		PushActiveSnapshot(GetTransactionSnapshot());
		stream = catalog_stream_by_id(stream_id);
		result = stream == NULL || stream->name == NULL || task(stream);
		PopActiveSnapshot();
		worker_commit();
		done = result;
	}
	PG_CATCH();
	{
		if (geterrcode() != ERRCODE_LOCK_NOT_AVAILABLE)
			EmitErrorReport();
		MemoryContextSwitchTo(TopMemoryContext);
		FlushErrorState();
		worker_abort();
	}
	PG_END_TRY();
	return done;
}
