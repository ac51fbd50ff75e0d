/*
 * block.c
 *	  The stored form of a block.
 *
 * A BlockHeader and the PackedColumns are followed by the rows, and then by the children: their
 * fences as rows weighted by their totals, the fences' lengths, their IDs, and their earliest
 * times.
 *
 * Rows are stored by column, and everything is an array of integers: the weights, and for each
 * column its null flags and its values.  Such an array is a width in bytes, its least element, and
 * each element's distance from that in as many bytes.  Neighbours in an order are alike, so most
 * take a few bytes and many none.  For a column that is passed by reference, the integers are
 * offsets into bytes that follow them, and a value that repeats the one before it is not stored
 * again.  Those bytes are aligned, so that decoded rows can point into a copy of the block.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "fmgr.h"
#include "port/pg_bswap.h"
#include "utils/lsyscache.h"

#include "compat/compat.h"
#include "multiset/block.h"
#include "row/row_format.h"
#include "row/row_sorter.h"

#define BLOCK_FORMAT 1

/* Arrays of width zero take no room, so only this bounds what a damaged count can allocate. */
#define MAX_BLOCK_VALUES (1 << 20)

#ifdef WORDS_BIGENDIAN
#define LITTLE_ENDIAN_64(word) pg_bswap64(word)
#else
#define LITTLE_ENDIAN_64(word) (word)
#endif

typedef struct BlockHeader
{
	int32 vl_len_;
	uint8 format;
	uint8 is_loose;
	uint16 ncolumns;
	uint32 nrows;
	uint32 nchildren;
	int64 next_id;
} BlockHeader;

/* A position in a copy of a block, which is aligned and is followed by one spare word. */
typedef struct BlockReader
{
	const char *position;
	const char *end;
} BlockReader;

static void find_times(BlockLayout *layout);
static void write_rows(StringInfo out, const BlockLayout *layout, Run run);
static void write_column(StringInfo out, const PackedColumn *column, int position, Run run,
						 int64 *integers);
static int64 write_value(StringInfo bytes, const PackedColumn *column, Datum value);
static void write_children(StringInfo out, const BlockLayout *layout, List *children);
static void write_integers(StringInfo out, const int64 *integers, int count);
static void write_padding(StringInfo out);
static Run read_rows(BlockReader *reader, const BlockLayout *layout, int count);
static void read_column(BlockReader *reader, const PackedColumn *column, int position, Run run,
						int64 *integers);
static void check_value(const PackedColumn *column, const char *bytes, int64 length, int64 offset);
static List *read_children(BlockReader *reader, const BlockLayout *layout, int count);
static void read_integers(BlockReader *reader, int64 *integers, int count);
static const char *read_bytes(BlockReader *reader, uint64 length);
static void check_column(const PackedColumn *column);
pg_noreturn static void report_damage(const char *detail);

/* The layout of rows with these types. */
BlockLayout
block_layout(int ncolumns, const Oid *types)
{
	BlockLayout layout = {.ncolumns = ncolumns, .columns = palloc(ncolumns * sizeof(PackedColumn))};

	for (int i = 0; i < ncolumns; i++)
	{
		FormData_pg_attribute attr = {.atttypid = getBaseType(types[i])};

		get_typlenbyval(attr.atttypid, &attr.attlen, &attr.attbyval);
		if (attr.attlen == -1)
			attr.attstorage = get_typstorage(attr.atttypid);
		layout.columns[i] = packed_column(&attr);
	}
	find_times(&layout);
	return layout;
}

/* The bytes of a block, none of whose values is toasted. */
bytea *
block_encode(const BlockLayout *layout, const TreeBlock *block)
{
	BlockHeader header = {.format = BLOCK_FORMAT,
						  .is_loose = block->is_loose,
						  .ncolumns = layout->ncolumns,
						  .nrows = block->rows.count,
						  .nchildren = list_length(block->children),
						  .next_id = block->next_id};
	StringInfoData out;

	initStringInfo(&out);
	appendBinaryStringInfoNT(&out, (char *) &header, sizeof(header));
	appendBinaryStringInfoNT(&out, (char *) layout->columns,
							 layout->ncolumns * (int) sizeof(PackedColumn));
	write_rows(&out, layout, block->rows);
	write_children(&out, layout, block->children);
	SET_VARSIZE(out.data, out.len);
	return (bytea *) out.data;
}

