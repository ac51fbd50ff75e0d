/*
 * scan.c
 *	  Reads a whole table: the groups in order of their numbers, then the row tier.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "mars3/internal.h"
#include "mars3/top_rows.h"
#include "mars3/vector/batch.h"

typedef struct Mars3ParallelScan
{
	ParallelBlockTableScanDescData rows;
	pg_atomic_uint32 last_claimed; /* a group number */
	pg_atomic_flag listed;
} Mars3ParallelScan;

static TableScanDesc begin_scan(Relation table, Snapshot snapshot, int nkeys, ScanKey keys,
								ParallelTableScanDesc parallel, uint32 flags);
static void end_scan(TableScanDesc base);
static void restart_scan(TableScanDesc base, ScanKey keys, bool set_params, bool allow_strategy,
						 bool allow_sync, bool allow_pagemode);
static bool next_row(TableScanDesc base, ScanDirection direction, TupleTableSlot *slot);
static void store_as_if_on_page(Mars3Scan *scan, TupleTableSlot *slot);
static void read_all_tombstones(Mars3Scan *scan);
static bool next_in_group(Mars3Scan *scan, int step);
static bool enter_group(Mars3Scan *scan, const ListedGroup *listed);
static bool may_have_tombstones(Mars3Scan *scan, GroupNumber number);
static void free_group(Mars3Scan *scan);
static bool claim_group(Mars3Scan *scan, GroupNumber number);
static Size estimate_parallel(Relation table);
static Size initialize_parallel(Relation table, ParallelTableScanDesc parallel);
static void reinitialize_parallel(Relation table, ParallelTableScanDesc parallel);

/* Sets the access method's callbacks for sequential and parallel scans. */
void
mars3_add_scan_callbacks(TableAmRoutine *routine)
{
	routine->scan_begin = begin_scan;
	routine->scan_end = end_scan;
	routine->scan_rescan = restart_scan;
	routine->scan_getnextslot = next_row;
	routine->parallelscan_estimate = estimate_parallel;
	routine->parallelscan_initialize = initialize_parallel;
	routine->parallelscan_reinitialize = reinitialize_parallel;
}

/* scan_begin */
static TableScanDesc
begin_scan(Relation table, Snapshot snapshot, int nkeys, ScanKey keys,
		   ParallelTableScanDesc parallel, uint32 flags)
{
	Mars3Scan *scan = palloc0(sizeof(Mars3Scan));

	if (nkeys > 0 || (flags & SO_TYPE_SAMPLESCAN))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("%s is not supported on mars3 table \"%s\"",
					   nkeys > 0 ? "a scan key" : "TABLESAMPLE", RelationGetRelationName(table)),
				errhint("Use a WHERE clause, such as random() < 0.01."));

	scan->rows = heap_beginscan(table, snapshot, 0, NULL, parallel, flags);
	scan->base = *scan->rows;
	scan->position = -1;
	scan->context = CurrentMemoryContext;
	tier_open(&scan->tier, table, AccessShareLock);
	return &scan->base;
}

/* scan_end */
static void
end_scan(TableScanDesc base)
{
	Mars3Scan *scan = (Mars3Scan *) base;

	tier_close(&scan->tier);
	heap_endscan(scan->rows);
	free_group(scan);
	if (scan->groups != NULL)
		pfree(scan->groups);
	pfree(scan);
}

/* scan_rescan */
static void
restart_scan(TableScanDesc base, ScanKey keys, bool set_params, bool allow_strategy,
			 bool allow_sync, bool allow_pagemode)
{
	Mars3Scan *scan = (Mars3Scan *) base;

	heap_rescan(scan->rows, keys, set_params, allow_strategy, allow_sync, allow_pagemode);
	if (scan->groups != NULL)
		pfree(scan->groups);
	scan->groups = NULL;
	scan->position = -1;
	scan->in_group = false;
}

