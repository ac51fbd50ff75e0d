/*
 * lag.c
 *	  The stage of lag() and lags() without ORDER BY, which look back in order of arrival.
 */
#include "postgres.h"

#include "compat/compat.h"
#include "functions/mark.h"
#include "functions/own.h"
#include "plan/plan.h"
#include "plan/stages/event_window.h"
#include "plan/stages/events.h"
#include "plan/stages/methods.h"
#include "plan/stages/stages.h"
#include "querytree/querytree.h"

static void lag_sign(const Stage *stage, StringInfo line);

const StageMethods lag_stage_methods = {
	.name = "lag",
	.cost = "an index probe per value",
	.stores_own_output = false,
	.keeps_join_order = false,
	.may_round_differently = false,
	.finish = stage_finish_nothing,
	.operator_block = stage_no_block,
	.keeps_appending = stage_may_retract,
	.plan_expiry = stage_expire_output,
	.trace_column = stage_trace_same_column,
	.unsearched_by_fill = stage_no_tables,
	.sign = lag_sign,
};

/* Builds the stage for lag(value, offset, default) and lags(value, from, to, default). */
void
lag_stage_build(EventWindowBuilder *builder)
{
	LagStage *stage = palloc0(sizeof(LagStage));
	EventStage *ordered = &stage->ordered;
	List *columns =
		list_concat_copy(builder->inputs, list_make2(bigint_constant(0), bigint_constant(0)));
	List *blocks;
	ListCell *cell;

	stage->depth = 1;
	foreach(cell, builder->calls)
	{
		WindowFunc *call = lfirst(cell);
		LagCall *lag = palloc(sizeof(LagCall));

		lag->is_array = is_own_function(call->winfnoid, OWN_LAGS);
		lag->nearest = DatumGetInt32(streaming_argument_value(lsecond(call->args)));
		lag->furthest = lag->is_array ? DatumGetInt32(streaming_argument_value(lthird(call->args)))
									  : lag->nearest;
		if (lag->nearest < 0 || lag->furthest < lag->nearest ||
			lag->furthest - lag->nearest >= MAX_LAGS)
			event_window_refuse_call(call);
		lag->value_column = event_window_add_input(builder, linitial(call->args));
		lag->default_column = event_window_add_input(builder, llast(call->args));
		lag->result_column = event_window_add_result(builder, call);

		stage->calls = lappend(stage->calls, lag);
		stage->depth = Max(stage->depth, lag->furthest);
		columns = lappend(columns, linitial(call->args));
	}

	blocks = event_window_take_events(builder, ordered, "lag() without ORDER BY");
	ordered->table = keyed_state_create(builder->planner, &ordered->stage, "recent values", columns,
										ordered->nkeys + LAG_SLOT);
	ordered->table->is_folded = true;
	event_window_add_stage(builder, ordered, STAGE_LAG, blocks);
}

/* Appends to the signature the keys, and how many rows are kept of each. */
static void
lag_sign(const Stage *stage, StringInfo line)
{
	const LagStage *lag = (const LagStage *) stage;

	event_stage_sign(&lag->ordered, line);
	appendStringInfo(line, " depth(%d)", lag->depth);
}
