/*
 * kept_table.h
 *	  The table in which a stream with "keep_changes" keeps its numbered batches.
 */
#ifndef STREAMEXT_ENGINE_CHANGES_KEPT_TABLE_H
#define STREAMEXT_ENGINE_CHANGES_KEPT_TABLE_H

#include "access/genam.h"
#include "datatype/timestamp.h"
#include "executor/tuptable.h"

/* One row of the table: a part of a batch, or the marker that stands for a batch that is gone. */
typedef struct KeptPart
{
	int64 batch;
	int32 part;
	TimestampTz stamp; /* when it was written */
	int64 origin;	   /* see kept_table_origin() */
	bool is_marker;
	Datum chunk; /* still toasted; a marker has none */
} KeptPart;

/* A scan in the order of (batch, part), or the reverse. */
typedef struct KeptScan
{
	KeptPart found; /* lasts until the next step */

	/* private to kept_table.c */
	Relation index;
	IndexScanDesc scan;
	TupleTableSlot *slot;
} KeptScan;

extern Relation kept_table_open(int32 stream_id, LOCKMODE lockmode);
extern void kept_table_create(int32 stream_id, Oid target, int64 first_batch);
extern void kept_table_insert(Relation rel, const KeptPart *part);
extern bool kept_table_end(Relation rel, Snapshot snapshot, ScanDirection direction,
						   KeptPart *part);
extern int64 kept_table_origin(Relation rel);
extern KeptScan *kept_scan_begin(Relation rel, Snapshot snapshot, int64 from_batch);
extern bool kept_scan_next(KeptScan *scan);
extern void kept_scan_delete(KeptScan *scan);
extern void kept_scan_end(KeptScan *scan);

#endif