/* scan_getnextslot.  A scan can go backward only after it has gone forward. */
static bool
next_row(TableScanDesc base, ScanDirection direction, TupleTableSlot *slot)
{
	Mars3Scan *scan = (Mars3Scan *) base;
	bool forward = ScanDirectionIsForward(direction);

	if (!forward && scan->groups != NULL && scan->position == scan->ngroups &&
		heap_getnextslot(scan->rows, direction, slot))
		return true;
	if (mars3_next_sealed(scan, direction, slot->tts_tupleDescriptor))
	{
		mars3_store_sealed(scan, slot);
		if (base->rs_snapshot->snapshot_type == SNAPSHOT_DIRTY)
			store_as_if_on_page(scan, slot);
		return true;
	}
	ExecClearTuple(slot);
	return forward && heap_getnextslot(scan->rows, direction, slot);
}

/*
 * Moves to the next sealed row, which is to be read with this descriptor.  While
 * ALTER TABLE rewrites a table, that is not the relation's.
 */
bool
mars3_next_sealed(Mars3Scan *scan, ScanDirection direction, TupleDesc desc)
{
	int step = ScanDirectionIsForward(direction) ? 1 : -1;

	while (!scan->in_group || !next_in_group(scan, step))
	{
		scan->in_group = false;
		if (!mars3_next_group(scan, direction))
			return false;
		scan->in_group = mars3_load_group(scan, desc);
		scan->row = step > 0 ? -1 : scan->group.header.nrows;
	}
	pgstat_count_heap_getnext(scan->base.rs_rd);
	return true;
}

/* Moves to the next group that this process is to read, and decodes none of its columns. */
bool
mars3_next_group(Mars3Scan *scan, ScanDirection direction)
{
	int step = ScanDirectionIsForward(direction) ? 1 : -1;

	if (scan->groups == NULL)
		mars3_list_groups(scan);
	do
	{
		scan->position = Max(-1, Min(scan->position + step, scan->ngroups));
		if (scan->position < 0 || scan->position == scan->ngroups)
		{
			free_group(scan);
			return false;
		}
	} while (!enter_group(scan, &scan->groups[scan->position]));
	return true;
}

/* Decodes the present group's wanted columns; returns false if it has been vacuumed meanwhile. */
bool
mars3_load_group(Mars3Scan *scan, TupleDesc desc)
{
	MemoryContext previous = MemoryContextSwitchTo(scan->group_context);
	bool found = sealed_group_load(&scan->tier, &scan->group, scan->wanted, desc->natts,
								   scan->base.rs_snapshot);

	if (found)
		sealed_group_check_types(&scan->tier, &scan->group, desc);
	MemoryContextSwitchTo(previous);
	return found;
}

/* Copies the present sealed row into one of the table's slots. */
void
mars3_store_sealed(Mars3Scan *scan, TupleTableSlot *slot)
{
	Stamp gone = scan->group.gone;

	if (scan->tombstones != NULL && TransactionIdIsValid(scan->tombstones[scan->row].xid))
		gone = scan->tombstones[scan->row];
	sealed_row_store(&scan->tier, &scan->group, scan->row, gone, slot);
}

/*
 * What has become of a row that a scan under SnapshotAny has returned.  The table
 * must be locked against writers.
 */
HTSV_Result
mars3_row_status(TupleTableSlot *slot, TransactionId oldest_xmin)
{
	HeapTuple tuple = ExecFetchSlotHeapTuple(slot, false, NULL);
	TransactionId xmax = HeapTupleHeaderGetRawXmax(tuple->t_data);

	if (!tid_is_sealed(&slot->tts_tid))
	{
		Buffer buffer = ((BufferHeapTupleTableSlot *) slot)->buffer;
		HTSV_Result status;

		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		status = HeapTupleSatisfiesVacuum(tuple, oldest_xmin, buffer);
		LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
		return status;
	}
	if (!TransactionIdIsValid(xmax))
		return HEAPTUPLE_LIVE;
	if (TransactionIdIsCurrentTransactionId(xmax))
		return HEAPTUPLE_DELETE_IN_PROGRESS;
	return TransactionIdPrecedes(xmax, oldest_xmin) ? HEAPTUPLE_DEAD : HEAPTUPLE_RECENTLY_DEAD;
}

