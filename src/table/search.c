/*
 * search.c
 *	  Finds rows of a keyed table through its locator.
 *
 * Rows that are updated often are also found through hints: a cache of their
 * TIDs by hash of the key.  That saves the index descent, and above all the walk
 * over a row's old versions while some snapshot keeps them from being pruned.
 * A hint is only ever a guess; the row it leads to is checked like any other.
 *
 * Once the index has been searched for a good share of the table's rows, further
 * searches by key go through a directory of all of them instead.  A key beyond the index's
 * end needs no search at all.
 *
 * An ordinary index scan prunes each heap page that it visits, which costs more
 * than all the rest when changes are scattered.  Only an update gains from the
 * room, so only keyed_find() prunes, and the rest is left to vacuum.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/nbtree.h"
#include "miscadmin.h"
#include "optimizer/plancat.h"
#include "pgstat.h"
#include "storage/bufmgr.h"
#include "utils/memutils.h"

#include "compat/compat.h"
#include "mars3/mars3.h"
#include "plan/planner.h"
#include "plan/state.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "table/directory.h"
#include "table/index_end.h"
#include "table/index_spec.h"
#include "table/table.h"
#include "util/broken.h"

/* Reading the end of an index costs a few searches, so it waits until this many have been made. */
#define LEAST_SEARCHES_TO_READ_END 16

/* Fewer searches than this are not worth a look at the table's size. */
#define LEAST_SEARCHES_TO_SCAN 256

/* A search through an index takes about as long as a scan takes for this many rows. */
#define SCANNED_ROWS_PER_SEARCH 12

static bool is_beyond_end(KeyedTable *table, Row row);
static void consider_directory(KeyedTable *table);
static bool next_in_directory(KeyedTable *table);
static void learn_hints(KeyedTable *table);
static bool follow_hint(KeyedTable *table, Row row);
static bool fetch_row(KeyedTable *table, ItemPointer tid);
static BlockNumber count_pages(KeyedTable *table);
static bool next_in_heap(KeyedTable *table);
static void pin_page(KeyedTable *table, BlockNumber block);
static void open_index(KeyedTable *table);
static void set_scan_key(KeyedTable *table, int number, StrategyNumber strategy, Row row,
						 ScanKey key);
static void start_index_scan(KeyedTable *table, ScanKey keys, int nkeys, ScanDirection direction);
static TupleTableSlot *found_slot(KeyedTable *table);
static void expose_found(KeyedTable *table);

/* Finds one row that matches this one, on at least the locator's columns, to update it. */
bool
keyed_find(KeyedTable *table, Row row, const RowKey *match)
{
	bool is_hinted;
	bool found;

	if (table->is_due_for_hints && table->directory == NULL)
		learn_hints(table);
	table->makes_room = true;
	found = is_hinted = table->directory == NULL && follow_hint(table, row) &&
						row_key_equal(match, row, table->found);
	if (!is_hinted)
	{
		keyed_search(table, row);
		found = keyed_next_match(table, row, match);
	}
	table->makes_room = false;

	if (found && !is_hinted && table->hints != NULL && table->is_heap)
		table->is_due_for_hints = row_hints_note_miss(table->hints, count_pages(table));
	return found;
}

/*
 * Finds a row that the table must have, if the index leads to only one and that is sealed.  Reading
 * it would decode a whole group of a mars3 table, so the given row stands in for it as the found
 * one.
 */
bool
keyed_find_unread(KeyedTable *table, Row row)
{
	MemoryContext previous;
	bool found;

	if (table->is_heap || table->locator->index == NULL)
		return false;
	keyed_search(table, row);
	previous = MemoryContextSwitchTo(table->estate->es_query_cxt);
	found = mars3_find_sole_sealed(table->index_scan, found_slot(table), &table->found_tid);
	MemoryContextSwitchTo(previous);
	if (found)
		table->found = row;
	return found;
}

/* Starts a search that yields, among others, all rows that match this one on the locator. */
void
keyed_search(KeyedTable *table, Row row)
{
	int nkeys = 0;
	ListCell *cell;

	if (table->locator->index == NULL)
	{
		keyed_search_all(table);
		return;
	}
	table->finds_nothing = table->directory == NULL && is_beyond_end(table, row);
	if (table->finds_nothing)
		return;
	if (++table->searches >= Max(table->searches_to_scan, LEAST_SEARCHES_TO_SCAN))
		consider_directory(table);
	if (table->directory != NULL)
	{
		directory_search(table->directory, row);
		table->in_directory = true;
		return;
	}

	foreach(cell, table->locator->index->keys)
	{
		if (!list_member_int(table->locator->columns,
							 linitial_int(((IndexKey *) lfirst(cell))->columns)))
			break;
		nkeys++;
	}
	keyed_search_range(table, row, nkeys, RANGE_ALL, ForwardScanDirection);
}

