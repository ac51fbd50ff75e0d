/*
 * outcome.c
 *	  Publishes the results of batches, and works out how long each group then waits.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "worker/await.h"
#include "worker/long_batches.h"
#include "worker/refresh_share.h"
#include "worker/scheduled_group.h"
#include "worker/status.h"
#include "worker/trim.h"

/* A batch earns a rest of a multiple of what it took. */
#define REST_FACTOR 10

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

/* How often a rebuild looks whether the writers that it waits for have ended. */
#define WRITERS_RECHECK MILLISECONDS(20)

/* A stream can undo its neighbours' work at most once in this time. */
#define SUSPECT_FOR MILLISECONDS(10000)

/*
 * A stream may have been slow only by chance, and must not then wait for hours behind long batches.
 * So it gets a trial on the last worker: after 2 s, and then eight times as late, up to 17 minutes.
 */
#define FIRST_TRIAL MILLISECONDS(2000)
#define TRIAL_BACKOFFS 3

static int64 time_of_streams(const ScheduledGroup *group);
static int64 earn_rest(ScheduledGroup *group, int64 duration);
static void record_stream(ScheduledGroup *group, int position, TimestampTz start, TimestampTz now,
						  int64 rest);
static void count_long_batch(StreamStatus *status, int at_least);
static bool has_read_changes(const BatchResult *result);
static void log_failure(const Stream *stream, const BatchResult *result);
static int64 backoff(int failures, int64 first, int64 longest);

/*
 * Publishes the results of the groups that have run in one transaction, and wakes the processes
 * that wait for them.
 */
void
outcome_record(List *groups, TimestampTz start)
{
	TimestampTz now = GetCurrentTimestamp();
	int64 *rests = palloc(list_length(groups) * sizeof(int64));
	int64 overhead = now - start;
	int64 common_rest = 0;
	uint64 ticket = 0;
	ListCell *cell;

	foreach(cell, groups)
		overhead -= time_of_streams(lfirst(cell));
	overhead = Max(overhead, 0) / Max(list_length(groups), 1);

	/* Groups that rest equally long fall due together, and so share a transaction again. */
	foreach(cell, groups)
	{
		int64 rest = earn_rest(lfirst(cell), time_of_streams(lfirst(cell)) + overhead);

		rests[foreach_current_index(cell)] = rest;
		common_rest = Max(common_rest, Min(rest, now - start));
	}

	foreach(cell, groups)
	{
		ScheduledGroup *group = lfirst(cell);
		int64 rest = Max(rests[foreach_current_index(cell)], common_rest);

		for (int i = 0; i < list_length(group->streams); i++)
		{
			if (!tier_is_left_out(group->tier_of[i]))
				record_stream(group, i, start, now, rest);
		}
		outcome_record_idle(group);
		ticket = Max(ticket, group->ticket);
	}
	pfree(rests);
	await_announce(ticket);
	ConditionVariableBroadcast(&worker_shared->batch_done);
}

/*
 * Notes that a group has dealt with the changes that made it due.  The status of its first stream
 * passes that on to the next worker.
 */
void
outcome_record_idle(ScheduledGroup *group)
{
	StreamStatus *status = status_lock(((Stream *) linitial(group->streams))->target);

	group->is_new = false;
	group->changes = group->due_changes;
	group->lock_failures = 0;
	group->due_at = group->retry_at;
	status->idle_at_changes = group->retry_at == NEVER ? group->changes : 0;
	status_unlock(status);
}

/* Puts off a group whose batch has had to yield to a lock. */
void
outcome_record_locked(ScheduledGroup *group, TimestampTz start)
{
	TimestampTz now = GetCurrentTimestamp();

	group->retry_at = 0;
	group->lock_failures++;

	/* What was undone may have been a long batch, so wait at least as long again. */
	group->locked_at =
		now + (now - start) + backoff(group->lock_failures, FIRST_LOCK_RETRY, LONGEST_LOCK_RETRY);
	group->due_at = group->locked_at;
}

/* Puts off a group whose batch the launcher has interrupted, and notes what its retry must know. */
void
outcome_record_interrupted(ScheduledGroup *group, InterruptCause cause)
{
	bool is_culprit_known = false;

	for (int i = 0; i < list_length(group->streams); i++)
		is_culprit_known |= group->results[i].is_interrupted;

	for (int i = 0; i < list_length(group->streams); i++)
	{
		const Stream *stream = list_nth(group->streams, i);
		StreamStatus *status;

		if (!dispatch_runs_stream(group, i) ||
			(is_culprit_known && !group->results[i].is_interrupted))
			continue;
		status = status_lock(stream->target);
		status->has_yielded |= cause == INTERRUPT_FOR_DDL;
		if (cause == INTERRUPT_FOR_ROOM)
			count_long_batch(status, LONG_BATCHES_TO_EXPECT);
		status_unlock(status);

		ereport(LOG, errmsg("batch of stream \"%s\" was interrupted", stream->name),
				cause == INTERRUPT_FOR_ROOM
					? errdetail(
						  "It had taken the last worker, and waits for another long batch to end.")
					: errdetail("A statement was waiting for one of its locks."));
	}
	outcome_record_locked(group, GetCurrentTimestamp());
}

/* Gives a stream a subtransaction, and its group a transaction of its own, for a while. */
void
outcome_record_suspect(const Stream *stream)
{
	StreamStatus *status = status_lock(stream->target);

	status->suspect_until = GetCurrentTimestamp() + SUSPECT_FOR;
	status_unlock(status);
}

