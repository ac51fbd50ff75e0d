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
#include "operators/operator.h"
#include "plan/plan.h"
#include "plan/stages/remember.h"
#include "plan/term.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "table/table.h"
#include "term/batch.h"
#include "term/term.h"
#include "util/broken.h"

typedef struct Memory
{
	RowSink sink;
	Batch *batch;
	const RememberStage *stage;
	int nidentity;
	KeyedTable *table; /* NULL if nothing is written or read */
	Row row;		   /* in its layout */
	Delta *output;

	Delta *retracted;
	Delta *added;
	int64 first_serial;
	uint8 *has_output; /* a bit for each added row, where rows without must be noted */
} Memory;

static Delta *remember_finish(Operator *self, DeltaForm form);
static void sort_row(RowSink *sink, Row row, int64 weight);
static void retract_rows(Memory *memory);
static void retract_from_memory(RowSink *sink, Row row, int64 weight);
static void retract_from_target(RowSink *sink, Row row, int64 weight);
static void evaluate_rows(Memory *memory);
static void keep_output(RowSink *sink, Row row, int64 weight);
static void remember_empty_result(RowSink *sink, Row row, int64 weight);
static Row output_part(const Memory *memory, Row row);

/* Starts the operator. */
Operator *
remember_begin(Batch *batch, const Stage *stage)
{
	Operator *self = select_begin(batch, stage);

	self->finish = remember_finish;
	return self;
}

/* Retracts, then evaluates. */
static Delta *
remember_finish(Operator *self, DeltaForm form)
{
	const RememberStage *stage = (const RememberStage *) self->stage;
	Delta *input = ((Collector *) self)->input;
	Memory memory = {{sort_row}, self->batch, stage, list_length(stage->identity)};

	if (form == DELTA_RAW && input->retractions > 0)
		input = delta_consolidate(input, NULL);

	memory.output = delta_create(stage->stage.output->desc);
	memory.retracted = delta_create(input->desc);
	memory.added = self->batch->deltas[stage->numbered->id] = delta_create(stage->numbered->desc);
	memory.first_serial = self->batch->next_serial;
	memory.row = row_create(input->desc->natts + 2 + stage->stage.output->desc->natts);
	delta_replay(input, &memory.sink);
	delta_destroy(input);

	if (memory.retracted->rows > 0)
		retract_rows(&memory);
	if (memory.added->rows > 0)
		evaluate_rows(&memory);
	delta_destroy(memory.retracted);
	memory.output->form = DELTA_NET;
	return memory.output;
}

/* A RowSink that sets retractions aside, and numbers each added copy of a row. */
static void
sort_row(RowSink *sink, Row row, int64 weight)
{
	Memory *memory = (Memory *) sink;
	int ncolumns = memory->retracted->desc->natts;

	if (weight < 0)
	{
		delta_add(memory->retracted, row, weight);
		return;
	}
	memcpy(memory->row.values, row.values, ncolumns * sizeof(Datum));
	memcpy(memory->row.nulls, row.nulls, ncolumns * sizeof(bool));
	memory->row.nulls[ncolumns] = false;
	for (int64 i = 0; i < weight; i++)
	{
		memory->row.values[ncolumns] = Int64GetDatum(memory->batch->next_serial++);
		delta_add(memory->added, memory->row, 1);
	}
}

/* Retracts what the retracted rows produced. */
static void
retract_rows(Memory *memory)
{
	const RememberStage *stage = memory->stage;
	Runtime *runtime = memory->batch->runtime;

	if (!stage->input_unique)
		memory->retracted = delta_consolidate(memory->retracted, NULL);

	if (stage->memory != NULL)
		memory->table = batch_open_table(memory->batch, stage->memory);
	else if (stage->stage.output->append_only)
		report_broken("a row was retracted from a stage that only takes additions");
	else
		memory->table = keyed_open(runtime->tables[0], &runtime->plan->target, NULL, NULL);

	memory->sink.put = stage->memory != NULL ? retract_from_memory : retract_from_target;
	delta_replay(memory->retracted, &memory->sink);
	keyed_close(memory->table);
	memory->table = NULL;
}

