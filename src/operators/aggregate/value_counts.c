/*
 * value_counts.c
 *	  Keeps a table that counts the values in each group of an aggregate.
 *
 * Its first columns are VALUES_GROUP and VALUES_COUNT, and values are told apart by
 * image.  Changes are summed in memory, so that each row is written about once a batch.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "operators/aggregate/value_counts.h"
#include "operators/context.h"
#include "operators/state.h"
#include "plan/stages/aggregate.h"
#include "plan/state.h"
#include "row/delta.h"
#include "row/row_key.h"

struct ValueCounts
{
	OperatorContext *context;
	MemoryContext memory;
	const StateTable *spec;
	RowKey *key;
	RowMap *pending; /* changes to the counts, as rows of the table */
	State *table;	 /* open while it is read */
};

static void apply_count(State *table, Row row, int64 change);

/* Prepares to keep the counts in a table. */
ValueCounts *
value_counts_begin(OperatorContext *context, const StateTable *table)
{
	ValueCounts *counts = palloc0(sizeof(ValueCounts));

	counts->context = context;
	counts->memory = CurrentMemoryContext;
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
		MemoryContext previous = MemoryContextSwitchTo(counts->memory);
		TupleDesc desc = counts->spec->desc;

		counts->pending = row_map_create(desc, desc->natts, counts->key, sizeof(int64));
		MemoryContextSwitchTo(previous);
	}
	*row_map_enter(counts->pending, row)->extra += weight;
	if (row_map_is_full(counts->pending))
		value_counts_flush(counts);
}

/* The table as of the last flush, which stays open for reading until the next. */
State *
value_counts_table(ValueCounts *counts)
{
	if (counts->table == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(counts->memory);

		counts->table = state_open(counts->context, counts->spec, NULL);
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
	State *table;

	if (counts == NULL)
		return;
	if (counts->table != NULL)
		state_close(counts->table);
	counts->table = NULL;
	if (counts->pending == NULL)
		return;

	table = state_open(counts->context, counts->spec, NULL);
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
	state_close(table);
	row_map_destroy(counts->pending);
	counts->pending = NULL;
}

/* Changes the count of one value, which can be negative until the batch has sent all its rows. */
static void
apply_count(State *table, Row row, int64 change)
{
	bool found = state_find(table, row);
	int64 count = change + (found ? DatumGetInt64(table->row.values[VALUES_COUNT - 1]) : 0);

	row.values[VALUES_COUNT - 1] = Int64GetDatum(count);
	if (!found)
		state_insert(table, row);
	else if (count == 0)
		state_delete(table, table->position);
	else
		state_replace(table, table->position, row);
}
