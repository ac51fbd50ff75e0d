/*
 * store.c
 *	  Applies a collection's changes to the table that holds its rows: the
 *	  stream's target, or a state table.
 *
 * Only net changes are written.  Deletes and updates come before inserts, so that
 * a user's unique index sees no conflict that the result does not have.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "compat/compat.h"
#include "plan/state.h"
#include "row/delta.h"
#include "row/pairing.h"
#include "row/row_key.h"
#include "table/fill_progress.h"
#include "table/partition.h"
#include "table/store.h"
#include "table/table.h"
#include "util/broken.h"

typedef struct OpenPartition
{
	Oid relid;
	KeyedTable *table;
} OpenPartition;

typedef struct Store
{
	RowSink inserter;
	const StoreRequest *request;
	MemoryContext context;
	KeyedTable *root;
	HTAB *partitions; /* of OpenPartitions, if the table is partitioned */
	RowKey *whole;
	Delta *postponed; /* additions */
	int64 written;
} Store;

static bool has_appended_key(const StoreRequest *request);
static Delta *net_changes(const Store *store, Delta *delta, bool keyed);
static Delta *narrow_missing_rows(Store *store, Delta *delta, bool keyed, int width);
static void apply_retractions(Store *store, Delta *delta, bool keyed);
static void replace_row(Store *store, Row old, Row new);
static void delete_rows(Store *store, Row row, int64 count);
static void delete_by_scanning(Store *store, Delta *delta);
static void delete_listed(Store *store, RowMap *listed);
static void insert_rows(RowSink *sink, Row row, int64 weight);
static void count_written(Store *store, int64 rows);
static KeyedTable *table_for_row(Store *store, Row row);
static KeyedTable *open_partition(Store *store, Oid relid);
static void close_tables(Store *store);
pg_noreturn static void report_missing_row(const Store *store);

/*
 * Writes changes to a table, and returns how many rows that took.  *delta may be replaced by
 * its net changes.
 */
