/*
 * recompute.c
 *	  Builds the stage that has PostgreSQL evaluate touched groups or partitions
 *	  afresh.  It serves any aggregate and any window function.
 */
#include "postgres.h"

#include "compat/compat.h"
#include "functions/own.h"
#include "plan/expiry.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "plan/stages/methods.h"
#include "plan/stages/recompute.h"
#include "plan/stages/stages.h"
#include "plan/stages/window_call.h"
#include "plan/state.h"
#include "querytree/querytree.h"
#include "row/row_order.h"

static List *find_causes(Planner *planner, Query *query, List *blocks);
static bool is_maintainable(Aggref *call, bool is_over_events);
static Locator add_key_index(StateTable *table, List *key);
static void recompute_finish(Planner *planner, Stage *stage);
static const SelectBlock *recompute_operator_block(const Stage *stage);
static StageExpiry recompute_plan_expiry(ExpiryPlan *expiry, const Stage *stage, TimeColumn output);
static ColumnOrigin recompute_trace_column(const Stage *stage, int column,
										   const Bitmapset *filtered);
static int key_input_column(const RecomputeStage *stage, int output_column);
static List *recompute_unsearched_by_fill(const Stage *stage);
static void recompute_sign(const Stage *stage, StringInfo line);

const StageMethods recompute_stage_methods = {
	.name = "recompute",
	.cost = "the touched group or partition",
	.stores_own_output = false,
	.keeps_join_order = false,
	.may_round_differently = true,
	.finish = recompute_finish,
	.operator_block = recompute_operator_block,
	.keeps_appending = stage_may_retract,
	.plan_expiry = recompute_plan_expiry,
	.trace_column = recompute_trace_column,
	.unsearched_by_fill = recompute_unsearched_by_fill,
	.sign = recompute_sign,
};

/*
 * A new stage with input columns like these.  Its query selects them all; the
 * caller turns that into what is to be computed, and sets the keys.
 */
RecomputeStage *
recompute_begin(Planner *planner, List *inputs)
{
	RecomputeStage *stage = palloc0(sizeof(RecomputeStage));

	stage->stage.input_desc = desc_of_exprs(inputs);
	stage->rows = collection_create(planner, stage->stage.input_desc);
	stage->query = block_over(stage->rows, list_length(inputs));
	return stage;
}

/* Adds the stage, over these blocks, to the plan, and returns the block that reads it. */
Query *
recompute_add(Planner *planner, RecomputeStage *stage, List *blocks, bool one_row_per_key)
{
	List *order = NIL;
	Collection *output;
	ListCell *cell;

	blocks = make_blocks_retractable(planner, blocks);
	foreach(cell, stage->input_key)
		order = lappend(order, order_key(ORDER_BY_GROUP, lfirst_int(cell)));
	stage->input_table = packed_table_create(planner, "input rows", stage->rows->desc, order);
	stage->stage.tables = list_make1(stage->input_table);

	output = collection_create(planner, desc_of_exprs(query_outputs(stage->query)));
	if (one_row_per_key)
		collection_set_key(output,
						   (BlockKey){.known = true, .unique = true, .columns = stage->output_key});
	output->is_folded = one_row_per_key;
	store_collection(planner, output, "output rows");
	stage->output_locator = add_key_index(output->table, stage->output_key);

	stage->causes = find_causes(planner, stage->query, blocks);
	planner->plan->recomputations = lappend(planner->plan->recomputations, stage);
	stage_add(planner, &stage->stage, STAGE_RECOMPUTE, blocks, output);
	return block_over(output, output->desc->natts);
}

/* The functions of a stage's query that would each have to be recomputed even on their own. */
static List *
find_causes(Planner *planner, Query *query, List *blocks)
{
	bool is_over_events = true;
	List *causes = NIL;
	ListCell *cell;

	foreach(cell, blocks)
		is_over_events &= block_is_append_only(planner, lfirst(cell));
	foreach(cell, query_outputs(query))
	{
		Aggref *aggregate = lfirst(cell);
		WindowFunc *call = lfirst(cell);

		if (IsA(aggregate, Aggref) && !is_maintainable(aggregate, is_over_events))
			causes = list_append_unique_oid(causes, aggregate->aggfnoid);
		if (IsA(call, WindowFunc) &&
			window_call_create(call, list_nth(query->windowClause, (int) call->winref - 1)) == NULL)
			causes = list_append_unique_oid(causes, call->winfnoid);
	}
	return causes;
}

/* Whether an aggregate stage could compute a call.  some_value() is not one that a user wrote. */
static bool
is_maintainable(Aggref *call, bool is_over_events)
{
	return aggregate_can_fold(call) || percentile_call(call) != NULL || pick_call(call) != NULL ||
		   is_own_function(call->aggfnoid, OWN_SOME_VALUE) ||
		   (is_over_events && (is_arrival_aggregate(call) || transition_call(call) != NULL));
}

/* Gives a table a second way to find rows: all of one group or partition. */
static Locator
add_key_index(StateTable *table, List *key)
{
	Locator locator = locator_create(table->desc, key, true);

	if (locator.index != NULL)
		table->join_indexes = lappend(table->join_indexes, locator.index);
	return locator;
}

/* Finishes the block that evaluates the touched groups or partitions. */
static void
recompute_finish(Planner *planner, Stage *stage)
{
	RecomputeStage *recompute = (RecomputeStage *) stage;

	recompute->block = block_finish_unweighted(planner, recompute->query);
}

/* Returns the block that evaluates the touched groups or partitions. */
static const SelectBlock *
recompute_operator_block(const Stage *stage)
{
	return ((const RecomputeStage *) stage)->block;
}

/* Plans expiry.  Groups or partitions expire if the time is one of their keys. */
static StageExpiry
recompute_plan_expiry(ExpiryPlan *expiry, const Stage *stage, TimeColumn output)
{
	const RecomputeStage *recompute = (const RecomputeStage *) stage;
	TimeColumn input = {.column = key_input_column(recompute, output.column),
						.slack = output.slack};

	if (input.column == 0)
		return (StageExpiry){0};
	expiry_add_table(expiry, recompute->input_table, input);
	return (StageExpiry){.input = input};
}

/* Traces a key, or a column that a window passes on from rows that no rank cuts off. */
static ColumnOrigin
recompute_trace_column(const Stage *stage, int column, const Bitmapset *filtered)
{
	const RecomputeStage *recompute = (const RecomputeStage *) stage;
	int key = key_input_column(recompute, column);

	if (key != 0)
		return (ColumnOrigin){.inputs = bms_make_singleton(key)};
	if (!recompute->query->hasWindowFuncs || column > stage->input_desc->natts ||
		is_cut_by_rank(recompute->query, filtered))
		return (ColumnOrigin){.changes_under_key = true};
	return stage_trace_same_column(stage, column, filtered);
}

/* The input column that an output column of the key comes from; 0 if it is not of the key. */
static int
key_input_column(const RecomputeStage *stage, int output_column)
{
	ListCell *from;
	ListCell *to;

	forboth(from, stage->input_key, to, stage->output_key)
	{
		if (lfirst_int(to) == output_column)
			return lfirst_int(from);
	}
	return 0;
}

/* Returns the output's table, unless a join of the same fill reads it. */
static List *
recompute_unsearched_by_fill(const Stage *stage)
{
	return stage->output->table->is_joined ? NIL : list_make1(stage->output->table);
}

/* Appends to the signature the columns of a group or partition. */
static void
recompute_sign(const Stage *stage, StringInfo line)
{
	signature_append_columns(line, "key", ((const RecomputeStage *) stage)->input_key);
}