/* Reads a block and its layout into the current memory context.  Damage raises an error. */
TreeBlock
block_decode(Datum value, BlockLayout *layout)
{
	struct varlena *stored = PG_DETOAST_DATUM_PACKED(value);
	Size size = VARHDRSZ + VARSIZE_ANY_EXHDR(stored);
	char *copy = palloc(size + sizeof(uint64));
	BlockReader reader = {.position = copy, .end = copy + size};
	const BlockHeader *header;
	TreeBlock block;

	memcpy(copy + VARHDRSZ, VARDATA_ANY(stored), size - VARHDRSZ);
	memset(copy + size, 0, sizeof(uint64));
	header = (const BlockHeader *) read_bytes(&reader, sizeof(BlockHeader));
	if (header->format != BLOCK_FORMAT)
		report_damage("Its format is unknown.");
	if (((uint64) header->nrows + header->nchildren) * (header->ncolumns + 1) > MAX_BLOCK_VALUES)
		report_damage("It has too many rows.");

	layout->ncolumns = header->ncolumns;
	layout->columns = (PackedColumn *) read_bytes(&reader, header->ncolumns * sizeof(PackedColumn));
	for (int i = 0; i < layout->ncolumns; i++)
		check_column(&layout->columns[i]);
	find_times(layout);

	block = (TreeBlock){.next_id = header->next_id, .is_loose = header->is_loose != 0};
	block.rows = read_rows(&reader, layout, (int) header->nrows);
	block.children = read_children(&reader, layout, (int) header->nchildren);
	if (reader.position != reader.end)
		report_damage("It goes on after its end.");
	return block;
}

/* The bytes of a value that is passed by reference, and is not toasted. */
Size
block_value_size(const PackedColumn *column, Datum value)
{
	if (column->storage == STORED_FIXED)
		return column->length;
	if (column->storage == STORED_CSTRING)
		return strlen(DatumGetCString(value)) + 1;
	return VARSIZE_ANY(DatumGetPointer(value));
}

/* Whether two pass-by-reference values are identical, so that a block stores only one. */
bool
block_value_repeats(const PackedColumn *column, Datum value, Datum previous)
{
	const char *a = DatumGetPointer(value);
	const char *b = DatumGetPointer(previous);

	if (a == b)
		return true;
	if (column->storage == STORED_FIXED)
		return memcmp(a, b, column->length) == 0;
	if (column->storage == STORED_CSTRING)
		return strcmp(a, b) == 0;
	return VARSIZE_ANY_EXHDR(a) == VARSIZE_ANY_EXHDR(b) &&
		   memcmp(VARDATA_ANY(a), VARDATA_ANY(b), VARSIZE_ANY_EXHDR(a)) == 0;
}

/* A value that is passed by value, as a signed integer. */
int64
block_value_integer(const PackedColumn *column, Datum value)
{
	int shift = ((int) sizeof(int64) - column->length) * BITS_PER_BYTE;

	return (int64) ((uint64) value << shift) >> shift;
}

/* Lists the columns of a layout by which rows can expire. */
static void
find_times(BlockLayout *layout)
{
	layout->ntimes = 0;
	layout->times = palloc(layout->ncolumns * sizeof(int));
	for (int i = 0; i < layout->ncolumns; i++)
	{
		Oid type = layout->columns[i].type;

		if (type == DATEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID)
			layout->times[layout->ntimes++] = i;
	}
}

