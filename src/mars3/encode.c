/*
 * encode.c
 *	  Turns a column's values into a frame.
 *
 * Everything becomes sequences of integers, stored a byte plane at a time, and
 * the bytes of the distinct values.  Each of these sections gets a zstd block,
 * and so an entropy table, of its own.
 *
 * Types are not known here.  Values are stored as decimals if that gives back all their bytes.
 */
#include "postgres.h"

#include <zstd.h>

#include "common/hashfn.h"
#include "port/pg_bitutils.h"

#include "mars3/decimal.h"
#include "mars3/format.h"

/* NULL flags, then at most two sequences of eight planes, then bytes. */
#define MAX_SECTIONS 18

/* A shorter section would not repay its entropy table. */
#define MIN_SECTION_BYTES 512

/* A dictionary this small takes one byte for each row, which decimals would not beat. */
#define SMALL_DICTIONARY 255

#define DOUBLE_DECIMAL_LIMIT 1e15

typedef struct Sections
{
	StringInfoData bytes;
	int ends[MAX_SECTIONS + 1];
	int count;
} Sections;

typedef struct Bytes
{
	const char *data;
	int length;
} Bytes;

static FrameCoding put_by_value(Sections *out, int width, uint64 *items, int count);
static bool decimal_of_double(uint64 bits, int scale, uint64 *decimal);
static FrameCoding put_references(Sections *out, int width, uint64 *items, int count);
static bool put_numerics(Sections *out, const uint64 *items, int count);
static Bytes bytes_of(int width, uint64 item);
static void put_integers(Sections *out, uint64 *items, int count);
static void reduce_integers(IntegersHeader *header, uint64 *items, int count);
static inline uint64 zigzag(uint64 difference);
static void end_section(Sections *out);
static bool compress_sections(StringInfo out, Sections *sections, int level);

/* Appends a frame.  Level 0 means no compression.  Returns false if zstd runs out of memory. */
bool
frame_encode(StringInfo out, const ColumnValues *column, int nrows, int level)
{
	FrameHeader header = {.raw_bytes = 0, .width = column->width, .compressed = level > 0};
	uint64 *items = palloc(nrows * sizeof(uint64));
	Sections sections = {0};
	int count = 0;
	bool done = true;

	initStringInfo(&sections.bytes);
	for (int i = 0; i < nrows; i++)
		items[i] = column->nulls[i];
	put_integers(&sections, items, nrows);

	for (int i = 0; i < nrows; i++)
	{
		if (!column->nulls[i])
			items[count++] = column->values[i];
	}
	header.coding = column->by_value ? put_by_value(&sections, column->width, items, count)
									 : put_references(&sections, column->width, items, count);

	header.raw_bytes = sections.bytes.len;
	appendBinaryStringInfo(out, (char *) &header, sizeof(header));
	if (level > 0)
		done = compress_sections(out, &sections, level);
	else
		appendBinaryStringInfo(out, sections.bytes.data, sections.bytes.len);
	pfree(sections.bytes.data);
	pfree(items);
	return done;
}

/* Writes values that are passed by value, and returns how.  Overwrites the items. */
static FrameCoding
put_by_value(Sections *out, int width, uint64 *items, int count)
{
	uint64 *decimals = palloc(count * sizeof(uint64));
	int scale = width == sizeof(double) ? 0 : MAX_DECIMAL_SCALE + 1;
	bool are_decimals;

	/* A value that needs a greater scale starts the search again. */
	for (int i = 0; i < count && scale <= MAX_DECIMAL_SCALE;)
	{
		if (decimal_of_double(items[i], scale, &decimals[i]))
			i++;
		else
		{
			scale++;
			i = 0;
		}
	}

	are_decimals = scale <= MAX_DECIMAL_SCALE;
	if (are_decimals)
		appendStringInfoChar(&out->bytes, (char) scale);
	put_integers(out, are_decimals ? decimals : items, count);
	pfree(decimals);
	return are_decimals ? CODING_DOUBLES : CODING_INTEGERS;
}

