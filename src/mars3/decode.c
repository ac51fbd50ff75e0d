/*
 * decode.c
 *	  Reads directory records and frames, and trusts no byte of them.
 */
#include "postgres.h"

#include <zstd.h>

#include "access/htup_details.h"

#include "mars3/format.h"

typedef struct Input
{
	const char *next;
	Size left;
} Input;

static bool take_summary(Input *input, Summary *summary);
static bool take_column(Input *input, int nrows, ColumnValues *column);
static bool take_references(Input *input, int width, uint64 *items, int count);
static bool take_distinct(Input *input, int width, uint64 *items, int count);
static bool take_integers(Input *input, uint64 *items, int count);
static bool take_copy(Input *input, void *copy, Size size);
static const char *take_bytes(Input *input, Size size);

StaticAssertDecl(sizeof(Datum) == sizeof(uint64), "mars3 needs 64-bit Datums");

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
	static ZSTD_DCtx *context = NULL;
	Input input = {.next = data, .left = size};
	FrameHeader header;
	size_t raw_bytes;
	char *raw;
	bool valid;

	if (!take_copy(&input, &header, sizeof(header)) || header.raw_bytes > MAX_FRAME_BYTES ||
		header.by_value > 1 || header.compressed > 1 || header.width == 0 || header.width < -1)
		return false;
	column->width = header.width;
	column->by_value = header.by_value;
	if (!header.compressed)
		return input.left == header.raw_bytes && take_column(&input, nrows, column);

	if (ZSTD_getFrameContentSize(input.next, input.left) != header.raw_bytes)
		return false;
	if (context == NULL)
		context = ZSTD_createDCtx();
	raw = palloc(header.raw_bytes);
	raw_bytes = context != NULL
					? ZSTD_decompressDCtx(context, raw, header.raw_bytes, input.next, input.left)
					: ZSTD_decompress(raw, header.raw_bytes, input.next, input.left);
	input = (Input){.next = raw, .left = header.raw_bytes};
	valid = raw_bytes == header.raw_bytes && take_column(&input, nrows, column);
	pfree(raw);
	return valid;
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
take_column(Input *input, int nrows, ColumnValues *column)
{
	uint64 *items = palloc(nrows * sizeof(uint64));
	bool *nulls = palloc(nrows * sizeof(bool));
	int count = 0;

	if (!take_integers(input, items, nrows))
		return false;
	for (int i = 0; i < nrows; i++)
	{
		nulls[i] = items[i] != 0;
		count += items[i] == 0;
	}
	if (column->by_value ? !take_integers(input, items, count)
						 : !take_references(input, column->width, items, count))
		return false;

	for (int i = nrows - 1; i >= count; i--)
		items[i] = nulls[i] ? 0 : items[--count];
	column->values = (Datum *) items;
	column->nulls = nulls;
	return input->left == 0;
}

/* Reads values that are passed by reference.  Repetitions share their memory. */
static bool
take_references(Input *input, int width, uint64 *items, int count)
{
	uint64 *distinct;
	int ndistinct = 0;
	int seen = 0;

	if (!take_integers(input, items, count))
		return false;
	for (int i = 0; i < count; i++)
	{
		if (items[i] > (uint64) ndistinct)
			return false;
		ndistinct += items[i] == 0;
	}

	distinct = palloc(ndistinct * sizeof(uint64));
	if (!take_distinct(input, width, distinct, ndistinct))
		return false;
	for (int i = 0; i < count; i++)
		items[i] = items[i] == 0 ? distinct[seen++] : distinct[items[i] - 1];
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
	const uint8 *bytes;

	if (!take_copy(input, &header, sizeof(header)) || header.nplanes > sizeof(uint64) ||
		header.differences > 1)
		return false;
	bytes = (const uint8 *) take_bytes(input, (Size) header.nplanes * count);
	if (bytes == NULL)
		return false;

	memset(items, 0, count * sizeof(uint64));
	for (uint32 plane = 0; plane < header.nplanes; plane++, bytes += count)
	{
		for (int i = 0; i < count; i++)
			items[i] |= (uint64) bytes[i] << (8 * plane);
	}

	if (header.differences)
	{
		uint64 sum = header.first;

		for (int i = 0; i < count; i++)
		{
			sum += (items[i] >> 1) ^ (0 - (items[i] & 1));
			items[i] = header.base + header.step * sum;
		}
	}
	else if (header.base != 0 || header.step > 1)
	{
		for (int i = 0; i < count; i++)
			items[i] = header.base + header.step * items[i];
	}
	return true;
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
