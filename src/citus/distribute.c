/*
 * distribute.c
 *	  The coordinator's part of DISTRIBUTED BY, and of filling a distributed stream.
 */
#include "postgres.h"

#include "access/xact.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/ruleutils.h"
#include "utils/timestamp.h"

#include "build/build.h"
#include "catalog/ddl.h"
#include "catalog/graph.h"
#include "catalog/history.h"
#include "catalog/names.h"
#include "catalog/options.h"
#include "catalog/retention_state.h"
#include "catalog/streams.h"
#include "citus/citus.h"
#include "citus/internal.h"
#include "compat/compat.h"
#include "engine/build_tables.h"
#include "engine/engine.h"
#include "engine/owner/fixed_settings.h"
#include "engine/owner/owner.h"
#include "syntax/syntax.h"
#include "util/refusal.h"
#include "util/relation.h"

static bool reads_sharded_table(Node *node, void *context);
static void check_streams_above(const Stream *stream);
static void build_shards(Stream *stream, BuildKind kind);
static Oid plan_shards(Stream *stream, BuildKind kind);
static Oid check_tables(List *relations);
static void create_shards(const Stream *stream, Oid beside);
static void forget_final_rows(const Stream *stream);
static bool name_subqueries(Node *node, void *context);
static List *options_for_nodes(const Stream *stream);

/* Distributes a new table, if Citus is there to do that and the table is of a kind that it can. */
bool
citus_distribute_table(Oid relid, const char *column)
{
	if (!citus_is_present() || get_rel_persistence(relid) == RELPERSISTENCE_TEMP)
		return false;

	/* A partition is distributed with its parent. */
	if (citus_distribution_of(relid).kind == TABLE_LOCAL)
		(void) citus_run_sql("SELECT create_distributed_table($1::oid::regclass, $2)",
							 list_make2(number_text(relid), pstrdup(column)));
	return true;
}

/* Whether a CREATE STREAM with this analyzed query asks for a distributed stream. */
bool
citus_takes_stream(const StreamStmt *stmt, Query *query)
{
	return stmt->distributed_by != NIL && citus_is_present() &&
		   reads_sharded_table(linitial(QueryRewrite(copyObject(query))), NULL);
}

/* StatementMethods.prepare: refuses the clauses that a distributed stream cannot have. */
void
citus_prepare(ParseState *pstate, const StreamStmt *stmt, Stream *stream, const Stream *replaced)
{
	if (strcmp(citus_run_sql_for_value("SELECT citus_is_coordinator()", NIL), "t") != 0)
		not_supported(pstate, -1, "creating a distributed stream on a worker node",
					  "Connect to the coordinator.");
	if (stmt->concurrently)
		not_supported(pstate, -1, "CONCURRENTLY for a distributed stream",
					  "Leave it out.  Writers then wait until the stream is full.");
	if (stmt->partition_by != NULL)
		not_supported(pstate, stmt->partition_by->location, "PARTITION BY for a distributed stream",
					  "Leave it out.  Retention works without partitions too.");
	if (stmt->emit != NULL && stmt->emit->closes_windows)
		not_supported(pstate, stmt->emit->location, "closing the windows of a distributed stream",
					  "Its shards cannot share a watermark.  Leave out the clause, or use "
					  "final_after.");
	refuse_local_options(pstate, stream);
	if (replaced != NULL)
		citus_refuse_replace(pstate);
}

/* Raises the error for an OR REPLACE whose old or new stream is distributed. */
void
citus_refuse_replace(ParseState *pstate)
{
	not_supported(pstate, -1, "OR REPLACE for a distributed stream",
				  "Drop the stream and create it again, in one transaction.");
}

/* Raises if a distributed stream's options ask for logical capture, or to keep changes. */
void
refuse_local_options(ParseState *pstate, const Stream *stream)
{
	const char *kind = stream_option(stream, "capture");

	if (stream_keeps_changes(stream))
		not_supported(pstate, -1, "keep_changes for a distributed stream",
					  "Its shards run their batches apart, so those have no common numbers.");
	if (kind != NULL && pg_strcasecmp(kind, "logical") == 0)
		not_supported(pstate, -1, "logical capture for a distributed stream",
					  "Use capture = 'trigger'.");
}

