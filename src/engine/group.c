/*
 * group.c
 *	  Runs a batch for a group of streams, in the caller's transaction.
 *
 * The caller locks every stream, prepares the group, which locks what the
 * streams read and write, takes one snapshot, and runs the group.  Unless the
 * caller is ready to run the transaction again, each stream runs in a
 * subtransaction, so that one that fails holds back only those below.
 * An error about locks or cancellation is no stream's fault, and is passed on.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "portability/instr_time.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "capture/capture.h"
#include "catalog/graph.h"
#include "catalog/history.h"
#include "catalog/names.h"
#include "catalog/streams.h"
#include "compat/compat.h"
#include "engine/batch.h"
#include "engine/clock.h"
#include "engine/engine.h"
#include "engine/owner/owner.h"
#include "engine/rebuild.h"
#include "engine/reject/culprit.h"
#include "engine/retention/late_purge.h"
#include "engine/runtime.h"
#include "util/broken.h"
#include "util/revocations.h"
#include "util/subtransaction.h"

typedef struct Attempt
{
	void (*action)(struct Attempt *attempt);
	const Stream *stream;
	BatchResult *result;
	bool wait;
	bool consolidate_first;
	bool locked;
	bool is_postponed;
	XLogRecPtr wal_position; /* of the snapshot */
} Attempt;

static BatchOutcome outcome_so_far(List *group, const BatchResult *results, int position);
static void prepare_stream(Attempt *attempt);
static void run_stream(Attempt *attempt);
static void purge_stream(Attempt *attempt);
static bool try_as_owner(Attempt *attempt, bool blame_locks);
static void act_as_owner(void *arg);
static void note_failure(Attempt *attempt);
static void find_culprit(const Attempt *attempt);

/*
 * Takes the lock that lets one process at a time maintain or alter a stream: a
 * self-conflicting one on its view, which does not hinder readers.
 */
bool
engine_lock_stream(const Stream *stream, bool wait)
{
	Oid view = internal_relid(definition_name(stream->id));

	if (!OidIsValid(view))
		return true;
	if (!wait)
		return ConditionalLockRelationOid(view, ShareUpdateExclusiveLock);
	LockRelationOid(view, ShareUpdateExclusiveLock);
	return true;
}

/* Locks a stream and all connected to it, waiting if need be, and returns them. */
List *
engine_lock_group(int32 stream_id)
{
	for (;;)
	{
		uint64 generation = catalog_generation();
		List *group = catalog_group_of(stream_id);
		ListCell *cell;

		foreach(cell, group)
			engine_lock_stream(lfirst(cell), true);
		if (generation == catalog_generation())
			return group;
	}
}

/* Whether this transaction has a stream's lock. */
bool
engine_holds_stream(const Stream *stream)
{
	Oid view = internal_relid(definition_name(stream->id));

	return OidIsValid(view) && compat_holds_lock(view, ShareUpdateExclusiveLock);
}

/*
 * Runs a batch of locked groups in a user's transaction, and leaves its snapshot
 * active.  One stream is held back, and so are other users': their messages would
 * reach this client, and this session's settings their rows.
 */
BatchResult *
engine_catch_up(List *streams, Oid held_back)
{
	BatchResult *results = palloc0(list_length(streams) * sizeof(BatchResult));
	ListCell *cell;
	ListCell *source;

	foreach(cell, streams)
	{
		const Stream *stream = lfirst(cell);

		results[foreach_current_index(cell)].held_back =
			stream->target == held_back || stream->name == NULL ||
			!pg_class_ownercheck(stream->target, GetUserId());
		foreach(source, stream->sources)
			capture_check_not_writing(((StreamSource *) lfirst(source))->relid);
	}
	engine_prepare_group(streams, results, true);
	clock_read();
	PushCopiedSnapshot(GetLatestSnapshot());
	engine_run_group(streams, results, capture_wal_position(streams));
	return results;
}

/*
 * Compiles the group's streams and locks their relations, which must happen
 * before the snapshot is taken, as TRUNCATE and ATTACH ignore snapshots.  Returns
 * false if a lock is held and we are not to wait.
 */
