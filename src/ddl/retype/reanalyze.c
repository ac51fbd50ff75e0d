/*
 * reanalyze.c
 *	  Takes a stream's query out of its view, and analyzes it again for other column types.
 *
 * Where the text that the user wrote will not do (see written_query.c), the stored query is
 * deparsed.  But that would spell out the casts that the parser added for the former types: with a
 * smallint v, coalesce(v, 0) would come back as coalesce(v::integer, 0), and stay an integer when v
 * becomes a bigint.  Those are removed first.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "utils/guc.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"

#include "build/definition.h"
#include "catalog/names.h"
#include "compat/compat.h"
#include "ddl/retype/reanalyze.h"
#include "ddl/retype/type_change.h"
#include "engine/engine.h"
#include "querytree/querytree.h"

static Node *remove_inferred_types(Node *node, void *context);
static bool depends_on_row(Node *node, void *context);
static bool is_text(Oid type);
static Node *as_untyped_literal(Node *operand, Node *other, bool is_list);
static bool is_list_of_constants(Node *expr);
static void retype_view_column(Oid view, const TypeChange *change);
static void renew_type_dependencies(Oid view, const Query *query);

/* Returns the text of a stream's query, and leaves its view with one that depends on nothing. */
char *
definition_take_out(const Stream *stream)
{
	Query *query = engine_stored_query(stream);
	Query *placeholder = query_create();
	char *text = deparse_exactly((Query *) remove_inferred_types((Node *) query, NULL));
	List *outputs = query_outputs(query);
	ListCell *cell;

	foreach(cell, outputs)
		query_add_output(placeholder,
						 (Expr *) makeNullConst(exprType(lfirst(cell)), exprTypmod(lfirst(cell)),
												exprCollation(lfirst(cell))));
	replace_definition(stream, placeholder, NIL);
	return text;
}

/* Analyzes the result of definition_take_out(). */
Query *
definition_reanalyze(const char *text)
{
	ParseState *pstate = make_parsestate(NULL);
	Query *query =
		transformTopLevelStmt(pstate, linitial_node(RawStmt, raw_parser(text, RAW_PARSE_DEFAULT)));

	free_parsestate(pstate);
	(void) definition_columns(query, NIL);
	return query;
}

/* Stores a query in a stream's view, whose columns take its types. */
void
definition_put_back(const Stream *stream, Query *query)
{
	Oid view = internal_relid(definition_name(stream->id));
	List *changes = type_changes_to_query(view, query);
	ListCell *cell;

	foreach(cell, changes)
		retype_view_column(view, lfirst(cell));
	if (changes != NIL)
		renew_type_dependencies(view, query);
	replace_definition(stream, query, NIL);
}

/* The text of a query, under settings by which all its constants read back as they are. */
char *
deparse_exactly(Query *query)
{
	int guc_level = NewGUCNestLevel();
	char *text;

	(void) set_config_option("extra_float_digits", "3", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE,
							 true, 0, false);
	(void) set_config_option("DateStyle", "ISO", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true,
							 0, false);
	text = pg_get_querydef(query, false);
	AtEOXact_GUC(true, guc_level);
	return text;
}

/* A mutator that undoes what the parser has inferred from the types of columns. */
static Node *
remove_inferred_types(Node *node, void *context)
{
	Node *argument;

	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, remove_inferred_types, context,
										   QTW_IGNORE_JOINALIASES);
	argument = strip_implicit_coercions(node);
	if (argument != node && depends_on_row(argument, NULL))
		return remove_inferred_types(argument, context);

	node = expression_tree_mutator(node, remove_inferred_types, context);
	if ((IsA(node, OpExpr) || IsA(node, DistinctExpr)) && exprType(node) == BOOLOID &&
		list_length(((OpExpr *) node)->args) == 2)
	{
		List *args = ((OpExpr *) node)->args;

		linitial(args) = as_untyped_literal(linitial(args), lsecond(args), false);
		lsecond(args) = as_untyped_literal(lsecond(args), linitial(args), false);
	}
	else if (IsA(node, ScalarArrayOpExpr))
	{
		List *args = ((ScalarArrayOpExpr *) node)->args;

		lsecond(args) = as_untyped_literal(lsecond(args), linitial(args), true);
	}
	return node;
}

