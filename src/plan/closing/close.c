/*
 * close.c
 *	  Builds the stage that holds an aggregate's groups until their window has closed.
 *
 * A query asks for it by "HAVING streamext.window_closes(window_end)".  The rest of HAVING, and
 * the select list, come after the stage, and so see each group once.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "compat/compat.h"
#include "functions/own.h"
#include "plan/closing/closing.h"
#include "plan/expiry.h"
#include "plan/stages/methods.h"
#include "plan/stages/stages.h"
#include "querytree/querytree.h"
#include "row/row_order.h"
#include "util/refusal.h"

static FuncExpr *take_mark(Node **having);
static const WatermarkStage *find_watermark(Planner *planner, Query *block, bool is_top);
static Stage *stage_read_by(Planner *planner, Query *block);
static StageExpiry close_plan_expiry(ExpiryPlan *expiry, const Stage *stage, TimeColumn output);
static void close_sign(const Stage *stage, StringInfo line);

const StageMethods close_stage_methods = {
	.name = "close",
	.cost = "the touched groups",
	.stores_own_output = false,
	.keeps_join_order = false,
	.may_round_differently = false,
	.finish = stage_finish_nothing,
	.operator_block = stage_no_block,
	.keeps_appending = stage_keeps_appending,
	.plan_expiry = close_plan_expiry,
	.trace_column = stage_trace_same_column,
	.unsearched_by_fill = stage_no_tables,
	.sign = close_sign,
};

/*
 * Given the block that reads an aggregate's groups, returns one that reads them as they close, and
 * takes the mark out of *having.  Without a mark, it returns the same block.
 */
Query *
close_windows(Planner *planner, Query *groups, List *key_names, Node **having)
{
	FuncExpr *mark = take_mark(having);
	CloseStage *stage;
	Collection *output;
	Var *end;

	if (mark == NULL)
		return groups;
	end = linitial(mark->args);
	if (!IsA(end, Var) || end->varlevelsup > 0 || end->varattno > list_length(key_names))
		refuse_construct("closing a group that spans several windows",
						 "Put window_start or window_end in every grouping set.");

	stage = palloc0(sizeof(CloseStage));
	stage->watermark = find_watermark(planner, groups, true);
	if (end->vartype != stage->watermark->type)
		refuse_construct("this use of streamext.window_closes()", "Write EMIT AFTER WINDOW CLOSE.");
	stage->key_names = key_names;
	stage->end_column = end->varattno;

	output = collection_create(planner, desc_of_exprs(query_outputs(groups)));
	output->append_only = true;
	stage->held = packed_table_create(planner, "groups of open windows", output->desc,
									  list_make1(order_key(ORDER_BY_VALUE, stage->end_column)));
	stage->held->is_freed_by_watermark = true;
	stage->stage.tables = list_make1(stage->held);

	/* An event of another window moves the watermark too. */
	planner->plan->is_timed = stage->stage.is_timed = true;
	planner->plan->closes = lappend(planner->plan->closes, stage);
	stage_add(planner, &stage->stage, STAGE_CLOSE, list_make1(groups), output);
	return block_over(output, output->desc->natts);
}

/* Removes the call of window_closes() from the conjuncts of a condition, and returns it or NULL. */
static FuncExpr *
take_mark(Node **having)
{
	List *conditions = conjuncts(*having);
	ListCell *cell;

	foreach(cell, conditions)
	{
		FuncExpr *mark = own_call_of(lfirst(cell), OWN_WINDOW_CLOSES);

		if (mark == NULL)
			continue;
		*having = conjunction(list_delete_cell(conditions, cell));
		return mark;
	}
	return NULL;
}

/*
 * The stage with the watermark that all rows of a block have passed.  Nothing else may change
 * those rows, or it could reopen a window.  Only the top stage, and any inner grouping of it, may
 * revise its output.
 */
static const WatermarkStage *
find_watermark(Planner *planner, Query *block, bool is_top)
{
	Stage *stage = stage_read_by(planner, block);
	const WatermarkStage *found = NULL;
	ListCell *cell;

	check_stack_depth();
	if (stage == NULL || !(is_top || stage->output->append_only || stage->kind == STAGE_AGGREGATE))
		refuse_construct("closing windows that depend on anything but their own events",
						 "Join or filter the events in a subquery under the window function, and "
						 "put other tables in table().");
	if (is_top || stage->kind == STAGE_AGGREGATE || stage->kind == STAGE_WATERMARK ||
		stage->kind == STAGE_CLOSED_SESSION)
	{
		foreach(cell, stage->tables)
			((StateTable *) lfirst(cell))->is_freed_by_watermark = true;
		if (stage->output->table != NULL)
			stage->output->table->is_freed_by_watermark = true;
	}
	if (stage->kind == STAGE_WATERMARK || stage->kind == STAGE_CLOSED_SESSION)
		return (const WatermarkStage *) stage;

	foreach(cell, stage->blocks)
	{
		const WatermarkStage *own = find_watermark(planner, lfirst(cell), false);

		if (found != NULL && own != found)
			refuse_construct("closing the windows of several window functions together",
							 "Apply one window function to the UNION ALL of the events.");
		found = own;
	}
	return found;
}

/* The stage whose output is a block's only input, or NULL. */
static Stage *
stage_read_by(Planner *planner, Query *block)
{
	const Collection *input;
	int varno;
	ListCell *cell;

	if (!bms_get_singleton_member(block_inputs(block), &varno))
		return NULL;
	input = input_collection(planner, rt_fetch(varno, block->rtable));
	foreach(cell, planner->plan->stages)
	{
		if (((Stage *) lfirst(cell))->output == input)
			return lfirst(cell);
	}
	return NULL;
}

/* Plans expiry.  A group is dropped before it closes only if the time is one of its keys. */
static StageExpiry
close_plan_expiry(ExpiryPlan *expiry, const Stage *stage, TimeColumn output)
{
	const CloseStage *close = (const CloseStage *) stage;

	if (output.column > list_length(close->key_names))
		return (StageExpiry){.output = output};
	expiry_add_table(expiry, close->held, output);
	return (StageExpiry){.input = output};
}

/* Appends to the signature the column with the window's end. */
static void
close_sign(const Stage *stage, StringInfo line)
{
	appendStringInfo(line, " end(%d)", ((const CloseStage *) stage)->end_column);
}
