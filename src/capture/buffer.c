/*
 * buffer.c
 *	  Collects a transaction's changes, and writes them when they fill a chunk
 *	  and before it commits.
 *
 * A chunk written inside a savepoint vanishes if the savepoint is rolled back,
 * and may hold changes made before the savepoint.  So the first change in a
 * subtransaction leaves a mark: the chunk being built, and its length.  That
 * chunk is kept, even once written, until the subtransaction ends; on abort it
 * becomes the chunk being built again, cut back to the mark.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "capture/buffer.h"
#include "capture/capture.h"
#include "capture/spec.h"
#include "log/chunk.h"
#include "log/log.h"
#include "row/row_format.h"
#include "util/assertions.h"

typedef struct SavepointMark
{
	int nest_level;
	ChunkWriter *writer;
	int length;
	struct SavepointMark *outer;
} SavepointMark;

typedef struct CaptureBuffer
{
	int32 log_id;
	Oid log;
	ChunkWriter *writer;
	SavepointMark *mark; /* the innermost */
	struct CaptureBuffer *next;
} CaptureBuffer;

void (*capture_commit_hook)(int32 log_id) = NULL;

/* The current transaction's buffers, in TopTransactionContext. */
static CaptureBuffer *buffers = NULL;

/* Set once the flush before commit is past: other callbacks may still write. */
static bool committing = false;

static CaptureBuffer *get_buffer(const CaptureSpec *spec);
static void mark_savepoint(CaptureBuffer *buffer);
static void write_chunk(CaptureBuffer *buffer);
static void start_chunk(CaptureBuffer *buffer, int ncolumns, const PackedColumn *columns);
static void release_writer(const CaptureBuffer *buffer, ChunkWriter *writer);
static void end_savepoint(CaptureBuffer *buffer, int nest_level, bool committed);
static void on_transaction(XactEvent event, void *arg);
static void on_subtransaction(SubXactEvent event, SubTransactionId id, SubTransactionId parent,
							  void *arg);

/* Adds a change to the log that the spec names. */
void
capture_buffer_add(const CaptureSpec *spec, ChangeKind kind, CommandId command, const ChunkRow *row,
				   const ChunkRow *new_row)
{
	CaptureBuffer *buffer = get_buffer(spec);
	ChunkWriter *writer = buffer->writer;

	StreamAssert(OidIsValid(spec->log));
	mark_savepoint(buffer);
	if (!capture_fits_writer(spec, writer))
	{
		write_chunk(buffer);
		start_chunk(buffer, spec->ncolumns, spec->columns);
	}
	else if (writer->body.len >= CHUNK_TARGET_SIZE)
		write_chunk(buffer);

	StreamAssert(capture_fits_writer(spec, buffer->writer));
	chunk_writer_add(buffer->writer, kind, command, row, new_row);
	if (committing)
		write_chunk(buffer);
}

/* Writes the changes that the current transaction has buffered to their logs. */
void
capture_flush(void)
{
	for (CaptureBuffer *buffer = buffers; buffer != NULL; buffer = buffer->next)
	{
		mark_savepoint(buffer);
		write_chunk(buffer);
	}
}

/* Returns the current transaction's buffer for a log, creating it if necessary. */
static CaptureBuffer *
get_buffer(const CaptureSpec *spec)
{
	static bool registered = false;
	CaptureBuffer *buffer;
	MemoryContext previous;

	for (buffer = buffers; buffer != NULL; buffer = buffer->next)
	{
		if (buffer->log == spec->log)
			return buffer;
	}

	if (!registered)
	{
		RegisterXactCallback(on_transaction, NULL);
		RegisterSubXactCallback(on_subtransaction, NULL);
		registered = true;
	}

	previous = MemoryContextSwitchTo(TopTransactionContext);
	buffer = palloc0(sizeof(CaptureBuffer));
	buffer->log_id = spec->log_id;
	buffer->log = spec->log;
	buffer->writer = chunk_writer_create(spec->source, spec->ncolumns, spec->columns);
	buffer->next = buffers;
	buffers = buffer;
	MemoryContextSwitchTo(previous);
	return buffer;
}

/*
 * Pushes a SavepointMark, unless this subtransaction has one.  Call it before changing the
 * buffer.
 */
static void
mark_savepoint(CaptureBuffer *buffer)
{
	int nest_level = GetCurrentTransactionNestLevel();
	SavepointMark *mark;

	/* A mark never outlives its subtransaction. */
	StreamAssert(buffer->mark == NULL || buffer->mark->nest_level <= nest_level);
	if (nest_level == 1 || (buffer->mark != NULL && buffer->mark->nest_level == nest_level))
		return;
	mark = MemoryContextAlloc(TopTransactionContext, sizeof(SavepointMark));
	*mark = (SavepointMark){.nest_level = nest_level,
							.writer = buffer->writer,
							.length = buffer->writer->body.len,
							.outer = buffer->mark};
	buffer->mark = mark;
}

