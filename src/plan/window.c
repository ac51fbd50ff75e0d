/*
 * window.c
 *	  Compiles window functions.
 *
 * The query without them yields all that they and the select list need.  Each
 * window then gets a stage that passes its input on with the window's results
 * added: one that works near the changes if it can, else one that recomputes.
 * Windows that differ only in their frames share a stage, since PostgreSQL
 * promises that they see peers in the same order.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"

#include "compat/compat.h"
#include "plan/choices.h"
#include "plan/equality.h"
#include "plan/planner.h"
#include "plan/prepare/fallibility.h"
#include "plan/prepare/order.h"
#include "plan/stages/recompute.h"
#include "plan/stages/stages.h"
#include "querytree/querytree.h"
#include "util/refusal.h"

typedef struct Windowing
{
	List *grouped; /* the query's GROUP BY expressions, and its windows' keys that return sets */
	List *inputs;  /* the columns of the query without windows */
	List *calls;   /* window functions; once all inputs are known, in the order of their columns */
	int depth;
} Windowing;

static List *window_sets(const Query *query, List *calls, RankLimit limit);
static int find_set(List *sets, const WindowClause *window, List *target_list);
static List *calls_over(List *calls, List *windows);
static Query *add_stage(Planner *planner, Windowing *windowing, const Query *query, List *windows,
						List *blocks, RankLimit limit);
static void add_window(RecomputeStage *stage, Windowing *windowing, const Query *query,
					   const WindowClause *original);
static bool keep_input_order(Query *query);
static Node *constant_offset(Node *offset);
static Node *refer_to_windows(Node *node, Windowing *windowing);
static Expr *input_column(Windowing *windowing, Node *expr);
static List *input_columns(Windowing *windowing, List *clauses, List *target_list);
static WindowFunc *call_over_inputs(Windowing *windowing, const WindowFunc *call, Index winref);
static Query *without_windows(Query *query, List *outputs);
static void copy_sort_keys(Query *query, List *clauses, List *columns);

/* The blocks of a query with window functions.  The query is consumed. */
List *
compile_windows(Planner *planner, Query *query, RankLimit limit)
{
	Windowing windowing = {.grouped =
							   get_sortgrouplist_exprs(query->groupClause, query->targetList)};
	List *calls = NIL;
	List *sets;
	List *blocks;
	Query *result;
	ListCell *set;
	ListCell *window;
	ListCell *cell;

	foreach(window, query->windowClause)
	{
		WindowClause *clause = lfirst(window);

		foreach(cell, get_sortgrouplist_exprs(
						  list_concat_copy(clause->partitionClause, clause->orderClause),
						  query->targetList))
		{
			if (expression_returns_set(lfirst(cell)))
				windowing.grouped = lappend(windowing.grouped, lfirst(cell));
		}
	}
	(void) refer_to_windows((Node *) query_outputs(query), &windowing);
	sets = window_sets(query, windowing.calls, limit);

	/* If the limit is of no use, share the rows with other references, and so the order of ties. */
	if (limit.call != NULL && !plan_follows_choice(CHOICE_INDEPENDENT_TIES) &&
		!(list_member(calls_over(windowing.calls, llast(sets)), limit.call) &&
		  ranks_alike(calls_over(windowing.calls, llast(sets)), limit.call)))
		return compile_query(planner, query);

	foreach(set, sets)
	{
		const WindowClause *clause = linitial(lfirst(set));

		foreach(cell, calls_over(windowing.calls, lfirst(set)))
		{
			calls = lappend(calls, lfirst(cell));
			call_over_inputs(&windowing, lfirst(cell), 0);
			input_columns(&windowing, clause->partitionClause, query->targetList);
			input_columns(&windowing, clause->orderClause, query->targetList);
		}
	}
	windowing.calls = calls;

	blocks = compile_query(planner, without_windows(copyObject(query), windowing.inputs));
	foreach(set, sets)
		blocks = list_make1(add_stage(planner, &windowing, query, lfirst(set), blocks, limit));
	if (!plan_follows_choice(CHOICE_INDEPENDENT_TIES))
		align_row_numbers(planner->plan);

	result =
		query_select_from(list_length(blocks) == 1 ? linitial(blocks)
												   : block_over(collect_blocks(planner, blocks),
																list_length(windowing.inputs)));
	query_set_outputs(result, (List *) refer_to_windows((Node *) query_outputs(query), &windowing));
	return compile_select(planner, result);
}

/*
 * The windows that these calls use, as a list for each stage.  Only the last stage can
 * drop rows, so those with a ranking come last.  That must not depend on the limit: a
 * stage's input columns decide how it breaks ties, and a CTE's uses may differ in limit.
 */
