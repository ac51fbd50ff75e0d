/*
 * rejected_rows.c
 *	  The function behind streamext.rejected_rows, and streamext.forget_rejected_rows().
 *
 * A stream's rejected rows are for its owner, and their values and messages only while that
 * user may read what they come from.  They are the source rows that raised an error, and what a
 * watermark's stage has recorded.
 */
#include "postgres.h"

#include "access/xact.h"
#include "funcapi.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "api/methods.h"
#include "catalog/names.h"
#include "catalog/readable.h"
#include "catalog/streams.h"
#include "compat/compat.h"
#include "engine/engine.h"
#include "engine/reject/rejects.h"
#include "plan/closing/closing.h"
#include "plan/rejects.h"
#include "row/row_json.h"

/* The function's columns before the RejectColumns. */
enum RejectionColumn
{
	REJECTION_SOURCE,
	REJECTION_DATA,
	REJECTION_ERROR
};

/* Where rejected rows are listed, and how much of them the user may see. */
typedef struct Listing
{
	ReturnSetInfo *result;
	const StreamSource *source; /* NULL if the stream has several */
	bool is_of_watermark;		/* the table has objects, rather than the source's columns */
	bool shows_data;
	bool shows_message;
} Listing;

PG_FUNCTION_INFO_V1(streamext_rejections);
PG_FUNCTION_INFO_V1(streamext_forget_rejected_rows);

static Stream *listable_stream(Oid target);
static List *record_tables(const Stream *stream);
static List *lock_record_tables(const Stream **stream);
static void list_table(const Listing *listing, Oid relid);
static int64 forget_in_table(Oid relid, TimestampTz before);
static void list_row(const Listing *listing, TupleTableSlot *slot);
static Datum source_row_as_json(const StreamSource *source, TupleTableSlot *slot);

/* streamext_internal.rejections(stream) */
Datum
streamext_rejections(PG_FUNCTION_ARGS)
{
	Stream *stream;

	InitMaterializedSRF(fcinfo, 0);
	stream = listable_stream(PG_GETARG_OID(0));
	if (stream != NULL)
		monitor_methods(stream)->list_rejected_rows(stream, (ReturnSetInfo *) fcinfo->resultinfo);
	return (Datum) 0;
}

/* MonitorMethods.list_rejected_rows for a local stream. */
void
local_list_rejected_rows(const Stream *stream, ReturnSetInfo *result)
{
	List *tables = lock_record_tables(&stream);
	Listing listing = {.result = result};
	ListCell *cell;

	if (tables == NIL)
		return;
	listing.source = list_length(stream->sources) == 1 ? linitial(stream->sources) : NULL;
	listing.shows_message = may_read_inputs(stream);
	foreach(cell, tables)
	{
		listing.is_of_watermark = lfirst_oid(cell) != rejects_table(stream);
		listing.shows_data =
			listing.is_of_watermark ? listing.shows_message : may_read_sources(stream);
		list_table(&listing, lfirst_oid(cell));
		UnlockRelationOid(lfirst_oid(cell), AccessShareLock);
	}
}

/* streamext.forget_rejected_rows(stream, before): returns how many there were. */
Datum
streamext_forget_rejected_rows(PG_FUNCTION_ARGS)
{
	Stream *stream = catalog_require_stream(PG_GETARG_OID(0));

	PreventCommandIfReadOnly("streamext.forget_rejected_rows()");
	PreventCommandIfParallelMode("streamext.forget_rejected_rows()");
	stream_check_owner(stream);
	PG_RETURN_INT64(
		monitor_methods(stream)->forget_rejected_rows(stream, PG_GETARG_TIMESTAMPTZ(1)));
}

/* MonitorMethods.forget_rejected_rows for a local stream. */
int64
local_forget_rejected_rows(const Stream *stream, TimestampTz before)
{
	int64 count = 0;
	ListCell *cell;

	engine_lock_stream(stream, true);
	stream = catalog_require_stream(stream->target);
	if (OidIsValid(rejects_table(stream)) && !stream_reads_events(stream))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream \"%s\" needs its rejected rows", stream->name),
				errdetail("They tell it which rows of its source it has left out."),
				errhint("Each goes when its row is corrected or deleted."));

	CommandCounterIncrement();
	foreach(cell, record_tables(stream))
		count += forget_in_table(lfirst_oid(cell), before);
	return count;
}

/* Returns the stream with this table if the user owns it, or else NULL. */
static Stream *
listable_stream(Oid target)
{
	Stream *stream = catalog_stream_by_target(target);

	if (stream == NULL || stream->name == NULL || !pg_class_ownercheck(target, GetUserId()) ||
		(stream_is_distributed(stream) && list_length(stream->sources) != 1))
		return NULL;
	return stream;
}

