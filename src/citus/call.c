/*
 * call.c
 *	  Runs SQL here and, through Citus, on the other nodes.
 *
 * A node is asked as the current user, on a connection of its own, so one that is down
 * fails nothing.  For what changes a node, see orders.c.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "catalog/streams.h"
#include "citus/internal.h"

/* The settings under which text means the same on all nodes, and names find no user's objects. */
static const char *const portable_settings[][2] = {
	{"DateStyle", "ISO, MDY"},
	{"IntervalStyle", "postgres"},
	{"array_nulls", "on"},
	{"extra_float_digits", "3"},
	{"search_path", "pg_catalog, pg_temp"},
	{"standard_conforming_strings", "on"},
	{"transform_null_equals", "off"},
	{"xmloption", "content"},
};

static const char *const ask_nodes_sql =
	"WITH node AS ("
	"	SELECT DISTINCT nodename, nodeport"
	"	FROM pg_dist_shard JOIN pg_dist_placement USING (shardid) JOIN pg_dist_node USING (groupid)"
	"	WHERE logicalrelid = $1::oid AND noderole = 'primary'"
	"), answer AS ("
	"	SELECT * FROM (SELECT array_agg(nodename), array_agg(nodeport), array_agg($2) FROM node)"
	"		a (names, ports, commands), master_run_on_worker(names, ports, commands, true)"
	") SELECT (SELECT coalesce(json_agg(r), '[]') FROM answer,"
	"			json_array_elements(CASE WHEN success THEN result::json END) r),"
	"		(SELECT min(format('node %s:%s: %s', node_name, node_port,"
	"			regexp_replace(result, '^ERROR: +', ''))) FROM answer WHERE NOT success)";

static List *copy_rows(MemoryContext context);

/* Puts portable_settings in force until AtEOXact_GUC() is given the level that this returns. */
int
use_portable_settings(void)
{
	int level = NewGUCNestLevel();

	for (size_t i = 0; i < lengthof(portable_settings); i++)
		(void) set_config_option(portable_settings[i][0], portable_settings[i][1], PGC_USERSET,
								 PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	return level;
}

/* Runs a statement whose parameters are these C strings, and returns its rows. */
List *
citus_run_sql(const char *sql, List *arguments)
{
	MemoryContext caller = CurrentMemoryContext;
	int count = list_length(arguments);
	Oid *types = palloc(count * sizeof(Oid));
	Datum *values = palloc(count * sizeof(Datum));
	int level = use_portable_settings();
	int outcome;
	List *rows;

	for (int i = 0; i < count; i++)
	{
		types[i] = TEXTOID;
		values[i] = CStringGetTextDatum(list_nth(arguments, i));
	}
	SPI_connect();
	outcome = SPI_execute_with_args(sql, count, types, values, NULL, false, 0);
	if (outcome < 0)
		elog(ERROR, "could not run \"%s\": %s", sql, SPI_result_code_string(outcome));
	rows = copy_rows(caller);
	SPI_finish();
	AtEOXact_GUC(true, level);
	return rows;
}

/* Runs a statement with text parameters, and returns its first value, or NULL if it has no row. */
char *
citus_run_sql_for_value(const char *sql, List *arguments)
{
	List *rows = citus_run_sql(sql, arguments);

	return rows != NIL ? linitial(linitial(rows)) : NULL;
}

/*
 * Has Citus use one connection to each node for the rest of the transaction.  Any other
 * could not see what that one has created, and would wait for its locks.
 */
void
citus_use_one_connection(void)
{
	(void) set_config_option("citus.multi_shard_modify_mode", "sequential", PGC_USERSET,
							 PGC_S_SESSION, GUC_ACTION_LOCAL, true, 0, false);
}

/*
 * Runs a query once for each shard of a stream, which it knows as "shard", and returns all
 * its rows as a JSON array.  *trouble says why some are missing, or is NULL.
 */
char *
citus_ask_shards(const Stream *stream, const char *query, char **trouble)
{
	char *command = psprintf("SELECT coalesce(pg_catalog.json_agg(answer), '[]')"
							 " FROM streamext.local_shards(%s) shard, LATERAL (%s) answer",
							 first_shard(stream), query);
	List *row =
		linitial(citus_run_sql(ask_nodes_sql, list_make2(number_text(stream->target), command)));

	*trouble = lsecond(row);
	return linitial(row);
}

/* A number as a parameter. */
char *
number_text(int64 number)
{
	return psprintf(INT64_FORMAT, number);
}

/* A relation's name, with its schema whatever the search path. */
char *
portable_name(Oid relid)
{
	return quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)),
									  get_rel_name(relid));
}

/* SPI's latest result as text, in another context. */
static List *
copy_rows(MemoryContext context)
{
	MemoryContext previous;
	List *rows = NIL;

	if (SPI_tuptable == NULL)
		return NIL;
	previous = MemoryContextSwitchTo(context);
	for (uint64 i = 0; i < SPI_processed; i++)
	{
		List *row = NIL;

		for (int column = 1; column <= SPI_tuptable->tupdesc->natts; column++)
			row = lappend(row, SPI_getvalue(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, column));
		rows = lappend(rows, row);
	}
	MemoryContextSwitchTo(previous);
	return rows;
}
