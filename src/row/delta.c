/*
 * delta.c
 *	  Stores weighted rows, packed, in memory up to work_mem and then in a file.
 *
 * Any number of cursors can read a delta at once, but not while it grows.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "commands/tablespace.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "compat/compat.h"
#include "row/delta.h"
#include "row/row_format.h"
#include "row/row_key.h"
#include "util/assertions.h"

#define BLOCK_SIZE (32 * 1024 - 512)

/* A weight takes one byte, or this byte and eight more. */
#define LONG_WEIGHT PG_INT8_MIN

static void put_in_delta(RowSink *sink, Row row, int64 weight);
static void seal_block(Delta *delta);
static bool next_block(DeltaCursor *cursor);
static void seek_file(BufFile *file, int number, off_t offset);
static void read_file(BufFile *file, void *data, size_t size);

/* An empty delta, under the current memory context. */
Delta *
delta_create(TupleDesc desc)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "streamext delta", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	Delta *delta = palloc0(sizeof(Delta));

	delta->sink.put = put_in_delta;
	delta->desc = desc;
	delta->context = context;
	delta->memory_left = (Size) work_mem * 1024;
	delta->columns = palloc(desc->natts * sizeof(PackedColumn));
	for (int i = 0; i < desc->natts; i++)
		delta->columns[i] = packed_column(TupleDescAttr(desc, i));
	initStringInfo(&delta->tail);
	MemoryContextSwitchTo(previous);
	return delta;
}

/* An empty delta that keeps only its last block in memory, for when there are many. */
Delta *
delta_create_in_file(TupleDesc desc)
{
	Delta *delta = delta_create(desc);

	delta->memory_left = 0;
	return delta;
}

/* Frees a delta, which may be NULL, and its file. */
void
delta_destroy(Delta *delta)
{
	if (delta == NULL)
		return;
	if (delta->file != NULL)
		BufFileClose(delta->file);
	MemoryContextDelete(delta->context);
}

/* Appends a copy of a row to a delta. */
void
delta_add(Delta *delta, Row row, int64 weight)
{
	StringInfo tail = &delta->tail;
	int start;

	if (tail->len >= BLOCK_SIZE)
		seal_block(delta);
	start = tail->len;
	if (weight > LONG_WEIGHT && weight <= PG_INT8_MAX)
		appendStringInfoCharMacro(tail, (char) weight);
	else
	{
		appendStringInfoCharMacro(tail, (char) LONG_WEIGHT);
		appendBinaryStringInfoNT(tail, (char *) &weight, sizeof(weight));
	}
	row_pack(tail, delta->desc->natts, delta->columns, row.values, row.nulls);

	delta->rows++;
	delta->retractions += weight < 0;
	delta->magnitude += weight < 0 ? -weight : weight;
	delta->bytes += tail->len - start;
}

/*
 * Puts a cursor before the first row.  The first time, it must be all zeroes,
 * and it allocates in the current memory context.
 */
void
delta_rewind(DeltaCursor *cursor, Delta *delta)
{
	StreamAssert(cursor->delta == NULL || cursor->delta == delta);
	if (cursor->delta == NULL)
	{
		cursor->delta = delta;
		cursor->row = row_create(delta->desc->natts);
		cursor->spare_row = row_create(delta->desc->natts);
		if (delta->file != NULL)
		{
			for (int i = 0; i < (int) lengthof(cursor->buffers); i++)
				initStringInfo(&cursor->buffers[i]);
		}
	}
	cursor->next_block = 0;
	cursor->position = cursor->end = NULL;
	cursor->file = 0;
	cursor->offset = 0;
}

/* Moves to the next row; false at the end. */
bool
delta_next(DeltaCursor *cursor)
{
	const Delta *delta = cursor->delta;
	Row row = cursor->spare_row;

	if (cursor->position == cursor->end && !next_block(cursor))
		return false;

	cursor->weight = (int64) * (const int8 *) cursor->position++;
	if (cursor->weight == LONG_WEIGHT)
	{
		memcpy(&cursor->weight, cursor->position, sizeof(int64));
		cursor->position += sizeof(int64);
	}
	cursor->position =
		row_unpack(cursor->position, delta->desc->natts, delta->columns, row.values, row.nulls);
	cursor->spare_row = cursor->row;
	cursor->row = row;
	return true;
}

/* Sends all rows to a sink. */
void
delta_replay(Delta *delta, RowSink *sink)
{
	MemoryContext context = scratch_create();
	MemoryContext previous = MemoryContextSwitchTo(context);
	DeltaCursor cursor = {0};

	delta_rewind(&cursor, delta);
	MemoryContextSwitchTo(scratch_create());
	while (delta_next(&cursor))
	{
		sink->put(sink, cursor.row, cursor.weight);
		MemoryContextReset(CurrentMemoryContext);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);
}

/* Adds a row to the part that its hash picks.  Hash tables use the hash's other half. */
void
spill_add(Spill *spill, uint64 hash, Row row, int64 weight)
{
	Delta **part = &spill->parts[(hash >> (32 + spill->depth * SPILL_BITS)) % SPILL_PARTS];

	if (*part == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(spill->context);

		/* The parts of the first division share work_mem. */
		*part = delta_create(spill->desc);
		(*part)->memory_left = spill->depth == 0 ? (*part)->memory_left / SPILL_PARTS : 0;
		MemoryContextSwitchTo(previous);
	}
	delta_add(*part, row, weight);
}

