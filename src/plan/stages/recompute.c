/*
 * recompute.c
 *	  Builds the stage that has PostgreSQL evaluate touched groups or partitions
 *	  afresh.  It serves any aggregate and any window function.
 */
#include "postgres.h"

#include "compat/compat.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "plan/stages/recompute.h"
#include "plan/stages/stages.h"
#include "plan/state.h"
#include "querytree/querytree.h"

static Locator add_key_index(StateTable *table, List *key);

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
recompute_finish(Planner *planner, RecomputeStage *stage, List *blocks, bool one_row_per_key)
{
	Collection *output;

	blocks = make_blocks_retractable(planner, blocks);
	store_collection(planner, stage->rows, "input rows");
	stage->input_locator = add_key_index(stage->rows->table, stage->input_key);
	stage->stage.tables = list_make1(stage->rows->table);

	output = collection_create(planner, desc_of_exprs(query_outputs(stage->query)));
	if (one_row_per_key)
		collection_set_key(output,
						   (BlockKey){.known = true, .unique = true, .columns = stage->output_key});
	store_collection(planner, output, "output rows");
	stage->output_locator = add_key_index(output->table, stage->output_key);

	planner->plan->recomputes_all |= stage->input_key == NIL;
	stage_add(planner, &stage->stage, STAGE_RECOMPUTE, blocks, output);
	return block_over(output, output->desc->natts);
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
