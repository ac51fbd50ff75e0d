/*
 * views.c
 *	  The functions behind streamext.streams and streamext.stat_streams.
 *
 * They wait for no lock on a stream's relations, so monitoring never hangs.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/htup_details.h"
#include "access/xlog.h"
#include "catalog/pg_authid.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "api/methods.h"
#include "capture/capture.h"
#include "capture/logical/decoder_shmem.h"
#include "capture/logical/slot.h"
#include "catalog/graph.h"
#include "catalog/names.h"
#include "catalog/retention_state.h"
#include "catalog/streams.h"
#include "catalog/version.h"
#include "compat/compat.h"
#include "log/progress.h"
#include "plan/closing/closing.h"
#include "table/scan.h"
#include "util/relation.h"
#include "worker/backlog.h"
#include "worker/bgworker_slots.h"
#include "worker/status.h"

enum StatusColumn
{
	STATUS_STATE,
	STATUS_LAST_ERROR,
	STATUS_SQLSTATE,
	STATUS_ERROR_SOURCE,
	STATUS_ERROR_ROW,
	STATUS_COLUMNS
};

enum StatisticsColumn
{
	STAT_LAG,
	STAT_PENDING_BYTES,
	STAT_ROWS_IN,
	STAT_ROWS_OUT,
	STAT_BATCHES,
	STAT_LAST_BATCH_AT,
	STAT_LAST_BATCH_TIME,
	STAT_MAX_BATCH_TIME,
	STAT_TOTAL_BATCH_TIME,
	STAT_STATE_BYTES,
	STAT_RETAINED_WAL_BYTES,
	STAT_ROWS_TOO_OLD,
	STAT_WATERMARK,
	STAT_REFRESHED_AT,
	STAT_COLUMNS
};

/* A RowSink that sums up the rows in which a stream keeps its watermarks */
typedef struct Watermarks
{
	RowSink sink;
	TimestampTz least; /* DT_NOEND if none is set */
	int64 late_events;
} Watermarks;

PG_FUNCTION_INFO_V1(streamext_status);
PG_FUNCTION_INFO_V1(streamext_statistics);

static bool is_below_rebuild(const Stream *stream);
static bool measure_state(const Stream *stream, int64 *bytes);
static bool read_watermarks(const Stream *stream, Watermarks *watermarks);
static void add_watermark(RowSink *sink, Row row, int64 weight);
static Datum interval_of(int64 microseconds);
static TupleDesc result_type(FunctionCallInfo fcinfo);

/* streamext_internal.status(stream): its state, and what the user may know of its error. */
Datum
streamext_status(PG_FUNCTION_ARGS)
{
	Stream *stream = catalog_stream_by_target(PG_GETARG_OID(0));

	if (stream == NULL || stream->name == NULL)
		PG_RETURN_NULL();
	return HeapTupleGetDatum(monitor_methods(stream)->status(stream, result_type(fcinfo)));
}

