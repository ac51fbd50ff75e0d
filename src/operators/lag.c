/*
 * lag.c
 *	  The operator for lag() and lags() in the order of arrival.
 *
 * Each key has a ring of as many slots as the calls look back.  Row n of the key is in
 * slot n modulo that, and slot 0 also counts the key's rows.
 */
#include "postgres.h"

#include "utils/array.h"

#include "operators/events.h"
#include "operators/operator.h"
#include "operators/state.h"
#include "plan/stages/events.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "row/sort.h"
#include "util/broken.h"

typedef struct Lagger
{
	RowSink sink;
	const LagStage *stage;
	State *slots;
	Delta *output;
} Lagger;

static Delta *lag_finish(Operator *self, DeltaForm form);
static void lag_row(RowSink *sink, Row row, int64 weight);
static void evaluate_call(Lagger *lagger, int number, Row row, int64 count);
static void remember_row(Lagger *lagger, Row row, int64 count);
static Row slot_key(const Lagger *lagger, Row row, int64 position);

const OperatorMethods lag_operator = {
	.begin = collector_begin,
	.finish = lag_finish,
	.is_portable = operator_is_always_portable,
};

/* Gives the batch's rows their earlier values, in the order of arrival. */
static Delta *
lag_finish(Operator *self, DeltaForm form)
{
	const LagStage *stage = (const LagStage *) self->stage;
	Lagger lagger = {.sink.put = lag_row,
					 .stage = stage,
					 .slots = state_open(self->context, stage->ordered.table, NULL),
					 .output = delta_create(self->stage->output->desc)};

	events_replay(events_in_order(self), &lagger.sink);
	state_close(lagger.slots);
	return lagger.output;
}

/* A RowSink that outputs a row with its results, and remembers its values. */
static void
lag_row(RowSink *sink, Row row, int64 weight)
{
	Lagger *lagger = (Lagger *) sink;
	const Row *first = state_get(lagger->slots, slot_key(lagger, row, 0));
	int64 count = first != NULL ? row_int64(*first, lagger->stage->ordered.nkeys + LAG_COUNT) : 0;

	for (int i = 0; i < list_length(lagger->stage->calls); i++)
		evaluate_call(lagger, i, row, count);
	delta_add(lagger->output, row, 1);
	remember_row(lagger, row, count);
	state_flush_if_full(lagger->slots);
}

/* Sets the result of one call in a row.  "count" rows with its key have come before it. */
static void
evaluate_call(Lagger *lagger, int number, Row row, int64 count)
{
	const LagCall *call = list_nth(lagger->stage->calls, number);
	Form_pg_attribute attr = TupleDescAttr(lagger->output->desc, call->value_column - 1);
	int length = call->furthest - call->nearest + 1;
	int lower_bound = 1;
	Row found = row_create(length);

	for (int i = 0; i < length; i++)
	{
		int offset = call->nearest + i;
		const Row *holder = &row;
		int column = offset == 0 ? call->value_column : call->default_column;

		if (offset > 0 && offset <= count)
		{
			holder = state_get(lagger->slots, slot_key(lagger, row, count - offset));
			column = lagger->stage->ordered.nkeys + LAG_COUNT + number + 1;
		}
		if (holder == NULL)
			report_broken("a recent value is missing from the stream's state");
		found.values[i] = holder->values[column - 1];
		found.nulls[i] = holder->nulls[column - 1];
	}

	row.values[call->result_column - 1] = found.values[0];
	row.nulls[call->result_column - 1] = found.nulls[0];
	if (call->is_array)
		row_set(row, call->result_column,
				PointerGetDatum(construct_md_array(found.values, found.nulls, 1, &length,
												   &lower_bound, attr->atttypid, attr->attlen,
												   attr->attbyval, attr->attalign)));
}

/* Stores a row's values in its key's ring, and counts it.  "count" rows have come before it. */
static void
remember_row(Lagger *lagger, Row row, int64 count)
{
	const LagStage *stage = lagger->stage;
	int count_column = stage->ordered.nkeys + LAG_COUNT;
	Row slot = slot_key(lagger, row, count);
	ListCell *cell;

	foreach(cell, stage->calls)
	{
		int position = ((LagCall *) lfirst(cell))->value_column - 1;

		slot.values[count_column + foreach_current_index(cell)] = row.values[position];
		slot.nulls[count_column + foreach_current_index(cell)] = row.nulls[position];
	}
	if (count % stage->depth != 0)
	{
		int ncolumns = stage->ordered.table->desc->natts;

		state_put(lagger->slots, slot);
		slot = row_alias(*state_get(lagger->slots, slot_key(lagger, row, 0)), ncolumns, ncolumns);
	}
	row_set(slot, count_column, Int64GetDatum(count + 1));
	state_put(lagger->slots, slot);
}

/* A row of the table with only its key: the slot for this position in an input row's ring. */
static Row
slot_key(const Lagger *lagger, Row row, int64 position)
{
	const LagStage *stage = lagger->stage;
	Row key = row_alias(row, stage->ordered.nkeys, stage->ordered.table->desc->natts);

	row_set(key, stage->ordered.nkeys + LAG_SLOT, Int64GetDatum(position % stage->depth));
	return key;
}
