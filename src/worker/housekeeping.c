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

/* In a transaction of its own; returns false if it is to be tried again. */
typedef bool (*Chore)(Stream *stream);

static TimestampTz due = 0;
static TimestampTz rested_at = 0;
static uint64 seen_wake_ups = 0;

static bool do_round(void);
static bool do_chore(Chore chore, int32 stream_id);

/* Does a round if it is time, and returns when it next is. */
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
	due = do_round() ? NEVER : start + USUAL_INTERVAL;
	end = GetCurrentTimestamp();
	rested_at = end + (end - start) * REST_FACTOR;
	return due;
}

/* Takes the right to change a stream's record, if that needs no wait.  A subscriber has no view. */
bool
housekeeping_lock_stream(const Stream *stream)
{
	return engine_lock_stream(stream, false) &&
		   (!stream_is_temporary(stream) ||
			ConditionalLockRelationOid(stream->target, ShareUpdateExclusiveLock));
}

/* Looks at every stream, newest first.  Returns false if something is left to do. */
static bool
do_round(void)
{
	MemoryContext context =
		AllocSetContextCreate(TopMemoryContext, "streamext upkeep", ALLOCSET_DEFAULT_SIZES);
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
		done &= do_chore(abandoned_stream_drop, lfirst_int(cell));
	foreach(cell, stopped)
		done &= do_chore(backlog_limit_enforce, lfirst_int(cell));
	MemoryContextSwitchTo(TopMemoryContext);
	MemoryContextDelete(context);
	return done;
}

/* Runs a chore for a stream, if that still exists. */
static bool
do_chore(Chore chore, int32 stream_id)
{
	volatile bool done = false;

	PG_TRY();
	{
		Stream *stream;
		bool result;

		worker_begin_transaction("looking after a stopped stream", true);
		PushActiveSnapshot(GetTransactionSnapshot());
		stream = catalog_stream_by_id(stream_id);
		result = stream == NULL || stream->name == NULL || chore(stream);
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
