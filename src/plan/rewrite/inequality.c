/*
 * inequality.c
 *	  Rewrites subqueries that compare their rows with an outer value by an inequality.
 *
 * In general, such a subquery is joined to each outer value (see correlation.c), which is
 * quadratic.  But often only a few of its rows count, and then it needs only equalities:
 *
 * - With "WHERE q.ts <= t.ts ORDER BY q.ts DESC LIMIT n", or max(q.ts), those are the rows with
 *   the n nearest values of q.ts.  A stage finds these values for each t.ts.
 * - Under EXISTS, they are the rows with the least or the greatest value.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/stratnum.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_opfamily.h"
#include "catalog/pg_proc.h"
#include "common/int.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parse_func.h"
#include "parser/parser.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "compat/compat.h"
#include "plan/choices.h"
#include "plan/prepare/fallibility.h"
#include "plan/prepare/prepare.h"
#include "plan/rewrite/rewrite.h"
#include "plan/stages/nearest.h"
#include "querytree/querytree.h"

/* The strategy of "<>", beside those of btree. */
#define NOT_EQUAL (BTMaxStrategyNumber + 1)

/* A condition of a subquery, as "inner OP outer" by the default btree family of the inner type. */
typedef struct Comparison
{
	Node *condition;
	Expr *inner;
	Expr *outer; /* as the subquery writes it */
	Oid operator;
	int strategy;
} Comparison;

/* The rows of a subquery that count: those with the first different values in an order. */
typedef struct Leading
{
	Expr *value;
	Oid sort_operator;
	int64 count;
} Leading;

static void restrict_to_demand(Planner *planner, Demand *demand, Query *rows, List *outer);
static bool read_limit(Query *subquery, Leading *leading);
static bool read_extreme(Query *subquery, Leading *leading);
static List *nearest_comparisons(List *comparisons, const Leading *leading);
static void replace_inner_side(const Comparison *comparison, Expr *value);
static bool has_common_type(const Comparison *comparison);
static Expr *as_common_type(const Comparison *comparison, Expr *side);
static Node *equality(Expr *left, Expr *right);
static Expr *compare_with_extreme(const Comparison *comparison, const char *aggregate);
static Oid aggregate_sort_operator(Oid aggregate);
static bool read_correlation(Query *subquery, List **comparisons, Query **uncorrelated);
static Comparison *read_comparison(Node *condition);
static int btree_strategy(Oid operator, Expr * left);
static bool is_same_value(Expr *a, Expr *b);

/*
 * If only the rows of a subquery count that are nearest to an outer value, returns a subquery that
 * finds those by equalities.  Otherwise returns it as it is.  "query" is the outer one, and
 * "demand" is NULL unless the subquery can fail.
 */
Query *
restrict_to_nearest(Planner *planner, Query *query, Demand *demand, Query *subquery)
{
	Leading leading;
	List *all;
	List *comparisons;
	List *inner = NIL;
	List *outer = NIL;
	List *columns;
	Query *rows;
	Collection *nearest;
	ListCell *cell;

	if (plan_follows_choice(CHOICE_JOINED_INEQUALITIES))
		return subquery;
	subquery = copyObject(subquery);
	if (!(read_limit(subquery, &leading) || read_extreme(subquery, &leading)) ||
		!read_correlation(subquery, &all, &rows) || !is_streaming((Node *) rows) ||
		repeatability((Node *) rows) != REPEATABLE_ALWAYS)
		return subquery;
	comparisons = nearest_comparisons(all, &leading);
	if (comparisons == NIL)
		return subquery;

	foreach(cell, comparisons)
	{
		const Comparison *comparison = lfirst(cell);

		inner = lappend(inner, as_common_type(comparison, comparison->inner));
		outer = lappend(outer, as_common_type(comparison, comparison->outer));
	}
	IncrementVarSublevelsUp((Node *) outer, -1, 1);
	query_set_outputs(rows, inner);
	if (demand != NULL && needs_demand(rows))
		restrict_to_demand(planner, demand, rows, list_delete_last(list_copy(outer)));
	nearest = nearest_stage_add(
		planner, rows,
		demand != NULL ? demand_domain(planner, demand, outer) : correlation_domain(query, outer),
		(NearestRule){.strategy = ((Comparison *) llast(comparisons))->strategy,
					  .count = leading.count});

	/* Each comparison becomes two equalities, by way of the stage's output. */
	columns = query_outputs(block_over(nearest, nearest->desc->natts));
	subquery->jointree->fromlist =
		lappend(subquery->jointree->fromlist,
				table_reference(query_add_entry(subquery, collection_entry(nearest))));
	ChangeVarNodes((Node *) columns, 1, list_length(subquery->rtable), 0);
	foreach(cell, comparisons)
	{
		const Comparison *comparison = lfirst(cell);
		Expr *column = list_nth(columns, foreach_current_index(cell));

		subquery->jointree->quals = conjunction(
			list_delete_ptr(conjuncts(subquery->jointree->quals), comparison->condition));
		query_add_condition(subquery, equality(column, comparison->outer));
		query_add_condition(
			subquery,
			equality(comparison->inner,
					 comparison->strategy == BTEqualStrategyNumber ? column : llast(columns)));
	}
	foreach(cell, list_difference_ptr(all, comparisons))
		replace_inner_side(lfirst(cell), llast(columns));
	return subquery;
}

