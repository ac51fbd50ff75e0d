/*
 * multiset.c
 *	  Opens a multiset, and collects changes until they are applied in order.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "multiset/block.h"
#include "multiset/multiset.h"
#include "multiset/tree.h"
#include "plan/state.h"
#include "row/delta.h"
#include "row/row_order.h"
#include "row/row_sorter.h"
#include "util/assertions.h"

static void put_in_multiset(RowSink *sink, Row row, int64 weight);
static void repack(Multiset *set);
static void apply_sorted(Multiset *set, RowSorter *changes);

/* Opens the multiset in a packed state table, under the current memory context. */
Multiset *
multiset_open(Oid relid, const StateTable *table, RowHints *hints)
{
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "streamext multiset", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(memory);
	Multiset *set = palloc(sizeof(Multiset));

	StreamAssert(table->is_packed);
	*set = (Multiset){.sink = {.put = put_in_multiset, .ignores_order = true},
					  .memory = memory,
					  .relid = relid,
					  .spec = table,
					  .hints = hints,
					  .order = row_order_create(table->desc, table->order),
					  .layout = block_table_layout(table->desc)};
	MemoryContextSwitchTo(previous);
	return set;
}

/* Flushes a multiset, and frees it with its cursors. */
void
multiset_close(Multiset *set)
{
	multiset_flush(set);
	block_table_close(set);
	MemoryContextDelete(set->memory);
}

/* The order of a multiset's rows, which lasts until it is closed. */
const RowOrder *
multiset_order(const Multiset *set)
{
	return set->order;
}

/* The sink that passes rows to multiset_add(). */
RowSink *
multiset_sink(Multiset *set)
{
	return &set->sink;
}

/* Adds copies of a row at the next flush, or removes them if the weight is negative. */
void
multiset_add(Multiset *set, Row row, int64 weight)
{
	if (unlikely(set->pending == NULL))
	{
		MemoryContext previous = MemoryContextSwitchTo(set->memory);

		set->pending = row_sorter_create(set->order);
		MemoryContextSwitchTo(previous);
	}
	row_sorter_add(set->pending, row, weight);
}

/* Removes, at the next flush, the rows that a cursor sees with these first keys. */
void
multiset_remove_range(MultisetCursor *cursor, Row key, int nkeys)
{
	multiset_seek_before(cursor, key, nkeys);
	while (multiset_next_within(cursor, key, nkeys))
		multiset_add(cursor->set, cursor->row, -cursor->count);
}

/* Applies the changes that have been collected. */
void
multiset_flush(Multiset *set)
{
	RowSorter *changes = set->pending;

	set->pending = NULL;
	if (changes != NULL)
		apply_sorted(set, changes);
}

/* Applies changes that are in the multiset's order already, at once, as a flush would. */
void
multiset_apply_run(Multiset *set, Run run)
{
	tree_update(set, run, NULL);
}

/*
 * Gets a value of a date or timestamp column that no row is before; false if no row can expire by
 * that column.  The value can be that of a row which has been removed lately.
 */
bool
multiset_earliest(Multiset *set, int column, Datum *time)
{
	MemoryContext scratch = scratch_create();
	MemoryContext previous = MemoryContextSwitchTo(scratch);
	StoredBlock root = multiset_read_root(set);
	int64 earliest =
		tree_earliest(&set->layout, &root.block, tree_time_number(&set->layout, column));

	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
	*time = (Datum) earliest;
	return earliest != NO_TIME;
}

/* Flushes a multiset, and removes its expired rows.  It reads only blocks that have any. */
void
multiset_expire(Multiset *set, MultisetExpiry *expiry)
{
	multiset_flush(set);
	tree_update(set, (Run){0}, expiry);
}

/* Reads the root, into the current memory context.  A loose multiset is first put in order. */
StoredBlock
multiset_read_root(Multiset *set)
{
	StoredBlock root = block_table_read(set, ROOT_ID);

	if (!root.block.is_loose)
		return root;
	repack(set);
	return block_table_read(set, ROOT_ID);
}

/* The RowSink of a Multiset. */
static void
put_in_multiset(RowSink *sink, Row row, int64 weight)
{
	multiset_add((Multiset *) sink, row, weight);
}

/* Builds a multiset's tree anew, which mends it if its rows have come to sort differently. */
static void
repack(Multiset *set)
{
	RowSorter *rows = row_sorter_create(set->order);

	block_table_drain(set, row_sorter_sink(rows));
	apply_sorted(set, rows);
}

/* Applies a sorter's rows to the tree, a part at a time, and destroys the sorter. */
static void
apply_sorted(Multiset *set, RowSorter *changes)
{
	Run run;

	while (row_sorter_read(changes, &run))
		tree_update(set, run, NULL);
	row_sorter_destroy(changes);
}
