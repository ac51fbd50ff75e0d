/*
 * open_end.c
 *	  Runs a term in which rows have moved one side of an inequality, over just the band between.
 *
 * Take the changed rows that differ only in an OpenEnd's column, from the widest value to the
 * narrowest.  What matches one of them but not the next matches all so far, and so has the sum of
 * their weights.  For an update that sum is back at zero after two rows, and nothing beyond is
 *read.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "plan/open_end.h"
#include "row/delta.h"
#include "row/row_sorter.h"
#include "term/term.h"

static Delta *sort_from_widest(const OpenEnd *end, Delta *changes);
static void divide_into_bands(const OpenEnd *end, Delta *sorted, Delta *between, Delta *beyond);
static void run_over(TermContext *context, const OpenEnd *end, const SelectBlock *block,
					 Delta *rows, const InputForm *forms, int sign, RowSink *sink);

/* Like term_run(), for a join.  Matches that a change would retract and add again are left out. */
void
term_run_join(TermContext *context, const SelectBlock *block, const InputForm *forms, int sign,
			  RowSink *sink)
{
	const OpenEnd *chosen = NULL;
	Delta *changes = NULL;
	Delta *between;
	Delta *beyond;
	ListCell *cell;

	/* The fewer the changed rows, the more matches each is likely to have. */
	foreach(cell, block->open_ends)
	{
		const OpenEnd *end = lfirst(cell);
		const BlockInput *input = list_nth(block->inputs, end->input);
		Delta *own = context->deltas[input->collection->id];

		if (forms[end->input] != FORM_DELTA || own->retractions == 0 ||
			own->retractions == own->rows || (changes != NULL && changes->rows <= own->rows))
			continue;
		chosen = end;
		changes = own;
	}
	if (chosen == NULL)
	{
		term_run(context, block, forms, sign, sink);
		return;
	}

	between = delta_create(chosen->bands->desc);
	beyond = delta_create(chosen->bands->desc);
	divide_into_bands(chosen, sort_from_widest(chosen, changes), between, beyond);
	run_over(context, chosen, chosen->between, between, forms, sign, sink);
	run_over(context, chosen, chosen->beyond, beyond, forms, sign, sink);
}

/*
 * The changes that can have a match, with the open end's column moved to the last place and the
 * unread ones null.  Those that differ in nothing else are together, unless hashes collide.
 */
static Delta *
sort_from_widest(const OpenEnd *end, Delta *changes)
{
	TupleDesc desc = end->bands->desc;
	OrderKey *by_width = order_key(ORDER_BY_VALUE, desc->natts);
	Delta *moved = delta_create(desc);
	Row row = row_create(desc->natts);
	DeltaCursor cursor = {0};
	ListCell *cell;

	memset(row.nulls, true, desc->natts * sizeof(bool));
	delta_rewind(&cursor, changes);
	while (delta_next(&cursor))
	{
		if (cursor.row.nulls[end->column - 1])
			continue;
		foreach(cell, end->other_columns)
		{
			row.values[lfirst_int(cell) - 1] = cursor.row.values[lfirst_int(cell) - 1];
			row.nulls[lfirst_int(cell) - 1] = cursor.row.nulls[lfirst_int(cell) - 1];
		}
		row_set(row, desc->natts, cursor.row.values[end->column - 1]);
		delta_add(moved, row, cursor.weight);
	}
	by_width->descending = end->widens_upward;
	return delta_in_order(
		moved,
		row_order_create(desc, list_make2(order_key(ORDER_BY_HASH, desc->natts - 1), by_width)));
}

/* Turns the rows from sort_from_widest(), which are consumed, into those of an OpenEnd's blocks. */
static void
divide_into_bands(const OpenEnd *end, Delta *sorted, Delta *between, Delta *beyond)
{
	int ncolumns = sorted->desc->natts;
	RowKey *others = row_key_create(sorted->desc, end->other_columns, MATCH_IMAGE);
	MemoryContext scratch = scratch_create();
	MemoryContext previous;
	DeltaCursor cursor = {0};
	int64 weight = 0;
	bool has_row;

	delta_rewind(&cursor, sorted);
	previous = MemoryContextSwitchTo(scratch);
	has_row = delta_next(&cursor);
	while (has_row)
	{
		Row band = row_copy(sorted->desc, ncolumns, cursor.row);
		bool has_narrower;

		weight += cursor.weight;
		has_row = delta_next(&cursor);
		has_narrower = has_row && row_key_equal(others, band, cursor.row);
		row_set(band, end->column, band.values[ncolumns - 1]);
		if (has_narrower)
			row_set(band, ncolumns, cursor.row.values[ncolumns - 1]);
		if (weight != 0)
			delta_add(has_narrower ? between : beyond, band, weight);
		if (!has_narrower)
			weight = 0;
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
	delta_destroy(sorted);
}

/* Runs the term of one of an OpenEnd's blocks over these rows, which are consumed. */
static void
run_over(TermContext *context, const OpenEnd *end, const SelectBlock *block, Delta *rows,
		 const InputForm *forms, int sign, RowSink *sink)
{
	context->deltas[end->bands->id] = rows;
	if (rows->rows > 0)
		term_run(context, block, forms, sign, sink);
	context->deltas[end->bands->id] = NULL;
	delta_destroy(rows);
}
