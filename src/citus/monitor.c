/*
 * monitor.c
 *	  Puts what the views and verify() say of each shard together.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

#include "catalog/streams.h"
#include "citus/citus.h"
#include "citus/internal.h"
#include "engine/engine.h"
#include "plan/plan.h"
#include "worker/backlog.h"

static const char *const status_sql =
	"SELECT coalesce(state, 'broken'), CASE WHEN state IS NULL THEN format($2, shard)"
	"		ELSE 'shard ' || shard || ': ' || last_error END, sqlstate,"
	"	(SELECT logicalrelid::oid FROM pg_dist_shard"
	"	 WHERE shardid = substring(error_source FROM '_([0-9]+)\"?$')::bigint), error_row"
	" FROM json_to_recordset($1::json) r (shard text, state text, last_error text, sqlstate text,"
	"	error_source text, error_row jsonb)"
	" ORDER BY array_position('{NULL,broken,paused,failing,waiting,rebuilding}', state), shard LIMIT 1";

/* The columns of streamext_internal.statistics(), which are known only if every shard's are. */
static const char *const statistics_sql =
	"SELECT CASE count(lag) WHEN count(*) THEN max(lag) END,"
	"	CASE count(pending_bytes) WHEN count(*) THEN sum(pending_bytes) END,"
	"	sum(rows_in), sum(rows_out), sum(batches), max(last_batch_at),"
	"	(array_agg(last_batch_time ORDER BY last_batch_at DESC NULLS LAST))[1],"
	"	max(max_batch_time), sum(total_batch_time),"
	"	CASE count(state_bytes) WHEN count(*) THEN sum(state_bytes) END, NULL, sum(rows_too_old),"
	"	NULL, min(refreshed_at)"
	" FROM json_populate_recordset(NULL::streamext.stat_streams, $1::json)";

static HeapTuple form_tuple(TupleDesc desc, List *row);
static char *ask_all_shards(const Stream *stream, const char *query);
static int64 sum_over_shards(const Stream *stream, const char *call);
static char *time_literal(TimestampTz time);

/* MonitorMethods.status for a distributed stream. */
HeapTuple
citus_status(Stream *stream, TupleDesc desc)
{
	return form_tuple(desc, citus_worst_shard_status(stream));
}

/* The first columns of streamext_internal.status(), as C strings: those of the worst shard. */
List *
citus_worst_shard_status(const Stream *stream)
{
	char *trouble = NULL;
	List *worst = NIL;
	char *shards;

	if (stream->broken != NULL)
		return list_make2("broken", stream->broken);
	if (!citus_is_present())
		return list_make2("waiting", "Citus is not loaded");

	shards = citus_ask_shards(
		stream,
		"SELECT shard, state, last_error, sqlstate, error_source, error_row"
		" FROM (SELECT) one LEFT JOIN"
		" (SELECT * FROM streamext.streams WHERE stream = shard OFFSET 0) s ON true",
		&trouble);
	worst = citus_run_sql(status_sql, list_make2(shards, MOVED_REASON));
	worst = worst != NIL ? linitial(worst) : list_make2("running", NULL);
	if (strcmp(linitial(worst), "running") != 0)
		return worst;
	if (stream->paused)
		return list_make2("paused", trouble);
	if (stream_holding_back(stream, false) != NULL)
		return list_make2("waiting", trouble);
	return trouble != NULL ? list_make2("waiting", trouble) : worst;
}

/* MonitorMethods.statistics: the totals of the shards, or nulls if a node does not answer. */
HeapTuple
citus_statistics(const Stream *stream, TupleDesc desc)
{
	char *trouble = NULL;
	char *shards = NULL;

	if (citus_is_present())
		shards = citus_ask_shards(
			stream,
			"SELECT lag, pending_bytes, rows_in, rows_out, batches, last_batch_at,"
			" last_batch_time, max_batch_time, total_batch_time, state_bytes,"
			" rows_too_old, refreshed_at FROM (SELECT) one LEFT JOIN (SELECT * FROM"
			" streamext.stat_streams WHERE stream = shard OFFSET 0) s ON true",
			&trouble);
	if (shards == NULL || trouble != NULL)
		return form_tuple(desc, NIL);
	return form_tuple(desc, linitial(citus_run_sql(statistics_sql, list_make1(shards))));
}

