/*
 * clock.c
 *	  The stage that evaluates a clock subquery at each tick, and passes on what has changed.
 *
 * It stores its rows, so nothing is ever evaluated for an earlier time.  A new version of the time
 * zone database, or of a function, then cannot make it retract a row that it has not added.
 */
#include "postgres.h"

#include "plan/clock.h"
#include "plan/stages/methods.h"
#include "querytree/querytree.h"

typedef struct ClockStage
{
	Stage stage;
	Query *query; /* to find an equal one by */
} ClockStage;

static Collection *add_clock_stage(Planner *planner, Query *query, bool is_value);
static StageExpiry clock_plan_expiry(ExpiryPlan *expiry, const Stage *stage, TimeColumn output);

const StageMethods clock_stage_methods = {
	.name = "clock",
	.cost = "one evaluation for each tick",
	.stores_own_output = true,
	.keeps_join_order = false,
	.may_round_differently = false,
	.finish = stage_finish_nothing,
	.operator_block = stage_no_block,
	.keeps_appending = stage_may_retract,
	.plan_expiry = clock_plan_expiry,
	.trace_column = stage_trace_same_column,
	.unsearched_by_fill = stage_no_tables,
	.sign = stage_sign_nothing,
};

/* The probe that holds the value of a scalar clock subquery.  It has no key, and always one row. */
Collection *
clock_value(Planner *planner, Query *subquery)
{
	return add_clock_stage(planner, subquery, true);
}

/* The blocks of a clock subquery with any number of rows. */
List *
compile_clock_rows(Planner *planner, Query *query)
{
	Collection *rows = add_clock_stage(planner, query, false);

	return list_make1(block_over(rows, rows->desc->natts));
}

/* Whether a stage of a finished plan evaluates a subquery of this clock. */
bool
stage_reads_clock(const StreamPlan *plan, const Stage *stage, ClockKind kind)
{
	const SelectBlock *block;

	if (stage->kind != STAGE_CLOCK)
		return false;
	block = linitial(stage->blocks);
	return ((const BlockInput *) linitial(block->inputs))->collection == plan->clocks[kind];
}

/* The output of the stage for a clock subquery, which is added unless the plan has it. */
static Collection *
add_clock_stage(Planner *planner, Query *query, bool is_value)
{
	ClockStage *stage;
	Collection *output;
	ListCell *cell;

	foreach(cell, planner->plan->stages)
	{
		stage = lfirst(cell);
		if (stage->stage.kind == STAGE_CLOCK && stage->stage.output->is_probe == is_value &&
			equal(stage->query, query))
			return stage->stage.output;
	}

	stage = palloc0(sizeof(ClockStage));
	stage->query = copyObject(query);
	output = collection_create(planner, desc_of_exprs(query_outputs(query)));
	output->is_probe = output->is_folded = is_value;
	collection_set_key(output, (BlockKey){.known = is_value, .unique = is_value});
	store_collection(planner, output, is_value ? "a value of the clock" : "rows from the clock");
	stage_add(planner, &stage->stage, STAGE_CLOCK, list_make1(copyObject(query)), output);
	return output;
}

/* Plans expiry.  The stage finds its changes from its stored rows, so none of those may go. */
static StageExpiry
clock_plan_expiry(ExpiryPlan *expiry, const Stage *stage, TimeColumn output)
{
	return (StageExpiry){0};
}
