/*
 * remember.c
 *	  The operator for lookups and volatile calls.
 *
 * An added row gets a serial number and is evaluated, once.  A retracted row is
 * not evaluated: what it produced is looked up, in the stage's memory or, if
 * the stream's rows carry the keys of their inputs, in the target.
 */
#include "postgres.h"

#include "compat/compat.h"
#include "multiset/multiset.h"
#include "operators/context.h"
#include "operators/operator.h"
#include "operators/state.h"
#include "plan/stages/remember.h"
#include "plan/term.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "row/row_order.h"
#include "row/row_sorter.h"
#include "term/term.h"
#include "util/broken.h"

typedef struct Rememberer
{
	RowSink sink;
	OperatorContext *context;
	const RememberStage *stage;
	int nidentity;
	Multiset *memory;		/* NULL if the stage has none */
	MultisetCursor *cursor; /* on the memory, while rows are retracted */
	State *target;			/* open while rows are retracted, if there is no memory */
	Row row;				/* in the layout of the memory or the target */
	Delta *output;

	Delta *retracted;
	Delta *added;
	int64 first_serial;
	uint8 *has_output; /* a bit for each added row, where rows without must be noted */
} Rememberer;

static Delta *remember_finish(Operator *self, DeltaForm form);
static void split_input(RowSink *sink, Row row, int64 weight);
static void retract_rows(Rememberer *rememberer);
static void retract_from_memory(RowSink *sink, Row row, int64 weight);
static void retract_from_target(RowSink *sink, Row row, int64 weight);
static void evaluate_rows(Rememberer *rememberer);
static void keep_output(RowSink *sink, Row row, int64 weight);
static void remember_empty_result(RowSink *sink, Row row, int64 weight);
static Row output_part(const Rememberer *rememberer, Row row);

const OperatorMethods remember_operator = {
	.begin = collector_begin,
	.finish = remember_finish,
	.is_portable = operator_is_always_portable,
};

/* Retracts what the retracted rows produced, and then evaluates the added rows. */
static Delta *
remember_finish(Operator *self, DeltaForm form)
{
	const RememberStage *stage = (const RememberStage *) self->stage;
	Delta *input = collector_input(self);
	Rememberer rememberer = {.sink.put = split_input,
							 .context = self->context,
							 .stage = stage,
							 .nidentity = list_length(stage->identity)};

	if (form == DELTA_RAW && input->retractions > 0)
		input = delta_consolidate(input, NULL);

	rememberer.output = delta_create(stage->stage.output->desc);
	rememberer.retracted = delta_create(input->desc);
	rememberer.added = self->context->terms.deltas[stage->numbered->id] =
		delta_create(stage->numbered->desc);
	rememberer.first_serial = self->context->next_serial;
	rememberer.row = row_create(input->desc->natts + 2 + stage->stage.output->desc->natts);
	delta_replay(input, &rememberer.sink);
	delta_destroy(input);

	if (stage->memory != NULL)
		rememberer.memory = state_open_packed(self->context, stage->memory);
	if (rememberer.retracted->rows > 0)
		retract_rows(&rememberer);
	if (rememberer.added->rows > 0)
		evaluate_rows(&rememberer);
	if (rememberer.memory != NULL)
		multiset_close(rememberer.memory);
	delta_destroy(rememberer.retracted);
	rememberer.output->form = DELTA_NET;
	return rememberer.output;
}

/* A RowSink that sets retractions aside, and numbers each added copy of a row. */
static void
split_input(RowSink *sink, Row row, int64 weight)
{
	Rememberer *rememberer = (Rememberer *) sink;
	int ncolumns = rememberer->retracted->desc->natts;

	if (weight < 0)
	{
		delta_add(rememberer->retracted, row, weight);
		return;
	}
	memcpy(rememberer->row.values, row.values, ncolumns * sizeof(Datum));
	memcpy(rememberer->row.nulls, row.nulls, ncolumns * sizeof(bool));
	rememberer->row.nulls[ncolumns] = false;
	for (int64 i = 0; i < weight; i++)
	{
		rememberer->row.values[ncolumns] = Int64GetDatum(rememberer->context->next_serial++);
		delta_add(rememberer->added, rememberer->row, 1);
	}
}

/* Retracts what the retracted rows produced. */
static void
retract_rows(Rememberer *rememberer)
{
	const RememberStage *stage = rememberer->stage;

	if (stage->memory != NULL)
	{
		/* Both the input and the memory start with the identity, so this is the memory's order. */
		rememberer->retracted = delta_in_order(rememberer->retracted,
											   row_order_create(rememberer->retracted->desc, NIL));
		rememberer->cursor = multiset_cursor(rememberer->memory);
		rememberer->sink.put = retract_from_memory;
		delta_replay(rememberer->retracted, &rememberer->sink);
		return;
	}

	if (stage->stage.output->append_only)
		report_broken("a row was retracted from a stage that only takes additions");
	if (!stage->input_unique)
		rememberer->retracted = delta_consolidate(rememberer->retracted, NULL);
	rememberer->target = state_open_target(rememberer->context);
	rememberer->sink.put = retract_from_target;
	delta_replay(rememberer->retracted, &rememberer->sink);
	state_close(rememberer->target);
}

