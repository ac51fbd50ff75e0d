/*
 * session_end.c
 *	  Takes a session's end out of the GROUP BY of a query that has a group for each session.
 *
 * The end moves whenever a row is appended.  As a key it would move all members to another group.
 * But the start tells the sessions of a partition apart just as well.  So the query is grouped by
 * that, only the last member carries the end, and the group shows max(window_end).
 *
 * This needs the last member to reach the session's one group: there must be no other key and no
 * filter on members.  With a closing condition, two sessions could start at the same time.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"

#include "compat/compat.h"
#include "functions/own.h"
#include "functions/session.h"
#include "plan/choices.h"
#include "plan/equality.h"
#include "plan/expiry.h"
#include "plan/planner.h"
#include "plan/rewrite/session_end.h"
#include "plan/stages/events.h"
#include "plan/stages/stages.h"
#include "plan/tags.h"
#include "querytree/querytree.h"
#include "row/row_key.h"

/* What a grouped query reads of session(), whose rows come through a chain of plain subqueries. */
typedef struct SessionColumns
{
	Query *cut;		 /* the last of those, which has the window functions */
	List *partition; /* its expressions */
	WindowFunc *start_call;
	WindowFunc *end_call;
	Var *start; /* columns of the grouped query's FROM item */
	Var *end;
} SessionColumns;

static bool find_columns(Query *query, SessionColumns *columns);
static bool find_calls(SessionColumns *columns);
static Index sole_subquery(const Query *query);
static Node *in_terms_of_cut(const SessionColumns *columns, const Query *query, Node *expr);
static bool keeps_whole_sessions(const SessionColumns *columns, const Query *query);
static bool varies_within_session(Node *node, SessionColumns *columns);
static bool groups_by_session(const SessionColumns *columns, const Query *query);
static bool end_is_aggregated(const SessionColumns *columns, const Query *query);
static bool has_grouping_call(Node *node, void *context);
static Node *end_as_aggregate(Var *var, void *end);
static void note_time_alias(Planner *planner, const SessionColumns *columns, Query *block);

/* The blocks of a grouped query, which is consumed, if it groups by a session's end; else NIL. */
List *
compile_session_groups(Planner *planner, Query *query)
{
	SessionColumns columns = {0};
	List *outputs = query_outputs(query);
	List *blocks;
	ListCell *cell;

	if (plan_follows_choice(CHOICE_SESSION_END_IN_EACH_ROW) || query->groupingSets != NIL ||
		query->hasSubLinks || !find_columns(query, &columns) ||
		!keeps_whole_sessions(&columns, query) || !groups_by_session(&columns, query) ||
		end_is_aggregated(&columns, query))
		return NIL;

	session_call_mark_last_only(columns.end_call);
	foreach(cell, query->groupClause)
	{
		Node *key = get_sortgroupclause_expr(lfirst(cell), query->targetList);

		if (equal(key, columns.start) || equal(key, columns.end))
			query->groupClause = foreach_delete_current(query->groupClause, cell);
	}

	/* The bounds are selected as two more columns, which shows where the aggregate has them. */
	query_add_output(query, (Expr *) columns.start);
	query_add_output(query, (Expr *) columns.end);
	query->targetList =
		(List *) expression_replace_vars((Node *) query->targetList, end_as_aggregate, columns.end);
	query->havingQual = expression_replace_vars(query->havingQual, end_as_aggregate, columns.end);
	query->hasAggs = true;
	query_group_by(query, list_make1(columns.start));

	blocks = compile_aggregate(planner, query);
	foreach(cell, blocks)
	{
		note_time_alias(planner, &columns, lfirst(cell));
		query_set_outputs(lfirst(cell),
						  list_truncate(query_outputs(lfirst(cell)), list_length(outputs)));
	}
	return blocks;
}

/* Whether a query reads only session(), by subqueries that pass columns on.  If so, notes those. */
static bool
find_columns(Query *query, SessionColumns *columns)
{
	ListCell *cell;

	for (columns->cut = query; !columns->cut->hasWindowFuncs;)
	{
		Index varno = sole_subquery(columns->cut);
		Query *subquery = varno != 0 ? rt_fetch(varno, columns->cut->rtable)->subquery : NULL;

		if (subquery == NULL || query_shared_id(subquery) != 0 || is_grouped(subquery) ||
			subquery->distinctClause != NIL || subquery->limitCount != NULL ||
			subquery->limitOffset != NULL || subquery->hasTargetSRFs ||
			(subquery->hasSubLinks && !subquery->hasWindowFuncs))
			return false;
		foreach(cell, query_outputs(subquery))
		{
			if (!subquery->hasWindowFuncs && !IsA(lfirst(cell), Var) && !IsA(lfirst(cell), Const))
				return false;
		}
		columns->cut = subquery;
	}
	if (!find_calls(columns))
		return false;

	foreach(cell, entry_columns(query, sole_subquery(query)))
	{
		Node *origin = in_terms_of_cut(columns, query, lfirst(cell));

		if (equal(origin, columns->start_call))
			columns->start = lfirst(cell);
		if (!equal(origin, columns->end_call))
			continue;
		if (columns->end != NULL)
			return false;
		columns->end = lfirst(cell);
	}
	return columns->start != NULL && columns->end != NULL;
}

