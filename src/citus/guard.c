/*
 * guard.c
 *	  Keeps the tables of Citus from streams that could not follow them.
 *
 * On the coordinator a distributed table is empty, and its triggers do not fire.  So an
 * ordinary stream can neither be made over one, nor have its tables distributed later.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_namespace.h"
#include "fmgr.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "build/cluster.h"
#include "catalog/inputs.h"
#include "catalog/names.h"
#include "catalog/streams.h"
#include "citus/citus.h"
#include "citus/internal.h"
#include "syntax/statement/distributed.h"
#include "syntax/syntax.h"

StreamStmtHandler citus_run_statement = NULL;

/* The functions of Citus that change how a table is distributed. */
static const char *const conversions[] = {
	"alter_distributed_table",
	"alter_table_set_access_method",
	"citus_add_local_table_to_metadata",
	"citus_schema_distribute",
	"citus_schema_undistribute",
	"create_distributed_table",
	"create_distributed_table_concurrently",
	"create_reference_table",
	"undistribute_table",
	"update_distributed_table_colocation",
};

static needs_fmgr_hook_type next_needs_hook;
static fmgr_hook_type next_fmgr_hook;

/* How many calls of the functions in conversions[] are under way. */
static int conversion_depth = 0;

static void refuse_tables(List *relations);
static void check_drop(const Stream *stream);
static bool needs_watching(Oid function);
static bool is_conversion(Oid function);
static void watch_call(FmgrHookEventType event, FmgrInfo *function, Datum *arg);
static void check_input(Oid relid);
static void check_stream(const Stream *stream);

static const ClusterMethods citus_methods = {
	.check_relations = refuse_tables,
	.check_drop = check_drop,
	.follow_change = citus_follow_change,
	.table_of_shard = citus_table_of_shard,
};

/*
 * Connects the lower layers to Citus.  The hooks into PostgreSQL are needed only if Citus, which
 * is always the first library, is loaded.
 */
void
citus_init(StreamStmtHandler handler)
{
	citus_run_statement = handler;
	cluster_set_methods(&citus_methods);
	distribute_table_hook = citus_distribute_table;

	citus_is_loaded = GetConfigOption("citus.version", true, false) != NULL;
	if (!citus_is_loaded)
		return;
	citus_orders_init();
	citus_commit_warning_init();
	next_needs_hook = needs_fmgr_hook;
	needs_fmgr_hook = needs_watching;
	next_fmgr_hook = fmgr_hook;
	fmgr_hook = watch_call;
}

/* Raises if Citus holds one of these relations, which an ordinary stream is to read. */
static void
refuse_tables(List *relations)
{
	ListCell *cell;

	if (!citus_is_present())
		return;
	foreach(cell, relations)
	{
		if (citus_distribution_of(lfirst_oid(cell)).kind != TABLE_LOCAL)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("only a distributed stream can read Citus table \"%s\"",
						   get_rel_name(lfirst_oid(cell))),
					errdetail("Its rows are in shards."),
					errhint("Use CREATE STREAM with DISTRIBUTED BY, and a distributed table among "
							"its sources."));
	}
}

/* Raises if it is Citus that drops a stream, to put a new table in the place of an old one. */
static void
check_drop(const Stream *stream)
{
	if (conversion_depth > 0)
		ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot convert a stream, or a table that a stream reads"),
				errdetail("This would drop the stream of the query: %s", stream->query_text),
				errhint("Drop the stream first, and create it again afterwards."));
}

/* needs_fmgr_hook */
static bool
needs_watching(Oid function)
{
	return (next_needs_hook != NULL && next_needs_hook(function)) || is_conversion(function) ||
		   is_transfer_function(function);
}

/* Whether a function is among the conversions. */
static bool
is_conversion(Oid function)
{
	const char *name =
		get_func_namespace(function) == PG_CATALOG_NAMESPACE ? get_func_name(function) : NULL;

	if (name == NULL)
		return false;
	for (size_t i = 0; i < lengthof(conversions); i++)
	{
		if (strcmp(name, conversions[i]) == 0)
			return true;
	}
	return false;
}

/* fmgr_hook: intercepts a shard move or split, and looks at all streams after a conversion. */
static void
watch_call(FmgrHookEventType event, FmgrInfo *function, Datum *arg)
{
	ListCell *cell;

	if (next_fmgr_hook != NULL)
		next_fmgr_hook(event, function, arg);

	/* An aborting transaction cannot read the catalogs, and any error ends the conversion. */
	if (event == FHET_ABORT)
		conversion_depth = 0;
	else if (event == FHET_START && is_transfer_function(function->fn_oid))
		intercept_transfer(function);
	else if (event == FHET_START)
		conversion_depth += is_conversion(function->fn_oid);
	else if (conversion_depth > 0 && is_conversion(function->fn_oid) && --conversion_depth == 0)
	{
		CommandCounterIncrement();
		foreach(cell, list_concat(catalog_all_streams(), catalog_distributed_streams()))
			check_stream(lfirst(cell));
		foreach(cell, catalog_input_streams())
			check_input(lfirst_oid(cell));
	}
}

/* Raises if Citus holds an input stream. */
static void
check_input(Oid relid)
{
	if (citus_distribution_of(relid).kind != TABLE_LOCAL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot distribute input stream \"%s\"", get_rel_name(relid)),
				errhint("Create a distributed table, and read it with STREAMING INSERT."));
}

/* Raises unless a stream's tables are still held as it needs them. */
static void
check_stream(const Stream *stream)
{
	Distribution own = citus_distribution_of(stream->target);
	Oid view = internal_relid(definition_name(stream->id));
	List *inputs = OidIsValid(view) ? tables_under(view) : NIL;
	ListCell *cell;

	foreach(cell, lcons_oid(stream->target, inputs))
	{
		Distribution other = citus_distribution_of(lfirst_oid(cell));

		if (stream_is_distributed(stream)
				? own.kind == TABLE_SHARDED && other.kind == TABLE_SHARDED &&
					  other.colocation != own.colocation
				: other.kind != TABLE_LOCAL)
			ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
					errmsg("cannot change the distribution of table \"%s\" because stream \"%s\" "
						   "depends on it",
						   get_rel_name(lfirst_oid(cell)), stream->name),
					errhint("Drop the stream first, and create it again afterwards."));
	}
}