/* A tree walker that finds anything whose type can follow from that of a column. */
static bool
depends_on_row(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var) || IsA(node, SubLink) || IsA(node, Param))
		return true;
	return expression_tree_walker(node, depends_on_row, context);
}

/* Whether a type is text or varchar. */
static bool
is_text(Oid type)
{
	return type == TEXTOID || type == VARCHAROID;
}

/*
 * An operand without its type, if it is a string or a list of strings that is compared with text.
 * So status = 'new' stays valid if the column becomes an enum.
 */
static Node *
as_untyped_literal(Node *operand, Node *other, bool is_list)
{
	Node *literal = strip_implicit_coercions(operand);
	Oid output;
	bool is_varlena;

	if (!is_text(exprType(other)) || !depends_on_row(other, NULL) || exprTypmod(literal) >= 0 ||
		!is_text(is_list ? get_element_type(exprType(literal)) : exprType(literal)))
		return operand;
	if (is_list_of_constants(literal))
		literal = eval_const_expressions(NULL, literal);
	if (!IsA(literal, Const) || ((Const *) literal)->constisnull)
		return operand;

	getTypeOutputInfo(exprType(literal), &output, &is_varlena);
	return (Node *) makeConst(
		UNKNOWNOID, -1, InvalidOid, -2,
		CStringGetDatum(OidOutputFunctionCall(output, ((Const *) literal)->constvalue)), false,
		false);
}

/* Whether an expression is an ARRAY[...] of constants. */
static bool
is_list_of_constants(Node *expr)
{
	ListCell *cell;

	if (!IsA(expr, ArrayExpr))
		return false;
	foreach(cell, ((ArrayExpr *) expr)->elements)
	{
		if (!IsA(lfirst(cell), Const))
			return false;
	}
	return true;
}

/*
 * Changes the type of a view's column, for which there is no statement.  The view cannot be made
 * anew, since its OID is the stream's lock.
 */
static void
retype_view_column(Oid view, const TypeChange *change)
{
	Relation catalog = table_open(AttributeRelationId, RowExclusiveLock);
	HeapTuple tuple = SearchSysCacheCopyAttName(view, change->column);
	Form_pg_attribute attr = (Form_pg_attribute) GETSTRUCT(tuple);

	attr->atttypid = change->type;
	attr->atttypmod = change->typmod;
	attr->attcollation = change->collation;
	attr->attstorage = get_typstorage(change->type);
	get_typlenbyvalalign(change->type, &attr->attlen, &attr->attbyval, &attr->attalign);
	CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
	table_close(catalog, RowExclusiveLock);
	CommandCounterIncrement();
}

/* Makes the columns of a view depend on the types and collations of a query's, and no others. */
static void
renew_type_dependencies(Oid view, const Query *query)
{
	List *outputs = query_outputs(query);
	ListCell *cell;

	deleteDependencyRecordsForClass(RelationRelationId, view, TypeRelationId, DEPENDENCY_NORMAL);
	deleteDependencyRecordsForClass(RelationRelationId, view, CollationRelationId,
									DEPENDENCY_NORMAL);
	foreach(cell, outputs)
	{
		ObjectAddress column;
		ObjectAddress referenced;

		ObjectAddressSubSet(column, RelationRelationId, view, foreach_current_index(cell) + 1);
		ObjectAddressSet(referenced, TypeRelationId, exprType(lfirst(cell)));
		recordDependencyOn(&column, &referenced, DEPENDENCY_NORMAL);
		ObjectAddressSet(referenced, CollationRelationId, exprCollation(lfirst(cell)));
		if (OidIsValid(referenced.objectId))
			recordDependencyOn(&column, &referenced, DEPENDENCY_NORMAL);
	}
	CommandCounterIncrement();
}
