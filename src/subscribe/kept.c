/*
 * kept.c
 *	  Reads the numbered batches of a stream with "keep_changes", and waits for further ones.
 *
 * A reader leaves no record and keeps no lock, so it also works on a standby.  The active
 * snapshot sees each batch whole or not at all, whatever is being trimmed meanwhile.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/options.h"
#include "catalog/version.h"
#include "compat/compat.h"
#include "engine/changes/kept_table.h"
#include "log/chunk.h"
#include "row/widening.h"
#include "subscribe/access.h"
#include "subscribe/copy_out.h"
#include "subscribe/kept.h"
#include "util/relation.h"
#include "worker/worker.h"

/* How often a reader looks without being told.  On a standby nobody tells it. */
#define RECHECK_MS 250
#define STANDBY_RECHECK_MS 20

static Relation open_kept_changes(const Stream *stream);
static int64 send_chunk(const Stream *stream, const Feed *feed, Datum chunk, RowSink *sink);
static int64 end_number(const Stream *stream, Relation kept, ScanDirection direction);
pg_noreturn static void report_unknown_batch(const Stream *stream, Relation kept, int64 batch);
static int errhint_start_again(void);

/* The number of the last batch of a stream that the active snapshot sees. */
int64
kept_last_batch(const Stream *stream)
{
	Relation kept = open_kept_changes(stream);
	int64 last = end_number(stream, kept, BackwardScanDirection);

	table_close(kept, AccessShareLock);
	return last;
}

/*
 * Raises if a locked stream's table was rewritten after the active snapshot was taken.  After
 * ALTER TABLE, that snapshot sees no rows, which a client would take for those of its last batch.
 */
void
kept_check_not_rewritten(const Stream *stream)
{
	ListCell *cell;

	foreach(cell, find_all_inheritors(stream->target, NoLock, NULL))
	{
		Oid former;
		Oid present;

		(void) relation_file_number(lfirst_oid(cell), GetActiveSnapshot(), &former);
		(void) relation_file_number(lfirst_oid(cell), NULL, &present);
		if (OidIsValid(former) && former != present)
			ereport(
				ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("stream \"%s\" was rewritten after this snapshot was taken", stream->name),
				errhint("Try again in a new transaction."));
	}
}

/*
 * Sends the batches after feed->batch that the active snapshot sees, and moves that number on.
 * Once it has sent enough bytes it stops at the end of a batch, and returns whether more follow.
 * A broken stream raises an error only once its last batch has been sent.
 */
bool
kept_send_batches(const Stream *stream, Feed *feed, RowSink *sink, int64 enough_bytes)
{
	Relation kept = open_kept_changes(stream);
	int64 since = feed->batch;
	KeptScan *scan = kept_scan_begin(kept, GetActiveSnapshot(), since);
	int64 bytes = 0;
	bool more = kept_scan_next(scan);

	if (!more || scan->found.batch != since)
		report_unknown_batch(stream, kept, since);
	while (more && scan->found.batch == since)
		more = kept_scan_next(scan);
	if (!more)
		follower_check_unbroken(stream);

	while (more && bytes < enough_bytes)
	{
		feed->batch = scan->found.batch;
		for (; more && scan->found.batch == feed->batch; more = kept_scan_next(scan))
		{
			if (scan->found.is_marker)
				report_unknown_batch(stream, kept, since);
			bytes += send_chunk(stream, feed, scan->found.chunk, sink);
		}
		feed_end_batch(feed, sink);
	}
	kept_scan_end(scan);
	table_close(kept, AccessShareLock);
	return more;
}

/*
 * Waits until a stream may have another batch, but not beyond the deadline.  "seen" is what
 * workers_change_count() gave for the stream's number before the last read's snapshot.
 */
void
kept_await_batch(int32 stream_id, uint64 seen, TimestampTz deadline)
{
	TimestampTz now = GetCurrentTimestamp();
	int interval = RecoveryInProgress() ? STANDBY_RECHECK_MS : RECHECK_MS;

	deadline = Min(deadline, TimestampTzPlusMilliseconds(now, interval));
	while (now < deadline &&
		   !workers_await_change(stream_id, seen, TimestampDifferenceMilliseconds(now, deadline)))
		now = GetCurrentTimestamp();
	if (now >= deadline && MyProcPort != NULL)
		copy_out_check_client();
}

