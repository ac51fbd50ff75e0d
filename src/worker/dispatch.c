/*
 * dispatch.c
 *	  Runs the groups that are due, in as few transactions as is safe.
 *
 * Groups of one owner share a transaction and a snapshot, and their streams get no
 * subtransactions, so that all of them together use one transaction ID.  If one raises an error or
 * takes long, the transaction is rolled back.  The others then run again, each alone, and the
 * culprit last, with subtransactions.  It stays apart for a while; see outcome_record_suspect().
 *
 * Groups of different owners never share.  A stream's functions and triggers can leave cursors,
 * locks and constraint modes behind, which last until the transaction ends.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "capture/capture.h"
#include "engine/clock.h"
#include "log/shared_scan.h"
#include "util/lock_table.h"
#include "util/relation.h"
#include "util/subtransaction.h"
#include "worker/long_batches.h"
#include "worker/scheduled_group.h"
#include "worker/transaction.h"
#include "worker/wait_point.h"

/* A transaction starts no further group after preparing, or running, for this long. */
#define LONGEST_SHARED_PHASE MILLISECONDS(100)

/* A group that keeps others waiting for this long is cancelled. */
#define OVERRUN_MS 250

/* A transaction takes on groups until it has this fraction of the server's lock table. */
#define LOCK_TABLE_DIVISOR 4

/* One transaction.  It is static, since it is read after a longjmp. */
typedef struct Round
{
	TimestampTz start;
	List *waiting;			 /* the groups that it may still take on */
	List *members;			 /* those that it has taken on */
	ScheduledGroup *current; /* the one being prepared or run, or NULL */
	bool has_snapshot;
	InterruptCause interruption;
} Round;

static Round this_round;
static MemoryContext dispatch_context;
static MemoryContext batch_context;
static TimeoutId overrun_timeout;
static volatile sig_atomic_t has_overrun = false;

static void dispatch(List *groups);
static ErrorData *try_round(void);
static void prepare_members(void);
static bool prepare_group(ScheduledGroup *group);
static void run_members(void);
static Oid sole_owner(const ScheduledGroup *group);
static void begin_turn(ScheduledGroup *group, bool others_wait);
static void end_turn(void);
static void recover(ErrorData *error);
static bool protect_streams(ScheduledGroup *group, bool has_failed_attempt);
static void fail_group(ScheduledGroup *group, ErrorData *error);
static void cancel_overrun(void);

/* Sets up a worker for dispatch_groups(). */
void
dispatch_init(void)
{
	dispatch_context =
		AllocSetContextCreate(TopMemoryContext, "streamext dispatch", ALLOCSET_SMALL_SIZES);
	batch_context =
		AllocSetContextCreate(TopMemoryContext, "streamext batch", ALLOCSET_DEFAULT_SIZES);
	overrun_timeout = RegisterTimeout(USER_TIMEOUT, cancel_overrun);
}

/* Runs a batch of each ScheduledGroup, and records its outcome.  They may share transactions. */
void
dispatch_groups(List *groups)
{
	MemoryContext previous = MemoryContextSwitchTo(dispatch_context);

	dispatch(list_copy(groups));
	MemoryContextSwitchTo(previous);
	MemoryContextReset(dispatch_context);
}

/* Whether the stream at this position of a group that is due is neither stopped nor held back. */
bool
dispatch_runs_stream(const ScheduledGroup *group, int position)
{
	return !stream_is_stopped(list_nth(group->streams, position)) &&
		   !group->results[position].held_back;
}

/* Runs transactions until each of these groups has had its batch, or has been put off. */
static void
dispatch(List *groups)
{
	while (groups != NIL)
	{
		ErrorData *error;

		this_round = (Round){.start = GetCurrentTimestamp(), .waiting = groups};
		error = try_round();
		groups = this_round.waiting;
		if (error != NULL)
			recover(error);
		else
			outcome_record(this_round.members, this_round.start);
	}
}

