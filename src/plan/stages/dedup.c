/*
 * dedup.c
 *	  The stage of dedup(), which tells the first event of each key from its repeats.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "compat/compat.h"
#include "functions/period.h"
#include "plan/plan.h"
#include "plan/stages/event_window.h"
#include "plan/stages/events.h"
#include "plan/stages/methods.h"
#include "plan/stages/stages.h"
#include "querytree/querytree.h"

static void dedup_sign(const Stage *stage, StringInfo line);

const StageMethods dedup_stage_methods = {
	.name = "dedup",
	.cost = "an index probe per touched key",
	.stores_own_output = false,
	.keeps_join_order = false,
	.may_round_differently = false,
	.finish = stage_finish_nothing,
	.operator_block = stage_no_block,
	.keeps_appending = stage_may_retract,
	.plan_expiry = stage_expire_output,
	.trace_column = stage_trace_same_column,
	.unsearched_by_fill = stage_no_tables,
	.sign = dedup_sign,
};

/* Builds the stage for dedup(ttl, limit), to which arrival.c has added the time of arrival. */
void
dedup_stage_build(EventWindowBuilder *builder)
{
	DedupStage *stage = palloc0(sizeof(DedupStage));
	EventStage *ordered = &stage->ordered;
	WindowFunc *call = linitial(builder->calls);
	List *columns = list_copy(builder->inputs);
	List *blocks;

	stage->ttl = interval_microseconds(
		DatumGetIntervalP(streaming_argument_value(linitial(call->args))), "the ttl of dedup()");
	stage->limit = DatumGetInt64(streaming_argument_value(lsecond(call->args)));
	if (stage->limit < 0)
		event_window_refuse_call(call);
	if (stage->ttl > 0)
		stage->time_column = event_window_add_input(builder, llast(call->args));
	stage->result_column = event_window_add_result(builder, call);
	blocks = event_window_take_events(builder, ordered, "dedup()");

	columns = list_concat(columns, list_make2(bigint_constant(0), llast(call->args)));
	ordered->table =
		keyed_state_create(builder->planner, &ordered->stage, "keys seen", columns, ordered->nkeys);
	if (stage->ttl > 0 || stage->limit > 0)
		stage->by_age = state_table_add_order(ordered->table, ordered->nkeys + DEDUP_NUMBER);
	event_window_add_stage(builder, ordered, STAGE_DEDUP, blocks);
}

/* Appends to the signature the keys, and for how long they are kept. */
static void
dedup_sign(const Stage *stage, StringInfo line)
{
	const DedupStage *dedup = (const DedupStage *) stage;

	event_stage_sign(&dedup->ordered, line);
	appendStringInfo(line, " ttl(" INT64_FORMAT ") limit(" INT64_FORMAT ")", dedup->ttl,
					 dedup->limit);
}
