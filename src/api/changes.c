/*
 * changes.c
 *	  streamext.changes() and streamext.last_batch(): a stream's kept changes, as plain queries.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "funcapi.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/streams.h"
#include "compat/compat.h"
#include "subscribe/access.h"
#include "subscribe/kept.h"
#include "util/revocations.h"
#include "worker/worker.h"

/* The columns of streamext.changes() */
enum ChangeColumn
{
	CHANGES_BATCH,
	CHANGES_DELTA,
	CHANGES_DATA,
	CHANGES_NATTS
};

/* A call of streamext.changes(). */
typedef struct ChangeListing
{
	RowSink sink;
	Feed feed;
	ReturnSetInfo *result;
} ChangeListing;

PG_FUNCTION_INFO_V1(streamext_last_batch);
PG_FUNCTION_INFO_V1(streamext_changes);

static Oid table_of_row_type(Oid type);
static TimestampTz deadline_after(Datum wait);
static void list_changes(ChangeListing *listing);
static Stream *lock_followed_stream(Oid table);
static void put_change(RowSink *sink, Row row, int64 weight);

/* streamext.last_batch(stream) */
Datum
streamext_last_batch(PG_FUNCTION_ARGS)
{
	const Stream *stream = lock_followed_stream(PG_GETARG_OID(0));

	if (IsolationUsesXactSnapshot())
		kept_check_not_rewritten(stream);
	PG_RETURN_INT64(kept_last_batch(stream));
}

/*
 * streamext.changes(NULL::stream, since, wait)
 *
 * A call that may wait looks under the latest snapshot each time, since its own could never see
 * what it waits for.  It holds no lock while it waits.
 */
Datum
streamext_changes(PG_FUNCTION_ARGS)
{
	ChangeListing listing = {.sink.put = put_change,
							 .feed.table =
								 table_of_row_type(get_fn_expr_argtype(fcinfo->flinfo, 0)),
							 .result = (ReturnSetInfo *) fcinfo->resultinfo};
	TimestampTz deadline;
	int32 stream_id;
	int64 since;

	if (PG_ARGISNULL(1) || PG_ARGISNULL(2))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("argument \"%s\" must not be null", PG_ARGISNULL(1) ? "since" : "wait"),
				PG_ARGISNULL(1) ? errhint("streamext.last_batch() gives a number to start from.")
								: errhint("Leave it out, or give an interval such as '10 s'."));
	listing.feed.batch = since = PG_GETARG_INT64(1);
	deadline = deadline_after(PG_GETARG_DATUM(2));
	InitMaterializedSRF(fcinfo, 0);
	if (deadline == DT_NOBEGIN)
	{
		list_changes(&listing);
		return (Datum) 0;
	}

	workers_require();
	stream_id = catalog_require_stream(listing.feed.table)->id;
	for (;;)
	{
		uint64 seen = workers_change_count(stream_id);

		PushActiveSnapshot(GetLatestSnapshot());
		list_changes(&listing);
		PopActiveSnapshot();
		if (listing.feed.batch != since || GetCurrentTimestamp() >= deadline)
			return (Datum) 0;
		UnlockRelationOid(listing.feed.table, AccessShareLock);
		kept_await_batch(stream_id, seen, deadline);
	}
}

/* The table whose rows have this type. */
static Oid
table_of_row_type(Oid type)
{
	Oid table = get_typ_typrelid(type);

	if (!OidIsValid(table))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("type %s is not the row type of a stream", format_type_be(type)),
				errhint("Name the stream as in: streamext.changes(NULL::name, 0)"));
	return table;
}

/* When a wait of some interval ends; DT_NOBEGIN if the interval is zero. */
static TimestampTz
deadline_after(Datum wait)
{
	const Interval *interval = DatumGetIntervalP(wait);
	double days = (double) interval->month * DAYS_PER_MONTH + interval->day;
	double microseconds = days * (double) USECS_PER_DAY + (double) interval->time;

	if (microseconds < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("argument \"wait\" must not be negative"),
				errhint("Leave it out, or give an interval such as '10 s'."));
	if (microseconds == 0)
		return DT_NOBEGIN;
	return microseconds < (double) (PG_INT64_MAX / 2) ? GetCurrentTimestamp() + (int64) microseconds
													  : DT_NOEND;
}

/* Adds the batches that the active snapshot sees to a listing, and leaves its stream locked. */
static void
list_changes(ChangeListing *listing)
{
	MemoryContext scratch = scratch_create();
	MemoryContext previous = MemoryContextSwitchTo(scratch);
	const Stream *stream = lock_followed_stream(listing->feed.table);
	Relation rel = table_open(stream->target, NoLock);

	listing->feed.desc = RelationGetDescr(rel);
	(void) kept_send_batches(stream, &listing->feed, &listing->sink, PG_INT64_MAX);
	table_close(rel, NoLock);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
}

/*
 * Locks the table of a stream that the user may follow, and returns the stream.  Privileges are
 * judged after the active snapshot was taken, so that sees nothing written after a REVOKE.
 */
static Stream *
lock_followed_stream(Oid table)
{
	Stream *stream;

	LockRelationOid(table, AccessShareLock);
	revocations_accept();
	stream = catalog_require_stream(table);
	follower_check_stream(stream);
	return stream;
}

/* The RowSink of a ChangeListing.  A kept change has the weight 1 or -1. */
static void
put_change(RowSink *sink, Row row, int64 weight)
{
	const ChangeListing *listing = (const ChangeListing *) sink;
	HeapTuple data = heap_form_tuple(listing->feed.desc, row.values, row.nulls);
	Datum values[CHANGES_NATTS] = {[CHANGES_BATCH] = Int64GetDatum(listing->feed.batch),
								   [CHANGES_DELTA] = Int32GetDatum((int32) weight),
								   [CHANGES_DATA] = HeapTupleGetDatum(data)};
	bool nulls[CHANGES_NATTS] = {0};

	tuplestore_putvalues(listing->result->setResult, listing->result->setDesc, values, nulls);
}
