/*
 * batch.h
 *	  A compiled stream, and one run of it.
 */
#ifndef STREAMEXT_TERM_BATCH_H
#define STREAMEXT_TERM_BATCH_H

#include "datatype/timestamp.h"
#include "storage/itemptr.h"

#include "catalog/streams.h"
#include "plan/plan.h"
#include "row/delta.h"
#include "table/table.h"

/* A stream, compiled.  It is cached from batch to batch until something that it uses changes. */
typedef struct Runtime
{
	MemoryContext context;
	bool stale;
	Stream *stream;
	StreamPlan *plan;
	struct ExpiryPlan *expiry; /* NULL if it has no time column */
	Oid *logs;				   /* parallel to plan->sources */
	Oid *tables;			   /* the target, then the state tables by number */
	RowHints **hints;		   /* parallel to those */
	List *relations;		   /* OIDs of all that it depends on */
	List *tables_read;		   /* OIDs of those that terms scan, with their partitions */
	Bitmapset *keyed_sources;  /* collections that have all columns of their table's primary key */
	ItemPointerData progress_tid;

	/* term.c */
	MemoryContext term_context;
	List **terms; /* by block */
	int nterms;
	uint64 table_sizes;

	/* hinted_scan.c */
	List *hinted_indexes;
} Runtime;

/* What is taken from a source's table to give the rows that count; see rejects_withhold(). */
enum Withheld
{
	WITHHELD_FROM_NEW,
	WITHHELD_FROM_OLD,
	WITHHELD_KINDS
};

/* The rows that a stream's table has before a fill. */
typedef struct FormerRows
{
	int ncolumns;		  /* those after these have just been appended */
	bool is_found_by_key; /* the plan's key, if it has one, is one of theirs too */
} FormerRows;

/* One run of one stream. */
typedef struct Batch
{
	Runtime *runtime;
	bool filling;	/* the state is empty, and sources count with all their rows */
	bool careful;	/* evaluate nothing on rows that never existed */
	Delta **deltas; /* by collection */
	int64 next_serial;
	int64 rows_in;
	int64 rows_out;
	struct Expiry *expiry;
	TimestampTz due_at;				 /* see batch_due_by() */
	FormerRows former;				 /* if filling */
	Delta *withheld[WITHHELD_KINDS]; /* NULL if the table has just the rows that count */
} Batch;

#endif