/* MonitorMethods.status for a local stream. */
HeapTuple
local_status(Stream *stream, TupleDesc desc)
{
	const char *error = NULL;
	const char *state = "running";
	bool is_owner = pg_class_ownercheck(stream->target, GetUserId());
	bool shows_code;
	bool shows_row;
	Datum values[STATUS_COLUMNS] = {0};
	bool nulls[STATUS_COLUMNS] = {0};
	StreamStatus status;

	status_read(stream->target, &status);
	shows_code =
		status.failures > 0 && (is_owner || has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS));
	shows_row = status.failures > 0 && culprit_is_visible(&status.culprit, stream);
	if (shows_code)
		error = is_owner ? status.error_message : pstrdup(unpack_sql_state(status.error_code));

	if (stream->broken == NULL)
		stream->broken = unconstify(char *, capture_known_gap(stream));
	if (stream->broken != NULL)
	{
		state = "broken";
		error = stream->broken;
	}
	else if (stream->paused)
		state = "paused";
	else if (stream_format_problem(stream) != NULL)
	{
		state = "waiting";
		error = stream_format_problem(stream);
	}
	else if (workers_problem() != NULL)
	{
		state = "waiting";
		error = workers_problem();
	}
	else if (status.failures > 0)
		state = status_failure_state(&status);
	else if (stream_is_logical(stream) && decoder_problem() != NULL)
	{
		state = "waiting";
		error = decoder_problem();
	}
	else if (stream->rebuild != NULL)
	{
		state = "rebuilding";
		error = stream->rebuild;
	}
	else if (stream_holding_back(stream, true) != NULL || is_below_rebuild(stream))
		state = "waiting";

	values[STATUS_STATE] = CStringGetTextDatum(state);
	values[STATUS_LAST_ERROR] = CStringGetTextDatum(error != NULL ? error : "");
	nulls[STATUS_LAST_ERROR] = error == NULL;
	values[STATUS_SQLSTATE] = CStringGetTextDatum(unpack_sql_state(status.error_code));
	nulls[STATUS_SQLSTATE] = !shows_code;
	nulls[STATUS_ERROR_SOURCE] = nulls[STATUS_ERROR_ROW] = !shows_row;
	if (shows_row)
	{
		values[STATUS_ERROR_SOURCE] = ObjectIdGetDatum(status.culprit.source);
		values[STATUS_ERROR_ROW] =
			DirectFunctionCall1(jsonb_in, CStringGetDatum(status.culprit.row));
	}
	return heap_form_tuple(desc, values, nulls);
}

/* streamext_internal.statistics(stream).  Its lag includes that of the streams above it. */
Datum
streamext_statistics(PG_FUNCTION_ARGS)
{
	Stream *stream = catalog_stream_by_target(PG_GETARG_OID(0));

	if (stream == NULL || stream->name == NULL)
		PG_RETURN_NULL();
	return HeapTupleGetDatum(monitor_methods(stream)->statistics(stream, result_type(fcinfo)));
}

/* MonitorMethods.statistics for a local stream. */
HeapTuple
local_statistics(const Stream *stream, TupleDesc desc)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz oldest = now;
	Datum values[STAT_COLUMNS] = {0};
	bool nulls[STAT_COLUMNS] = {0};
	StreamStatus status;
	int64 state_bytes = 0;
	XLogRecPtr oldest_wal;
	RetentionState *retention;
	Progress progress = {.stream_id = stream->id};
	Watermarks watermarks = {.sink.put = add_watermark, .least = DT_NOEND};
	ListCell *cell;

	foreach(cell, catalog_with_streams_above(stream))
	{
		Backlog backlog = {.bytes = 0, .oldest = now};
		bool known;

		if (stream_is_logical(lfirst(cell)) && !RecoveryInProgress())
		{
			decoder_await_briefly();
			backlog.oldest = Min(now, decoder_behind_since());
		}
		known = backlog_measure(lfirst(cell), &backlog);
		oldest = Min(oldest, backlog.oldest);
		nulls[STAT_LAG] |= !known;
		if (foreach_current_index(cell) == 0)
		{
			values[STAT_PENDING_BYTES] = Int64GetDatum(backlog.bytes);
			nulls[STAT_PENDING_BYTES] = !known;
		}
	}
	values[STAT_LAG] = interval_of(now - oldest);

	status_read(stream->target, &status);
	values[STAT_ROWS_IN] = Int64GetDatum(status.rows_in);
	values[STAT_ROWS_OUT] = Int64GetDatum(status.rows_out);
	values[STAT_BATCHES] = Int64GetDatum(status.batches);
	values[STAT_LAST_BATCH_AT] = TimestampTzGetDatum(status.last_batch_at);
	values[STAT_LAST_BATCH_TIME] = interval_of(status.last_batch_time);
	values[STAT_MAX_BATCH_TIME] = interval_of(status.max_batch_time);
	values[STAT_TOTAL_BATCH_TIME] = interval_of(status.total_batch_time);
	nulls[STAT_LAST_BATCH_AT] = nulls[STAT_LAST_BATCH_TIME] = nulls[STAT_MAX_BATCH_TIME] =
		status.batches == 0;

	nulls[STAT_STATE_BYTES] = !measure_state(stream, &state_bytes);
	values[STAT_STATE_BYTES] = Int64GetDatum(state_bytes);

	oldest_wal = stream_is_logical(stream) && !RecoveryInProgress() ? decoder_slot_oldest_wal() : 0;
	nulls[STAT_RETAINED_WAL_BYTES] = XLogRecPtrIsInvalid(oldest_wal);
	if (!nulls[STAT_RETAINED_WAL_BYTES])
		values[STAT_RETAINED_WAL_BYTES] = Int64GetDatum((int64) (decoder_wal_end() - oldest_wal));

	retention = retention_state_read(stream->id, NULL);
	nulls[STAT_ROWS_TOO_OLD] = !read_watermarks(stream, &watermarks);
	values[STAT_ROWS_TOO_OLD] =
		Int64GetDatum((retention != NULL ? retention->rows_dropped : 0) + watermarks.late_events);

	nulls[STAT_REFRESHED_AT] = !progress_read(&progress, GetActiveSnapshot()) ||
							   TIMESTAMP_IS_NOBEGIN(progress.refreshed_at);
	values[STAT_REFRESHED_AT] = TimestampTzGetDatum(progress.refreshed_at);

	/* A watermark comes from the data. */
	values[STAT_WATERMARK] = TimestampTzGetDatum(watermarks.least);
	nulls[STAT_WATERMARK] = nulls[STAT_ROWS_TOO_OLD] || watermarks.least == DT_NOEND ||
							!(pg_class_ownercheck(stream->target, GetUserId()) ||
							  has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS));
	return heap_form_tuple(desc, values, nulls);
}

