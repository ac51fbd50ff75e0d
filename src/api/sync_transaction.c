/*
 * sync_transaction.c
 *	  What streamext.sync() does about the calling transaction: its writes, locks and snapshot.
 *
 * No worker can see a transaction's writes, or run a stream that it has locked.  So the caller runs
 * the batch of such a stream itself, and with own_writes it first takes the lock.
 *
 * It then asks for locks while it holds those of its writes, which can close a cycle of waits.  The
 * victim would be whoever checks for deadlocks first, perhaps a session that knows nothing of
 * streams.  So the caller checks at once, and waits only in short spells that each check again.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "api/sync.h"
#include "capture/capture.h"
#include "capture/written.h"
#include "catalog/temporary.h"
#include "compat/compat.h"
#include "engine/engine.h"
#include "log/progress.h"
#include "util/relation.h"
#include "util/subtransaction.h"
#include "worker/await.h"

/* The pause between spells.  A function that uses NOWAIT ends each of them at once. */
#define RETRY_MS 2

/*
 * The caller gives up after this many spells have ended in a deadlock.  A cycle can dissolve by
 * itself: through the locks that a spell releases, or because a worker in it gives way.
 */
#define MAX_DEADLOCKS 3

/* The settings of a spell */
static const char *const yielding_settings[][2] = {
	{"deadlock_timeout", "1ms"},
	{"lock_timeout", "100ms"},
	{"log_lock_waits", "off"},
};

/* Work on the streams that are connected to one. */
typedef struct GroupWork
{
	const Stream *stream;
	bool runs_batch; /* otherwise they are only locked */
	List *group;
	BatchResult *results;
} GroupWork;

static void work_on_group(GroupWork *work, TimestampTz deadline);
static void run_spell(void *arg);
static List *remove_finished(List *streams, const Stream *stream, const BatchResult *result);
static Oid written_source(const Stream *stream);
static Oid exclusively_locked_source(const Stream *stream);
static bool has_moved_since_snapshot(const Stream *stream);

/*
 * Locks the groups of these streams until the transaction ends.  With only_if_written, it passes
 * over those that a worker can bring up to date.
 */
void
sync_lock_for_own_writes(List *streams, bool only_if_written, TimestampTz deadline)
{
	ListCell *cell;

	capture_flush();
	foreach(cell, streams)
	{
		GroupWork work = {.stream = lfirst(cell)};

		if (only_if_written && !OidIsValid(written_source(work.stream)) &&
			!OidIsValid(exclusively_locked_source(work.stream)))
			continue;
		stream_check_owner(work.stream);
		if (engine_holds_stream(work.stream))
			continue;
		if (stream_is_distributed(work.stream))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot apply a transaction's own writes to distributed stream \"%s\"",
						   work.stream->name),
					errhint("Commit first, and then call streamext.sync()."));
		work_on_group(&work, deadline);

		/* The batch replaces the latest rows, beside which an old snapshot would see older ones. */
		sync_check_snapshot(work.group);
	}
}

/* Runs a batch of each group in which this transaction has locked a stream.  Returns the others. */
List *
sync_catch_up_locked(List *streams, TimestampTz deadline)
{
	List *caught_up = NIL;
	ListCell *cell;
	ListCell *member;

	foreach(cell, list_copy(streams))
	{
		GroupWork work = {.stream = lfirst(cell), .runs_batch = true};

		if (list_member_int(caught_up, work.stream->id) || !engine_holds_stream(work.stream))
			continue;
		work_on_group(&work, deadline);
		foreach(member, work.group)
		{
			const Stream *stream = lfirst(member);

			caught_up = lappend_int(caught_up, stream->id);
			streams =
				remove_finished(streams, stream, &work.results[foreach_current_index(member)]);
		}
	}
	return streams;
}

/* Raises an error if this transaction keeps a worker from bringing any of these up to date. */
void
sync_check_no_writes(List *streams)
{
	ListCell *cell;

	capture_flush();
	foreach(cell, streams)
	{
		const Stream *stream = lfirst(cell);
		Oid written = written_source(stream);
		Oid locked = exclusively_locked_source(stream);

		if (engine_holds_stream(stream) || (!OidIsValid(written) && !OidIsValid(locked)))
			continue;
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			OidIsValid(written)
				? errmsg("cannot wait for stream \"%s\" in a transaction that has written to "
						 "\"%s\"",
						 stream->name, get_rel_name(written))
				: errmsg("cannot wait for stream \"%s\" in a transaction that has locked \"%s\"",
						 stream->name, get_rel_name(locked)),
			stream_is_distributed(stream) || !pg_class_ownercheck(stream->target, GetUserId())
				? errhint("Commit first.")
				: errhint("Commit first, or call streamext.sync() with own_writes => true."));
	}
}