/* StatementMethods.protect_target: does nothing, since each node protects its own shards. */
void
citus_protect_target(Oid target)
{
}

/* StatementMethods.create: distributes and fills a new stream, whose table and view exist. */
void
citus_create(Stream *stream, const StreamStmt *stmt)
{
	ReplicaIdentityStmt *identity = makeNode(ReplicaIdentityStmt);

	identity->identity_type = REPLICA_IDENTITY_FULL;
	ddl_alter_by_oid(stream->target, AT_ReplicaIdentity, (Node *) identity);
	build_shards(stream, BUILD_CREATE);
}

/* StatementMethods.refresh: fills the shards again, and makes streams of any that are none. */
void
citus_refresh(Stream *stream)
{
	check_streams_above(stream);
	build_shards(stream, BUILD_REFRESH);
	forget_final_rows(stream);
}

/*
 * ClusterMethods.follow_change.  Shards react by themselves to all but a replaced view, which
 * their copy of the query has expanded.  They are then sent the query again.
 */
void
citus_follow_change(Stream *stream, const char *rebuild, bool replaces_view)
{
	if (rebuild != NULL)
		(void) plan_shards(stream, BUILD_REBUILD);
	if (replaces_view)
		citus_give_order(stream, ORDER_REDEFINE,
						 list_make3(query_for_nodes(stream),
									pack_strings(settings_as_assignments(stream)),
									pstrdup(rebuild != NULL ? rebuild : NO_REBUILD)));
}

/* Whether a rewritten query has a distributed table at any level. */
static bool
reads_sharded_table(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
		return ((RangeTblEntry *) node)->rtekind == RTE_RELATION &&
			   citus_distribution_of(((RangeTblEntry *) node)->relid).kind == TABLE_SHARDED;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, reads_sharded_table, NULL,
								 QTW_EXAMINE_RTES_BEFORE);
	return expression_tree_walker(node, reads_sharded_table, NULL);
}

/*
 * Raises if a stream that feeds this one is broken.  A node would take a moved shard of
 * that stream for a plain table, and not wait for it.
 */
static void
check_streams_above(const Stream *stream)
{
	List *above = list_delete_first(catalog_with_streams_above(stream));

	for (; above != NIL; above = list_delete_last(above))
	{
		const Stream *candidate = llast(above);

		if (!engine_holds_stream(candidate) &&
			strcmp(linitial(citus_worst_shard_status(candidate)), "broken") == 0)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("stream \"%s\" reads stream \"%s\", which is broken", stream->name,
						   candidate->name),
					errhint("First run: REFRESH STREAM %s%s;",
							qualified_relation_name(candidate->target),
							stream_holds_history(candidate) ? " FORCE" : ""));
	}
}

/* Notes that no shard of a refreshed stream has final rows, unless it still has final_after. */
static void
forget_final_rows(const Stream *stream)
{
	RetentionState *retention = retention_state_read(stream->id, NULL);

	if (retention == NULL || stream_final_after(stream) != NULL)
		return;
	retention->final_since = DT_NOBEGIN;
	retention_state_store(retention);
}

/* Checks and records the stream here, and has each node build its shards. */
static void
build_shards(Stream *stream, BuildKind kind)
{
	Oid sharded = plan_shards(stream, kind);

	citus_use_one_connection();
	if (kind == BUILD_CREATE)
	{
		check_streams_above(stream);
		create_shards(stream, sharded);
	}
	order_shards(stream, ORDER_BUILD);
}

/* Gives the nodes ORDER_BUILD or ORDER_ADOPT, with all that they need to make streams of shards. */
void
order_shards(const Stream *stream, OrderKind kind)
{
	citus_give_order(stream, kind,
					 list_make5(query_for_nodes(stream), pack_strings(options_for_nodes(stream)),
								pack_strings(settings_as_assignments(stream)),
								ORDER_FLAG(stream->with_data), ORDER_FLAG(stream->paused)));
}

