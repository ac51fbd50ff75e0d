/*
 * frontier.c
 *	  A stream's position in the logs of its sources, and the row that stores it.
 *
 * The position is a snapshot, not a sequence number: a transaction that wrote
 * early and commits late must still be found.
 *
 * Transaction IDs mean nothing in another cluster.  So the high bits of ours are an
 * era, which is the same in every cluster, and a restore moves the frontiers and
 * chunks that it brings one era back.  They keep their order, and precede all that
 * is written afterwards.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_type.h"
#include "storage/bufmgr.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"
#include "utils/xid8.h"

#include "catalog/streams.h"
#include "compat/compat.h"
#include "log/log.h"

#define ONE_ERA (UINT64CONST(1) << 52)
#define PRESENT_ERA (2047 * ONE_ERA)

enum ProgressColumn
{
	PROGRESS_STREAM_ID,
	PROGRESS_NEXT_XID,
	PROGRESS_RUNNING_XIDS,
	PROGRESS_OWN_XID,
	PROGRESS_OWN_CHUNKS,
	PROGRESS_NEXT_SERIAL,
	PROGRESS_NATTS
};

static uint64 next_wide_xid(void);
static uint64 widen_xid(TransactionId xid, uint64 next_xid);
static void sort_running(Frontier *frontier);
static int compare_xids(const void *a, const void *b);
static HeapTuple find_progress(Relation rel, const Progress *progress, Snapshot snapshot);

/*
 * What this snapshot sees, with all chunks that the present transaction has
 * written so far.
 */
Frontier
frontier_from_snapshot(Snapshot snapshot)
{
	uint64 newest = next_wide_xid();
	Frontier frontier = {0};

	Assert(!snapshot->takenDuringRecovery);
	frontier.next_xid = widen_xid(snapshot->xmax, newest);
	frontier.own_xid = own_wide_xid();
	frontier.own_chunks = log_chunks_written();
	frontier.running = palloc((snapshot->xcnt + 1) * sizeof(uint64));
	for (uint32 i = 0; i < snapshot->xcnt; i++)
		frontier.running[frontier.nrunning++] = widen_xid(snapshot->xip[i], newest);
	frontier.running[frontier.nrunning++] = frontier.own_xid;
	sort_running(&frontier);
	return frontier;
}

/* Whether the frontier has passed this chunk. */
bool
frontier_contains(const Frontier *frontier, uint64 xid, int32 number)
{
	if (xid == frontier->own_xid)
		return number < frontier->own_chunks;
	return xid < frontier->next_xid &&
		   (frontier->nrunning == 0 || bsearch(&xid, frontier->running, frontier->nrunning,
											   sizeof(uint64), compare_xids) == NULL);
}

/* The whole transactions that both frontiers have passed. */
Frontier
frontier_intersect(const Frontier *a, const Frontier *b)
{
	Frontier result = {0};

	result.next_xid = Min(a->next_xid, b->next_xid);
	result.running = palloc((a->nrunning + b->nrunning) * sizeof(uint64));
	for (int i = 0; i < a->nrunning; i++)
		result.running[result.nrunning++] = a->running[i];
	for (int i = 0; i < b->nrunning; i++)
		result.running[result.nrunning++] = b->running[i];
	sort_running(&result);
	return result;
}

/* Whether a snapshot sees the work of a transaction that has committed, or is the present one. */
bool
snapshot_sees_xid(Snapshot snapshot, uint64 xid)
{
	uint64 own = PRESENT_ERA + U64FromFullTransactionId(GetTopFullTransactionIdIfAny());

	return xid == own || !XidInMVCCSnapshot((TransactionId) xid, snapshot) ||
		   xid < widen_recent_xid(snapshot->xmin);
}

/* The 64-bit form of a transaction ID that is still of concern to snapshots or the decoder. */
uint64
widen_recent_xid(TransactionId xid)
{
	return widen_xid(xid, next_wide_xid());
}

/* That of the present transaction, which is given an ID if it has none. */
uint64
own_wide_xid(void)
{
	return PRESENT_ERA + U64FromFullTransactionId(GetTopFullTransactionId());
}

/* What stands here for a transaction ID that has come from a dump. */
uint64
restored_xid(uint64 xid)
{
	if (xid < ONE_ERA || xid >= PRESENT_ERA + ONE_ERA)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("the dump has an invalid position in a change log"));
	return xid - ONE_ERA;
}

/* Makes a frontier from a dump apply to the chunks of log_mark_restored(), and to no others. */
void
frontier_mark_restored(Frontier *frontier)
{
	frontier->next_xid = restored_xid(frontier->next_xid);
	frontier->own_xid = restored_xid(frontier->own_xid);
	for (int i = 0; i < frontier->nrunning; i++)
		frontier->running[i] = restored_xid(frontier->running[i]);
}

/* Fills in the progress of progress->stream_id as the snapshot sees it; false if it sees none. */
bool
progress_read(Progress *progress, Snapshot snapshot)
{
	Relation rel = table_open(internal_relid("progress"), AccessShareLock);
	HeapTuple tuple = find_progress(rel, progress, snapshot);
	Frontier *frontier = &progress->frontier;
	Datum values[PROGRESS_NATTS];
	bool nulls[PROGRESS_NATTS];
	ArrayType *running;

	if (tuple != NULL)
	{
		heap_deform_tuple(tuple, RelationGetDescr(rel), values, nulls);
		running = DatumGetArrayTypePCopy(values[PROGRESS_RUNNING_XIDS]);
		frontier->nrunning = ArrayGetNItems(ARR_NDIM(running), ARR_DIMS(running));
		frontier->running = (uint64 *) ARR_DATA_PTR(running);
		frontier->next_xid = DatumGetUInt64(values[PROGRESS_NEXT_XID]);
		frontier->own_xid = DatumGetUInt64(values[PROGRESS_OWN_XID]);
		frontier->own_chunks = DatumGetInt32(values[PROGRESS_OWN_CHUNKS]);
		progress->next_serial = DatumGetInt64(values[PROGRESS_NEXT_SERIAL]);
		progress->tid = tuple->t_self;
	}
	table_close(rel, AccessShareLock);
	return tuple != NULL;
}

