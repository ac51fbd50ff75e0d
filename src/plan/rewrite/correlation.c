/*
 * correlation.c
 *	  Turns a subquery that refers to its outer query into one that does not.
 *
 * The result holds the subquery's rows for all outer rows at once, with key
 * columns that say whose they are.  If the references are all in equalities of
 * the WHERE clause, their other sides are the key.  Otherwise, or if it can fail,
 * the subquery is joined to the distinct values that it may be called with; see domain.c.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/typcache.h"

#include "compat/compat.h"
#include "functions/own.h"
#include "plan/choices.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "plan/prepare/fallibility.h"
#include "plan/prepare/postpone.h"
#include "plan/prepare/prepare.h"
#include "plan/rewrite/rewrite.h"
#include "querytree/querytree.h"

static Query *key_by_equalities(Query *query, bool may_drop_empty, Correlation *correlation);
static bool take_equality(Node *condition, List **keys, Correlation *correlation);
static bool takes_keys(const Query *query, bool may_drop_empty);
static void key_by_fallible_equalities(Query *query, Correlation *correlation);

/* Makes a LATERAL subquery of a query in normal form an ordinary one, joined on its keys. */
void
decorrelate_entry(Planner *planner, Query *query, Index varno)
{
	RangeTblEntry *rte = rt_fetch(varno, query->rtable);
	int ncolumns = list_length(query_outputs(rte->subquery));
	Demand *demand = needs_demand(rte->subquery) ? demand_of_entry(query, varno) : NULL;
	Correlation correlation = {0};
	List *columns;

	rte->subquery = decorrelate(planner, query, demand, rte->subquery, false, &correlation);
	rte->lateral = false;
	columns = list_copy_tail(entry_columns(query, varno), ncolumns);
	query_add_condition(query, correlation_condition(&correlation, columns));
}

/*
 * The subquery of a query, with a column added for each of correlation->outer.
 * An aggregate without GROUP BY has a row for a key that has no input, unless
 * may_drop_empty.  The FROM items that it refers to must be repeatable.
 *
 * Given a demand, a subquery that can fail has its rows only for the outer rows in that.
 */
Query *
decorrelate(Planner *planner, Query *query, Demand *demand, Query *subquery, bool may_drop_empty,
			Correlation *correlation)
{
	Query *result;

	if (demand != NULL && !(needs_demand(subquery) && has_domain(subquery)))
		demand = NULL;
	if (demand == NULL && !contain_vars_of_level((Node *) subquery, 1))
		return subquery;
	if (contain_vars_of_level((Node *) subquery, 1))
		subquery = restrict_to_nearest(planner, query, demand, subquery);

	/* If only the outer sides of the equalities can fail, the outer query can evaluate those. */
	result = key_by_equalities(copyObject(subquery), may_drop_empty, correlation);
	if (result != NULL &&
		(demand == NULL || (!needs_demand(result) && (!can_fail((Node *) correlation->outer) ||
													  !demand_is_selective(demand)))))
		return result;

	*correlation = (Correlation){0};
	subquery = copyObject(subquery);
	if (demand != NULL && takes_keys(subquery, may_drop_empty))
		key_by_fallible_equalities(subquery, correlation);
	return decorrelate_by_domain(planner, query, demand, subquery, may_drop_empty, correlation);
}

/*
 * The condition that joins an outer row to its rows of a decorrelated subquery.
 * Keys that may be NULL are also compared by hash, which a hash join can use.
 */
Node *
correlation_condition(const Correlation *correlation, List *keys)
{
	List *conditions = NIL;
	List *nullable[2] = {NIL, NIL};

	for (int i = 0; i < list_length(keys); i++)
	{
		Expr *key = list_nth(keys, i);
		Expr *outer = list_nth(correlation->outer, i);
		bool has_operator = i < list_length(correlation->operators);
		Oid equal = has_operator
						? list_nth_oid(correlation->operators, i)
						: lookup_type_cache(exprType((Node *) key), TYPECACHE_EQ_OPR)->eq_opr;
		Expr *condition = make_opclause(equal, BOOLOID, false, key, outer, InvalidOid,
										exprCollation((Node *) key));

		if (!has_operator && !bms_is_member(i, correlation->not_null))
		{
			condition = make_orclause(list_make2(
				condition,
				make_andclause(list_make2(null_test(key, IS_NULL), null_test(outer, IS_NULL)))));
			nullable[0] = lappend(nullable[0], key);
			nullable[1] = lappend(nullable[1], outer);
		}
		conditions = lappend(conditions, condition);
	}
	if (nullable[0] != NIL)
		conditions =
			lappend(conditions,
					make_opclause(lookup_type_cache(INT8OID, TYPECACHE_EQ_OPR)->eq_opr, BOOLOID,
								  false, hash_call(OWN_KEY_HASH, nullable[0]),
								  hash_call(OWN_KEY_HASH, nullable[1]), InvalidOid, InvalidOid));
	return copyObject(conjunction(conditions));
}

/* The FROM items of a query in normal form that hold these entries, and all that they refer to. */
Bitmapset *
block_items_needed_for(Query *query, Bitmapset *varnos)
{
	Bitmapset *needed = bms_copy(varnos);
	int size;

	do
	{
		ListCell *cell;

		size = bms_num_members(needed);
		foreach(cell, query->jointree->fromlist)
		{
			Bitmapset *own = item_varnos(lfirst(cell));

			if (bms_overlap(own, needed))
				needed = bms_union(bms_union(needed, own), item_references(query, lfirst(cell)));
		}
	} while (bms_num_members(needed) > size);
	return needed;
}

