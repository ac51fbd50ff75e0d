/*
 * seal.c
 *	  Moves rows from the row tier, and from groups that are merged, into new groups.
 *
 * It is an ordinary transaction that deletes rows in one place and writes them in
 * another, so every snapshot sees one copy.  It fires no trigger, shows logical
 * decoding no change, and passes over whatever someone else has locked.
 */
#include "postgres.h"

#include "access/toast_helper.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "storage/predicate.h"
#include "utils/memutils.h"

#include "mars3/internal.h"

typedef struct Move
{
	Relation table;
	Tier tier;
	CommandId cid;
	SortedRun *run;
	int64 moved;
} Move;

/* The rows of one page of the row tier that are to be moved. */
typedef struct PageRows
{
	BlockNumber block;
	int count;
	OffsetNumber offsets[MaxHeapTuplesPerPage];
} PageRows;

static void begin_run(Move *move);
static void finish_run(Move *move, List *groups, int level);
static void take_row_tier(Move *move, int64 max_rows);
static void take_page(Move *move, PageRows *rows, TupleTableSlot *slot);
static void take_group(Move *move, SealedGroup *group, TupleTableSlot *slot);
static bool is_being_written(Move *move, RecordKind kind, GroupNumber number);
static void delete_records(Move *move, RecordKind kind, GroupNumber number);

/*
 * Seals and merges, as the table's owner, and returns how many rows have left
 * their place.  The table must be locked in SHARE UPDATE EXCLUSIVE mode at least,
 * in a READ COMMITTED transaction.
 */
int64
mars3_seal(Relation table, SealRules rules)
{
	TableOptions options = mars3_options_of(table);
	MergeRules merging = {
		.thorough = rules.thorough, .has_new_rows = false, .max_rows = rules.max_rows / 2};
	Move move = {.table = table};
	int level = 0;
	List *groups;
	Oid user;
	int security;
	int nesting;

	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(table->rd_rel->relowner, security | SECURITY_RESTRICTED_OPERATION);
	nesting = NewGUCNestLevel();
	mars3_restrict_search_path();
	tier_open(&move.tier, table, RowExclusiveLock);

	CommandCounterIncrement();
	PushCopiedSnapshot(GetLatestSnapshot());
	merging.has_new_rows =
		mars3_count_unsealed(table, GetActiveSnapshot(), rules.min_rows) >= rules.min_rows;
	groups = merge_choose_wasteful(&move.tier, &options, merging);
	if (merging.has_new_rows || groups != NIL)
	{
		begin_run(&move);
		if (merging.has_new_rows)
			take_row_tier(&move, rules.max_rows);
		finish_run(&move, groups, 0);
	}

	merging.max_rows = rules.max_rows;
	groups = merge_choose_overlapping(&move.tier, &options, merging, &level);
	if (groups != NIL)
	{
		begin_run(&move);
		finish_run(&move, groups, level);
	}
	PopActiveSnapshot();

	tier_close(&move.tier);
	AtEOXact_GUC(false, nesting);
	SetUserIdAndSecContext(user, security);
	return move.moved;
}

/* How many rows a snapshot sees in the row tier, up to a limit. */
int64
mars3_count_unsealed(Relation table, Snapshot snapshot, int64 limit)
{
	TableScanDesc scan = heap_beginscan(table, snapshot, 0, NULL, NULL,
										SO_TYPE_SEQSCAN | SO_ALLOW_STRAT | SO_ALLOW_PAGEMODE);
	TupleTableSlot *slot = table_slot_create(table, NULL);
	int64 count = 0;

	while (count < limit && heap_getnextslot(scan, ForwardScanDirection, slot))
		count++;
	ExecDropSingleTupleTableSlot(slot);
	heap_endscan(scan);
	return count;
}

/* Starts the run that rows are moved into. */
static void
begin_run(Move *move)
{
	move->cid = GetCurrentCommandId(true);
	move->run = sorted_run_begin(move->table, move->cid, 0, maintenance_work_mem);
}

/* Moves these groups into the run too, writes it, and lets the active snapshot see the result. */
static void
finish_run(Move *move, List *groups, int level)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(RelationGetDescr(move->table), &TTSOpsVirtual);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "mars3 merged group", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(scratch);
	ListCell *cell;

	foreach(cell, groups)
	{
		take_group(move, lfirst(cell), slot);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
	ExecDropSingleTupleTableSlot(slot);

	sorted_run_finish(move->run, level);
	CommandCounterIncrement();
	PopActiveSnapshot();
	PushCopiedSnapshot(GetLatestSnapshot());
}

