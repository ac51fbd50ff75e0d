/*
 * sql_body.c
 *	  Reads the bodies of SQL functions, and puts them in place of calls.
 *
 * PostgreSQL's own inlining stops at a scalar function that reads a table, and at a strict one
 * that returns a set.  Those are the ones whose tables a stream is to follow.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "executor/functions.h"
#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/analyze.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/syscache.h"

#include "compat/compat.h"
#include "compat/functions.h"
#include "plan/prepare/sql_body.h"
#include "plan/tags.h"
#include "querytree/querytree.h"

typedef struct ArgumentBinding
{
	List *args;
	int depth;
} ArgumentBinding;

/* For error reports */
typedef struct BodySource
{
	const char *name;
	const char *text;
} BodySource;

static TupleDesc result_columns(FuncExpr *call, const RangeTblFunction *item, bool *is_row);
static Query *read_only_statement(HeapTuple procedure, FuncExpr *call, const char *source);
static void report_body_context(void *arg);
static bool is_bare_expression(const Query *query);
static Query *first_row_of(Query *query);
static Node *bind_arguments(Node *node, ArgumentBinding *binding);
static Expr *as_column(Expr *value, TupleDesc desc, int index);
static Expr *arguments_present(List *args);

/*
 * The body of a call, if that is one SELECT which runs as its caller does; otherwise NULL.  "item"
 * is the FROM item that has the call, if any.  Only a set in FROM may have several columns.
 */
SqlBody *
sql_body_of_call(FuncExpr *call, const RangeTblFunction *item)
{
	HeapTuple procedure = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(call->funcid));
	Form_pg_proc form = (Form_pg_proc) GETSTRUCT(procedure);
	SqlBody *body = palloc0(sizeof(SqlBody));
	BodySource source = {.name = NameStr(form->proname)};
	ErrorContextCallback callback = {
		.previous = error_context_stack, .callback = report_body_context, .arg = &source};
	bool is_row;
	bool isnull;

	if (form->prolang != SQLlanguageId || form->prosecdef ||
		!heap_attisnull(procedure, Anum_pg_proc_proconfig, NULL))
		return NULL;
	body->result = result_columns(call, item, &is_row);
	if (body->result == NULL || call->funcretset != (item != NULL) || (is_row && item == NULL))
		return NULL;

	call = copyObject(call);
	call->args = expand_function_arguments(call->args, false, call->funcresulttype, procedure);
	body->args = call->args;
	body->is_strict = form->proisstrict;
	source.text =
		TextDatumGetCString(SysCacheGetAttr(PROCOID, procedure, Anum_pg_proc_prosrc, &isnull));

	error_context_stack = &callback;
	body->query = read_only_statement(procedure, call, source.text);
	if (body->query != NULL &&
		compat_coerce_function_result(&body->query, call->funcresulttype,
									  is_row ? body->result : NULL) != is_row)
		body->query = NULL;
	error_context_stack = callback.previous;
	return body->query != NULL ? body : NULL;
}

/* Whether a body is one expression without subqueries. */
bool
sql_body_is_expression(const SqlBody *body)
{
	return is_bare_expression(body->query) && !body->query->hasSubLinks;
}

/* The expression that gives what a call with one value does: the first row's, or NULL. */
Expr *
sql_body_as_value(const SqlBody *body)
{
	Query *query = copyObject(body->query);
	Expr *value = is_bare_expression(query) ? linitial(query_outputs(query))
											: sublink_create(EXPR_SUBLINK, first_row_of(query));

	value = (Expr *) bind_arguments((Node *) value, &(ArgumentBinding){.args = body->args});
	value = as_column(value, body->result, 0);
	if (body->is_strict && body->args != NIL)
		value = filtered_expr(value, arguments_present(body->args));
	return value;
}

/* The subquery in FROM that gives the rows which a set-returning call does. */
Query *
sql_body_as_table(const SqlBody *body)
{
	Query *query = query_select_from(copyObject(body->query));
	ListCell *cell;

	query = (Query *) bind_arguments((Node *) query, &(ArgumentBinding){.args = body->args});
	foreach(cell, query->targetList)
	{
		TargetEntry *entry = lfirst(cell);

		if (!TupleDescAttr(body->result, entry->resno - 1)->attisdropped)
			entry->expr = as_column(entry->expr, body->result, entry->resno - 1);
	}
	if (body->is_strict && body->args != NIL)
	{
		Node *condition = (Node *) arguments_present(body->args);

		IncrementVarSublevelsUp(condition, 1, 0);
		query_add_condition(query, condition);
	}
	return query;
}

/* The columns that a call returns, or NULL if it has no plain ones.  A scalar is one column. */
static TupleDesc
result_columns(FuncExpr *call, const RangeTblFunction *item, bool *is_row)
{
	TupleDesc desc;
	TypeFuncClass class = get_expr_result_type((Node *) call, NULL, &desc);

	*is_row = class != TYPEFUNC_SCALAR;
	if (item != NULL && item->funccolnames != NIL)
		return BuildDescFromLists(item->funccolnames, item->funccoltypes, item->funccoltypmods,
								  item->funccolcollations);
	if (class == TYPEFUNC_COMPOSITE)
		return desc;
	if (class != TYPEFUNC_SCALAR || get_typtype(call->funcresulttype) == TYPTYPE_PSEUDO)
		return NULL;
	return desc_of_exprs(list_make1(call));
}