/* Whether the window functions of a query are just the bounds of sessions without closers. */
static bool
find_calls(SessionColumns *columns)
{
	const Query *cut = columns->cut;
	ListCell *cell;

	foreach(cell, query_outputs(cut))
	{
		WindowFunc *call = lfirst(cell);
		Oid function = IsA(call, WindowFunc) ? call->winfnoid : InvalidOid;

		if (!contain_windowfuncs((Node *) call))
			continue;
		if (is_own_function(function, OWN_SESSION_START) && columns->start_call == NULL)
			columns->start_call = call;
		else if (is_own_function(function, OWN_SESSION_END) && columns->end_call == NULL)
			columns->end_call = call;
		else
			return false;
	}
	if (columns->start_call == NULL || columns->end_call == NULL ||
		list_length(cut->windowClause) != 1 ||
		!equal(columns->start_call->args, columns->end_call->args))
		return false;
	columns->partition = get_sortgrouplist_exprs(
		linitial_node(WindowClause, cut->windowClause)->partitionClause, cut->targetList);
	return !session_call_has_closers(columns->end_call);
}

/* The range table index of a query's only FROM item, if that is a subquery; else 0. */
static Index
sole_subquery(const Query *query)
{
	List *items = query->jointree->fromlist;
	Index varno;

	if (list_length(items) != 1 || !IsA(linitial(items), RangeTblRef))
		return 0;
	varno = linitial_node(RangeTblRef, items)->rtindex;
	return rt_fetch(varno, query->rtable)->rtekind == RTE_SUBQUERY ? varno : 0;
}

/* An expression of a query in the chain, with its columns replaced by what the cut selects. */
static Node *
in_terms_of_cut(const SessionColumns *columns, const Query *query, Node *expr)
{
	while (query != columns->cut)
	{
		Query holder = {.type = T_Query, .rtable = query->rtable, .havingQual = expr};
		Index varno = sole_subquery(query);

		query = rt_fetch(varno, query->rtable)->subquery;
		expr = query_substitute(&holder, varno, query_outputs(query))->havingQual;
	}
	return expr;
}

/* Whether each WHERE clause above the cut keeps either all members of a session or none. */
static bool
keeps_whole_sessions(const SessionColumns *columns, const Query *query)
{
	for (; query != columns->cut; query = rt_fetch(sole_subquery(query), query->rtable)->subquery)
	{
		Node *condition = in_terms_of_cut(columns, query, query->jointree->quals);

		if (plan_contains_mutable(query->jointree->quals) ||
			varies_within_session(condition, unconstify(SessionColumns *, columns)))
			return false;
	}
	return true;
}

/* A tree walker that finds what an expression of the cut reads, other than the session's start. */
static bool
varies_within_session(Node *node, SessionColumns *columns)
{
	if (node == NULL || equal(node, columns->start_call))
		return false;

	/* Equal keys such as 1.0 and 1.00 share a session, and a condition can tell them apart. */
	if (list_member(columns->partition, node) &&
		equality_is_image(exprType(node), exprTypmod(node), exprCollation(node)))
		return false;
	return IsA(node, Var) || IsA(node, WindowFunc) ||
		   expression_tree_walker(node, varies_within_session, columns);
}

/* Whether a query's keys are the partition's, the session's end, and perhaps its start. */
static bool
groups_by_session(const SessionColumns *columns, const Query *query)
{
	List *keys = NIL;
	bool has_end = false;
	ListCell *cell;

	foreach(cell, query->groupClause)
	{
		Node *key = get_sortgroupclause_expr(lfirst(cell), query->targetList);

		if (has_custom_equality(lfirst(cell), query->targetList))
			return false;
		if (equal(key, columns->end))
			has_end = true;
		else if (!equal(key, columns->start))
			keys = lappend(keys, in_terms_of_cut(columns, query, key));
	}
	return has_end && list_difference(keys, columns->partition) == NIL &&
		   list_difference(columns->partition, keys) == NIL;
}

/* Whether a query's aggregates could read the session's end, or it calls GROUPING(). */
static bool
end_is_aggregated(const SessionColumns *columns, const Query *query)
{
	Node *results = (Node *) list_make2(query->targetList, query->havingQual);
	ListCell *cell;

	foreach(cell, pull_vars_of_level((Node *) aggregates_in(results), 0))
	{
		AttrNumber column = lfirst_node(Var, cell)->varattno;

		if (column == InvalidAttrNumber || column == columns->end->varattno)
			return true;
	}
	return has_grouping_call(results, NULL);
}

/* A tree walker that finds GROUPING(). */
static bool
has_grouping_call(Node *node, void *context)
{
	return node != NULL &&
		   (IsA(node, GroupingFunc) || expression_tree_walker(node, has_grouping_call, context));
}

/* A VarReplacer that takes the greatest value of the column with the session's end. */
static Node *
end_as_aggregate(Var *var, void *end)
{
	Oid function = var->vartype == DATEOID		  ? F_MAX_DATE
				   : var->vartype == TIMESTAMPOID ? F_MAX_TIMESTAMP
												  : F_MAX_TIMESTAMPTZ;

	return equal(var, end) ? (Node *) aggregate_call(function, var->vartype, (Expr *) var) : NULL;
}

/* Lets the groups that a block reads expire by their end, which is its last column, as by a key. */
static void
note_time_alias(Planner *planner, const SessionColumns *columns, Query *block)
{
	List *outputs = query_outputs(block);
	Var *start = list_nth(outputs, list_length(outputs) - 2);
	Var *end = llast(outputs);
	SessionRule rule = session_call_rule(columns->end_call);

	if (!IsA(start, Var) || !IsA(end, Var) || start->varno != end->varno)
		return;
	input_collection(planner, rt_fetch(end->varno, block->rtable))->time_alias =
		(TimeAlias){.column = end->varattno,
					.key = start->varattno,
					.slack = period_at_most(rule.max_length) + period_at_most(rule.idle)};
}