/* Finds the decimal of a scale that stands for exactly these bits of a double, if there is one. */
static bool
decimal_of_double(uint64 bits, int scale, uint64 *decimal)
{
	double unit = (double) decimal_unit(scale);
	double value;

	memcpy(&value, &bits, sizeof(value));
	value *= unit;
	if (!(value > -DOUBLE_DECIMAL_LIMIT && value < DOUBLE_DECIMAL_LIMIT))
		return false;
	*decimal = (uint64) (int64) (value < 0 ? value - 0.5 : value + 0.5);
	return decimal_to_double(*decimal, unit) == bits;
}

/*
 * Writes values that are passed by reference, and returns how.  A dictionary has a code for each,
 * which is 0 for a new value and n for a repetition of the nth new one; the lengths of the new
 * ones; their bytes.  Overwrites the items.
 */
static FrameCoding
put_references(Sections *out, int width, uint64 *items, int count)
{
	uint32 mask = pg_nextpower2_32(2 * count + 2) - 1;
	uint16 *codes = palloc0((mask + 1) * sizeof(uint16));
	Bytes *distinct = palloc((count + 1) * sizeof(Bytes));
	uint64 *references = palloc(count * sizeof(uint64));
	int ndistinct = 0;
	bool are_decimals;

	for (int i = 0; i < count; i++)
	{
		Bytes value = bytes_of(width, items[i]);
		uint32 place = hash_bytes((const unsigned char *) value.data, value.length) & mask;

		while (codes[place] != 0 &&
			   (distinct[codes[place] - 1].length != value.length ||
				memcmp(distinct[codes[place] - 1].data, value.data, value.length) != 0))
			place = (place + 1) & mask;
		references[i] = codes[place];
		if (codes[place] == 0)
		{
			distinct[ndistinct++] = value;
			codes[place] = ndistinct;
		}
	}

	are_decimals = width < 0 && ndistinct > SMALL_DICTIONARY && put_numerics(out, items, count);
	if (!are_decimals)
	{
		put_integers(out, references, count);
		for (int i = 0; i < ndistinct; i++)
			items[i] = distinct[i].length;
		put_integers(out, items, ndistinct);
		for (int i = 0; i < ndistinct; i++)
			appendBinaryStringInfo(&out->bytes, distinct[i].data, distinct[i].length);
	}
	pfree(references);
	pfree(distinct);
	pfree(codes);
	return are_decimals ? CODING_NUMERICS : CODING_DICTIONARY;
}

/* Writes values of variable length as decimals, if all are numerics of one scale that fit those. */
static bool
put_numerics(Sections *out, const uint64 *items, int count)
{
	uint64 *decimals = palloc(count * sizeof(uint64));
	int common_scale = 0;
	bool fits = true;

	for (int i = 0; fits && i < count; i++)
	{
		uint64 rebuilt[DECIMAL_NUMERIC_BYTES / sizeof(uint64)];
		Bytes value = bytes_of(-1, items[i]);
		int64 decimal;
		int scale;

		fits = decimal_from_numeric(DatumGetPointer(items[i]), &decimal, &scale) &&
			   (i == 0 || scale == common_scale);
		if (!fits)
			break;
		common_scale = scale;
		decimals[i] = (uint64) decimal;
		decimal_to_numeric(decimal, scale, (char *) rebuilt);
		fits = (int) VARSIZE(rebuilt) - VARHDRSZ == value.length &&
			   memcmp(VARDATA(rebuilt), value.data, value.length) == 0;
	}
	if (fits)
	{
		appendStringInfoChar(&out->bytes, (char) common_scale);
		put_integers(out, decimals, count);
	}
	pfree(decimals);
	return fits;
}

/* The bytes that a value points to, less any length word. */
static Bytes
bytes_of(int width, uint64 item)
{
	char *pointer = DatumGetPointer(item);

	if (width > 0)
		return (Bytes){.data = pointer, .length = width};
	return (Bytes){.data = VARDATA_ANY(pointer), .length = VARSIZE_ANY_EXHDR(pointer)};
}

