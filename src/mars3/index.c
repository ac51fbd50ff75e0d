/*
 * index.c
 *	  Builds indexes on both tiers, and adds entries for rows that are moved.
 */
#include "postgres.h"

#include "catalog/index.h"
#include "catalog/pg_am.h"
#include "commands/defrem.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "storage/procarray.h"

#include "mars3/internal.h"

/* Computes the entries of one index. */
typedef struct EntryMaker
{
	Relation index;
	IndexInfo *info;
	EState *estate;
	ExprState *predicate;
	Datum values[INDEX_MAX_KEYS];
	bool nulls[INDEX_MAX_KEYS];
} EntryMaker;

struct IndexWriter
{
	Relation table;
	List *makers;
};

/* The first members of the HOT chains on one page of the row tier. */
typedef struct ChainRoots
{
	BlockNumber block;
	OffsetNumber offsets[MaxHeapTuplesPerPage];
} ChainRoots;

/* Walks the sorted TIDs that an index has, a block at a time. */
typedef struct IndexedTids
{
	Tuplesortstate *sorted;
	bool has_next;
	ItemPointerData next;
	BlockNumber block;
	bool present[MaxHeapTuplesPerPage + 1];
} IndexedTids;

static double build_scan(Relation table, Relation index, IndexInfo *info, bool allow_sync,
						 bool any_visible, bool progress, BlockNumber start, BlockNumber nblocks,
						 IndexBuildCallback callback, void *callback_state, TableScanDesc scan);
static bool needs_entry(TupleTableSlot *slot, TransactionId oldest_xmin, IndexInfo *info,
						bool *is_alive);
static void validate_scan(Relation table, Relation index, IndexInfo *info, Snapshot snapshot,
						  ValidateIndexState *state);
static bool is_indexed(IndexedTids *tids, ItemPointer tid);
static void advance_indexed(IndexedTids *tids);
static ItemPointerData indexed_tid(ChainRoots *roots, TupleTableSlot *slot);
static TransactionId find_deletable(Relation table, TM_IndexDeleteOp *operation);
static EntryMaker *begin_entries(Relation index, IndexInfo *info);
static bool make_entry(EntryMaker *maker, TupleTableSlot *slot);
static void end_entries(EntryMaker *maker);

/* Sets the access method's callbacks for building and cleaning indexes. */
void
mars3_add_index_callbacks(TableAmRoutine *routine)
{
	routine->index_build_range_scan = build_scan;
	routine->index_validate_scan = validate_scan;
	routine->index_delete_tuples = find_deletable;
}

/* Opens a table's indexes for rows that are moved; NULL if it has none. */
IndexWriter *
index_writer_open(Relation table)
{
	List *indexes = RelationGetIndexList(table);
	IndexWriter *writer;
	ListCell *cell;

	if (indexes == NIL)
		return NULL;
	writer = palloc0(sizeof(IndexWriter));
	writer->table = table;
	foreach(cell, indexes)
	{
		Relation index = index_open(lfirst_oid(cell), RowExclusiveLock);

		writer->makers = lappend(writer->makers, begin_entries(index, BuildIndexInfo(index)));
	}
	return writer;
}

/* Adds a row's entries.  It has passed the constraints before, so they are not checked. */
void
index_writer_add(IndexWriter *writer, TupleTableSlot *slot)
{
	ListCell *cell;

	CHECK_FOR_INTERRUPTS();
	slot->tts_tableOid = RelationGetRelid(writer->table);
	foreach(cell, writer->makers)
	{
		EntryMaker *maker = lfirst(cell);
		MemoryContext previous;

		if (!maker->info->ii_ReadyForInserts || !make_entry(maker, slot))
			continue;
		previous = MemoryContextSwitchTo(GetPerTupleMemoryContext(maker->estate));
		index_insert(maker->index, maker->values, maker->nulls, &slot->tts_tid, writer->table,
					 UNIQUE_CHECK_NO, false, maker->info);
		MemoryContextSwitchTo(previous);
	}
}

/* Undoes index_writer_open(). */
void
index_writer_close(IndexWriter *writer)
{
	ListCell *cell;

	foreach(cell, writer->makers)
	{
		index_close(((EntryMaker *) lfirst(cell))->index, NoLock);
		end_entries(lfirst(cell));
	}
}

