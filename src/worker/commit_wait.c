/*
 * commit_wait.c
 *	  streamext.synchronous_commit: a commit that waits for the streams below its changes.
 *
 * The streams are found just before the commit.  The wait comes at its very end, when the
 * transaction is visible and has released its locks, so it can be part of no deadlock.  It then
 * draws a ticket, as streamext.sync() does, and so shares a batch with concurrent commits.
 *
 * By then the catalog cannot be read, interrupts are held off, and an error would be a PANIC.
 * So whatever ends the wait early is a warning, as in the wait for a synchronous standby.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "capture/logical/decoder_shmem.h"
#include "worker/await.h"
#include "worker/bgworker_slots.h"
#include "worker/commit_wait.h"
#include "worker/shared.h"
#include "worker/status.h"

#define COMMIT_STANDS "The transaction has committed, but the stream may not show its changes yet."

static bool waits_at_commit = false;
static int commit_timeout_ms = 10000;
static ProcessUtility_hook_type next_utility_hook;

/* Both are in TopTransactionContext. */
static List *prepared_writes = NIL; /* of the transaction that COMMIT PREPARED has committed */
static List *awaited = NIL;			/* AwaitedStreams, each after those that it reads */

static void on_utility(PlannedStmt *planned, const char *text, bool read_only,
					   ProcessUtilityContext context, ParamListInfo params,
					   QueryEnvironment *environment, DestReceiver *dest,
					   QueryCompletion *completion);
static void on_transaction(XactEvent event, void *arg);
static void on_resource_release(ResourceReleasePhase phase, bool is_commit, bool is_top_level,
								void *arg);
static void wait_for_streams(List *streams);
static void request_batches(List *streams, uint64 ticket, bool inquires);
static const AwaitedStream *first_unfinished(List *streams, uint64 ticket);
static void look_at_stream(AwaitedStream *stream, uint64 ticket);
static bool gives_up(const AwaitedStream *stream, bool is_late);
static void sleep_until(TimestampTz when);

/* Defines the settings and installs the hooks, at preload. */
void
commit_wait_init(void)
{
	DefineCustomBoolVariable("streamext.synchronous_commit",
							 "Makes a commit wait until the streams below its changes show them.",
							 NULL, &waits_at_commit, false, PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomIntVariable(
		"streamext.commit_timeout", "The longest time that a commit waits for streams.",
		"A value of 0 turns off the timeout.", &commit_timeout_ms, commit_timeout_ms, 0, INT_MAX,
		PGC_USERSET, GUC_UNIT_MS, NULL, NULL, NULL);

	next_utility_hook = ProcessUtility_hook != NULL ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = on_utility;

	/* Callbacks run newest first, so these follow the ones that write logs and wake workers. */
	RegisterXactCallback(on_transaction, NULL);
	RegisterResourceReleaseCallback(on_resource_release, NULL);
}

/* Whether this process's commits wait.  A worker's would wait for the worker itself. */
bool
commit_wait_is_enabled(void)
{
	return waits_at_commit && MyBackendType == B_BACKEND;
}

/* ProcessUtility_hook: notes what the transaction that COMMIT PREPARED names has written. */
static pg_attribute_hot void
on_utility(PlannedStmt *planned, const char *text, bool read_only, ProcessUtilityContext context,
		   ParamListInfo params, QueryEnvironment *environment, DestReceiver *dest,
		   QueryCompletion *completion)
{
	const TransactionStmt *statement = (TransactionStmt *) planned->utilityStmt;
	List *writes = NIL;

	if (IsA(statement, TransactionStmt) && statement->kind == TRANS_STMT_COMMIT_PREPARED &&
		commit_wait_is_enabled())
		writes = commit_wait_prepared_writes(statement->gid);
	next_utility_hook(planned, text, read_only, context, params, environment, dest, completion);
	if (writes != NIL)
		prepared_writes = writes;
}

/* Transaction callback: finds the streams to wait for, while the catalog can still be read. */
static pg_attribute_hot void
on_transaction(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_COMMIT && commit_wait_is_enabled() &&
		(TransactionIdIsValid(GetTopTransactionIdIfAny()) || prepared_writes != NIL))
		awaited = commit_wait_streams(prepared_writes);
	else if (event == XACT_EVENT_ABORT)
		awaited = NIL;
	prepared_writes = NIL;
}

/* Resource release callback: waits, once the transaction has committed and holds no lock. */
static pg_attribute_hot void
on_resource_release(ResourceReleasePhase phase, bool is_commit, bool is_top_level, void *arg)
{
	List *streams = awaited;

	if (streams == NIL || phase != RESOURCE_RELEASE_AFTER_LOCKS || !is_top_level ||
		CurrentResourceOwner != TopTransactionResourceOwner)
		return;
	awaited = NIL;
	wait_for_streams(streams);
}

