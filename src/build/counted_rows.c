/*
 * counted_rows.c
 *	  Gives the rows that a stream WITH NO DATA has counted the further columns of a new plan.
 *
 * Unlike events, those rows are still in the source, once the stream has caught up.  They are found
 * there by merging both in the order of the former columns.  Of rows that agree in all of those,
 * any may be taken for the counted one, as any could be when one of them was deleted.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "build/counted_rows.h"
#include "compat/compat.h"
#include "row/row_order.h"
#include "row/row_sorter.h"
#include "table/scan.h"

/* A RowSink that passes on rows with their columns in another order. */
typedef struct Reordering
{
	RowSink sink;
	List *origins; /* for each column, its position in the rows that come */
	RowSink *next;
	Row row;
} Reordering;

/* A place in the rows of a sorter. */
typedef struct SortedRows
{
	RowSorter *sorter;
	Run run;
	int position;
} SortedRows;

static List *former_columns_first(Bitmapset *former, Bitmapset *all);
static Reordering reordering_create(List *origins, RowSink *next);
static void reorder_row(RowSink *sink, Row row, int64 weight);
static WeightedRow *current_row(SortedRows *rows);

/* Sends the rows of a source that match the counted ones, as the active snapshot sees it. */
void
counted_rows_complete(const Source *former, Delta *counted, const Source *source, RowSink *output)
{
	List *origins = former_columns_first(former->changes->attnums, source->changes->attnums);
	List *inverse = list_copy(origins);
	TupleDesc desc = CreateTemplateTupleDesc(list_length(origins));
	RowOrder *order = row_order_create(counted->desc, NIL);
	SortedRows wanted = {.sorter = row_sorter_create(order)};
	SortedRows present = {0};
	MemoryContext scratch = scratch_create();
	Reordering to_sorter;
	Reordering to_output;
	WeightedRow *next;
	ListCell *cell;

	foreach(cell, origins)
	{
		TupleDescCopyEntry(desc, (AttrNumber) (foreach_current_index(cell) + 1),
						   source->changes->desc, (AttrNumber) (lfirst_int(cell) + 1));
		lfirst_int(list_nth_cell(inverse, lfirst_int(cell))) = foreach_current_index(cell);
	}
	present.sorter = row_sorter_create(row_order_create(desc, NIL));
	to_sorter = reordering_create(origins, row_sorter_sink(present.sorter));
	to_output = reordering_create(inverse, output);
	delta_replay(counted, row_sorter_sink(wanted.sorter));
	scan_table(source->facts.relid, source->changes->attnums, &to_sorter.sink, 1);

	while ((next = current_row(&wanted)) != NULL)
	{
		WeightedRow *candidate = current_row(&present);
		MemoryContext previous = MemoryContextSwitchTo(scratch);
		int comparison =
			candidate != NULL ? row_order_compare(order, next->row, candidate->row) : -1;

		CHECK_FOR_INTERRUPTS();
		if (comparison == 0)
		{
			reorder_row(&to_output.sink, candidate->row, Min(next->weight, candidate->weight));
			next->weight -= candidate->weight;
		}

		/* The source's retention has removed this row.  That matters only if it is still joined. */
		if (comparison < 0 && source->rows->table->is_joined)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("the appended columns need rows that have expired from \"%s\"",
						   get_rel_name(source->facts.relid)),
					errhint("Compute them in another stream, and join the two in a view."));
		wanted.position += comparison < 0 || next->weight <= 0;
		present.position += comparison >= 0;
		MemoryContextSwitchTo(previous);
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);
	row_sorter_destroy(wanted.sorter);
	row_sorter_destroy(present.sorter);
}

/* The positions, among all of a source's columns, of the former ones and then of the others. */
static List *
former_columns_first(Bitmapset *former, Bitmapset *all)
{
	List *first = NIL;
	List *last = NIL;
	int attnum = -1;

	while ((attnum = bms_next_member(all, attnum)) >= 0)
	{
		if (bms_is_member(attnum, former))
			first = lappend_int(first, bms_member_index(all, attnum));
		else
			last = lappend_int(last, bms_member_index(all, attnum));
	}
	return list_concat(first, last);
}

/* A Reordering that feeds a sink. */
static Reordering
reordering_create(List *origins, RowSink *next)
{
	return (Reordering){.sink.put = reorder_row,
						.origins = origins,
						.next = next,
						.row = row_create(list_length(origins))};
}

/* The RowSink of a Reordering. */
static void
reorder_row(RowSink *sink, Row row, int64 weight)
{
	Reordering *reordering = (Reordering *) sink;
	ListCell *cell;

	foreach(cell, reordering->origins)
	{
		reordering->row.values[foreach_current_index(cell)] = row.values[lfirst_int(cell)];
		reordering->row.nulls[foreach_current_index(cell)] = row.nulls[lfirst_int(cell)];
	}
	reordering->next->put(reordering->next, reordering->row, weight);
}

/* The row at the present place, or NULL at the end.  Earlier rows may be freed. */
static WeightedRow *
current_row(SortedRows *rows)
{
	if (rows->position == rows->run.count)
	{
		rows->position = 0;
		if (!row_sorter_read(rows->sorter, &rows->run))
			rows->run.count = 0;
	}
	return rows->run.count > 0 ? &rows->run.rows[rows->position] : NULL;
}