/*
 * Starts a search, in the index's order, for the rows that agree with this one in
 * the first index keys, and whose next key is in a range.
 */
void
keyed_search_range(KeyedTable *table, Row row, int nequal, KeyRange range, ScanDirection direction)
{
	ScanKeyData keys[INDEX_MAX_KEYS];

	open_index(table);
	for (int i = 0; i < nequal; i++)
		set_scan_key(table, i, BTEqualStrategyNumber, row, &keys[i]);

	if (range == RANGE_NOT_NULL)
		ScanKeyEntryInitialize(&keys[nequal], SK_ISNULL | SK_SEARCHNOTNULL,
							   (AttrNumber) (nequal + 1), InvalidStrategy, InvalidOid, InvalidOid,
							   InvalidOid, (Datum) 0);
	else if (range != RANGE_ALL)
	{
		const IndexKey *key = list_nth(table->locator->index->keys, nequal);
		StrategyNumber rising =
			range == RANGE_FROM ? BTGreaterEqualStrategyNumber : BTGreaterStrategyNumber;

		set_scan_key(table, nequal,
					 key->descending == ScanDirectionIsBackward(direction)
						 ? rising
						 : BTCommuteStrategyNumber(rising),
					 row, &keys[nequal]);
	}
	start_index_scan(table, keys, nequal + (range != RANGE_ALL), direction);
}

/* Starts a search that yields every row. */
void
keyed_search_all(KeyedTable *table)
{
	MemoryContext previous = MemoryContextSwitchTo(table->estate->es_query_cxt);

	keyed_end_search(table);
	table->table_scan = table_beginscan(table->rel, table->estate->es_snapshot, 0, NULL);
	MemoryContextSwitchTo(previous);
}

/* Moves to the search's next row. */
bool
keyed_next(KeyedTable *table)
{
	MemoryContext previous = MemoryContextSwitchTo(table->estate->es_query_cxt);
	bool found;

	CHECK_FOR_INTERRUPTS();
	if (table->finds_nothing)
		found = false;
	else if (table->in_directory)
		found = next_in_directory(table);
	else if (table->index_scan == NULL)
		found = table_scan_getnextslot(table->table_scan, ForwardScanDirection, found_slot(table));
	else if (table->is_heap)
		found = next_in_heap(table);
	else
		found = index_getnext_slot(table->index_scan, table->direction, found_slot(table));
	MemoryContextSwitchTo(previous);

	if (found)
		expose_found(table);
	return found;
}

/* Moves to the search's next row that matches this one. */
bool
keyed_next_match(KeyedTable *table, Row row, const RowKey *match)
{
	while (keyed_next(table))
	{
		if (row_key_equal(match, row, table->found))
			return true;
	}
	return false;
}

/* Releases what the present search holds. */
void
keyed_end_search(KeyedTable *table)
{
	if (table->found_slot != NULL)
		ExecClearTuple(table->found_slot);
	if (table->table_scan != NULL)
		table_endscan(table->table_scan);
	if (table->index_scan != NULL)
		index_endscan(table->index_scan);
	if (BufferIsValid(table->page))
		ReleaseBuffer(table->page);
	table->table_scan = NULL;
	table->index_scan = NULL;
	table->in_directory = table->finds_nothing = false;
	table->page = InvalidBuffer;
}

/* Whether a row's key is known to sort after all that the locator's index has. */
static bool
is_beyond_end(KeyedTable *table, Row row)
{
	if (table->end == NULL)
	{
		MemoryContext previous;

		if (table->searches < LEAST_SEARCHES_TO_READ_END || !table->is_heap)
			return false;
		open_index(table);
		previous = MemoryContextSwitchTo(table->estate->es_query_cxt);
		table->end =
			index_end_read(table->rel, table->index, table->estate->es_snapshot, table->locator);
		MemoryContextSwitchTo(previous);
	}
	return index_end_precedes(table->end, row);
}

/*
 * Builds the table's directory if the searches so far have cost as much as that will, and if it
 * fits in memory.  Otherwise notes when to ask again.
 */
