/*
 * order.c
 *	  Spells out the orders that PostgreSQL keeps although no clause states them.
 *
 * The executor hands rows on in the order in which a subquery or a window sorted them,
 * and queries rely on that.  A stream's rows have no order, so each aggregate, window,
 * LIMIT and DISTINCT ON is given the sort keys that it would have benefited from.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "parser/parse_clause.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"

#include "compat/compat.h"
#include "plan/choices.h"
#include "plan/prepare/order.h"
#include "plan/prepare/prepare.h"
#include "plan/stages/stages.h"
#include "querytree/querytree.h"

/* The "refname" of a window whose ORDER BY is only the order of its input.  No name is empty. */
#define INPUT_ORDER_MARK ""

static List *canonical_keys(List *clauses, List *target_list);
static void inherit_order(Query *query);
static void inherit_in_window(Query *query, Index varno, WindowClause *window);
static List *order_of(Query *query, Index varno, List **target_list);
static bool minds_peers(Node *node, Index *winref);
static void follow_row_number(Query *query);
static bool has_limit(const Query *query);

/* Spells out the orders of one query level, in place, once its subqueries are simplified. */
void
query_spell_out_order(Query *query, bool order_is_used)
{
	if (!plan_follows_choice(CHOICE_INDEPENDENT_TIES))
	{
		query->sortClause = canonical_keys(query->sortClause, query->targetList);
		if (query->hasDistinctOn)
			query->distinctClause = canonical_keys(query->distinctClause, query->targetList);
	}
	inherit_order(query);
	if (plan_follows_choice(CHOICE_INDEPENDENT_TIES) ||
		query->limitOption == LIMIT_OPTION_WITH_TIES)
		return;

	if (has_limit(query) || query->hasDistinctOn)
		follow_row_number(query);
	if ((has_limit(query) || (query->sortClause != NIL && order_is_used)) &&
		expands_after_sorting(query))
		*query = *sort_by_expansion(query);
}

/* The subqueries in a query's FROM clause whose order is of no use to it, or to those above. */
List *
unordered_subqueries(const Query *query, bool order_is_used)
{
	List *subqueries = NIL;
	ListCell *cell;

	if (list_length(query->jointree->fromlist) == 1 &&
		(order_is_used || query->hasAggs || query->hasWindowFuncs || query->hasDistinctOn ||
		 has_limit(query)))
		return NIL;
	foreach(cell, query->rtable)
		subqueries = lappend(subqueries, lfirst_node(RangeTblEntry, cell)->subquery);
	return subqueries;
}

/* Whether a window's ORDER BY says only how its rows come, so that all are still peers. */
bool
window_has_input_order(const WindowClause *window)
{
	return window->refname != NULL && strcmp(window->refname, INPUT_ORDER_MARK) == 0;
}

/* Whether two lists of SortGroupClauses sort by the same expressions in the same way. */
bool
same_sort_keys(List *a, List *b, List *target_list)
{
	ListCell *first;
	ListCell *second;

	forboth(first, a, second, b)
	{
		SortGroupClause *one = lfirst(first);
		SortGroupClause *other = lfirst(second);

		if (one->sortop != other->sortop || one->nulls_first != other->nulls_first ||
			!equal(get_sortgroupclause_expr(one, target_list),
				   get_sortgroupclause_expr(other, target_list)))
			return false;
	}
	return list_length(a) == list_length(b);
}

/*
 * Sort keys as they come back from a dump, which names their expressions and not their
 * columns: each refers to the first column with its expression, and none is repeated.
 * A restored stream must get the plan that its state was built for.
 */
static List *
canonical_keys(List *clauses, List *target_list)
{
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, clauses)
	{
		SortGroupClause *key = copyObject(lfirst_node(SortGroupClause, cell));
		TargetEntry *entry = get_sortgroupclause_tle(key, target_list);

		if (!plan_contains_volatile((Node *) entry->expr))
			entry = tlist_member(entry->expr, target_list);
		key->tleSortGroupRef = assignSortGroupRef(entry, target_list);
		if (!targetIsInSortList(entry, key->sortop, keys))
			keys = lappend(keys, key);
	}
	return keys;
}