/* Writes a sequence of integers, and overwrites them. */
static void
put_integers(Sections *out, uint64 *items, int count)
{
	IntegersHeader header = {0};
	uint64 all_bits = 0;

	if (count > 0)
		reduce_integers(&header, items, count);
	for (int i = 0; i < count; i++)
		all_bits |= items[i];
	header.nplanes = all_bits != 0 ? pg_leftmost_one_pos64(all_bits) / 8 + 1 : 0;
	appendBinaryStringInfo(&out->bytes, (char *) &header, sizeof(header));

	enlargeStringInfo(&out->bytes, (int) header.nplanes * count);
	for (uint32 plane = 0; plane < header.nplanes; plane++)
	{
		char *bytes = out->bytes.data + out->bytes.len;

		for (int i = 0; i < count; i++)
			bytes[i] = (char) (items[i] >> (8 * plane));
		out->bytes.len += count;
		end_section(out);
	}
}

/*
 * Makes integers small: removes their minimum and greatest common divisor, and stores differences
 * if that saves space.
 */
static void
reduce_integers(IntegersHeader *header, uint64 *items, int count)
{
	int64 least = PG_INT64_MAX;
	int64 bits_saved = 0;
	uint64 step = 0;

	for (int i = 0; i < count; i++)
		least = Min(least, (int64) items[i]);
	for (int i = 0; i < count; i++)
		items[i] -= (uint64) least;

	for (int i = 0; i < count && step != 1; i++)
	{
		for (uint64 other = items[i]; other != 0;)
		{
			uint64 rest = step % other;

			step = other;
			other = rest;
		}
	}
	if (step > 1)
	{
		for (int i = 0; i < count; i++)
			items[i] /= step;
	}

	/* Differences hide repeated values from zstd, so they must save two bits each. */
	for (int i = 1; i < count; i++)
		bits_saved += pg_leftmost_one_pos64(items[i] | 1) -
					  pg_leftmost_one_pos64(zigzag(items[i] - items[i - 1]) | 1);
	*header = (IntegersHeader){.base = (uint64) least,
							   .step = step,
							   .first = items[0],
							   .nplanes = 0,
							   .differences = bits_saved > 2 * count};
	if (header->differences)
	{
		for (int i = count - 1; i > 0; i--)
			items[i] = zigzag(items[i] - items[i - 1]);
		items[0] = 0;
	}
}

/* Maps 0, -1, 1, -2, ... to 0, 1, 2, 3, ... */
static inline uint64
zigzag(uint64 difference)
{
	return (difference << 1) ^ (0 - (difference >> 63));
}

/* Ends a section here, unless it is very short. */
static void
end_section(Sections *out)
{
	int start = out->count > 0 ? out->ends[out->count - 1] : 0;

	if (out->bytes.len - start >= MIN_SECTION_BYTES && out->count < MAX_SECTIONS)
		out->ends[out->count++] = out->bytes.len;
}

/* Appends the sections as one zstd frame. */
static bool
compress_sections(StringInfo out, Sections *sections, int level)
{
	static ZSTD_CCtx *context = NULL;
	ZSTD_inBuffer input = {.src = sections->bytes.data, .size = 0, .pos = 0};

	if (context == NULL && (context = ZSTD_createCCtx()) == NULL)
		return false;
	ZSTD_CCtx_reset(context, ZSTD_reset_session_only);
	ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, level);
	ZSTD_CCtx_setPledgedSrcSize(context, sections->bytes.len);

	sections->ends[sections->count] = sections->bytes.len;
	for (int i = 0; i <= sections->count; i++)
	{
		size_t left;

		input.size = sections->ends[i];
		do
		{
			size_t room = ZSTD_compressBound(input.size - input.pos);
			ZSTD_outBuffer output;

			enlargeStringInfo(out, (int) room);
			output = (ZSTD_outBuffer){.dst = out->data + out->len, .size = room, .pos = 0};
			left = ZSTD_compressStream2(context, &output, &input,
										i < sections->count ? ZSTD_e_flush : ZSTD_e_end);
			if (ZSTD_isError(left))
				return false;
			out->len += (int) output.pos;
		} while (left != 0);
	}
	return true;
}
