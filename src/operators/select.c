/*
 * select.c
 *	  The operator that passes its rows on, and the start of those that want all
 *	  their input at once.
 */
#include "postgres.h"

#include "compat/compat.h"
#include "operators/operator.h"
#include "plan/plan.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "term/batch.h"

static void collect_row(RowSink *sink, Row row, int64 weight);
static Delta *collect_finish(Operator *self, DeltaForm form);

/* Starts a Collector.  Another operator replaces its "finish". */
Operator *
select_begin(Batch *batch, const Stage *stage)
{
	Collector *collector = palloc(sizeof(Collector));

	collector->operator=(Operator){{collect_row}, batch, stage, collect_finish};
	collector->input = delta_create(stage->input_desc);
	return &collector->operator;
}

/* Keeps a row. */
static void
collect_row(RowSink *sink, Row row, int64 weight)
{
	delta_add(((Collector *) sink)->input, row, weight);
}

/* Returns the rows.  Pairs are still pairs only if the output has kept the key. */
static Delta *
collect_finish(Operator *self, DeltaForm form)
{
	Delta *delta = ((Collector *) self)->input;

	delta->form = self->stage->output->unique ? form : Min(form, DELTA_NET);
	return delta;
}
