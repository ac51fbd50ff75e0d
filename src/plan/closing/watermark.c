/*
 * watermark.c
 *	  Builds the stage that judges events for tumble() and hop() by a watermark, and the part
 *	  of it that sessions share.
 *
 * The calls of both start with the time, and end with the delay, the timeout and the time of
 * arrival.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/timestamp.h"

#include "compat/compat.h"
#include "functions/period.h"
#include "plan/closing/closing.h"
#include "plan/expiry.h"
#include "plan/rejects.h"
#include "plan/stages/methods.h"
#include "plan/stages/stages.h"
#include "querytree/querytree.h"
#include "row/delta.h"

static Interval *interval_argument(const WindowFunc *call, int position);
static void show_columns(EventWindowBuilder *builder, WatermarkStage *stage);
static TupleDesc describe_progress(void);
static TupleDesc describe_late_events(void);
static StageExpiry fixed_window_plan_expiry(ExpiryPlan *expiry, const Stage *stage,
											TimeColumn output);

const StageMethods watermark_stage_methods = {
	.name = "watermark",
	.cost = NULL,
	.stores_own_output = false,
	.keeps_join_order = false,
	.may_round_differently = false,
	.finish = stage_finish_nothing,
	.operator_block = stage_no_block,
	.keeps_appending = stage_keeps_appending,
	.plan_expiry = fixed_window_plan_expiry,
	.trace_column = stage_trace_same_column,
	.unsearched_by_fill = stage_no_tables,
	.sign = watermark_stage_sign,
};

/* Builds the stage for watermark(time, step, size, delay, timeout).  tumble() has a step of 0. */
void
fixed_window_stage_build(EventWindowBuilder *builder)
{
	FixedWindowStage *stage = palloc0(sizeof(FixedWindowStage));
	WindowFunc *call = linitial(builder->calls);
	const Interval *step = interval_argument(call, 1);

	if (builder->nkeys > 0)
		event_window_refuse_call(call);
	watermark_stage_begin(builder, &stage->watermark);
	stage->size = period_from_interval(interval_argument(call, 2), "a window's size");
	period_check_type(stage->size, stage->watermark.type);
	stage->is_hop = step->month != 0 || step->day != 0 || step->time != 0;
	if (stage->is_hop)
	{
		stage->step = period_from_interval(step, "a window's step");
		period_check_type(stage->step, stage->watermark.type);
		period_check_hop(stage->step, stage->size);
	}
	stage->result_column = event_window_add_result(builder, call);
	watermark_stage_add(
		builder, &stage->watermark, STAGE_WATERMARK,
		event_window_take_events(builder, &stage->watermark.ordered, "closing a window"));
}

/* Reads the arguments that concern the watermark, and adds the input columns for them. */
void
watermark_stage_begin(EventWindowBuilder *builder, WatermarkStage *stage)
{
	WindowFunc *call = linitial(builder->calls);
	Node *time = linitial(call->args);
	int count = list_length(call->args);

	stage->type = exprType(time);
	if (!is_time_type(stage->type))
		event_window_refuse_call(call);
	stage->delay = interval_microseconds(interval_argument(call, count - 3), "a delay");
	stage->timeout = interval_microseconds(interval_argument(call, count - 2), "a timeout");
	stage->time_column = event_window_add_input(builder, time);
	stage->commit_column = event_window_add_input(builder, llast(call->args));
	show_columns(builder, stage);

	/* The windows get the very time that was judged, even if it is volatile. */
	event_window_read_column(builder, time, stage->time_column);
}

/* Gives the stage its tables for the watermark, and adds it to the plan. */
void
watermark_stage_add(EventWindowBuilder *builder, WatermarkStage *stage, StageKind kind,
					List *blocks)
{
	Planner *planner = builder->planner;
	Stage *base = &stage->ordered.stage;

	stage->progress = state_table_create(planner, "watermark", describe_progress());
	stage->progress->is_updated = true;
	stage->late = state_table_create(planner, "late events", describe_late_events());
	base->tables = list_concat(base->tables, list_make2(stage->progress, stage->late));
	base->is_timed = stage->timeout > 0;
	planner->plan->is_timed |= base->is_timed;
	event_window_add_stage(builder, &stage->ordered, kind, blocks);
}

/* Appends to the signature the order of events, and how the watermark follows them. */
void
watermark_stage_sign(const Stage *stage, StringInfo line)
{
	const WatermarkStage *watermark = (const WatermarkStage *) stage;

	event_stage_sign(&watermark->ordered, line);
	appendStringInfo(line, " delay(" INT64_FORMAT ") timeout(" INT64_FORMAT ")", watermark->delay,
					 watermark->timeout);
}

/* The value of an argument that is a constant interval. */
static Interval *
interval_argument(const WindowFunc *call, int position)
{
	return DatumGetIntervalP(streaming_argument_value(list_nth(call->args, position)));
}

/* Has the record of a late event show each named column that the query reads of its input. */
static void
show_columns(EventWindowBuilder *builder, WatermarkStage *stage)
{
	Query *query = builder->query;
	ListCell *cell;

	foreach(cell, list_concat_unique(NIL, pull_vars_of_level((Node *) query->targetList, 0)))
	{
		Var *var = lfirst(cell);
		List *names = rt_fetch(var->varno, query->rtable)->eref->colnames;

		if (var->varlevelsup > 0 || var->varattno < 1 || var->varattno > list_length(names))
			continue;
		stage->shown_columns =
			lappend_int(stage->shown_columns, position_in(&builder->inputs, var));
		stage->shown_names = lappend(stage->shown_names, list_nth(names, var->varattno - 1));
		event_window_read_column(builder, var, llast_int(stage->shown_columns));
	}
}

/* The columns of WatermarkColumn. */
static TupleDesc
describe_progress(void)
{
	TupleDesc desc = CreateTemplateTupleDesc(WATERMARK_COLUMNS);

	TupleDescInitEntry(desc, WATERMARK_SHOWN, WATERMARK_MARKER_COLUMN, TIMESTAMPTZOID, -1, 0);
	TupleDescInitEntry(desc, WATERMARK_LATE_EVENTS, "late_events", INT8OID, -1, 0);
	TupleDescInitEntry(desc, WATERMARK_REACHED, "reached", INT8OID, -1, 0);
	TupleDescInitEntry(desc, WATERMARK_AT_LAST_EVENT, "at_last_event", INT8OID, -1, 0);
	TupleDescInitEntry(desc, WATERMARK_LAST_COMMIT, "last_commit", TIMESTAMPTZOID, -1, 0);
	return desc;
}

/* The columns of a table of late events, which must not pass for that of rejected rows. */
static TupleDesc
describe_late_events(void)
{
	TupleDesc desc = CreateTemplateTupleDesc(1 + REJECT_COLUMNS);

	TupleDescInitEntry(desc, 1, LATE_EVENT_MARKER_COLUMN, JSONBOID, -1, 0);
	describe_reject_columns(desc);
	TupleDescInitEntry(desc, 2 + REJECT_SQLSTATE, "code", TEXTOID, -1, 0);
	return desc;
}

/*
 * Plans expiry.  Only by their own time can events be dropped unseen: the windows that they would
 * have closed are older still.
 */
static StageExpiry
fixed_window_plan_expiry(ExpiryPlan *expiry, const Stage *stage, TimeColumn output)
{
	if (output.column != ((const WatermarkStage *) stage)->time_column)
		return (StageExpiry){.output = output};
	return (StageExpiry){.input = output};
}
