/*
 * subquery_from.c
 *	  Simplifies what passes between a query and the streaming subqueries in its FROM
 *	  clause, before they are compiled apart.
 *
 * PostgreSQL computes no column that is not used and no group that a condition
 * excludes, and hands rows on in the order in which a subquery sorted them.
 * Queries rely on all three.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"

#include "compat/compat.h"
#include "plan/choices.h"
#include "plan/equality.h"
#include "plan/plan.h"
#include "plan/prepare/fallibility.h"
#include "plan/prepare/order.h"
#include "plan/prepare/postpone.h"
#include "plan/prepare/prepare.h"
#include "plan/prepare/whole_rows.h"
#include "plan/tags.h"
#include "querytree/querytree.h"

static bool simplify_walker(Node *node, List *unordered);
static void drop_outputs_of_exists(Query *subquery);
static bool is_open(const RangeTblEntry *rte);
static void drop_unused_outputs(Query *query, Index varno);
static void push_conditions(Query *query, Index varno);
static bool refers_outward(Node *node, void *context);
static bool concerns_keys_only(Node *condition);
static void filter_before_grouping(Query *query);

/* Drops unused columns, pushes conditions down and spells out orders, at all levels, in place. */
void
simplify_subqueries(Query *query)
{
	simplify_walker((Node *) query, list_make1(query));
	postpone_outputs(query);
	push_down_conditions(query);
}

/*
 * A tree walker that simplifies each streaming query.  Nothing uses the order of the
 * "unordered".
 */
static bool
simplify_walker(Node *node, List *unordered)
{
	Query *query = (Query *) node;
	bool order_is_used = !list_member_ptr(unordered, query);
	Bitmapset *varnos;
	int varno = -1;

	if (node != NULL && IsA(node, SubLink) && ((SubLink *) node)->subLinkType == EXISTS_SUBLINK)
		drop_outputs_of_exists((Query *) ((SubLink *) node)->subselect);
	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, simplify_walker, unordered);
	if (!is_streaming(node))
		return false;
	check_stack_depth();
	if (query->setOperations != NULL)
		return query_tree_walker(query, simplify_walker, unordered_subqueries(query, false), 0);

	expand_whole_rows(query);
	filter_before_grouping(query);
	varnos = item_varnos((Node *) query->jointree);
	while ((varno = bms_next_member(varnos, varno)) >= 0)
	{
		if (!is_open(rt_fetch(varno, query->rtable)))
			continue;
		drop_unused_outputs(query, varno);
		if (bms_is_member(varno, inner_joined_varnos((Node *) query->jointree)))
			push_conditions(query, varno);
	}
	query_tree_walker(query, simplify_walker, unordered_subqueries(query, order_is_used), 0);
	query_spell_out_order(query, order_is_used);
	return false;
}

/*
 * Drops a select list that can fail from the subquery of EXISTS, with its DISTINCT, GROUP BY,
 * ORDER BY and LIMIT, if those cannot change whether it has a row.  PostgreSQL ignores them too.
 */
static void
drop_outputs_of_exists(Query *subquery)
{
	const Const *limit;

	if (!is_streaming((Node *) subquery) || is_streaming((Node *) subquery->targetList) ||
		!can_fail((Node *) subquery->targetList))
		return;
	if (subquery->setOperations != NULL || subquery->hasAggs || subquery->groupingSets != NIL ||
		subquery->havingQual != NULL || subquery->hasWindowFuncs || subquery->hasTargetSRFs ||
		subquery->limitOffset != NULL)
		return;
	limit = (const Const *) eval_const_expressions(NULL, subquery->limitCount);
	if (limit == NULL ||
		(IsA(limit, Const) && (limit->constisnull || DatumGetInt64(limit->constvalue) > 0)))
		query_set_outputs(subquery, NIL);
}

/* Whether an entry is a streaming subquery whose rows do not depend on each other's columns. */
static bool
is_open(const RangeTblEntry *rte)
{
	const Query *subquery = rte->subquery;

	return rte->rtekind == RTE_SUBQUERY && is_streaming((Node *) subquery) &&
		   query_shared_id(subquery) == 0 && subquery->setOperations == NULL &&
		   subquery->distinctClause == NIL && subquery->limitCount == NULL &&
		   subquery->limitOffset == NULL && !subquery->hasWindowFuncs && !subquery->hasTargetSRFs;
}

/* Makes NULL of those columns of a subquery that nothing refers to. */
static void
drop_unused_outputs(Query *query, Index varno)
{
	Bitmapset *used = NULL;
	ListCell *cell;

	foreach(cell, pull_vars_of_level((Node *) query, 0))
	{
		if (lfirst_node(Var, cell)->varno == varno)
			used = bms_add_member(used, lfirst_node(Var, cell)->varattno);
	}
	if (bms_is_member(InvalidAttrNumber, used))
		return;
	foreach(cell, rt_fetch(varno, query->rtable)->subquery->targetList)
	{
		TargetEntry *entry = lfirst(cell);

		if (!bms_is_member(entry->resno, used) && entry->ressortgroupref == 0 &&
			!IsA(entry->expr, Var) && !plan_contains_volatile((Node *) entry->expr))
			entry->expr = null_like((Node *) entry->expr);
	}
}

/* Copies the conditions on a grouped subquery's columns into its HAVING clause. */
static void
push_conditions(Query *query, Index varno)
{
	RangeTblEntry *rte = rt_fetch(varno, query->rtable);
	Query *subquery = rte->subquery;
	ListCell *cell;

	if (rte->security_barrier || subquery->groupClause == NIL || subquery->groupingSets != NIL)
		return;
	foreach(cell, conjuncts(query->jointree->quals))
	{
		Query holder = {.type = T_Query, .rtable = query->rtable, .havingQual = lfirst(cell)};
		Node *condition;

		if (!bms_equal(referenced_varnos(lfirst(cell)), bms_make_singleton((int) varno)) ||
			checkExprHasSubLink(lfirst(cell)) || refers_outward(lfirst(cell), NULL))
			continue;
		condition = query_substitute(&holder, varno, query_outputs(subquery))->havingQual;
		if (concerns_keys_only(condition))
			subquery->havingQual = make_and_qual(subquery->havingQual, condition);
	}
}

/* Whether an expression without subqueries refers to an outer query, at any level. */
static bool
refers_outward(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var) && ((Var *) node)->varlevelsup > 0)
		return true;
	return expression_tree_walker(node, refers_outward, context);
}

/* Whether a condition on groups could as well be asked of their rows. */
static bool
concerns_keys_only(Node *condition)
{
	return !contain_aggs_of_level(condition, 0) && !checkExprHasSubLink(condition) &&
		   own_call_of(condition, OWN_WINDOW_CLOSES) == NULL &&
		   repeatability(condition) == REPEATABLE_ALWAYS;
}

/* Moves the conditions that concern only keys from HAVING to WHERE. */
static void
filter_before_grouping(Query *query)
{
	List *remaining = NIL;
	ListCell *cell;

	if (query->groupClause == NIL || query->groupingSets != NIL || query->hasTargetSRFs)
		return;
	foreach(cell, conjuncts(query->havingQual))
	{
		if (concerns_keys_only(lfirst(cell)) && !condition_splits_groups(query, lfirst(cell)))
			query_add_condition(query, lfirst(cell));
		else
			remaining = lappend(remaining, lfirst(cell));
	}
	query->havingQual = conjunction(remaining);
}