bool
engine_prepare_group(List *group, BatchResult *results, bool wait)
{
	for (int i = 0; i < list_length(group); i++)
	{
		Attempt attempt = {.action = prepare_stream,
						   .stream = list_nth(group, i),
						   .result = &results[i],
						   .wait = wait};
		Runtime *runtime;

		results[i].is_interrupted = false;
		results[i].microseconds = 0;
		results[i].culprit = NULL;
		results[i].profile = NULL;
		results[i].outcome = outcome_so_far(group, results, i);
		if (results[i].outcome != BATCH_IDLE)
			continue;

		/* Only compiling needs the owner, and can fail. */
		runtime = attempt.stream->rebuild == NULL ? runtime_find(attempt.stream) : NULL;
		if (runtime != NULL && !runtime_lock(runtime, wait))
			return false;
		if (runtime != NULL && !runtime->dependencies.stale)
			continue;

		if (!try_as_owner(&attempt, false))
			note_failure(&attempt);
		else if (!attempt.locked)
			return false;
		else if (attempt.is_postponed)
			results[i].outcome = BATCH_POSTPONED;
	}
	return true;
}

/*
 * Brings a prepared group up to the active snapshot, for which wal_position is that of
 * capture_wal_position().  The first attempt at each stream evaluates rows that may never have
 * existed, which is faster; if it fails, a second one, which consolidates first, decides.
 */
void
engine_run_group(List *group, BatchResult *results, XLogRecPtr wal_position)
{
	clock_share(group, results);
	for (int i = 0; i < list_length(group); i++)
	{
		Attempt attempt = {.action = run_stream,
						   .stream = list_nth(group, i),
						   .result = &results[i],
						   .wal_position = wal_position};
		instr_time start;
		instr_time elapsed;

		if (results[i].outcome == BATCH_IDLE)
			results[i].outcome = outcome_so_far(group, results, i);
		if (results[i].outcome != BATCH_IDLE)
			continue;

		INSTR_TIME_SET_CURRENT(start);
		results[i].memory = CurrentMemoryContext;
		attempt.consolidate_first = results[i].skips_first_attempt;
		if (!try_as_owner(&attempt, results[i].blame_locks))
		{
			bool is_decided = attempt.consolidate_first || attempt.stream->rebuild != NULL;

			attempt.consolidate_first = true;
			if (is_decided || !try_as_owner(&attempt, results[i].blame_locks))
				note_failure(&attempt);
		}
		if (results[i].outcome == BATCH_FAILED && MyBackendType == B_BG_WORKER)
			find_culprit(&attempt);
		INSTR_TIME_SET_CURRENT(elapsed);
		INSTR_TIME_SUBTRACT(elapsed, start);
		results[i].microseconds = (int64) INSTR_TIME_GET_MICROSEC(elapsed);
	}

	for (int i = 0; i < list_length(group); i++)
	{
		Attempt attempt = {
			.action = purge_stream, .stream = list_nth(group, i), .result = &results[i]};

		if (late_purge_is_needed(group, results, i) &&
			!try_as_owner(&attempt, results[i].blame_locks))
			note_failure(&attempt);
	}
}

/*
 * BATCH_IDLE if the stream at this position is to run, given how those before it have
 * fared.  Otherwise its outcome.
 */
static BatchOutcome
outcome_so_far(List *group, const BatchResult *results, int position)
{
	const Stream *stream = list_nth(group, position);
	BatchOutcome outcome = BATCH_IDLE;

	if (stream_is_stopped(stream) || results[position].held_back)
		return BATCH_SKIPPED;
	for (int i = 0; i < position; i++)
	{
		if (stream_source(stream, ((Stream *) list_nth(group, i))->target) == NULL)
			continue;
		if (results[i].outcome == BATCH_SKIPPED || results[i].outcome == BATCH_FAILED)
			return BATCH_SKIPPED;
		if (results[i].outcome == BATCH_POSTPONED)
			outcome = BATCH_POSTPONED;
	}
	return outcome;
}