/* Whether a stream that feeds this one, directly or not, is to be rebuilt. */
static bool
is_below_rebuild(const Stream *stream)
{
	ListCell *cell;

	foreach(cell, catalog_with_streams_above(stream))
	{
		if (((Stream *) lfirst(cell))->rebuild != NULL)
			return true;
	}
	return false;
}

/* Adds up the sizes of a stream's state and kept changes; false if that cannot be done now. */
static bool
measure_state(const Stream *stream, int64 *bytes)
{
	ListCell *cell;

	foreach(cell, stream_internal_tables(stream->id))
	{
		if (!relation_try_lock(lfirst_oid(cell)))
			return false;
		*bytes += DatumGetInt64(
			DirectFunctionCall1(pg_total_relation_size, ObjectIdGetDatum(lfirst_oid(cell))));
		UnlockRelationOid(lfirst_oid(cell), AccessShareLock);
	}
	return true;
}

/* Reads a stream's watermarks, if it has any; false if that cannot be done now. */
static bool
read_watermarks(const Stream *stream, Watermarks *watermarks)
{
	ListCell *cell;

	foreach(cell, stream_state_tables_with(stream->id, WATERMARK_MARKER_COLUMN))
	{
		if (!relation_try_lock(lfirst_oid(cell)))
			return false;
		scan_table(lfirst_oid(cell), bms_add_range(NULL, WATERMARK_SHOWN, WATERMARK_LATE_EVENTS),
				   &watermarks->sink, 1);
		UnlockRelationOid(lfirst_oid(cell), AccessShareLock);
	}
	return true;
}

/* The RowSink of a Watermarks. */
static void
add_watermark(RowSink *sink, Row row, int64 weight)
{
	Watermarks *watermarks = (Watermarks *) sink;

	if (!row.nulls[WATERMARK_SHOWN - 1])
		watermarks->least = Min(watermarks->least, row_int64(row, WATERMARK_SHOWN));
	watermarks->late_events += row_int64(row, WATERMARK_LATE_EVENTS);
}

/* Microseconds as an interval. */
static Datum
interval_of(int64 microseconds)
{
	Interval *interval = palloc0(sizeof(Interval));

	interval->time = microseconds;
	return IntervalPGetDatum(interval);
}

/* The type of the function's result row. */
static TupleDesc
result_type(FunctionCallInfo fcinfo)
{
	TupleDesc desc;

	if (get_call_result_type(fcinfo, NULL, &desc) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "return type must be a row type");
	return BlessTupleDesc(desc);
}
