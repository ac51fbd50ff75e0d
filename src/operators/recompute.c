/*
 * recompute.c
 *	  The operator for aggregates and window functions that cannot be undone row by row.
 *
 * It stores its input.  For each key that the batch touches, it reads all input
 * rows and has PostgreSQL evaluate them, and retracts the stored output.  What has
 * not changed cancels out when the output is stored.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "operators/context.h"
#include "operators/events.h"
#include "operators/operator.h"
#include "operators/state.h"
#include "plan/stages/recompute.h"
#include "plan/state.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "term/term.h"

typedef struct Recomputer
{
	RowSink sink;
	OperatorContext *context;
	const RecomputeStage *stage;
	Delta *output;

	/* the present pass */
	RowMap *touched;
	Delta *postponed; /* changes whose keys did not fit in memory */
} Recomputer;

static Delta *recompute_finish(Operator *self, DeltaForm form);
static void note_key(RowSink *sink, Row row, int64 weight);
static void recompute_touched(Recomputer *recomputer);
static void read_rows(Recomputer *recomputer, const StateTable *table, const Locator *locator,
					  Delta *delta, int64 weight);

const OperatorMethods recompute_operator = {
	.begin = collector_begin,
	.finish = recompute_finish,
	.is_portable = operator_is_always_portable,
};

/* Stores the changes, and recomputes their keys, as many at a time as fit in memory. */
static Delta *
recompute_finish(Operator *self, DeltaForm form)
{
	const RecomputeStage *stage = (const RecomputeStage *) self->stage;
	const StateTable *table = stage->rows->table;
	Delta *changes = collector_input(self);
	RowKey *key = row_key_create(table->desc, stage->input_key, MATCH_EQUALITY);
	Recomputer recomputer = {.sink.put = note_key,
							 .context = self->context,
							 .stage = stage,
							 .output = delta_create(stage->stage.output->desc)};

	state_apply(self->context, table, false, &changes);

	/* The changes are then all the rows.  Without GROUP BY, even none give a result. */
	if (self->context->terms.filling)
	{
		Delta *rows = delta_create(stage->rows->desc);

		events_replay(changes, &rows->sink);
		term_run_over(&self->context->terms, stage->block, rows, &recomputer.output->sink);
		delta_destroy(rows);
		return recomputer.output;
	}

	while (changes->rows > 0)
	{
		recomputer.touched = row_map_create(table->desc, table->desc->natts, key, 0);
		recomputer.postponed = delta_create(table->desc);
		delta_replay(changes, &recomputer.sink);
		delta_destroy(changes);
		recompute_touched(&recomputer);
		row_map_destroy(recomputer.touched);
		changes = recomputer.postponed;
	}
	delta_destroy(changes);
	return recomputer.output;
}

/* A RowSink that notes the key of a change, or postpones it. */
static void
note_key(RowSink *sink, Row row, int64 weight)
{
	Recomputer *recomputer = (Recomputer *) sink;
	RowMap *touched = recomputer->touched;
	uint64 hash = row_key_hash(touched->key, row);

	if (row_map_find(touched, row, hash) != NULL)
		return;
	if (touched->first != NULL && row_map_is_full(touched))
		delta_add(recomputer->postponed, row, 1);
	else
		row_map_add(touched, row, hash);
}

/* Replaces the output of the touched keys. */
static void
recompute_touched(Recomputer *recomputer)
{
	const RecomputeStage *stage = recomputer->stage;
	MemoryContext scratch = scratch_create();
	MemoryContext previous = MemoryContextSwitchTo(scratch);

	Delta *rows = delta_create(stage->rows->desc);

	read_rows(recomputer, stage->stage.output->table, &stage->output_locator, recomputer->output,
			  -1);
	read_rows(recomputer, stage->rows->table, &stage->input_locator, rows, 1);

	term_run_over(&recomputer->context->terms, stage->block, rows, &recomputer->output->sink);
	delta_destroy(rows);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
}

/* Adds the rows that a table has for the touched keys to a delta. */
static void
read_rows(Recomputer *recomputer, const StateTable *table, const Locator *locator, Delta *delta,
		  int64 weight)
{
	State *rows = state_open(recomputer->context, table, locator);
	Row key = row_create(table->desc->natts);
	MemoryContext scratch = scratch_create();
	MemoryContext previous = MemoryContextSwitchTo(scratch);

	for (RowMapEntry *entry = recomputer->touched->first; entry != NULL; entry = entry->next)
	{
		ListCell *from;
		ListCell *to;

		forboth(from, recomputer->stage->input_key, to, locator->columns)
		{
			key.values[lfirst_int(to) - 1] = entry->row.values[lfirst_int(from) - 1];
			key.nulls[lfirst_int(to) - 1] = entry->row.nulls[lfirst_int(from) - 1];
		}
		state_search(rows, key);
		while (state_next_match(rows, key, rows->key))
		{
			delta_add(delta, rows->row, weight);
			MemoryContextReset(scratch);
		}
	}
	MemoryContextSwitchTo(previous);
	state_close(rows);
}
