/*
 * input_backlog.c
 *	  Limits the backlog of input streams that store nothing, without dropping an event.
 *
 * The log of such an input has the only copy of its events.  So streamext.max_backlog does not
 * break a stream that falls behind it, but stops the writers.
 */
#include "postgres.h"

#include "access/relation.h"
#include "storage/bufmgr.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/graph.h"
#include "catalog/inputs.h"
#include "catalog/names.h"
#include "catalog/temporary.h"
#include "log/progress.h"
#include "util/relation.h"
#include "worker/backlog.h"
#include "worker/input_backlog.h"
#include "worker/status.h"
#include "worker/worker.h"

/* Writers share the measure of a backlog this large, for this many times as long as it took. */
#define LARGE_BACKLOG_BYTES ((int64) 16 * 1024 * 1024)
#define REST_FACTOR 10

static bool is_sure_to_read(const Stream *stream);
static int64 size_of_table(Oid relid);
static int64 measure_for_writer(const Stream *stream, StreamSource *source);
static int64 backlog_from(const Stream *stream, StreamSource *source);

/* Returns the number of an input stream's log, or raises if no stream would get a new event. */
int32
input_backlog_require_reader(Oid input)
{
	ListCell *cell;

	foreach(cell, catalog_readers_of(input))
	{
		const StreamSource *source = lfirst(cell);

		if (is_sure_to_read(catalog_stream_by_id(source->stream_id)))
			return source->log_id;
	}
	input_backlog_report_no_reader(input);
}

/* Refuses an event that nothing would keep. */
void
input_backlog_report_no_reader(Oid input)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("no stream reads input stream \"%s\"", get_rel_name(input)),
			errdetail("It stores nothing, so the event would be lost."),
			errhint("Create a stream that reads it, or give it a retention that is not zero."));
}

/* Raises if a stream's backlog from an input stream exceeds streamext.max_backlog. */
void
input_backlog_require_room(Oid input, int32 log_id)
{
	int64 limit = max_backlog_kb * (int64) 1024;
	ListCell *cell;

	/* Without the preload there is no such setting. */
	if (!workers_are_preloaded() || size_of_table(internal_relid(log_table_name(log_id))) <= limit)
		return;

	foreach(cell, catalog_readers_of(input))
	{
		Stream *stream = catalog_stream_by_id(((StreamSource *) lfirst(cell))->stream_id);

		if (stream == NULL || stream->name == NULL || stream_is_temporary(stream) ||
			measure_for_writer(stream, lfirst(cell)) <= limit)
			continue;
		ereport(
			ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
			errmsg("input stream \"%s\" cannot take more events", get_rel_name(input)),
			errdetail("The backlog of stream \"%s\" exceeds streamext.max_backlog.", stream->name),
			errhint("Let that stream catch up, drop it, or raise streamext.max_backlog."));
	}
}

/* Whether a stream belongs to a SUBSCRIBE whose query reads an input stream that stores nothing. */
bool
input_backlog_has_subscriber(const Stream *stream)
{
	ListCell *cell;

	if (!stream_is_temporary(stream))
		return false;
	foreach(cell, catalog_with_streams_above(stream))
	{
		if (stream_is_temporary(lfirst(cell)) && stream_reads_unstored_input(lfirst(cell)))
			return true;
	}
	return false;
}

/* Returns how much of a stream's total backlog would be freed by marking it broken. */
int64
input_backlog_droppable_bytes(const Stream *stream, int64 total)
{
	int64 bytes = 0;
	ListCell *cell;

	if (stream_is_temporary(stream) || !stream_reads_unstored_input(stream))
		return total;
	foreach(cell, stream->sources)
	{
		if (!is_unstored_input(((StreamSource *) lfirst(cell))->relid))
			bytes += backlog_from(stream, lfirst(cell));
	}
	return bytes;
}

/*
 * Whether a stream, which may be NULL, will get what is logged from now on.  One that is being
 * built concurrently has no frontier yet, and will start at a later snapshot.
 */
static bool
is_sure_to_read(const Stream *stream)
{
	Progress progress = {0};
	Snapshot snapshot;
	bool has_frontier;

	if (stream == NULL || stream->name == NULL ||
		(stream->broken != NULL && stream_is_temporary(stream)))
		return false;
	progress.stream_id = stream->id;
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	has_frontier = progress_read(&progress, snapshot);
	UnregisterSnapshot(snapshot);
	return has_frontier;
}

/* Returns the size of a table with its TOAST table, or 0 if it has been dropped. */
static int64
size_of_table(Oid relid)
{
	Relation rel = OidIsValid(relid) ? try_relation_open(relid, AccessShareLock) : NULL;
	int64 bytes;

	if (rel == NULL)
		return 0;
	bytes = (int64) RelationGetNumberOfBlocks(rel) * BLCKSZ;
	bytes += size_of_table(rel->rd_rel->reltoastrelid);
	relation_close(rel, AccessShareLock);
	return bytes;
}

/* Does backlog_from(), unless another writer has just measured a large backlog. */
static int64
measure_for_writer(const Stream *stream, StreamSource *source)
{
	TimestampTz start = GetCurrentTimestamp();
	TimestampTz end;
	StreamStatus before;
	StreamStatus *status;
	int64 bytes;

	status_read(stream->target, &before);
	if (before.measured_input == source->relid && before.measured_at_batches == before.batches &&
		start < before.measured_until)
		return before.measured_bytes;

	bytes = backlog_from(stream, source);
	if (bytes < LARGE_BACKLOG_BYTES)
		return bytes;
	end = GetCurrentTimestamp();
	status = status_lock(stream->target);
	status->measured_input = source->relid;
	status->measured_bytes = bytes;
	status->measured_at_batches = before.batches;
	status->measured_until = end + (end - start) * REST_FACTOR;
	status_unlock(status);
	return bytes;
}

/* Returns the size of the chunks that a stream has yet to read from one of its sources. */
static int64
backlog_from(const Stream *stream, StreamSource *source)
{
	Stream part = *stream;

	part.sources = list_make1(source);
	return stream_backlog_bytes(&part);
}