/*
 * For EXISTS over a subquery that has only FROM and WHERE.  If that compares with the outer query
 * by equalities and one inequality, returns a scalar subquery without the inequality that is true
 * just if there is a row.  Otherwise NULL.
 */
Query *
exists_by_extremes(Query *subquery)
{
	const Comparison *inequality = NULL;
	List *comparisons;
	List *tests = NIL;
	Query *rows;
	ListCell *cell;

	subquery = copyObject(subquery);
	if (plan_follows_choice(CHOICE_JOINED_INEQUALITIES) ||
		!read_correlation(subquery, &comparisons, &rows) ||
		repeatability((Node *) subquery) != REPEATABLE_ALWAYS)
		return NULL;
	foreach(cell, comparisons)
	{
		if (((Comparison *) lfirst(cell))->strategy == BTEqualStrategyNumber)
			continue;
		if (inequality != NULL)
			return NULL;
		inequality = lfirst(cell);
	}
	if (inequality == NULL)
		return NULL;

	if (inequality->strategy < BTEqualStrategyNumber || inequality->strategy == NOT_EQUAL)
		tests = lappend(tests, compare_with_extreme(inequality, "min"));
	if (inequality->strategy > BTEqualStrategyNumber)
		tests = lappend(tests, compare_with_extreme(inequality, "max"));
	if (list_member_ptr(tests, NULL))
		return NULL;

	subquery->jointree->quals =
		conjunction(list_delete_ptr(conjuncts(subquery->jointree->quals), inequality->condition));
	query_set_outputs(subquery,
					  list_make1(list_length(tests) > 1 ? make_orclause(tests) : linitial(tests)));
	subquery->hasAggs = true;
	return subquery;
}

/* Joins a query's first columns to the values that some outer expressions have in a demand. */
static void
restrict_to_demand(Planner *planner, Demand *demand, Query *rows, List *outer)
{
	Index varno =
		query_add_entry(rows, subquery_entry(demand_domain(planner, demand, outer), "demand"));

	rows->jointree->fromlist = lcons(table_reference(varno), rows->jointree->fromlist);
	for (int i = 0; i < list_length(outer); i++)
		query_add_condition(rows, equality(list_nth(query_outputs(rows), i),
										   list_nth(entry_columns(rows, varno), i)));
}

/* Reads the ORDER BY and LIMIT of a subquery that has nothing else but FROM and WHERE. */
static bool
read_limit(Query *subquery, Leading *leading)
{
	const Const *limit = (Const *) eval_const_expressions(NULL, subquery->limitCount);
	const Const *offset = (Const *) eval_const_expressions(NULL, subquery->limitOffset);
	SortGroupClause *first;

	if (subquery->sortClause == NIL || is_grouped(subquery) || subquery->hasWindowFuncs ||
		subquery->hasTargetSRFs || subquery->setOperations != NULL ||
		subquery->distinctClause != NIL)
		return false;
	if (limit == NULL || !IsA(limit, Const) || limit->constisnull ||
		(offset != NULL && (!IsA(offset, Const) || offset->constisnull)))
		return false;

	first = linitial(subquery->sortClause);
	leading->value = (Expr *) get_sortgroupclause_expr(first, subquery->targetList);
	leading->sort_operator = first->sortop;
	return !pg_add_s64_overflow(DatumGetInt64(limit->constvalue),
								offset != NULL ? DatumGetInt64(offset->constvalue) : 0,
								&leading->count) &&
		   leading->count > 0;
}