/* Moves rows of the row tier into the run, until this many have been moved in all. */
static void
take_row_tier(Move *move, int64 max_rows)
{
	TableScanDesc scan = heap_beginscan(move->table, GetActiveSnapshot(), 0, NULL, NULL,
										SO_TYPE_SEQSCAN | SO_ALLOW_PAGEMODE);
	TupleTableSlot *slot = table_slot_create(move->table, NULL);
	TupleTableSlot *moved_slot = table_slot_create(move->table, NULL);
	PageRows rows = {.block = InvalidBlockNumber};

	while (move->moved + rows.count < max_rows &&
		   heap_getnextslot(scan, ForwardScanDirection, slot))
	{
		if (rows.block != ItemPointerGetBlockNumber(&slot->tts_tid))
		{
			take_page(move, &rows, moved_slot);
			rows.block = ItemPointerGetBlockNumber(&slot->tts_tid);
		}
		if (sorted_run_accepts(slot))
			rows.offsets[rows.count++] = ItemPointerGetOffsetNumber(&slot->tts_tid);
	}
	take_page(move, &rows, moved_slot);
	ExecDropSingleTupleTableSlot(moved_slot);
	ExecDropSingleTupleTableSlot(slot);
	heap_endscan(scan);
}

/* Moves these rows of a page into the run, except those that are locked, and empties the list. */
static void
take_page(Move *move, PageRows *rows, TupleTableSlot *slot)
{
	Buffer buffer;
	int ndeleted;

	if (rows->count == 0)
		return;
	buffer = ReadBuffer(move->table, rows->block);
	ndeleted = row_tier_delete_moved(move->table, buffer, rows->offsets, rows->count, move->cid);

	/* An index-only scan has locked only the page.  replace_sealed() looks here. */
	PredicateLockPageSplit(move->table, rows->block, SEALED_BLOCK);
	for (int i = 0; i < ndeleted; i++)
	{
		HeapTupleData tuple = row_tier_tuple_at(move->table, buffer, rows->offsets[i]);

		ExecStoreBufferHeapTuple(&tuple, slot, buffer);
		slot_getallattrs(slot);
		sorted_run_add(move->run, slot);
		if (HeapTupleHasExternal(&tuple))
			toast_delete_external(move->table, slot->tts_values, slot->tts_isnull, false);
		pgstat_count_heap_delete(move->table);
	}
	ExecClearTuple(slot);
	ReleaseBuffer(buffer);

	/* The deletes tell autovacuum of the dead rows, yet the table has as many rows as before. */
	pgstat_count_heap_insert(move->table, ndeleted);
	move->moved += ndeleted;
	rows->count = 0;
}

/*
 * Moves the live rows of a group into the run, unless someone is deleting or has
 * locked one.  Whoever comes later finds its directory record deleted, and waits.
 */
static void
take_group(Move *move, SealedGroup *group, TupleTableSlot *slot)
{
	TM_FailureData failure;
	Stamp *tombstones;
	bool is_ours;

	CHECK_FOR_INTERRUPTS();
	tier_lock_group(&move->tier, group->number);
	is_ours = !is_being_written(move, RECORD_TOMBSTONE, group->number) &&
			  !is_being_written(move, RECORD_LOCK, group->number) &&
			  heap_delete(move->tier.toast, &group->tid, move->cid, InvalidSnapshot, false,
						  &failure, false) == TM_Ok;
	tier_unlock_group(&move->tier, group->number);
	if (!is_ours)
		return;

	tombstones = sealed_group_tombstones(&move->tier, group, SnapshotSelf);
	sealed_group_load(&move->tier, group, NULL, 0, GetActiveSnapshot());
	sealed_group_check_types(&move->tier, group, slot->tts_tupleDescriptor);
	for (int row = 0; row < group->header.nrows; row++)
	{
		if (tombstones != NULL && TransactionIdIsValid(tombstones[row].xid))
			continue;
		sealed_row_values(group, row, slot);
		sorted_run_add(move->run, slot);
	}
	delete_records(move, RECORD_PIECE, group->number);
	delete_records(move, RECORD_TOMBSTONE, group->number);
	move->moved += group->header.nrows;
}

/* Whether another transaction that is in progress has written such a record for a group. */
static bool
is_being_written(Move *move, RecordKind kind, GroupNumber number)
{
	SnapshotData dirty;
	RecordScan scan;
	bool found = false;

	InitDirtySnapshot(dirty);
	tier_scan_group(&scan, &move->tier, kind, number, &dirty);
	while (!found && tier_next(&scan))
		found = TransactionIdIsValid(dirty.xmin);
	tier_end_scan(&scan);
	return found;
}

/* Deletes a group's records of one kind. */
static void
delete_records(Move *move, RecordKind kind, GroupNumber number)
{
	RecordScan scan;

	tier_scan_group(&scan, &move->tier, kind, number, SnapshotSelf);
	while (tier_next(&scan))
		simple_heap_delete(move->tier.toast, &scan.tid);
	tier_end_scan(&scan);
}
