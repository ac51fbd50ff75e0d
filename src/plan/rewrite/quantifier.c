/*
 * quantifier.c
 *	  Rewrites an inequality with ANY or ALL of an uncorrelated subquery as one with its extreme.
 *
 * "v > ANY (S)" is true just if v exceeds the least value of S, which a threshold stage can follow.
 * Otherwise it is false if S is empty, and null if v or a value of S is.  Whether S is empty or
 * has a null seldom changes, so those stay probes.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "access/transam.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_func.h"
#include "parser/parser.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "compat/compat.h"
#include "plan/prepare/prepare.h"
#include "plan/rewrite/comparisons.h"
#include "querytree/querytree.h"

static Expr *select_extreme(Query *subquery, const char *aggregate);
static Expr *has_row(Query *subquery, bool must_be_null);

/* An equivalent of an ANY or ALL that compares with a scalar subquery, or NULL. */
Expr *
quantifier_as_comparison(SubLink *sublink, bool null_is_false)
{
	const OpExpr *test = (const OpExpr *) sublink->testexpr;
	Query *subquery = (Query *) sublink->subselect;
	bool is_all = sublink->subLinkType == ALL_SUBLINK;
	ThresholdTest described = {0};
	Node *value;
	Expr *extreme;
	Expr *any;
	Oid opno;

	if (!(is_all || sublink->subLinkType == ANY_SUBLINK) || !IsA(test, OpExpr) ||
		!IsA(llast(test->args), Param) || !is_streaming((Node *) subquery) ||
		contain_vars_of_level((Node *) subquery, 1) ||
		repeatability((Node *) subquery) != REPEATABLE_ALWAYS)
		return NULL;

	/* The left side is evaluated even if the subquery is empty, so it must not fail. */
	value = linitial(test->args);
	opno = is_all ? get_negator(test->opno) : test->opno;
	if (!contain_vars_of_level(value, 0) || expression_can_fail(value) ||
		repeatability(value) != REPEATABLE_ALWAYS ||
		!describe_comparison(opno, exprType(value), &described) ||
		described.strategy == BTEqualStrategyNumber ||
		described.comparator == F_TIMESTAMPTZ_CMP_TIMESTAMP ||
		test->inputcollid != exprCollation(llast(test->args)))
		return NULL;
	extreme = select_extreme(subquery, described.strategy > BTEqualStrategyNumber ? "min" : "max");
	if (extreme == NULL)
		return NULL;

	any =
		make_opclause(opno, BOOLOID, false, (Expr *) value, extreme, InvalidOid, test->inputcollid);
	if (null_is_false && !is_all)
		return any;
	any = make_orclause(list_make2(
		any, make_andclause(list_make2(has_row(subquery, true), makeBoolConst(false, true)))));
	any = make_andclause(list_make2(any, has_row(subquery, false)));
	return is_all ? make_notclause(any) : any;
}

/* (SELECT aggregate(c) FROM subquery), or NULL if c's type has no such built-in aggregate. */
static Expr *
select_extreme(Query *subquery, const char *aggregate)
{
	Query *query = query_select_from(copyObject(subquery));
	Expr *column = linitial(query_outputs(query));
	Oid type = exprType((Node *) column);
	Oid function = LookupFuncName(SystemFuncName(pstrdup(aggregate)), 1, &type, true);

	if (!OidIsValid(function) || function >= FirstNormalObjectId)
		return NULL;
	query_set_outputs(query, list_make1(aggregate_call(function, type, column)));
	query->hasAggs = true;
	return sublink_create(EXPR_SUBLINK, query);
}

/* EXISTS (subquery), perhaps only of the rows in which its column is null. */
static Expr *
has_row(Query *subquery, bool must_be_null)
{
	Query *query = query_select_from(copyObject(subquery));

	if (must_be_null)
		query_add_condition(query, (Node *) null_test(linitial(query_outputs(query)), IS_NULL));
	return sublink_create(EXISTS_SUBLINK, query);
}
