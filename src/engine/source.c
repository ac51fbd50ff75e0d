/*
 * source.c
 *	  Reads a source's changes from its log, or all rows from a table.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "compat/compat.h"
#include "engine/source.h"
#include "log/chunk.h"
#include "log/frontier.h"
#include "log/log.h"
#include "log/shared_scan.h"
#include "plan/plan.h"
#include "plan/stages/events.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "row/sort.h"
#include "row/widening.h"
#include "util/broken.h"

typedef struct SourceReader
{
	const Source *source;
	List *stamped_logs; /* if rows get their places: the logs whose stamps date a transaction */
	const CommitRange *commits; /* that are to be read; NULL for all */
	int ncolumns;
	RowKey *whole;
	int *positions;			  /* of our columns in the present chunk */
	ValueWidening *widenings; /* of those, if it is older than a type change; otherwise NULL */
	Row rows[2];
	Delta *delta;

	/* the present change */
	uint64 xid;
	TimestampTz commit_stamp;
	int64 position;
} SourceReader;

static Delta *read_changes(const Source *source, Oid log, List *stamped_logs, const Frontier *after,
						   const CommitRange *commits, bool *found_chunks);
static bool read_chunks(SourceReader *reader, Oid log, const Frontier *after);
static void locate_columns(SourceReader *reader, const ChunkReader *chunk);
static void read_change(SourceReader *reader, const ChunkReader *chunk);
static Row pick_columns(SourceReader *reader, const ChunkRow *logged, int which);
static void emit(SourceReader *reader, Row row, int sign, CommandId command);

/*
 * The changes that the active snapshot sees beyond a frontier, and in a range of commits unless
 * that is NULL.  *found_chunks is set if there were any chunks, even with nothing in them for this
 * source.
 */
Delta *
source_read(const Source *source, Oid log, const Frontier *after, const CommitRange *commits,
			bool *found_chunks)
{
	Delta *delta = read_changes(source, log, NIL, after, commits, found_chunks);
	Delta *placed;
	int64 magnitude;
	int first;

	if (!source->needs_order || delta->retractions == 0)
		return delta;

	/* Order matters only to a row that is both added and retracted. */
	magnitude = delta->magnitude;
	delta = delta_consolidate(delta, NULL);
	if (delta->magnitude == magnitude)
		return delta;
	delta_destroy(delta);

	/* Within a command the retractions come first: it cannot change a row that it wrote itself. */
	first = source->changes->desc->natts + 1;
	placed =
		delta_sort(read_changes(source, log, list_make1_oid(log), after, commits, found_chunks),
				   list_make4_int(first + PLACE_STAMP, first + PLACE_XID, first + PLACE_COMMAND,
								  first + PLACE_SIGN));
	delta = delta_create(source->changes->desc);
	delta_replay(placed, &delta->sink);
	delta_destroy(placed);
	return delta_net_in_order(delta);
}

/*
 * The changes that source_read() would read, in the order of their places, which follow the
 * table's columns.  A transaction's stamp is its last in any of stamped_logs, which include this
 * log.
 */
Delta *
source_read_placed(const Source *source, Oid log, List *stamped_logs, const Frontier *after,
				   const CommitRange *commits, bool *found_chunks)
{
	Delta *delta = read_changes(source, log, stamped_logs, after, commits, found_chunks);
	int first = delta->desc->natts - PLACE_COLUMNS + 1;

	return delta_sort(delta, list_make4_int(first + PLACE_STAMP, first + PLACE_XID,
											first + PLACE_COMMAND, first + PLACE_POSITION));
}

/* Reads a source's changes in the log's order, with their places if there are stamped_logs. */
static Delta *
read_changes(const Source *source, Oid log, List *stamped_logs, const Frontier *after,
			 const CommitRange *commits, bool *found_chunks)
{
	SourceReader reader = {.source = source,
						   .stamped_logs = stamped_logs,
						   .commits = commits,
						   .ncolumns = bms_num_members(source_table_columns(source))};
	TupleDesc desc = source->changes->desc;

	reader.whole = row_key_create(desc, first_columns(reader.ncolumns), MATCH_IMAGE);
	if (stamped_logs != NIL)
		desc = desc_with_bigints(desc_of_first(desc, reader.ncolumns), PLACE_COLUMNS);
	reader.positions = palloc(reader.ncolumns * sizeof(int));
	reader.rows[0] = row_create(desc->natts);
	reader.rows[1] = row_create(desc->natts);
	reader.delta = delta_create(desc);
	*found_chunks |= read_chunks(&reader, log, after);
	return reader.delta;
}