static void
consider_directory(KeyedTable *table)
{
	Size limit = get_hash_memory_limit();
	Size memory = limit - Min(table->root->directory_memory, limit);
	MemoryContext previous;
	BlockNumber pages;
	double rows;
	double all_visible;
	int64 scan_cost;

	table->searches_to_scan = PG_INT64_MAX;
	if (!table->is_heap || !row_key_has_hash(table->key))
		return;
	estimate_rel_size(table->rel, NULL, &pages, &rows, &all_visible);
	if (directory_size(rows) > memory)
		return;
	scan_cost = (int64) pages + (int64) rows / SCANNED_ROWS_PER_SEARCH;
	if (table->searches < scan_cost)
	{
		table->searches_to_scan = scan_cost;
		return;
	}

	previous = MemoryContextSwitchTo(table->estate->es_query_cxt);
	table->directory = directory_build(table->rel, table->estate->es_snapshot, table->key, &memory);
	table->root->directory_memory = limit - memory;
	MemoryContextSwitchTo(previous);
}

/* Fetches the next row that a search of the directory yields. */
static bool
next_in_directory(KeyedTable *table)
{
	ItemPointer tid = directory_next(table->directory);

	if (tid == NULL)
		return false;
	if (!fetch_row(table, tid))
		elog(ERROR, "a row of \"%s\" is no longer visible", RelationGetRelationName(table->rel));
	return true;
}

/* Gives a hint to each row that has none.  One that exists may be newer than what we see. */
static void
learn_hints(KeyedTable *table)
{
	MemoryContext scratch = scratch_create();
	MemoryContext previous = MemoryContextSwitchTo(scratch);

	keyed_search_all(table);
	while (keyed_next(table))
	{
		uint32 hash = (uint32) row_key_hash(table->key, table->found);

		if (row_hints_recall(table->hints, hash) == NULL)
			row_hints_remember(table->hints, hash, &table->found_tid);
		MemoryContextReset(scratch);
	}
	keyed_end_search(table);
	table->is_due_for_hints = false;
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
}

/* Fetches the row that the hint for a row's key points to; false if there is no visible one. */
static bool
follow_hint(KeyedTable *table, Row row)
{
	ItemPointer tid;

	if (table->hints == NULL)
		return false;
	tid = row_hints_recall(table->hints, (uint32) row_key_hash(table->key, row));
	if (tid == NULL)
		return false;

	/* Vacuum may have shortened the table since. */
	if (ItemPointerGetBlockNumber(tid) >= count_pages(table))
		return false;
	if (!fetch_row(table, tid))
		return false;
	expose_found(table);
	return true;
}

/* Fetches the row version at a place, if it is visible. */
static bool
fetch_row(KeyedTable *table, ItemPointer tid)
{
	if (table->is_heap)
		pin_page(table, ItemPointerGetBlockNumber(tid));
	return table_tuple_fetch_row_version(table->rel, tid, table->estate->es_snapshot,
										 found_slot(table));
}

/* The table's number of pages, as it was when first asked for since the table was opened. */
static BlockNumber
count_pages(KeyedTable *table)
{
	if (table->nblocks == 0)
		table->nblocks = RelationGetNumberOfBlocks(table->rel);
	return table->nblocks;
}

/* As index_getnext_slot(), but leaves pruning to pin_page(). */
static bool
next_in_heap(KeyedTable *table)
{
	HeapTuple tuple = &((BufferHeapTupleTableSlot *) found_slot(table))->base.tupdata;
	ItemPointer entry;

	while ((entry = index_getnext_tid(table->index_scan, table->direction)) != NULL)
	{
		ItemPointerData tid = *entry;
		bool all_dead;
		bool found;

		pin_page(table, ItemPointerGetBlockNumber(&tid));
		LockBuffer(table->page, BUFFER_LOCK_SHARE);
		found = heap_hot_search_buffer(&tid, table->rel, table->page, table->estate->es_snapshot,
									   tuple, &all_dead, true);
		LockBuffer(table->page, BUFFER_LOCK_UNLOCK);
		if (found)
		{
			tuple->t_self = tid;
			ExecStoreBufferHeapTuple(tuple, found_slot(table), table->page);
			pgstat_count_heap_fetch(table->index);
			return true;
		}
		table->index_scan->kill_prior_tuple = all_dead;
		CHECK_FOR_INTERRUPTS();
	}
	ExecClearTuple(found_slot(table));
	return false;
}

/*
 * Moves to a page of the heap.  Before an update it is freed of dead row versions, so
 * that the row stays on it.  Waiting until it is crowded spreads that over many updates.
 */
