/*
 * expression.c
 *	  Builds and inspects expressions.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "compat/compat.h"
#include "functions/own.h"
#include "querytree/querytree.h"

static bool find_parameter(Node *node, void *context);
static bool collect_aggregates(Node *node, List **calls);

/* A call of an aggregate, on one argument or on "*" if that is NULL. */
Aggref *
aggregate_call(Oid function, Oid type, Expr *argument)
{
	Aggref *call = makeNode(Aggref);

	call->aggfnoid = function;
	call->aggtype = type;
	call->aggkind = AGGKIND_NORMAL;
	call->aggstar = argument == NULL;
	call->aggno = call->aggtransno = call->location = -1;
	if (argument != NULL)
	{
		call->args = list_make1(makeTargetEntry(argument, 1, NULL, false));
		call->aggargtypes = list_make1_oid(exprType((Node *) argument));
		call->aggcollid = call->inputcollid = exprCollation((Node *) argument);
	}
	return call;
}

/* A call of row_number(), rank() or dense_rank() over a window. */
WindowFunc *
ranking_call(Oid function, Index winref)
{
	WindowFunc *call = makeNode(WindowFunc);

	call->winfnoid = function;
	call->wintype = INT8OID;
	call->winref = winref;
	call->location = -1;
	return call;
}

/* A call of a function of two arguments that has no collatable result. */
Expr *
binary_call(Oid function, Oid type, void *left, void *right)
{
	return (Expr *) makeFuncExpr(function, type, list_make2(left, right), InvalidOid, InvalidOid,
								 COERCE_EXPLICIT_CALL);
}

/* A bigint constant. */
Expr *
bigint_constant(int64 value)
{
	return (Expr *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(value), false,
							  FLOAT8PASSBYVAL);
}

/* COALESCE(value, otherwise) */
Expr *
coalesce_expr(Expr *value, Expr *otherwise)
{
	CoalesceExpr *choice = makeNode(CoalesceExpr);

	choice->coalescetype = exprType((Node *) value);
	choice->coalescecollid = exprCollation((Node *) value);
	choice->args = list_make2(value, otherwise);
	choice->location = -1;
	return (Expr *) choice;
}

/* value IS [NOT] NULL, of the value as a whole. */
Expr *
null_test(Expr *value, NullTestType kind)
{
	NullTest *test = makeNode(NullTest);

	test->arg = value;
	test->nulltesttype = kind;
	test->location = -1;
	return (Expr *) test;
}

/* A NULL of an expression's type. */
Expr *
null_like(Node *expr)
{
	return (Expr *) makeNullConst(exprType(expr), exprTypmod(expr), exprCollation(expr));
}

/* A row of as many of these fields as there are names. */
Node *
row_of(List *fields, List *names, Oid type)
{
	RowExpr *row = makeNode(RowExpr);

	row->args = list_truncate(list_copy(fields), list_length(names));
	row->row_typeid = type;
	row->row_format = COERCE_IMPLICIT_CAST;
	row->colnames = names;
	row->location = -1;
	return (Node *) row;
}

/* The value where the filter holds, and otherwise NULL. */
Expr *
filtered_expr(Expr *value, Expr *filter)
{
	CaseExpr *choice = makeNode(CaseExpr);
	CaseWhen *when = makeNode(CaseWhen);

	if (filter == NULL)
		return value;
	when->expr = filter;
	when->result = value;
	when->location = choice->location = -1;
	choice->casetype = exprType((Node *) value);
	choice->casecollid = exprCollation((Node *) value);
	choice->args = list_make1(when);
	choice->defresult = (Expr *) makeNullConst(choice->casetype, -1, choice->casecollid);
	return (Expr *) choice;
}

/* A cast to or from text, by a type's output or input function. */
Expr *
convert_by_text(void *value, Oid type)
{
	CoerceViaIO *cast = makeNode(CoerceViaIO);

	cast->arg = value;
	cast->resulttype = type;
	cast->resultcollid = get_typcollation(type);
	cast->coerceformat = COERCE_EXPLICIT_CAST;
	cast->location = -1;
	return (Expr *) cast;
}

/* EXISTS (subquery), or a scalar subquery. */
Expr *
sublink_create(SubLinkType type, Query *subquery)
{
	SubLink *sublink = makeNode(SubLink);

	sublink->subLinkType = type;
	sublink->subselect = (Node *) subquery;
	sublink->location = -1;
	return (Expr *) sublink;
}

/* A call of streamext.image_hash() or streamext.key_hash(). */
Expr *
hash_call(OwnFunction function, List *args)
{
	return (Expr *) makeFuncExpr(own_function_oid(function), INT8OID, args, InvalidOid, InvalidOid,
								 COERCE_EXPLICIT_CALL);
}

/*
 * Whether a node, met this many subqueries down, is a column or aggregate of the query above
 * them.
 */
bool
belongs_to_level(Node *node, int depth)
{
	return (IsA(node, Var) && ((Var *) node)->varlevelsup == depth) ||
		   (IsA(node, Aggref) && ((Aggref *) node)->agglevelsup == depth) ||
		   (IsA(node, GroupingFunc) && ((GroupingFunc *) node)->agglevelsup == depth);
}

/* The aggregates in an expression, leaving its subqueries aside. */
List *
aggregates_in(Node *node)
{
	List *calls = NIL;

	collect_aggregates(node, &calls);
	return calls;
}

/* Whether a part of a subquery's test, as of IN, refers to the subquery's columns. */
bool
has_parameter(Node *node)
{
	return find_parameter(node, NULL);
}

/* A tree walker that finds a parameter outside subqueries. */
static bool
find_parameter(Node *node, void *context)
{
	if (node == NULL || IsA(node, SubLink))
		return false;
	return IsA(node, Param) || expression_tree_walker(node, find_parameter, context);
}

/* A tree walker that collects the Aggrefs outside subqueries. */
static bool
collect_aggregates(Node *node, List **calls)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Aggref))
		return expression_tree_walker(node, collect_aggregates, calls);
	*calls = lappend(*calls, node);
	return false;
}
