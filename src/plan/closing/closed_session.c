/*
 * closed_session.c
 *	  Builds the stage that holds events until their session has closed.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "compat/compat.h"
#include "functions/own.h"
#include "functions/session.h"
#include "plan/closing/closing.h"
#include "plan/expiry.h"
#include "plan/stages/methods.h"
#include "plan/stages/stages.h"
#include "querytree/querytree.h"
#include "row/row_key.h"

static void closed_session_sign(const Stage *stage, StringInfo line);

const StageMethods closed_session_stage_methods = {
	.name = "closed_session",
	.cost = "an index probe per touched partition",
	.stores_own_output = false,
	.keeps_join_order = false,
	.may_round_differently = false,
	.finish = stage_finish_nothing,
	.operator_block = stage_no_block,
	.keeps_appending = stage_keeps_appending,
	.plan_expiry = stage_expire_output,
	.trace_column = stage_trace_same_column,
	.unsearched_by_fill = stage_no_tables,
	.sign = closed_session_sign,
};

/*
 * Builds the stage for closed_session_start() and closed_session_end().  They take the arguments
 * of session_start(), and then those of the watermark.
 */
void
closed_session_stage_build(EventWindowBuilder *builder)
{
	ClosedSessionStage *stage = palloc0(sizeof(ClosedSessionStage));
	WatermarkStage *watermark = &stage->watermark;
	EventStage *ordered = &watermark->ordered;
	WindowFunc *call = linitial(builder->calls);
	Node *time = list_nth(call->args, SESSION_TIME);
	List *partition = list_copy(builder->inputs);
	List *blocks;
	ListCell *cell;

	session_check_partition(partition);
	watermark_stage_begin(builder, watermark);
	stage->rule = session_call_rule(call);
	stage->has_closers = session_call_has_closers(call);
	stage->longest = (int64) Min(period_at_most(stage->rule.max_length), MAX_SLACK);
	stage->rank_column = event_window_add_input(builder, list_nth(call->args, SESSION_RANK));
	stage->start_column = event_window_add_input(builder, null_like(time));
	stage->end_column = event_window_add_input(builder, null_like(time));
	foreach(cell, builder->calls)
	{
		WindowFunc *bound = lfirst(cell);
		bool is_start = is_own_function(bound->winfnoid, OWN_CLOSED_SESSION_START);

		event_window_read_column(builder, bound,
								 is_start ? stage->start_column : stage->end_column);
	}
	blocks = event_window_take_events(builder, ordered, "closing a window");

	ordered->table = packed_table_create(
		builder->planner, "events of open sessions", ordered->stage.input_desc,
		session_row_order(ordered->nkeys, watermark->time_column, stage->rank_column));
	ordered->stage.tables = list_make1(ordered->table);
	for (int i = 0; i < PARTITION_COLUMNS; i++)
		partition = lappend(partition, bigint_constant(0));
	stage->partitions = keyed_state_create(builder->planner, &ordered->stage, "partitions",
										   partition, ordered->nkeys);
	stage->by_due = state_table_add_order(stage->partitions, ordered->nkeys + PARTITION_DUE);
	watermark_stage_add(builder, watermark, STAGE_CLOSED_SESSION, blocks);
}

/* Appends to the signature the watermark's parameters, and the rule that ends a session. */
static void
closed_session_sign(const Stage *stage, StringInfo line)
{
	watermark_stage_sign(stage, line);
	session_rule_sign(&((const ClosedSessionStage *) stage)->rule, line);
}
