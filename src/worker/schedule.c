/*
 * schedule.c
 *	  Decides when each group of a worker's database runs, and with which others.
 *
 * A group runs when one of its logs has changed, but not within its
 * batch_interval, and not before it has rested.  The rest makes batches larger as
 * load rises, which makes each change cheaper and leaves the processor to the
 * writers.  streamext.sync() cuts both waits short.  Where a group's streams have
 * different intervals, tiers.c says which of them run.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "capture/logical/decoder_shmem.h"
#include "catalog/graph.h"
#include "catalog/names.h"
#include "catalog/options.h"
#include "catalog/streams.h"
#include "util/relation.h"
#include "worker/long_batches.h"
#include "worker/schedule.h"
#include "worker/scheduled_group.h"
#include "worker/shared.h"
#include "worker/status.h"
#include "worker/transaction.h"
#include "worker/trim.h"
#include "worker/worker.h"

#define DECODER_RECHECK MILLISECONDS(10)

/* After about ten seconds, a stream that keeps meeting a lock no longer holds up those above it. */
#define LOCK_FAILURES_TO_BLAME 100

/* A stream whose last batch took longer gets a subtransaction, and its group runs alone. */
#define LONGEST_QUICK_BATCH MILLISECONDS(50)

/* A batch locks a table that it writes, its index, and often a TOAST table or a second index. */
#define LOCKS_PER_TABLE 3

static MemoryContext schedule_context = NULL;
static MemoryContext pass_context = NULL;
static List *groups = NIL;
static uint64 read_generation = 0;
static uint64 checked_changes = 0;
static uint64 passed_changes = 0;

static void check_schedule(void);
static void read_schedule(void);
static ScheduledGroup *describe_group(List *streams);
static void take_over(ScheduledGroup *group);
static uint64 group_changes(const ScheduledGroup *group);
static uint64 log_changes(void);
static void run_due_groups(void);
static bool are_neighbours(const ScheduledGroup *a, const ScheduledGroup *b);
static bool check_due(ScheduledGroup *group, TimestampTz now);
static bool collect_demands(ScheduledGroup *group, TimestampTz now);
static void describe_batch(ScheduledGroup *group);
static BatchResult plan_batch(const ScheduledGroup *group, const Stream *stream,
							  const StreamStatus *status, TimestampTz now);