/* Waits until each AwaitedStream shows the commit, or warns of those that may not. */
static void
wait_for_streams(List *streams)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz deadline = commit_timeout_ms > 0 ? now + MILLISECONDS(commit_timeout_ms) : NEVER;
	TimestampTz recheck_at = now + AWAIT_RECHECK;
	uint64 ticket = await_draw_ticket();
	ListCell *cell;

	/* This leaves out the streams that are known not to run. */
	(void) first_unfinished(streams, ticket);
	await_listen(ticket);
	request_batches(streams, ticket, false);
	for (;;)
	{
		const AwaitedStream *unfinished;

		unfinished = first_unfinished(streams, ticket);
		now = GetCurrentTimestamp();
		if (unfinished == NULL || gives_up(unfinished, now >= deadline))
			break;
		if (now >= recheck_at)
		{
			request_batches(streams, ticket, true);
			recheck_at = now + AWAIT_RECHECK;
		}
		sleep_until(Min(deadline, recheck_at));
	}
	await_listen(0);

	foreach(cell, streams)
	{
		const AwaitedStream *stream = lfirst(cell);

		if (stream->is_below_changes && !stream->is_done && stream->state != NULL)
			ereport(WARNING, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("commit did not wait for stream \"%s\", which is %s", stream->name,
						   stream->state),
					errdetail(COMMIT_STANDS),
					errhint("The view streamext.streams shows each stream's state and error."));
	}
}

/*
 * Asks for the batches that are missing.  With "inquires", also asks a worker to look whether those
 * streams have been stopped or dropped meanwhile.
 */
static void
request_batches(List *streams, uint64 ticket, bool inquires)
{
	List *logs = NIL;
	ListCell *cell;

	foreach(cell, streams)
	{
		const AwaitedStream *stream = lfirst(cell);
		StreamStatus *status;

		if (stream->is_done || stream->state != NULL)
			continue;
		status = status_lock(stream->target);
		if (await_want_ticket(status, ticket))
			logs = list_append_unique_int(logs, stream->log_id);
		status->is_inquired |= inquires;
		status_unlock(status);
	}

	if (inquires)
		logs = lappend_int(logs, STATE_INQUIRIES);
	await_wake_workers(logs);
}

/* Looks at the streams, and returns one below the changes that is still to be waited for. */
static const AwaitedStream *
first_unfinished(List *streams, uint64 ticket)
{
	const AwaitedStream *unfinished = NULL;
	ListCell *cell;

	foreach(cell, streams)
	{
		AwaitedStream *stream = lfirst(cell);

		if (!stream->is_done && stream->state == NULL)
			look_at_stream(stream, ticket);
		if (unfinished == NULL && stream->is_below_changes && !stream->is_done &&
			stream->state == NULL)
			unfinished = stream;
	}
	return unfinished;
}

/* Notes if a stream has passed the ticket, or is not running.  Those above have been looked at. */
static void
look_at_stream(AwaitedStream *stream, uint64 ticket)
{
	StreamStatus *status = status_lock(stream->target);
	ListCell *cell;

	stream->is_done = status->done_ticket >= ticket;
	if (status->stopped_ticket >= ticket)
		stream->state = pstrdup(status->stopped_state);
	else if (status->failures > 0)
		stream->state = status_failure_state(status);
	status_unlock(status);

	if (stream->state != NULL)
		return;
	if (workers_problem() != NULL || (stream->is_logical && decoder_problem() != NULL))
		stream->state = "waiting";
	foreach(cell, stream->above)
	{
		const AwaitedStream *above = lfirst(cell);

		if (!above->is_done && above->state != NULL)
			stream->state = "waiting";
	}
}

/* Warns and returns true if the wait for a stream must end: by a signal, or because it is late. */
static bool
gives_up(const AwaitedStream *stream, bool is_late)
{
	if (ProcDiePending)
		ereport(WARNING, errcode(ERRCODE_ADMIN_SHUTDOWN),
				errmsg("canceling the wait for stream \"%s\" and terminating connection due to "
					   "administrator command",
					   stream->name),
				errdetail(COMMIT_STANDS));
	else if (QueryCancelPending)
	{
		QueryCancelPending = false;
		ereport(WARNING, errcode(ERRCODE_QUERY_CANCELED),
				errmsg("canceling the wait for stream \"%s\" due to user request", stream->name),
				errdetail(COMMIT_STANDS));
	}
	else if (is_late)
		ereport(WARNING, errcode(ERRCODE_QUERY_CANCELED),
				errmsg("timed out waiting for stream \"%s\"", stream->name),
				errdetail(COMMIT_STANDS),
				errhint("Its batch may be long, or a transaction may hold a lock that it needs.  "
						"The limit is streamext.commit_timeout."));
	else
		return false;
	return true;
}

/* Waits for the latch, up to some time.  The process cannot exit in the middle of a commit. */
static void
sleep_until(TimestampTz when)
{
	int events = WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_POSTMASTER_DEATH,
						   worker_timeout_until(when), PG_WAIT_EXTENSION);

	ResetLatch(MyLatch);
	if (events & WL_POSTMASTER_DEATH)
		ProcDiePending = InterruptPending = true;
}