/* Runs one transaction for the first waiting groups.  Returns the error that ended it, or NULL. */
static ErrorData *
try_round(void)
{
	ScheduledGroup *first = linitial(this_round.waiting);
	ErrorData *volatile error = NULL;

	MemoryContextReset(batch_context);
	has_overrun = false;
	this_round.waiting = list_delete_first(this_round.waiting);
	this_round.members = list_make1(first);
	PG_TRY();
	{
		worker_begin_transaction(first->activity, false);
		long_batches_begin(!first->is_only_group, first->seen_wake_ups);
		prepare_members();
		if (this_round.members != NIL)
			run_members();
		if (long_batches_end() != INTERRUPT_NONE)
			ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED), errmsg("batch was interrupted"));
		worker_commit();
	}
	PG_CATCH();
	{
		this_round.interruption = long_batches_end();
		MemoryContextSwitchTo(dispatch_context);
		error = CopyErrorData();
		FlushErrorState();
		worker_abort();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(dispatch_context);
	return error;
}

/* Prepares the round's first member and the waiting groups that can join it, or puts them off. */
static void
prepare_members(void)
{
	ScheduledGroup *first = linitial(this_round.members);
	bool is_prepared = prepare_group(first);
	Oid owner = this_round.waiting != NIL ? sole_owner(first) : InvalidOid;
	int locks_left = lock_table_size() / LOCK_TABLE_DIVISOR - first->nlocks;
	ListCell *cell;

	if (!is_prepared)
	{
		this_round.members = NIL;
		outcome_record_locked(first, this_round.start);
		return;
	}

	foreach(cell, this_round.waiting)
	{
		ScheduledGroup *group = lfirst(cell);
		TimestampTz now = GetCurrentTimestamp();

		if (!OidIsValid(owner) || now > this_round.start + LONGEST_SHARED_PHASE)
			break;
		if (group->nlocks > locks_left || sole_owner(group) != owner)
			continue;
		locks_left -= group->nlocks;
		this_round.waiting = foreach_delete_current(this_round.waiting, cell);
		this_round.members = lappend(this_round.members, group);

		/* Until its streams were locked, they could still get another owner. */
		if (prepare_group(group) && sole_owner(group) == owner)
			continue;
		this_round.members = list_delete_last(this_round.members);
		outcome_record_locked(group, now);
	}
}

/* Locks a group and all that it uses.  Returns false if a lock is held, or the schedule is old. */
static bool
prepare_group(ScheduledGroup *group)
{
	bool is_prepared = true;
	ListCell *cell;

	begin_turn(group, list_length(this_round.members) > 1);
	foreach(cell, group->streams)
		is_prepared = is_prepared && engine_lock_stream(lfirst(cell), false);
	is_prepared = is_prepared && catalog_generation() == group->generation &&
				  engine_prepare_group(group->streams, group->results, false) &&
				  catalog_generation() == group->generation;
	end_turn();
	return is_prepared;
}

/* Runs the prepared members under one snapshot.  Those that time runs out for wait again. */
static void
run_members(void)
{
	ScheduledGroup *first = linitial(this_round.members);
	bool is_shared = list_length(this_round.members) > 1;
	XLogRecPtr wal_position;
	TimestampTz start;

	long_batches_describe(first->is_retry, first->is_long);

	/* What the owners' triggers defer could not run at commit, which is not as the owner. */
	AfterTriggerSetState(&(ConstraintsSetStmt){.type = T_ConstraintsSetStmt, .deferred = false});
	clock_read();
	PushActiveSnapshot(GetTransactionSnapshot());
	this_round.has_snapshot = true;

	/* Either all members have logical capture, or none has. */
	wal_position = capture_wal_position(first->streams);
	wait_point_reached("after_snapshot");
	if (is_shared || list_length(first->streams) > 1)
		shared_scan_enable(GetActiveSnapshot());

	start = GetCurrentTimestamp();
	for (int i = 0; i < list_length(this_round.members); i++)
	{
		ScheduledGroup *group = list_nth(this_round.members, i);

		if (i > 0 && GetCurrentTimestamp() > start + LONGEST_SHARED_PHASE)
		{
			this_round.waiting =
				list_concat(list_copy_tail(this_round.members, i), this_round.waiting);
			this_round.members = list_truncate(this_round.members, i);
			break;
		}
		begin_turn(group, is_shared);
		engine_run_group(group->streams, group->results, wal_position);
		end_turn();
	}
	wait_point_reached("before_commit");
	PopActiveSnapshot();
}

