/*
 * value_counts.c
 *	  Keeps a table that counts the values in each group of an aggregate.
 *
 * Its first columns are VALUES_GROUP and VALUES_COUNT, and values are told apart by
 * image.  Changes are summed in memory, so that each row is written about once a batch.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "operators/aggregate/aggregate.h"
#include "operators/operator.h"
#include "plan/stages/fold.h"
#include "plan/state.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "table/table.h"
#include "term/batch.h"

struct ValueCounts
{
	Batch *batch;
	MemoryContext context;
	const StateTable *spec;
	RowKey *key;
	RowMap *pending;   /* changes to the counts, as rows of the table */
	KeyedTable *table; /* open while it is read */
};

static void apply_count(KeyedTable *table, Row row, int64 change);

/* Prepares to keep the counts in a table. */
ValueCounts *
value_counts_begin(Batch *batch, const StateTable *table)
{
	ValueCounts *counts = palloc0(sizeof(ValueCounts));

	counts->batch = batch;
	counts->context = CurrentMemoryContext;
	counts->spec = table;
	counts->key = row_key_create(table->desc, table->locator.columns, MATCH_IMAGE);
	return counts;
}

/* Counts a value in or out.  It is given as a row of the table, whose count is ignored. */
void
value_counts_add(ValueCounts *counts, Row row, int64 weight)
{
	if (counts->pending == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(counts->context);
		TupleDesc desc = counts->spec->desc;

		counts->pending = row_map_create(desc, desc->natts, counts->key, sizeof(int64));
		MemoryContextSwitchTo(previous);
	}
	*row_map_enter(counts->pending, row)->extra += weight;
	if (row_map_is_full(counts->pending))
		value_counts_flush(counts);
}

/* The table as of the last flush, which stays open for reading until the next. */
KeyedTable *
value_counts_table(ValueCounts *counts)
{
	if (counts->table == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(counts->context);

		counts->table = batch_open_table(counts->batch, counts->spec);
		MemoryContextSwitchTo(previous);
	}
	return counts->table;
}

/* Writes the pending changes, and closes the table.  "counts" may be NULL. */
void
value_counts_flush(ValueCounts *counts)
{
	MemoryContext scratch;
	MemoryContext previous;
	KeyedTable *table;

	if (counts == NULL)
		return;
	if (counts->table != NULL)
		keyed_close(counts->table);
	counts->table = NULL;
	if (counts->pending == NULL)
		return;

	table = batch_open_table(counts->batch, counts->spec);
	scratch = scratch_create();
	previous = MemoryContextSwitchTo(scratch);
	for (RowMapEntry *entry = counts->pending->first; entry != NULL; entry = entry->next)
	{
		if (*entry->extra != 0)
			apply_count(table, entry->row, *entry->extra);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
	keyed_close(table);
	row_map_destroy(counts->pending);
	counts->pending = NULL;
}

/* Changes the count of one value, which can be negative until the batch has sent all its rows. */
static void
apply_count(KeyedTable *table, Row row, int64 change)
{
	bool found = keyed_find(table, row, table->key);
	int64 count = change + (found ? DatumGetInt64(table->found.values[VALUES_COUNT - 1]) : 0);

	row.values[VALUES_COUNT - 1] = Int64GetDatum(count);
	if (!found)
		keyed_insert(table, row);
	else if (count == 0)
		keyed_delete(table, &table->found_tid);
	else
		keyed_update(table, &table->found_tid, row);
}