/* Raises an error if the transaction's snapshot is from before another's batch of any of these. */
void
sync_check_snapshot(List *streams)
{
	ListCell *cell;

	if (!IsolationUsesXactSnapshot())
		return;
	CommandCounterIncrement();
	foreach(cell, streams)
	{
		const Stream *stream = lfirst(cell);

		if (stream->name != NULL && !stream_is_temporary(stream) &&
			has_moved_since_snapshot(stream))
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("the transaction's snapshot is too old for stream \"%s\"", stream->name),
					errdetail("The stream has changed since the transaction's first query."),
					errhint("Call streamext.sync() before the transaction begins, or use READ "
							"COMMITTED."));
	}
}

/* Does some GroupWork in spells, until one gets all its locks. */
static void
work_on_group(GroupWork *work, TimestampTz deadline)
{
	int deadlocks = 0;

	for (;;)
	{
		ErrorData *error = subtransaction_run(run_spell, work, SUBTRANSACTION_CATCH_LOCK_ERRORS);

		if (error == NULL)
			return;
		if (!is_lock_error(error))
			ReThrowError(error);
		if (error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED && !await_worker_is_blocked())
			deadlocks++;
		if (deadlocks == MAX_DEADLOCKS)
			ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
					errmsg("cannot apply this transaction's writes to stream \"%s\"",
						   work->stream->name),
					errdetail("It needs a lock of a transaction that is waiting for this one."),
					errhint("Roll back, and try again."));
		if (GetCurrentTimestamp() >= deadline)
			ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED),
					errmsg("timed out waiting for stream \"%s\"", work->stream->name),
					errhint("Another transaction has locked it, a stream connected to it, or a "
							"table that they use."));
		FreeErrorData(error);
		sync_pause(RETRY_MS);
	}
}

/* The SubtransactionAction that makes one attempt at some GroupWork. */
static void
run_spell(void *arg)
{
	GroupWork *work = arg;
	int guc_level = NewGUCNestLevel();

	for (size_t i = 0; i < lengthof(yielding_settings); i++)
		(void) set_config_option(yielding_settings[i][0], yielding_settings[i][1], PGC_SUSET,
								 PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	work->group = engine_lock_group(work->stream->id);
	if (work->runs_batch)
	{
		work->results = engine_catch_up(work->group, InvalidOid);
		PopActiveSnapshot();
	}
	AtEOXact_GUC(true, guc_level);
}

/* Takes a stream that has had its batch off a list.  If it is there, its failure is raised. */
static List *
remove_finished(List *streams, const Stream *stream, const BatchResult *result)
{
	ListCell *cell;

	/* Its rebuild has just been asked for, and the caller comes round again. */
	if (result->outcome == BATCH_POSTPONED)
		return streams;

	foreach(cell, streams)
	{
		StreamStatus status = {0};

		if (((Stream *) lfirst(cell))->id != stream->id)
			continue;
		if (result->outcome == BATCH_SKIPPED)
			ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
					errmsg("cannot wait for stream \"%s\", which this transaction has locked",
						   stream->name),
					errdetail("It, or a stream above it, belongs to another role."),
					errhint("Commit first."));
		if (result->outcome == BATCH_FAILED)
		{
			status_set_error(&status, result->error);
			sync_report_failure(stream, &status);
		}
		return list_delete_cell(streams, cell);
	}
	return streams;
}

/* A source of a stream that this transaction has changed, or InvalidOid. */
static Oid
written_source(const Stream *stream)
{
	ListCell *cell;

	/* The nodes write a distributed table, so only there does that take a transaction ID. */
	if (!TransactionIdIsValid(GetTopTransactionIdIfAny()) && !stream_is_distributed(stream))
		return InvalidOid;
	foreach(cell, stream->sources)
	{
		if (capture_has_written(capture_write_witnesses(stream, lfirst(cell))))
			return ((StreamSource *) lfirst(cell))->relid;
	}
	return InvalidOid;
}

/* A source that this transaction has locked against batches, as TRUNCATE does, or InvalidOid. */
static Oid
exclusively_locked_source(const Stream *stream)
{
	ListCell *cell;

	foreach(cell, stream->sources)
	{
		Oid relid = ((StreamSource *) lfirst(cell))->relid;

		if (compat_holds_lock(relid, AccessExclusiveLock))
			return relid;
	}
	return InvalidOid;
}

/* Whether another transaction has stored a stream's frontier since the transaction's snapshot. */
static bool
has_moved_since_snapshot(const Stream *stream)
{
	Snapshot own = RegisterSnapshot(GetTransactionSnapshot());
	bool has_moved = progress_is_outdated(stream->id, own);

	UnregisterSnapshot(own);
	return has_moved;
}
