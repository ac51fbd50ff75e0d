/*
 * sync.c
 *	  streamext.sync(): waits for streams to catch up.
 *
 * The caller draws a ticket and asks for a batch; see worker/await.c.  It returns only if its
 * next query will see every captured change, and raises an error where that cannot be.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "tcop/pquery.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "api/methods.h"
#include "api/sync.h"
#include "catalog/graph.h"
#include "catalog/history.h"
#include "catalog/inputs.h"
#include "catalog/streams.h"
#include "catalog/temporary.h"
#include "catalog/version.h"
#include "citus/citus.h"
#include "compat/compat.h"
#include "engine/engine.h"
#include "util/relation.h"
#include "worker/await.h"
#include "worker/backlog.h"
#include "worker/bgworker_slots.h"
#include "worker/worker.h"

/* Nothing tells a standby's sessions that a batch has been replayed, so they poll. */
#define REPLAY_RECHECK_MS 5

PG_FUNCTION_INFO_V1(streamext_sync);

static bool is_last_under_snapshot(FunctionCallInfo fcinfo);
static void check_callers_snapshot(const Stream *named);
static List *streams_to_wait_for(Oid target);
static const Stream *first_unfinished(List *streams, uint64 ticket);
static void report_timeout(const char *name);
static void report_stopped(const Stream *stream, const Stream *cause);

/*
 * streamext.sync(stream, timeout, own_writes).  A null stream means all, and a null timeout no
 * limit.
 */
Datum
streamext_sync(PG_FUNCTION_ARGS)
{
	TimestampTz deadline = NEVER;
	const Stream *named = NULL;

	workers_require();
	if (InSecurityRestrictedOperation())
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("cannot call streamext.sync() within a security-restricted operation"),
				errhint("A stream's query and triggers cannot wait for streams."));
	catalog_require_current();

	/* An input stream shows each event as it commits. */
	if (!PG_ARGISNULL(0) && is_input_stream(PG_GETARG_OID(0)))
		PG_RETURN_VOID();
	if (!PG_ARGISNULL(0))
		named = catalog_require_stream(PG_GETARG_OID(0));
	if (!PG_ARGISNULL(1))
		deadline = DatumGetTimestampTz(
			DirectFunctionCall2(timestamptz_pl_interval, TimestampTzGetDatum(GetCurrentTimestamp()),
								PG_GETARG_DATUM(1)));

	if (!PG_ARGISNULL(2) && PG_GETARG_BOOL(2))
	{
		PreventCommandIfReadOnly("streamext.sync() with own_writes");
		sync_lock_for_own_writes(streams_to_wait_for(named != NULL ? named->target : InvalidOid),
								 named == NULL, deadline);
	}

	if (named != NULL)
		monitor_methods(named)->sync(named, deadline);
	else
	{
		sync_check_no_writes(catalog_distributed_streams());
		citus_sync(NULL, deadline);
		local_sync(NULL, deadline);
	}
	if (IsolationUsesXactSnapshot() && !is_last_under_snapshot(fcinfo))
		check_callers_snapshot(named);
	PG_RETURN_VOID();
}

/* MonitorMethods.sync for a distributed stream. */
void
distributed_sync(const Stream *stream, TimestampTz deadline)
{
	sync_check_no_writes(streams_to_wait_for(stream->target));
	citus_sync(stream, deadline);
}

/* MonitorMethods.sync for a local stream or, given NULL, for all local streams that run. */
void
local_sync(const Stream *stream, TimestampTz deadline)
{
	Oid target = stream != NULL ? stream->target : InvalidOid;
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "streamext sync", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = CurrentMemoryContext;
	ReplayWait *replay = RecoveryInProgress() ? sync_replay_begin() : NULL;
	uint64 ticket = await_draw_ticket();
	uint64 generation = 0;
	List *streams = NIL;

	MemoryContextSwitchTo(scratch);
	for (;;)
	{
		bool is_standby = RecoveryInProgress();
		const Stream *unfinished;
		TimestampTz now;

		AcceptInvalidationMessages();
		if (generation != catalog_generation())
		{
			generation = catalog_generation();
			MemoryContextReset(scratch);
			streams = sync_catch_up_locked(streams_to_wait_for(target), deadline);
			sync_check_no_writes(streams);
		}

		ConditionVariablePrepareToSleep(&worker_shared->batch_done);
		unfinished = is_standby ? sync_replay_first_unfinished(replay, streams)
								: first_unfinished(streams, ticket);
		if (unfinished == NULL)
			break;
		now = GetCurrentTimestamp();
		if (now >= deadline)
			report_timeout(OidIsValid(target) ? get_rel_name(target) : unfinished->name);
		if (is_standby)
			sync_pause(REPLAY_RECHECK_MS);
		else
			(void) ConditionVariableTimedSleep(
				&worker_shared->batch_done,
				worker_timeout_until(Min(deadline, now + AWAIT_RECHECK)), PG_WAIT_EXTENSION);
	}
	ConditionVariableCancelSleep();
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
	if (replay != NULL)
		sync_replay_end(replay);
}