/* Reads a subquery that has one group, and no aggregate but one min() or max(). */
static bool
read_extreme(Query *subquery, Leading *leading)
{
	List *calls = list_concat_unique(NIL, aggregates_in((Node *) subquery->targetList));
	const Aggref *call;

	if (!subquery->hasAggs || subquery->groupClause != NIL || subquery->groupingSets != NIL ||
		subquery->havingQual != NULL || list_length(calls) != 1)
		return false;

	/* A subquery in the select list may hold further aggregates of this level. */
	if (checkExprHasSubLink((Node *) subquery->targetList))
		return false;
	call = linitial(calls);
	if (!IsA(call, Aggref) || call->aggfnoid >= FirstNormalObjectId || call->aggfilter != NULL ||
		!OidIsValid(aggregate_sort_operator(call->aggfnoid)))
		return false;
	*leading = (Leading){.value = linitial_node(TargetEntry, call->args)->expr,
						 .sort_operator = aggregate_sort_operator(call->aggfnoid),
						 .count = 1};
	return true;
}

/*
 * The equalities among a subquery's comparisons, and last the inequality toward which the leading
 * rows lie; or NIL if any other comparison could exclude near rows and keep further ones.
 */
static List *
nearest_comparisons(List *comparisons, const Leading *leading)
{
	List *equalities = NIL;
	Comparison *inequality = NULL;
	ListCell *cell;

	foreach(cell, comparisons)
	{
		Comparison *comparison = lfirst(cell);
		int order = btree_strategy(leading->sort_operator, comparison->inner);

		if (comparison->strategy == BTEqualStrategyNumber && has_common_type(comparison))
		{
			equalities = lappend(equalities, comparison);
			continue;
		}
		if (comparison->strategy == BTEqualStrategyNumber || comparison->strategy == NOT_EQUAL ||
			order == InvalidStrategy || !is_same_value(comparison->inner, leading->value))
			return NIL;

		/* A bound on the far side, such as a tolerance, can be applied afterwards. */
		if ((comparison->strategy < BTEqualStrategyNumber) == (order == BTLessStrategyNumber))
			continue;
		if (inequality != NULL || !has_common_type(comparison))
			return NIL;
		inequality = comparison;
	}
	return inequality != NULL ? lappend(equalities, inequality) : NIL;
}

/* Makes a comparison read an equal value in place of its inner side, which then needs no index. */
static void
replace_inner_side(const Comparison *comparison, Expr *value)
{
	List *args = castNode(OpExpr, comparison->condition)->args;

	lfirst(list_nth_cell(args, linitial(args) == comparison->inner ? 0 : 1)) =
		coerce_to_target_type(NULL, (Node *) copyObject(value), exprType((Node *) value),
							  exprType((Node *) comparison->inner), -1, COERCION_EXPLICIT,
							  COERCE_IMPLICIT_CAST, -1);
}

/* Whether one column can hold both sides of a comparison, and be sorted as they compare. */
static bool
has_common_type(const Comparison *comparison)
{
	Oid type = exprType((Node *) comparison->inner);

	if (exprCollation((Node *) comparison->inner) != exprCollation((Node *) comparison->outer) ||
		get_typtype(type) == TYPTYPE_PSEUDO ||
		!OidIsValid(lookup_type_cache(type, TYPECACHE_LT_OPR)->lt_opr))
		return false;
	return type == exprType((Node *) comparison->outer) ||
		   op_in_opfamily(comparison->operator, INTEGER_BTREE_FAM_OID);
}

/* A copy of one side of a comparison, as a value of a column that can hold both. */
static Expr *
as_common_type(const Comparison *comparison, Expr *side)
{
	Node *inner = (Node *) comparison->inner;
	Node *outer = (Node *) comparison->outer;
	Node *value = (Node *) copyObject(side);

	if (exprType(inner) != exprType(outer))
		return (Expr *) coerce_to_common_type(NULL, value, INT8OID, "a comparison");
	if (exprTypmod(inner) == exprTypmod(outer))
		return (Expr *) value;
	return (Expr *) applyRelabelType(value, exprType(value), -1, exprCollation(value),
									 COERCE_IMPLICIT_CAST, -1, false);
}

/* The equality of copies of two values, which have one type or are both integers. */
static Node *
equality(Expr *left, Expr *right)
{
	Oid type = exprType((Node *) left);
	Oid other_type = exprType((Node *) right);
	Oid operator= type == other_type
		? lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr
		: get_opfamily_member(INTEGER_BTREE_FAM_OID, type, other_type, BTEqualStrategyNumber);

	return (Node *) make_opclause(operator, BOOLOID, false, copyObject(left), copyObject(right),
								  InvalidOid, exprCollation((Node *) left));
}

/*
 * A comparison of min() or max() of its inner side; NULL if the type has no such aggregate.  Like
 * the subquery, it evaluates the outer side only if there is a row.
 */