/* Appends the weights and the columns of some rows. */
static void
write_rows(StringInfo out, const BlockLayout *layout, Run run)
{
	int64 *integers = palloc(run.count * sizeof(int64));

	if (run.count == 0)
		return;
	for (int i = 0; i < run.count; i++)
		integers[i] = run.rows[i].weight;
	write_integers(out, integers, run.count);
	for (int position = 0; position < layout->ncolumns; position++)
		write_column(out, &layout->columns[position], position, run, integers);
	pfree(integers);
}

/* Appends one column of some rows.  "integers" is room for one for each row. */
static void
write_column(StringInfo out, const PackedColumn *column, int position, Run run, int64 *integers)
{
	StringInfoData bytes = {0};
	int first = 0; /* the first row that has a value */
	const Datum *written = NULL;
	int64 last = 0;

	for (int i = 0; i < run.count; i++)
		integers[i] = run.rows[i].row.nulls[position];
	write_integers(out, integers, run.count);
	while (first < run.count && integers[first] != 0)
		first++;

	if (column->storage != STORED_BY_VALUE)
		initStringInfo(&bytes);
	else if (first < run.count)
		last = block_value_integer(column, run.rows[first].row.values[position]);

	/* A null repeats a neighbour's integer, so that it does not widen the array. */
	for (int i = 0; i < run.count; i++)
	{
		const Datum *value = &run.rows[i].row.values[position];
		bool isnull = run.rows[i].row.nulls[position];

		if (!isnull && column->storage == STORED_BY_VALUE)
			last = block_value_integer(column, *value);
		else if (!isnull && (written == NULL || !block_value_repeats(column, *value, *written)))
		{
			last = write_value(&bytes, column, *value);
			written = value;
		}
		integers[i] = last;
	}
	write_integers(out, integers, run.count);

	if (column->storage != STORED_BY_VALUE)
	{
		last = bytes.len;
		write_integers(out, &last, 1);
		write_padding(out);
		appendBinaryStringInfoNT(out, bytes.data, bytes.len);
		pfree(bytes.data);
	}
}

/* Appends a value to a column's bytes, and returns its offset. */
static int64
write_value(StringInfo bytes, const PackedColumn *column, Datum value)
{
	const char *data = DatumGetPointer(value);
	int size = (int) block_value_size(column, value);
	int offset = bytes->len;

	if (column->storage == STORED_VARLENA && VARATT_CAN_MAKE_SHORT(data))
	{
		char header;

		SET_VARSIZE_SHORT(&header, VARATT_CONVERTED_SHORT_SIZE(data));
		appendStringInfoCharMacro(bytes, header);
		appendBinaryStringInfoNT(bytes, VARDATA(data), size - VARHDRSZ);
	}
	else
	{
		if (column->length != -1 || !VARATT_IS_SHORT(data))
			write_padding(bytes);
		offset = bytes->len;
		appendBinaryStringInfoNT(bytes, data, size);
	}
	return offset;
}

/* Appends what a block knows of its children. */
static void
write_children(StringInfo out, const BlockLayout *layout, List *children)
{
	int count = list_length(children);
	Run fences = {.rows = palloc(count * sizeof(WeightedRow)), .count = count};
	int64 *integers = palloc(count * sizeof(int64));

	if (count == 0)
		return;
	for (int i = 0; i < count; i++)
	{
		const BlockChild *child = list_nth(children, i);

		fences.rows[i] = (WeightedRow){.row = child->fence, .weight = child->total};
		integers[i] = child->fence_keys;
	}
	write_rows(out, layout, fences);
	write_integers(out, integers, count);

	for (int i = 0; i < count; i++)
		integers[i] = ((const BlockChild *) list_nth(children, i))->id;
	write_integers(out, integers, count);
	for (int time = 0; time < layout->ntimes; time++)
	{
		for (int i = 0; i < count; i++)
			integers[i] = ((const BlockChild *) list_nth(children, i))->earliest[time];
		write_integers(out, integers, count);
	}
}

/*
 * Appends an array that is not empty.  Its first byte has the width in the low four bits, and in
 * the others the width of the least element.
 */