static List *
window_sets(const Query *query, List *calls, RankLimit limit)
{
	bool is_independent = plan_follows_choice(CHOICE_INDEPENDENT_TIES);
	List *sets = NIL;
	List *first = NIL;
	List *last = NIL;
	ListCell *set;
	ListCell *cell;

	foreach(cell, query->windowClause)
	{
		WindowClause *window = lfirst(cell);
		int position = is_independent ? -1 : find_set(sets, window, query->targetList);

		if (calls_over(calls, list_make1(window)) == NIL)
			continue;
		if (position < 0)
			sets = lappend(sets, list_make1(window));
		else
			lfirst(list_nth_cell(sets, position)) = lappend(list_nth(sets, position), window);
	}

	foreach(set, sets)
	{
		bool ranks = false;

		foreach(cell, calls_over(calls, lfirst(set)))
			ranks |=
				is_independent ? equal(lfirst(cell), limit.call) : is_ranking_call(lfirst(cell));
		if (ranks)
			last = lcons(lfirst(set), last);
		else
			first = lcons(lfirst(set), first);
	}
	return list_concat(first, last);
}

/* The position, from 0, of the set whose windows partition and sort as this one does; or -1. */
static int
find_set(List *sets, const WindowClause *window, List *target_list)
{
	ListCell *cell;

	foreach(cell, sets)
	{
		const WindowClause *other = linitial(lfirst(cell));

		if (same_sort_keys(window->partitionClause, other->partitionClause, target_list) &&
			same_sort_keys(window->orderClause, other->orderClause, target_list))
			return foreach_current_index(cell);
	}
	return -1;
}

/* Those of the calls that are over one of these windows, in the order of the windows. */
static List *
calls_over(List *calls, List *windows)
{
	List *found = NIL;
	ListCell *window;
	ListCell *cell;

	foreach(window, windows)
	{
		foreach(cell, calls)
		{
			if (lfirst_node(WindowFunc, cell)->winref == lfirst_node(WindowClause, window)->winref)
				found = lappend(found, lfirst(cell));
		}
	}
	return found;
}

/* Adds the stage for a set of a query's windows, and returns the block that reads it. */
static Query *
add_stage(Planner *planner, Windowing *windowing, const Query *query, List *windows, List *blocks,
		  RankLimit limit)
{
	RecomputeStage *stage = recompute_begin(planner, query_outputs(linitial(blocks)));
	RankLimit own_limit = {.count = limit.count};
	Query *result = NULL;
	ListCell *cell;

	foreach(cell, windows)
	{
		const WindowClause *window = lfirst(cell);

		add_window(stage, windowing, query, window);
		if (limit.call != NULL && limit.call->winref == window->winref)
			own_limit.call =
				call_over_inputs(windowing, limit.call, foreach_current_index(cell) + 1);
	}

	/* The stage finds rows by default equality; the query itself tells custom keys apart. */
	foreach(cell, linitial_node(WindowClause, stage->query->windowClause)->partitionClause)
	{
		Node *column = get_sortgroupclause_expr(lfirst(cell), stage->query->targetList);

		if (!has_custom_equality(lfirst(cell), stage->query->targetList))
			stage->input_key =
				list_append_unique_int(stage->input_key, castNode(Var, column)->varattno);
	}
	stage->output_key = stage->input_key;

	if (!keep_input_order(stage->query))
		result =
			bounded_window_try(planner, stage, blocks, own_limit.call != NULL ? &own_limit : NULL);
	return result != NULL ? result : recompute_add(planner, stage, blocks, false);
}

/* Adds one window of a query, with its calls, to the query of a stage. */
static void
add_window(RecomputeStage *stage, Windowing *windowing, const Query *query,
		   const WindowClause *original)
{
	WindowClause *window = copyObject(unconstify(WindowClause *, original));
	List *calls = calls_over(windowing->calls, list_make1(window));
	ListCell *cell;

	stage->query->windowClause = lappend(stage->query->windowClause, window);
	stage->query->hasWindowFuncs = true;
	window->winref = list_length(stage->query->windowClause);
	foreach(cell, calls)
		query_add_output(stage->query,
						 (Expr *) call_over_inputs(windowing, lfirst(cell), window->winref));

	copy_sort_keys(stage->query, window->orderClause,
				   input_columns(windowing, window->orderClause, query->targetList));
	copy_sort_keys(stage->query, window->partitionClause,
				   input_columns(windowing, window->partitionClause, query->targetList));
	window->startOffset = constant_offset(window->startOffset);
	window->endOffset = constant_offset(window->endOffset);
}

/*
 * Takes the order off those windows of a stage's query in which it only is that of the
 * input, and returns whether there were any.  A further window keeps that order.
 * PostgreSQL sorts for it first, and then has no reason to sort again.
 */
