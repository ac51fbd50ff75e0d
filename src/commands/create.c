/*
 * create.c
 *	  CREATE STREAM: makes the table and the view, and has the rest built.
 *
 * The table is the stream as far as PostgreSQL is concerned.  The view and the
 * state tables are internal parts of it, so whatever would drop the view, such as
 * dropping a source with CASCADE, drops the stream.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/heap.h"
#include "catalog/namespace.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_type.h"
#include "commands/view.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "parser/parse_expr.h"
#include "rewrite/rewriteSupport.h"
#include "utils/builtins.h"

#include "catalog/ddl.h"
#include "catalog/target_storage.h"
#include "citus/citus.h"
#include "commands/access.h"
#include "commands/event_sources.h"
#include "commands/internal.h"
#include "compat.h"
#include "engine/engine.h"
#include "engine/fixed_settings.h"
#include "syntax/dialect.h"

static RangeVar *choose_name(const StreamStmt *stmt, Stream **replaced);
static Query *analyze_query(ParseState *pstate, const StreamStmt *stmt, const Stream *replaced);
static Node *refuse_system_column(ParseState *pstate, ColumnRef *reference, Node *var);
static List *name_columns(Query *query, List *names);
static int find_column(ParseState *pstate, List *columns, const char *name, int location,
					   const char *clause);
static List *find_columns(ParseState *pstate, List *columns, List *references, const char *clause);
static List *describe_partitioning(ParseState *pstate, const RangePartitionClause *clause,
								   const ColumnDef *column);
static Const *evaluate_bound(ParseState *pstate, Node *raw, Oid type, int32 typmod, bool required);
static Oid create_target(const Stream *stream, const StreamStmt *stmt, RangeVar *name,
						 List *columns);

/* CREATE STREAM */
void
create_stream(ParseState *pstate, const StreamStmt *stmt)
{
	Stream stream = {.format = STREAM_FORMAT, .query_text = stmt->query_text};
	const RangePartitionClause *partitioning = stmt->partition_by;
	Stream *replaced = NULL;
	RangeVar *name;
	Query *query;
	List *columns;
	bool is_distributed;

	name = choose_name(stmt, &replaced);
	if (name == NULL)
		return;

	query = analyze_query(pstate, stmt, replaced);
	columns = name_columns(query, stmt->columns);
	stream.name = name->relname;
	stream.with_data = stmt->with_data;
	stream.options = options_of_new_stream(pstate, stmt);
	is_distributed = citus_takes_stream(pstate, stmt, &stream, query);
	if (replaced != NULL && (is_distributed || stream_is_distributed(replaced)))
		not_supported(pstate, -1, "OR REPLACE for a distributed stream",
					  "Drop the stream and create it again, in one transaction.");
	if (!is_distributed)
		choose_capture(&stream);
	stream.settings = engine_current_settings();
	stream.distributed_by = find_columns(pstate, columns, stmt->distributed_by, "DISTRIBUTED BY");
	stream.order_by = find_columns(pstate, columns, stmt->order_by, "ORDER BY");
	if (partitioning != NULL)
		stream.partitioning = describe_partitioning(
			pstate, partitioning,
			list_nth(columns, find_column(pstate, columns, partitioning->column,
										  partitioning->location, "PARTITION BY") -
								  1));
	if (replaced != NULL)
	{
		replace_stream(pstate, stmt, replaced, &stream, query, columns);
		return;
	}

	stream.id = catalog_next_id();
	stream.target = create_target(&stream, stmt, name, copyObject(columns));
	if (!is_distributed)
		ddl_protect_target(stream.target);
	create_definition(&stream, query, columns);
	engine_lock_stream(&stream, true);
	settings_record_all(&stream);
	inherit_row_security(&stream);
	begin_reporting(&stream, stmt);
	if (stream.order_by != NIL && !stream_uses_mars3(&stream))
		create_order_index(&stream);
	configure_retention(pstate, &stream, stmt->options);
	if (is_distributed)
		citus_create(&stream);
	else if (stmt->concurrently)
		build_concurrently(&stream, BUILD_CREATE, ALL_COLUMNS);
	else
		build_stream(&stream, BUILD_CREATE, ALL_COLUMNS);
	give_retention_notice(&stream, stmt->options);
}