static void
pin_page(KeyedTable *table, BlockNumber block)
{
	table->page = ReleaseAndReadBuffer(table->page, table->rel, block);

	/* The free space is just a guide, so no lock is taken to read it. */
	if (table->makes_room && PageGetFreeSpace(BufferGetPage(table->page)) < BLCKSZ / 4)
	{
		/* Pruning needs the only pin. */
		ExecClearTuple(found_slot(table));
		heap_page_prune_opt(table->rel, table->page);
	}
}

/* Opens the locator's index. */
static void
open_index(KeyedTable *table)
{
	List *keys = table->locator->index->keys;
	MemoryContext previous;
	Oid index;

	if (table->index != NULL)
		return;
	previous = MemoryContextSwitchTo(table->estate->es_query_cxt);
	index = index_spec_find(table->rel, table->locator->index);
	if (!OidIsValid(index))
		report_broken(psprintf("table \"%s\" has lost the index that maintenance needs",
							   RelationGetRelationName(table->rel)));
	table->index = index_open(index, AccessShareLock);

	table->scan_keys = palloc0(sizeof(ScanKeyData) * BTMaxStrategyNumber * list_length(keys));
	table->hashers = palloc0(list_length(keys) * sizeof(RowKey *));
	for (int i = 0; i < list_length(keys); i++)
	{
		IndexKey *key = list_nth(keys, i);

		if (key->kind != INDEX_KEY_VALUE)
			table->hashers[i] =
				row_key_create(RelationGetDescr(table->rel), key->columns,
							   key->kind == INDEX_KEY_EQUAL_HASH ? MATCH_EQUALITY : MATCH_IMAGE);
	}
	MemoryContextSwitchTo(previous);
}

/* Makes the scan key that compares one of the index's keys with this row's. */
static void
set_scan_key(KeyedTable *table, int number, StrategyNumber strategy, Row row, ScanKey key)
{
	IndexKey *index_key = list_nth(table->locator->index->keys, number);
	int position = linitial_int(index_key->columns) - 1;
	ScanKey prepared = &table->scan_keys[number * BTMaxStrategyNumber + strategy - 1];

	if (prepared->sk_attno == InvalidAttrNumber)
	{
		Oid type = table->index->rd_opcintype[number];
		Oid comparison =
			get_opfamily_member(table->index->rd_opfamily[number], type, type, (int16) strategy);
		MemoryContext previous = MemoryContextSwitchTo(table->estate->es_query_cxt);

		ScanKeyEntryInitialize(prepared, 0, (AttrNumber) (number + 1), strategy, InvalidOid,
							   table->index->rd_indcollation[number], get_opcode(comparison),
							   (Datum) 0);
		MemoryContextSwitchTo(previous);
	}
	*key = *prepared;
	if (table->hashers[number] != NULL)
		key->sk_argument = Int64GetDatum((int64) row_key_hash(table->hashers[number], row));
	else if (row.nulls[position])
		key->sk_flags = SK_ISNULL | SK_SEARCHNULL;
	else
		key->sk_argument = row.values[position];
}

/* Starts an index scan, reusing the last one if it had as many keys. */
static void
start_index_scan(KeyedTable *table, ScanKey keys, int nkeys, ScanDirection direction)
{
	MemoryContext previous = MemoryContextSwitchTo(table->estate->es_query_cxt);

	if (table->index_scan == NULL || table->index_scan->numberOfKeys != nkeys)
	{
		keyed_end_search(table);
		table->index_scan =
			compat_index_beginscan(table->rel, table->index, table->estate->es_snapshot, nkeys);
	}
	index_rescan(table->index_scan, keys, nkeys, NULL, 0);
	table->in_directory = table->finds_nothing = false;
	table->direction = direction;
	MemoryContextSwitchTo(previous);
}

/* The slot that searches fill. */
static TupleTableSlot *
found_slot(KeyedTable *table)
{
	if (table->found_slot == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(table->estate->es_query_cxt);

		table->found_slot = table_slot_create(table->rel, &table->estate->es_tupleTable);
		MemoryContextSwitchTo(previous);
	}
	return table->found_slot;
}

/* Sets table->found and table->found_tid from the row that a search has fetched. */
static void
expose_found(KeyedTable *table)
{
	slot_getallattrs(table->found_slot);
	table->found =
		(Row){.values = table->found_slot->tts_values, .nulls = table->found_slot->tts_isnull};
	table->found_tid = table->found_slot->tts_tid;
}
