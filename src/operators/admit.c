/*
 * admit.c
 *	  The operator for a source that had rows when a stream was made WITH NO DATA.
 *
 * It stores the rows that count, and drops the retraction of any other.  Its
 * input comes straight from the log, netted in order: no row is retracted in two
 * places, and all retractions are of rows from before the batch.
 */
#include "postgres.h"

#include "compat/compat.h"
#include "operators/operator.h"
#include "operators/state.h"
#include "plan/plan.h"
#include "row/delta.h"
#include "row/row_key.h"

typedef struct Admission
{
	RowSink sink;
	State *counted;
	RowKey *whole;
	Delta *output;
} Admission;

static Delta *admit_finish(Operator *self, DeltaForm form);
static void admit_row(RowSink *sink, Row row, int64 weight);

const OperatorMethods admit_operator = {
	.begin = collector_begin,
	.finish = admit_finish,
	.is_portable = operator_is_always_portable,
};

/* Applies the changes to the counted rows, and returns those that had an effect. */
static Delta *
admit_finish(Operator *self, DeltaForm form)
{
	const Collection *output = self->stage->output;
	Delta *input = collector_input(self);
	Admission admission = {.sink.put = admit_row,
						   .counted = state_open(self->context, output->table, NULL),
						   .whole = row_key_whole(output->desc),
						   .output = delta_create(output->desc)};

	delta_replay(input, &admission.sink);
	delta_destroy(input);
	state_close(admission.counted);
	admission.output->form = DELTA_NET;
	return admission.output;
}

/* A RowSink that stores an added row, or deletes a retracted one if it was counted. */
static void
admit_row(RowSink *sink, Row row, int64 weight)
{
	Admission *admission = (Admission *) sink;
	State *counted = admission->counted;
	int64 applied = 0;

	for (; applied < weight; applied++)
		state_insert(counted, row);

	if (weight < 0)
		state_search(counted, row);
	for (; applied > weight && state_next_match(counted, row, admission->whole); applied--)
		state_delete(counted, counted->position);

	if (applied != 0)
		delta_add(admission->output, row, applied);
}
