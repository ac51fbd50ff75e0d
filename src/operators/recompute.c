/*
 * recompute.c
 *	  The operator for aggregates and window functions that cannot be undone row by row.
 *
 * It stores its input, by group or partition.  For each key that the batch touches, it reads all
 * input rows and has PostgreSQL evaluate them, and retracts the stored output.  What has not
 * changed cancels out when the output is stored.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "multiset/multiset.h"
#include "operators/context.h"
#include "operators/events.h"
#include "operators/operator.h"
#include "operators/state.h"
#include "plan/stages/recompute.h"
#include "plan/state.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "row/row_order.h"
#include "row/row_sorter.h"
#include "term/term.h"

/* A RowSink that takes changes in the order of the stored input. */
typedef struct Recomputer
{
	RowSink sink;
	const RecomputeStage *stage;
	const RowOrder *order;
	RowKey *key;
	MultisetCursor *input;
	State *stored_output;
	Delta *rows; /* the input of the touched keys */
	Delta *output;

	/* The latest keys, which tie in the order.  Only a type without an order gives several. */
	List *latest;
	MemoryContext latest_memory;
} Recomputer;

static Delta *recompute_finish(Operator *self, DeltaForm form);
static void gather_touched(Recomputer *recomputer, OperatorContext *context, Multiset *input,
						   Delta *changes);
static void gather_key(RowSink *sink, Row row, int64 weight);
static bool is_new_key(Recomputer *recomputer, Row row);
static void retract_output(Recomputer *recomputer, Row row);

const OperatorMethods recompute_operator = {
	.begin = collector_begin,
	.finish = recompute_finish,
	.is_portable = operator_is_always_portable,
};

/* Stores the changes, and recomputes their keys. */
static Delta *
recompute_finish(Operator *self, DeltaForm form)
{
	const RecomputeStage *stage = (const RecomputeStage *) self->stage;
	OperatorContext *context = self->context;
	Multiset *input = state_open_packed(context, stage->input_table);
	Delta *changes = collector_input(self);
	Recomputer recomputer = {.sink.put = gather_key,
							 .stage = stage,
							 .rows = delta_create(stage->rows->desc),
							 .output = delta_create(stage->stage.output->desc)};

	if (!context->terms.filling)
		changes = delta_in_order(changes, multiset_order(input));
	else if (changes->retractions > 0)
		changes = delta_consolidate(changes, NULL);
	delta_replay(changes, multiset_sink(input));
	multiset_flush(input);

	/* In a fill the changes are all the rows. */
	if (context->terms.filling)
		events_replay(changes, &recomputer.rows->sink);
	else if (changes->rows > 0)
		gather_touched(&recomputer, context, input, changes);
	else
	{
		multiset_close(input);
		return recomputer.output;
	}
	multiset_close(input);

	/* Without GROUP BY, even no rows give a result. */
	term_run_over(&context->terms, stage->block, recomputer.rows, &recomputer.output->sink);
	delta_destroy(recomputer.rows);
	return recomputer.output;
}

/* Gathers the input and retracts the output of the keys of some changes, which it destroys. */
static void
gather_touched(Recomputer *recomputer, OperatorContext *context, Multiset *input, Delta *changes)
{
	const RecomputeStage *stage = recomputer->stage;

	recomputer->order = multiset_order(input);
	recomputer->key = row_key_create(stage->rows->desc, stage->input_key, MATCH_EQUALITY);
	recomputer->input = multiset_cursor(input);
	recomputer->stored_output =
		state_open(context, stage->stage.output->table, &stage->output_locator);
	recomputer->latest_memory = scratch_create();
	delta_replay(changes, &recomputer->sink);
	MemoryContextDelete(recomputer->latest_memory);
	state_close(recomputer->stored_output);
	delta_destroy(changes);
}

/* The RowSink of a Recomputer, which gathers the input of a change's key unless it has it. */
static void
gather_key(RowSink *sink, Row row, int64 weight)
{
	Recomputer *recomputer = (Recomputer *) sink;
	MultisetCursor *input = recomputer->input;
	int nkeys = list_length(recomputer->stage->input_key);

	if (!is_new_key(recomputer, row))
		return;
	retract_output(recomputer, row);
	multiset_seek_before(input, row, nkeys);
	while (multiset_next_within(input, row, nkeys))
	{
		bool belongs = row_key_equal(recomputer->key, row, input->row);

		MemoryContextReset(CurrentMemoryContext);
		for (int64 i = 0; belongs && i < input->count; i++)
			delta_add(recomputer->rows, input->row, 1);
	}
}

/* Whether a change is the first with its key, which is then noted. */
static bool
is_new_key(Recomputer *recomputer, Row row)
{
	TupleDesc desc = recomputer->stage->rows->desc;
	MemoryContext previous;
	Row *copy;
	ListCell *cell;

	foreach(cell, recomputer->latest)
	{
		if (row_key_equal(recomputer->key, *(Row *) lfirst(cell), row))
			return false;
	}
	if (recomputer->latest != NIL &&
		row_order_compare_first(recomputer->order, list_length(recomputer->stage->input_key),
								*(Row *) linitial(recomputer->latest), row) != 0)
	{
		MemoryContextReset(recomputer->latest_memory);
		recomputer->latest = NIL;
	}

	previous = MemoryContextSwitchTo(recomputer->latest_memory);
	copy = palloc(sizeof(Row));
	*copy = row_copy(desc, desc->natts, row);
	recomputer->latest = lappend(recomputer->latest, copy);
	MemoryContextSwitchTo(previous);
	return true;
}

/* Retracts the stored output for the key of an input row. */
static void
retract_output(Recomputer *recomputer, Row row)
{
	const RecomputeStage *stage = recomputer->stage;
	State *stored = recomputer->stored_output;
	Row key = row_create(stage->stage.output->desc->natts);
	MemoryContext scratch = scratch_create();
	MemoryContext previous = MemoryContextSwitchTo(scratch);
	ListCell *from;
	ListCell *to;

	forboth(from, stage->input_key, to, stage->output_key)
	{
		key.values[lfirst_int(to) - 1] = row.values[lfirst_int(from) - 1];
		key.nulls[lfirst_int(to) - 1] = row.nulls[lfirst_int(from) - 1];
	}
	state_search(stored, key);
	while (state_next_match(stored, key, stored->key))
	{
		delta_add(recomputer->output, stored->row, -1);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
}