/* A RowSink that forgets as many of the oldest rows like this one as are retracted. */
static void
retract_from_memory(RowSink *sink, Row row, int64 weight)
{
	Memory *memory = (Memory *) sink;
	KeyedTable *table = memory->table;
	int64 serial = -1;

	keyed_search(table, row);
	while (keyed_next_match(table, row, table->key))
	{
		if (DatumGetInt64(table->found.values[memory->nidentity]) != serial && weight++ == 0)
			return;
		serial = DatumGetInt64(table->found.values[memory->nidentity]);
		if (DatumGetBool(table->found.values[memory->nidentity + 1]))
			delta_add(memory->output, output_part(memory, table->found), -1);
		keyed_delete(table, &table->found_tid);
	}
	if (weight < 0 && !memory->stage->input_unique)
		report_broken("a row to be retracted is missing from the stream's state");
}

/* A RowSink that retracts the rows of the target that have this row's key. */
static void
retract_from_target(RowSink *sink, Row row, int64 weight)
{
	Memory *memory = (Memory *) sink;
	KeyedTable *table = memory->table;

	for (int i = 0; i < memory->nidentity; i++)
	{
		int position = list_nth_int(memory->stage->target_key, i) - 1;

		memory->row.values[position] = row.values[i];
		memory->row.nulls[position] = row.nulls[i];
	}
	keyed_search(table, memory->row);
	while (keyed_next_match(table, memory->row, table->key))
		delta_add(memory->output, table->found, -1);
}

/*
 * Evaluates the added rows.  Where rows can be alike, one that produced nothing
 * is remembered too, or its retraction would take another's output.
 */
static void
evaluate_rows(Memory *memory)
{
	const RememberStage *stage = memory->stage;
	InputForm form = FORM_DELTA;

	if (stage->memory != NULL)
		memory->table = batch_open_table(memory->batch, stage->memory);
	if (stage->memory != NULL && !stage->input_unique)
		memory->has_output = palloc0(memory->added->rows / BITS_PER_BYTE + 1);

	memory->sink.put = keep_output;
	term_run(memory->batch, stage->block, &form, 1, &memory->sink);
	if (memory->has_output != NULL)
	{
		memory->sink.put = remember_empty_result;
		delta_replay(memory->added, &memory->sink);
	}
	if (memory->table != NULL)
		keyed_close(memory->table);
}

/* A RowSink for evaluated rows, which come in the memory's layout. */
static void
keep_output(RowSink *sink, Row row, int64 weight)
{
	Memory *memory = (Memory *) sink;
	int64 number = DatumGetInt64(row.values[memory->nidentity]) - memory->first_serial;

	delta_add(memory->output, output_part(memory, row), 1);
	if (memory->table != NULL)
		keyed_insert(memory->table, row);
	if (memory->has_output != NULL)
		memory->has_output[number / BITS_PER_BYTE] |= 1 << (number % BITS_PER_BYTE);
}

/* A RowSink that remembers an added row if it produced nothing.  All its columns identify it. */
static void
remember_empty_result(RowSink *sink, Row row, int64 weight)
{
	Memory *memory = (Memory *) sink;
	int nkept = memory->nidentity + 1;
	int64 number = DatumGetInt64(row.values[memory->nidentity]) - memory->first_serial;

	if (memory->has_output[number / BITS_PER_BYTE] & (1 << (number % BITS_PER_BYTE)))
		return;
	memset(memory->row.nulls, true, memory->stage->memory->desc->natts * sizeof(bool));
	memcpy(memory->row.values, row.values, nkept * sizeof(Datum));
	memcpy(memory->row.nulls, row.nulls, nkept * sizeof(bool));
	memory->row.values[nkept] = BoolGetDatum(false);
	memory->row.nulls[nkept] = false;
	keyed_insert(memory->table, memory->row);
}

/* The output columns of a row in the memory's layout. */
static Row
output_part(const Memory *memory, Row row)
{
	return (Row){row.values + memory->nidentity + 2, row.nulls + memory->nidentity + 2};
}
