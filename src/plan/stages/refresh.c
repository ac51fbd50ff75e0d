/*
 * refresh.c
 *	  Builds the stages that evaluate a part of the query again every refresh_interval.
 *
 * Such a stage keeps its input rows, and what each has produced.  A polled subquery is the special
 * case whose input is one row of no columns.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/regproc.h"

#include "compat/compat.h"
#include "plan/choices.h"
#include "plan/expiry.h"
#include "plan/prepare/prepare.h"
#include "plan/refresh.h"
#include "plan/stages/methods.h"
#include "plan/stages/refresh.h"
#include "plan/stages/stages.h"
#include "plan/tags.h"
#include "querytree/querytree.h"

/* The columns of the results that precede the output: the serial number */
#define RESULT_PREFIX 1

static void note_part(StreamPlan *plan, const char *part);
static bool samples_at_random(Node *node, void *context);
static void refresh_finish(Planner *planner, Stage *stage);
static const SelectBlock *refresh_operator_block(const Stage *stage);
static StageExpiry refresh_plan_expiry(ExpiryPlan *expiry, const Stage *stage, TimeColumn output);
static ColumnOrigin refresh_trace_column(const Stage *stage, int column, const Bitmapset *filtered);

const StageMethods refresh_stage_methods = {
	.name = "refresh",
	.cost = "its own rows; a refresh costs all rows",
	.stores_own_output = false,
	.keeps_join_order = false,
	.may_round_differently = true,
	.finish = refresh_finish,
	.operator_block = refresh_operator_block,
	.keeps_appending = stage_may_retract,
	.plan_expiry = refresh_plan_expiry,
	.trace_column = refresh_trace_column,
	.unsearched_by_fill = stage_no_tables,
	.sign = stage_sign_nothing,
};

/*
 * Adds a stage that evaluates a block for each row of the join of its inputs, and returns the
 * block that reads its output.
 */
Query *
refresh_block(Planner *planner, Query *block)
{
	RefreshStage *stage = palloc0(sizeof(RefreshStage));
	Bitmapset *inputs = block_inputs(block);
	Collection *output = collection_create(planner, desc_of_exprs(query_outputs(block)));
	Expr *serial = (Expr *) makeNullConst(INT8OID, -1, InvalidOid);
	List *keys = input_key_vars(planner, block, inputs);
	Query *join;
	ListCell *cell;

	foreach(cell, refreshed_functions((Node *) block))
		note_part(planner->plan,
				  psprintf("function %s", format_procedure_qualified(lfirst_oid(cell))));
	if (inputs != NULL)
		collection_set_key(output, block_key(planner, block));
	else
		stage->stage.cost = "everything, at each refresh";

	join = block_extract(&block, inputs, block_input_conditions(block), keys);
	stage->stage.input_desc = desc_of_exprs(query_outputs(join));
	stage->stage.is_refreshed = true;
	stage->numbered =
		collection_create(planner, desc_of_exprs(lappend(query_outputs(join), serial)));
	block_bind_extracted(block, stage->numbered);
	serial = (Expr *) column_like(list_length(block->rtable), stage->numbered->desc->natts,
								  (Node *) serial);
	query_set_outputs(block, lcons(serial, query_outputs(block)));
	stage->query = block;

	stage_add(planner, &stage->stage, STAGE_REFRESH, list_make1(join), output);
	return block_over(output, output->desc->natts);
}

/* Gives each polled subquery a stage.  Returns the query, or a copy that reads those stages. */
Query *
compile_polled(Planner *planner, Query *prepared)
{
	StreamPlan *plan = planner->plan;
	List *queries = NIL;
	List *blocks = NIL;
	ListCell *cell;

	plan->refresh.expanded = query_expanded_functions(prepared);
	plan->refresh.polls = polled_entries(prepared) != NIL;
	if (plan->refresh.polls)
		prepared = copyObject(prepared);

	foreach(cell, polled_entries(prepared))
	{
		RangeTblEntry *rte = lfirst(cell);
		bool is_random = plan_contains_volatile((Node *) rte->subquery) ||
						 samples_at_random((Node *) rte->subquery, NULL);

		/* Equal subqueries share a stage, so that they show one moment.  Each sample is its own. */
		int position = is_random ? 0 : position_in(&queries, rte->subquery);
		Query *block;

		if (position == 0 || position > list_length(blocks))
			block = refresh_block(planner, query_select_from(copyObject(rte->subquery)));
		else
			block = list_nth(blocks, position - 1);
		if (position > list_length(blocks))
			blocks = lappend(blocks, block);

		note_part(plan, rte_polled_part(rte));
		plan->refresh.polled_tables =
			list_concat_unique_oid(plan->refresh.polled_tables, lookup_tables(rte->subquery));
		plan->repeatability =
			Max(plan->repeatability, is_random ? REPEATABLE_NEVER : REPEATABLE_UNLESS_DDL);
		rte->subquery = copyObject(block);
		rte_set_polled_part(rte, NULL);
	}
	plan->refresh.lookup_functions = lookup_functions((Node *) prepared);
	return prepared;
}

/* Notes the name of something that a plan evaluates at each refresh. */
static void
note_part(StreamPlan *plan, const char *part)
{
	plan->refresh.parts = list_append_unique(plan->refresh.parts, makeString(pstrdup(part)));
}

/* A tree walker that finds a TABLESAMPLE without a seed. */
static bool
samples_at_random(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, TableSampleClause) && ((TableSampleClause *) node)->repeatable == NULL)
		return true;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, samples_at_random, context, 0);
	return expression_tree_walker(node, samples_at_random, context);
}

/* Finishes the stage's own block, and creates its tables, whose rows are in column order. */
static void
refresh_finish(Planner *planner, Stage *stage)
{
	RefreshStage *refresh = (RefreshStage *) stage;

	refresh->block = block_finish(planner, refresh->query);
	refresh->inputs =
		packed_table_create(planner, "rows to evaluate again", refresh->numbered->desc, NIL);
	refresh->results = packed_table_create(planner, "latest results",
										   desc_of_exprs(query_outputs(refresh->query)), NIL);
	stage->tables = list_make2(refresh->inputs, refresh->results);
}

/* Returns the block that is evaluated for added rows, and for all at a refresh. */
static const SelectBlock *
refresh_operator_block(const Stage *stage)
{
	return ((const RefreshStage *) stage)->block;
}

/* Plans expiry.  Results are kept as long as their input is, or each refresh would store them. */
static StageExpiry
refresh_plan_expiry(ExpiryPlan *expiry, const Stage *stage, TimeColumn output)
{
	const RefreshStage *refresh = (const RefreshStage *) stage;
	TimeColumn result = {.column = RESULT_PREFIX + output.column, .slack = output.slack};
	TimeColumn input = time_origins(refresh->block, result)[0];

	if (expiry_add_table(expiry, refresh->inputs, input) != NULL)
		expiry_add_table(expiry, refresh->results, result);
	return (StageExpiry){.input = input, .output = output};
}

/* Traces an output column.  One that is not the input's own can change at any refresh. */
static ColumnOrigin
refresh_trace_column(const Stage *stage, int column, const Bitmapset *filtered)
{
	const SelectBlock *block = ((const RefreshStage *) stage)->block;
	Node *expr = list_nth(query_outputs(block->query), RESULT_PREFIX + column - 1);
	Bitmapset *read =
		block_columns_read(block, linitial(block->inputs), pull_vars_of_level(expr, 0));

	if (read == NULL || contains_refreshed_call(expr))
		read = bms_add_range(NULL, 1, stage->input_desc->natts);
	return (ColumnOrigin){.inputs = read};
}
