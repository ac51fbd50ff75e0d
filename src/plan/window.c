/*
 * window.c
 *	  Compiles window functions.
 *
 * The query without them yields all that they and the select list need.  Each
 * window then gets a stage that passes its input on with the window's results
 * added: one that works near the changes if it can, else one that recomputes.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "plan/internal.h"

typedef struct Windowing
{
	List *grouped; /* the query's GROUP BY expressions, and its windows' keys that return sets */
	List *inputs;  /* the columns of the query without windows */
	List *calls;   /* window functions; once all inputs are known, in the order of their columns */
	int depth;
} Windowing;

static List *add_window(Planner *planner, Windowing *windowing, const Query *query,
						WindowClause *clause, List *blocks, RankLimit limit);
static Node *constant_offset(Node *offset);
static Node *refer_to_windows(Node *node, Windowing *windowing);
static Expr *input_column(Windowing *windowing, Node *expr);
static List *input_columns(Windowing *windowing, List *clauses, List *target_list);
static WindowFunc *call_over_inputs(Windowing *windowing, const WindowFunc *call);
static Query *without_windows(Query *query, List *outputs);
static void copy_sort_keys(Query *query, List *clauses, List *columns);

/* The blocks of a query with window functions.  The query is consumed. */
List *
compile_windows(Planner *planner, Query *query, RankLimit limit)
{
	Windowing windowing = {.grouped =
							   get_sortgrouplist_exprs(query->groupClause, query->targetList)};
	List *windows = NIL;
	List *calls = NIL;
	List *blocks;
	Query *result;
	ListCell *window;
	ListCell *cell;

	/* A window that drops rows comes last. */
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
		windows = limit.call != NULL && limit.call->winref == clause->winref
					  ? lappend(windows, clause)
					  : lcons(clause, windows);
	}

	(void) refer_to_windows((Node *) query_outputs(query), &windowing);
	foreach(window, windows)
	{
		WindowClause *clause = lfirst(window);

		foreach(cell, windowing.calls)
		{
			if (lfirst_node(WindowFunc, cell)->winref != clause->winref)
				continue;
			calls = lappend(calls, lfirst(cell));
			call_over_inputs(&windowing, lfirst(cell));
			input_columns(&windowing, clause->partitionClause, query->targetList);
			input_columns(&windowing, clause->orderClause, query->targetList);
		}
	}
	windowing.calls = calls;

	blocks = compile_query(planner, without_windows(copyObject(query), windowing.inputs));
	foreach(window, windows)
		blocks = add_window(planner, &windowing, query,
							copyObject(lfirst_node(WindowClause, window)), blocks, limit);

	result =
		query_select_from(list_length(blocks) == 1 ? linitial(blocks)
												   : block_over(collect_blocks(planner, blocks),
																list_length(windowing.inputs)));
	query_set_outputs(result, (List *) refer_to_windows((Node *) query_outputs(query), &windowing));
	return compile_select(planner, result);
}

/* Adds the stage for one window of a query, if it is used, and returns the blocks that read it. */
static List *
add_window(Planner *planner, Windowing *windowing, const Query *query, WindowClause *clause,
		   List *blocks, RankLimit limit)
{
	bool is_limited = limit.call != NULL && limit.call->winref == clause->winref;
	RecomputeStage *stage = NULL;
	List *partition;
	Query *result;
	ListCell *cell;

	foreach(cell, windowing->calls)
	{
		if (lfirst_node(WindowFunc, cell)->winref != clause->winref)
			continue;
		if (stage == NULL)
			stage = recompute_begin(planner, query_outputs(linitial(blocks)));
		query_add_output(stage->query, (Expr *) call_over_inputs(windowing, lfirst(cell)));
	}
	if (stage == NULL)
		return blocks;

	partition = input_columns(windowing, clause->partitionClause, query->targetList);
	foreach(cell, partition)
		stage->input_key =
			list_append_unique_int(stage->input_key, lfirst_node(Var, cell)->varattno);
	stage->output_key = stage->input_key;
	copy_sort_keys(stage->query, clause->orderClause,
				   input_columns(windowing, clause->orderClause, query->targetList));
	copy_sort_keys(stage->query, clause->partitionClause, partition);
	clause->startOffset = constant_offset(clause->startOffset);
	clause->endOffset = constant_offset(clause->endOffset);
	clause->winref = 1;
	stage->query->windowClause = list_make1(clause);
	stage->query->hasWindowFuncs = true;

	if (is_limited)
		limit.call = call_over_inputs(windowing, limit.call);
	result = neighbors_try(planner, stage, blocks, is_limited ? &limit : NULL);
	return list_make1(result != NULL ? result : recompute_finish(planner, stage, blocks, false));
}

/* The value of a frame's offset, which may be NULL. */
static Node *
constant_offset(Node *offset)
{
	offset = eval_const_expressions(NULL, offset);
	if (offset != NULL && !IsA(offset, Const))
		refuse("a frame offset that is not a constant",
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
call_over_inputs(Windowing *windowing, const WindowFunc *call)
{
	WindowFunc *copy = copyObject(unconstify(WindowFunc *, call));
	ListCell *cell;

	foreach(cell, copy->args)
	{
		Expr **argument = IsA(lfirst(cell), NamedArgExpr) ? &((NamedArgExpr *) lfirst(cell))->arg
														  : (Expr **) &lfirst(cell);

		if (!IsA(*argument, Const))
			*argument = input_column(windowing, (Node *) *argument);
	}
	copy->winref = 1;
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