/* index_build_range_scan.  Only BRIN asks for less than the whole table. */
static double
build_scan(Relation table, Relation index, IndexInfo *info, bool allow_sync, bool any_visible,
		   bool progress, BlockNumber start, BlockNumber nblocks, IndexBuildCallback callback,
		   void *callback_state, TableScanDesc scan)
{
	TransactionId oldest_xmin = GetOldestNonRemovableTransactionId(table);
	TupleTableSlot *slot = table_slot_create(table, NULL);
	EntryMaker *maker = begin_entries(index, info);
	ChainRoots roots = {.block = InvalidBlockNumber};
	Snapshot own_snapshot = NULL;
	double nrows = 0;

	if (index->rd_rel->relam != BTREE_AM_OID && index->rd_rel->relam != HASH_AM_OID)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("%s indexes are not supported on mars3 table \"%s\"",
					   get_am_name(index->rd_rel->relam), RelationGetRelationName(table)),
				errhint("Use a btree or hash index, or a heap table."));
	if (scan == NULL)
	{
		if (info->ii_Concurrent)
			own_snapshot = RegisterSnapshot(GetTransactionSnapshot());
		scan = table_beginscan_strat(table, own_snapshot != NULL ? own_snapshot : SnapshotAny, 0,
									 NULL, true, allow_sync);
	}

	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		bool is_alive = true;
		ItemPointerData tid;

		CHECK_FOR_INTERRUPTS();
		if (!IsMVCCSnapshot(scan->rs_snapshot) && !needs_entry(slot, oldest_xmin, info, &is_alive))
			continue;
		nrows += is_alive;
		tid = indexed_tid(&roots, slot);
		if (make_entry(maker, slot))
			callback(index, &tid, maker->values, maker->nulls, is_alive, callback_state);
	}

	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);
	if (own_snapshot != NULL)
		UnregisterSnapshot(own_snapshot);
	end_entries(maker);
	return nrows;
}

/* Whether some snapshot could still look for this version of a row through a new index. */
static bool
needs_entry(TupleTableSlot *slot, TransactionId oldest_xmin, IndexInfo *info, bool *is_alive)
{
	HTSV_Result status = mars3_row_status(slot, oldest_xmin);

	*is_alive = status == HEAPTUPLE_LIVE || status == HEAPTUPLE_INSERT_IN_PROGRESS;
	if (*is_alive || status == HEAPTUPLE_DEAD)
		return *is_alive;

	/* A chain has one entry, for its last version; older snapshots must not use the index. */
	if (HeapTupleIsHotUpdated(ExecFetchSlotHeapTuple(slot, false, NULL)))
	{
		info->ii_BrokenHotChain = true;
		return false;
	}
	return true;
}

/* index_validate_scan.  Takes the row tier first, to go in the order of TIDs. */
static void
validate_scan(Relation table, Relation index, IndexInfo *info, Snapshot snapshot,
			  ValidateIndexState *state)
{
	Mars3Scan *scan = (Mars3Scan *) table_beginscan_strat(table, snapshot, 0, NULL, true, false);
	TupleTableSlot *slot = table_slot_create(table, NULL);
	EntryMaker *maker = begin_entries(index, info);
	IndexedTids tids = {.sorted = state->tuplesort, .block = InvalidBlockNumber};
	ChainRoots roots = {.block = InvalidBlockNumber};
	bool in_row_tier = true;

	advance_indexed(&tids);
	for (;;)
	{
		ItemPointerData tid;

		CHECK_FOR_INTERRUPTS();
		in_row_tier = in_row_tier && heap_getnextslot(scan->rows, ForwardScanDirection, slot);
		if (!in_row_tier)
		{
			if (!mars3_next_sealed(scan, ForwardScanDirection, slot->tts_tupleDescriptor))
				break;
			mars3_store_sealed(scan, slot);
		}

		state->htups++;
		tid = indexed_tid(&roots, slot);
		if (is_indexed(&tids, &tid) || !make_entry(maker, slot))
			continue;
		index_insert(index, maker->values, maker->nulls, &tid, table,
					 info->ii_Unique ? UNIQUE_CHECK_YES : UNIQUE_CHECK_NO, false, info);
		state->tups_inserted++;
	}
	ExecDropSingleTupleTableSlot(slot);
	table_endscan(&scan->base);
	end_entries(maker);
}