/* Writes the chunk being built, if it has anything, and leaves an empty one. */
static void
write_chunk(CaptureBuffer *buffer)
{
	ChunkWriter *writer = buffer->writer;
	bool needs_snapshot = !ActiveSnapshotSet();
	bytea *chunk;

	/* If this subtransaction aborts, its mark must bring back the changes made before it. */
	StreamAssert(
		GetCurrentTransactionNestLevel() == 1 ||
		(buffer->mark != NULL && buffer->mark->nest_level == GetCurrentTransactionNestLevel()));
	if (writer->body.len == 0)
		return;

	/* Writing to a table that has a TOAST table takes a snapshot, and there is none at commit. */
	if (needs_snapshot)
		PushActiveSnapshot(GetTransactionSnapshot());
	chunk = chunk_writer_finish(writer);
	log_append(buffer->log, chunk);
	pfree(chunk);
	if (needs_snapshot)
		PopActiveSnapshot();

	if (buffer->mark != NULL && buffer->mark->writer == writer)
		start_chunk(buffer, writer->ncolumns, writer->columns);
	else
		chunk_writer_rewind(writer, 0);
}

/* Replaces the chunk being built by an empty one with these columns. */
static void
start_chunk(CaptureBuffer *buffer, int ncolumns, const PackedColumn *columns)
{
	MemoryContext previous = MemoryContextSwitchTo(TopTransactionContext);
	ChunkWriter *old = buffer->writer;

	StreamAssert(old->body.len == 0 || (buffer->mark != NULL && buffer->mark->writer == old));
	buffer->writer = chunk_writer_create(old->source, ncolumns, columns);
	release_writer(buffer, old);
	MemoryContextSwitchTo(previous);
}

/* Frees a writer unless it is still needed.  Marks that share a writer are adjacent. */
static void
release_writer(const CaptureBuffer *buffer, ChunkWriter *writer)
{
	if (writer != buffer->writer && (buffer->mark == NULL || buffer->mark->writer != writer))
		chunk_writer_free(writer);
}

/* Passes a subtransaction's changes to its parent if it has committed, or else discards them. */
static void
end_savepoint(CaptureBuffer *buffer, int nest_level, bool committed)
{
	SavepointMark *mark = buffer->mark;
	ChunkWriter *spare;

	if (mark == NULL || mark->nest_level != nest_level)
		return;
	if (committed && nest_level > 2 &&
		(mark->outer == NULL || mark->outer->nest_level < nest_level - 1))
	{
		mark->nest_level--;
		return;
	}

	spare = committed ? mark->writer : buffer->writer;
	if (!committed)
	{
		buffer->writer = mark->writer;
		chunk_writer_rewind(buffer->writer, mark->length);
	}
	buffer->mark = mark->outer;
	release_writer(buffer, spare);
	pfree(mark);
}

/*
 * Transaction callback.  Flushes before commit or prepare, which follows the deferred triggers,
 * and reports the written logs after commit.
 */
static void
on_transaction(XactEvent event, void *arg)
{
	switch (event)
	{
		case XACT_EVENT_PRE_COMMIT:
		case XACT_EVENT_PRE_PREPARE:
			capture_flush();
			committing = true;
			return;
		case XACT_EVENT_COMMIT:
			for (CaptureBuffer *buffer = buffers; buffer != NULL; buffer = buffer->next)
			{
				/* Anything still buffered would be lost. */
				StreamAssert(buffer->writer->body.len == 0 && buffer->mark == NULL);
				if (capture_commit_hook != NULL)
					capture_commit_hook(buffer->log_id);
			}
			break;
		default:
			break;
	}
	buffers = NULL;
	committing = false;
}

/* Subtransaction callback: resolves each buffer's mark for the subtransaction that ends. */
static void
on_subtransaction(SubXactEvent event, SubTransactionId id, SubTransactionId parent, void *arg)
{
	if (event != SUBXACT_EVENT_COMMIT_SUB && event != SUBXACT_EVENT_ABORT_SUB)
		return;
	for (CaptureBuffer *buffer = buffers; buffer != NULL; buffer = buffer->next)
		end_savepoint(buffer, GetCurrentTransactionNestLevel(), event == SUBXACT_EVENT_COMMIT_SUB);
}
