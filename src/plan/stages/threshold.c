/*
 * threshold.c
 *	  The stage that compares a key of each row with bounds that are the same for all rows.
 *
 * rewrite/threshold_placement.c says what it is for.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"

#include "compat/compat.h"
#include "plan/prepare/fallibility.h"
#include "plan/prepare/prepare.h"
#include "plan/stages/methods.h"
#include "plan/stages/stages.h"
#include "plan/stages/threshold.h"
#include "querytree/querytree.h"
#include "row/row_order.h"
#include "util/assertions.h"

static Query *compile_bounds(Planner *planner, ThresholdStage *stage, Query *rows);
static Expr *only_if_needed(Expr *bound, const ThresholdStage *stage, Query *rows);
static Node *refer_to_parameters(Node *node, List **parameters);
static Query *compile_block(Planner *planner, Query *query);
static Collection *create_output(Planner *planner, const ThresholdStage *stage, Query *rows,
								 int npayload);
static void create_tables(Planner *planner, ThresholdStage *stage, List *columns, List *parameters);
static List *nulls_like(List *exprs);
static void threshold_finish(Planner *planner, Stage *stage);
static const SelectBlock *threshold_operator_block(const Stage *stage);
static StageExpiry threshold_plan_expiry(ExpiryPlan *expiry, const Stage *stage, TimeColumn output);
static ColumnOrigin threshold_trace_column(const Stage *stage, int column,
										   const Bitmapset *filtered);
static void threshold_sign(const Stage *stage, StringInfo line);

const StageMethods threshold_stage_methods = {
	.name = "threshold",
	.cost = "its own rows, and those between a bound's old and new value",
	.stores_own_output = false,
	.keeps_join_order = true,
	.may_round_differently = false,
	.finish = threshold_finish,
	.operator_block = threshold_operator_block,
	.keeps_appending = stage_may_retract,
	.plan_expiry = threshold_plan_expiry,
	.trace_column = threshold_trace_column,
	.unsearched_by_fill = stage_no_tables,
	.sign = threshold_sign,
};

/*
 * Adds the stage, and returns its output.  "rows" is a block that selects the payload, and "key"
 * an expression of its FROM clause.  The block and the ThresholdTests are consumed.
 */
Collection *
threshold_stage_add(Planner *planner, Query *rows, Expr *key, List *tests)
{
	ThresholdStage *stage = palloc0(sizeof(ThresholdStage));
	List *columns = query_outputs(rows);
	int npayload = list_length(columns);
	List *parameters;
	Query *bounds;
	Collection *output;
	ListCell *cell;

	stage->tests = tests;
	foreach(cell, tests)
	{
		if (!((const ThresholdTest *) lfirst(cell))->is_required)
			stage->nflags++;
	}
	stage->key_column = position_in(&columns, key);
	query_set_outputs(rows, columns);
	rows = linitial(make_blocks_retractable(planner, list_make1(compile_block(planner, rows))));
	bounds = compile_bounds(planner, stage, rows);

	columns = query_outputs(rows);
	parameters = query_outputs(bounds);
	output = create_output(planner, stage, rows, npayload);
	create_tables(planner, stage, columns, parameters);

	parameters = lappend(parameters, makeBoolConst(true, false));
	query_set_outputs(bounds, list_concat(nulls_like(columns), parameters));
	query_set_outputs(rows, list_concat(columns, nulls_like(parameters)));
	stage->stage.input_desc = desc_of_exprs(query_outputs(rows));
	stage_add(planner, &stage->stage, STAGE_THRESHOLD,
			  lappend(make_blocks_retractable(planner, list_make1(bounds)), rows), output);
	return output;
}

/*
 * Compiles the subqueries of the tests, and returns the block that selects the parameters.  The
 * operator computes the bounds from those only if a row needs them, since that can raise an error.
 */
static Query *
compile_bounds(Planner *planner, ThresholdStage *stage, Query *rows)
{
	Query *block = query_create();
	List *exprs = NIL;
	List *bounds = NIL;
	List *parameters = NIL;
	Collection *row;
	ListCell *cell;

	foreach(cell, stage->tests)
	{
		const ThresholdTest *test = lfirst(cell);

		exprs = list_append_unique(exprs, test->bound);
		if (test->floor != NULL)
			exprs = list_append_unique(exprs, test->floor);
	}
	foreach(cell, exprs)
		bounds = lappend(bounds, only_if_needed(copyObject((Expr *) lfirst(cell)), stage, rows));
	query_set_outputs(block, bounds);
	block = compile_block(planner, block);

	foreach(cell, stage->tests)
	{
		ThresholdTest *test = lfirst(cell);
		List *compiled = query_outputs(block);
		ListCell *var;

		test->bound = (Expr *) refer_to_parameters(
			list_nth(compiled, position_in(&exprs, test->bound) - 1), &parameters);
		foreach(var, pull_vars_of_level((Node *) test->bound, 0))
			test->parameters = bms_add_member(test->parameters, lfirst_node(Var, var)->varattno);
		if (test->floor != NULL)
			test->floor = (Expr *) refer_to_parameters(
				list_nth(compiled, position_in(&exprs, test->floor) - 1), &parameters);
	}
	foreach(cell, parameters)
	{
		Var *var = lfirst(cell);

		stage->probes = lappend(
			stage->probes,
			IsA(var, Var) ? input_collection(planner, rt_fetch(var->varno, block->rtable)) : NULL);
	}

	stage->parameters = desc_of_exprs(parameters);
	row = collection_create(planner, stage->parameters);
	stage->query = block_over(row, 0);
	foreach(cell, stage->tests)
		query_add_output(stage->query, ((ThresholdTest *) lfirst(cell))->bound);
	query_set_outputs(block, parameters);
	return block;
}

