/*
 * plugin.c
 *	  The output plugin: packs a committed transaction's changes into chunks.
 *
 * It sees the catalog as the writer did, so it logs just what the trigger would
 * have.  A chunk is stamped with the time of the commit.  Its number and command
 * IDs are above any of the chunks that the transaction logged itself, all of which
 * hold earlier changes: see claim.c.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/xact.h"
#include "utils/memutils.h"

#include "capture/buffer.h"
#include "capture/leaf.h"
#include "capture/logical/claim.h"
#include "capture/logical/spool.h"
#include "capture/logical/wal_filter.h"
#include "capture/spec.h"
#include "capture/trigger.h"
#include "catalog/names.h"
#include "catalog/streams.h"
#include "catalog/unpublished.h"
#include "compat/logical.h"
#include "log/chunk.h"
#include "log/frontier.h"
#include "log/log.h"
#include "util/assertions.h"

/* What a chunk can hold, less room for the changes before and for the fixed-width columns. */
#define MAX_CHANGE_BYTES (MaxAllocSize - (Size) 16 * 1024 * 1024)

#define FIRST_DECODED_CHUNK (1 << 30)
#define FIRST_DECODED_COMMAND ((CommandId) 1 << 31)

/* What the current transaction has for one log. */
typedef struct Output
{
	Oid log;
	int32 log_id;
	ChunkWriter *writer;
	bool has_spooled;
	CommandId command;
	bool has_added; /* a row, under that command ID */
} Output;

/* The transaction that is being replayed. */
typedef struct Replay
{
	LogEntry next; /* all but the chunk */
	List *outputs;
	MemoryContext context;

	/* The table last changed, and a CaptureSpec for each log that takes its changes. */
	Oid table;
	List *specs;
	MemoryContext table_context;
} Replay;

PGDLLEXPORT void _PG_output_plugin_init(OutputPluginCallbacks *callbacks); /* NOLINT */

static Replay replay;

static void on_startup(LogicalDecodingContext *context, OutputPluginOptions *options, bool is_new);
static void on_begin(LogicalDecodingContext *context, ReorderBufferTXN *txn);
static void on_change(LogicalDecodingContext *context, ReorderBufferTXN *txn, Relation rel,
					  ReorderBufferChange *change);
static void on_commit(LogicalDecodingContext *context, ReorderBufferTXN *txn, XLogRecPtr lsn);
static void find_specs(Relation rel);
static bool is_claim_table(Relation rel);
static void withdraw_claimed(HeapTuple claim, TupleDesc desc);
static void deform_new_row(HeapTuple tuple, TupleDesc desc, const RowSpace *old, RowSpace *new);
static void add_change(const CaptureSpec *spec, ChangeKind kind, const RowSpace *old,
					   const RowSpace *new);
static void follow_other_outputs(Output *output);
static Size row_size(const CaptureSpec *spec, const ChunkRow *row);
static ChunkRow pick_columns(const CaptureSpec *spec, const RowSpace *whole, RowSpace *space);
static Output *output_for(const CaptureSpec *spec);
static void spool_chunk(Output *output);

/* Called when a decoding context is made. */
void
_PG_output_plugin_init(OutputPluginCallbacks *callbacks) /* NOLINT */
{
	callbacks->startup_cb = on_startup;
	callbacks->begin_cb = on_begin;
	callbacks->change_cb = on_change;
	callbacks->commit_cb = on_commit;
}

/* startup_cb: lets any process create a slot, but only a decoder read one. */
static void
on_startup(LogicalDecodingContext *context, OutputPluginOptions *options, bool is_new)
{
	options->output_type = OUTPUT_PLUGIN_BINARY_OUTPUT;
	options->receive_rewrites = true; /* internal tables look like rewrites */
	if (is_new)
		return;
	if (!spool_exists())
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("output plugin \"streamext\" has no output for clients"),
				errhint("It serves the streams that are created WITH (capture = 'logical')."));
	replay.context =
		AllocSetContextCreate(context->context, "streamext replay", ALLOCSET_DEFAULT_SIZES);
	replay.table_context =
		AllocSetContextCreate(context->context, "streamext table", ALLOCSET_DEFAULT_SIZES);
}

/* begin_cb.  The stamp comes from the commit record, as txn->commit_time may be a publisher's. */
static void
on_begin(LogicalDecodingContext *context, ReorderBufferTXN *txn)
{
	const xl_xact_commit *commit = (const xl_xact_commit *) XLogRecGetData(context->reader);

	MemoryContextReset(replay.context);
	replay.next.xid = wide_xid_of(txn->xid);
	replay.next.number = FIRST_DECODED_CHUNK;
	replay.next.stamp = Max(commit->xact_time, replay.next.stamp + 1);
	replay.outputs = replay.specs = NIL;
	replay.table = InvalidOid;
}

