/*
 * schedule.c
 *	  Decides when each group of a worker's database runs, and runs it.
 *
 * A group runs when one of its logs has changed, but not within its
 * batch_interval, and not before it has rested.  The rest makes batches larger as
 * load rises, which makes each change cheaper and leaves the processor to the
 * writers.  streamext.sync() cuts both waits short.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "capture/logical/decoder_shmem.h"
#include "catalog/graph.h"
#include "catalog/options.h"
#include "catalog/streams.h"
#include "engine/engine.h"
#include "util/relation.h"
#include "util/subtransaction.h"
#include "worker/schedule.h"
#include "worker/shared.h"
#include "worker/status.h"
#include "worker/transaction.h"
#include "worker/trim.h"
#include "worker/worker.h"

/* A batch earns a rest of a multiple of what it took. */
#define REST_FACTOR 10
#define LONGEST_REST MILLISECONDS(500)

/*
 * By that alone, a cheap stream under a flood of commits would spend all its share on
 * starting batches.  So each commit earns some too, which matters above 4,000 a second.
 */
#define REST_PER_COMMIT 250
#define LONGEST_REST_FOR_COMMITS MILLISECONDS(40)

/* After an error, and after finding a lock held, the wait doubles from the first to the second. */
#define FIRST_RETRY MILLISECONDS(100)
#define LONGEST_RETRY MILLISECONDS(10000)
#define FIRST_LOCK_RETRY MILLISECONDS(2)
#define LONGEST_LOCK_RETRY MILLISECONDS(100)

#define DECODER_RECHECK MILLISECONDS(10)

/* How often a rebuild looks whether the writers that it waits for have ended. */
#define WRITERS_RECHECK MILLISECONDS(20)

/* After about ten seconds, a stream that keeps meeting a lock no longer holds up those above it. */
#define LOCK_FAILURES_TO_BLAME 100

typedef struct ScheduledGroup
{
	List *streams;
	List *log_ids;
	char *activity;
	int64 interval;
	bool is_logical;
	XLogRecPtr decoder_goal; /* while it is put off for the decoder */

	bool is_new;		   /* it has not run since the schedule was read */
	uint64 changes;		   /* the count that its last batch covered */
	TimestampTz retry_at;  /* of a stream that fails, or has asked for a batch */
	TimestampTz locked_at; /* not before this, having found a lock held */
	int lock_failures;
	int64 earned_rest; /* by the last batch that applied something */
	BatchResult *results;
} ScheduledGroup;

static MemoryContext schedule_context = NULL;
static MemoryContext batch_context = NULL;
static List *groups = NIL;
static uint64 read_generation = 0;
static uint64 checked_changes = 0;
static uint64 passed_changes = 0;

static void check_schedule(void);
static void read_schedule(void);
static ScheduledGroup *describe_group(List *streams);
static void take_over(ScheduledGroup *group);
static void hand_over(const ScheduledGroup *group);
static uint64 group_changes(const ScheduledGroup *group);
static uint64 log_changes(void);
static TimestampTz consider_group(ScheduledGroup *group);
static bool try_group(ScheduledGroup *group);
static bool run_batch(ScheduledGroup *group);
static void record_results(ScheduledGroup *group, uint64 ticket, TimestampTz start, int64 commits);
static void log_failure(const Stream *stream, const ErrorData *error);
static int64 backoff(int failures, int64 first, int64 longest);

/* Runs each group that is due, once. */
SchedulePass
schedule_run_pass(void)
{
	SchedulePass pass = {.next_due = NEVER, .shortest_interval = PG_INT64_MAX};
	uint64 any_changes = workers_change_count(ANY_LOG);
	uint64 changes;
	ListCell *cell;

	if (schedule_context == NULL || checked_changes != any_changes ||
		read_generation != catalog_generation_seen())
		check_schedule();
	checked_changes = any_changes;
	changes = any_changes + log_changes();
	pass.has_streams = groups != NIL;
	pass.saw_changes = changes != passed_changes;
	passed_changes = changes;

	foreach(cell, groups)
	{
		TimestampTz due = consider_group(lfirst(cell));

		pass.next_due = Min(pass.next_due, due);
		pass.shortest_interval =
			Min(pass.shortest_interval, ((ScheduledGroup *) lfirst(cell))->interval);
	}
	if (read_generation != catalog_generation_seen())
		pass.next_due = 0;
	return pass;
}