/* Decorrelates a query whose references are all in equalities; NULL if they are not. */
static Query *
key_by_equalities(Query *query, bool may_drop_empty, Correlation *correlation)
{
	List *remaining = NIL;
	List *keys = NIL;
	Node *item;
	ListCell *cell;

	check_stack_depth();
	query = lower_row_limits(postpone_past_limit(query));
	if (!takes_keys(query, may_drop_empty))
		return NULL;

	item = list_length(query->jointree->fromlist) == 1 ? linitial(query->jointree->fromlist) : NULL;
	if (item != NULL && IsA(item, RangeTblRef))
	{
		Index varno = ((RangeTblRef *) item)->rtindex;
		RangeTblEntry *rte = rt_fetch(varno, query->rtable);

		if (is_streaming((Node *) rte->subquery) &&
			contain_vars_of_level((Node *) rte->subquery, 2))
		{
			int ncolumns = list_length(query_outputs(rte->subquery));

			IncrementVarSublevelsUp((Node *) rte->subquery, -1, 1);
			rte->subquery = key_by_equalities(rte->subquery, false, correlation);
			if (rte->subquery == NULL)
				return NULL;
			keys = list_copy_tail(entry_columns(query, varno), ncolumns);
		}
	}

	foreach(cell, conjuncts(query->jointree->quals))
	{
		if (!take_equality(lfirst(cell), &keys, correlation))
			remaining = lappend(remaining, lfirst(cell));
	}
	query->jointree->quals = conjunction(remaining);
	if (contain_vars_of_level((Node *) query, 1))
		return NULL;
	query_add_keys(query, keys);
	return query;
}

/* If a condition equates something inner with something outer, as GROUP BY would, notes the two. */
static bool
take_equality(Node *condition, List **keys, Correlation *correlation)
{
	OpExpr *equality = (OpExpr *) condition;
	bool outer_is_left;
	Node *inner;
	Node *outer;
	Oid operator;

	if (!IsA(condition, OpExpr) || list_length(equality->args) != 2 ||
		checkExprHasSubLink(condition) || plan_contains_mutable(condition))
		return false;
	outer_is_left = contain_vars_of_level(linitial(equality->args), 1);
	inner = outer_is_left ? lsecond(equality->args) : linitial(equality->args);
	outer = copyObject(outer_is_left ? linitial(equality->args) : lsecond(equality->args));
	operator= outer_is_left ? get_commutator(equality->opno) : equality->opno;

	if (contain_vars_of_level(inner, 1) || contain_vars_of_level(outer, 0) ||
		!contain_vars_of_level(outer, 1) || !op_mergejoinable(operator, exprType(inner)) ||
		!op_in_opfamily(operator,
						lookup_type_cache(exprType(inner), TYPECACHE_BTREE_OPFAMILY)->btree_opf) ||
		equality->inputcollid != exprCollation(inner))
		return false;

	IncrementVarSublevelsUp(outer, -1, 1);
	*keys = lappend(*keys, inner);
	correlation->outer = lappend(correlation->outer, outer);
	correlation->operators = lappend_oid(correlation->operators, operator);
	return true;
}

/* Whether a query's result can be had for all keys at once by query_add_keys(). */
static bool
takes_keys(const Query *query, bool may_drop_empty)
{
	return query->setOperations == NULL && query->groupingSets == NIL &&
		   query->limitCount == NULL && query->limitOffset == NULL && !query->hasDistinctOn &&
		   (may_drop_empty || !has_empty_group(query));
}

/*
 * Makes keys of a query's equalities whose inner side can fail.  As a key, that is evaluated
 * after the join to the demand; as a condition, it would be part of that join.
 */
static void
key_by_fallible_equalities(Query *query, Correlation *correlation)
{
	List *remaining = NIL;
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, conjuncts(query->jointree->quals))
	{
		Correlation trial = {0};
		List *inner = NIL;

		if (take_equality(lfirst(cell), &inner, &trial) && can_fail((Node *) inner) &&
			!can_fail((Node *) trial.outer))
			take_equality(lfirst(cell), &keys, correlation);
		else
			remaining = lappend(remaining, lfirst(cell));
	}
	query->jointree->quals = conjunction(remaining);
	query_add_keys(query, keys);
}

/* Makes a query yield the keys as further columns, and keep the rows of different keys apart. */
void
query_add_keys(Query *query, List *keys)
{
	ListCell *cell;
	ListCell *window;

	if (keys != NIL && is_grouped(query))
		query_group_by(query, keys);
	foreach(cell, keys)
	{
		query_add_output(query, lfirst(cell));
		foreach(window, query->windowClause)
			lfirst_node(WindowClause, window)->partitionClause =
				lappend(lfirst_node(WindowClause, window)->partitionClause,
						grouping_clause(query, lfirst(cell)));
	}
}

/* Whether a query has a group even if it has no input. */
bool
has_empty_group(const Query *query)
{
	return is_grouped(query) && (query->groupClause == NIL || query->groupingSets != NIL);
}
