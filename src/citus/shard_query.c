/*
 * shard_query.c
 *	  Gives a shard the coordinator's query, with the shards beside it in place of their tables.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "commands/defrem.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "utils/guc.h"

#include "build/definition.h"
#include "catalog/ddl.h"
#include "catalog/options.h"
#include "catalog/streams.h"
#include "catalog/target_storage.h"
#include "citus/internal.h"
#include "compat/compat.h"
#include "engine/engine.h"
#include "engine/owner/fixed_settings.h"
#include "engine/owner/owner.h"
#include "mars3/mars3.h"

static List *describe_shard(Stream *stream);
static Query *query_over_shards(const Stream *stream, const char *shard);
static bool substitute_shards(Node *node, const char *shard);

/*
 * Gives a shard that is no stream yet a stream's number, view, guard and lock, and the
 * coordinator's values of the settings that its query names.  The caller builds and stores it.
 */
void
define_shard(Stream *stream, List *assignments, const char *shard)
{
	OwnerContext owner;
	Query *query;
	List *columns;
	ListCell *entry;
	ListCell *column;

	stream->id = catalog_next_id();
	owner = engine_become_owner(stream);
	query = query_over_shards(stream, shard);
	columns = describe_shard(stream);
	forboth(entry, query->targetList, column, columns)
		lfirst_node(TargetEntry, entry)->resname = lfirst_node(ColumnDef, column)->colname;
	ddl_guard(stream->target);
	create_definition(stream, query, columns);
	engine_leave_owner(owner);

	engine_lock_stream(stream, true);
	settings_record_given(stream, assignments);
}

/* Gives a locked shard the coordinator's query and its values of the settings that this names. */
void
redefine_shard(Stream *stream, char *query, List *assignments, const char *shard)
{
	OwnerContext owner = engine_become_owner(stream);

	stream->query_text = query;
	replace_definition(stream, query_over_shards(stream, shard), NIL);
	engine_leave_owner(owner);
	settings_record_given(stream, assignments);
	catalog_store_stream(stream);
}

/* Locks a shard, checks that it can be a stream, notes its storage, and returns ColumnDefs. */
static List *
describe_shard(Stream *stream)
{
	Relation rel = table_open(stream->target, ShareRowExclusiveLock);
	TupleDesc desc = CreateTupleDescCopyConstr(RelationGetDescr(rel));
	const char *method = get_am_name(rel->rd_rel->relam);
	bool is_plain = rel->rd_rel->relkind == RELKIND_RELATION && RelationIsPermanent(rel) &&
					!has_subclass(stream->target) && !has_superclass(stream->target) &&
					(strcmp(method, "heap") == 0 || strcmp(method, MARS3_NAME) == 0);

	for (int i = 0; i < desc->natts; i++)
		is_plain &= !TupleDescAttr(desc, i)->attisdropped && !TupleDescAttr(desc, i)->attgenerated;
	if (!is_plain || catalog_stream_by_target(stream->target) != NULL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("shard \"%s\" cannot be made a stream", stream->name),
				errhint("Use CREATE STREAM with DISTRIBUTED BY, on the coordinator."));
	if (strcmp(method, MARS3_NAME) == 0 && !stream_uses_mars3(stream))
		stream->options = lcons(ACCESS_METHOD_OPTION "=" MARS3_NAME, list_copy(stream->options));
	table_close(rel, NoLock);
	return ddl_column_definitions(desc);
}

/* The analyzed query of a stream, with the shards beside this one in place of their tables. */
static Query *
query_over_shards(const Stream *stream, const char *shard)
{
	int level = use_portable_settings();
	List *statements = raw_parser(stream->query_text, RAW_PARSE_DEFAULT);
	ParseState *pstate = make_parsestate(NULL);
	Node *select = list_length(statements) == 1 ? linitial_node(RawStmt, statements)->stmt : NULL;
	Query *query;

	if (select == NULL || !IsA(select, SelectStmt))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("the query of a stream must be one SELECT"),
				errhint("Use CREATE STREAM with DISTRIBUTED BY, on the coordinator."));
	substitute_shards(select, shard);
	pstate->p_sourcetext = stream->query_text;
	query = transformStmt(pstate, select);
	AtEOXact_GUC(true, level);
	return query;
}

/*
 * Replaces each table in a raw query by its shard beside this one.  Only the name of a CTE has
 * no schema there.
 */
static bool
substitute_shards(Node *node, const char *shard)
{
	RangeVar *table = (RangeVar *) node;
	char *name;

	if (node == NULL)
		return false;
	if (!IsA(node, RangeVar))
		return raw_expression_tree_walker(node, substitute_shards, unconstify(char *, shard));
	if (table->schemaname == NULL)
		return false;

	name = shard_beside(RangeVarGetRelid(table, NoLock, false), shard);
	if (name == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table \"%s\" has no shard beside shard %s", table->relname, shard),
				errhint("A stream and the tables that it reads must be colocated."));
	if (table->alias == NULL)
		table->alias = makeAlias(table->relname, NIL);
	table->relname = name;
	return false;
}