/* Adds a change to each log that takes the table's changes from the WAL. */
static void
on_change(LogicalDecodingContext *context, ReorderBufferTXN *txn, Relation rel,
		  ReorderBufferChange *change)
{
	static RowSpace old;
	static RowSpace new;
	bool has_old =
		change->data.tp.oldtuple != NULL && rel->rd_rel->relreplident == REPLICA_IDENTITY_FULL;
	bool has_new = change->data.tp.newtuple != NULL;
	ChangeKind kind = change->action == REORDER_BUFFER_CHANGE_INSERT   ? CHANGE_INSERT
					  : change->action == REORDER_BUFFER_CHANGE_UPDATE ? CHANGE_UPDATE
																	   : CHANGE_DELETE;
	ListCell *cell;

	if (is_rewrite_heap(rel))
		return;
	if (replay.table != RelationGetRelid(rel) || rbtxn_has_catalog_changes(txn))
		find_specs(rel);
	if (replay.specs == NIL)
	{
		if (!is_claim_table(rel))
			wal_filter_add_table(rel, txn);
		else if (has_new)
			withdraw_claimed(compat_decoded_tuple(change->data.tp.newtuple), RelationGetDescr(rel));
		return;
	}

	if (has_old)
		heap_deform_tuple(compat_decoded_tuple(change->data.tp.oldtuple), RelationGetDescr(rel),
						  old.values, old.nulls);
	if (has_new)
		deform_new_row(compat_decoded_tuple(change->data.tp.newtuple), RelationGetDescr(rel),
					   has_old ? &old : NULL, &new);
	foreach(cell, replay.specs)
		add_change(lfirst(cell), kind, has_old ? &old : NULL, has_new ? &new : NULL);
}

/* commit_cb: spools the transaction's remaining chunks. */
static void
on_commit(LogicalDecodingContext *context, ReorderBufferTXN *txn, XLogRecPtr lsn)
{
	ListCell *cell;

	foreach(cell, replay.outputs)
		spool_chunk(lfirst(cell));
}

/* Finds the logs that take a table's changes from the WAL. */
static void
find_specs(Relation rel)
{
	MemoryContext previous = MemoryContextSwitchTo(replay.table_context);
	ListCell *cell;

	MemoryContextReset(replay.table_context);
	replay.specs = NIL;
	replay.table = RelationGetRelid(rel);
	foreach(cell, capture_decoded_logs(rel))
		replay.specs =
			lappend(replay.specs, unconstify(CaptureSpec *, capture_spec(rel, lfirst_int(cell))));
	MemoryContextSwitchTo(previous);
}

/* Whether this is the table through which a transaction says that it has logged its own changes. */
static bool
is_claim_table(Relation rel)
{
	return strcmp(RelationGetRelationName(rel), CLAIM_TABLE) == 0 &&
		   RelationGetRelid(rel) == internal_relid(CLAIM_TABLE);
}

/* Forgets the transaction's changes so far to the log that a claim names. */
static void
withdraw_claimed(HeapTuple claim, TupleDesc desc)
{
	bool isnull;
	int32 log_id = DatumGetInt32(heap_getattr(claim, 1, desc, &isnull));
	ListCell *cell;

	foreach(cell, replay.outputs)
	{
		Output *output = lfirst(cell);

		if (output->log_id != log_id)
			continue;
		chunk_writer_rewind(output->writer, 0);
		if (output->has_spooled)
			spool_withdraw(output->log, replay.next.xid, replay.next.number);
		output->has_spooled = false;
	}
}

/*
 * Deforms the new version of a row.  An unchanged TOAST value is only in the old
 * version.  If that is missing, no stream reads the column of an updated row.
 */
static void
deform_new_row(HeapTuple tuple, TupleDesc desc, const RowSpace *old, RowSpace *new)
{
	heap_deform_tuple(tuple, desc, new->values, new->nulls);
	if (!HeapTupleHasExternal(tuple))
		return;

	for (int i = 0; i < desc->natts; i++)
	{
		if (new->nulls[i] || TupleDescAttr(desc, i)->attlen != -1 ||
			!VARATT_IS_EXTERNAL_ONDISK(DatumGetPointer(new->values[i])))
			continue;
		new->values[i] = old != NULL ? old->values[i] : (Datum) 0;
		new->nulls[i] = old == NULL || old->nulls[i];
	}
}

/*
 * Adds a change to one log, if any stream cares.  Should an old row be needed and
 * missing, it is logged without columns, which breaks the streams that read any.
 */