static Expr *
compare_with_extreme(const Comparison *comparison, const char *aggregate)
{
	Oid type = exprType((Node *) comparison->inner);
	Oid function = LookupFuncName(SystemFuncName(pstrdup(aggregate)), 1, &type, true);
	Expr *extreme;

	if (!OidIsValid(function) || function >= FirstNormalObjectId ||
		btree_strategy(aggregate_sort_operator(function), comparison->inner) == InvalidStrategy)
		return NULL;
	extreme = (Expr *) aggregate_call(function, type, copyObject(comparison->inner));
	return make_andclause(list_make2(null_test(copyObject(extreme), IS_NOT_NULL),
									 make_opclause(comparison->operator, BOOLOID, false, extreme,
												   copyObject(comparison->outer), InvalidOid,
												   exprCollation((Node *) comparison->inner))));
}

/* The operator by which an aggregate's result comes first among its input, or InvalidOid. */
static Oid
aggregate_sort_operator(Oid aggregate)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggregate));
	Oid operator;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", aggregate);
	operator=((Form_pg_aggregate) GETSTRUCT(tuple))->aggsortop;
	ReleaseSysCache(tuple);
	return operator;
}

/*
 * Divides a subquery's FROM and WHERE clauses into Comparisons with the outer query, and a query
 * of the rest that selects nothing.  Returns false if the rest refers to the outer query.
 */
static bool
read_correlation(Query *subquery, List **comparisons, Query **uncorrelated)
{
	List *rest = NIL;
	ListCell *cell;

	*comparisons = NIL;
	foreach(cell, conjuncts(subquery->jointree->quals))
	{
		Comparison *comparison = read_comparison(lfirst(cell));

		if (comparison != NULL)
			*comparisons = lappend(*comparisons, comparison);
		else
			rest = lappend(rest, lfirst(cell));
	}
	*uncorrelated = copyObject(subquery);
	(*uncorrelated)->jointree->quals = conjunction(copyObject(rest));
	query_set_outputs(*uncorrelated, NIL);
	query_clear_unused_entries(*uncorrelated);
	return !contain_vars_of_level((Node *) *uncorrelated, 1);
}

/* Reads a condition that compares a value of a subquery with one of its outer query, or NULL. */
static Comparison *
read_comparison(Node *condition)
{
	OpExpr *call = (OpExpr *) condition;
	Comparison *comparison;
	bool outer_is_left;

	if (!IsA(condition, OpExpr) || list_length(call->args) != 2 || checkExprHasSubLink(condition) ||
		repeatability(condition) != REPEATABLE_ALWAYS)
		return NULL;
	outer_is_left = contain_vars_of_level(linitial(call->args), 1);
	comparison = palloc(sizeof(Comparison));
	*comparison = (Comparison){.condition = condition,
							   .inner = outer_is_left ? lsecond(call->args) : linitial(call->args),
							   .outer = outer_is_left ? linitial(call->args) : lsecond(call->args),
							   .operator= outer_is_left ? get_commutator(call->opno) : call->opno };
	if (contain_vars_of_level((Node *) comparison->inner, 1) ||
		contain_vars_of_level((Node *) comparison->outer, 0) ||
		!contain_vars_of_level((Node *) comparison->outer, 1) ||
		call->inputcollid != exprCollation((Node *) comparison->inner) ||
		plan_volatility(get_opcode(call->opno)) != PROVOLATILE_IMMUTABLE)
		return NULL;

	comparison->strategy = btree_strategy(comparison->operator, comparison->inner);
	if (btree_strategy(get_negator(comparison->operator), comparison->inner) ==
		BTEqualStrategyNumber)
		comparison->strategy = NOT_EQUAL;
	return comparison->strategy != InvalidStrategy ? comparison : NULL;
}

/* An operator's strategy in the default btree family of its left operand, or InvalidStrategy. */
static int
btree_strategy(Oid operator, Expr * left)
{
	return get_op_opfamily_strategy(
		operator, lookup_type_cache(exprType((Node *) left), TYPECACHE_BTREE_OPFAMILY)->btree_opf);
}

/* Whether two expressions have the same value and collation, even if one is relabelled. */
static bool
is_same_value(Expr *a, Expr *b)
{
	if (exprCollation((Node *) a) != exprCollation((Node *) b))
		return false;
	while (IsA(a, RelabelType))
		a = ((RelabelType *) a)->arg;
	while (IsA(b, RelabelType))
		b = ((RelabelType *) b)->arg;
	return equal(a, b);
}
