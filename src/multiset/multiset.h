/*
 * multiset.h
 *	  An ordered multiset of rows, packed into the tuples of a state table.  README.md explains it.
 *
 * Additions and retractions are collected, and take effect at the next flush.  By then no row may
 * have been retracted more often than it was added.  Cursors see the multiset as of the last flush,
 * and must seek again after one.
 */
#ifndef STREAMEXT_MULTISET_MULTISET_H
#define STREAMEXT_MULTISET_MULTISET_H

#include "plan/state.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "row/row_order.h"
#include "row/row_sorter.h"
#include "table/table.h"

typedef struct Multiset Multiset;

/* A place between two rows of a multiset, or at one of its ends. */
typedef struct MultisetCursor
{
	/* The row that it last moved over, which lasts until it moves again, and its copies */
	Row row;
	int64 count;

	/* private to cursor.c */
	Multiset *set;
	MemoryContext memory;
	uint64 version; /* of the multiset when the path was read */
	List *path;		/* CursorLevels from the root down, and spare ones */
	int depth;		/* how many of them are in use */
	Run leaf;		/* the rows that the last of those has */
	int position;	/* in the leaf, of the row that follows the cursor */
} MultisetCursor;

/* Which rows multiset_expire() removes. */
typedef struct MultisetExpiry
{
	int column; /* a date or timestamp; a row in which it is null stays */

	/* Whether a time is too old.  So must every earlier one be. */
	bool (*has_expired)(struct MultisetExpiry *self, Datum time);

	/* Whether a row stays although it is too old, which must depend only on the row; or NULL. */
	bool (*keeps)(struct MultisetExpiry *self, Row row);
} MultisetExpiry;

/* A test of a row that reads only the column of the order's first key. */
typedef bool (*MultisetTest)(Row row, void *arg);

/* multiset.c */
extern Multiset *multiset_open(Oid relid, const StateTable *table, RowHints *hints);
extern void multiset_close(Multiset *set);
extern const RowOrder *multiset_order(const Multiset *set);
extern RowSink *multiset_sink(Multiset *set);
extern void multiset_add(Multiset *set, Row row, int64 weight);
extern void multiset_remove_range(MultisetCursor *cursor, Row key, int nkeys);
extern void multiset_flush(Multiset *set);
extern void multiset_apply_run(Multiset *set, Run run);
extern bool multiset_earliest(Multiset *set, int column, Datum *time);
extern void multiset_expire(Multiset *set, MultisetExpiry *expiry);

/* cursor.c.  "key" is a row of which only the columns of the order's first "nkeys" are read. */
extern MultisetCursor *multiset_cursor(Multiset *set);
extern void multiset_seek_before(MultisetCursor *cursor, Row key, int nkeys);
extern void multiset_seek_after(MultisetCursor *cursor, Row key, int nkeys);
extern void multiset_seek_first(MultisetCursor *cursor, MultisetTest test, void *arg);
extern void multiset_seek_rank(MultisetCursor *cursor, int64 rank);
extern bool multiset_is_empty(MultisetCursor *cursor);
extern int64 multiset_rank(const MultisetCursor *cursor);
extern bool multiset_next(MultisetCursor *cursor);
extern bool multiset_previous(MultisetCursor *cursor);
extern bool multiset_next_within(MultisetCursor *cursor, Row key, int nkeys);
extern bool multiset_previous_within(MultisetCursor *cursor, Row key, int nkeys);
extern int64 multiset_count(MultisetCursor *cursor, Row row);

/* block_table.c */
extern TupleDesc multiset_table_columns(TupleDesc rows);
extern List *multiset_table_options(void);
extern void multiset_table_distrust_order(Oid relid);
extern void multiset_scan_table(Oid relid, TupleDesc rows, RowSink *sink);

#endif
