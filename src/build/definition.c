/*
 * definition.c
 *	  Analyzes a stream's query, and stores it as a view.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/heap.h"
#include "catalog/namespace.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_type.h"
#include "commands/tablespace.h"
#include "commands/view.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "parser/parse_expr.h"
#include "rewrite/rewriteSupport.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/partcache.h"

#include "build/definition.h"
#include "build/event_sources.h"
#include "build/options.h"
#include "catalog/ddl.h"
#include "catalog/names.h"
#include "catalog/streams.h"
#include "compat/compat.h"
#include "engine/refresh.h"
#include "plan/event_sources.h"
#include "plan/plan.h"
#include "syntax/lower/dialect.h"
#include "syntax/syntax.h"

static Node *find_system_column(ParseState *pstate, ColumnRef *reference, Node *var);

/* The analyzed query, once it is known to be of a kind that a stream can have. */
Query *
definition_analyze(ParseState *pstate, const StreamStmt *stmt, const Stream *replaced)
{
	ParseState *own = make_parsestate(NULL);
	Query *query = NULL;
	Stream planned = {.with_data = stmt->with_data,
					  .options = options_set(pstate, NIL, stmt->options)};
	RefreshRules rules = refresh_rules(&planned);
	Query *copy;
	CheckedQuery checked;

	own->p_sourcetext = pstate->p_sourcetext;
	own->p_post_columnref_hook = find_system_column;
	if (IsA(stmt->query, SelectStmt))
		query = dialect_analyze(own, stmt->query, stmt->emit);
	if (query == NULL || query->commandType != CMD_SELECT)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("the query of a stream must be a SELECT, without INTO"),
				errhint("A stream holds the rows that its query returns."));

	plan_check_input_marks(pstate, query);

	/* A view would refuse some of the same things, in terms of rules. */
	copy = copyObject(query);
	checked = plan_check(pstate, linitial(QueryRewrite(copy)), &rules);
	check_event_sources(pstate, checked, replaced);
	notice_purged_windows(&planned, checked.prepared);
	if (stmt->emit != NULL && stmt->emit->closes_windows)
		check_closing(pstate, checked.prepared, stmt->emit->location);
	return query;
}

/* Gives the query's columns the listed names, as far as those go, and returns ColumnDefs. */
List *
definition_columns(Query *query, List *names)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, query->targetList)
	{
		TargetEntry *entry = lfirst(cell);
		Node *expr = (Node *) entry->expr;

		if (entry->resjunk)
			continue;
		if (list_length(columns) < list_length(names))
			entry->resname = strVal(list_nth(names, list_length(columns)));
		if (type_is_collatable(exprType(expr)) && !OidIsValid(exprCollation(expr)))
			ereport(ERROR, errcode(ERRCODE_INDETERMINATE_COLLATION),
					errmsg("could not determine which collation to use for column \"%s\"",
						   entry->resname),
					errhint("Use the COLLATE clause to set the collation explicitly."));
		columns = lappend(columns, makeColumnDef(entry->resname, exprType(expr), exprTypmod(expr),
												 exprCollation(expr)));
	}
	if (list_length(names) > list_length(columns))
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("CREATE STREAM specifies more column names than columns"),
				errhint("The query returns %d.", list_length(columns)));
	return columns;
}

/* Stores the query as a view. */
void
create_definition(const Stream *stream, Query *query, List *columns)
{
	Oid view =
		ddl_create_internal(definition_name(stream->id), RELKIND_VIEW, columns, NIL, GetUserId());

	ddl_depend(RelationRelationId, view, stream->target, DEPENDENCY_INTERNAL);
	store_definition(view, query, false);
}

/* Stores a query as the rule of a stream's view, which already has the query's columns. */
void
store_definition(Oid view, Query *query, bool replace)
{
	ListCell *cell;

	StoreViewQuery(view, query, replace);
	CommandCounterIncrement();

	/* The stream would be dropped, unannounced, when the session ends. */
	foreach(cell,
			ddl_dependencies(RewriteRelationId, get_rewrite_oid(view, ViewSelectRuleName, false)))
	{
		ObjectAddress *object = lfirst(cell);

		object->objectSubId = 0;
		if (is_objectclass_supported(object->classId) &&
			isAnyTempNamespace(get_object_namespace(object)))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("temporary %s is not supported in a stream",
						   getObjectDescription(object, false)),
					errhint("A stream outlives the session.  Use permanent objects."));
	}
}

/*
 * p_post_columnref_hook: finds an unqualified system column, which the join with a STREAMING mark
 * hides, in the nearest query level that has a table.
 */
static Node *
find_system_column(ParseState *pstate, ColumnRef *reference, Node *var)
{
	Node *field = linitial(reference->fields);
	int levels_up = 0;
	ListCell *cell;

	if (var != NULL || list_length(reference->fields) != 1 || !IsA(field, String) ||
		SystemAttributeByName(strVal(field)) == NULL)
		return NULL;

	for (ParseState *level = pstate; level != NULL && var == NULL; level = level->parentParseState)
	{
		foreach(cell, level->p_namespace)
		{
			ParseNamespaceItem *item = lfirst(cell);
			Node *column = NULL;

			if (item->p_rel_visible && (!item->p_lateral_only || level->p_lateral_active))
				column = scanNSItemForColumn(pstate, item, levels_up, strVal(field),
											 reference->location);
			if (column != NULL && var != NULL)
				ereport(ERROR, errcode(ERRCODE_AMBIGUOUS_COLUMN),
						errmsg("column reference \"%s\" is ambiguous", strVal(field)),
						parser_errposition(pstate, reference->location));
			if (column != NULL)
				var = column;
		}
		levels_up++;
	}
	return var;
}

/* Stores the query in the stream's view, which has not followed renames of the table's columns. */
void
replace_definition(const Stream *stream, Query *query, List *appended)
{
	Oid view = internal_relid(definition_name(stream->id));
	ListCell *cell;

	LockRelationOid(view, AccessExclusiveLock);
	foreach(cell, appended)
	{
		ColumnDef *column = copyObject(lfirst_node(ColumnDef, cell));

		for (int i = 1; get_attnum(view, column->colname) != InvalidAttrNumber; i++)
			column->colname = psprintf("column%d", i);
		ddl_alter_by_oid(view, AT_AddColumnToView, (Node *) column);
	}
	foreach(cell, query->targetList)
	{
		TargetEntry *entry = lfirst(cell);

		if (!entry->resjunk)
			entry->resname = get_attname(view, entry->resno, false);
	}
	store_definition(view, query, true);
}
