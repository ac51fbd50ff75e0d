/*
 * source.c
 *	  Reads a source's changes from its log, or all rows from a table.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/tuplesort.h"

#include "compat.h"
#include "engine/internal.h"

/* What follows a row's own columns while changes are sorted into their true order. */
enum OrderColumn
{
	ORDER_STAMP,
	ORDER_COMMAND,
	ORDER_WEIGHT,
	ORDER_COLUMNS
};

typedef struct SourceReader
{
	const Source *source;
	int ncolumns;
	RowKey *whole;
	int *positions; /* of our columns in the present chunk */
	Row rows[2];

	/* Changes go to one of these. */
	Delta *delta;
	Tuplesortstate *sort;
	TupleTableSlot *slot;
	TimestampTz commit_stamp;
} SourceReader;

static Delta *read_in_order(SourceReader *reader, Oid log, const Frontier *after);
static bool read_chunks(SourceReader *reader, Oid log, const Frontier *after);
static void locate_columns(SourceReader *reader, const ChunkReader *chunk);
static void read_change(SourceReader *reader, const ChunkReader *chunk);
static Row pick_columns(SourceReader *reader, const ChunkRow *logged, int which);
static void emit(SourceReader *reader, Row row, int weight, CommandId command);
static void scan_leaf(Relation rel, Oid parent, Bitmapset *attnums, RowSink *sink, int64 weight);

/*
 * The changes that the active snapshot sees beyond a frontier.  *found_chunks is
 * set if there were any chunks, even with nothing in them for this source.
 */
Delta *
source_read(const Source *source, Oid log, const Frontier *after, bool *found_chunks)
{
	TupleDesc desc = source->changes->desc;
	SourceReader reader = {source, desc->natts, row_key_whole(desc)};
	Delta *delta = delta_create(desc);
	int64 magnitude;

	reader.positions = palloc(desc->natts * sizeof(int));
	reader.rows[0] = row_create(desc->natts);
	reader.rows[1] = row_create(desc->natts);
	reader.delta = delta;
	*found_chunks |= read_chunks(&reader, log, after);
	if (!source->needs_order || delta->retractions == 0)
		return delta;

	/* Order matters only to a row that is both added and retracted. */
	magnitude = delta->magnitude;
	delta = delta_consolidate(delta, NULL);
	if (delta->magnitude == magnitude)
		return delta;
	delta_destroy(delta);
	return delta_settle_in_order(read_in_order(&reader, log, after));
}

/* Sends these columns of all rows that the active snapshot sees in a locked table to a sink. */
void
scan_table(Oid relid, Bitmapset *attnums, RowSink *sink, int64 weight)
{
	ListCell *cell;

	foreach(cell, find_all_inheritors(relid, AccessShareLock, NULL))
	{
		Relation rel = table_open(lfirst_oid(cell), AccessShareLock);

		if (rel->rd_rel->relkind != RELKIND_PARTITIONED_TABLE)
			scan_leaf(rel, relid, attnums, sink, weight);
		table_close(rel, NoLock);
	}
}

/*
 * Reads the changes again, in the order in which they happened to each row:
 * by transaction, by command, and within a command the retractions first, since
 * a command cannot change a row that it wrote itself.
 */
static Delta *
read_in_order(SourceReader *reader, Oid log, const Frontier *after)
{
	TupleDesc desc = desc_with_bigints(reader->source->changes->desc, ORDER_COLUMNS);
	Delta *delta = delta_create(reader->source->changes->desc);
	AttrNumber keys[ORDER_COLUMNS];
	Oid operators[ORDER_COLUMNS];
	Oid collations[ORDER_COLUMNS] = {0};
	bool nulls_first[ORDER_COLUMNS] = {0};
	TupleTableSlot *sorted = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);

	for (int i = 0; i < ORDER_COLUMNS; i++)
	{
		keys[i] = (AttrNumber) (reader->ncolumns + i + 1);
		operators[i] = Int8LessOperator;
	}
	reader->slot = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	reader->sort = tuplesort_begin_heap(desc, ORDER_COLUMNS, keys, operators, collations,
										nulls_first, work_mem, NULL, TUPLESORT_NONE);
	read_chunks(reader, log, after);
	tuplesort_performsort(reader->sort);

	while (tuplesort_gettupleslot(reader->sort, true, false, sorted, NULL))
	{
		slot_getallattrs(sorted);
		delta_add(delta, (Row){sorted->tts_values, sorted->tts_isnull},
				  DatumGetInt64(sorted->tts_values[reader->ncolumns + ORDER_WEIGHT]));
	}
	ExecDropSingleTupleTableSlot(sorted);
	ExecDropSingleTupleTableSlot(reader->slot);
	tuplesort_end(reader->sort);
	return delta;
}