/* Whether anything has been committed since the last pass began. */
bool
schedule_has_new_commits(void)
{
	return workers_change_count(ANY_LOG) + log_changes() != passed_changes;
}

/* Reads the schedule if the catalog has changed.  An error ends the worker, and another starts. */
static void
check_schedule(void)
{
	worker_begin_transaction("reading the stream catalog", false);
	if (schedule_context == NULL || read_generation != catalog_generation())
		read_schedule();
	worker_commit();
}

/* Reads the streams from the catalog. */
static void
read_schedule(void)
{
	bool is_first = schedule_context == NULL;
	List *streams;
	ListCell *cell;

	if (is_first)
	{
		schedule_context =
			AllocSetContextCreate(TopMemoryContext, "streamext schedule", ALLOCSET_DEFAULT_SIZES);
		batch_context =
			AllocSetContextCreate(TopMemoryContext, "streamext batch", ALLOCSET_DEFAULT_SIZES);
	}
	groups = NIL;
	MemoryContextReset(schedule_context);
	trim_reset();

	/* Waiting is safe here, as we hold no lock that anyone could wait for. */
	(void) set_config_option("lock_timeout", "0", PGC_SUSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true,
							 0, false);
	MemoryContextSwitchTo(schedule_context);
	read_generation = catalog_generation();
	streams = catalog_all_streams();
	foreach(cell, streams)
	{
		if (((Stream *) lfirst(cell))->name == NULL)
			streams = foreach_delete_current(streams, cell);
		else
			trim_note_consumed(lfirst(cell));
	}
	foreach(cell, catalog_stream_groups(streams))
		groups = lappend(groups, describe_group(lfirst(cell)));
	if (is_first)
	{
		foreach(cell, groups)
			take_over(lfirst(cell));
	}
	status_forget_others(MyDatabaseId, streams);
}

/* A new ScheduledGroup of these streams. */
static ScheduledGroup *
describe_group(List *streams)
{
	ScheduledGroup *group = palloc0(sizeof(ScheduledGroup));
	ListCell *cell;
	ListCell *source;

	group->streams = streams;
	group->is_new = true;
	group->retry_at = NEVER;
	group->results = palloc(list_length(streams) * sizeof(BatchResult));
	group->activity = psprintf("maintaining stream %s%s",
							   qualified_relation_name(((Stream *) linitial(streams))->target),
							   list_length(streams) > 1 ? " and those connected to it" : "");
	foreach(cell, streams)
	{
		Stream *stream = lfirst(cell);
		int64 interval = stream_batch_interval(stream);

		if (!stream->paused || list_length(streams) == 1)
			group->interval = Max(group->interval, interval);
		group->is_logical |= stream_is_logical(stream);
		foreach(source, stream->sources)
			group->log_ids =
				list_append_unique_int(group->log_ids, ((StreamSource *) lfirst(source))->log_id);
	}
	return group;
}

/*
 * Goes on from where an earlier worker left a group.  When databases take turns,
 * compiling every stream anew would be most of the work.
 */
static void
take_over(ScheduledGroup *group)
{
	StreamStatus status;

	status_read(((Stream *) linitial(group->streams))->target, &status);
	group->changes = status.idle_at_changes;
	group->is_new = status.idle_at_changes == 0 ||
					status.idle_at_changes != workers_change_count(ANY_LOG) + group_changes(group);
}

/* Records for take_over() how far a group is up to date, in the status of its first stream. */
static void
hand_over(const ScheduledGroup *group)
{
	StreamStatus *status = status_lock(((Stream *) linitial(group->streams))->target);

	status->idle_at_changes = group->retry_at == NEVER ? group->changes : 0;
	status_unlock(status);
}