static void
write_integers(StringInfo out, const int64 *integers, int count)
{
	int64 least = integers[0];
	int64 greatest = integers[0];
	int width = 0;
	int least_width = 0;
	uint64 word;
	char *position;

	for (int i = 1; i < count; i++)
	{
		least = Min(least, integers[i]);
		greatest = Max(greatest, integers[i]);
	}
	for (word = (uint64) greatest - (uint64) least; word != 0; word >>= BITS_PER_BYTE)
		width++;
	for (word = (uint64) least; word != 0; word >>= BITS_PER_BYTE)
		least_width++;

	/* Each element is written as a whole word, of which the next overwrites the zeroes. */
	enlargeStringInfo(out, 1 + count * width + 2 * (int) sizeof(word));
	position = out->data + out->len;
	*position++ = (char) (least_width << 4 | width);
	word = LITTLE_ENDIAN_64((uint64) least);
	memcpy(position, &word, sizeof(word));
	position += least_width;
	if (width > 0)
	{
		for (int i = 0; i < count; i++, position += width)
		{
			word = LITTLE_ENDIAN_64((uint64) integers[i] - (uint64) least);
			memcpy(position, &word, sizeof(word));
		}
	}
	out->len = (int) (position - out->data);
}

/* Appends zeroes up to the next aligned position. */
static void
write_padding(StringInfo out)
{
	while (out->len != (int) MAXALIGN(out->len))
		appendStringInfoCharMacro(out, 0);
}

/* Reads what write_rows() wrote. */
static Run
read_rows(BlockReader *reader, const BlockLayout *layout, int count)
{
	Size ncolumns = layout->ncolumns;
	Run run = {.count = count};
	int64 *integers;
	Datum *values;
	bool *nulls;

	if (count == 0)
		return run;
	run.rows = palloc(count * (sizeof(WeightedRow) + ncolumns * (sizeof(Datum) + sizeof(bool))));
	values = (Datum *) (run.rows + count);
	nulls = (bool *) (values + count * ncolumns);
	integers = palloc(count * sizeof(int64));

	read_integers(reader, integers, count);
	for (int i = 0; i < count; i++)
		run.rows[i] =
			(WeightedRow){.row = {.values = values + i * ncolumns, .nulls = nulls + i * ncolumns},
						  .weight = integers[i]};
	for (int position = 0; position < layout->ncolumns; position++)
		read_column(reader, &layout->columns[position], position, run, integers);
	pfree(integers);
	return run;
}

/* Reads one column into some rows.  "integers" is room for one for each row. */
static void
read_column(BlockReader *reader, const PackedColumn *column, int position, Run run, int64 *integers)
{
	const char *bytes;
	int64 length;

	read_integers(reader, integers, run.count);
	for (int i = 0; i < run.count; i++)
		run.rows[i].row.nulls[position] = integers[i] != 0;
	read_integers(reader, integers, run.count);
	if (column->storage == STORED_BY_VALUE)
	{
		for (int i = 0; i < run.count; i++)
			run.rows[i].row.values[position] = (Datum) integers[i];
		return;
	}

	read_integers(reader, &length, 1);
	(void) read_bytes(reader, MAXALIGN(reader->position) - (uintptr_t) reader->position);
	bytes = read_bytes(reader, (uint64) length);
	for (int i = 0; i < run.count; i++)
	{
		Row row = run.rows[i].row;

		row.values[position] = (Datum) 0;
		if (row.nulls[position])
			continue;
		check_value(column, bytes, length, integers[i]);
		row.values[position] = PointerGetDatum(bytes + integers[i]);
	}
}

/* Raises an error unless a whole, untoasted and aligned value is at an offset in some bytes. */
static void
check_value(const PackedColumn *column, const char *bytes, int64 length, int64 offset)
{
	bool is_aligned = offset % MAXIMUM_ALIGNOF == 0;
	const char *data;
	int64 room;
	bool fits;

	if (offset < 0 || offset >= length)
		report_damage("A value is outside it.");
	data = bytes + offset;
	room = length - offset;
	if (column->storage == STORED_FIXED)
		fits = is_aligned && column->length <= room;
	else if (column->storage == STORED_CSTRING)
		fits = memchr(data, '\0', room) != NULL;
	else if (VARATT_IS_1B(data))
		fits = column->storage == STORED_VARLENA && !VARATT_IS_1B_E(data) &&
			   (int64) VARSIZE_1B(data) <= room;
	else
		fits = is_aligned && room >= VARHDRSZ && VARATT_IS_4B_U(data) &&
			   (int64) VARSIZE(data) >= VARHDRSZ && (int64) VARSIZE(data) <= room;
	if (!fits)
		report_damage("A value is malformed.");
}

