/*
 * pushdown.c
 *	  Moves a query's conditions ahead of the subqueries in its FROM clause that can fail.
 *
 * PostgreSQL computes no group, partition or distinct row of a subquery that the outer WHERE clause
 * excludes, and calls no LATERAL subquery for an excluded row.  A condition that refers to a yet
 * outer query makes the subquery a correlated one, which is computed only on demand.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "utils/typcache.h"

#include "compat/compat.h"
#include "plan/choices.h"
#include "plan/equality.h"
#include "plan/prepare/fallibility.h"
#include "plan/prepare/postpone.h"
#include "plan/prepare/prepare.h"
#include "plan/tags.h"
#include "querytree/querytree.h"

static bool pushdown_walker(Node *node, void *context);
static void push_into(Query *subquery, Node *condition);
static bool keeps_rows_together(Query *subquery, Node *condition);
static bool is_key_in(List *clauses, Query *subquery, const Var *column);
static bool treats_equals_alike(Node *condition);
static Node *refer_to_output(Var *var, void *outputs);
static List *filter_preserved_sides(Query *query, Node *item, List *conditions);
static bool has_fallible_lateral(Query *query, Node *item);

/* Pushes conditions down, at all levels of a query, in place. */
void
push_down_conditions(Query *query)
{
	if (!plan_follows_choice(CHOICE_EAGER_EVALUATION))
		pushdown_walker((Node *) query, NULL);
}

/*
 * Whether an entry is a subquery that can fail in a stage, before its outer query sees a row, and
 * that can be restricted.  PostgreSQL too computes all rows of a recursion or a shared CTE.
 */
bool
evaluates_early(const RangeTblEntry *rte)
{
	Query *subquery = rte->subquery;
	ListCell *cell;

	check_stack_depth();
	if (rte->rtekind != RTE_SUBQUERY || query_shared_id(subquery) != 0 ||
		subquery->cteList != NIL || !is_streaming((Node *) subquery) || !needs_demand(subquery) ||
		must_keep_ties(rte))
		return false;
	if (!is_plain(subquery) || is_streaming((Node *) subquery->targetList) ||
		is_streaming((Node *) subquery->jointree) ||
		has_fallible_lateral(subquery, (Node *) subquery->jointree))
		return true;
	foreach(cell, subquery->rtable)
	{
		if (evaluates_early(lfirst(cell)))
			return true;
	}
	return false;
}

/* A tree walker that treats each streaming query before those within it. */
static bool
pushdown_walker(Node *node, void *context)
{
	Query *query = (Query *) node;
	List *conditions;
	ListCell *cell;

	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, pushdown_walker, context);
	if (!is_streaming(node))
		return false;
	check_stack_depth();

	conditions = conjuncts(query->jointree->quals);
	foreach(cell, conditions)
	{
		RangeTblEntry *rte;
		int varno;

		if (!bms_get_singleton_member(referenced_varnos(lfirst(cell)), &varno) ||
			checkExprHasSubLink(lfirst(cell)))
			continue;
		rte = rt_fetch(varno, query->rtable);
		if (!rte->security_barrier && evaluates_early(rte) &&
			bms_is_member(varno, inner_joined_varnos((Node *) query->jointree)))
			push_into(rte->subquery, lfirst(cell));
	}
	if (conditions != NIL && has_fallible_lateral(query, (Node *) query->jointree))
		query->jointree->quals =
			conjunction(filter_preserved_sides(query, (Node *) query->jointree, conditions));
	return query_tree_walker(query, pushdown_walker, context, 0);
}

/* Copies a condition on a subquery's columns into it, if that only removes whole result rows. */
static void
push_into(Query *subquery, Node *condition)
{
	ListCell *cell;

	check_stack_depth();
	if (!keeps_rows_together(subquery, condition))
		return;
	condition = copyObject(condition);
	IncrementVarSublevelsUp(condition, 1, 1);
	if (subquery->setOperations != NULL)
	{
		foreach(cell, subquery->rtable)
		{
			RangeTblEntry *rte = lfirst(cell);

			if (rte->rtekind == RTE_SUBQUERY && is_streaming((Node *) rte->subquery))
				push_into(rte->subquery, condition);
		}
		return;
	}
	condition = expression_replace_vars(condition, refer_to_output, query_outputs(subquery));
	if (!checkExprHasSubLink(condition) && !can_fail(condition) &&
		repeatability(condition) == REPEATABLE_ALWAYS)
		query_add_condition(subquery, condition);
}

