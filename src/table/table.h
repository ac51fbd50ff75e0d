/*
 * table.h
 *	  Finds and writes rows of a state table, a target, or a target's partition.
 *
 * A table that is open sees what was written before it was opened, and nothing
 * since.  So while it is open, no row may be changed twice.
 */
#ifndef STREAMEXT_TABLE_TABLE_H
#define STREAMEXT_TABLE_TABLE_H

#include "access/genam.h"
#include "access/relscan.h"
#include "commands/trigger.h"
#include "nodes/execnodes.h"

#include "plan/state.h"
#include "row/row_key.h"

#define MAX_BUFFERED_ROWS 256

/* Which values of an index key a search yields. */
typedef enum KeyRange
{
	RANGE_ALL,
	RANGE_NOT_NULL,
	RANGE_BEYOND, /* those after a row's, in the search's direction */
	RANGE_FROM	  /* a row's own value, and those after it */
} KeyRange;

/* Where recently updated rows were last seen. */
typedef struct RowHints RowHints;

typedef struct KeyedTable
{
	Row found; /* by the last successful search */
	ItemPointerData found_tid;
	RowKey *key; /* of the locator */

	/* May be set in the root: is given each written row, and then the found one must be the old. */
	struct RowSink *observer;

	/* private to table/ */
	Relation rel;
	EState *estate;
	ResultRelInfo *info;
	const Locator *locator;
	bool is_heap;

	/* search.c */
	RowHints *hints;
	bool is_due_for_hints;
	BlockNumber nblocks;
	Buffer page;	 /* of the heap, where the last search led */
	bool makes_room; /* the search is for a row to update */
	TupleTableSlot *found_slot;
	Relation index;
	IndexScanDesc index_scan;
	TableScanDesc table_scan;
	ScanKey scan_keys; /* by index key, then by strategy; made on need */
	RowKey **hashers;  /* for each index key that is a hash */
	ScanDirection direction;
	int64 searches;			/* by key, through the index */
	int64 searches_to_scan; /* at which a directory is next considered */
	struct Directory *directory;
	bool in_directory;	   /* the present search is */
	bool finds_nothing;	   /* the present search is known to */
	struct IndexEnd *end;  /* of the index; NULL until enough searches have been made */
	Size directory_memory; /* of a root: how much its partitions and itself have taken */

	/* write.c */
	struct KeyedTable *root; /* whose statement triggers fire: itself, or the partitioned table */
	TupleTableSlot *slots[MAX_BUFFERED_ROWS + 1]; /* the last is for updates */
	TupleDesc slot_desc; /* not reference-counted, which makes slots cheap */
	int nbuffered;
	Size buffered_bytes;
	struct BulkInsertStateData *bulk; /* lets a column store write whole groups */
	bool has_triggers;
	bool knows_if_watched;
	bool is_watched; /* someone could tell an update from a delete and an insert */
	bool in_query;	 /* AFTER triggers are being queued */
	bool began[CMD_DELETE + 1];
	TransitionCaptureState *transitions[CMD_DELETE + 1];
	EPQState epq;
} KeyedTable;

/* write.c */
extern KeyedTable *keyed_open(Oid relid, const Locator *locator, RowHints *hints, KeyedTable *root);
extern void keyed_close(KeyedTable *table);
extern void keyed_insert(KeyedTable *table, Row row);
extern void keyed_update(KeyedTable *table, ItemPointer tid, Row row);
extern void keyed_replace_found(KeyedTable *table, Row row);
extern void keyed_delete(KeyedTable *table, ItemPointer tid);
extern bool keyed_has_unique_index(const KeyedTable *table);

/* row_hints.c */
extern RowHints *row_hints_create(bool wants_all);
extern void row_hints_copy(RowHints *hints, const RowHints *source);
extern bool row_hints_can_cover(Relation rel);
extern void row_hints_remember(RowHints *hints, uint32 hash, ItemPointer tid);
extern ItemPointer row_hints_recall(const RowHints *hints, uint32 hash);
extern bool row_hints_note_miss(RowHints *hints, BlockNumber pages);

/* search.c */
extern bool keyed_find(KeyedTable *table, Row row, const RowKey *match);
extern bool keyed_find_unread(KeyedTable *table, Row row);
extern void keyed_search(KeyedTable *table, Row row);
extern void keyed_search_range(KeyedTable *table, Row row, int nequal, KeyRange range,
							   ScanDirection direction);
extern void keyed_search_all(KeyedTable *table);
extern bool keyed_next(KeyedTable *table);
extern bool keyed_next_match(KeyedTable *table, Row row, const RowKey *match);
extern void keyed_end_search(KeyedTable *table);

#endif
