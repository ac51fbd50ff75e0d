/*
 * format.h
 *	  The bytes of a group: its directory record, and one frame for each column.
 *
 * docs/mars3-format.md describes the layout.  Of the server, this code uses only memory
 * allocation, so that it can be fuzzed on its own.
 */
#ifndef STREAMEXT_MARS3_FORMAT_H
#define STREAMEXT_MARS3_FORMAT_H

#include "lib/stringinfo.h"

#include "mars3/compat_varlena.h"

/* Format 1 lacks the codings of decimals, and is otherwise the same. */
#define MARS3_FORMAT 2
#define OLDEST_MARS3_FORMAT 1

#define MAX_GROUP_ROWS 8192
#define MAX_FRAME_BYTES ((uint32) 16 * 1024 * 1024)
#define MAX_BODY_BYTES ((uint32) 32 * 1024 * 1024)
#define MAX_BOUND_BYTES 64

/* How a directory record begins.  Summaries follow. */
typedef struct GroupHeader
{
	uint64 identity;   /* random; tells apart groups of one number, as after TRUNCATE */
	uint32 heap_bytes; /* what the rows would take in a heap */
	uint32 body_bytes;
	uint16 nrows;
	uint16 ncolumns;
	uint16 nsummaries;
	uint8 level; /* how long a sorted run the group is part of */
	uint8 unused;
} GroupHeader;

/* How the summary of a column begins.  The bytes of its least and greatest value follow. */
typedef struct SummaryHeader
{
	Oid type; /* by whose order; InvalidOid if there are no bounds */
	int16 attnum;
	uint16 nnulls;
	uint16 lengths[2];
} SummaryHeader;

typedef struct Summary
{
	SummaryHeader header;
	const char *bounds[2];
} Summary;

/* How a frame holds the values that are not null. */
typedef enum FrameCoding
{
	CODING_DICTIONARY, /* of values that are passed by reference */
	CODING_INTEGERS,   /* the Datums of those that are passed by value */
	CODING_DOUBLES,	   /* a scale, and decimals that stand for doubles */
	CODING_NUMERICS	   /* the same for numerics */
} FrameCoding;

/* How a frame begins.  The rest may be compressed. */
typedef struct FrameHeader
{
	uint32 raw_bytes;
	int16 width; /* the type's length, or -1 */
	uint8 coding;
	uint8 compressed;
} FrameHeader;

/* How a sequence of integers begins.  Each is base + step * u; the bytes of u follow in planes. */
typedef struct IntegersHeader
{
	uint64 base;
	uint64 step;
	uint64 first; /* with differences, what the first is taken from */
	uint32 nplanes;
	uint32 differences; /* whether the planes hold zigzag-coded differences of u */
} IntegersHeader;

/* A column's values.  Those of variable length are neither compressed nor external. */
typedef struct ColumnValues
{
	int16 width;
	bool by_value;
	Datum *values;
	bool *nulls;

	/* Set by decoding. */
	bool has_nulls;
	Datum *decimals;   /* NULL unless numerics were stored so */
	int scale;		   /* of those */
	uint64 numeric[2]; /* column_value()'s last result */
} ColumnValues;

/* encode.c */
extern bool frame_encode(StringInfo out, const ColumnValues *column, int nrows, int level);

/* decode.c.  These return false if the bytes are not well-formed. */
extern bool directory_decode(const char *data, Size size, GroupHeader *header);
extern bool directory_summary(const char *data, int attnum, Summary *summary);
extern bool frame_ends_are_valid(const GroupHeader *header, const uint32 *ends);
extern bool frame_decode(const char *data, Size size, int nrows, ColumnValues *column);
extern bool frame_decode_to_decimals(const char *data, Size size, int nrows, ColumnValues *column);
extern void column_make_numerics(ColumnValues *column, int nrows);
extern Datum column_value(ColumnValues *column, int row);

#endif
