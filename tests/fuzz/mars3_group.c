/*
 * mars3_group.c
 *	  A libFuzzer target for the decoder of mars3 groups; "make fuzz" runs it.
 *
 * The first byte of an input chooses a test.  Records have checksums, which a
 * fuzzer would never get right, so the bytes go straight to the decoder.
 */
#include "postgres.h"

#include "access/htup_details.h"

#include "mars3/format.h"

#define MAX_ALLOCATIONS 64

int LLVMFuzzerTestOneInput(const uint8 *data, size_t size);

/* The server's memory contexts free what the decoder leaves behind; here, this list does. */
static void *allocations[MAX_ALLOCATIONS];
static int nallocations = 0;

static void decode_directory(const char *data, Size size);
static void decode_frame(const char *data, Size size, int nrows);
static void encode_and_decode(const uint8 *data, Size size, int nrows, int level);
static void make_column(ColumnValues *column, const uint8 *data, Size size, int nrows);
static Size length_of(const ColumnValues *column, int row);
static void require(bool condition);

/* Runs one input. */
int
LLVMFuzzerTestOneInput(const uint8 *data, size_t size)
{
	int nrows;

	if (size < 8)
		return 0;
	nrows =
		(data[0] >= 252 && data[3] == 0 ? data[1] * 256 + data[2] : data[2] / 4) % MAX_GROUP_ROWS +
		1;
	if (data[0] % 4 == 0)
		decode_directory((const char *) data + 1, size - 1);
	else if (data[0] % 4 == 1)
		decode_frame((const char *) data + 3, size - 3, nrows);
	else
		encode_and_decode(data + 3, size - 3, nrows, data[0] % 2);

	while (nallocations > 0)
		free(allocations[--nallocations]);
	return 0;
}

/* Reads a directory record and its bounds, and takes its bytes for the offsets of frames too. */
static void
decode_directory(const char *data, Size size)
{
	char bound[MAX_BOUND_BYTES];
	GroupHeader header;
	Summary summary;
	uint32 *ends;

	if (!directory_decode(data, size, &header))
		return;
	for (int attnum = 0; attnum < 4; attnum++)
	{
		for (int i = 0; i < 2 && directory_summary(data, attnum, &summary); i++)
			memcpy(bound, summary.bounds[i], summary.header.lengths[i]);
	}
	ends = palloc0(header.ncolumns * sizeof(uint32));
	memcpy(ends, data, Min(size, header.ncolumns * sizeof(uint32)));
	if (frame_ends_are_valid(&header, ends) && header.ncolumns > 0)
		require(ends[header.ncolumns - 1] <= MAX_BODY_BYTES);
}

/* Decodes a frame, and touches both ends of each value. */
static void
decode_frame(const char *data, Size size, int nrows)
{
	ColumnValues column;

	if (!frame_decode(data, size, nrows, &column))
		return;
	for (int row = 0; row < nrows && !column.by_value; row++)
	{
		const volatile char *value = DatumGetPointer(column.values[row]);

		if (!column.nulls[row])
			(void) (value[0] + value[length_of(&column, row) - 1]);
	}
}

/* Checks that a column comes back from its frame, and then decodes that with a few bytes wrong. */
static void
encode_and_decode(const uint8 *data, Size size, int nrows, int level)
{
	ColumnValues column;
	ColumnValues decoded;
	StringInfoData frame;
	char *damaged;

	make_column(&column, data, size, nrows);
	initStringInfo(&frame);
	require(frame_encode(&frame, &column, nrows, level));
	require(frame_decode(frame.data, frame.len, nrows, &decoded));
	for (int row = 0; row < nrows; row++)
	{
		require(decoded.nulls[row] == column.nulls[row]);
		if (column.nulls[row])
			continue;
		require(column.by_value
					? decoded.values[row] == column.values[row]
					: memcmp(DatumGetPointer(decoded.values[row]),
							 DatumGetPointer(column.values[row]), length_of(&column, row)) == 0);
	}

	damaged = memcpy(palloc(frame.len), frame.data, frame.len);
	damaged[(data[1] * 256 + data[2]) % frame.len] ^= (char) data[3];
	damaged[data[4] % frame.len] += (char) (data[0] >> 4);
	decode_frame(damaged, frame.len, nrows);
}

/* Makes integers, or strings of fixed or variable length, by going round the data. */
static void
make_column(ColumnValues *column, const uint8 *data, Size size, int nrows)
{
	static const int16 widths[] = {sizeof(Datum), 3, -1, -1};
	char *space = palloc0((Size) nrows * 32);
	Size next = 0;

	*column = (ColumnValues){widths[data[0] % 4], data[0] % 4 == 0, palloc(nrows * sizeof(Datum)),
							 palloc(nrows * sizeof(bool))};
	for (int row = 0; row < nrows; row++, space += 32)
	{
		uint8 choice = data[next++ % size];
		int header = column->width < 0 ? VARHDRSZ : 0;
		int length = column->width < 0 ? choice % 24 : choice % column->width + 1;

		for (int i = 0; i < length; i++)
			space[header + i] = (char) data[next++ % size];
		if (column->width < 0)
			SET_VARSIZE(space, header + length);
		column->nulls[row] = choice > 230;
		column->values[row] =
			column->by_value ? *(Datum *) space + (Datum) row * data[1] : PointerGetDatum(space);
	}
}

/* The bytes of a value that is passed by reference. */
static Size
length_of(const ColumnValues *column, int row)
{
	return column->width > 0 ? (Size) column->width : VARSIZE(DatumGetPointer(column->values[row]));
}

/* Fails the run unless this holds. */
static void
require(bool condition)
{
	if (!condition)
		abort();
}

/* The server's palloc(), which refuses a gigabyte. */
void *
palloc(Size size)
{
	require(nallocations < MAX_ALLOCATIONS && size < ((Size) 1 << 30));
	return allocations[nallocations++] = malloc(size);
}

/* The server's palloc0(). */
void *
palloc0(Size size)
{
	return memset(palloc(size), 0, size);
}

/* The server's repalloc(). */
void *
repalloc(void *pointer, Size size)
{
	int i = 0;

	while (allocations[i] != pointer)
		i++;
	return allocations[i] = realloc(pointer, size);
}

/* The server's pfree(). */
void
pfree(void *pointer)
{
	int i = 0;

	while (allocations[i] != pointer)
		i++;
	free(pointer);
	allocations[i] = allocations[--nallocations];
}