/* Whether a condition on a subquery's columns is the same for all rows that bear on one result. */
static bool
keeps_rows_together(Query *subquery, Node *condition)
{
	ListCell *cell;
	ListCell *window;

	if (subquery->limitCount != NULL || subquery->limitOffset != NULL || subquery->hasTargetSRFs ||
		subquery->groupingSets != NIL || (!is_plain(subquery) && !treats_equals_alike(condition)))
		return false;
	foreach(cell, pull_vars_of_level(condition, 0))
	{
		const Var *column = lfirst(cell);
		Node *output;

		if (column->varattno == InvalidAttrNumber)
			return false;
		output = list_nth(query_outputs(subquery), column->varattno - 1);
		if (exprType(output) != column->vartype || exprCollation(output) != column->varcollid ||
			(is_grouped(subquery) && !is_key_in(subquery->groupClause, subquery, column)) ||
			(subquery->distinctClause != NIL &&
			 !is_key_in(subquery->distinctClause, subquery, column)))
			return false;
		foreach(window, subquery->windowClause)
		{
			if (!is_key_in(lfirst_node(WindowClause, window)->partitionClause, subquery, column))
				return false;
		}
	}
	return true;
}

/* Whether some clauses of a subquery group by one of its columns, with the default equality. */
static bool
is_key_in(List *clauses, Query *subquery, const Var *column)
{
	Node *output = list_nth(query_outputs(subquery), column->varattno - 1);
	ListCell *cell;

	foreach(cell, clauses)
	{
		if (equal(get_sortgroupclause_expr(lfirst(cell), subquery->targetList), output) &&
			!has_custom_equality(lfirst(cell), subquery->targetList))
			return true;
	}
	return false;
}

/* Whether a condition cannot tell equal values of its columns apart, such as 1.0 and 1.00. */
static bool
treats_equals_alike(Node *condition)
{
	const OpExpr *comparison = (OpExpr *) condition;
	List *columns = pull_vars_of_level(condition, 0);
	const Var *column = linitial(columns);

	if (ambiguous_columns(columns) == NIL)
		return true;
	return IsA(condition, OpExpr) && list_length(columns) == 1 &&
		   list_member_ptr(comparison->args, column) &&
		   comparison->inputcollid == column->varcollid &&
		   op_in_opfamily(comparison->opno,
						  lookup_type_cache(column->vartype, TYPECACHE_BTREE_OPFAMILY)->btree_opf);
}

/* A VarReplacer that puts a subquery's expression in place of its column. */
static Node *
refer_to_output(Var *var, void *outputs)
{
	return list_nth((List *) outputs, var->varattno - 1);
}

/*
 * Moves conditions to the left side of each LEFT JOIN in an item whose right side has a LATERAL
 * subquery that can fail.  Returns those that concern no such side.
 */
static List *
filter_preserved_sides(Query *query, Node *item, List *conditions)
{
	JoinExpr *join = (JoinExpr *) item;
	List *moved = NIL;
	ListCell *cell;

	check_stack_depth();
	if (IsA(item, FromExpr))
	{
		foreach(cell, ((FromExpr *) item)->fromlist)
			conditions = filter_preserved_sides(query, lfirst(cell), conditions);
	}
	if (!IsA(item, JoinExpr) || (join->jointype != JOIN_INNER && join->jointype != JOIN_LEFT))
		return conditions;

	conditions = filter_preserved_sides(query, join->larg, conditions);
	if (join->jointype == JOIN_INNER)
		return filter_preserved_sides(query, join->rarg, conditions);
	if (!has_fallible_lateral(query, join->rarg))
		return conditions;
	foreach(cell, conditions)
	{
		if (bms_is_subset(referenced_varnos(lfirst(cell)), item_varnos(join->larg)) &&
			!contain_vars_of_level(lfirst(cell), 1) && !plan_contains_volatile(lfirst(cell)))
			moved = lappend(moved, lfirst(cell));
	}
	if (moved != NIL)
		join->larg = (Node *) makeFromExpr(list_make1(join->larg), conjunction(moved));
	return list_difference_ptr(conditions, moved);
}

/* Whether a FROM item has a streaming LATERAL subquery that is to be computed on demand. */
static bool
has_fallible_lateral(Query *query, Node *item)
{
	Bitmapset *varnos = item_varnos(item);
	int varno = -1;

	while ((varno = bms_next_member(varnos, varno)) >= 0)
	{
		const RangeTblEntry *rte = rt_fetch(varno, query->rtable);

		if (rte->lateral && is_streaming((Node *) rte->subquery) && needs_demand(rte->subquery))
			return true;
	}
	return false;
}