/* Sleeps between two attempts, or less if the process is signalled. */
void
sync_pause(long milliseconds)
{
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, milliseconds,
					 PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}

/* Whether a call is made by the client's own query, outside any transaction block. */
static bool
is_last_under_snapshot(FunctionCallInfo fcinfo)
{
	const QueryDesc *query = ActivePortal != NULL ? ActivePortal->queryDesc : NULL;

	/* A function's cursor has a name, and its other queries have no portal. */
	return !IsTransactionBlock() && query != NULL && ActivePortal->name[0] == '\0' &&
		   query->estate->es_query_cxt == fcinfo->flinfo->fn_mcxt;
}

/*
 * Raises an error unless the transaction's snapshot shows the named stream, or all, as they have
 * just become.  It does show the batches that the transaction has run itself.
 */
static void
check_callers_snapshot(const Stream *named)
{
	sync_check_snapshot(named != NULL ? list_make1(unconstify(Stream *, named))
									  : streams_to_wait_for(InvalidOid));
}

/*
 * The named stream and those above it; or all that run, if none is named.  Each follows those that
 * it reads.
 */
static List *
streams_to_wait_for(Oid target)
{
	List *streams = NIL;
	Stream *stream;
	Stream *cause;
	ListCell *cell;

	if (!OidIsValid(target))
	{
		foreach(cell, catalog_stream_groups(catalog_all_streams()))
			streams = list_concat(streams, lfirst(cell));
		foreach(cell, streams)
		{
			stream = lfirst(cell);
			if (stream->name == NULL || stream_is_temporary(stream) ||
				stream_holding_back(stream, false) != NULL)
				streams = foreach_delete_current(streams, cell);
		}
		return streams;
	}

	stream = catalog_require_stream(target);
	cause = stream_holding_back(stream, false);
	if (cause != NULL)
		report_stopped(stream, cause);
	return linitial(catalog_stream_groups(catalog_with_streams_above(stream)));
}

/* A stream that has yet to pass the ticket, or NULL.  Asks for the batches that are missing. */
static const Stream *
first_unfinished(List *streams, uint64 ticket)
{
	const Stream *unfinished = NULL;
	List *logs = NIL;
	ListCell *cell;

	foreach(cell, streams)
	{
		const Stream *stream = lfirst(cell);
		StreamStatus *entry = status_lock(stream->target);
		StreamStatus status = *entry;

		if (await_want_ticket(entry, ticket))
			logs = list_append_unique_int(logs, await_log_of(stream));
		status_unlock(entry);

		if (status.done_ticket >= ticket)
			continue;
		if (status.failed_ticket >= ticket)
			sync_report_failure(stream, &status);
		if (unfinished == NULL)
			unfinished = stream;
	}

	await_wake_workers(logs);
	return unfinished;
}

/* Raises the error for a wait that has reached its deadline. */
static void
report_timeout(const char *name)
{
	ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED),
			errmsg("timed out waiting for stream \"%s\"", name),
			RecoveryInProgress() ? errhint("Its batches run on the primary.  Check its state and "
										   "batch_interval there, and that replay goes on.")
			: workers_problem() != NULL
				? errhint("No batch can run: %s.", workers_problem())
				: errhint("Its batch may be long, or a transaction, perhaps this one, may hold a "
						  "lock on a table that it uses."));
}

/* Raises the error for a stream that is stopped, or below one that is. */
static void
report_stopped(const Stream *stream, const Stream *cause)
{
	const char *state = cause->broken != NULL ? "broken" : "paused";
	const char *name = qualified_relation_name(cause->target);

	stream_check_format(cause);
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			cause->id == stream->id
				? errmsg("stream \"%s\" is %s", stream->name, state)
				: errmsg("stream \"%s\" is waiting for stream \"%s\", which is %s", stream->name,
						 cause->name, state),
			cause->broken != NULL ? errdetail("Reason: %s.", cause->broken) : 0,
			cause->broken != NULL ? errhint_broken_stream(cause)
								  : errhint("Run: ALTER STREAM %s RESUME;", name));
}

/* Raises a stream's error.  That may show rows, so only its owner gets the text. */
void
sync_report_failure(const Stream *stream, const StreamStatus *status)
{
	const char *detail = status_error_detail(status, stream);

	if (!pg_class_ownercheck(stream->target, GetUserId()))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream \"%s\" is failing", stream->name),
				errhint("Its owner can see the error in streamext.streams."));

	ereport(
		ERROR, errcode(status->error_code), errmsg_internal("%s", status->error_message),
		detail[0] != '\0' ? errdetail_internal("%s", detail) : 0,
		status->error_hint[0] != '\0' ? errhint("%s", status->error_hint)
		: stream_reads_events(stream)
			? errhint("The stream keeps its backlog, and retries.  An event cannot be corrected; "
					  "REFRESH STREAM with FORCE starts afresh.")
			: errhint("The stream keeps its backlog, and heals once the cause is gone."),
		errcontext("batch of stream \"%s\"", stream->name));
}