/* A bound whose subqueries, if they can fail, are computed only while one of the rows has a key. */
static Expr *
only_if_needed(Expr *bound, const ThresholdStage *stage, Query *rows)
{
	Query *keyed;

	if (!has_demanded_sublink((Node *) bound) || repeatability((Node *) rows) != REPEATABLE_ALWAYS)
		return bound;
	keyed = copyObject(rows);
	query_add_condition(
		keyed,
		(Node *) null_test(list_nth(query_outputs(keyed), stage->key_column - 1), IS_NOT_NULL));
	return filtered_expr(bound, sublink_create(EXISTS_SUBLINK, keyed));
}

/* A mutator that moves columns and subqueries into a list, and refers to their positions there. */
static Node *
refer_to_parameters(Node *node, List **parameters)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Var) || IsA(node, SubLink))
		return (Node *) column_like(1, position_in(parameters, node), node);
	return expression_tree_mutator(node, refer_to_parameters, parameters);
}

/* Compiles the subqueries in the expressions of a query whose FROM clause is compiled already. */
static Query *
compile_block(Planner *planner, Query *query)
{
	List *blocks = compile_select(planner, query);

	StreamAssert(list_length(blocks) == 1);
	return linitial(blocks);
}

/* The stage's output, which has the key of its rows if the payload includes that. */
static Collection *
create_output(Planner *planner, const ThresholdStage *stage, Query *rows, int npayload)
{
	Query *shape = copyObject(rows);
	List *columns = list_truncate(query_outputs(shape), npayload);
	Collection *output;

	for (int i = 0; i < stage->nflags; i++)
		columns = lcons(makeBoolConst(false, true), columns);
	query_set_outputs(shape, columns);
	output = collection_create(planner, desc_of_exprs(columns));
	collection_set_key(output, block_key(planner, shape));

	/* A stage that remembers may come to rely on this key, and so on those that it comes from. */
	if (output->unique && planner->plan->repeatability != REPEATABLE_ALWAYS)
		(void) input_key_vars(planner, rows, block_inputs(rows));
	return output;
}

/* Creates the stage's two tables, given the columns of its rows and its parameters. */
static void
create_tables(Planner *planner, ThresholdStage *stage, List *columns, List *parameters)
{
	List *stored = list_concat_copy(parameters, query_outputs(stage->query));

	stage->rows =
		packed_table_create(planner, "the rows that can cross a bound", desc_of_exprs(columns),
							list_make1(order_key(ORDER_BY_VALUE, stage->key_column)));
	stored = lappend(stored, makeBoolConst(false, false));
	stored = lappend(stored, list_nth(columns, stage->key_column - 1));
	stage->bounds = state_table_create(planner, "the bounds", desc_of_exprs(stored));
	stage->bounds->is_updated = true;
	stage->bounds->is_folded = true;
	stage->stage.tables = list_make2(stage->rows, stage->bounds);
}

/* A null of the type of each expression. */
static List *
nulls_like(List *exprs)
{
	List *nulls = NIL;
	ListCell *cell;

	foreach(cell, exprs)
		nulls = lappend(nulls, null_like(lfirst(cell)));
	return nulls;
}

/* Finishes the block of the bounds. */
static void
threshold_finish(Planner *planner, Stage *stage)
{
	ThresholdStage *threshold = (ThresholdStage *) stage;

	threshold->block = block_finish_unweighted(planner, threshold->query);
}

/* Returns the block whose expressions are evaluated again whenever the parameters change. */
static const SelectBlock *
threshold_operator_block(const Stage *stage)
{
	return ((const ThresholdStage *) stage)->block;
}

/* Lets the stored rows expire with the output.  A row of parameters has no time, and so passes. */
static StageExpiry
threshold_plan_expiry(ExpiryPlan *expiry, const Stage *stage, TimeColumn output)
{
	const ThresholdStage *threshold = (const ThresholdStage *) stage;
	TimeColumn input = {.column = output.column - threshold->nflags, .slack = output.slack};

	expiry_add_table(expiry, threshold->rows, input);
	expiry->kept_tables = list_delete_ptr(expiry->kept_tables, threshold->bounds);
	return (StageExpiry){.input = input};
}

/* Traces a column of the payload to the input.  A flag can change while its row stays the same. */
static ColumnOrigin
threshold_trace_column(const Stage *stage, int column, const Bitmapset *filtered)
{
	int nflags = ((const ThresholdStage *) stage)->nflags;

	if (column <= nflags)
		return (ColumnOrigin){.changes_under_key = true};
	return (ColumnOrigin){.inputs = bms_make_singleton(column - nflags)};
}

/* Appends each test to the signature. */
static void
threshold_sign(const Stage *stage, StringInfo line)
{
	ListCell *cell;

	foreach(cell, ((const ThresholdStage *) stage)->tests)
	{
		const ThresholdTest *test = lfirst(cell);

		appendStringInfo(line, " %s(%s%d%s)", test->is_required ? "filter" : "flag",
						 test->is_negated ? "not " : "", test->strategy,
						 test->floor != NULL ? ",rising" : "");
	}
}