/* A row of zeroed columns, in one allocation in the current memory context. */
Row
row_create(int ncolumns)
{
	Datum *values = palloc0(ncolumns * (sizeof(Datum) + sizeof(bool)));

	return (Row){.values = values, .nulls = (bool *) (values + ncolumns)};
}

/* A copy of a row's first columns, in the current memory context. */
Row
row_copy(TupleDesc desc, int ncolumns, Row row)
{
	Row copy = row_create(ncolumns);

	row_copy_into(copy, desc, ncolumns, row);
	return copy;
}

/* Copies a row's first columns into an existing row.  Values go in the current memory context. */
void
row_copy_into(Row copy, TupleDesc desc, int ncolumns, Row row)
{
	for (int i = 0; i < ncolumns; i++)
	{
		Form_pg_attribute attr = TupleDescAttr(desc, i);

		copy.nulls[i] = row.nulls[i];
		if (!row.nulls[i])
			copy.values[i] = value_copy(row.values[i], attr->attbyval, attr->attlen);
	}
}

/* A detoasted copy of a value, in the current memory context. */
Datum
value_copy(Datum value, bool byval, int16 length)
{
	if (byval)
		return value;
	if (length == -1)
		return PointerGetDatum(PG_DETOAST_DATUM_COPY(value));
	return datumCopy(value, false, length);
}

/* A descriptor with this many bigint columns added. */
TupleDesc
desc_with_bigints(TupleDesc desc, int count)
{
	TupleDesc wider = CreateTemplateTupleDesc(desc->natts + count);

	for (int attnum = 1; attnum <= wider->natts; attnum++)
	{
		if (attnum <= desc->natts)
			TupleDescCopyEntry(wider, (AttrNumber) attnum, desc, (AttrNumber) attnum);
		else
			TupleDescInitEntry(wider, (AttrNumber) attnum, NULL, INT8OID, -1, 0);
	}
	return wider;
}

/* A memory context for short-lived things, under the current one. */
MemoryContext
scratch_create(void)
{
	return AllocSetContextCreate(CurrentMemoryContext, "streamext scratch", ALLOCSET_DEFAULT_SIZES);
}

/* The RowSink of a Delta, which adds the row to it. */
static void
put_in_delta(RowSink *sink, Row row, int64 weight)
{
	delta_add((Delta *) sink, row, weight);
}

/* Moves a delta's full tail to its blocks, in memory or in the file, and starts another. */
static void
seal_block(Delta *delta)
{
	MemoryContext previous = MemoryContextSwitchTo(delta->context);
	StringInfo tail = &delta->tail;

	if (delta->file == NULL && delta->memory_left >= (Size) tail->maxlen)
	{
		delta->memory_left -= tail->maxlen;
		delta->blocks = lappend(delta->blocks, memcpy(palloc(sizeof(*tail)), tail, sizeof(*tail)));
		initStringInfo(tail);
		enlargeStringInfo(tail, BLOCK_SIZE);
	}
	else
	{
		if (delta->file == NULL)
		{
			PrepareTempTablespaces();
			delta->file = BufFileCreateTemp(false);
		}
		seek_file(delta->file, delta->end_file, delta->end_offset);
		BufFileWrite(delta->file, &tail->len, sizeof(tail->len));
		BufFileWrite(delta->file, tail->data, tail->len);
		BufFileTell(delta->file, &delta->end_file, &delta->end_offset);
		delta->file_blocks++;
		resetStringInfo(tail);
	}
	MemoryContextSwitchTo(previous);
}

/* Moves a cursor to the next block: those in memory, those in the file, then the tail. */
static bool
next_block(DeltaCursor *cursor)
{
	Delta *delta = cursor->delta;
	int number = cursor->next_block;
	StringInfo block;

	CHECK_FOR_INTERRUPTS();
	if (number < list_length(delta->blocks))
		block = list_nth(delta->blocks, number);
	else if (number < list_length(delta->blocks) + delta->file_blocks)
	{
		int length;

		block = &cursor->buffers[number % lengthof(cursor->buffers)];
		seek_file(delta->file, cursor->file, cursor->offset);
		read_file(delta->file, &length, sizeof(length));
		resetStringInfo(block);
		enlargeStringInfo(block, length);
		read_file(delta->file, block->data, length);
		block->len = length;
		BufFileTell(delta->file, &cursor->file, &cursor->offset);
	}
	else if (number == list_length(delta->blocks) + delta->file_blocks && delta->tail.len > 0)
		block = &delta->tail;
	else
		return false;

	cursor->next_block++;
	cursor->position = block->data;
	cursor->end = block->data + block->len;
	return true;
}

/* Seeks in a temporary file, or raises an error. */
static void
seek_file(BufFile *file, int number, off_t offset)
{
	if (BufFileSeek(file, number, offset, SEEK_SET) != 0)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not seek in temporary file"));
}

/* Reads exactly this much of a temporary file, or raises an error. */
static void
read_file(BufFile *file, void *data, size_t size)
{
	if (BufFileRead(file, data, size) != size)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not read from temporary file"));
}

/* A new delta with the rows of this one, and as many of their columns as desc has. */
Delta *
delta_copy(Delta *delta, TupleDesc desc)
{
	Delta *copy = delta_create(desc);

	delta_replay(delta, &copy->sink);
	return copy;
}
