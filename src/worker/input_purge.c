/*
 * input_purge.c
 *	  Deletes the expired events of input streams.
 *
 * This is an ordinary DELETE by the stream's owner, which no stream follows.  A round is due when
 * the oldest event expires, and after a commit, since a new event may be old already.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/inputs.h"
#include "catalog/options.h"
#include "compat/compat.h"
#include "engine/owner/owner.h"
#include "mars3/mars3.h"
#include "worker/input_purge.h"
#include "worker/shared.h"
#include "worker/transaction.h"
#include "worker/worker.h"

/* The least time between rounds.  After a long one, it is this many times as long as that took. */
#define SHORTEST_REST MILLISECONDS(500)
#define REST_FACTOR 4

/* How far a round looks for the next event to expire.  A mars3 table has to read that far. */
#define HEAP_LOOKAHEAD USECS_PER_HOUR
#define MARS3_LOOKAHEAD USECS_PER_MINUTE

#define RETRY_AFTER_ERROR USECS_PER_MINUTE

/* An input stream that is being purged.  Its names are quoted. */
typedef struct PurgedInput
{
	const char *table;
	const char *column;
	const char *time_type; /* in which the column is compared */
	int64 lookahead;
} PurgedInput;

/* Whether the current transaction has inserted into an input stream that has a retention. */
static bool has_inserted = false;

/* A worker's schedule */
static TimestampTz due = 0;
static TimestampTz rested_at = 0;
static uint64 seen_changes = 0;

static void on_transaction(XactEvent event, void *arg);
static TimestampTz run_round(void);
static TimestampTz try_purge(Oid relid);
static TimestampTz purge_input(Oid relid);
static TimestampTz delete_expired(const PurgedInput *input, Interval *period);
static bool run_query(const char *sql, TimestampTz time, Datum *result);
static void describe_purge(void *name);

/* Asks for a round of purging when the current transaction has committed. */
void
input_purge_request_at_commit(void)
{
	static bool registered = false;

	if (!workers_are_preloaded())
		return;
	if (!registered)
		RegisterXactCallback(on_transaction, NULL);
	registered = has_inserted = true;
}

/* Runs a round if one is due.  Returns when the next is, or NEVER if no input has a retention. */
TimestampTz
input_purge_run(void)
{
	uint64 changes = workers_change_count(ANY_LOG) + workers_change_count(EXPIRING_INPUTS);
	TimestampTz start = GetCurrentTimestamp();
	TimestampTz end;

	if (changes != seen_changes)
		due = Min(due, rested_at);
	if (start < due)
		return due;

	seen_changes = changes;
	due = run_round();
	if (due == NEVER)
		return NEVER;
	end = GetCurrentTimestamp();
	rested_at = end + Max(SHORTEST_REST, (end - start) * REST_FACTOR);
	due = Max(due, rested_at);
	return due;
}

/* Transaction callback: carries out input_purge_request_at_commit(). */
static void
on_transaction(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_COMMIT && has_inserted)
		workers_note_change(EXPIRING_INPUTS, false);
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT || event == XACT_EVENT_PREPARE)
		has_inserted = false;
}

/* Purges each input stream that has a retention, and returns when that is next needed. */
static TimestampTz
run_round(void)
{
	TimestampTz next = NEVER;
	List *expiring = NIL;
	ListCell *cell;

	worker_begin_transaction("looking for input streams", false);
	(void) set_config_option("lock_timeout", "0", PGC_SUSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true,
							 0, false);
	foreach(cell, catalog_input_streams())
	{
		MemoryContext previous;

		if (input_retention_read(lfirst_oid(cell)) == NULL)
			continue;
		previous = MemoryContextSwitchTo(TopMemoryContext);
		expiring = lappend_oid(expiring, lfirst_oid(cell));
		MemoryContextSwitchTo(previous);
	}
	worker_commit();

	foreach(cell, expiring)
	{
		TimestampTz wanted = try_purge(lfirst_oid(cell));

		next = Min(next, wanted);
	}
	list_free(expiring);
	return next;
}

