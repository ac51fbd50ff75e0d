/*
 * sync.c
 *	  streamext.sync() across the nodes.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "catalog/streams.h"
#include "citus/citus.h"
#include "citus/internal.h"
#include "compat/compat.h"
#include "engine/engine.h"

/* The arguments of a wait are a shard of the stream, and milliseconds.  Either can be this. */
#define UNLIMITED ""

/* Citus passes on only the message of an error, so a node puts all of the error there. */
static const char *const catching_block =
	"DECLARE detail pg_catalog.text; hint pg_catalog.text; BEGIN EXECUTE %s;"
	" EXCEPTION WHEN OTHERS OR query_canceled THEN"
	" GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;"
	" RAISE USING MESSAGE = pg_catalog.json_build_array(SQLSTATE, SQLERRM, detail, hint); END";

static const char *const first_failure_sql =
	"SELECT node_name || ':' || node_port, result, e ->> 0, e ->> 1, e ->> 2, e ->> 3"
	" FROM (SELECT array_agg(nodename), array_agg(nodeport), array_agg($2) FROM pg_dist_node"
	"		WHERE noderole = 'primary' AND groupid IN ("
	"			SELECT groupid FROM pg_dist_placement JOIN pg_dist_shard USING (shardid)"
	"			WHERE logicalrelid::oid = ANY ($1::oid[]))) a (names, ports, commands),"
	"	master_run_on_worker(names, ports, commands, true),"
	"	CAST(substring(result, '^[^[]*: +(\\[\".*\\])$') AS json) e"
	" WHERE NOT success ORDER BY 1 LIMIT 1";

static const Stream *first_held_stream(List *streams);
static void wait_on_nodes(List *streams, const char *query);
static char *waiting_query(List *arguments);

/* Waits for the shards of a stream or, if that is NULL, for all that runs beside any shard. */
void
citus_sync(const Stream *stream, TimestampTz deadline)
{
	List *streams = citus_is_present() ? catalog_distributed_streams() : NIL;
	const Stream *held = first_held_stream(streams);
	List *arguments = list_make2(
		stream != NULL ? first_shard(stream) : UNLIMITED,
		TIMESTAMP_IS_NOEND(deadline)
			? UNLIMITED
			: number_text(TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline)));

	/* Another connection would not see what this transaction did, and would wait for its locks. */
	if (held != NULL)
		citus_give_order(held, ORDER_SYNC, arguments);
	else if (streams != NIL)
		wait_on_nodes(stream != NULL ? list_make1(unconstify(Stream *, stream)) : streams,
					  waiting_query(arguments));
}

/* ORDER_SYNC */
void
sync_local_shards(Oid table, List *arguments)
{
	(void) citus_run_sql(waiting_query(arguments), NIL);
}

/* One of these streams that this transaction has locked and the user owns, or NULL. */
static const Stream *
first_held_stream(List *streams)
{
	ListCell *cell;

	foreach(cell, streams)
	{
		const Stream *stream = lfirst(cell);

		if (engine_holds_stream(stream) && pg_class_ownercheck(stream->target, GetUserId()))
			return stream;
	}
	return NULL;
}

/* Runs a query on each node that has shards of these streams, and raises the error of any. */
static void
wait_on_nodes(List *streams, const char *query)
{
	char *block = psprintf(catching_block, quote_literal_cstr(query));
	List *tables = NIL;
	List *failure;
	const char *code;
	const char *detail;
	const char *hint;
	ListCell *cell;

	foreach(cell, streams)
		tables = lappend(tables, number_text(((Stream *) lfirst(cell))->target));
	failure =
		citus_run_sql(first_failure_sql, list_make2(pack_strings(tables),
													psprintf("DO %s", quote_literal_cstr(block))));
	if (failure == NIL)
		return;

	failure = linitial(failure);
	code = lthird(failure);
	if (code == NULL || strlen(code) != 5)
		ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
				errmsg("could not wait for the streams of node %s", (char *) linitial(failure)),
				errdetail_internal("%s", (char *) lsecond(failure)),
				errhint("Its shards catch up when it is back."));
	detail = list_nth(failure, 4);
	hint = list_nth(failure, 5);
	ereport(ERROR, errcode(MAKE_SQLSTATE(code[0], code[1], code[2], code[3], code[4])),
			errmsg_internal("%s", (char *) lfourth(failure)),
			detail[0] != '\0' ? errdetail_internal("%s", detail) : 0,
			hint[0] != '\0' ? errhint("%s", hint) : 0,
			errcontext("node %s", (char *) linitial(failure)));
}

/* The query with which a node waits.  All its shards share one limit. */
static char *
waiting_query(List *arguments)
{
	const char *shard = linitial(arguments);
	const char *limit = lsecond(arguments);
	const char *timeout = "NULL";

	if (strcmp(limit, UNLIMITED) != 0)
		timeout = psprintf("pg_catalog.timestamptz_mi(pg_catalog.timestamptz_pl_interval("
						   "pg_catalog.statement_timestamp(), %s), pg_catalog.clock_timestamp())",
						   quote_literal_cstr(psprintf("%s ms", limit)));
	if (strcmp(shard, UNLIMITED) == 0)
		return psprintf("SELECT streamext.sync(NULL, %s)", timeout);
	return psprintf("SELECT streamext.sync(shard, %s) FROM streamext.local_shards(%s, true) shard",
					timeout, quote_literal_cstr(shard));
}
