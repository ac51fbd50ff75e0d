/*
 * sync.c
 *	  streamext.sync(): waits for streams to catch up.
 *
 * The caller draws a ticket and asks for a batch.  A worker notes the latest
 * ticket before it takes a snapshot, and publishes it with the batch's outcome.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/graph.h"
#include "catalog/history.h"
#include "catalog/inputs.h"
#include "catalog/streams.h"
#include "catalog/temporary.h"
#include "catalog/version.h"
#include "citus/citus.h"
#include "api/methods.h"
#include "compat/compat.h"
#include "engine/engine.h"
#include "util/relation.h"
#include "worker/backlog.h"
#include "worker/bgworker_slots.h"
#include "worker/shared.h"
#include "worker/status.h"
#include "worker/worker.h"

/* How often to look for a stream that has been paused or dropped meanwhile. */
#define RECHECK_MS 100

PG_FUNCTION_INFO_V1(streamext_sync);

static List *streams_to_wait_for(Oid target);
static List *catch_up_own(List *streams);
static const Stream *first_unfinished(List *streams, uint64 ticket);
static void report_stopped(const Stream *stream, const Stream *cause);
static void report_failure(const Stream *stream, const StreamStatus *status);

/* streamext.sync(stream, timeout).  A null stream means all, and a null timeout no limit. */
Datum
streamext_sync(PG_FUNCTION_ARGS)
{
	TimestampTz deadline = NEVER;
	const Stream *named = NULL;

	workers_require();
	if (RecoveryInProgress())
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("recovery is in progress"),
				errhint("Streams are maintained on the primary; call streamext.sync() there."));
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

	if (named != NULL)
		monitor_methods(named)->sync(named, deadline);
	else
	{
		citus_sync(NULL, deadline);
		local_sync(NULL, deadline);
	}
	PG_RETURN_VOID();
}

/* MonitorMethods.sync for a distributed stream. */
void
distributed_sync(const Stream *stream, TimestampTz deadline)
{
	/* This raises if the stream is paused or broken. */
	(void) streams_to_wait_for(stream->target);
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
	uint64 ticket = pg_atomic_add_fetch_u64(&worker_shared->tickets, 1);
	uint64 generation = 0;
	List *streams = NIL;
	const Stream *unfinished;

	MemoryContextSwitchTo(scratch);
	for (;;)
	{
		AcceptInvalidationMessages();
		if (generation != catalog_generation())
		{
			generation = catalog_generation();
			MemoryContextReset(scratch);
			streams = catch_up_own(streams_to_wait_for(target));
		}

		ConditionVariablePrepareToSleep(&worker_shared->batch_done);
		unfinished = first_unfinished(streams, ticket);
		if (unfinished == NULL)
			break;
		if (GetCurrentTimestamp() >= deadline)
			ereport(
				ERROR, errcode(ERRCODE_QUERY_CANCELED),
				errmsg("timed out waiting for stream \"%s\"",
					   OidIsValid(target) ? get_rel_name(target) : unfinished->name),
				workers_problem() != NULL
					? errhint("No batch can run: %s.", workers_problem())
					: errhint(
						  "Its batch may be long, or a transaction, perhaps this one, may hold a "
						  "lock on a table that it uses."));
		(void) ConditionVariableTimedSleep(&worker_shared->batch_done,
										   Min(worker_timeout_until(deadline), RECHECK_MS),
										   PG_WAIT_EXTENSION);
	}
	ConditionVariableCancelSleep();
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
}

/* The named stream and those above it, farthest first; or all that run, if none is named. */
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
	foreach(cell, catalog_with_streams_above(stream))
		streams = lcons(lfirst(cell), streams);
	return streams;
}

/*
 * No worker can run a group that this transaction has created or altered, so
 * that is done here.  Returns the other streams.
 */
static List *
catch_up_own(List *streams)
{
	List *locked = NIL;
	ListCell *cell;
	ListCell *member;

	foreach(cell, streams)
	{
		if (engine_holds_stream(lfirst(cell)))
			locked = lappend_int(locked, ((Stream *) lfirst(cell))->id);
	}
	while (locked != NIL)
	{
		List *group = engine_lock_group(linitial_int(locked));
		BatchResult *results = engine_catch_up(group, InvalidOid);

		PopActiveSnapshot();
		locked = list_delete_first(locked);
		foreach(member, group)
		{
			const BatchResult *result = &results[foreach_current_index(member)];
			const Stream *stream = lfirst(member);
			StreamStatus status = {0};

			locked = list_delete_int(locked, stream->id);
			foreach(cell, streams)
			{
				if (((Stream *) lfirst(cell))->id != stream->id)
					continue;

				/* Its rebuild has just been asked for, and the caller comes round again. */
				if (result->outcome == BATCH_POSTPONED)
					continue;
				streams = foreach_delete_current(streams, cell);
				if (result->outcome == BATCH_SKIPPED)
					ereport(
						ERROR, errcode(ERRCODE_OBJECT_IN_USE),
						errmsg("cannot wait for stream \"%s\", which this transaction has locked",
							   stream->name),
						errdetail("It, or a stream above it, belongs to another role."),
						errhint("Commit first."));
				if (result->outcome != BATCH_FAILED)
					continue;
				status_set_error(&status, result->error);
				report_failure(stream, &status);
			}
		}
	}
	return streams;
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

		entry->wanted_ticket = Max(entry->wanted_ticket, ticket);
		status_unlock(entry);

		if (status.done_ticket >= ticket)
			continue;
		if (status.failed_ticket >= ticket)
			report_failure(stream, &status);
		if (status.wanted_ticket < ticket)
			logs = list_append_unique_int(
				logs, stream->sources != NIL ? ((StreamSource *) linitial(stream->sources))->log_id
											 : ANY_LOG);
		if (unfinished == NULL)
			unfinished = stream;
	}

	foreach(cell, logs)
		workers_note_change(lfirst_int(cell), true);
	return unfinished;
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
static void
report_failure(const Stream *stream, const StreamStatus *status)
{
	if (!pg_class_ownercheck(stream->target, GetUserId()))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream \"%s\" is failing", stream->name),
				errhint("Its owner can see the error in streamext.streams."));

	ereport(
		ERROR, errcode(status->error_code), errmsg_internal("%s", status->error_message),
		status->error_detail[0] != '\0' ? errdetail_internal("%s", status->error_detail) : 0,
		status->error_hint[0] != '\0' ? errhint("%s", status->error_hint)
		: stream_reads_events(stream)
			? errhint("The stream keeps its backlog, and retries.  An event cannot be corrected; "
					  "REFRESH STREAM with FORCE starts afresh.")
			: errhint("The stream keeps its backlog, and heals once the cause is gone."),
		errcontext("batch of stream \"%s\"", stream->name));
}