/*
 * Reads all chunks, and returns whether there were any.  When sorting, a second
 * scan runs ahead to the last chunk of each transaction, whose stamp is later
 * than the commit of any transaction that it waited for.
 */
static bool
read_chunks(SourceReader *reader, Oid log, const Frontier *after)
{
	LogScan *scan = log_scan_begin(log, after, GetActiveSnapshot());
	LogScan *scout = reader->sort != NULL ? log_scan_begin(log, after, GetActiveSnapshot()) : NULL;
	MemoryContext scratch = scratch_create();
	LogEntry entry;
	LogEntry ahead;
	bool more_ahead = scout != NULL && log_scan_next(scout, &ahead);
	bool found = false;

	while (log_scan_next(scan, &entry))
	{
		MemoryContext previous;
		ChunkReader chunk;

		for (; more_ahead && ahead.xid == entry.xid; more_ahead = log_scan_next(scout, &ahead))
			reader->commit_stamp = ahead.stamp;

		previous = MemoryContextSwitchTo(scratch);
		chunk_reader_open(&chunk, entry.chunk);
		locate_columns(reader, &chunk);
		while (chunk_reader_next(&chunk))
			read_change(reader, &chunk);
		MemoryContextSwitchTo(previous);
		MemoryContextReset(scratch);
		found = true;
	}

	MemoryContextDelete(scratch);
	if (scout != NULL)
		log_scan_end(scout);
	log_scan_end(scan);
	return found;
}

/* Finds our columns among those of a chunk.  Both are in the order of their numbers. */
static void
locate_columns(SourceReader *reader, const ChunkReader *chunk)
{
	const Collection *changes = reader->source->changes;
	int position = 0;
	int attnum = -1;

	for (int i = 0; i < reader->ncolumns; i++)
	{
		attnum = bms_next_member(changes->attnums, attnum);
		while (position < chunk->ncolumns && chunk->columns[position].attnum < attnum)
			position++;
		if (position == chunk->ncolumns || chunk->columns[position].attnum != attnum ||
			chunk->columns[position].length != TupleDescAttr(changes->desc, i)->attlen)
			report_broken(psprintf("the change log of \"%s\" lacks a column that the stream reads",
								   get_rel_name(reader->source->facts.relid)));
		reader->positions[i] = position;
	}
}

/* Passes on what one change means in the source's mode. */
static void
read_change(SourceReader *reader, const ChunkReader *chunk)
{
	SourceMode mode = reader->source->mode;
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
		row.values[i] = logged->values[reader->positions[i]];
		row.nulls[i] = logged->nulls[reader->positions[i]];
	}
	return row;
}

/* Sends a row to the delta or the sort. */
static void
emit(SourceReader *reader, Row row, int weight, CommandId command)
{
	TupleTableSlot *slot = reader->slot;

	if (reader->sort == NULL)
	{
		delta_add(reader->delta, row, weight);
		return;
	}
	ExecClearTuple(slot);
	memcpy(slot->tts_values, row.values, reader->ncolumns * sizeof(Datum));
	memcpy(slot->tts_isnull, row.nulls, reader->ncolumns * sizeof(bool));
	memset(slot->tts_isnull + reader->ncolumns, 0, ORDER_COLUMNS * sizeof(bool));
	slot->tts_values[reader->ncolumns + ORDER_STAMP] = Int64GetDatum(reader->commit_stamp);
	slot->tts_values[reader->ncolumns + ORDER_COMMAND] = Int64GetDatum(command);
	slot->tts_values[reader->ncolumns + ORDER_WEIGHT] = Int64GetDatum(weight);
	tuplesort_puttupleslot(reader->sort, ExecStoreVirtualTuple(slot));
}

/* The work of scan_table(), for one table that holds rows. */
static void
scan_leaf(Relation rel, Oid parent, Bitmapset *attnums, RowSink *sink, int64 weight)
{
	int ncolumns = bms_num_members(attnums);
	AttrNumber *own = palloc(ncolumns * sizeof(AttrNumber));
	Row row = row_create(ncolumns);
	TupleTableSlot *slot = table_slot_create(rel, NULL);
	TableScanDesc scan = table_beginscan(rel, GetActiveSnapshot(), 0, NULL);
	MemoryContext scratch = scratch_create();
	int attnum = -1;

	for (int i = 0; i < ncolumns; i++)
	{
		attnum = bms_next_member(attnums, attnum);
		own[i] = get_attnum(RelationGetRelid(rel), get_attname(parent, (AttrNumber) attnum, false));
	}

	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		MemoryContext previous = MemoryContextSwitchTo(scratch);

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < ncolumns; i++)
			row.values[i] = slot_getattr(slot, own[i], &row.nulls[i]);
		sink->put(sink, row, weight);
		MemoryContextSwitchTo(previous);
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
}