/* Whether the index has a TID.  The blocks that are asked about must not decrease. */
static bool
is_indexed(IndexedTids *tids, ItemPointer tid)
{
	if (tids->block != ItemPointerGetBlockNumber(tid))
	{
		tids->block = ItemPointerGetBlockNumber(tid);
		memset(tids->present, 0, sizeof(tids->present));
		while (tids->has_next && ItemPointerGetBlockNumber(&tids->next) <= tids->block)
		{
			if (ItemPointerGetBlockNumber(&tids->next) == tids->block)
				tids->present[ItemPointerGetOffsetNumber(&tids->next)] = true;
			advance_indexed(tids);
		}
	}
	return tids->present[ItemPointerGetOffsetNumber(tid)];
}

/* Reads the next of the sorted TIDs. */
static void
advance_indexed(IndexedTids *tids)
{
	Datum encoded;
	bool is_null;

	tids->has_next = mars3_next_sorted_datum(tids->sorted, &encoded, &is_null);
	if (tids->has_next)
		itemptr_decode(&tids->next, DatumGetInt64(encoded));
}

/* The TID under which indexes know a scanned row: that of the root, if it is in a HOT chain. */
static ItemPointerData
indexed_tid(ChainRoots *roots, TupleTableSlot *slot)
{
	ItemPointerData tid = slot->tts_tid;
	Buffer buffer = ((BufferHeapTupleTableSlot *) slot)->buffer;
	OffsetNumber *root = &roots->offsets[ItemPointerGetOffsetNumber(&tid) - 1];

	if (!HeapTupleIsHeapOnly(ExecFetchSlotHeapTuple(slot, false, NULL)))
		return tid;
	if (roots->block != ItemPointerGetBlockNumber(&tid) || *root == InvalidOffsetNumber)
	{
		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		heap_get_root_tuples(BufferGetPage(buffer), roots->offsets);
		LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
		roots->block = ItemPointerGetBlockNumber(&tid);
	}
	if (*root == InvalidOffsetNumber)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("row (%u,%u) is in a HOT chain that has no root", roots->block,
					   ItemPointerGetOffsetNumber(&tid)));
	ItemPointerSetOffsetNumber(&tid, *root);
	return tid;
}

/* index_delete_tuples.  Offers only the row tier's entries; no other is ever marked dead. */
static TransactionId
find_deletable(Relation table, TM_IndexDeleteOp *operation)
{
	int kept = 0;

	for (int i = 0; i < operation->ndeltids; i++)
	{
		if (!tid_is_sealed(&operation->deltids[i].tid))
			operation->deltids[kept++] = operation->deltids[i];
	}
	operation->ndeltids = kept;
	return kept > 0 ? heap_index_delete_tuples(table, operation) : InvalidTransactionId;
}

/* Prepares to compute an index's entries. */
static EntryMaker *
begin_entries(Relation index, IndexInfo *info)
{
	EntryMaker *maker = palloc(sizeof(EntryMaker));

	maker->index = index;
	maker->info = info;
	maker->estate = CreateExecutorState();
	maker->predicate = ExecPrepareQual(info->ii_Predicate, maker->estate);
	return maker;
}

/* Computes a row's entry; returns false if a partial index leaves the row out. */
static bool
make_entry(EntryMaker *maker, TupleTableSlot *slot)
{
	ExprContext *context = GetPerTupleExprContext(maker->estate);

	ResetExprContext(context);
	context->ecxt_scantuple = slot;
	if (!ExecQual(maker->predicate, context))
		return false;
	FormIndexDatum(maker->info, slot, maker->estate, maker->values, maker->nulls);
	return true;
}

/* Undoes begin_entries(). */
static void
end_entries(EntryMaker *maker)
{
	FreeExecutorState(maker->estate);
	maker->info->ii_ExpressionsState = NIL;
	maker->info->ii_PredicateState = NULL;
	pfree(maker);
}