/* If a query reads just a sorted subquery, gives that order to its parts that state none. */
static void
inherit_order(Query *query)
{
	Node *item =
		list_length(query->jointree->fromlist) == 1 ? linitial(query->jointree->fromlist) : NULL;
	Index varno = item != NULL && IsA(item, RangeTblRef) ? ((RangeTblRef *) item)->rtindex : 0;
	Query *subquery = varno != 0 ? rt_fetch(varno, query->rtable)->subquery : NULL;
	bool is_independent = plan_follows_choice(CHOICE_INDEPENDENT_TIES);
	bool is_resorted = false;
	ListCell *cell;

	if (subquery == NULL || subquery->sortClause == NIL || !is_streaming((Node *) subquery))
		return;

	foreach(cell, aggregates_in((Node *) list_make2(query->targetList, query->havingQual)))
	{
		Aggref *call = lfirst(cell);

		if (call->agglevelsup == 0 && call->aggkind == AGGKIND_NORMAL && call->aggorder == NIL &&
			call->aggdistinct == NIL && call->args != NIL && !aggregate_can_fold(call))
			call->aggorder = order_of(query, varno, &call->args);
	}
	if (is_grouped(query))
		return;

	foreach(cell, query->windowClause)
	{
		WindowClause *window = lfirst(cell);

		is_resorted |=
			is_independent || window->partitionClause != NIL || window->orderClause != NIL;
		if (window->orderClause == NIL)
			inherit_in_window(query, varno, window);
	}
	if (is_resorted)
		return;

	if (query->sortClause == NIL && query->distinctClause == NIL)
	{
		query->sortClause = order_of(query, varno, &query->targetList);

		/*
		 * Rows that tie can differ in their windows' results.
		 * LIMIT takes those that came first.
		 */
		if (query->hasWindowFuncs && has_limit(query))
		{
			Index winref = linitial_node(WindowClause, query->windowClause)->winref;

			query->sortClause =
				lappend(query->sortClause,
						grouping_clause(query, (Expr *) ranking_call(F_ROW_NUMBER, winref)));
		}
	}
	else if (query->hasDistinctOn && !is_independent &&
			 query->limitOption != LIMIT_OPTION_WITH_TIES &&
			 list_length(query->sortClause) <= list_length(query->distinctClause))
		query->sortClause = list_concat(copyObject(query->distinctClause),
										order_of(query, varno, &query->targetList));
}

/* Gives a window without ORDER BY the order of a subquery.  All its rows must remain peers. */
static void
inherit_in_window(Query *query, Index varno, WindowClause *window)
{
	if (minds_peers((Node *) query->targetList, &window->winref) ||
		(window->frameOptions & (FRAMEOPTION_EXCLUDE_GROUP | FRAMEOPTION_EXCLUDE_TIES)) != 0)
	{
		if (plan_follows_choice(CHOICE_INDEPENDENT_TIES))
			return;
		window->refname = INPUT_ORDER_MARK;
	}
	else if ((window->frameOptions & FRAMEOPTION_ROWS) == 0)
		window->frameOptions = (window->frameOptions & FRAMEOPTION_EXCLUSION) |
							   FRAMEOPTION_NONDEFAULT | FRAMEOPTION_ROWS | FRAMEOPTION_BETWEEN |
							   FRAMEOPTION_START_UNBOUNDED_PRECEDING |
							   FRAMEOPTION_END_UNBOUNDED_FOLLOWING;
	window->orderClause = order_of(query, varno, &query->targetList);
}

/* A subquery's ORDER BY, in terms of junk that is added to a list of the query's. */
static List *
order_of(Query *query, Index varno, List **target_list)
{
	Query *subquery = rt_fetch(varno, query->rtable)->subquery;
	List *order = copyObject(subquery->sortClause);
	ListCell *cell;

	foreach(cell, order)
		get_sortgroupclause_tle(lfirst(cell), subquery->targetList)->resjunk = false;
	foreach(cell, order)
	{
		Node *key = get_sortgroupclause_expr(lfirst(cell), subquery->targetList);
		List *outputs = query_outputs(subquery);

		lfirst_node(SortGroupClause, cell)->tleSortGroupRef = add_junk_column(
			target_list, (Expr *) column_like(varno, position_in(&outputs, key), key));
	}
	return order;
}

/* Whether a window's functions in an expression depend on which rows are peers. */
static bool
minds_peers(Node *node, Index *winref)
{
	WindowFunc *call = (WindowFunc *) node;

	if (node == NULL)
		return false;
	if (!IsA(node, WindowFunc))
		return expression_tree_walker(node, minds_peers, winref);
	return call->winref == *winref &&
		   (call->winfnoid >= FirstNormalObjectId
				? !call->winagg
				: strstr(get_func_name(call->winfnoid), "rank") != NULL ||
					  call->winfnoid == F_CUME_DIST_);
}

/*
 * If a query selects row_number() over a window that is sorted as its ORDER BY asks, sorts
 * ties by that number.  Then LIMIT 3 gives the rows numbered 1 to 3, as in PostgreSQL.
 */
static void
follow_row_number(Query *query)
{
	ListCell *cell;

	if (query->distinctClause != NIL && !query->hasDistinctOn)
		return;
	foreach(cell, query_outputs(query))
	{
		WindowFunc *call = lfirst(cell);
		const WindowClause *window;
		List *keys;

		if (!IsA(call, WindowFunc) || call->winfnoid != F_ROW_NUMBER)
			continue;
		window = list_nth(query->windowClause, (int) call->winref - 1);
		keys = list_concat_copy(window->partitionClause, window->orderClause);
		if (same_sort_keys(query->sortClause,
						   list_truncate(list_copy(keys), list_length(query->sortClause)),
						   query->targetList))
		{
			query->sortClause =
				lappend(copyObject(keys), grouping_clause(query, (Expr *) copyObject(call)));
			return;
		}
	}
}

/* Whether a query has LIMIT or OFFSET. */
static bool
has_limit(const Query *query)
{
	return query->limitCount != NULL || query->limitOffset != NULL;
}
