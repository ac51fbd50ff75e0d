/*
 * sync_standby.c
 *	  streamext.sync() on a standby: waits until streams show what has been replayed.
 *
 * A standby can ask for no batch.  But it has the logs and the frontiers, so it can tell when the
 * primary's batches have consumed the chunks that some snapshot, the stream's goal, sees.  A goal
 * is taken once all chunks that matter are there: those of the streams above, and the decoder's.
 */
#include "postgres.h"

#include "access/xlogrecovery.h"
#include "utils/snapmgr.h"

#include "api/sync.h"
#include "capture/logical/stored_position.h"
#include "catalog/names.h"
#include "log/log.h"
#include "log/progress.h"
#include "util/subtransaction.h"

struct ReplayWait
{
	MemoryContext context;
	XLogRecPtr replayed; /* when the wait began */
	bool is_decoded;	 /* the decoder has got that far */
	List *goals;
};

typedef struct Goal
{
	int32 stream_id;
	Snapshot snapshot;
	bool is_reached;
} Goal;

/* The argument of look_for_backlog(). */
typedef struct Look
{
	const Stream *stream;
	Goal *goal;
} Look;

static bool is_below_any(const Stream *stream, List *targets);
static bool has_caught_up(ReplayWait *wait, const Stream *stream);
static Goal *provide_goal(ReplayWait *wait, const Stream *stream);
static void look_for_backlog(void *arg);

/* Starts a wait for what has been replayed so far.  The record in progress may be visible too. */
ReplayWait *
sync_replay_begin(void)
{
	ReplayWait *wait = palloc(sizeof(ReplayWait));

	*wait = (ReplayWait){.context = CurrentMemoryContext, .replayed = GetCurrentReplayRecPtr(NULL)};
	return wait;
}

/* A stream that does not show all of that yet, or NULL.  Each follows those that it reads. */
const Stream *
sync_replay_first_unfinished(ReplayWait *wait, List *streams)
{
	const Stream *first = NULL;
	List *unfinished = NIL;
	ListCell *cell;

	foreach(cell, streams)
	{
		const Stream *stream = lfirst(cell);

		if (!is_below_any(stream, unfinished) && has_caught_up(wait, stream))
			continue;
		unfinished = lappend_oid(unfinished, stream->target);
		if (first == NULL)
			first = stream;
	}
	list_free(unfinished);
	return first;
}

/* Releases the snapshots of a wait. */
void
sync_replay_end(ReplayWait *wait)
{
	ListCell *cell;

	foreach(cell, wait->goals)
		UnregisterSnapshot(((Goal *) lfirst(cell))->snapshot);
	list_free_deep(wait->goals);
	pfree(wait);
}

/* Whether a stream directly reads one of these tables. */
static bool
is_below_any(const Stream *stream, List *targets)
{
	ListCell *cell;

	foreach(cell, targets)
	{
		if (stream_source(stream, lfirst_oid(cell)) != NULL)
			return true;
	}
	return false;
}

/* Whether a stream shows what had been replayed, given that those above it do. */
static bool
has_caught_up(ReplayWait *wait, const Stream *stream)
{
	Look look = {.stream = stream};
	ErrorData *error;

	if (stream_is_logical(stream) && !wait->is_decoded)
		wait->is_decoded = stored_position_covers(wait->replayed);
	if (stream->rebuild != NULL || (stream_is_logical(stream) && !wait->is_decoded))
		return false;

	look.goal = provide_goal(wait, stream);
	if (look.goal->is_reached)
		return true;

	/* The rollback releases the logs' locks, which would hold up the replay of a DROP. */
	error = subtransaction_run(look_for_backlog, &look,
							   SUBTRANSACTION_ROLL_BACK | SUBTRANSACTION_FREE_MEMORY);
	if (error != NULL)
		ReThrowError(error);
	return look.goal->is_reached;
}

/* Returns a stream's goal, which the first call takes. */
static Goal *
provide_goal(ReplayWait *wait, const Stream *stream)
{
	MemoryContext previous;
	Goal *goal;
	ListCell *cell;

	foreach(cell, wait->goals)
	{
		if (((Goal *) lfirst(cell))->stream_id == stream->id)
			return lfirst(cell);
	}

	previous = MemoryContextSwitchTo(wait->context);
	goal = palloc(sizeof(Goal));
	*goal = (Goal){.stream_id = stream->id, .snapshot = RegisterSnapshot(GetLatestSnapshot())};
	wait->goals = lappend(wait->goals, goal);
	MemoryContextSwitchTo(previous);
	return goal;
}

/* The SubtransactionAction that finds out whether a stream has reached its goal. */
static void
look_for_backlog(void *arg)
{
	const Look *look = arg;
	Snapshot latest = RegisterSnapshot(GetLatestSnapshot());
	Progress progress = {.stream_id = look->stream->id};
	bool is_reached = progress_read(&progress, latest);
	ListCell *cell;

	UnregisterSnapshot(latest);
	foreach(cell, look->stream->sources)
	{
		Oid log = internal_relid(log_table_name(((StreamSource *) lfirst(cell))->log_id));
		LogScan *scan;
		LogEntry entry;

		/* Without its log the stream has been dropped, as the caller is about to learn. */
		is_reached &= OidIsValid(log);
		if (!is_reached)
			break;
		scan = log_scan_begin(log, &progress.frontier, look->goal->snapshot);
		is_reached = !log_scan_next(scan, &entry);
		log_scan_end(scan);
	}
	look->goal->is_reached = is_reached;
}
