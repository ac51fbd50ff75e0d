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

#include "build/build.h"
#include "build/definition.h"
#include "build/lookup.h"
#include "build/options.h"
#include "build/row_security.h"
#include "catalog/ddl.h"
#include "catalog/streams.h"
#include "catalog/target_storage.h"
#include "citus/citus.h"
#include "commands/commands.h"
#include "commands/methods.h"
#include "compat/compat.h"
#include "engine/build_tables.h"
#include "engine/engine.h"
#include "engine/owner/fixed_settings.h"
#include "engine/owner/owner.h"
#include "inputs/inputs.h"
#include "syntax/syntax.h"
#include "table/partition.h"
#include "util/refusal.h"
#include "worker/await.h"

static RangeVar *choose_name(const StreamStmt *stmt, Stream **replaced);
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
	const StatementMethods *methods;

	name = choose_name(stmt, &replaced);
	if (name == NULL)
		return;
	if (stmt->is_input)
	{
		input_create(pstate, stmt, name);
		return;
	}

	query = definition_analyze(pstate, stmt, replaced);
	columns = definition_columns(query, stmt->columns);
	stream.name = name->relname;
	stream.with_data = stmt->with_data;
	stream.options = options_of_new_stream(pstate, stmt);
	methods = statement_methods_for_new(stmt, query);
	methods->prepare(pstate, stmt, &stream, replaced);
	stream.settings = engine_current_settings();
	stream.distributed_by = find_columns(pstate, columns, stmt->distributed_by, "DISTRIBUTED BY");
	stream.order_by = find_columns(pstate, columns, stmt->order_by, "ORDER BY");
	if (partitioning != NULL)
	{
		int column = find_column(pstate, columns, partitioning->column, partitioning->location,
								 "PARTITION BY");

		stream.partitioning =
			describe_partitioning(pstate, partitioning, list_nth(columns, column - 1));
	}
	if (replaced != NULL)
	{
		replace_stream(pstate, stmt, replaced, &stream, query, columns);
		return;
	}

	stream.id = catalog_next_id();
	stream.target = create_target(&stream, stmt, name, copyObject(columns));
	methods->protect_target(stream.target);
	create_definition(&stream, query, columns);
	engine_lock_stream(&stream, true);
	settings_record_all(&stream);
	inherit_row_security(&stream);
	command_report_fill(&stream, stmt);
	if (stream.order_by != NIL && !stream_uses_mars3(&stream))
		create_order_index(&stream);
	configure_retention(pstate, &stream, stmt->options);
	methods->create(&stream, stmt);
	give_retention_notice(&stream, stmt->options);
}

/* StatementMethods.prepare for a local stream: chooses its kind of capture. */
void
local_prepare(ParseState *pstate, const StreamStmt *stmt, Stream *stream, const Stream *replaced)
{
	if (replaced != NULL && stream_is_distributed(replaced))
		citus_refuse_replace(pstate);
	choose_capture(stream);
}

/* StatementMethods.create for a local stream. */
void
local_create(Stream *stream, const StreamStmt *stmt)
{
	if (stmt->concurrently)
		build_concurrently(stream, BUILD_CREATE, ALL_COLUMNS);
	else
		build_stream(stream, BUILD_CREATE, ALL_COLUMNS);
	await_request_after_fill(stream);
}

/*
 * Returns the new stream's qualified name, or NULL if IF NOT EXISTS finds it taken.
 * If OR REPLACE finds it taken, *replaced is set to that stream, locked.
 */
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
		*replaced = lock_stream_to_refill(name);
	return name;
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

/* Evaluates a raw expression as a type.  If it has no cast, raises if required, or returns NULL. */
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
