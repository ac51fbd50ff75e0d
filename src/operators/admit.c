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
#include "multiset/multiset.h"
#include "operators/operator.h"
#include "operators/state.h"
#include "plan/plan.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "row/row_sorter.h"

typedef struct Admission
{
	RowSink sink;
	Delta *output;

	/* If blocks join the counted rows, each is a tuple. */
	State *counted;
	RowKey *whole;

	/* Otherwise they are packed. */
	Multiset *packed;
	RowSorter *retracted;
} Admission;

static Delta *admit_finish(Operator *self, DeltaForm form);
static void admit_row(RowSink *sink, Row row, int64 weight);
static void admit_addition(RowSink *sink, Row row, int64 weight);
static void admit_retractions(Admission *admission);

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
	Admission admission = {.output = delta_create(output->desc)};

	if (output->table->is_packed)
	{
		admission.sink.put = admit_addition;
		admission.packed = state_open_packed(self->context, output->table);
		admission.retracted = row_sorter_create(multiset_order(admission.packed));
		delta_replay(input, &admission.sink);
		admit_retractions(&admission);
		row_sorter_destroy(admission.retracted);
		multiset_close(admission.packed);
	}
	else
	{
		admission.sink.put = admit_row;
		admission.counted = state_open(self->context, output->table, NULL);
		admission.whole = row_key_whole(output->desc);
		delta_replay(input, &admission.sink);
		state_close(admission.counted);
	}
	delta_destroy(input);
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

/* A RowSink that stores an added row in packed state, and sets a retraction aside. */
static void
admit_addition(RowSink *sink, Row row, int64 weight)
{
	Admission *admission = (Admission *) sink;

	if (weight < 0)
	{
		row_sorter_add(admission->retracted, row, weight);
		return;
	}
	multiset_add(admission->packed, row, weight);
	delta_add(admission->output, row, weight);
}

/* Applies the retractions that were set aside, as far as their rows counted before the batch. */
static void
admit_retractions(Admission *admission)
{
	MultisetCursor *cursor = multiset_cursor(admission->packed);
	Run run;

	while (row_sorter_read(admission->retracted, &run))
	{
		for (int i = 0; i < run.count; i++)
		{
			int64 counted = multiset_count(cursor, run.rows[i].row);
			int64 weight = Max(run.rows[i].weight, -counted);

			if (weight == 0)
				continue;
			multiset_add(admission->packed, run.rows[i].row, weight);
			delta_add(admission->output, run.rows[i].row, weight);
		}
	}
}
