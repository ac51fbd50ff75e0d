/*
 * decode.c
 *	  Reads directory records and frames, and trusts no byte of them.
 */
#include "postgres.h"

#include <zstd.h>

#include "access/htup_details.h"

#include "mars3/decimal.h"
#include "mars3/format.h"
#include "mars3/simd.h"

typedef struct Input
{
	const char *next;
	Size left;
} Input;

static bool take_summary(Input *input, Summary *summary);
static bool is_valid_header(const FrameHeader *header);
static bool take_column(Input *input, FrameCoding coding, int nrows, ColumnValues *column);
static bool take_values(Input *input, FrameCoding coding, ColumnValues *column, int count);
static bool take_nulls(Input *input, int nrows, ColumnValues *column, int *count);
static bool take_references(Input *input, int width, uint64 *items, int count);
static bool take_distinct(Input *input, int width, uint64 *items, int count);
static bool take_integers(Input *input, uint64 *items, int count);
static const uint8 *take_planes(Input *input, IntegersHeader *header, int count);
static void unpack_integers(uint64 *items, const uint8 *planes, const IntegersHeader *header,
							int count);
static bool take_copy(Input *input, void *copy, Size size);
static const char *take_bytes(Input *input, Size size);

bool simd_is_enabled = false;

StaticAssertDecl(sizeof(Datum) == sizeof(uint64), "mars3 needs 64-bit Datums");
StaticAssertDecl(sizeof(((ColumnValues *) NULL)->numeric) >= DECIMAL_NUMERIC_BYTES,
				 "a column must have room for one numeric");

/* Counts the zeros among some integers. */
SIMD_FUNCTION(int, count_zeros, (const uint64 *items, int count), (items, count))
{
	int64 zeros = 0;

	for (int i = 0; i < count; i++)
		zeros += items[i] == 0;
	return (int) zeros;
}

/* Replaces decimals by the doubles that they stand for. */
SIMD_FUNCTION(void, make_doubles, (uint64 * items, double unit, int count), (items, unit, count))
{
	for (int i = 0; i < count; i++)
		items[i] = decimal_to_double(items[i], unit);
}

/* Checks a directory record, and returns its header. */
bool
directory_decode(const char *data, Size size, GroupHeader *header)
{
	Input input = {.next = data, .left = size};
	Summary summary;

	if (!take_copy(&input, header, sizeof(GroupHeader)) || header->nrows == 0 ||
		header->nrows > MAX_GROUP_ROWS || header->ncolumns > MaxHeapAttributeNumber ||
		header->body_bytes > MAX_BODY_BYTES ||
		header->body_bytes < header->ncolumns * sizeof(uint32))
		return false;
	for (int i = 0; i < header->nsummaries; i++)
	{
		if (!take_summary(&input, &summary) || summary.header.nnulls > header->nrows)
			return false;
	}
	return input.left == 0;
}

/* Finds a column's summary in a checked directory record; returns false if it has none. */
bool
directory_summary(const char *data, int attnum, Summary *summary)
{
	Input input = {.next = data, .left = SIZE_MAX};
	GroupHeader header = {0};

	take_copy(&input, &header, sizeof(header));
	for (int i = 0; i < header.nsummaries; i++)
	{
		if (take_summary(&input, summary) && summary->header.attnum == attnum)
			return true;
	}
	return false;
}

/* Checks the offsets with which a group's body begins: where each column's frame ends. */
bool
frame_ends_are_valid(const GroupHeader *header, const uint32 *ends)
{
	uint32 start = header->ncolumns * sizeof(uint32);

	for (int i = 0; i < header->ncolumns; i++)
	{
		if (ends[i] <= start)
			return false;
		start = ends[i];
	}
	return start == header->body_bytes;
}

/* Decodes a frame of 1 to MAX_GROUP_ROWS rows.  The values do not point into the data. */
bool
frame_decode(const char *data, Size size, int nrows, ColumnValues *column)
{
	if (!frame_decode_to_decimals(data, size, nrows, column))
		return false;
	column_make_numerics(column, nrows);
	return true;
}

/* As frame_decode(), but a column that has decimals is left without values. */
bool
frame_decode_to_decimals(const char *data, Size size, int nrows, ColumnValues *column)
{
	static ZSTD_DCtx *context = NULL;
	Input input = {.next = data, .left = size};
	FrameHeader header;
	size_t raw_bytes;
	char *raw;
	bool valid;

	if (!take_copy(&input, &header, sizeof(header)) || !is_valid_header(&header))
		return false;
	*column = (ColumnValues){.width = header.width,
							 .by_value = header.coding == CODING_INTEGERS ||
										 header.coding == CODING_DOUBLES};
	if (!header.compressed)
		return input.left == header.raw_bytes && take_column(&input, header.coding, nrows, column);

	if (ZSTD_getFrameContentSize(input.next, input.left) != header.raw_bytes)
		return false;
	if (context == NULL)
		context = ZSTD_createDCtx();
	raw = palloc(header.raw_bytes);
	raw_bytes = context != NULL
					? ZSTD_decompressDCtx(context, raw, header.raw_bytes, input.next, input.left)
					: ZSTD_decompress(raw, header.raw_bytes, input.next, input.left);
	input = (Input){.next = raw, .left = header.raw_bytes};
	valid = raw_bytes == header.raw_bytes && take_column(&input, header.coding, nrows, column);
	pfree(raw);
	return valid;
}

