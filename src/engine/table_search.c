/*
 * table_search.c
 *	  Finds rows of a keyed table through its locator.
 *
 * Rows that are updated often are also found through hints: a cache of their
 * TIDs by hash of the key.  That saves the index descent, and above all the walk
 * over a row's old versions while some snapshot keeps them from being pruned.
 * A hint is only ever a guess; the row it leads to is checked like any other.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/nbtree.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"

#include "compat.h"
#include "engine/internal.h"

#define MIN_HINTS 64
#define MAX_HINTS (256 * 1024)

typedef struct RowHint
{
	uint16 check; /* other bits of the hash */
	ItemPointerData tid;
} RowHint;

struct RowHints
{
	uint32 size; /* a power of two */
	uint32 evictions;
	RowHint *hints;
};

static bool follow_hint(KeyedTable *table, Row row);
static void prune_if_crowded(KeyedTable *table, BlockNumber block);
static void open_index(KeyedTable *table);
static void set_scan_key(KeyedTable *table, int number, StrategyNumber strategy, Row row,
						 ScanKey key);
static void start_index_scan(KeyedTable *table, ScanKey keys, int nkeys, ScanDirection direction);
static TupleTableSlot *found_slot(KeyedTable *table);
static void expose_found(KeyedTable *table);

/* An empty cache of hints, in the current memory context. */
RowHints *
row_hints_create(void)
{
	RowHints *hints = palloc0(sizeof(RowHints));

	hints->size = MIN_HINTS;
	hints->hints = palloc0(hints->size * sizeof(RowHint));
	return hints;
}

/* Notes where a row now is.  The cache grows while rows keep pushing each other out. */
void
row_hints_remember(KeyedTable *table, Row row, ItemPointer tid)
{
	RowHints *hints = table->hints;
	uint64 hash;
	RowHint *hint;

	if (hints == NULL)
		return;
	if (hints->evictions > hints->size / 4 && hints->size < MAX_HINTS)
	{
		RowHint *larger =
			MemoryContextAllocZero(GetMemoryChunkContext(hints), sizeof(RowHint) * 4 * hints->size);

		pfree(hints->hints);
		*hints = (RowHints){hints->size * 4, 0, larger};
	}

	hash = row_key_hash(table->key, row);
	hint = &hints->hints[hash & (hints->size - 1)];
	if (ItemPointerIsValid(&hint->tid) && hint->check != (uint16) (hash >> 48))
		hints->evictions++;
	*hint = (RowHint){(uint16) (hash >> 48), *tid};
}

/* Finds one row that matches this one, on at least the locator's columns. */
bool
keyed_find(KeyedTable *table, Row row, const RowKey *match)
{
	if (follow_hint(table, row) && row_key_equal(match, row, table->found))
		return true;
	keyed_search(table, row);
	return keyed_next_match(table, row, match);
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

	if (range == RANGE_NULL || range == RANGE_NOT_NULL)
		ScanKeyEntryInitialize(&keys[nequal],
							   SK_ISNULL | (range == RANGE_NULL ? SK_SEARCHNULL : SK_SEARCHNOTNULL),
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
	if (table->table_scan != NULL)
		found = table_scan_getnextslot(table->table_scan, ForwardScanDirection, found_slot(table));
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
	table->table_scan = NULL;
	table->index_scan = NULL;
}

/* Fetches the row that the hint for this row's key points to, if that is visible. */
static bool
follow_hint(KeyedTable *table, Row row)
{
	uint64 hash;
	RowHint hint;

	if (table->hints == NULL)
		return false;
	hash = row_key_hash(table->key, row);
	hint = table->hints->hints[hash & (table->hints->size - 1)];
	if (!ItemPointerIsValid(&hint.tid) || hint.check != (uint16) (hash >> 48))
		return false;

	/* Vacuum may have shortened the table since. */
	if (table->nblocks == 0)
		table->nblocks = RelationGetNumberOfBlocks(table->rel);
	if (ItemPointerGetBlockNumber(&hint.tid) >= table->nblocks)
		return false;
	prune_if_crowded(table, ItemPointerGetBlockNumber(&hint.tid));
	if (!table_tuple_fetch_row_version(table->rel, &hint.tid, table->estate->es_snapshot,
									   found_slot(table)))
		return false;
	expose_found(table);
	return true;
}

/*
 * Frees a page of dead row versions, as an index scan would, so that updates stay on
 * it.  Waiting until it is crowded spreads that work over many updates.
 */
static void
prune_if_crowded(KeyedTable *table, BlockNumber block)
{
	Buffer buffer;

	if (table->rel->rd_tableam != GetHeapamTableAmRoutine())
		return;

	/* Pruning needs the only pin.  The free space is just a guide, so no lock is taken to read it.
	 */
	ExecClearTuple(found_slot(table));
	buffer = ReadBuffer(table->rel, block);
	if (PageGetFreeSpace(BufferGetPage(buffer)) < BLCKSZ / 4)
		heap_page_prune_opt(table->rel, buffer);
	ReleaseBuffer(buffer);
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

/* Shows the caller the row in that slot. */
static void
expose_found(KeyedTable *table)
{
	slot_getallattrs(table->found_slot);
	table->found = (Row){table->found_slot->tts_values, table->found_slot->tts_isnull};
	table->found_tid = table->found_slot->tts_tid;
}