int64
store_changes(const StoreRequest *request, Delta **delta)
{
	const Locator *locator = request->locator;
	bool keyed = request->keyed && !has_appended_key(request);
	Store store = {
		.inserter.put = insert_rows, .request = request, .context = CurrentMemoryContext};
	TupleDesc desc = (*delta)->desc;

	*delta = net_changes(&store, *delta, keyed);
	if ((*delta)->rows == 0)
		return 0;

	if (request->partitioned != NULL)
	{
		HASHCTL control = {
			.keysize = sizeof(Oid), .entrysize = sizeof(OpenPartition), .hcxt = store.context};

		partition_provide(request->partitioned, *delta);
		store.partitions = hash_create("streamext partitions", 16, &control,
									   HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}
	store.root = keyed_open(request->relid, locator, keyed ? request->hints : NULL, NULL);
	store.root->observer = request->observer;

	if ((*delta)->retractions == 0)
		delta_replay(*delta, &store.inserter);
	else
	{
		store.whole = row_key_whole(desc);
		store.postponed = delta_create(desc);
		for (int i = list_length(request->former_widths) - 1; i >= 0; i--)
			*delta =
				narrow_missing_rows(&store, *delta, keyed, list_nth_int(request->former_widths, i));
		if (keyed || locator->index != NULL)
			apply_retractions(&store, *delta, keyed);
		else
			delete_by_scanning(&store, *delta);
		delta_replay(store.postponed, &store.inserter);
		delta_destroy(store.postponed);
	}

	close_tables(&store);
	return store.written;
}

/* Whether rows are found by a column that was appended, and that older rows therefore lack. */
static bool
has_appended_key(const StoreRequest *request)
{
	ListCell *cell;

	foreach(cell, request->locator->columns)
	{
		if (request->former_widths != NIL &&
			lfirst_int(cell) > linitial_int(request->former_widths))
			return true;
	}
	return false;
}

/* Replaces a delta by one that retracts no row in two places, and is paired if it is keyed. */
static Delta *
net_changes(const Store *store, Delta *delta, bool keyed)
{
	if (delta->retractions == 0 || (keyed && delta->form == DELTA_PAIRED))
		return delta;
	if (!keyed)
		return delta_consolidate(delta, NULL);
	return delta_pair(delta, store->request->locator->columns);
}

/*
 * Replaces net changes by others, in which each retracted row that the table lacks has NULL after
 * this many columns, as if it were older than the rest.  So has the row that updates it.
 */
static Delta *
narrow_missing_rows(Store *store, Delta *delta, bool keyed, int width)
{
	Delta *narrowed = delta_create(delta->desc);
	MemoryContext scratch = scratch_create();
	DeltaCursor cursor = {0};
	Row missing = {0}; /* the row before, if the table lacks it */

	delta_rewind(&cursor, delta);
	MemoryContextSwitchTo(scratch);
	while (delta_next(&cursor))
	{
		Row row = cursor.row;
		int64 whole = Max(cursor.weight, 0);

		if (cursor.weight < 0)
		{
			KeyedTable *table = table_for_row(store, row);

			keyed_search(table, row);
			while (whole > cursor.weight && keyed_next_match(table, row, store->whole))
				whole--;
		}
		else if (keyed && missing.values != NULL && row_key_equal(store->root->key, missing, row))
			whole = 0;
		missing = cursor.weight < whole ? row : (Row){0};

		if (whole != 0)
			delta_add(narrowed, row, whole);
		if (whole != cursor.weight)
		{
			row = row_copy(delta->desc, delta->desc->natts, row);
			memset(row.nulls + width, true, (delta->desc->natts - width) * sizeof(bool));
			delta_add(narrowed, row, cursor.weight - whole);
		}
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(store->context);
	MemoryContextDelete(scratch);
	delta_destroy(delta);
	narrowed->form = DELTA_RAW;
	return net_changes(store, narrowed, keyed);
}

/* Does the deletes and updates, and postpones the inserts. */
static void
apply_retractions(Store *store, Delta *delta, bool keyed)
{
	MemoryContext scratch = scratch_create();
	DeltaCursor cursor = {0};
	bool more;

	delta_rewind(&cursor, delta);
	MemoryContextSwitchTo(scratch);
	more = delta_next(&cursor);
	while (more)
	{
		Row row = cursor.row;
		int64 weight = cursor.weight;

		more = delta_next(&cursor);
		if (weight > 0)
			delta_add(store->postponed, row, weight);
		else if (keyed && weight == -1 && more && cursor.weight == 1 &&
				 row_key_equal(store->root->key, row, cursor.row))
		{
			replace_row(store, row, cursor.row);
			more = delta_next(&cursor);
		}
		else
			delete_rows(store, row, -weight);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(store->context);
}

/*
 * Updates a row in place if it can.  Updates that swap two rows' values fail under a unique
 * index, so where that may happen the row is deleted and inserted again.
 */
static void
replace_row(Store *store, Row old, Row new)
{
	KeyedTable *table;

	if (row_key_equal(store->whole, old, new))
		return;
	table = table_for_row(store, old);
	if (table != table_for_row(store, new) ||
		(store->request->may_swap_values && keyed_has_unique_index(table)))
	{
		delete_rows(store, old, 1);
		delta_add(store->postponed, new, 1);
		return;
	}

	if (!keyed_find_unread(table, old) && !keyed_find(table, old, store->whole))
		report_missing_row(store);
	keyed_replace_found(table, new);
	count_written(store, 1);
}

/* Deletes this many copies of a row. */
static void
delete_rows(Store *store, Row row, int64 count)
{
	KeyedTable *table = table_for_row(store, row);
	bool is_found = count == 1 && keyed_find_unread(table, row);

	if (!is_found)
		keyed_search(table, row);
	for (int64 i = 0; i < count; i++)
	{
		if (!is_found && !keyed_next_match(table, row, store->whole))
			report_missing_row(store);
		keyed_delete(table, &table->found_tid);
	}
	count_written(store, count);
}

/*
 * Does the deletes on a table that has no index to find rows by, because only
 * REFRESH removes any.  The table is scanned once for each memoryful.
 */
static void
delete_by_scanning(Store *store, Delta *delta)
{
	DeltaCursor cursor = {0};
	RowMap *listed = NULL;

	delta_rewind(&cursor, delta);
	while (delta_next(&cursor))
	{
		if (cursor.weight > 0)
		{
			delta_add(store->postponed, cursor.row, cursor.weight);
			continue;
		}
		if (listed == NULL)
			listed = row_map_create(delta->desc, delta->desc->natts, store->whole, sizeof(int64));
		*row_map_enter(listed, cursor.row)->extra = -cursor.weight;
		if (row_map_is_full(listed))
		{
			delete_listed(store, listed);
			listed = NULL;
		}
	}
	if (listed != NULL)
		delete_listed(store, listed);
}

/* Deletes as many copies of each row as the map says, and destroys it. */
static void
delete_listed(Store *store, RowMap *listed)
{
	MemoryContext scratch = scratch_create();
	ListCell *cell;

	foreach(cell, find_all_inheritors(RelationGetRelid(store->root->rel), RowExclusiveLock, NULL))
	{
		KeyedTable *table = store->root;

		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_PARTITIONED_TABLE)
			continue;
		if (store->partitions != NULL)
			table = open_partition(store, lfirst_oid(cell));

		MemoryContextSwitchTo(scratch);
		keyed_search_all(table);
		while (keyed_next(table))
		{
			RowMapEntry *entry =
				row_map_find(listed, table->found, row_key_hash(store->whole, table->found));

			if (entry != NULL && (*entry->extra)-- > 0)
			{
				keyed_delete(table, &table->found_tid);
				count_written(store, 1);
			}
			MemoryContextReset(scratch);
		}
		keyed_end_search(table);
		MemoryContextSwitchTo(store->context);
	}

	for (RowMapEntry *entry = listed->first; entry != NULL; entry = entry->next)
	{
		if (*entry->extra > 0)
			report_missing_row(store);
	}
	MemoryContextDelete(scratch);
	row_map_destroy(listed);
}

/* A RowSink that inserts as many copies of a row as its weight says. */
static void
insert_rows(RowSink *sink, Row row, int64 weight)
{
	Store *store = (Store *) sink;
	KeyedTable *table = table_for_row(store, row);

	for (int64 i = 0; i < weight; i++)
		keyed_insert(table, row);
	count_written(store, weight);
}

/* Notes that rows have been written. */
static void
count_written(Store *store, int64 rows)
{
	store->written += rows;
	if (unlikely(store->request->reports_progress))
		fill_progress_count(rows);
}

/* The table, or the partition, that a row belongs in. */
static KeyedTable *
table_for_row(Store *store, Row row)
{
	Oid relid;

	if (store->partitions == NULL)
		return store->root;
	relid = partition_for_row(store->root->rel, row);
	if (!OidIsValid(relid))
		report_missing_row(store);
	return open_partition(store, relid);
}

/* A partition, which is opened if need be. */
static KeyedTable *
open_partition(Store *store, Oid relid)
{
	bool found;
	OpenPartition *entry = hash_search(store->partitions, &relid, HASH_ENTER, &found);

	if (!found)
	{
		MemoryContext previous = MemoryContextSwitchTo(store->context);

		entry->table = keyed_open(relid, store->root->locator, store->root->hints, store->root);
		MemoryContextSwitchTo(previous);
	}
	return entry->table;
}

/* Closes the partitions, then the table. */
static void
close_tables(Store *store)
{
	if (store->partitions != NULL)
	{
		HASH_SEQ_STATUS status;
		OpenPartition *entry;

		hash_seq_init(&status, store->partitions);
		while ((entry = hash_seq_search(&status)) != NULL)
			keyed_close(entry->table);
		hash_destroy(store->partitions);
	}
	keyed_close(store->root);
}

/* Reports the stream as broken, because a table lacks a row that is to be retracted. */
static void
report_missing_row(const Store *store)
{
	report_broken(psprintf("a row to be retracted is missing from \"%s\"",
						   RelationGetRelationName(store->root->rel)));
}
