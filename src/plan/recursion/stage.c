/*
 * stage.c
 *	  The stage of a recursion, and the loop of stages that run in each of its rounds.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "parser/parsetree.h"

#include "compat/compat.h"
#include "plan/recursion/recursion.h"
#include "plan/stages/methods.h"
#include "querytree/querytree.h"

static Bitmapset *dependent_collections(Planner *planner, const Collection *rows);
static bool reads_any(Planner *planner, const Stage *stage, const Bitmapset *collections);
static void recursion_finish(Planner *planner, Stage *stage);
static int trace_round(RecursionStage *recursion, const Stage *stage, const int *rounds);
static int round_output(const SelectBlock *block, const int *rounds);
static StageExpiry recursion_plan_expiry(ExpiryPlan *expiry, const Stage *stage, TimeColumn output);
static ColumnOrigin recursion_trace_column(const Stage *stage, int column,
										   const Bitmapset *filtered);
static void recursion_sign(const Stage *stage, StringInfo line);

const StageMethods recursion_stage_methods = {
	.name = "recursion",
	.cost = "the rows derived from it",
	.stores_own_output = true,
	.keeps_join_order = false,
	.may_round_differently = true,
	.finish = recursion_finish,
	.operator_block = stage_no_block,
	.keeps_appending = stage_may_retract,
	.plan_expiry = recursion_plan_expiry,
	.trace_column = recursion_trace_column,
	.unsearched_by_fill = stage_no_tables,
	.sign = recursion_sign,
};

/*
 * Adds the stage that computes a recursion's rows from these blocks.  The stages that depend on
 * those rows become its loop, and move behind all others.
 */
void
recursion_stage_add(Planner *planner, const char *name, List *blocks, Collection *rows)
{
	RecursionStage *recursion = palloc0(sizeof(RecursionStage));
	Bitmapset *dependent = dependent_collections(planner, rows);
	List *before = NIL;
	List *within = NIL;
	ListCell *cell;

	foreach(cell, planner->plan->stages)
	{
		Stage *stage = lfirst(cell);

		if (!bms_is_member(stage->output->id, dependent))
		{
			before = lappend(before, stage);
			continue;
		}
		within = lappend(within, stage);
		if (stage->loop == NULL)
		{
			stage->loop = &recursion->stage;
			recursion->members = lappend(recursion->members, stage);
		}
	}
	planner->plan->stages = list_concat(before, within);
	recursion->name = name;
	stage_add(planner, &recursion->stage, STAGE_RECURSION, blocks, rows);
}

/* The IDs of a collection and of all that are computed from it, also by way of an inner loop. */
static Bitmapset *
dependent_collections(Planner *planner, const Collection *rows)
{
	Bitmapset *dependent = bms_make_singleton(rows->id);
	int count;

	do
	{
		ListCell *cell;

		count = bms_num_members(dependent);
		foreach(cell, planner->plan->stages)
		{
			const Stage *stage = lfirst(cell);

			if (reads_any(planner, stage, dependent))
				dependent = bms_add_member(dependent, stage->output->id);
		}
	} while (bms_num_members(dependent) > count);
	return dependent;
}

/* Whether a stage that is not finished reads one of the collections with these IDs. */
static bool
reads_any(Planner *planner, const Stage *stage, const Bitmapset *collections)
{
	ListCell *cell;

	foreach(cell, stage->blocks)
	{
		const Query *block = lfirst(cell);
		Bitmapset *inputs = block_inputs(block);
		int varno = -1;

		while ((varno = bms_next_member(inputs, varno)) >= 0)
		{
			if (bms_is_member(input_collection(planner, rt_fetch(varno, block->rtable))->id,
							  collections))
				return true;
		}
	}
	return false;
}

/* Follows the round through the loop, to find it in the rows of each join. */
static void
recursion_finish(Planner *planner, Stage *stage)
{
	RecursionStage *recursion = (RecursionStage *) stage;
	int *rounds = palloc0(list_length(planner->plan->collections) * sizeof(int));
	ListCell *cell;

	recursion->round_columns = palloc0(planner->plan->nblocks * sizeof(int));
	rounds[stage->output->id] = stage->output->desc->natts;
	foreach(cell, recursion->members)
	{
		const Stage *member = lfirst(cell);
		int input = trace_round(recursion, member, rounds);

		for (int i = member->output->desc->natts; input != 0 && i > 0; i--)
		{
			if (TupleDescAttr(member->output->desc, i - 1)->atttypid == INT8OID &&
				bms_equal(stage_methods(member)->trace_column(member, i, NULL).inputs,
						  bms_make_singleton(input)))
			{
				rounds[member->output->id] = i;
				break;
			}
		}
	}
	(void) trace_round(recursion, stage, rounds);
}

/*
 * Notes where the joins of a stage have the round, given its column in each collection.  Returns
 * the column in which all blocks of the stage yield it, or 0.
 */
static int
trace_round(RecursionStage *recursion, const Stage *stage, const int *rounds)
{
	int common = 0;
	ListCell *cell;

	foreach(cell, stage->blocks)
	{
		const SelectBlock *block = lfirst(cell);
		int column = round_output(block, rounds);

		common = foreach_current_index(cell) == 0 || column == common ? column : 0;
		if (block->safe_join != NULL)
			recursion->round_columns[block->id] = round_output(block->safe_join, rounds);
	}
	return common;
}

/* An output column of a block that is the round of one of its inputs, or 0. */
static int
round_output(const SelectBlock *block, const int *rounds)
{
	ListCell *cell;
	ListCell *output;

	foreach(cell, block->inputs)
	{
		const BlockInput *input = lfirst(cell);

		if (input->collection->is_probe || rounds[input->collection->id] == 0)
			continue;
		foreach(output, query_outputs(block->query))
		{
			const Var *var = lfirst(output);

			if (IsA(var, Var) && (Index) var->varno == input->varno &&
				var->varattno == rounds[input->collection->id])
				return foreach_current_index(output) + 1;
		}
	}
	return 0;
}

/* Plans no expiry: a row of any age may be what a recent one is derived from. */
static StageExpiry
recursion_plan_expiry(ExpiryPlan *expiry, const Stage *stage, TimeColumn output)
{
	return (StageExpiry){0};
}

/* Traces a column to nothing: each row of a recursion stands for itself, under no key. */
static ColumnOrigin
recursion_trace_column(const Stage *stage, int column, const Bitmapset *filtered)
{
	return (ColumnOrigin){0};
}

/* Appends to the signature how many stages the loop has. */
static void
recursion_sign(const Stage *stage, StringInfo line)
{
	appendStringInfo(line, " members(%d)", list_length(((const RecursionStage *) stage)->members));
}
