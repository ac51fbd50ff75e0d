/*
 * horizon.c
 *	  Reads and writes the rows of the "horizon" catalog table.
 *
 * A stream has one from when it is given a time column.  Whoever changes it holds
 * the stream's lock.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/horizon.h"
#include "catalog/streams.h"
#include "compat/compat.h"

enum HorizonColumn
{
	HORIZON_STREAM_ID,
	HORIZON_TIME_COLUMN,
	HORIZON_EXPIRED_BEFORE,
	HORIZON_OLDEST,
	HORIZON_ROWS_DROPPED,
	HORIZON_NATTS
};

/* A stream's horizon as the snapshot sees it, or the latest if that is NULL; NULL if it has none.
 */
RetentionState *
retention_state_read(int32 stream_id, Snapshot snapshot)
{
	Relation rel = table_open(internal_relid("horizon"), AccessShareLock);
	RetentionState *horizon = NULL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	snapshot = RegisterSnapshot(snapshot != NULL ? snapshot : GetLatestSnapshot());
	ScanKeyInit(&key, HORIZON_STREAM_ID + 1, BTEqualStrategyNumber, F_INT4EQ,
				Int32GetDatum(stream_id));
	scan = systable_beginscan(rel, internal_relid("horizon_pkey"), true, snapshot, 1, &key);
	tuple = systable_getnext(scan);
	if (tuple != NULL)
	{
		Datum values[HORIZON_NATTS];
		bool nulls[HORIZON_NATTS];

		heap_deform_tuple(tuple, RelationGetDescr(rel), values, nulls);
		horizon = palloc(sizeof(RetentionState));
		*horizon = (RetentionState){stream_id,
									DatumGetInt16(values[HORIZON_TIME_COLUMN]),
									DatumGetTimestamp(values[HORIZON_EXPIRED_BEFORE]),
									DatumGetTimestamp(values[HORIZON_OLDEST]),
									DatumGetInt64(values[HORIZON_ROWS_DROPPED]),
									tuple->t_self};
	}
	systable_endscan(scan);
	UnregisterSnapshot(snapshot);
	table_close(rel, AccessShareLock);
	return horizon;
}

/* Stores a new horizon, or one that was read in this transaction. */
void
retention_state_store(RetentionState *horizon)
{
	Relation rel = table_open(internal_relid("horizon"), RowExclusiveLock);
	Datum values[HORIZON_NATTS];
	bool nulls[HORIZON_NATTS] = {0};
	HeapTuple tuple;

	values[HORIZON_STREAM_ID] = Int32GetDatum(horizon->stream_id);
	values[HORIZON_TIME_COLUMN] = Int16GetDatum(horizon->column);
	values[HORIZON_EXPIRED_BEFORE] = TimestampGetDatum(horizon->expired_before);
	values[HORIZON_OLDEST] = TimestampGetDatum(horizon->oldest);
	values[HORIZON_ROWS_DROPPED] = Int64GetDatum(horizon->rows_dropped);
	tuple = heap_form_tuple(RelationGetDescr(rel), values, nulls);

	if (ItemPointerIsValid(&horizon->tid))
		CatalogTupleUpdate(rel, &horizon->tid, tuple);
	else
		CatalogTupleInsert(rel, tuple);
	horizon->tid = tuple->t_self;
	table_close(rel, NoLock);
	CommandCounterIncrement();
}

/* Forgets a stream's horizon, if it has one. */
void
retention_state_delete(int32 stream_id)
{
	RetentionState *horizon = retention_state_read(stream_id, NULL);
	Relation rel;

	if (horizon == NULL)
		return;
	rel = table_open(internal_relid("horizon"), RowExclusiveLock);
	CatalogTupleDelete(rel, &horizon->tid);
	table_close(rel, NoLock);
	CommandCounterIncrement();
}

/* Whether a stream reads one that retention has taken rows from, or on other nodes may have. */
bool
stream_outlives_sources(const Stream *stream)
{
	ListCell *cell;

	foreach(cell, stream->sources)
	{
		Stream *above = catalog_stream_by_target(((StreamSource *) lfirst(cell))->relid);
		RetentionState *horizon = above != NULL ? retention_state_read(above->id, NULL) : NULL;

		if (horizon != NULL &&
			(stream_is_distributed(above) || !TIMESTAMP_IS_NOBEGIN(horizon->expired_before)))
			return true;
	}
	return false;
}