/* Gives a decoded column its values, if it has only decimals. */
void
column_make_numerics(ColumnValues *column, int nrows)
{
	char *space;

	if (column->values != NULL)
		return;
	column->values = palloc(nrows * sizeof(Datum));
	space = palloc(nrows * DECIMAL_NUMERIC_BYTES);
	for (int i = 0; i < nrows; i++, space += DECIMAL_NUMERIC_BYTES)
	{
		decimal_to_numeric((int64) column->decimals[i], column->scale, space);
		column->values[i] = column->nulls[i] ? 0 : PointerGetDatum(space);
	}
}

/* One value of a decoded column.  A numeric that is made of a decimal lasts until the next call. */
Datum
column_value(ColumnValues *column, int row)
{
	if (column->values != NULL)
		return column->values[row];
	decimal_to_numeric((int64) column->decimals[row], column->scale, (char *) column->numeric);
	return column->nulls[row] ? 0 : PointerGetDatum(column->numeric);
}

/* Whether the header of a frame makes sense. */
static bool
is_valid_header(const FrameHeader *header)
{
	if (header->raw_bytes > MAX_FRAME_BYTES || header->compressed > 1)
		return false;
	if (header->coding == CODING_DOUBLES)
		return header->width == sizeof(double);
	if (header->coding == CODING_NUMERICS)
		return header->width == -1;
	return header->coding <= CODING_INTEGERS && (header->width > 0 || header->width == -1);
}

/* Reads one summary. */
static bool
take_summary(Input *input, Summary *summary)
{
	if (!take_copy(input, &summary->header, sizeof(SummaryHeader)))
		return false;
	for (int i = 0; i < 2; i++)
	{
		summary->bounds[i] = take_bytes(input, summary->header.lengths[i]);
		if (summary->bounds[i] == NULL || summary->header.lengths[i] > MAX_BOUND_BYTES)
			return false;
	}
	return true;
}

/* Reads the NULL flags and the values, which must use up the input. */
static bool
take_column(Input *input, FrameCoding coding, int nrows, ColumnValues *column)
{
	uint64 *items = palloc(nrows * sizeof(uint64));
	int count;

	column->values = (Datum *) items;
	if (!take_nulls(input, nrows, column, &count) || !take_values(input, coding, column, count))
		return false;

	for (int i = nrows - 1; i >= count; i--)
		items[i] = column->nulls[i] ? 0 : items[--count];
	if (coding == CODING_NUMERICS)
	{
		column->decimals = column->values;
		column->values = NULL;
	}
	return input->left == 0;
}

/* Reads the values that are not null into the first of a column's.  Numerics stay decimals. */
static bool
take_values(Input *input, FrameCoding coding, ColumnValues *column, int count)
{
	uint64 *items = (uint64 *) column->values;
	uint8 scale = 0;

	if (coding == CODING_DICTIONARY)
		return take_references(input, column->width, items, count);
	if (coding != CODING_INTEGERS && (!take_copy(input, &scale, 1) || scale > MAX_DECIMAL_SCALE))
		return false;
	if (!take_integers(input, items, count))
		return false;
	if (coding == CODING_DOUBLES)
		make_doubles(items, (double) decimal_unit(scale), count);
	column->scale = scale;
	return true;
}

/* Reads the NULL flags, with the column's values as scratch space, and counts the other rows. */
static bool
take_nulls(Input *input, int nrows, ColumnValues *column, int *count)
{
	uint64 *items = (uint64 *) column->values;
	IntegersHeader header;
	const uint8 *planes = take_planes(input, &header, nrows);

	if (planes == NULL)
		return false;
	column->nulls = palloc0(nrows * sizeof(bool));
	*count = nrows;
	if (header.nplanes > 0 || header.base != 0 || header.differences)
	{
		unpack_integers(items, planes, &header, nrows);
		for (int i = 0; i < nrows; i++)
		{
			column->nulls[i] = items[i] != 0;
			*count -= items[i] != 0;
		}
	}
	column->has_nulls = *count < nrows;
	return true;
}

/* Reads values that are passed by reference.  Repetitions share their memory. */
static bool
take_references(Input *input, int width, uint64 *items, int count)
{
	uint64 *distinct;
	int ndistinct;
	uint64 seen = 0;

	if (!take_integers(input, items, count))
		return false;
	ndistinct = count_zeros(items, count);
	distinct = palloc((ndistinct + 1) * sizeof(uint64)); /* by code, from 1 */
	if (!take_distinct(input, width, distinct + 1, ndistinct))
		return false;
	for (int i = 0; i < count; i++)
	{
		uint64 code = items[i];

		if (unlikely(code > seen))
			return false;
		seen += code == 0;
		items[i] = distinct[code == 0 ? seen : code];
	}
	pfree(distinct);
	return true;
}

