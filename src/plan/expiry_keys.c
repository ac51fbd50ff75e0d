/*
 * expiry_keys.c
 *	  Finds out whether the key of an expired row can come back.
 *
 * In "SELECT device, max(ts) ... GROUP BY device", a device's row expires, and returns with
 * its next reading.  The streams below must see such a row go, or they would have it twice.
 * That is so wherever the time column is computed from anything but the key of a stage that
 * groups its rows, or that keeps the first rows of each key.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"
#include "parser/parsetree.h"

#include "compat/compat.h"
#include "plan/expiry.h"
#include "plan/plan.h"
#include "plan/stages/methods.h"
#include "querytree/querytree.h"

/* What the time column is computed from in one collection. */
typedef struct Lineage
{
	Bitmapset *columns;	 /* from 1 */
	Bitmapset *filtered; /* the columns that the blocks which read those have conditions on */
} Lineage;

static void trace_block(const SelectBlock *block, int column, Lineage *lineages);

/* Whether a plan groups or deduplicates by a key that omits this column of its result. */
bool
plan_key_omits_time(const StreamPlan *plan, int time_column)
{
	Lineage *lineages = palloc0(list_length(plan->collections) * sizeof(Lineage));

	lineages[plan->result->id].columns = bms_make_singleton(time_column);
	for (int i = list_length(plan->stages) - 1; i >= 0; i--)
	{
		const Stage *stage = list_nth(plan->stages, i);
		const Lineage *lineage = &lineages[stage->output->id];
		Bitmapset *inputs = NULL;
		int column = -1;

		while ((column = bms_next_member(lineage->columns, column)) >= 0)
		{
			TimeAlias alias = stage->output->time_alias;
			ColumnOrigin origin = stage_methods(stage)->trace_column(
				stage, column == alias.column ? alias.key : column, lineage->filtered);

			if (origin.changes_under_key)
				return true;
			inputs = bms_add_members(inputs, origin.inputs);
		}
		column = -1;
		while ((column = bms_next_member(inputs, column)) >= 0)
		{
			ListCell *cell;

			foreach(cell, stage->blocks)
				trace_block(lfirst(cell), column, lineages);
		}
	}
	return false;
}

/* The columns of one input that these Vars stand for, also by way of lateral items in FROM. */
Bitmapset *
block_columns_read(const SelectBlock *block, const BlockInput *input, List *vars)
{
	Bitmapset *columns = NULL;

	for (int i = 0; i < list_length(vars); i++)
	{
		const Var *var = list_nth(vars, i);
		RangeTblEntry *rte = rt_fetch(var->varno, block->query->rtable);

		if ((Index) var->varno == input->varno)
			columns = bms_add_member(
				columns, bms_member_index(input->collection->attnums, var->varattno) + 1);
		else if (rte->rtekind == RTE_FUNCTION)
			vars = list_concat_unique(vars, pull_vars_of_level((Node *) rte->functions, 0));
		else if (rte->rtekind == RTE_SUBQUERY)
			vars = list_concat_unique(vars, pull_vars_of_level((Node *) rte->subquery, 1));
	}
	return columns;
}

/* Adds what one output column of a block is computed from, or equated with, to its inputs. */
static void
trace_block(const SelectBlock *block, int column, Lineage *lineages)
{
	Query *query = block->query;
	List *times = time_equivalents(query, list_nth(query_outputs(query), column - 1));
	ListCell *cell;

	foreach(cell, block->inputs)
	{
		const BlockInput *input = lfirst(cell);
		Lineage *lineage = &lineages[input->collection->id];

		lineage->columns = bms_add_members(
			lineage->columns,
			block_columns_read(block, input, pull_vars_of_level((Node *) times, 0)));
		lineage->filtered = bms_add_members(
			lineage->filtered,
			block_columns_read(block, input, pull_vars_of_level(query->jointree->quals, 0)));
	}
}