/* Lists the groups that the snapshot sees and the filter passes. */
void
mars3_list_groups(Mars3Scan *scan)
{
	Mars3ParallelScan *parallel = (Mars3ParallelScan *) scan->base.rs_parallel;
	int capacity = 64;
	uint64 skipped = 0;
	RecordScan records;

	scan->groups = MemoryContextAlloc(scan->context, capacity * sizeof(ListedGroup));
	scan->ngroups = 0;
	scan->intact[0] = scan->intact[1] = 0;

	/* TRUNCATE rebuilds the table's indexes before that of the TOAST relation. */
	if (scan->tier.toast == NULL || RelationGetNumberOfBlocks(scan->tier.toast) == 0)
		return;
	tier_scan_all(&records, &scan->tier, RECORD_DIRECTORY, scan->base.rs_snapshot);
	while (tier_next(&records))
	{
		ListedGroup listed = {0};

		sealed_group_from_record(&listed.group, &records);
		if (scan->filter != NULL &&
			!group_filter_passes(scan->filter, &listed.group, records.data, &listed.proven))
		{
			skipped++;
			continue;
		}
		if (scan->top != NULL)
			top_rows_rank_group(scan->top, &listed, records.data);
		if (scan->ngroups == capacity)
		{
			capacity *= 2;
			scan->groups = repalloc_huge(scan->groups, capacity * sizeof(ListedGroup));
		}
		scan->groups[scan->ngroups++] = listed;
	}
	tier_end_scan(&records);

	/* The processes of a parallel scan claim groups in the order of their numbers. */
	if (scan->top != NULL && parallel == NULL)
		top_rows_sort_groups(scan->top, scan->groups, scan->ngroups);
	if (scan->counts != NULL && (parallel == NULL || pg_atomic_test_set_flag(&parallel->listed)))
		pg_atomic_fetch_add_u64(&scan->counts->skipped, (int64) skipped);
	if (IsolationIsSerializable() && IsMVCCSnapshot(scan->base.rs_snapshot))
		read_all_tombstones(scan);
}

/*
 * Stores a sealed row with a pinned buffer.  Logical replication copies the slot that it has
 * found and then needs its TID, which only such a slot passes on.
 */
static void
store_as_if_on_page(Mars3Scan *scan, TupleTableSlot *slot)
{
	MemoryContext previous = MemoryContextSwitchTo(scan->group_context);
	HeapTuple tuple = ExecCopySlotHeapTuple(slot);

	MemoryContextSwitchTo(previous);
	ExecStorePinnedBufferHeapTuple(
		tuple, slot, ReadBuffer(scan->tier.toast, ItemPointerGetBlockNumber(&scan->group.tid)));
}

/*
 * Lets SERIALIZABLE notice who has deleted rows that we still see in the place
 * from which they have since been moved.
 */
static void
read_all_tombstones(Mars3Scan *scan)
{
	RecordScan records;

	tier_scan_all(&records, &scan->tier, RECORD_TOMBSTONE, scan->base.rs_snapshot);
	while (tier_next(&records))
		CHECK_FOR_INTERRUPTS();
	tier_end_scan(&records);
}

/* Moves to the next row of the present group that the snapshot sees. */
static bool
next_in_group(Mars3Scan *scan, int step)
{
	Snapshot snapshot = scan->base.rs_snapshot;

	for (scan->row += step; scan->row >= 0 && scan->row < scan->group.header.nrows;
		 scan->row += step)
	{
		SealedGroup group;
		Stamp gone;

		if (IsMVCCSnapshot(snapshot))
		{
			if (scan->tombstones == NULL || !TransactionIdIsValid(scan->tombstones[scan->row].xid))
				return true;
		}
		else if (snapshot->snapshot_type == SNAPSHOT_ANY ||
				 sealed_row_find(&scan->tier,
								 (Place){.group = scan->group.number, .item = scan->row}, snapshot,
								 &group, &gone))
			return true;
	}
	return false;
}

