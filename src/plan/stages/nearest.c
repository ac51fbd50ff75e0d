/*
 * nearest.c
 *	  The stage that finds, for each value of an outer query, the nearest values of a subquery.
 *
 * rewrite/inequality.c says what it is for.
 */
#include "postgres.h"

#include "access/stratnum.h"

#include "compat/compat.h"
#include "plan/stages/methods.h"
#include "plan/stages/nearest.h"
#include "plan/stages/stages.h"
#include "querytree/querytree.h"
#include "row/row_order.h"
#include "row/sort.h"

static StageExpiry nearest_plan_expiry(ExpiryPlan *expiry, const Stage *stage, TimeColumn output);
static ColumnOrigin nearest_trace_column(const Stage *stage, int column, const Bitmapset *filtered);
static void nearest_sign(const Stage *stage, StringInfo line);

const StageMethods nearest_stage_methods = {
	.name = "nearest",
	.cost = "the outer rows that it is nearest to",
	.stores_own_output = false,
	.keeps_join_order = false,
	.may_round_differently = false,
	.finish = stage_finish_nothing,
	.operator_block = stage_no_block,
	.keeps_appending = stage_may_retract,
	.plan_expiry = nearest_plan_expiry,
	.trace_column = nearest_trace_column,
	.unsearched_by_fill = stage_no_tables,
	.sign = nearest_sign,
};

/*
 * Adds the stage, and returns its output.  Both queries select the keys and then the value, with
 * the same types, and "outer" has no two equal rows.  They are consumed.
 */
Collection *
nearest_stage_add(Planner *planner, Query *inner, Query *outer, NearestRule rule)
{
	NearestStage *stage = palloc0(sizeof(NearestStage));
	List *order = NIL;
	List *blocks;
	Collection *output;
	TupleDesc desc;

	stage->nkeys = list_length(query_outputs(inner)) - 1;
	stage->rule = rule;
	outer = query_select_from(outer);
	query_add_output(outer, llast(query_outputs(outer)));
	query_add_output(inner, null_like(llast(query_outputs(inner))));
	desc = desc_of_exprs(query_outputs(outer));
	blocks = compile_query(planner, inner);
	blocks = list_concat(blocks, compile_query(planner, outer));
	blocks = make_blocks_retractable(planner, blocks);

	for (int column = 1; column <= stage->nkeys + NEAREST_VALUE; column++)
		order = lappend(order, order_key(ORDER_BY_VALUE, column));
	((OrderKey *) llast(order))->descending = rule.strategy > BTEqualStrategyNumber;
	stage->inner = packed_table_create(planner, "a subquery's values",
									   desc_of_first(desc, list_length(order)), order);
	stage->outer = packed_table_create(planner, "the values that it is compared with",
									   stage->inner->desc, order);
	stage->stage.tables = list_make2(stage->inner, stage->outer);

	output = collection_create(planner, desc);
	collection_set_key(
		output, (BlockKey){.known = true,
						   .unique = true,
						   .columns = first_columns(
							   stage->nkeys + (rule.count == 1 ? NEAREST_VALUE : NEAREST_MATCH))});
	stage_add(planner, &stage->stage, STAGE_NEAREST, blocks, output);
	return output;
}

/* Lets the outer values expire.  An inner value can be the nearest however old it is. */
static StageExpiry
nearest_plan_expiry(ExpiryPlan *expiry, const Stage *stage, TimeColumn output)
{
	const NearestStage *nearest = (const NearestStage *) stage;

	if (output.column != nearest->nkeys + NEAREST_VALUE)
		return (StageExpiry){.output = output};
	expiry_add_table(expiry, nearest->outer, output);
	return (StageExpiry){.input = {.column = nearest->nkeys + NEAREST_OUTER, .slack = output.slack},
						 .output = output};
}

/* Traces a key or an outer value to the input.  The match of those can change. */
static ColumnOrigin
nearest_trace_column(const Stage *stage, int column, const Bitmapset *filtered)
{
	if (column == ((const NearestStage *) stage)->nkeys + NEAREST_MATCH)
		return (ColumnOrigin){.changes_under_key = true};
	return stage_trace_same_column(stage, column, filtered);
}

/* Appends to the signature the number of keys, and the rule. */
static void
nearest_sign(const Stage *stage, StringInfo line)
{
	const NearestStage *nearest = (const NearestStage *) stage;

	appendStringInfo(line, " keys(%d) strategy(%d) count(" INT64_FORMAT ")", nearest->nkeys,
					 nearest->rule.strategy, nearest->rule.count);
}
