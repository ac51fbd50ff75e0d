/*
 * refresh.c
 *	  The operator for what is evaluated again every refresh_interval.
 *
 * An added row gets a serial number, is stored, and is evaluated at once.  A retracted row takes
 * back the results that are stored under its number.  A refresh evaluates all stored rows, and
 * passes on only the results that differ.
 */
#include "postgres.h"

#include "compat/compat.h"
#include "multiset/multiset.h"
#include "operators/context.h"
#include "operators/operator.h"
#include "operators/state.h"
#include "plan/stages/refresh.h"
#include "plan/term.h"
#include "row/delta.h"
#include "row/row_order.h"
#include "row/row_sorter.h"
#include "term/term.h"
#include "util/broken.h"

typedef struct Refresher
{
	RowSink sink;
	OperatorContext *context;
	const RefreshStage *stage;
	int ncolumns; /* of the input; the serial number comes after them */
	Multiset *inputs;
	Multiset *results;
	MultisetCursor *input_cursor;
	MultisetCursor *result_cursor;
	Row row;		/* a numbered row */
	Delta *pending; /* the numbered rows to evaluate */
	Delta *changes; /* to the results */
	Delta *output;
} Refresher;

static Delta *refresh_finish(Operator *self, DeltaForm form);
static void take_input(RowSink *sink, Row row, int64 weight);
static void add_row(Refresher *refresher, Row row);
static void retract_rows(Refresher *refresher, Row row, int64 count);
static void copy_all(Multiset *set, Delta *to, int sign);
static void apply_change(RowSink *sink, Row row, int64 weight);

const OperatorMethods refresh_operator = {
	.begin = collector_begin,
	.finish = refresh_finish,
	.is_portable = operator_is_always_portable,
};

/* Applies the changes to the input, and evaluates the added rows, or at a refresh all rows. */
static Delta *
refresh_finish(Operator *self, DeltaForm form)
{
	const RefreshStage *stage = (const RefreshStage *) self->stage;
	OperatorContext *context = self->context;
	Delta *input = collector_input(self);
	InputForm as_delta = FORM_DELTA;
	Refresher refresher = {.sink.put = take_input,
						   .context = context,
						   .stage = stage,
						   .ncolumns = input->desc->natts,
						   .inputs = state_open_packed(context, stage->inputs),
						   .results = state_open_packed(context, stage->results),
						   .row = row_create(stage->numbered->desc->natts),
						   .pending = delta_create(stage->numbered->desc),
						   .changes = delta_create(stage->results->desc),
						   .output = delta_create(stage->stage.output->desc)};

	if (input->retractions > 0)
	{
		input = delta_consolidate(input, NULL);
		if (refresher.ncolumns > 0)
			input = delta_in_order(input, row_order_create(input->desc, NIL));
		refresher.input_cursor = multiset_cursor(refresher.inputs);
		refresher.result_cursor = multiset_cursor(refresher.results);
	}
	delta_replay(input, &refresher.sink);
	delta_destroy(input);

	if (context->refreshes)
	{
		multiset_flush(refresher.inputs);
		copy_all(refresher.inputs, refresher.pending, 1);
		copy_all(refresher.results, refresher.changes, -1);
	}
	context->terms.deltas[stage->numbered->id] = refresher.pending;
	if (refresher.pending->rows > 0)
		term_run(&context->terms, stage->block, &as_delta, 1, &refresher.changes->sink);
	if (context->refreshes)
		refresher.changes = delta_consolidate(refresher.changes, NULL);

	refresher.sink.put = apply_change;
	delta_replay(refresher.changes, &refresher.sink);
	delta_destroy(refresher.changes);
	multiset_close(refresher.inputs);
	multiset_close(refresher.results);
	refresher.output->form = DELTA_NET;
	return refresher.output;
}

/* A RowSink for the net changes to the input. */
static void
take_input(RowSink *sink, Row row, int64 weight)
{
	Refresher *refresher = (Refresher *) sink;

	if (weight < 0)
		retract_rows(refresher, row, -weight);
	for (int64 i = 0; i < weight; i++)
		add_row(refresher, row);
}

/* Numbers and stores one copy of an input row, and has it evaluated. */
static void
add_row(Refresher *refresher, Row row)
{
	memcpy(refresher->row.values, row.values, refresher->ncolumns * sizeof(Datum));
	memcpy(refresher->row.nulls, row.nulls, refresher->ncolumns * sizeof(bool));
	row_set(refresher->row, refresher->ncolumns + 1,
			Int64GetDatum(refresher->context->next_serial++));
	multiset_add(refresher->inputs, refresher->row, 1);
	if (!refresher->context->refreshes)
		delta_add(refresher->pending, refresher->row, 1);
}

/* Forgets the oldest copies of an input row.  Their results go too, unless a refresh drops all. */
static void
retract_rows(Refresher *refresher, Row row, int64 count)
{
	MultisetCursor *inputs = refresher->input_cursor;
	MultisetCursor *results = refresher->result_cursor;
	int ncolumns = refresher->ncolumns;

	multiset_seek_before(inputs, row, ncolumns);
	for (; count > 0; count--)
	{
		Row serial;

		if (!multiset_next_within(inputs, row, ncolumns))
			report_broken("a row to be retracted is missing from the stream's state");
		multiset_add(refresher->inputs, inputs->row, -1);
		if (refresher->context->refreshes)
			continue;

		serial =
			(Row){.values = inputs->row.values + ncolumns, .nulls = inputs->row.nulls + ncolumns};
		multiset_seek_before(results, serial, 1);
		while (multiset_next_within(results, serial, 1))
			delta_add(refresher->changes, results->row, -results->count);
	}
}

/* Adds all rows of a multiset to a delta, with their counts multiplied by the sign. */
static void
copy_all(Multiset *set, Delta *to, int sign)
{
	MultisetCursor *cursor = multiset_cursor(set);

	multiset_seek_rank(cursor, 0);
	while (multiset_next(cursor))
	{
		CHECK_FOR_INTERRUPTS();
		delta_add(to, cursor->row, sign * cursor->count);
	}
}

/* A RowSink that stores a change to the results, and passes it on without its serial number. */
static void
apply_change(RowSink *sink, Row row, int64 weight)
{
	Refresher *refresher = (Refresher *) sink;

	multiset_add(refresher->results, row, weight);
	delta_add(refresher->output, (Row){.values = row.values + 1, .nulls = row.nulls + 1}, weight);
}