/* The rewritten statement of a function, if it has just one and that is a SELECT. */
static Query *
read_only_statement(HeapTuple procedure, FuncExpr *call, const char *source)
{
	bool isnull;
	Datum stored = SysCacheGetAttr(PROCOID, procedure, Anum_pg_proc_prosqlbody, &isnull);
	List *statements;
	Query *query;

	if (isnull)
	{
		statements = pg_parse_query(source);
		if (list_length(statements) != 1 ||
			!IsA(linitial_node(RawStmt, statements)->stmt, SelectStmt))
			return NULL;
		query = parse_analyze_withcb(
			linitial(statements), source, (ParserSetupHook) sql_fn_parser_setup,
			prepare_sql_fn_parse_info(procedure, (Node *) call, call->inputcollid), NULL);
	}
	else
	{
		Node *tree = stringToNode(TextDatumGetCString(stored));

		statements = IsA(tree, List) ? linitial((List *) tree) : list_make1(tree);
		if (list_length(statements) != 1)
			return NULL;
		query = linitial(statements);
		AcquireRewriteLocks(query, true, false);
	}
	if (query->commandType != CMD_SELECT || query->hasModifyingCTE)
		return NULL;

	/* Analysis may have computed a query ID, in the field that has this note. */
	query_set_shared_id(query, 0);
	return linitial_node(Query, QueryRewrite(query));
}

/* The error context callback while a body is read.  A position is one in that body. */
static void
report_body_context(void *arg)
{
	const BodySource *source = arg;
	int position = geterrposition();

	if (position > 0)
	{
		errposition(0);
		internalerrposition(position);
		internalerrquery(source->text);
	}
	errcontext("SQL function \"%s\" during expansion", source->name);
}

/* Whether a query is SELECT of one expression, with no other clause. */
static bool
is_bare_expression(const Query *query)
{
	return query->rtable == NIL && query->jointree->quals == NULL && query->cteList == NIL &&
		   list_length(query->targetList) == 1 && !is_grouped(query) && !query->hasWindowFuncs &&
		   !query->hasTargetSRFs && query->limitCount == NULL && query->limitOffset == NULL;
}

/* A query that returns only the first row of this one, which is consumed. */
static Query *
first_row_of(Query *query)
{
	if (is_grouped(query) && query->groupClause == NIL && query->groupingSets == NIL &&
		!query->hasTargetSRFs)
		return query;
	if (query->limitCount != NULL)
	{
		Node *count = eval_const_expressions(NULL, query->limitCount);

		if (query->limitOption == LIMIT_OPTION_COUNT && equal(count, bigint_constant(1)))
			return query;
		query = query_select_from(query);
	}
	query->limitCount = (Node *) bigint_constant(1);
	query->limitOption = LIMIT_OPTION_COUNT;
	return query;
}

/* A mutator that replaces a body's parameters by the arguments of its call. */
static Node *
bind_arguments(Node *node, ArgumentBinding *binding)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXTERN)
	{
		Param *param = (Param *) node;
		Node *arg = copyObject((Node *) list_nth(binding->args, param->paramid - 1));

		IncrementVarSublevelsUp(arg, binding->depth, 0);
		if (exprTypmod(arg) == param->paramtypmod && exprCollation(arg) == param->paramcollid)
			return arg;
		return (Node *) makeRelabelType((Expr *) arg, exprType(arg), param->paramtypmod,
										param->paramcollid, COERCE_IMPLICIT_CAST);
	}
	if (IsA(node, Query))
	{
		Query *query;

		binding->depth++;
		query = query_tree_mutator((Query *) node, bind_arguments, binding, 0);
		binding->depth--;
		query->hasSubLinks |= checkExprHasSubLink((Node *) binding->args);
		return (Node *) query;
	}
	return expression_tree_mutator(node, bind_arguments, binding);
}

/* A value with the modifier and collation of a column, whose type it has. */
static Expr *
as_column(Expr *value, TupleDesc desc, int index)
{
	Form_pg_attribute column = TupleDescAttr(desc, index);

	if (exprTypmod((Node *) value) == column->atttypmod &&
		exprCollation((Node *) value) == column->attcollation)
		return value;
	return (Expr *) makeRelabelType(value, column->atttypid, column->atttypmod,
									column->attcollation, COERCE_IMPLICIT_CAST);
}

/* The condition under which a strict function is called. */
static Expr *
arguments_present(List *args)
{
	List *tests = NIL;
	ListCell *cell;

	foreach(cell, args)
		tests = lappend(tests, null_test(copyObject((Expr *) lfirst(cell)), IS_NOT_NULL));
	return make_ands_explicit(tests);
}