/* A number that grows when one of a group's logs is written. */
static uint64
group_changes(const ScheduledGroup *group)
{
	uint64 changes = 0;
	ListCell *cell;

	foreach(cell, group->log_ids)
		changes += workers_change_count(lfirst_int(cell));
	return changes;
}

/* A number that grows when any log of this database is written. */
static uint64
log_changes(void)
{
	uint64 changes = 0;
	ListCell *cell;

	foreach(cell, groups)
		changes += group_changes(lfirst(cell));
	return changes;
}

/* Runs a group if it is due, and returns when it next is, as far as is known. */
static TimestampTz
consider_group(ScheduledGroup *group)
{
	uint64 changes = checked_changes + group_changes(group);
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz not_before = 0;
	bool is_wanted = false;
	bool has_work = false;
	uint64 ticket;

	if (!group->is_new && changes == group->changes && now < group->retry_at)
		return group->retry_at;
	if (now < group->locked_at)
		return group->locked_at;

	/* The batch's snapshot is taken after this, and so is later than any smaller ticket. */
	ticket = pg_atomic_fetch_add_u64(&worker_shared->tickets, 0);
	group->retry_at = NEVER;
	for (int i = 0; i < list_length(group->streams); i++)
	{
		const Stream *stream = list_nth(group->streams, i);
		StreamStatus *status = status_lock(stream->target);
		bool is_awaited = status->wanted_ticket > Max(status->done_ticket, status->failed_ticket);

		group->results[i] = (BatchResult){.held_back = status->failures > 0 && !group->is_new &&
													   !is_awaited && now < status->retry_at};
		group->results[i].blame_locks =
			group->lock_failures >= LOCK_FAILURES_TO_BLAME ||
			(status->failures > 0 && status->error_code == ERRCODE_LOCK_NOT_AVAILABLE);
		if (group->results[i].held_back)
			group->retry_at = Min(group->retry_at, status->retry_at);
		else if (!stream_is_stopped(stream))
		{
			has_work = true;
			is_wanted |= is_awaited;
			not_before =
				Max(not_before, Min(status->not_before, now + Max(group->interval, LONGEST_REST)));
		}
		status_unlock(status);
	}

	if (has_work && !is_wanted && now < not_before)
	{
		group->retry_at = 0;
		return not_before;
	}
	if (has_work && group->is_logical && decoder_is_far_behind(&group->decoder_goal))
	{
		group->retry_at = 0;
		return group->locked_at = now + DECODER_RECHECK;
	}
	if (has_work && !try_group(group))
	{
		group->retry_at = 0;
		group->lock_failures++;

		/* What was undone may have been a long batch, so wait at least as long again. */
		group->locked_at = GetCurrentTimestamp();
		group->locked_at += group->locked_at - now +
							backoff(group->lock_failures, FIRST_LOCK_RETRY, LONGEST_LOCK_RETRY);
		return group->locked_at;
	}

	if (has_work)
		record_results(group, ticket, now, group->is_new ? 0 : (int64) (changes - group->changes));
	group->is_new = false;
	group->changes = changes;
	group->lock_failures = 0;
	hand_over(group);
	return group->retry_at;
}

/*
 * Runs a batch in a transaction, and returns false if it had to yield to a lock.  If it fails as
 * a whole, as at commit, all its streams have failed.
 */
static bool
try_group(ScheduledGroup *group)
{
	volatile bool done = false;

	MemoryContextReset(batch_context);
	PG_TRY();
	{
		worker_begin_transaction(group->activity, list_length(groups) > 1);
		MemoryContextSwitchTo(batch_context);
		done = run_batch(group);
		worker_commit();
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(batch_context);
		error = CopyErrorData();
		FlushErrorState();
		worker_abort();

		done = !is_lock_error(error);
		for (int i = 0; i < list_length(group->streams); i++)
		{
			const Stream *stream = list_nth(group->streams, i);

			if (!stream_is_stopped(stream) && !group->results[i].held_back)
				group->results[i] = (BatchResult){.outcome = BATCH_FAILED, .error = error};
		}
	}
	PG_END_TRY();
	MemoryContextSwitchTo(batch_context);
	return done;
}

