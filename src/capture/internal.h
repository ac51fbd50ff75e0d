/*
 * internal.h
 *	  What the files of this folder share.
 */
#ifndef STREAMEXT_CAPTURE_INTERNAL_H
#define STREAMEXT_CAPTURE_INTERNAL_H

#include "utils/relcache.h"

#include "log/log.h"

/* What to log of one leaf table, for all streams on one source. */
typedef struct CaptureSpec
{
	int32 log_id;
	Oid log;   /* invalid if no stream reads the table through this log */
	int needs; /* NEEDS_* of all those streams */
	int ncolumns;
	PackedColumn *columns; /* numbered as in the source */
	AttrNumber *attnums;   /* the same columns, numbered as in the leaf */
	AttrNumber last_attnum;
} CaptureSpec;

/* spec.c */
extern const CaptureSpec *capture_spec(Relation leaf, int32 log_id);

/* buffer.c */
extern void capture_buffer_add(const CaptureSpec *spec, ChangeKind kind, CommandId command,
							   const ChunkRow *row, const ChunkRow *new_row);

/* trigger.c */
extern void capture_all_rows(Relation leaf, int32 log_id, ChangeKind kind);

#endif
