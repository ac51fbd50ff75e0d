/*
 * progress.c
 *	  Reads and writes the rows of the "progress" catalog table, which hold the frontiers.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/indexing.h"
#include "catalog/pg_type.h"
#include "storage/bufmgr.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/names.h"
#include "log/frontier.h"
#include "log/progress.h"
#include "util/assertions.h"

enum ProgressColumn
{
	PROGRESS_STREAM_ID,
	PROGRESS_NEXT_XID,
	PROGRESS_RUNNING_XIDS,
	PROGRESS_OWN_XID,
	PROGRESS_OWN_CHUNKS,
	PROGRESS_NEXT_SERIAL,
	PROGRESS_CLOCK,
	PROGRESS_REFRESHED_AT,
	PROGRESS_REFRESHED_CLOCK,
	PROGRESS_NATTS
};

static HeapTuple find_progress(Relation rel, const Progress *progress, Snapshot snapshot);

/* Fills in the progress of progress->stream_id as the snapshot sees it; false if it sees none. */
bool
progress_read(Progress *progress, Snapshot snapshot)
{
	Relation rel = table_open(internal_relid("progress"), AccessShareLock);
	HeapTuple tuple = find_progress(rel, progress, snapshot);
	Frontier *frontier = &progress->frontier;
	Datum values[PROGRESS_NATTS] = {0}; /* until the extension is updated, the table has fewer */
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
		progress->clock = DatumGetTimestampTz(values[PROGRESS_CLOCK]);
		progress->refreshed_at = DatumGetTimestampTz(values[PROGRESS_REFRESHED_AT]);
		progress->refreshed_clock = DatumGetTimestampTz(values[PROGRESS_REFRESHED_CLOCK]);
		progress->tid = tuple->t_self;
	}
	table_close(rel, AccessShareLock);
	return tuple != NULL;
}

/*
 * Whether another transaction has stored a stream's progress since a snapshot.  If this one has
 * then done so too, the snapshot sees two versions of the row, so all are looked at.
 */
bool
progress_is_outdated(int32 stream_id, Snapshot snapshot)
{
	Snapshot latest = RegisterSnapshot(GetLatestSnapshot());
	Progress present = {.stream_id = stream_id};
	bool exists = progress_read(&present, latest);
	bool sees_present = false;
	bool sees_other = false;
	Relation rel;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	UnregisterSnapshot(latest);
	if (!exists)
		return false;

	rel = table_open(internal_relid("progress"), AccessShareLock);
	ScanKeyInit(&key, PROGRESS_STREAM_ID + 1, BTEqualStrategyNumber, F_INT4EQ,
				Int32GetDatum(stream_id));
	scan = systable_beginscan(rel, internal_relid("progress_pkey"), true, snapshot, 1, &key);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		if (ItemPointerEquals(&tuple->t_self, &present.tid))
			sees_present = true;
		else
			sees_other = true;
	}
	systable_endscan(scan);
	table_close(rel, AccessShareLock);
	return sees_other || !sees_present;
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

	StreamAssert(frontier_is_valid(frontier));
	for (int i = 0; i < frontier->nrunning; i++)
		running[i] = UInt64GetDatum(frontier->running[i]);

	values[PROGRESS_STREAM_ID] = Int32GetDatum(progress->stream_id);
	values[PROGRESS_NEXT_XID] = UInt64GetDatum(frontier->next_xid);
	values[PROGRESS_RUNNING_XIDS] = PointerGetDatum(construct_array(
		running, frontier->nrunning, XID8OID, sizeof(uint64), FLOAT8PASSBYVAL, TYPALIGN_DOUBLE));
	values[PROGRESS_OWN_XID] = UInt64GetDatum(frontier->own_xid);
	values[PROGRESS_OWN_CHUNKS] = Int32GetDatum(frontier->own_chunks);
	values[PROGRESS_NEXT_SERIAL] = Int64GetDatum(progress->next_serial);
	values[PROGRESS_CLOCK] = TimestampTzGetDatum(progress->clock);
	values[PROGRESS_REFRESHED_AT] = TimestampTzGetDatum(progress->refreshed_at);
	values[PROGRESS_REFRESHED_CLOCK] = TimestampTzGetDatum(progress->refreshed_clock);
	tuple = heap_form_tuple(RelationGetDescr(rel), values, nulls);

	if (ItemPointerIsValid(&progress->tid))
		CatalogTupleUpdate(rel, &progress->tid, tuple);
	else
		CatalogTupleInsert(rel, tuple);
	progress->tid = tuple->t_self;
	table_close(rel, NoLock);
}

/* Deletes the progress row of a stream, if it has one. */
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