/*
 * Locks a group and runs its batch.  Returns false if a lock is held or the schedule is out of
 * date.
 */
static bool
run_batch(ScheduledGroup *group)
{
	ListCell *cell;

	foreach(cell, group->streams)
	{
		if (!engine_lock_stream(lfirst(cell), false))
			return false;
	}
	if (catalog_generation() != read_generation ||
		!engine_prepare_group(group->streams, group->results, false) ||
		catalog_generation() != read_generation)
		return false;

	/* What the owners' triggers defer could not run at commit, which is not as the owner. */
	AfterTriggerSetState(&(ConstraintsSetStmt){.type = T_ConstraintsSetStmt, .deferred = false});
	PushActiveSnapshot(GetTransactionSnapshot());
	engine_run_group(group->streams, group->results);
	PopActiveSnapshot();
	return true;
}

/* Publishes the results of a batch, and wakes the processes that wait for it. */
static void
record_results(ScheduledGroup *group, uint64 ticket, TimestampTz start, int64 commits)
{
	TimestampTz now = GetCurrentTimestamp();
	int64 earned_rest = Max(Min((now - start) * REST_FACTOR, LONGEST_REST),
							Min(commits * REST_PER_COMMIT, LONGEST_REST_FOR_COMMITS));

	/* Use the shorter of the last two rests, so that one slow batch is not multiplied. */
	TimestampTz not_before =
		Max(start + group->interval, now + Min(earned_rest, group->earned_rest));

	for (int i = 0; i < list_length(group->streams); i++)
	{
		const Stream *stream = list_nth(group->streams, i);
		const BatchResult *result = &group->results[i];
		StreamStatus *status = status_lock(stream->target);

		/* Whoever waits for a stream that was skipped learns why from the one above it. */
		if (result->outcome == BATCH_SKIPPED && status->wanted_ticket <= ticket)
			status->wanted_ticket = 0;
		else if (result->outcome == BATCH_POSTPONED)
			group->retry_at = Min(group->retry_at, now + WRITERS_RECHECK);
		else if (result->outcome == BATCH_FAILED)
		{
			status->failed_ticket = Max(status->failed_ticket, ticket);
			status->failures++;
			status->retry_at =
				now + result->microseconds + backoff(status->failures, FIRST_RETRY, LONGEST_RETRY);
			group->retry_at = Min(group->retry_at, status->retry_at);
			status_set_error(status, result->error);
		}
		else if (result->outcome != BATCH_SKIPPED)
		{
			status->done_ticket = Max(status->done_ticket, ticket);
			status->failures = 0;
			if (result->due_at != 0)
				group->retry_at = Min(group->retry_at, result->due_at);
		}

		if (result->outcome == BATCH_APPLIED)
		{
			group->earned_rest = earned_rest;
			status->not_before = not_before;
			status->rows_in += result->rows_in;
			status->rows_out += result->rows_out;
			status->batches++;
			status->last_batch_at = now;
			status->last_batch_time = result->microseconds;
			status->max_batch_time = Max(status->max_batch_time, result->microseconds);
			status->total_batch_time += result->microseconds;
		}
		status_unlock(status);

		if (result->outcome == BATCH_APPLIED)
			trim_note_consumed(stream);
		else if (result->outcome == BATCH_FAILED)
			log_failure(stream, result->error);
	}
	ConditionVariableBroadcast(&worker_shared->batch_done);
}

/* Writes a stream's error to the server log. */
static void
log_failure(const Stream *stream, const ErrorData *error)
{
	ereport(LOG, errcode(error->sqlerrcode),
			errmsg("batch of stream \"%s\" failed: %s", stream->name, error->message),
			error->detail != NULL ? errdetail_internal("%s", error->detail) : 0,
			error->context != NULL ? errcontext("%s", error->context) : 0);
}

/* How long to wait after this many failures in a row. */
static int64
backoff(int failures, int64 first, int64 longest)
{
	return Min(first << Min((uint32) failures - 1, 20), longest);
}