/* Reads what write_children() wrote. */
static List *
read_children(BlockReader *reader, const BlockLayout *layout, int count)
{
	Run fences = read_rows(reader, layout, count);
	List *list = NIL;
	BlockChild *children;
	int64 *integers;
	int64 *earliest;

	if (count == 0)
		return NIL;
	children = palloc(count * sizeof(BlockChild));
	earliest = palloc((Size) count * layout->ntimes * sizeof(int64));
	integers = palloc(count * sizeof(int64));

	read_integers(reader, integers, count);
	for (int i = 0; i < count; i++)
	{
		if (integers[i] < 0 || integers[i] > PG_INT16_MAX)
			report_damage("A fence is malformed.");
		children[i] = (BlockChild){.total = fences.rows[i].weight,
								   .fence = fences.rows[i].row,
								   .fence_keys = (int) integers[i],
								   .earliest = earliest + (Size) i * layout->ntimes};
		list = lappend(list, &children[i]);
	}
	read_integers(reader, integers, count);
	for (int i = 0; i < count; i++)
		children[i].id = integers[i];
	for (int time = 0; time < layout->ntimes; time++)
	{
		read_integers(reader, integers, count);
		for (int i = 0; i < count; i++)
			children[i].earliest[time] = integers[i];
	}
	return list;
}

/* Reads what write_integers() wrote. */
static void
read_integers(BlockReader *reader, int64 *integers, int count)
{
	uint8 widths = *(const uint8 *) read_bytes(reader, 1);
	int width = widths & 0x0F;
	int least_width = widths >> 4;
	const char *position;
	uint64 least = 0;
	uint64 mask;

	if (width > (int) sizeof(uint64) || least_width > (int) sizeof(uint64))
		report_damage("An array is too wide.");
	memcpy(&least, read_bytes(reader, least_width), least_width);
	least = LITTLE_ENDIAN_64(least);
	position = read_bytes(reader, (uint64) count * width);
	mask = width == 0 ? 0 : PG_UINT64_MAX >> (sizeof(uint64) - width) * BITS_PER_BYTE;
	for (int i = 0; i < count; i++, position += width)
	{
		uint64 word;

		memcpy(&word, position, sizeof(word));
		integers[i] = (int64) (least + (LITTLE_ENDIAN_64(word) & mask));
	}
}

/* Steps over some bytes, and returns the first. */
static const char *
read_bytes(BlockReader *reader, uint64 length)
{
	const char *start = reader->position;

	if (length > (uint64) (reader->end - start))
		report_damage("It ends too early.");
	reader->position += length;
	return start;
}

/* Raises an error unless a column's length suits the way in which it is stored. */
static void
check_column(const PackedColumn *column)
{
	bool is_valid = false;

	if (column->storage == STORED_BY_VALUE)
		is_valid = column->length > 0 && column->length <= (int) sizeof(Datum);
	else if (column->storage == STORED_FIXED)
		is_valid = column->length > 0;
	else if (column->storage == STORED_VARLENA || column->storage == STORED_VARLENA_LONG)
		is_valid = column->length == -1;
	else if (column->storage == STORED_CSTRING)
		is_valid = column->length == -2;
	if (!is_valid)
		report_damage("A column is malformed.");
}

/* Raises the error for bytes that block_encode() cannot have written. */
static void
report_damage(const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("a block of a stream's state is damaged"), errdetail_internal("%s", detail),
			errhint("REFRESH STREAM builds the state again."));
}
