/*
 * row_format.c
 *	  Packs rows into bytes and back.
 *
 * A row is a bitmap of its NULLs followed by its other values, detoasted.
 * Values passed by reference are aligned, relative to a buffer that itself
 * starts on a MAXALIGN boundary, so that unpacking copies nothing.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "fmgr.h"

#include "compat/compat.h"
#include "row/row_format.h"

static inline char *reserve(StringInfo buffer, int size);
static inline char *pack_by_value(char *position, Datum value, int length);
static pg_noinline void pack_by_reference(StringInfo buffer, const PackedColumn *column,
										  Datum value);
static void pack_varlena(StringInfo buffer, Datum value, bool may_shorten);
static void pack_aligned(StringInfo buffer, const void *data, int length);
static inline Datum unpack_by_value(const char *position, int length);

/* Describes how values of this column are packed. */
PackedColumn
packed_column(const FormData_pg_attribute *attr)
{
	PackedColumn column = {.type = attr->atttypid, .length = attr->attlen, .attnum = attr->attnum};

	if (attr->attbyval)
		column.storage = STORED_BY_VALUE;
	else if (attr->attlen > 0)
		column.storage = STORED_FIXED;
	else if (attr->attlen == -2)
		column.storage = STORED_CSTRING;
	else if (attr->attstorage == TYPSTORAGE_PLAIN)
		column.storage = STORED_VARLENA_LONG;
	else
		column.storage = STORED_VARLENA;
	return column;
}

/*
 * Appends a row to the buffer.  Room is reserved as if each value were a whole Datum, so that
 * values passed by value need no check, and can be stored by a move of one size.
 */
void
row_pack(StringInfo buffer, int ncolumns, const PackedColumn *columns, const Datum *values,
		 const bool *nulls)
{
	int bitmap = buffer->len;
	char *position = reserve(buffer, BITMAPLEN(ncolumns) + ncolumns * SIZEOF_DATUM);

	for (int i = 0; i < BITMAPLEN(ncolumns); i += sizeof(Datum))
		memset(position + i, 0, sizeof(Datum));
	position += BITMAPLEN(ncolumns);

	for (int i = 0; i < ncolumns; i++)
	{
		if (unlikely(nulls[i]))
			((uint8 *) buffer->data)[bitmap + i / BITS_PER_BYTE] |= 1 << (i % BITS_PER_BYTE);
		else if (columns[i].storage == STORED_BY_VALUE)
			position = pack_by_value(position, values[i], columns[i].length);
		else
		{
			buffer->len = (int) (position - buffer->data);
			pack_by_reference(buffer, &columns[i], values[i]);
			position = reserve(buffer, (ncolumns - i - 1) * SIZEOF_DATUM);
		}
	}
	buffer->len = (int) (position - buffer->data);
}

/* Reads the row at this position and returns the next.  The values point into the buffer. */
const char *
row_unpack(const char *position, int ncolumns, const PackedColumn *columns, Datum *values,
		   bool *nulls)
{
	const uint8 *bitmap = (const uint8 *) position;

	position += BITMAPLEN(ncolumns);
	for (int i = 0; i < ncolumns; i++)
	{
		nulls[i] = (bitmap[i / BITS_PER_BYTE] & (1 << (i % BITS_PER_BYTE))) != 0;
		if (nulls[i])
			values[i] = (Datum) 0;
		else if (columns[i].storage == STORED_BY_VALUE)
		{
			values[i] = unpack_by_value(position, columns[i].length);
			position += columns[i].length;
		}
		else if (columns[i].storage == STORED_FIXED)
		{
			position = (const char *) MAXALIGN(position);
			values[i] = PointerGetDatum(position);
			position += columns[i].length;
		}
		else if (columns[i].storage == STORED_CSTRING)
		{
			values[i] = CStringGetDatum(position);
			position += strlen(position) + 1;
		}
		else
		{
			/* Padding is zero, and a short header never is. */
			if (!VARATT_NOT_PAD_BYTE(position))
				position = (const char *) MAXALIGN(position);
			values[i] = PointerGetDatum(position);
			position += VARSIZE_ANY(position);
		}
	}
	return position;
}

/* Makes room for this many more bytes in a buffer, and returns its end. */
static inline char *
reserve(StringInfo buffer, int size)
{
	if (unlikely(buffer->maxlen - buffer->len <= size))
		enlargeStringInfo(buffer, size);
	return buffer->data + buffer->len;
}

/* Stores a value that is passed by value where a Datum fits, and returns the position after it. */
static inline char *
pack_by_value(char *position, Datum value, int length)
{
#ifdef WORDS_BIGENDIAN
	value <<= BITS_PER_BYTE * (SIZEOF_DATUM - length);
#endif
	memcpy(position, &value, sizeof(Datum));
	return position + length;
}

/* Appends a value that is passed by reference. */
static void
pack_by_reference(StringInfo buffer, const PackedColumn *column, Datum value)
{
	if (column->storage == STORED_FIXED)
		pack_aligned(buffer, DatumGetPointer(value), column->length);
	else if (column->storage == STORED_CSTRING)
		appendBinaryStringInfoNT(buffer, DatumGetCString(value),
								 (int) strlen(DatumGetCString(value)) + 1);
	else
		pack_varlena(buffer, value, column->storage == STORED_VARLENA);
}

/* Appends a variable-length value. */
static void
pack_varlena(StringInfo buffer, Datum value, bool may_shorten)
{
	struct varlena *original = (struct varlena *) DatumGetPointer(value);
	struct varlena *plain =
		may_shorten ? pg_detoast_datum_packed(original) : pg_detoast_datum(original);

	if (VARATT_IS_SHORT(plain))
		appendBinaryStringInfoNT(buffer, (char *) plain, VARSIZE_SHORT(plain));
	else if (may_shorten && VARATT_CAN_MAKE_SHORT(plain))
	{
		char header;

		SET_VARSIZE_SHORT(&header, VARATT_CONVERTED_SHORT_SIZE(plain));
		appendStringInfoCharMacro(buffer, header);
		appendBinaryStringInfoNT(buffer, VARDATA(plain), (int) (VARSIZE(plain) - VARHDRSZ));
	}
	else
		pack_aligned(buffer, plain, VARSIZE(plain));

	if (plain != original)
		pfree(plain);
}

/* Appends bytes at the next aligned position. */
static void
pack_aligned(StringInfo buffer, const void *data, int length)
{
	while (buffer->len != (int) MAXALIGN(buffer->len))
		appendStringInfoCharMacro(buffer, 0);
	appendBinaryStringInfoNT(buffer, data, length);
}

/* Reads a value that is passed by value. */
static inline Datum
unpack_by_value(const char *position, int length)
{
	int16 two;
	int32 four;
	Datum eight;

	switch (length)
	{
		case sizeof(char):
			return CharGetDatum(*position);
		case sizeof(int16):
			memcpy(&two, position, sizeof(two));
			return Int16GetDatum(two);
		case sizeof(int32):
			memcpy(&four, position, sizeof(four));
			return Int32GetDatum(four);
		default:
			memcpy(&eight, position, sizeof(eight));
			return eight;
	}
}
