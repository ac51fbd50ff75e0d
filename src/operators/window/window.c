/*
 * window.c
 *	  The operator of a bounded window: top-N, ranks, lag, lead, moving frames and running totals.
 *
 * It keeps its input in the window's order, and sorts each batch's changes likewise.  A hash of the
 * whole row decides the order among peers, so every batch sees them in the same one.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "catalog/streams.h"
#include "operators/operator.h"
#include "operators/state.h"
#include "operators/window/window.h"
#include "row/delta.h"
#include "row/pairing.h"

typedef struct WindowOperator
{
	Operator base;
	RowSorter *changes;
} WindowOperator;

static Operator *bounded_window_begin(OperatorContext *context, const Stage *stage);
static void sort_change(RowSink *sink, Row row, int64 weight);
static Delta *bounded_window_finish(Operator *self, DeltaForm form);
static void revise_affected_rows(Window *window, OperatorContext *context, RowSorter *changes,
								 Delta *output);
static bool bounded_window_is_portable(const Stream *stream, const Stage *stage);

const OperatorMethods bounded_window_operator = {
	.begin = bounded_window_begin,
	.finish = bounded_window_finish,
	.is_portable = bounded_window_is_portable,
};

/* Makes the operator, which sorts its input as that comes. */
static Operator *
bounded_window_begin(OperatorContext *context, const Stage *stage)
{
	const StateTable *table = ((const BoundedWindowStage *) stage)->table;
	WindowOperator *self = palloc(sizeof(WindowOperator));

	self->base = (Operator){
		.sink = {.put = sort_change, .ignores_order = true}, .context = context, .stage = stage};
	self->changes = row_sorter_create(row_order_create(table->desc, table->order));
	return &self->base;
}

/* The RowSink of a WindowOperator. */
static void
sort_change(RowSink *sink, Row row, int64 weight)
{
	row_sorter_add(((WindowOperator *) sink)->changes, row, weight);
}

/* Returns the changes to the window's output, and updates the stored input. */
static Delta *
bounded_window_finish(Operator *self, DeltaForm form)
{
	const BoundedWindowStage *stage = (const BoundedWindowStage *) self->stage;
	RowSorter *changes = ((WindowOperator *) self)->changes;
	Delta *output = delta_create(stage->stage.output->desc);
	MemoryContext memory = scratch_create();
	MemoryContext previous = MemoryContextSwitchTo(memory);
	Window window = {.stage = stage, .rows = state_open_packed(self->context, stage->table)};

	/* A fill of some partitions finds the rows of the others there. */
	window.is_filling =
		self->context->terms.filling && multiset_is_empty(multiset_cursor(window.rows));
	if (stage->limit_column != 0)
		window_first_rows(stage, window.rows, window.is_filling, changes, output);
	else
		revise_affected_rows(&window, self->context, changes, output);
	row_sorter_destroy(changes);
	multiset_close(window.rows);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(memory);

	output->form = DELTA_NET;
	if (stage->limit_column != 0 || output->retractions == 0)
		return output;

	/* Pairing the rows here saves consolidating them again where they are stored. */
	if (stage->stage.output->unique)
		return delta_pair(output, stage->stage.output->key);
	return delta_consolidate(output, NULL);
}

/* Retracts the results of the rows that some changes affect, and adds their new ones. */
static void
revise_affected_rows(Window *window, OperatorContext *context, RowSorter *changes, Delta *output)
{
	Delta *affected;

	window->sequence = sequence_create(window->rows);
	if (window->stage->checkpoints != NULL)
		checkpoints_open(window, context);
	affected = window_take_changes(window, changes);
	window_evaluate(window, affected, -1, output);

	multiset_flush(window->rows);
	sequence_forget(window->sequence);
	if (window->checkpoints != NULL)
		multiset_flush(window->checkpoints);

	window_evaluate(window, affected, 1, output);
	delta_destroy(affected);
	if (window->checkpoints != NULL)
		multiset_close(window->checkpoints);
}

/* Whether the window's results survive a restore, which changes the hashes that break its ties. */
static bool
bounded_window_is_portable(const Stream *stream, const Stage *stage)
{
	const BoundedWindowStage *window = (const BoundedWindowStage *) stage;

	return window->ignores_ties ||
		   !operator_ties_depend_on_oids(stream, window->table, window_peer_keys(window));
}