static bool
keep_input_order(Query *query)
{
	WindowClause *sorter = makeNode(WindowClause);
	ListCell *cell;

	foreach(cell, query->windowClause)
	{
		WindowClause *window = lfirst(cell);

		if (!window_has_input_order(window))
			continue;
		sorter->partitionClause = copyObject(window->partitionClause);
		sorter->orderClause = window->orderClause;
		window->orderClause = NIL;
	}
	if (sorter->orderClause == NIL)
		return false;

	query->windowClause = lappend(query->windowClause, sorter);
	sorter->winref = list_length(query->windowClause);
	sorter->frameOptions = FRAMEOPTION_DEFAULTS;
	add_junk_column(&query->targetList, (Expr *) ranking_call(F_ROW_NUMBER, sorter->winref));
	return true;
}

/* The value of a frame's offset, which may be NULL. */
static Node *
constant_offset(Node *offset)
{
	offset = eval_const_expressions(NULL, offset);
	if (offset != NULL && !IsA(offset, Const))
		refuse_construct("a frame offset that is not a constant",
						 "Write the number of rows, or the range, as a constant.");
	return offset;
}

/* A mutator that replaces window functions, and all that is computed before them, by columns. */
static Node *
refer_to_windows(Node *node, Windowing *windowing)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, WindowFunc) && windowing->depth == 0)
		return (Node *) column_like(
			1, list_length(windowing->inputs) + position_in(&windowing->calls, node), node);

	if (belongs_to_level(node, windowing->depth) ||
		(windowing->depth == 0 && list_member(windowing->grouped, node)))
	{
		Var *column;

		node = copyObject(node);
		IncrementVarSublevelsUp(node, -windowing->depth, windowing->depth);
		column = (Var *) input_column(windowing, node);
		column->varlevelsup = windowing->depth;
		return (Node *) column;
	}
	if (IsA(node, Query))
	{
		windowing->depth++;
		node = (Node *) query_tree_mutator((Query *) node, refer_to_windows, windowing, 0);
		windowing->depth--;
		return node;
	}
	return expression_tree_mutator(node, refer_to_windows, windowing);
}

/* The input column for an expression, which is added if need be. */
static Expr *
input_column(Windowing *windowing, Node *expr)
{
	return (Expr *) column_like(1, position_in(&windowing->inputs, expr), expr);
}

/* The input columns for a PARTITION BY or ORDER BY. */
static List *
input_columns(Windowing *windowing, List *clauses, List *target_list)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, get_sortgrouplist_exprs(clauses, target_list))
		columns = lappend(columns, input_column(windowing, lfirst(cell)));
	return columns;
}

/* A window function with input columns as its arguments and filter. */
static WindowFunc *
call_over_inputs(Windowing *windowing, const WindowFunc *call, Index winref)
{
	WindowFunc *copy = copyObject(unconstify(WindowFunc *, call));
	ListCell *cell;

	foreach(cell, copy->args)
	{
		Expr **argument = IsA(lfirst(cell), NamedArgExpr) ? &((NamedArgExpr *) lfirst(cell))->arg
														  : (Expr **) &lfirst(cell);

		if (!IsA(*argument, Const))
			*argument = input_column(
				windowing, (Node *) (can_fail((Node *) *argument) &&
											 !plan_contains_volatile((Node *) call->aggfilter)
										 ? filtered_expr(*argument, call->aggfilter)
										 : *argument));
	}
	copy->winref = winref;
	if (copy->aggfilter != NULL)
		copy->aggfilter = input_column(windowing, (Node *) copy->aggfilter);
	return copy;
}

/* The query with other columns and no windows, but grouped as before. */
static Query *
without_windows(Query *query, List *outputs)
{
	Query original = *query;
	ListCell *cell;

	query_set_outputs(query, outputs);
	query->hasAggs = original.hasAggs;
	query->groupClause = original.groupClause;
	query->groupingSets = original.groupingSets;
	query->havingQual = original.havingQual;
	foreach(cell, original.groupClause)
	{
		TargetEntry *entry = copyObject(get_sortgroupclause_tle(lfirst(cell), original.targetList));

		entry->resjunk = true;
		query->targetList = lappend(query->targetList, entry);
	}
	return query;
}

/* Makes sort clauses refer to these columns of a query, keeping their operators. */
static void
copy_sort_keys(Query *query, List *clauses, List *columns)
{
	ListCell *clause;
	ListCell *column;

	forboth(clause, clauses, column, columns)
	{
		TargetEntry *entry = list_nth(query->targetList, lfirst_node(Var, column)->varattno - 1);

		entry->ressortgroupref = entry->resno;
		lfirst_node(SortGroupClause, clause)->tleSortGroupRef = entry->ressortgroupref;
	}
}
