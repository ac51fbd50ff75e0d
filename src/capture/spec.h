/*
 * spec.h
 *	  What must be logged of a table.
 */
#ifndef STREAMEXT_CAPTURE_SPEC_H
#define STREAMEXT_CAPTURE_SPEC_H

#include "access/htup_details.h"
#include "utils/relcache.h"

#include "catalog/streams.h"
#include "log/chunk.h"
#include "row/row_format.h"

/* What to log of one leaf table, for all streams on one source. */
typedef struct CaptureSpec
{
	int32 log_id;
	Oid source;
	Oid log;   /* invalid if no stream reads the table through this log */
	int needs; /* NEEDS_* of all those streams */
	int ncolumns;
	PackedColumn *columns; /* numbered as in the source */
	AttrNumber *attnums;   /* the same columns, numbered as in the leaf */
	AttrNumber last_attnum;
	uint64 generation; /* of the catalog when it was built; 0 if the table has changed since */
} CaptureSpec;

/* Room for the columns of one row. */
typedef struct RowSpace
{
	Datum values[MaxHeapAttributeNumber];
	bool nulls[MaxHeapAttributeNumber];
} RowSpace;

extern const CaptureSpec *capture_spec(Relation leaf, int32 log_id);
extern const CaptureSpec *capture_spec_in(Oid source, Relation leaf, int32 log_id);

/* Whether capture_spec() would return a spec of its cache unchanged. */
static inline bool
capture_spec_is_current(const CaptureSpec *spec)
{
	return spec->generation == catalog_generation_seen();
}

/* Whether a chunk holds just the columns of a spec. */
static inline bool
capture_fits_writer(const CaptureSpec *spec, const ChunkWriter *writer)
{
	if (writer->ncolumns != spec->ncolumns)
		return false;

	/* This runs for each row, and a comparison of a constant size is compiled inline. */
	for (int i = 0; i < spec->ncolumns; i++)
	{
		if (memcmp(&writer->columns[i], &spec->columns[i], sizeof(PackedColumn)) != 0)
			return false;
	}
	return true;
}

#endif
