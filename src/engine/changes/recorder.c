/*
 * recorder.c
 *	  Keeps the changes that a batch makes to its stream's table.
 *
 * A recorder is told of each row that is written while the table is open, and has stored them all
 * when it ends.  So a subtransaction that is rolled back takes the rows and their record with it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "capture/buffer.h"
#include "capture/capture.h"
#include "catalog/options.h"
#include "compat/compat.h"
#include "engine/changes/keeping.h"
#include "engine/changes/kept_table.h"
#include "engine/changes/recorder.h"
#include "log/chunk.h"

typedef struct Recorder
{
	RowSink sink;
	int32 stream_id;
	Relation kept;
	KeptPosition *position;
	ChunkWriter *writer;
} Recorder;

/* The streams that have kept a batch in this transaction, in TopTransactionContext. */
static List *changed_streams = NIL;

static ChunkWriter *create_writer(Oid target);
static void record_row(RowSink *sink, Row row, int64 weight);
static void write_part(Recorder *recorder);
static void note_for_commit(int32 stream_id);
static void on_transaction(XactEvent event, void *arg);

/*
 * Returns a sink for changes to a locked stream's table, or NULL if those are not kept.  The first
 * fill's are not, since the stream gets its table of kept changes afterwards.
 */
RowSink *
recorder_begin(const Stream *stream, KeptPosition *position)
{
	Relation kept =
		stream_keeps_changes(stream) ? kept_table_open(stream->id, RowExclusiveLock) : NULL;
	Recorder *recorder;

	if (kept == NULL)
		return NULL;
	recorder = palloc(sizeof(Recorder));
	*recorder = (Recorder){.sink.put = record_row,
						   .stream_id = stream->id,
						   .kept = kept,
						   .position = position,
						   .writer = create_writer(stream->target)};
	return &recorder->sink;
}

/* Stores what is left in a sink from recorder_begin(), which may be NULL, and frees it. */
void
recorder_end(RowSink *sink)
{
	Recorder *recorder = (Recorder *) sink;

	if (recorder == NULL)
		return;
	if (recorder->writer->body.len > 0)
		write_part(recorder);
	chunk_writer_free(recorder->writer);
	table_close(recorder->kept, NoLock);
	pfree(recorder);
}

/* Starts a chunk with all columns of a stream's table. */
static ChunkWriter *
create_writer(Oid target)
{
	Relation rel = table_open(target, AccessShareLock);
	TupleDesc desc = RelationGetDescr(rel);
	PackedColumn *columns = palloc(desc->natts * sizeof(PackedColumn));
	ChunkWriter *writer;

	for (int i = 0; i < desc->natts; i++)
		columns[i] = packed_column(TupleDescAttr(desc, i));
	writer = chunk_writer_create(target, desc->natts, columns);
	pfree(columns);
	table_close(rel, NoLock);
	return writer;
}

/* The RowSink of a Recorder: a change for each copy of the row. */
static void
record_row(RowSink *sink, Row row, int64 weight)
{
	Recorder *recorder = (Recorder *) sink;
	ChunkRow change = {.values = row.values, .nulls = row.nulls};

	for (int64 copy = 0; copy < Max(weight, -weight); copy++)
	{
		if (recorder->writer->body.len >= CHUNK_TARGET_SIZE)
			write_part(recorder);
		chunk_writer_add(recorder->writer, weight > 0 ? CHANGE_INSERT : CHANGE_DELETE,
						 FirstCommandId, &change, NULL);
	}
}

/* Stores the chunk being built as the batch's next part, and leaves an empty one. */
static void
write_part(Recorder *recorder)
{
	MemoryContext scratch = scratch_create();
	MemoryContext previous = MemoryContextSwitchTo(scratch);
	KeptPosition *position = recorder->position;
	KeptPart part = {.stamp = GetCurrentTimestamp(),
					 .origin = kept_table_origin(recorder->kept),
					 .chunk = PointerGetDatum(chunk_writer_finish(recorder->writer))};

	if (position->parts == 0)
	{
		position->batch = keeping_next_number(recorder->kept);
		note_for_commit(recorder->stream_id);
	}
	part.batch = position->batch;
	part.part = position->parts++;
	kept_table_insert(recorder->kept, &part);
	chunk_writer_rewind(recorder->writer, 0);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
}

/* Notes that this transaction has numbered a batch of a stream. */
static void
note_for_commit(int32 stream_id)
{
	static bool registered = false;
	MemoryContext previous = MemoryContextSwitchTo(TopTransactionContext);

	if (!registered)
		RegisterXactCallback(on_transaction, NULL);
	registered = true;
	changed_streams = list_append_unique_int(changed_streams, stream_id);
	MemoryContextSwitchTo(previous);
}

/*
 * Transaction callback.  A commit with a numbered batch reaches the disk before any snapshot sees
 * it; ForceSyncCommit() would also make standbys write their control file each time.  It is then
 * reported as a change to the log with the stream's number, which no real log has.
 */
static void
on_transaction(XactEvent event, void *arg)
{
	ListCell *cell;

	if (event == XACT_EVENT_PRE_COMMIT && changed_streams != NIL &&
		synchronous_commit == SYNCHRONOUS_COMMIT_OFF)
		(void) set_config_option("synchronous_commit", "local", PGC_USERSET, PGC_S_SESSION,
								 GUC_ACTION_LOCAL, true, 0, false);
	if (event == XACT_EVENT_COMMIT && capture_commit_hook != NULL)
	{
		foreach(cell, changed_streams)
			capture_commit_hook(lfirst_int(cell));
	}
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT || event == XACT_EVENT_PREPARE)
		changed_streams = NIL;
}
