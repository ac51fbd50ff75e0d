/*
 * event_stage.c
 *	  Finds the streaming functions of a query level, and has what their stages share.
 *
 * Each is compiled by itself: the part of the query that it applies to becomes a
 * stage, and the query is left to read that stage's output as a subquery.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/typcache.h"

#include "compat/compat.h"
#include "plan/clock.h"
#include "plan/event_sources.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "plan/stages/events.h"
#include "plan/stages/methods.h"
#include "plan/stages/stages.h"
#include "plan/state.h"
#include "querytree/querytree.h"
#include "row/row_key.h"
#include "util/refusal.h"

#define CLOCK_HINT                                                                                 \
	"  A comparison with the clock revises rows; one with clock_timestamp() does not."

static void order_by_values(EventStage *stage, TupleDesc desc);

/* The blocks of a query, which is consumed, if it has a streaming function; otherwise NIL. */
List *
compile_streaming_functions(Planner *planner, Query *query)
{
	if (rewrite_asof_join(planner, query) || rewrite_event_window(planner, query))
		return compile_query(planner, query);
	return compile_versions(planner, query);
}

/* Moves a query's FROM and WHERE clauses into a subquery, as wrap_item() does. */
RangeTblEntry *
wrap_from_clause(Query *query, List *outputs)
{
	query->jointree = makeFromExpr(list_make1(query->jointree), NULL);
	return wrap_item(query, (Node **) &linitial(query->jointree->fromlist), outputs);
}

/*
 * Readies a stage that takes events in the order of their arrival, and returns its
 * blocks, made retractable.  The rows that a join makes of one event are ordered by value, as
 * the order in which they come depends on the batch.
 */
List *
event_stage_begin(Planner *planner, EventStage *stage, List *blocks, const char *name)
{
	TupleDesc desc = desc_of_exprs(query_outputs(linitial(blocks)));
	ListCell *cell;

	foreach(cell, blocks)
	{
		if (!block_is_append_only(planner, lfirst(cell)))
			refuse_construct(psprintf("%s over rows that can be revised", name),
							 plan_reads_clock(planner->plan) ? REVISED_ROWS_HINT CLOCK_HINT
															 : REVISED_ROWS_HINT);
	}
	if (rows_come_from_join(planner, blocks))
		order_by_values(stage, desc);
	stage->stage.input_desc = desc;
	return make_blocks_retractable(planner, blocks);
}

/* Has a stage order the rows of one event by all columns, and then by a hash where needed. */
static void
order_by_values(EventStage *stage, TupleDesc desc)
{
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attr = TupleDescAttr(desc, i);
		bool has_order = OidIsValid(lookup_type_cache(attr->atttypid, TYPECACHE_LT_OPR)->lt_opr);

		if (has_order)
			stage->order = list_append_unique_int(stage->order, i + 1);
		if (!has_order || !equality_is_image(attr->atttypid, attr->atttypmod, attr->attcollation))
			stage->hashed = lappend_int(stage->hashed, i + 1);
	}
}

/* Appends to a signature what all event stages have: their keys and the order of their input. */
void
event_stage_sign(const EventStage *stage, StringInfo line)
{
	appendStringInfo(line, " keys(%d)", stage->nkeys);
	signature_append_columns(line, "order", stage->order);
	signature_append_columns(line, "hashed", stage->hashed);
}

/* Whether blocks join streaming inputs, or read a stage that passes on the rows of such a join. */
bool
rows_come_from_join(Planner *planner, List *blocks)
{
	ListCell *block;
	ListCell *cell;

	foreach(block, blocks)
	{
		Bitmapset *inputs = block_inputs(lfirst(block));
		const Collection *input;

		if (bms_membership(inputs) == BMS_MULTIPLE)
			return true;
		if (bms_is_empty(inputs))
			continue;
		input = input_collection(
			planner, rt_fetch(bms_singleton_member(inputs), lfirst_node(Query, block)->rtable));
		foreach(cell, planner->plan->stages)
		{
			const Stage *stage = lfirst(cell);

			if (stage->output == input && stage_methods(stage)->keeps_join_order &&
				rows_come_from_join(planner, stage->blocks))
				return true;
		}
	}
	return false;
}

/* A new table of a stage, with columns like these, that has one row for each key. */
StateTable *
keyed_state_create(Planner *planner, Stage *stage, const char *purpose, List *columns, int nkeys)
{
	StateTable *table = state_table_create(planner, purpose, desc_of_exprs(columns));

	table->locator = locator_create(table->desc, first_columns(nkeys), true);
	table->is_updated = true;
	stage->tables = lappend(stage->tables, table);
	return table;
}

/* Gives a table a further index, on one column, and returns the way to search that. */
Locator
state_table_add_order(StateTable *table, int column)
{
	Locator locator = locator_create(table->desc, list_make1_int(column), true);

	table->join_indexes = lappend(table->join_indexes, locator.index);
	return locator;
}

/* The value of an argument.  Only a call that was written by hand can fail to have one. */
Datum
streaming_argument_value(Node *expr)
{
	Const *value = (Const *) eval_const_expressions(NULL, expr);

	if (!IsA(value, Const) || value->constisnull)
		refuse_construct("a variable parameter of a streaming function",
						 "Call the function without its schema.");
	return value->constvalue;
}
