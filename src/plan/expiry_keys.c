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
#include "utils/fmgroids.h"

#include "compat/compat.h"
#include "plan/expiry.h"
#include "plan/plan.h"
#include "plan/stages/bounded_window.h"
#include "plan/stages/fold.h"
#include "plan/stages/recompute.h"
#include "plan/stages/remember.h"
#include "querytree/querytree.h"

/* What the time column is computed from in one collection. */
typedef struct Lineage
{
	Bitmapset *columns;	 /* from 1 */
	Bitmapset *filtered; /* the columns that the blocks which read those have conditions on */
} Lineage;

static bool omits_from_key(const Stage *stage, const Lineage *lineage, int column);
static bool is_cut_by_rank(const RecomputeStage *stage, const Lineage *lineage);
static Bitmapset *input_columns(const Stage *stage, int column);
static void trace_block(const SelectBlock *block, int column, Lineage *lineages);
static Bitmapset *columns_read(const SelectBlock *block, const BlockInput *input, List *vars);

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
			if (omits_from_key(stage, lineage, column))
				return true;
			inputs = bms_add_members(inputs, input_columns(stage, column));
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

/* Whether a stage has a key, under which this column of its output can change. */
static bool
omits_from_key(const Stage *stage, const Lineage *lineage, int column)
{
	bool is_passed_on = column <= stage->input_desc->natts;

	if (stage->kind == STAGE_AGGREGATE)
	{
		const FoldOutput *fold = list_nth(((const AggregateStage *) stage)->outputs, column - 1);

		return fold->kind != FOLD_KEY;
	}
	if (stage->kind == STAGE_BOUNDED_WINDOW)
	{
		const BoundedWindowStage *window = (const BoundedWindowStage *) stage;

		return !list_member_int(window->partition, column) &&
			   (!is_passed_on || window->limit_column != 0);
	}
	if (stage->kind == STAGE_RECOMPUTE)
	{
		const RecomputeStage *recompute = (const RecomputeStage *) stage;

		return !list_member_int(recompute->output_key, column) &&
			   (!recompute->query->hasWindowFuncs || !is_passed_on ||
				is_cut_by_rank(recompute, lineage));
	}
	return false;
}

/* Whether the rows of a recomputed window are filtered by their rank in it. */
static bool
is_cut_by_rank(const RecomputeStage *stage, const Lineage *lineage)
{
	ListCell *cell;

	foreach(cell, query_outputs(stage->query))
	{
		const WindowFunc *call = lfirst(cell);

		if (IsA(call, WindowFunc) &&
			(call->winfnoid == F_ROW_NUMBER || call->winfnoid == F_RANK_ ||
			 call->winfnoid == F_DENSE_RANK_) &&
			bms_is_member(foreach_current_index(cell) + 1, lineage->filtered))
			return true;
	}
	return false;
}

/* The input columns behind an output column of which omits_from_key() is false. */
static Bitmapset *
input_columns(const Stage *stage, int column)
{
	if (stage->kind == STAGE_AGGREGATE)
	{
		const FoldOutput *fold = list_nth(((const AggregateStage *) stage)->outputs, column - 1);

		return bms_make_singleton(fold->index + 1);
	}
	if (stage->kind == STAGE_RECOMPUTE)
	{
		const RecomputeStage *recompute = (const RecomputeStage *) stage;
		ListCell *from;
		ListCell *to;

		forboth(from, recompute->input_key, to, recompute->output_key)
		{
			if (lfirst_int(to) == column)
				return bms_make_singleton(lfirst_int(from));
		}
	}
	if (stage->kind == STAGE_REMEMBER)
	{
		const RememberStage *remember = (const RememberStage *) stage;
		const SelectBlock *block = remember->block;
		Node *expr =
			list_nth(query_outputs(block->query), list_length(remember->identity) + 1 + column);
		Bitmapset *read = columns_read(block, linitial(block->inputs), pull_vars_of_level(expr, 0));

		/* A time such as now() is taken anew whenever any column of the row changes. */
		return read != NULL ? read : bms_add_range(NULL, 1, stage->input_desc->natts);
	}

	/* The input of an as-of join is events, which never change. */
	if (stage->kind == STAGE_ASOF || column > stage->input_desc->natts)
		return NULL;
	return bms_make_singleton(column);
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
			lineage->columns, columns_read(block, input, pull_vars_of_level((Node *) times, 0)));
		lineage->filtered = bms_add_members(
			lineage->filtered,
			columns_read(block, input, pull_vars_of_level(query->jointree->quals, 0)));
	}
}

/* The columns of one input that these Vars stand for, also by way of lateral items in FROM. */
static Bitmapset *
columns_read(const SelectBlock *block, const BlockInput *input, List *vars)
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