/* The microseconds that the streams of a group have taken in its batch. */
static int64
time_of_streams(const ScheduledGroup *group)
{
	int64 time = 0;

	for (int i = 0; i < list_length(group->streams); i++)
		time += group->results[i].microseconds;
	return time;
}

/*
 * Returns how long a group rests after a batch of this duration.  It is the shorter of the last two
 * rests that it has earned, so that one slow batch is not multiplied.
 */
static int64
earn_rest(ScheduledGroup *group, int64 duration)
{
	int64 commits = group->is_new ? 0 : (int64) (group->due_changes - group->changes);
	int64 earned = Max(Min(duration * REST_FACTOR, LONGEST_REST),
					   Min(commits * REST_PER_COMMIT, LONGEST_REST_FOR_COMMITS));
	int64 rest = Min(earned, group->earned_rest);

	for (int i = 0; i < list_length(group->streams); i++)
	{
		if (!has_read_changes(&group->results[i]))
			continue;
		group->earned_rest = earned;
		return rest;
	}
	return 0;
}

/* Publishes the result of one stream of a group. */
static void
record_stream(ScheduledGroup *group, int position, TimestampTz start, TimestampTz now, int64 rest)
{
	const Stream *stream = list_nth(group->streams, position);
	const BatchResult *result = &group->results[position];
	bool has_refreshed = result->outcome == BATCH_APPLIED && result->has_refreshed;
	int64 spacing = has_refreshed ? refresh_share_record(stream, result->microseconds) : 0;
	StreamStatus *status = status_lock(stream->target);

	if (has_refreshed)
		status->refresh_spacing = spacing;
	switch (result->outcome)
	{
		case BATCH_SKIPPED:
			/* Whoever waits for it learns why from the stream above. */
			if (status->wanted_ticket <= group->ticket)
				status->wanted_ticket = 0;
			break;
		case BATCH_POSTPONED:
			group->retry_at = Min(group->retry_at, now + WRITERS_RECHECK);
			break;
		case BATCH_FAILED:
			status->failed_ticket = Max(status->failed_ticket, group->ticket);
			status->failures++;
			status->retry_at =
				now + result->microseconds + backoff(status->failures, FIRST_RETRY, LONGEST_RETRY);
			group->retry_at = Min(group->retry_at, status->retry_at);
			status_set_error(status, result->error);
			if (result->culprit != NULL)
				status->culprit = *result->culprit;
			break;
		case BATCH_DEFERRED:
			/* No ticket is done until the frontier is stored. */
			group->retry_at = Min(group->retry_at, now - now % FRONTIER_PERIOD + FRONTIER_PERIOD);
			break;
		case BATCH_IDLE:
		case BATCH_APPLIED:
			status->done_ticket = Max(status->done_ticket, group->ticket);
			status->failures = 0;
			break;
	}
	if (result->outcome != BATCH_SKIPPED && result->outcome != BATCH_POSTPONED)
		status->has_yielded = false;
	if (result->microseconds >= MILLISECONDS(LONG_BATCH_MS))
	{
		count_long_batch(status, 1);
		status->long_served_at = GetCurrentTimestamp();
	}
	else if (has_read_changes(result))
		status->long_batches = 0;
	if (result->due_at != 0 && result->outcome != BATCH_FAILED)
		group->retry_at = Min(group->retry_at, result->due_at);

	if (has_read_changes(result))
	{
		status->started_at = start;
		status->rested_at = now + rest;
		status->max_batch_time = Max(status->max_batch_time, result->microseconds);
		status->total_batch_time += result->microseconds;
	}
	if (has_read_changes(result) && result->profile != NULL)
	{
		result->profile->seconds = (double) result->microseconds / USECS_PER_SEC;
		status_add_profile(status, result->profile, now - result->microseconds);
	}
	if (result->outcome == BATCH_APPLIED)
	{
		status->rows_in += result->rows_in;
		status->rows_out += result->rows_out;
		status->batches++;
		status->last_batch_at = now;
		status->last_batch_time = result->microseconds;
	}
	status_unlock(status);

	if (result->is_interrupted)
		outcome_record_suspect(stream);
	if (result->outcome == BATCH_APPLIED)
		trim_note_consumed(stream);
	else if (result->outcome == BATCH_FAILED)
		log_failure(stream, result);
}

/* Counts a long batch in a locked status, up to at least some number, and puts off its trial. */
static void
count_long_batch(StreamStatus *status, int at_least)
{
	int backoffs;

	status->long_batches =
		Min(Max(status->long_batches + 1, at_least), LONG_BATCHES_TO_EXPECT + TRIAL_BACKOFFS);
	backoffs = Max(status->long_batches - LONG_BATCHES_TO_EXPECT, 0);
	status->trial_at = GetCurrentTimestamp() + (FIRST_TRIAL << (3 * backoffs));
}

/* Whether a stream's batch found work, and did it. */
static bool
has_read_changes(const BatchResult *result)
{
	return result->outcome == BATCH_APPLIED || result->outcome == BATCH_DEFERRED;
}

/* Writes a stream's error to the server log. */
static void
log_failure(const Stream *stream, const BatchResult *result)
{
	const ErrorData *error = result->error;
	const char *detail = result->culprit != NULL
							 ? culprit_error_detail(result->culprit, error->detail)
							 : error->detail;

	ereport(LOG, errcode(error->sqlerrcode),
			errmsg("batch of stream \"%s\" failed: %s", stream->name, error->message),
			detail != NULL ? errdetail_internal("%s", detail) : 0,
			error->context != NULL ? errcontext("%s", error->context) : 0);
}

/* How long to wait after this many failures in a row. */
static int64
backoff(int failures, int64 first, int64 longest)
{
	return Min(first << Min((uint32) failures - 1, 20), longest);
}