/* Makes the stream for the query of a SUBSCRIBE, in several transactions, and returns its table. */
Oid
create_temporary_stream(ParseState *pstate, const StreamStmt *stmt)
{
	Stream stream = {.format = STREAM_FORMAT, .query_text = stmt->query_text};
	Query *query = analyze_query(pstate, stmt, NULL);
	List *names = NIL;
	List *columns;

	/* A query's own names may repeat. */
	for (int i = 1; i <= ExecCleanTargetListLength(query->targetList); i++)
		names = lappend(names, makeString(psprintf("column%d", i)));
	columns = name_columns(query, names);

	stream.id = catalog_next_id();
	stream.name = psprintf("subscribed_query_%d", stream.id);
	stream.with_data = stmt->with_data;
	stream.settings = engine_current_settings();
	stream.target =
		ddl_create_internal(stream.name, RELKIND_RELATION, copyObject(columns), NIL, GetUserId());
	stream_claim(&stream);
	create_definition(&stream, query, columns);
	engine_lock_stream(&stream, true);
	settings_record_all(&stream);
	build_concurrently(&stream, BUILD_CREATE, ALL_COLUMNS);
	return stream.target;
}

/* The stream's qualified name; NULL if it is taken and that is fine.  OR REPLACE sets *replaced. */
static RangeVar *
choose_name(const StreamStmt *stmt, Stream **replaced)
{
	RangeVar *name = copyObject(linitial_node(RangeVar, stmt->names));
	Oid existing;
	Oid schema = RangeVarGetAndCheckCreationNamespace(name, NoLock, &existing);

	if (stmt->replace && stmt->missing_ok)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("OR REPLACE and IF NOT EXISTS cannot be used together"),
				errhint("The first replaces a stream that exists; the second keeps it."));
	if (OidIsValid(existing) && !stmt->replace)
	{
		ereport(stmt->missing_ok ? NOTICE : ERROR, errcode(ERRCODE_DUPLICATE_TABLE),
				stmt->missing_ok ? errmsg("relation \"%s\" already exists, skipping", name->relname)
								 : errmsg("relation \"%s\" already exists", name->relname));
		return NULL;
	}
	if (name->relpersistence != RELPERSISTENCE_PERMANENT)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a stream cannot be temporary"),
				errhint("Create it in a permanent schema."));
	name->schemaname = get_namespace_name(schema);
	if (OidIsValid(existing))
		*replaced = lock_stream_to_replace(name);
	return name;
}

/* The analyzed query, once it is known to be of a kind that a stream can have. */
static Query *
analyze_query(ParseState *pstate, const StreamStmt *stmt, const Stream *replaced)
{
	ParseState *own = make_parsestate(NULL);
	Query *query = NULL;
	Query *copy;

	own->p_sourcetext = pstate->p_sourcetext;
	own->p_post_columnref_hook = refuse_system_column;
	if (IsA(stmt->query, SelectStmt))
		query = dialect_analyze(own, stmt->query);
	if (query == NULL || query->commandType != CMD_SELECT)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("the query of a stream must be a SELECT, without INTO"),
				errhint("A stream holds the rows that its query returns."));

	/* A view would refuse some of the same things, in terms of rules. */
	copy = copyObject(query);
	check_event_sources(pstate, plan_check(pstate, linitial(QueryRewrite(copy))), replaced);
	return query;
}

/* The join with a STREAMING mark hides system columns; say why they cannot be used. */
static Node *
refuse_system_column(ParseState *pstate, ColumnRef *reference, Node *var)
{
	Node *field = linitial(reference->fields);

	if (var == NULL && list_length(reference->fields) == 1 && IsA(field, String) &&
		SystemAttributeByName(strVal(field)) != NULL)
		plan_refuse_system_column(strVal(field));
	return NULL;
}

/* Gives the query's columns the listed names, as far as those go, and returns ColumnDefs. */
static List *
name_columns(Query *query, List *names)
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

/* The number of the stream's column with this name. */
static int
find_column(ParseState *pstate, List *columns, const char *name, int location, const char *clause)
{
	ListCell *cell;

	foreach(cell, columns)
	{
		if (strcmp(lfirst_node(ColumnDef, cell)->colname, name) == 0)
			return foreach_current_index(cell) + 1;
	}
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
			errmsg("column \"%s\" named in %s does not exist", name, clause),
			errhint("Name a column of the stream itself."), parser_errposition(pstate, location));
}