/* Locks a stream's relations.  Locking may reveal that the runtime which lists them is stale. */
static void
prepare_stream(Attempt *attempt)
{
	Runtime *runtime;

	if (attempt->stream->rebuild != NULL)
	{
		attempt->is_postponed = !rebuild_prepare(attempt->stream, attempt->wait);
		attempt->locked = true;
		return;
	}

	runtime = runtime_get(attempt->stream);
	attempt->locked = runtime_lock(runtime, attempt->wait);
	if (attempt->locked && runtime->dependencies.stale)
		attempt->locked = runtime_lock(runtime_get(attempt->stream), attempt->wait);
}

/* Runs a stream's batch, or its rebuild. */
static void
run_stream(Attempt *attempt)
{
	const char *gap = capture_complete(attempt->stream, attempt->wal_position);

	if (gap != NULL)
		report_broken(gap);

	/* The snapshot may see rows that were written after the owner lost a privilege. */
	revocations_accept();
	if (attempt->stream->rebuild != NULL)
	{
		rebuild_run(attempt->stream);
		attempt->result->outcome = BATCH_APPLIED;
	}
	else
		attempt->result->outcome =
			batch_run(runtime_get(attempt->stream), attempt->consolidate_first, attempt->result);
}

/* Purges a stream whose batch could not, once the streams below it have run. */
static void
purge_stream(Attempt *attempt)
{
	late_purge_run(runtime_get(attempt->stream));
}

/*
 * Makes an attempt, and returns whether it succeeded.  If not, its result has the error.  Any error
 * of an unprotected stream is raised.  So is one about a lock, unless the stream is to be blamed.
 */
static bool
try_as_owner(Attempt *attempt, bool blame_locks)
{
	int flags = SUBTRANSACTION_FREE_MEMORY | (blame_locks ? SUBTRANSACTION_CATCH_LOCK_ERRORS : 0);
	BatchResult *result = attempt->result;
	bool was_interrupted = result->is_interrupted;

	result->is_interrupted = true;
	result->error = NULL;
	if (result->is_unprotected)
	{
		MemoryContext scratch = scratch_create();
		MemoryContext previous = MemoryContextSwitchTo(scratch);

		act_as_owner(attempt);
		CommandCounterIncrement();
		MemoryContextSwitchTo(previous);
		MemoryContextDelete(scratch);
	}
	else
		result->error = subtransaction_run(act_as_owner, attempt, flags);
	result->is_interrupted = was_interrupted || result->error != NULL;
	return result->error == NULL;
}

/* Runs an Attempt's action as the owner of its stream. */
static void
act_as_owner(void *arg)
{
	Attempt *attempt = arg;
	OwnerContext owner = engine_become_owner(attempt->stream);

	attempt->action(attempt);
	engine_leave_owner(owner);
}

/* Records the outcome of an attempt that failed. */
static void
note_failure(Attempt *attempt)
{
	BatchResult *result = attempt->result;

	result->outcome = BATCH_FAILED;
	if (get_rel_name(attempt->stream->target) == NULL)
		return;

	/* A worker prepares a group before it takes a snapshot. */
	PushActiveSnapshot(GetLatestSnapshot());
	if (is_broken_error(result->error))
		catalog_mark_broken(attempt->stream->id, result->error->message);
	else if (runtime_is_plan_mismatch(result->error) && stream_is_recomputable(attempt->stream))
	{
		Stream *record = catalog_stream_by_id(attempt->stream->id);

		record->rebuild = "its state was built for another plan";
		record->choices = NIL;
		catalog_store_stream(record);
		result->outcome = BATCH_POSTPONED;
	}
	PopActiveSnapshot();
}

/* Looks for a source row that causes the error of a failed attempt, if a row can. */
static void
find_culprit(const Attempt *attempt)
{
	BatchResult *result = attempt->result;
	BatchResult discarded = {.memory = CurrentMemoryContext};
	Attempt search = *attempt;

	if (!culprit_may_exist(result->error))
		return;
	search.result = &discarded;
	result->culprit = culprit_find(attempt->stream, result->error, act_as_owner, &search);
}