/* Purges an input stream in a transaction of its own, and returns when to do so again. */
static TimestampTz
try_purge(Oid relid)
{
	volatile TimestampTz next = 0;

	PG_TRY();
	{
		TimestampTz wanted;

		worker_begin_transaction("purging an input stream", true);
		wanted = purge_input(relid);
		worker_commit();
		next = wanted;
	}
	PG_CATCH();
	{
		if (geterrcode() != ERRCODE_LOCK_NOT_AVAILABLE &&
			geterrcode() != ERRCODE_T_R_SERIALIZATION_FAILURE)
		{
			EmitErrorReport();
			next = GetCurrentTimestamp() + RETRY_AFTER_ERROR;
		}
		MemoryContextSwitchTo(TopMemoryContext);
		FlushErrorState();
		worker_abort();
	}
	PG_END_TRY();
	return next;
}

/* Purges an input stream as its owner, unless it is locked.  Returns when to do so again. */
static TimestampTz
purge_input(Oid relid)
{
	ErrorContextCallback callback = {.previous = error_context_stack, .callback = describe_purge};
	const InputRetention *retention;
	PurgedInput input;
	OwnerContext owner;
	TimestampTz next;
	Oid user;
	int security_context;

	if (!ConditionalLockRelationOid(relid, RowExclusiveLock))
		return 0;
	retention = input_retention_read(relid);
	if (retention == NULL)
		return NEVER;
	input = (PurgedInput){
		.table = quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)),
											get_rel_name(relid)),
		.column = quote_identifier(get_attname(relid, retention->column, false)),
		.time_type = getBaseType(get_atttype(relid, retention->column)) == TIMESTAMPTZOID
						 ? "pg_catalog.timestamptz"
						 : "pg_catalog.timestamp",
		.lookahead = is_mars3_oid(relid) ? MARS3_LOOKAHEAD : HEAP_LOOKAHEAD,
	};
	callback.arg = get_rel_name(relid);
	error_context_stack = &callback;

	PushActiveSnapshot(GetTransactionSnapshot());
	owner = engine_become_owner(&(Stream){.target = relid});
	GetUserIdAndSecContext(&user, &security_context);
	SetUserIdAndSecContext(user, security_context | SECURITY_NOFORCE_RLS);
	(void) set_config_option("TimeZone", retention->time_zone, PGC_USERSET, PGC_S_SESSION,
							 GUC_ACTION_SAVE, true, 0, false);
	next = delete_expired(&input, parse_interval(retention->period));
	engine_leave_owner(owner);
	PopActiveSnapshot();

	error_context_stack = callback.previous;
	return next;
}

/* Deletes the events that are older than a period, and returns when the next will be. */
static TimestampTz
delete_expired(const PurgedInput *input, Interval *period)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz cutoff = DatumGetTimestampTz(DirectFunctionCall2(
		timestamptz_mi_interval, TimestampTzGetDatum(now), IntervalPGetDatum(period)));
	const char *before = psprintf("FROM ONLY %s WHERE %s OPERATOR(pg_catalog.<) $1::%s",
								  input->table, input->column, input->time_type);
	const char *oldest = psprintf("SELECT pg_catalog.min(%s) %s", input->column, before);
	TimestampTz next = now + input->lookahead;
	Datum time;

	if (SPI_connect() != SPI_OK_CONNECT)
		elog(ERROR, "SPI_connect failed");

	/* A DELETE that finds nothing would still fire the user's statement triggers. */
	if (run_query(oldest, cutoff, &time))
		(void) run_query(psprintf("DELETE %s", before), cutoff, &time);
	if (run_query(psprintf("SELECT (%s)::pg_catalog.timestamptz", oldest),
				  cutoff + input->lookahead, &time))
		next = now + (Max(DatumGetTimestampTz(time), cutoff) - cutoff);
	SPI_finish();
	return next;
}

/* Runs SQL that has a time as its parameter.  Returns whether it gave a value that is not NULL. */
static bool
run_query(const char *sql, TimestampTz time, Datum *result)
{
	Oid type = TIMESTAMPTZOID;
	Datum value = TimestampTzGetDatum(time);
	bool isnull = true;
	int status = SPI_execute_with_args(sql, 1, &type, &value, NULL, false, 0);

	if (status < 0)
		elog(ERROR, "could not purge: %s", SPI_result_code_string(status));
	if (status == SPI_OK_SELECT && SPI_processed == 1)
		*result = SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &isnull);
	return !isnull;
}

/* Error context callback that names the input stream. */
static void
describe_purge(void *name)
{
	errcontext("purge of input stream \"%s\"", (const char *) name);
}
