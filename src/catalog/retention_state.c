/*
 * retention_state.c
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

#include "catalog/names.h"
#include "catalog/options.h"
#include "catalog/retention_state.h"
#include "catalog/streams.h"
#include "compat/compat.h"

enum RetentionColumn
{
	RETENTION_STREAM_ID,
	RETENTION_TIME_COLUMN,
	RETENTION_EXPIRED_BEFORE,
	RETENTION_OLDEST,
	RETENTION_ROWS_DROPPED,
	RETENTION_FINAL_BEFORE,
	RETENTION_OLDEST_OPEN,
	RETENTION_FINAL_SINCE,
	RETENTION_NATTS
};

/* Returns a stream's retention state, or NULL if it has none.  A null snapshot means the latest. */
RetentionState *
retention_state_read(int32 stream_id, Snapshot snapshot)
{
	Relation rel = table_open(internal_relid("horizon"), AccessShareLock);
	RetentionState *retention = NULL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	snapshot = RegisterSnapshot(snapshot != NULL ? snapshot : GetLatestSnapshot());
	ScanKeyInit(&key, RETENTION_STREAM_ID + 1, BTEqualStrategyNumber, F_INT4EQ,
				Int32GetDatum(stream_id));
	scan = systable_beginscan(rel, internal_relid("horizon_pkey"), true, snapshot, 1, &key);
	tuple = systable_getnext(scan);
	if (tuple != NULL)
	{
		Datum values[RETENTION_NATTS];
		bool nulls[RETENTION_NATTS];

		heap_deform_tuple(tuple, RelationGetDescr(rel), values, nulls);
		retention = palloc(sizeof(RetentionState));
		*retention =
			(RetentionState){.stream_id = stream_id,
							 .column = DatumGetInt16(values[RETENTION_TIME_COLUMN]),
							 .expired_before = DatumGetTimestamp(values[RETENTION_EXPIRED_BEFORE]),
							 .oldest = DatumGetTimestamp(values[RETENTION_OLDEST]),
							 .rows_dropped = DatumGetInt64(values[RETENTION_ROWS_DROPPED]),
							 .final_before = DatumGetTimestamp(values[RETENTION_FINAL_BEFORE]),
							 .oldest_open = DatumGetTimestamp(values[RETENTION_OLDEST_OPEN]),
							 .final_since = DatumGetTimestampTz(values[RETENTION_FINAL_SINCE]),
							 .tid = tuple->t_self};
	}
	systable_endscan(scan);
	UnregisterSnapshot(snapshot);
	table_close(rel, AccessShareLock);
	return retention;
}

/* Gives a stream, which has no retention state, one in which nothing has expired. */
void
retention_state_create(int32 stream_id, AttrNumber column)
{
	retention_state_store(&(RetentionState){.stream_id = stream_id,
											.column = column,
											.expired_before = DT_NOBEGIN,
											.oldest = DT_NOBEGIN,
											.final_before = DT_NOBEGIN,
											.oldest_open = DT_NOBEGIN,
											.final_since = DT_NOBEGIN});
}

/* Stores a new retention state, or updates one that was read in this transaction. */
void
retention_state_store(RetentionState *retention)
{
	Relation rel = table_open(internal_relid("horizon"), RowExclusiveLock);
	Datum values[RETENTION_NATTS];
	bool nulls[RETENTION_NATTS] = {0};
	HeapTuple tuple;

	values[RETENTION_STREAM_ID] = Int32GetDatum(retention->stream_id);
	values[RETENTION_TIME_COLUMN] = Int16GetDatum(retention->column);
	values[RETENTION_EXPIRED_BEFORE] = TimestampGetDatum(retention->expired_before);
	values[RETENTION_OLDEST] = TimestampGetDatum(retention->oldest);
	values[RETENTION_ROWS_DROPPED] = Int64GetDatum(retention->rows_dropped);
	values[RETENTION_FINAL_BEFORE] = TimestampGetDatum(retention->final_before);
	values[RETENTION_OLDEST_OPEN] = TimestampGetDatum(retention->oldest_open);
	values[RETENTION_FINAL_SINCE] = TimestampTzGetDatum(retention->final_since);
	tuple = heap_form_tuple(RelationGetDescr(rel), values, nulls);

	if (ItemPointerIsValid(&retention->tid))
		CatalogTupleUpdate(rel, &retention->tid, tuple);
	else
		CatalogTupleInsert(rel, tuple);
	retention->tid = tuple->t_self;
	table_close(rel, NoLock);
	CommandCounterIncrement();
}

/* Deletes a stream's retention state, if it has one. */
void
retention_state_delete(int32 stream_id)
{
	RetentionState *retention = retention_state_read(stream_id, NULL);
	Relation rel;

	if (retention == NULL)
		return;
	rel = table_open(internal_relid("horizon"), RowExclusiveLock);
	CatalogTupleDelete(rel, &retention->tid);
	table_close(rel, NoLock);
	CommandCounterIncrement();
}

/*
 * Whether a stream has final_after, or rows that became final while it had.  For a distributed
 * stream it is enough to have had the option since its last fill, as only its nodes know more.
 */
bool
stream_has_final_rows(const Stream *stream)
{
	RetentionState *retention;

	if (stream_option(stream, "final_after") != NULL)
		return true;
	retention = retention_state_read(stream->id, NULL);
	if (retention == NULL)
		return false;
	return !TIMESTAMP_IS_NOBEGIN(stream_is_distributed(stream) ? retention->final_since
															   : retention->final_before);
}

/*
 * Whether a stream reads another from which retention has removed rows.  A distributed source
 * with a time column counts, since only its nodes know.
 */
bool
stream_outlives_sources(const Stream *stream)
{
	ListCell *cell;

	foreach(cell, stream->sources)
	{
		Stream *above = catalog_stream_by_target(((StreamSource *) lfirst(cell))->relid);
		RetentionState *retention = above != NULL ? retention_state_read(above->id, NULL) : NULL;

		if (retention != NULL &&
			(stream_is_distributed(above) || !TIMESTAMP_IS_NOBEGIN(retention->expired_before)))
			return true;
	}
	return false;
}