static bool is_awaited(const StreamStatus *status);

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

	run_due_groups();
	foreach(cell, groups)
	{
		const ScheduledGroup *group = lfirst(cell);

		pass.next_due = Min(pass.next_due, group->due_at);
		pass.shortest_interval =
			Min(pass.shortest_interval, ((Tier *) linitial(group->tiers))->interval);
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
		pass_context =
			AllocSetContextCreate(TopMemoryContext, "streamext pass", ALLOCSET_SMALL_SIZES);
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
	if (list_length(groups) == 1)
		((ScheduledGroup *) linitial(groups))->is_only_group = true;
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
	group->generation = read_generation;
	group->is_new = true;
	group->retry_at = NEVER;
	group->results = palloc(list_length(streams) * sizeof(BatchResult));
	group->tier_of = palloc(list_length(streams) * sizeof(Tier *));
	group->tiers = tiers_divide(streams, group->tier_of);
	group->activity = psprintf("maintaining stream %s%s",
							   qualified_relation_name(((Stream *) linitial(streams))->target),
							   list_length(streams) > 1 ? " and those connected to it" : "");
	foreach(cell, streams)
	{
		Stream *stream = lfirst(cell);

		group->is_logical |= stream_is_logical(stream);
		group->has_retention |= stream_change_period(stream) != NULL;
		group->nlocks += 1 + LOCKS_PER_TABLE * (1 + list_length(stream_state_tables(stream->id)));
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

/*
 * A number that grows when any log of this database, or an input stream that expires, is written.
 */
static uint64
log_changes(void)
{
	uint64 changes = workers_change_count(EXPIRING_INPUTS);
	ListCell *cell;

	foreach(cell, groups)
		changes += group_changes(lfirst(cell));
	return changes;
}

/* Runs each group that is due, together with those of its neighbours that are. */
static void
run_due_groups(void)
{
	MemoryContext previous = MemoryContextSwitchTo(pass_context);
	bool *is_done = palloc0(list_length(groups) * sizeof(bool));

	for (int i = 0; i < list_length(groups); i++)
	{
		ScheduledGroup *first = list_nth(groups, i);
		TimestampTz now = GetCurrentTimestamp();
		List *together;
		List *apart = NIL;
		ListCell *cell;

		if (is_done[i] || !check_due(first, now))
			continue;
		together = list_make1(first);
		for (int j = i + 1; j < list_length(groups) && !first->runs_alone; j++)
		{
			ScheduledGroup *other = list_nth(groups, j);

			if (is_done[j] || !are_neighbours(first, other))
				continue;
			is_done[j] = true;
			if (!check_due(other, now))
				continue;
			if (other->runs_alone)
				apart = lappend(apart, other);
			else
				together = lappend(together, other);
		}

		dispatch_groups(together);
		foreach(cell, apart)
			dispatch_groups(list_make1(lfirst(cell)));
	}
	MemoryContextSwitchTo(previous);
	MemoryContextReset(pass_context);
}

/* Whether two groups read a log in common, and both or neither have to wait for the decoder. */
static bool
are_neighbours(const ScheduledGroup *a, const ScheduledGroup *b)
{
	ListCell *cell;

	foreach(cell, a->log_ids)
	{
		if (list_member_int(b->log_ids, lfirst_int(cell)))
			return a->is_logical == b->is_logical;
	}
	return false;
}

/* Whether a group is to run now.  If so, this describes its batch; if not, it sets due_at. */
static bool
check_due(ScheduledGroup *group, TimestampTz now)
{
	group->due_changes = checked_changes + group_changes(group);
	group->due_at = group->retry_at;
	if (!group->is_new && group->due_changes == group->changes && now < group->retry_at)
		return false;
	group->due_at = group->locked_at;
	if (now < group->locked_at)
		return false;

	/* The batch's snapshot is taken after this, and so is later than any smaller ticket. */
	group->ticket = pg_atomic_fetch_add_u64(&worker_shared->tickets, 0);
	group->retry_at = NEVER;
	group->seen_wake_ups = checked_changes;
	if (!collect_demands(group, now))
	{
		outcome_record_idle(group);
		return false;
	}

	if (!tiers_choose(group->tiers, now, &group->retry_at))
		group->due_at = group->retry_at;
	else if (group->is_logical && decoder_is_far_behind(&group->decoder_goal))
		group->due_at = group->locked_at = now + DECODER_RECHECK;
	else
	{
		describe_batch(group);
		return true;
	}
	group->retry_at = 0;
	return false;
}

/* Plans a batch of each stream of a group, and sets its tiers' demands.  False if none has work. */
static bool
collect_demands(ScheduledGroup *group, TimestampTz now)
{
	bool has_work = false;
	ListCell *cell;

	foreach(cell, group->tiers)
		((Tier *) lfirst(cell))->demand = (TierDemand){0};
	for (int i = 0; i < list_length(group->streams); i++)
	{
		const Stream *stream = list_nth(group->streams, i);
		StreamStatus *status = status_lock(stream->target);
		TierDemand *demand = &group->tier_of[i]->demand;

		/* The system's clock may have been set back. */
		if (status->started_at > now + LONGEST_REST)
			status->started_at = status->rested_at = now;

		group->results[i] = plan_batch(group, stream, status, now);
		if (group->results[i].held_back)
			group->retry_at = Min(group->retry_at, status->retry_at);
		else if (!stream_is_stopped(stream))
		{
			has_work = demand->has_work = true;
			demand->is_awaited |= is_awaited(status);
			demand->is_long |= status->long_batches >= LONG_BATCHES_TO_EXPECT &&
							   (now < status->trial_at || long_batches_have_room());
			demand->long_served_at = Max(demand->long_served_at, status->long_served_at);
			demand->is_retry |= status->has_yielded;
			demand->not_before =
				Max(demand->not_before,
					Max(status->started_at + group->tier_of[i]->interval, status->rested_at));
		}
		status_unlock(status);
	}
	return has_work;
}

/* Holds back the streams whose tiers have not been chosen, and describes the batch of the rest. */
static void
describe_batch(ScheduledGroup *group)
{
	group->runs_alone = group->is_long = group->is_retry = false;
	for (int i = 0; i < list_length(group->streams); i++)
	{
		const Tier *tier = group->tier_of[i];

		group->results[i].held_back |= !tier->runs;
		if (!dispatch_runs_stream(group, i))
			continue;
		group->is_long |= tier->demand.is_long;
		group->is_retry |= tier->demand.is_retry;
		group->runs_alone |= group->is_long || group->is_retry || !group->results[i].is_unprotected;
	}
}

/* Decides how the next batch treats a stream of a group. */
static BatchResult
plan_batch(const ScheduledGroup *group, const Stream *stream, const StreamStatus *status,
		   TimestampTz now)
{
	bool is_failing = status->failures > 0;
	BatchResult result = {0};

	result.looks_ahead = group->due_changes == group->changes && !is_awaited(status);
	result.may_refresh = true;
	result.refresh_spacing = status->refresh_spacing;
	result.held_back =
		is_failing && !group->is_new && !is_awaited(status) && now < status->retry_at;
	result.blame_locks = group->lock_failures >= LOCK_FAILURES_TO_BLAME ||
						 (is_failing && status->error_code == ERRCODE_LOCK_NOT_AVAILABLE);
	result.is_unprotected = !is_failing && !result.blame_locks && stream->rebuild == NULL &&
							now >= status->suspect_until &&
							status->last_batch_time <= LONGEST_QUICK_BATCH;

	/* Retention takes the age of a backlog from the stored frontiers of the streams around it. */
	result.may_defer = !is_failing && !is_awaited(status) && !group->has_retention &&
					   now / FRONTIER_PERIOD == status->last_batch_at / FRONTIER_PERIOD;
	return result;
}

/* Whether streamext.sync() is waiting for a stream. */
static bool
is_awaited(const StreamStatus *status)
{
	return status->wanted_ticket > Max(status->done_ticket, status->failed_ticket);
}
