/*
 * admit.c
 *	  The operator for a source that had rows when a stream was made WITH NO DATA.
 *
 * It stores the rows that count, and drops the retraction of any other.  Its
 * input comes straight from the log, settled in order: no row is retracted in two
 * places, and all retractions are of rows from before the batch.
 */
#include "postgres.h"

#include "compat/compat.h"
#include "operators/operator.h"
#include "plan/plan.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "table/table.h"
#include "term/batch.h"

typedef struct Admission
{
	RowSink sink;
	KeyedTable *counted;
	RowKey *whole;
	Delta *output;
} Admission;

static Delta *admit_finish(Operator *self, DeltaForm form);
static void admit_row(RowSink *sink, Row row, int64 weight);

/* Starts the operator. */
Operator *
admit_begin(Batch *batch, const Stage *stage)
{
	Operator *self = select_begin(batch, stage);

	self->finish = admit_finish;
	return self;
}

/* Applies the changes to the counted rows, and returns those that had an effect. */
static Delta *
admit_finish(Operator *self, DeltaForm form)
{
	const Collection *output = self->stage->output;
	Delta *input = ((Collector *) self)->input;
	Admission admission = {{admit_row},
						   batch_open_table(self->batch, output->table),
						   row_key_whole(output->desc),
						   delta_create(output->desc)};

	delta_replay(input, &admission.sink);
	delta_destroy(input);
	keyed_close(admission.counted);
	admission.output->form = DELTA_NET;
	return admission.output;
}

/* A RowSink that applies one change. */
static void
admit_row(RowSink *sink, Row row, int64 weight)
{
	Admission *admission = (Admission *) sink;
	KeyedTable *counted = admission->counted;
	int64 applied = 0;

	for (; applied < weight; applied++)
		keyed_insert(counted, row);

	if (weight < 0)
		keyed_search(counted, row);
	for (; applied > weight && keyed_next_match(counted, row, admission->whole); applied--)
		keyed_delete(counted, &counted->found_tid);

	if (applied != 0)
		delta_add(admission->output, row, applied);
}