/*
 * Stores the progress: over the row that progress_read() found in this
 * transaction, or as a new row if the TID is invalid.  The caller holds the
 * stream's lock.
 */
void
progress_store(Progress *progress)
{
	Relation rel = table_open(internal_relid("progress"), RowExclusiveLock);
	const Frontier *frontier = &progress->frontier;
	Datum *running = palloc(frontier->nrunning * sizeof(Datum));
	Datum values[PROGRESS_NATTS];
	bool nulls[PROGRESS_NATTS] = {0};
	HeapTuple tuple;

	for (int i = 0; i < frontier->nrunning; i++)
		running[i] = UInt64GetDatum(frontier->running[i]);

	values[PROGRESS_STREAM_ID] = Int32GetDatum(progress->stream_id);
	values[PROGRESS_NEXT_XID] = UInt64GetDatum(frontier->next_xid);
	values[PROGRESS_RUNNING_XIDS] = PointerGetDatum(construct_array(
		running, frontier->nrunning, XID8OID, sizeof(uint64), FLOAT8PASSBYVAL, TYPALIGN_DOUBLE));
	values[PROGRESS_OWN_XID] = UInt64GetDatum(frontier->own_xid);
	values[PROGRESS_OWN_CHUNKS] = Int32GetDatum(frontier->own_chunks);
	values[PROGRESS_NEXT_SERIAL] = Int64GetDatum(progress->next_serial);
	tuple = heap_form_tuple(RelationGetDescr(rel), values, nulls);

	if (ItemPointerIsValid(&progress->tid))
		CatalogTupleUpdate(rel, &progress->tid, tuple);
	else
		CatalogTupleInsert(rel, tuple);
	progress->tid = tuple->t_self;
	table_close(rel, NoLock);
}

/* Forgets the progress of a stream. */
void
progress_delete(int32 stream_id)
{
	Relation rel = table_open(internal_relid("progress"), RowExclusiveLock);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	Progress progress = {.stream_id = stream_id};
	HeapTuple tuple = find_progress(rel, &progress, snapshot);

	if (tuple != NULL)
		CatalogTupleDelete(rel, &tuple->t_self);
	UnregisterSnapshot(snapshot);
	table_close(rel, NoLock);
}

/* The 64-bit form of the next transaction ID to be assigned. */
static uint64
next_wide_xid(void)
{
	return PRESENT_ERA + U64FromFullTransactionId(ReadNextFullTransactionId());
}

/* The 64-bit form of a transaction ID that is not after next_xid. */
static uint64
widen_xid(TransactionId xid, uint64 next_xid)
{
	return next_xid - (uint32) ((TransactionId) next_xid - xid);
}

/* Sorts the running transactions, dropping repeats and those that next_xid excludes anyway. */
static void
sort_running(Frontier *frontier)
{
	int kept = 0;

	qsort(frontier->running, frontier->nrunning, sizeof(uint64), compare_xids);
	for (int i = 0; i < frontier->nrunning && frontier->running[i] < frontier->next_xid; i++)
	{
		if (kept == 0 || frontier->running[i] != frontier->running[kept - 1])
			frontier->running[kept++] = frontier->running[i];
	}
	frontier->nrunning = kept;
}

/* The qsort order of 64-bit transaction IDs. */
static int
compare_xids(const void *a, const void *b)
{
	uint64 first = *(const uint64 *) a;
	uint64 second = *(const uint64 *) b;

	return (first > second) - (first < second);
}

/*
 * A copy of the stream's row, or NULL.  Trying the last known TID first keeps
 * this cheap when an old snapshot stops the row's versions from being pruned.
 */
static HeapTuple
find_progress(Relation rel, const Progress *progress, Snapshot snapshot)
{
	HeapTuple tuple = NULL;
	ItemPointerData hint = progress->tid;
	ScanKeyData key;
	SysScanDesc scan;

	if (ItemPointerIsValid(&hint) &&
		ItemPointerGetBlockNumber(&hint) < RelationGetNumberOfBlocks(rel))
	{
		TupleTableSlot *slot = table_slot_create(rel, NULL);
		bool isnull;

		if (table_tuple_fetch_row_version(rel, &hint, snapshot, slot) &&
			DatumGetInt32(slot_getattr(slot, PROGRESS_STREAM_ID + 1, &isnull)) ==
				progress->stream_id)
			tuple = ExecCopySlotHeapTuple(slot);
		ExecDropSingleTupleTableSlot(slot);
		if (tuple != NULL)
			return tuple;
	}

	ScanKeyInit(&key, PROGRESS_STREAM_ID + 1, BTEqualStrategyNumber, F_INT4EQ,
				Int32GetDatum(progress->stream_id));
	scan = systable_beginscan(rel, internal_relid("progress_pkey"), true, snapshot, 1, &key);
	tuple = systable_getnext(scan);
	if (tuple != NULL)
		tuple = heap_copytuple(tuple);
	systable_endscan(scan);
	return tuple;
}