/* A RowSink that forgets as many of the oldest rows like this one as are retracted. */
static void
retract_from_memory(RowSink *sink, Row row, int64 weight)
{
	Rememberer *rememberer = (Rememberer *) sink;
	MultisetCursor *cursor = rememberer->cursor;
	int nidentity = rememberer->nidentity;
	int64 serial = -1;

	multiset_seek_before(cursor, row, nidentity);
	while (multiset_next_within(cursor, row, nidentity))
	{
		if (DatumGetInt64(cursor->row.values[nidentity]) != serial && weight++ == 0)
			return;
		serial = DatumGetInt64(cursor->row.values[nidentity]);
		if (DatumGetBool(cursor->row.values[nidentity + 1]))
			delta_add(rememberer->output, output_part(rememberer, cursor->row), -cursor->count);
		multiset_add(rememberer->memory, cursor->row, -cursor->count);
	}
	if (weight < 0 && !rememberer->stage->input_unique)
		report_broken("a row to be retracted is missing from the stream's state");
}

/* A RowSink that retracts the rows of the target that have this row's key. */
static void
retract_from_target(RowSink *sink, Row row, int64 weight)
{
	Rememberer *rememberer = (Rememberer *) sink;
	State *table = rememberer->target;

	for (int i = 0; i < rememberer->nidentity; i++)
	{
		int position = list_nth_int(rememberer->stage->target_key, i) - 1;

		rememberer->row.values[position] = row.values[i];
		rememberer->row.nulls[position] = row.nulls[i];
	}
	state_search(table, rememberer->row);
	while (state_next_match(table, rememberer->row, table->key))
		delta_add(rememberer->output, table->row, -1);
}

/*
 * Evaluates the added rows.  Where rows can be alike, one that produced nothing
 * is remembered too, or its retraction would take another's output.
 */
static void
evaluate_rows(Rememberer *rememberer)
{
	const RememberStage *stage = rememberer->stage;
	InputForm form = FORM_DELTA;

	if (stage->memory != NULL && !stage->input_unique)
		rememberer->has_output = palloc0(rememberer->added->rows / BITS_PER_BYTE + 1);

	rememberer->sink.put = keep_output;
	term_run(&rememberer->context->terms, stage->block, &form, 1, &rememberer->sink);
	if (rememberer->has_output != NULL)
	{
		rememberer->sink.put = remember_empty_result;
		delta_replay(rememberer->added, &rememberer->sink);
	}
}

/* A RowSink for evaluated rows, which come in the memory's layout. */
static void
keep_output(RowSink *sink, Row row, int64 weight)
{
	Rememberer *rememberer = (Rememberer *) sink;
	int64 number = DatumGetInt64(row.values[rememberer->nidentity]) - rememberer->first_serial;

	delta_add(rememberer->output, output_part(rememberer, row), 1);
	if (rememberer->memory != NULL)
		multiset_add(rememberer->memory, row, 1);
	if (rememberer->has_output != NULL)
		rememberer->has_output[number / BITS_PER_BYTE] |= 1 << (number % BITS_PER_BYTE);
}

/* A RowSink that remembers an added row if it produced nothing.  All its columns identify it. */
static void
remember_empty_result(RowSink *sink, Row row, int64 weight)
{
	Rememberer *rememberer = (Rememberer *) sink;
	int nkept = rememberer->nidentity + 1;
	int64 number = DatumGetInt64(row.values[rememberer->nidentity]) - rememberer->first_serial;

	if (rememberer->has_output[number / BITS_PER_BYTE] & (1 << (number % BITS_PER_BYTE)))
		return;
	memset(rememberer->row.nulls, true, rememberer->stage->memory->desc->natts * sizeof(bool));
	memcpy(rememberer->row.values, row.values, nkept * sizeof(Datum));
	memcpy(rememberer->row.nulls, row.nulls, nkept * sizeof(bool));
	rememberer->row.values[nkept] = BoolGetDatum(false);
	rememberer->row.nulls[nkept] = false;
	multiset_add(rememberer->memory, rememberer->row, 1);
}

/* The output columns of a row in the memory's layout. */
static Row
output_part(const Rememberer *rememberer, Row row)
{
	return (Row){.values = row.values + rememberer->nidentity + 2,
				 .nulls = row.nulls + rememberer->nidentity + 2};
}