/* Reads the lengths and bytes of the distinct values, and makes aligned copies of them. */
static bool
take_distinct(Input *input, int width, uint64 *items, int count)
{
	Size length_word = width < 0 ? VARHDRSZ : 0;
	Size stored = 0;
	Size needed = 0;
	char *copy;

	if (!take_integers(input, items, count))
		return false;
	for (int i = 0; i < count; i++)
	{
		if (items[i] > input->left - stored || (width > 0 && items[i] != (uint64) width))
			return false;
		stored += items[i];
		needed += MAXALIGN(length_word + items[i]);
	}

	copy = palloc(needed);
	for (int i = 0; i < count; i++)
	{
		Size length = items[i];

		if (width < 0)
			SET_VARSIZE(copy, VARHDRSZ + length);
		take_copy(input, copy + length_word, length);
		items[i] = PointerGetDatum(copy);
		copy += MAXALIGN(length_word + length);
	}
	return true;
}

/* Reads a sequence of integers. */
static bool
take_integers(Input *input, uint64 *items, int count)
{
	IntegersHeader header;
	const uint8 *planes = take_planes(input, &header, count);

	if (planes != NULL)
		unpack_integers(items, planes, &header, count);
	return planes != NULL;
}

/* Reads the header of a sequence of integers, and returns its byte planes; NULL if malformed. */
static const uint8 *
take_planes(Input *input, IntegersHeader *header, int count)
{
	if (!take_copy(input, header, sizeof(*header)) || header->nplanes > sizeof(uint64) ||
		header->differences > 1)
		return NULL;
	return (const uint8 *) take_bytes(input, (Size) header->nplanes * count);
}

/* Joins up to four planes' bytes for one integer. */
static pg_attribute_always_inline uint32
join_bytes(const uint8 *restrict bytes, int nplanes, Size count)
{
	return (nplanes > 0 ? bytes[0] : 0) | (nplanes > 1 ? (uint32) bytes[count] << 8 : 0) |
		   (nplanes > 2 ? (uint32) bytes[2 * count] << 16 : 0) |
		   (nplanes > 3 ? (uint32) bytes[3 * count] << 24 : 0);
}

/* Joins a constant number of planes in one pass, and adds a base. */
static pg_attribute_always_inline void
join_so_many(uint64 *restrict items, const uint8 *restrict planes, int nplanes, uint64 base,
			 Size count)
{
	for (Size i = 0; i < count; i++)
	{
		uint64 high = nplanes > 4 ? join_bytes(planes + 4 * count + i, nplanes - 4, count) : 0;

		items[i] = base + (high << 32 | join_bytes(planes + i, nplanes, count));
	}
}

/* Makes integers of their byte planes, and adds a base. */
SIMD_FUNCTION(void, join_planes,
			  (uint64 *restrict items, const uint8 *restrict planes, int nplanes, uint64 base,
			   int count),
			  (items, planes, nplanes, base, count))
{
#define JOIN(n)                                                                                    \
	case n:                                                                                        \
		join_so_many(items, planes, n, base, count);                                               \
		break
	switch (nplanes)
	{
		JOIN(0);
		JOIN(1);
		JOIN(2);
		JOIN(3);
		JOIN(4);
		JOIN(5);
		JOIN(6);
		JOIN(7);
		JOIN(8);
	}
#undef JOIN
}

/* Multiplies integers by a step, and adds a base. */
SIMD_FUNCTION(void, scale_integers, (uint64 * items, uint64 step, uint64 base, int count),
			  (items, step, base, count))
{
	for (int i = 0; i < count; i++)
		items[i] = base + step * items[i];
}

/* Computes a sequence of integers from its checked header and its planes. */
static void
unpack_integers(uint64 *items, const uint8 *planes, const IntegersHeader *header, int count)
{
	bool is_plain = !header->differences && header->step <= 1;

	join_planes(items, planes, (int) header->nplanes, is_plain ? header->base : 0, count);
	if (header->differences)
	{
		uint64 step = header->step;
		uint64 value = header->base + step * header->first;

		for (int i = 0; i < count; i++)
		{
			value += step * ((items[i] >> 1) ^ (0 - (items[i] & 1)));
			items[i] = value;
		}
	}
	else if (!is_plain)
		scale_integers(items, header->step, header->base, count);
}

/* Copies the next bytes of the input; returns false if there are too few. */
static bool
take_copy(Input *input, void *copy, Size size)
{
	const char *bytes = take_bytes(input, size);

	if (bytes != NULL)
		memcpy(copy, bytes, size);
	return bytes != NULL;
}

/* Steps over the next bytes and returns them; NULL if there are too few. */
static const char *
take_bytes(Input *input, Size size)
{
	const char *bytes = input->next;

	if (size > input->left)
		return NULL;
	input->next += size;
	input->left -= size;
	return bytes;
}