/* Makes a group the present one, unless another process takes it, or it is gone or of no use. */
static bool
enter_group(Mars3Scan *scan, const ListedGroup *listed)
{
	Snapshot snapshot = scan->base.rs_snapshot;
	GroupNumber number = listed->group.number;
	MemoryContext previous;
	bool found = true;

	CHECK_FOR_INTERRUPTS();
	if (!claim_group(scan, number))
		return false;
	if (scan->top != NULL && !top_rows_wants_group(scan->top, listed))
	{
		pg_atomic_fetch_add_u64(&scan->counts->skipped, 1);
		return false;
	}

	if (scan->group_context == NULL)
		scan->group_context = vector_context_create(scan->context);
	MemoryContextReset(scan->group_context);
	previous = MemoryContextSwitchTo(scan->group_context);
	scan->group = listed->group;
	scan->tombstones = NULL;
	if (!IsMVCCSnapshot(snapshot))
		found = sealed_group_find(&scan->tier, number, snapshot, &scan->group);
	if (found && may_have_tombstones(scan, number))
		scan->tombstones = sealed_group_tombstones(&scan->tier, &scan->group, snapshot);
	if (found && scan->counts != NULL)
		pg_atomic_fetch_add_u64(&scan->counts->read, 1);
	MemoryContextSwitchTo(previous);
	return found;
}

/* Whether a group's tombstones must be read.  One search answers for a range of groups. */
static bool
may_have_tombstones(Mars3Scan *scan, GroupNumber number)
{
	if (!IsMVCCSnapshot(scan->base.rs_snapshot))
		return true;
	if (number < scan->intact[0] || number >= scan->intact[1])
	{
		scan->intact[0] = number;
		scan->intact[1] =
			tier_first_group_with(&scan->tier, RECORD_TOMBSTONE, number, scan->base.rs_snapshot);
	}
	return number >= scan->intact[1];
}

/* Frees the last group's memory, which a query over many partitions would keep for each. */
static void
free_group(Mars3Scan *scan)
{
	if (scan->group_context != NULL)
		MemoryContextDelete(scan->group_context);
	scan->group_context = NULL;
}

/* Whether this process of a parallel scan is to read a group.  All visit them in the same order. */
static bool
claim_group(Mars3Scan *scan, GroupNumber number)
{
	Mars3ParallelScan *parallel = (Mars3ParallelScan *) scan->base.rs_parallel;
	uint32 last = 0;

	if (parallel == NULL)
		return true;
	while (last < number)
	{
		if (pg_atomic_compare_exchange_u32(&parallel->last_claimed, &last, number))
			return true;
	}
	return false;
}

/* parallelscan_estimate */
static Size
estimate_parallel(Relation table)
{
	return sizeof(Mars3ParallelScan);
}

/* parallelscan_initialize */
static Size
initialize_parallel(Relation table, ParallelTableScanDesc parallel)
{
	table_block_parallelscan_initialize(table, parallel);
	pg_atomic_init_u32(&((Mars3ParallelScan *) parallel)->last_claimed, 0);
	pg_atomic_init_flag(&((Mars3ParallelScan *) parallel)->listed);
	return sizeof(Mars3ParallelScan);
}

/* parallelscan_reinitialize */
static void
reinitialize_parallel(Relation table, ParallelTableScanDesc parallel)
{
	table_block_parallelscan_reinitialize(table, parallel);
	pg_atomic_write_u32(&((Mars3ParallelScan *) parallel)->last_claimed, 0);
	pg_atomic_clear_flag(&((Mars3ParallelScan *) parallel)->listed);
}