/* The numbers of the columns that a clause names. */
static List *
find_columns(ParseState *pstate, List *columns, List *references, const char *clause)
{
	List *numbers = NIL;
	ListCell *cell;

	foreach(cell, references)
	{
		ColumnRef *reference = lfirst(cell);
		const char *name = strVal(linitial(reference->fields));
		int number = find_column(pstate, columns, name, reference->location, clause);

		if (list_member_int(numbers, number))
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
					errmsg("column \"%s\" appears twice in %s", name, clause),
					errhint("Name each column once."),
					parser_errposition(pstate, reference->location));
		numbers = lappend_int(numbers, number);
	}
	return numbers;
}

/* Checks a PARTITION BY clause, and returns it as it is stored. */
static List *
describe_partitioning(ParseState *pstate, const RangePartitionClause *clause,
					  const ColumnDef *column)
{
	int32 typmod = column->typeName->typemod;
	Oid type = getBaseTypeAndTypmod(column->typeName->typeOid, &typmod);
	bool is_time = type == DATEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID;
	Const *every;

	if (!is_time && type != INT2OID && type != INT4OID && type != INT8OID && type != NUMERICOID)
		not_supported(pstate, clause->location,
					  psprintf("partitioning by a column of type %s", format_type_be(type)),
					  "Use an integer, numeric, date or timestamp column.");

	/* A date may also step by a number of days. */
	every = evaluate_bound(pstate, clause->every, is_time ? INTERVALOID : NUMERICOID, -1,
						   type != DATEOID);
	if (every == NULL)
	{
		every = evaluate_bound(pstate, clause->every, INT4OID, -1, true);
		every =
			makeConst(TEXTOID, -1, InvalidOid, -1,
					  CStringGetTextDatum(psprintf("%d days", DatumGetInt32(every->constvalue))),
					  every->constisnull, false);
	}
	return partition_describe_range(type, typmod,
									evaluate_bound(pstate, clause->start, type, typmod, true),
									evaluate_bound(pstate, clause->end, type, typmod, true), every);
}

/* The value of a raw expression as this type; NULL if it has no such and that is fine. */
static Const *
evaluate_bound(ParseState *pstate, Node *raw, Oid type, int32 typmod, bool required)
{
	Node *expr = transformExpr(pstate, copyObject(raw), EXPR_KIND_PARTITION_BOUND);
	Node *coerced = coerce_to_target_type(pstate, expr, exprType(expr), type, typmod,
										  COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1);

	if (coerced == NULL && required)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("value of type %s cannot be used as %s in PARTITION BY",
					   format_type_be(exprType(expr)), format_type_be(type)),
				errhint("START and END have the column's type; EVERY is a number, or an interval "
						"for a time."),
				parser_errposition(pstate, exprLocation(expr)));
	if (coerced == NULL)
		return NULL;
	assign_expr_collations(pstate, coerced);
	return (Const *) evaluate_expr(expression_planner((Expr *) coerced), type, typmod, InvalidOid);
}

/* Creates the stream's table.  Storage options go to its partitions, if it has any. */
static Oid
create_target(const Stream *stream, const StreamStmt *stmt, RangeVar *name, List *columns)
{
	CreateStmt *create = makeNode(CreateStmt);

	create->relation = name;
	create->tableElts = columns;
	create->tablespacename = stmt->tablespace;
	if (stmt->partition_by != NULL)
	{
		PartitionElem *element = makeNode(PartitionElem);

		element->name = stmt->partition_by->column;
		element->location = -1;
		create->partspec = makeNode(PartitionSpec);
		create->partspec->strategy = COMPAT_RANGE_STRATEGY;
		create->partspec->partParams = list_make1(element);
		create->partspec->location = -1;
	}
	else
		stream_describe_storage(stream, columns, create);
	return ddl_create_table(create);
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

/* Makes a query that of a stream's view, which has its columns. */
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

/* Creates the index that ORDER BY asks for. */
void
create_order_index(const Stream *stream)
{
	List *elements = NIL;
	ListCell *cell;

	foreach(cell, stream->order_by)
		elements =
			lappend(elements, ddl_index_column(stream->target, (AttrNumber) lfirst_int(cell)));
	ddl_create_index(stream->target, NULL, "btree", elements);
}