/* Reads all chunks, and returns whether there were any. */
static bool
read_chunks(SourceReader *reader, Oid log, const Frontier *after)
{
	SharedScan *scan = shared_scan_begin(log, after, GetActiveSnapshot());
	const CommitRange *range = reader->commits;
	CommitCursor *stamps = commit_cursor_open(reader->stamped_logs, after);
	CommitCursor *commits = commit_cursor_open(range != NULL ? range->logs : NIL, after);
	TimestampTz commit = DT_NOBEGIN;
	MemoryContext scratch = scratch_create();
	LogEntry entry;
	bool found = false;

	while (shared_scan_next(scan, &entry))
	{
		MemoryContext previous;
		ChunkReader chunk;

		if (entry.xid != reader->xid)
		{
			reader->xid = entry.xid;
			reader->commit_stamp = commit_cursor_pass(stamps, entry.xid);
			reader->position = 0;
			commit = commit_cursor_pass(commits, entry.xid);
		}
		found = true;
		if (range != NULL && (commit < range->first || commit > range->last))
			continue;

		previous = MemoryContextSwitchTo(scratch);
		chunk_reader_open(&chunk, entry.chunk);
		locate_columns(reader, &chunk);
		for (; chunk_reader_next(&chunk); reader->position++)
			read_change(reader, &chunk);
		MemoryContextSwitchTo(previous);
		MemoryContextReset(scratch);
	}

	MemoryContextDelete(scratch);
	commit_cursor_close(stamps);
	commit_cursor_close(commits);
	shared_scan_end(scan);
	return found;
}

/*
 * Finds our columns among those of a chunk.  Both are in the order of their numbers.  An event can
 * be older than the last columns of a whole row, which then get position -1 and read as null.
 * A chunk without any columns stands for rows that the decoder could not log.  A column's type may
 * have widened since the chunk was written.
 */
static void
locate_columns(SourceReader *reader, const ChunkReader *chunk)
{
	const Collection *changes = reader->source->changes;
	int position = 0;
	int attnum = -1;

	reader->widenings = NULL;
	for (int i = 0; i < reader->ncolumns; i++)
	{
		Form_pg_attribute attr = TupleDescAttr(changes->desc, i);
		ValueWidening widening = {0};

		attnum = bms_next_member(changes->attnums, attnum);
		while (position < chunk->ncolumns && chunk->columns[position].attnum < attnum)
			position++;
		if (position == chunk->ncolumns && position > 0 && reader->source->mode != SOURCE_ALL)
		{
			reader->positions[i] = -1;
			continue;
		}
		if (position < chunk->ncolumns)
			widening = widening_to(&chunk->columns[position], attr->atttypid);
		if (position == chunk->ncolumns || chunk->columns[position].attnum != attnum ||
			(chunk->columns[position].length != attr->attlen && !widening_converts(&widening)))
			report_broken(psprintf("the change log of \"%s\" lacks a column that the stream reads",
								   get_rel_name(reader->source->facts.relid)));
		reader->positions[i] = position;
		if (!widening_converts(&widening))
			continue;
		if (reader->widenings == NULL)
			reader->widenings = palloc0(reader->ncolumns * sizeof(ValueWidening));
		reader->widenings[i] = widening;
	}
}

/* Passes on what one change means in the source's mode. */
static void
read_change(SourceReader *reader, const ChunkReader *chunk)
{
	SourceMode mode = reader->source->mode == SOURCE_LEDGER ? SOURCE_ALL : reader->source->mode;
	Row row = pick_columns(reader, &chunk->row, 0);
	Row new_row;

	if (chunk->kind == CHANGE_UPDATE)
	{
		new_row = pick_columns(reader, &chunk->new_row, 1);
		if (mode == SOURCE_UPDATES)
			emit(reader, new_row, 1, chunk->command);
		else if (mode == SOURCE_ALL && !row_key_equal(reader->whole, row, new_row))
		{
			emit(reader, row, -1, chunk->command);
			emit(reader, new_row, 1, chunk->command);
		}
	}
	else if (mode == SOURCE_ALL)
		emit(reader, row, chunk->kind == CHANGE_INSERT || chunk->kind == CHANGE_ATTACHED ? 1 : -1,
			 chunk->command);
	else if ((mode == SOURCE_INSERTS && chunk->kind == CHANGE_INSERT) ||
			 (mode == SOURCE_DELETES && chunk->kind == CHANGE_DELETE))
		emit(reader, row, 1, chunk->command);
}

/* Our columns of a logged row, in one of the reader's two rows. */
static Row
pick_columns(SourceReader *reader, const ChunkRow *logged, int which)
{
	Row row = reader->rows[which];

	for (int i = 0; i < reader->ncolumns; i++)
	{
		int position = reader->positions[i];

		row.nulls[i] = position < 0 || logged->nulls[position];
		row.values[i] = position < 0 ? (Datum) 0 : logged->values[position];
	}
	if (unlikely(reader->widenings != NULL))
		widening_apply_to_row(reader->widenings, reader->ncolumns, row);
	return row;
}

/* Adds a row to the delta, with its place in the order of events if that is wanted. */
static void
emit(SourceReader *reader, Row row, int sign, CommandId command)
{
	int64 place[PLACE_COLUMNS] = {[PLACE_STAMP] = reader->commit_stamp,
								  [PLACE_XID] = (int64) reader->xid,
								  [PLACE_COMMAND] = command,
								  [PLACE_POSITION] = reader->position,
								  [PLACE_SIGN] = sign};

	if (reader->stamped_logs != NIL)
	{
		for (int i = 0; i < PLACE_COLUMNS; i++)
			row.values[reader->ncolumns + i] = Int64GetDatum(place[i]);
	}
	delta_add(reader->delta, row, reader->source->mode == SOURCE_LEDGER ? 1 : sign);
}