/* Checks that a stream's query can run shard by shard, and records it.  Returns a sharded input. */
static Oid
plan_shards(Stream *stream, BuildKind kind)
{
	OwnerContext owner = engine_become_owner(stream);
	List *relations;
	Query *definition = engine_definition(stream, &relations);
	Oid sharded = check_tables(relations);

	if (kind != BUILD_CREATE)
		(void) check_tables(lcons_oid(stream->target, relations));
	citus_check_locality(definition, (AttrNumber) linitial_int(stream->distributed_by), sharded);
	stream->choices = NIL;
	plan_distributed_stream(stream, definition, kind);
	engine_leave_owner(owner);
	return sharded;
}

/* Raises unless every node has what a shard needs of these relations.  Returns a sharded one. */
static Oid
check_tables(List *relations)
{
	Oid sharded = InvalidOid;
	int colocation = 0;
	ListCell *cell;

	foreach(cell, relations)
	{
		Oid relid = lfirst_oid(cell);
		Distribution distribution = citus_distribution_of(relid);

		if (get_rel_relkind(relid) == RELKIND_VIEW || distribution.kind == TABLE_REFERENCE)
			continue;
		if (distribution.kind != TABLE_SHARDED)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("a distributed stream cannot read table \"%s\"", get_rel_name(relid)),
					errdetail("It is neither a reference table nor distributed by hash, with one "
							  "copy of each shard."),
					errhint("Use create_reference_table() or create_distributed_table()."));
		if (OidIsValid(sharded) && distribution.colocation != colocation)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("tables \"%s\" and \"%s\" are not colocated", get_rel_name(sharded),
						   get_rel_name(relid)),
					errhint("Use alter_distributed_table() with colocate_with."));
		sharded = relid;
		colocation = distribution.colocation;
	}
	if (!OidIsValid(sharded))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a distributed stream needs a distributed table"),
				errhint("Drop the stream and create it again."));
	return sharded;
}

/*
 * Distributes the stream's table.  Within a DO block Citus creates the coordinator's own
 * shards in this process, which is to fill them, and not over a connection.
 */
static void
create_shards(const Stream *stream, Oid beside)
{
	char *column = get_attname(stream->target, linitial_int(stream->distributed_by), false);
	char *body = psprintf("BEGIN PERFORM create_distributed_table(%u::oid::regclass, %s,"
						  " colocate_with => %s); END",
						  stream->target, quote_literal_cstr(column),
						  quote_literal_cstr(portable_name(beside)));

	(void) citus_run_sql(psprintf("DO %s", quote_literal_cstr(body)), NIL);
	CommandCounterIncrement();
}

/* The text of a stream's query, in plain SQL, with views expanded and all names qualified. */
char *
query_for_nodes(const Stream *stream)
{
	OwnerContext owner = engine_become_owner(stream);
	Relation view = table_open(internal_relid(definition_name(stream->id)), AccessShareLock);
	Query *query = copyObject(get_view_query(view));
	char *text;
	int level;

	table_close(view, NoLock);
	query = linitial_node(Query, QueryRewrite(query));
	name_subqueries((Node *) query, NULL);
	level = use_portable_settings();
	text = pg_get_querydef(query, false);
	AtEOXact_GUC(true, level);
	engine_leave_owner(owner);
	return text;
}

/* Gives the subqueries that were views an alias. */
static bool
name_subqueries(Node *node, void *context)
{
	RangeTblEntry *rte = (RangeTblEntry *) node;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, name_subqueries, NULL, QTW_EXAMINE_RTES_BEFORE);
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, name_subqueries, NULL);
	if (rte->rtekind == RTE_SUBQUERY && (rte->alias == NULL || rte->alias->colnames == NIL))
		rte->alias = copyObject(rte->eref);
	return false;
}

/* The options that concern maintenance, with the present name of the time column. */
static List *
options_for_nodes(const Stream *stream)
{
	static const char *const names[] = {"batch_interval", "on_error", "refresh_interval",
										"retention", "final_after"};
	List *options = NIL;

	for (size_t i = 0; i < lengthof(names); i++)
	{
		if (stream_option(stream, names[i]) != NULL)
			options =
				lappend(options, psprintf("%s=%s", names[i], stream_option(stream, names[i])));
	}
	if (stream_change_period(stream) != NULL)
		options = lappend(
			options, psprintf("time_column=%s",
							  get_attname(stream->target,
										  retention_state_read(stream->id, NULL)->column, false)));
	return options;
}
