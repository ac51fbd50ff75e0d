/*
 * sort.c
 *	  Puts the rows of a delta in order.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"
#include "utils/typcache.h"

#include "row/delta.h"
#include "row/row_key.h"
#include "row/sort.h"

/* What follows a row's own columns in the sort */
enum SortedColumn
{
	SORTED_POSITION,
	SORTED_WEIGHT,
	SORTED_COLUMNS
};

typedef struct Sorter
{
	RowSink sink;
	Tuplesortstate *sort;
	TupleTableSlot *slot;
	int ncolumns;
	int64 position;
} Sorter;

static bool is_sorted(Delta *delta, List *columns);
static Tuplesortstate *begin_sort(TupleDesc desc, List *columns);
static void sort_row(RowSink *sink, Row row, int64 weight);

/* Replaces a delta by one in the default order of these columns.  Equal rows keep their order. */
Delta *
delta_sort(Delta *delta, List *columns)
{
	Sorter sorter = {.sink.put = sort_row, .ncolumns = delta->desc->natts};
	TupleDesc desc;
	TupleTableSlot *slot;
	Delta *sorted;

	if (is_sorted(delta, columns))
		return delta;

	desc = desc_with_bigints(delta->desc, SORTED_COLUMNS);
	sorter.sort =
		begin_sort(desc, lappend_int(list_copy(columns), sorter.ncolumns + SORTED_POSITION + 1));
	sorter.slot = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	sorted = delta_create(delta->desc);
	delta_replay(delta, &sorter.sink);
	delta_destroy(delta);
	tuplesort_performsort(sorter.sort);

	slot = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	while (tuplesort_gettupleslot(sorter.sort, true, false, slot, NULL))
	{
		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(slot);
		delta_add(sorted, (Row){.values = slot->tts_values, .nulls = slot->tts_isnull},
				  DatumGetInt64(slot->tts_values[sorter.ncolumns + SORTED_WEIGHT]));
	}
	ExecDropSingleTupleTableSlot(slot);
	ExecDropSingleTupleTableSlot(sorter.slot);
	tuplesort_end(sorter.sort);
	return sorted;
}

/* The default order of a column, with NULLs last. */
SortSupport
sort_support_for_column(TupleDesc desc, int column)
{
	Form_pg_attribute attr = TupleDescAttr(desc, column - 1);
	SortSupport order = palloc0(sizeof(SortSupportData));

	order->ssup_cxt = CurrentMemoryContext;
	order->ssup_collation = attr->attcollation;
	PrepareSortSupportFromOrderingOp(lookup_type_cache(attr->atttypid, TYPECACHE_LT_OPR)->lt_opr,
									 order);
	return order;
}

/* A descriptor of the first columns of another. */
TupleDesc
desc_of_first(TupleDesc desc, int ncolumns)
{
	TupleDesc first = CreateTemplateTupleDesc(ncolumns);

	for (int attnum = 1; attnum <= ncolumns; attnum++)
		TupleDescCopyEntry(first, (AttrNumber) attnum, desc, (AttrNumber) attnum);
	return first;
}

/* A new row of "room" columns that starts with the values of another, which are not copied. */
Row
row_alias(Row row, int ncolumns, int room)
{
	Row alias = row_create(room);

	memcpy(alias.values, row.values, ncolumns * sizeof(Datum));
	memcpy(alias.nulls, row.nulls, ncolumns * sizeof(bool));
	return alias;
}

/* Whether a delta is in order already, as events mostly are. */
static bool
is_sorted(Delta *delta, List *columns)
{
	MemoryContext scratch = scratch_create();
	MemoryContext previous = MemoryContextSwitchTo(scratch);
	SortSupport *orders = palloc(list_length(columns) * sizeof(SortSupport));
	DeltaCursor cursor = {0};
	Row last = {0};
	int comparison = 0;

	for (int i = 0; i < list_length(columns); i++)
		orders[i] = sort_support_for_column(delta->desc, list_nth_int(columns, i));
	delta_rewind(&cursor, delta);
	while (comparison <= 0 && delta_next(&cursor))
	{
		comparison = last.values == NULL ? -1 : 0;
		for (int i = 0; i < list_length(columns) && comparison == 0; i++)
		{
			int position = list_nth_int(columns, i) - 1;

			comparison = ApplySortComparator(last.values[position], last.nulls[position],
											 cursor.row.values[position],
											 cursor.row.nulls[position], orders[i]);
		}
		last = cursor.row;
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
	return comparison <= 0;
}

/* Starts a sort by these columns. */
static Tuplesortstate *
begin_sort(TupleDesc desc, List *columns)
{
	int count = list_length(columns);
	AttrNumber *keys = palloc(count * sizeof(AttrNumber));
	Oid *operators = palloc(count * sizeof(Oid));
	Oid *collations = palloc(count * sizeof(Oid));

	for (int i = 0; i < count; i++)
	{
		Form_pg_attribute attr = TupleDescAttr(desc, list_nth_int(columns, i) - 1);

		keys[i] = attr->attnum;
		operators[i] = lookup_type_cache(attr->atttypid, TYPECACHE_LT_OPR)->lt_opr;
		collations[i] = attr->attcollation;
	}
	return tuplesort_begin_heap(desc, count, keys, operators, collations,
								palloc0(count * sizeof(bool)), work_mem, NULL, TUPLESORT_NONE);
}

/* A RowSink that hands a row to the sort. */
static void
sort_row(RowSink *sink, Row row, int64 weight)
{
	Sorter *sorter = (Sorter *) sink;
	TupleTableSlot *slot = ExecClearTuple(sorter->slot);

	memcpy(slot->tts_values, row.values, sorter->ncolumns * sizeof(Datum));
	memcpy(slot->tts_isnull, row.nulls, sorter->ncolumns * sizeof(bool));
	memset(slot->tts_isnull + sorter->ncolumns, 0, SORTED_COLUMNS * sizeof(bool));
	slot->tts_values[sorter->ncolumns + SORTED_POSITION] = Int64GetDatum(sorter->position++);
	slot->tts_values[sorter->ncolumns + SORTED_WEIGHT] = Int64GetDatum(weight);
	tuplesort_puttupleslot(sorter->sort, ExecStoreVirtualTuple(slot));
}
