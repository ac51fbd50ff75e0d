/*
 * fixed_window.c
 *	  The operator that passes on the events which have an open window of tumble() or hop().
 */
#include "postgres.h"

#include "functions/fixed_window.h"
#include "operators/closing/watermark.h"
#include "operators/events.h"
#include "operators/operator.h"
#include "plan/closing/closing.h"
#include "row/delta.h"

typedef struct Judge
{
	RowSink sink;
	const FixedWindowStage *stage;
	Watermark watermark;
	Delta *output;
} Judge;

static Delta *fixed_window_finish(Operator *self, DeltaForm form);
static void judge_event(RowSink *sink, Row row, int64 weight);
static bool has_open_window(const FixedWindowStage *stage, int64 time, int64 watermark);

const OperatorMethods watermark_operator = {
	.begin = collector_begin,
	.finish = fixed_window_finish,
	.is_portable = operator_is_always_portable,
};

/* Judges the events in order of arrival. */
static Delta *
fixed_window_finish(Operator *self, DeltaForm form)
{
	const FixedWindowStage *stage = (const FixedWindowStage *) self->stage;
	Judge judge = {.sink.put = judge_event,
				   .stage = stage,
				   .watermark = watermark_read(self->context, &stage->watermark),
				   .output = delta_create(self->stage->output->desc)};

	events_replay(events_in_order(self), &judge.sink);
	watermark_end_events(&judge.watermark);
	watermark_write(&judge.watermark);
	return judge.output;
}

/* A RowSink that outputs an event with the watermark that it met, or rejects it. */
static void
judge_event(RowSink *sink, Row row, int64 weight)
{
	Judge *judge = (Judge *) sink;
	int64 time;

	if (!watermark_take_event(&judge->watermark, row, &time))
		return;
	if (!has_open_window(judge->stage, time, judge->watermark.reached))
	{
		watermark_reject_event(&judge->watermark, row);
		return;
	}
	row_set(row, judge->stage->result_column, Int64GetDatum(judge->watermark.reached));
	delta_add(judge->output, row, 1);
}

/* Whether any window that holds a time ends after the watermark. */
static bool
has_open_window(const FixedWindowStage *stage, int64 time, int64 watermark)
{
	Oid type = stage->watermark.type;

	if (time >= watermark)
		return true;
	if (stage->is_hop)
		return hop_ends_after(stage->step, stage->size, time, type, watermark);
	return period_start(stage->size, period_number(stage->size, time, type) + 1, type) > watermark;
}