/* MonitorMethods.list_rejected_rows: gathers the rejected rows of all shards. */
void
citus_list_rejected_rows(const Stream *stream, ReturnSetInfo *result)
{
	const StreamSource *source = linitial(stream->sources);
	char *json = ask_all_shards(stream, "SELECT data, sqlstate, message, detail, rejected_at"
										" FROM streamext.rejected_rows WHERE stream = shard");
	List *rows =
		citus_run_sql("SELECT $2, data, sqlstate, message, detail, rejected_at"
					  " FROM json_populate_recordset(NULL::streamext.rejected_rows, $1::json)",
					  list_make2(json, number_text(source->relid)));
	ListCell *cell;

	foreach(cell, rows)
		tuplestore_puttuple(result->setResult, form_tuple(result->setDesc, lfirst(cell)));
}

/* MonitorMethods.forget_rejected_rows for a distributed stream.  Each node commits by itself. */
int64
citus_forget_rejected_rows(const Stream *stream, TimestampTz before)
{
	return sum_over_shards(
		stream, psprintf("streamext.forget_rejected_rows(shard, %s)", time_literal(before)));
}

/* MonitorMethods.verify: the sum of what streamext.verify() finds in each shard. */
int64
citus_verify(const Stream *stream, Query *query, const StreamPlan *plan)
{
	return sum_over_shards(stream, "streamext.verify(shard)");
}

/* StatementMethods.describe_target: counts the shards and their nodes. */
const char *
citus_describe_target(const Stream *stream, const StreamPlan *plan)
{
	return citus_run_sql_for_value(
		"SELECT format('%s shards on %s nodes, each with these stages', count(*),"
		" count(DISTINCT groupid)) FROM pg_dist_shard JOIN pg_dist_placement USING (shardid)"
		" WHERE logicalrelid = $1::oid",
		list_make1(number_text(stream->target)));
}

/* Makes a tuple of a List of C strings.  NULL pointers and missing values become nulls. */
static HeapTuple
form_tuple(TupleDesc desc, List *row)
{
	char **values = palloc0(desc->natts * sizeof(char *));

	for (int i = 0; i < Min(desc->natts, list_length(row)); i++)
		values[i] = list_nth(row, i);
	return BuildTupleFromCStrings(TupleDescGetAttInMetadata(desc), values);
}

/*
 * Runs a query for each shard, as citus_ask_shards() does, and raises unless all answer.  Refuses a
 * stream that this transaction has locked, since the nodes could wait for those locks.
 */
static char *
ask_all_shards(const Stream *stream, const char *query)
{
	char *trouble;
	char *rows;

	if (engine_holds_stream(stream))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_IN_USE),
			errmsg("cannot inspect distributed stream \"%s\", which this transaction has locked",
				   stream->name),
			errhint("Commit first."));
	rows = citus_ask_shards(stream, query, &trouble);
	if (trouble != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("could not inspect all shards of stream \"%s\"", stream->name),
				errdetail_internal("%s", trouble),
				errhint("The view streamext.streams shows whether it is running."));
	return rows;
}

/* Adds up what a function gives for each shard. */
static int64
sum_over_shards(const Stream *stream, const char *call)
{
	char *rows = ask_all_shards(stream, psprintf("SELECT %s AS n", call));

	return pg_strtoint64(citus_run_sql_for_value(
		"SELECT sum(n) FROM json_to_recordset($1::json) r (n bigint)", list_make1(rows)));
}

/* A timestamp as an SQL expression. */
static char *
time_literal(TimestampTz time)
{
	int level = use_portable_settings();
	char *text = DatumGetCString(DirectFunctionCall1(timestamptz_out, TimestampTzGetDatum(time)));

	AtEOXact_GUC(true, level);
	return psprintf("%s::pg_catalog.timestamptz", quote_literal_cstr(text));
}