/* Opens a stream's table of kept changes, and raises if it keeps none. */
static Relation
open_kept_changes(const Stream *stream)
{
	Relation kept = NULL;

	stream_check_format(stream);
	if (stream_keeps_changes(stream))
	{
		kept = kept_table_open(stream->id, AccessShareLock);

		/* It gets the table with its first fill. */
		if (kept == NULL)
			follower_check_unbroken(stream);
	}
	if (kept == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream \"%s\" does not keep its changes", stream->name),
				errhint("To number and keep them from now on, run: "
						"ALTER STREAM %s SET (keep_changes = '1 day');",
						qualified_relation_name(stream->target)));
	return kept;
}

/*
 * Sends the changes in a chunk, and returns their size.  Columns that the stream has gained since
 * are NULL, as they became in its rows; those that it has gained since the feed began are left out.
 * Values are converted to types that have widened since.
 */
static int64
send_chunk(const Stream *stream, const Feed *feed, Datum chunk, RowSink *sink)
{
	MemoryContext scratch = scratch_create();
	MemoryContext row_context = scratch_create();
	MemoryContext previous = MemoryContextSwitchTo(scratch);
	Row row = row_create(feed->desc->natts);
	ValueWidening *widenings = palloc(feed->desc->natts * sizeof(ValueWidening));
	ChunkReader reader;
	int ncolumns;
	int64 bytes;

	chunk_reader_open(&reader, chunk);
	bytes = reader.end - reader.position;
	ncolumns = Min(reader.ncolumns, feed->desc->natts);
	for (int i = 0; i < ncolumns; i++)
	{
		Oid type = TupleDescAttr(feed->desc, i)->atttypid;

		if (reader.columns[i].attnum != i + 1 || !type_widens(reader.columns[i].type, -1, type, -1))
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("batch " INT64_FORMAT " of stream \"%s\" has columns of other types",
						   feed->batch, stream->name),
					errhint_start_again());
		widenings[i] = widening_to(&reader.columns[i], type);
	}
	for (int i = ncolumns; i < feed->desc->natts; i++)
		row.nulls[i] = true;

	MemoryContextSwitchTo(row_context);
	while (chunk_reader_next(&reader))
	{
		memcpy(row.values, reader.row.values, ncolumns * sizeof(Datum));
		memcpy(row.nulls, reader.row.nulls, ncolumns * sizeof(bool));
		widening_apply_to_row(widenings, ncolumns, row);
		sink->put(sink, row, reader.kind == CHANGE_INSERT ? 1 : -1);
		MemoryContextReset(row_context);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(row_context);
	MemoryContextDelete(scratch);
	return bytes;
}

/* The first number that a client can resume from, or the last, as the active snapshot sees it. */
static int64
end_number(const Stream *stream, Relation kept, ScanDirection direction)
{
	KeptPart part;

	if (!kept_table_end(kept, GetActiveSnapshot(), direction, &part))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream \"%s\" began to keep its changes after this snapshot was taken",
					   stream->name),
				errhint("Try again in a new transaction."));
	return part.batch;
}

/* Raises the error for a number that a client cannot resume from. */
static void
report_unknown_batch(const Stream *stream, Relation kept, int64 batch)
{
	int64 first = end_number(stream, kept, ForwardScanDirection);
	int64 last = end_number(stream, kept, BackwardScanDirection);

	if (batch < first)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream \"%s\" no longer keeps the changes since batch " INT64_FORMAT,
					   stream->name, batch),
				errdetail("It keeps those since batch " INT64_FORMAT ".", first),
				errhint_start_again());
	if (batch > last)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream \"%s\" has not reached batch " INT64_FORMAT, stream->name, batch),
				errdetail("Its last batch is " INT64_FORMAT ".", last), errhint_start_again());
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("stream \"%s\" has had no batch " INT64_FORMAT, stream->name, batch),
			errdetail("It has been restored, or taken over from another server, before it reached "
					  "that number."),
			errhint_start_again());
}

/* Adds to a report how a client gets a new copy of a stream. */
static int
errhint_start_again(void)
{
	return errhint("Start again from the present rows: SUBSCRIBE without SINCE, or read the stream "
				   "and streamext.last_batch() under one snapshot.");
}