/* The owner of all streams of a group that are to run, or InvalidOid if they have several. */
static Oid
sole_owner(const ScheduledGroup *group)
{
	Oid owner = InvalidOid;

	for (int i = 0; i < list_length(group->streams); i++)
	{
		Oid own = relation_owner(((Stream *) list_nth(group->streams, i))->target);

		if (!dispatch_runs_stream(group, i))
			continue;
		if (OidIsValid(owner) && own != owner)
			return InvalidOid;
		owner = own;
	}
	return owner;
}

/* Starts work on one group, which is to blame for any error.  If others wait, it is timed. */
static void
begin_turn(ScheduledGroup *group, bool others_wait)
{
	this_round.current = group;
	MemoryContextSwitchTo(batch_context);
	if (others_wait)
		enable_timeout_every(overrun_timeout,
							 TimestampTzPlusMilliseconds(GetCurrentTimestamp(), OVERRUN_MS),
							 OVERRUN_MS);
}

/* Ends the work that begin_turn() has started. */
static void
end_turn(void)
{
	if (get_timeout_active(overrun_timeout))
		disable_timeout(overrun_timeout, false);

	/* A user's function may have caught the cancellation, and returned something else. */
	if (has_overrun)
		ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED),
				errmsg("batch has kept other streams waiting"));
	this_round.current = NULL;
	MemoryContextSwitchTo(dispatch_context);
}

/* Deals with the members of a round that an error has rolled back. */
static void
recover(ErrorData *error)
{
	Round failed = this_round;
	ScheduledGroup *culprit =
		list_length(failed.members) == 1 ? linitial(failed.members) : failed.current;
	bool is_overrun = has_overrun;
	bool is_ordinary =
		!is_overrun && !is_lock_error(error) && error->sqlerrcode != ERRCODE_QUERY_CANCELED;
	ListCell *cell;

	if (failed.interruption != INTERRUPT_NONE)
	{
		foreach(cell, failed.members)
		{
			if (culprit == NULL || lfirst(cell) == culprit)
				outcome_record_interrupted(lfirst(cell), failed.interruption);
			else
				outcome_record_locked(lfirst(cell), GetCurrentTimestamp());
		}
		return;
	}

	/* Another worker may take the culprit while this one runs the others. */
	for (int i = 0; culprit != NULL && i < list_length(culprit->streams); i++)
	{
		if (culprit->results[i].is_interrupted || (is_overrun && dispatch_runs_stream(culprit, i)))
			outcome_record_suspect(list_nth(culprit->streams, i));
	}

	foreach(cell, failed.members)
	{
		if (lfirst(cell) != culprit)
			dispatch(list_make1(lfirst(cell)));
	}
	if (culprit == NULL)
		return;

	if (is_overrun)
	{
		(void) protect_streams(culprit, false);
		dispatch(list_make1(culprit));
	}
	else if (is_lock_error(error))
		outcome_record_locked(culprit, failed.start);
	else if (is_ordinary && protect_streams(culprit, failed.has_snapshot))
		dispatch(list_make1(culprit));
	else
	{
		fail_group(culprit, error);
		outcome_record(list_make1(culprit), failed.start);
	}
}

/*
 * Gives each stream of a group a subtransaction, and returns false if all had one.  With
 * has_failed_attempt, the stream that was interrupted goes straight to its second attempt.
 */
static bool
protect_streams(ScheduledGroup *group, bool has_failed_attempt)
{
	bool found = false;

	for (int i = 0; i < list_length(group->streams); i++)
	{
		BatchResult *result = &group->results[i];

		found |= result->is_unprotected && dispatch_runs_stream(group, i);
		result->is_unprotected = false;
		result->skips_first_attempt = has_failed_attempt && result->is_interrupted;
	}
	return found;
}

/* Makes an error that has ended the whole transaction, as one at commit does, each stream's own. */
static void
fail_group(ScheduledGroup *group, ErrorData *error)
{
	for (int i = 0; i < list_length(group->streams); i++)
		group->results[i] = dispatch_runs_stream(group, i)
								? (BatchResult){.outcome = BATCH_FAILED, .error = error}
								: (BatchResult){.outcome = BATCH_SKIPPED};
}

/* Timeout handler: cancels the group whose turn it is, as a statement timeout would. */
static void
cancel_overrun(void)
{
	has_overrun = true;
	QueryCancelPending = true;
	InterruptPending = true;
}
