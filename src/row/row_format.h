/*
 * row_format.h
 *	  The packed form of a row, in the change log and in the engine's deltas.
 */
#ifndef STREAMEXT_ROW_ROW_FORMAT_H
#define STREAMEXT_ROW_ROW_FORMAT_H

#include "catalog/pg_attribute.h"
#include "lib/stringinfo.h"

typedef enum ColumnStorage
{
	STORED_BY_VALUE,	 /* "length" bytes, unaligned */
	STORED_FIXED,		 /* "length" bytes, aligned */
	STORED_VARLENA,		 /* with a short header where that fits */
	STORED_VARLENA_LONG, /* of a type that cannot read short headers */
	STORED_CSTRING
} ColumnStorage;

/* Enough about a column to step over its values.  Part of the stored format of a chunk. */
typedef struct PackedColumn
{
	Oid type;
	int16 length;
	uint16 attnum : 12;
	uint16 storage : 4;
} PackedColumn;

extern PackedColumn packed_column(const FormData_pg_attribute *attr);
extern void row_pack(StringInfo buffer, int ncolumns, const PackedColumn *columns,
					 const Datum *values, const bool *nulls);
extern const char *row_unpack(const char *position, int ncolumns, const PackedColumn *columns,
							  Datum *values, bool *nulls);

#endif