/* The state tables, unlocked, whose rows end with the RejectColumns. */
static List *
record_tables(const Stream *stream)
{
	List *tables = stream_state_tables_with(stream->id, LATE_EVENT_MARKER_COLUMN);
	Oid rejects = rejects_table(stream);

	return OidIsValid(rejects) ? lappend_oid(tables, rejects) : tables;
}

/* Locks and returns the record_tables() of a stream.  Reads *stream again once they are locked. */
static List *
lock_record_tables(const Stream **stream)
{
	List *locked = NIL;
	ListCell *cell;

	/* While we wait for a lock, a fill may replace the tables. */
	while (*stream != NULL)
	{
		List *tables = record_tables(*stream);

		if (equal(tables, locked))
			return tables;
		foreach(cell, tables)
			LockRelationOid(lfirst_oid(cell), AccessShareLock);
		locked = tables;
		*stream = listable_stream((*stream)->target);
	}
	return NIL;
}

/* Adds the rows of a locked table to the function's result. */
static void
list_table(const Listing *listing, Oid relid)
{
	Relation rel = table_open(relid, NoLock);
	MemoryContext scratch = scratch_create();
	TupleTableSlot *slot = table_slot_create(rel, NULL);
	TableScanDesc scan = table_beginscan(rel, GetActiveSnapshot(), 0, NULL);

	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		MemoryContext previous = MemoryContextSwitchTo(scratch);

		CHECK_FOR_INTERRUPTS();
		list_row(listing, slot);
		MemoryContextSwitchTo(previous);
		MemoryContextReset(scratch);
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	table_close(rel, NoLock);
}

/* Deletes the rows of a table that were rejected before a timestamp, and returns their number. */
static int64
forget_in_table(Oid relid, TimestampTz before)
{
	Relation rel = table_open(relid, RowExclusiveLock);
	int column = RelationGetNumberOfAttributes(rel) - REJECT_COLUMNS + REJECT_TIME + 1;
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	TupleTableSlot *slot = table_slot_create(rel, NULL);
	TableScanDesc scan = table_beginscan(rel, snapshot, 0, NULL);
	int64 count = 0;

	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		bool is_null;

		CHECK_FOR_INTERRUPTS();
		if (DatumGetTimestampTz(slot_getattr(slot, column, &is_null)) >= before)
			continue;
		simple_table_tuple_delete(rel, &slot->tts_tid, snapshot);
		count++;
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	UnregisterSnapshot(snapshot);
	table_close(rel, NoLock);
	return count;
}

/* Adds a rejected row to the function's result. */
static void
list_row(const Listing *listing, TupleTableSlot *slot)
{
	int ncolumns = slot->tts_tupleDescriptor->natts - REJECT_COLUMNS;
	Datum values[REJECTION_ERROR + REJECT_COLUMNS] = {0};
	bool nulls[REJECTION_ERROR + REJECT_COLUMNS] = {0};

	slot_getallattrs(slot);
	if (listing->source != NULL)
		values[REJECTION_SOURCE] = ObjectIdGetDatum(listing->source->relid);
	nulls[REJECTION_SOURCE] = listing->source == NULL;
	if (listing->is_of_watermark)
		values[REJECTION_DATA] = slot->tts_values[0];
	else if (listing->shows_data)
		values[REJECTION_DATA] = source_row_as_json(listing->source, slot);
	nulls[REJECTION_DATA] = !listing->shows_data;
	for (int i = 0; i < REJECT_COLUMNS; i++)
	{
		values[REJECTION_ERROR + i] = slot->tts_values[ncolumns + i];
		nulls[REJECTION_ERROR + i] =
			slot->tts_isnull[ncolumns + i] ||
			(!listing->shows_message && (i == REJECT_MESSAGE || i == REJECT_DETAIL));
	}
	tuplestore_putvalues(listing->result->setResult, listing->result->setDesc, values, nulls);
}

/* A jsonb object of the source's columns in a rejected row, under their present names. */
static Datum
source_row_as_json(const StreamSource *source, TupleTableSlot *slot)
{
	List *names = NIL;
	int column = -1;

	while ((column = bms_next_member(source->read_columns, column)) >= 0)
		names = lappend(names, makeString(get_attname(source->relid, (AttrNumber) column, false)));
	return row_as_json(slot->tts_tupleDescriptor,
					   (Row){.values = slot->tts_values, .nulls = slot->tts_isnull},
					   first_columns(slot->tts_tupleDescriptor->natts - REJECT_COLUMNS), names);
}