static void
add_change(const CaptureSpec *spec, ChangeKind kind, const RowSpace *old, const RowSpace *new)
{
	static RowSpace spaces[2];
	int needs_old = NEEDS_ROWS | (kind == CHANGE_DELETE ? NEEDS_DELETE_EVENTS : 0);
	CaptureSpec bare = *spec;
	ChunkRow row = {0};
	ChunkRow new_row = {0};
	Output *output;

	if (!OidIsValid(spec->log))
		return;
	if (kind != CHANGE_INSERT && old == NULL && (spec->needs & needs_old) != 0)
	{
		bare.ncolumns = 0;
		spec = &bare;
	}
	else if (old == NULL && new == NULL)
		return;
	else
	{
		row = pick_columns(spec, old != NULL ? old : new, &spaces[0]);
		if (kind == CHANGE_UPDATE)
			new_row = pick_columns(spec, new, &spaces[1]);
		if (!capture_is_wanted(spec, kind, &row, &new_row))
			return;

		/*
		 * Log an oversized row without columns, which breaks only this log's streams.  An error
		 * would recur for ever.
		 */
		if (row_size(spec, &row) + (kind == CHANGE_UPDATE ? row_size(spec, &new_row) : 0) >
			MAX_CHANGE_BYTES)
		{
			bare.ncolumns = 0;
			spec = &bare;
		}
	}

	/* Readers take the retractions of one command to precede its additions. */
	output = output_for(spec);
	if (kind != CHANGE_INSERT && output->has_added && output->command < InvalidCommandId - 1)
		output->command++;
	output->has_added = kind != CHANGE_DELETE;
	follow_other_outputs(output);
	StreamAssert(output->command >= FIRST_DECODED_COMMAND);
	StreamAssert(capture_fits_writer(spec, output->writer));
	chunk_writer_add(output->writer, kind, output->command, &row, &new_row);
}

/*
 * Moves a log's command ID past those of the transaction's other logs, since command IDs give the
 * order of arrival across logs.
 */
static void
follow_other_outputs(Output *output)
{
	ListCell *cell;

	foreach(cell, replay.outputs)
	{
		const Output *other = lfirst(cell);

		if (other != output && other->command >= output->command &&
			other->command < InvalidCommandId - 1)
			output->command = other->command + 1;
	}
}

/* The bytes that a row's values of variable length take when they are detoasted. */
static Size
row_size(const CaptureSpec *spec, const ChunkRow *row)
{
	Size size = 0;

	for (int i = 0; i < spec->ncolumns; i++)
	{
		if (spec->columns[i].length == -1 && !row->nulls[i])
			size += toast_raw_datum_size(row->values[i]);
	}
	return size;
}

/* Picks the logged columns out of a whole row. */
static ChunkRow
pick_columns(const CaptureSpec *spec, const RowSpace *whole, RowSpace *space)
{
	for (int i = 0; i < spec->ncolumns; i++)
	{
		space->values[i] = whole->values[spec->attnums[i] - 1];
		space->nulls[i] = whole->nulls[spec->attnums[i] - 1];
	}
	return (ChunkRow){.values = space->values, .nulls = space->nulls};
}

/* The output for a spec's log, with a chunk that has the spec's columns and room for a change. */
static Output *
output_for(const CaptureSpec *spec)
{
	MemoryContext previous = MemoryContextSwitchTo(replay.context);
	Output *output = NULL;
	ListCell *cell;

	foreach(cell, replay.outputs)
	{
		if (((Output *) lfirst(cell))->log == spec->log)
			output = lfirst(cell);
	}
	if (output == NULL)
	{
		output = palloc(sizeof(Output));
		*output =
			(Output){.log = spec->log,
					 .log_id = spec->log_id,
					 .writer = chunk_writer_create(spec->source, spec->ncolumns, spec->columns),
					 .command = FIRST_DECODED_COMMAND};
		replay.outputs = lappend(replay.outputs, output);
	}
	else if (!capture_fits_writer(spec, output->writer))
	{
		spool_chunk(output);
		chunk_writer_free(output->writer);
		output->writer = chunk_writer_create(spec->source, spec->ncolumns, spec->columns);
	}
	else if (output->writer->body.len >= CHUNK_TARGET_SIZE)
		spool_chunk(output);
	MemoryContextSwitchTo(previous);
	return output;
}

/* Spools the chunk being built, if it has anything, and leaves an empty one. */
static void
spool_chunk(Output *output)
{
	bytea *chunk;

	if (output->writer->body.len == 0)
		return;
	chunk = chunk_writer_finish(output->writer);
	replay.next.chunk = PointerGetDatum(chunk);
	spool_add(output->log, output->log_id, &replay.next);
	pfree(chunk);
	replay.next.number++;
	output->has_spooled = true;
	chunk_writer_rewind(output->writer, 0);
}
