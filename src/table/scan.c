/*
 * scan.c
 *	  Reads whole tables.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "compat/compat.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "table/scan.h"
#include "util/broken.h"

static void scan_leaf(Relation rel, Oid parent, Bitmapset *attnums, RowSink *sink, int64 weight);

/* Sends these columns of all rows that the active snapshot sees in a locked table to a sink. */
void
scan_table(Oid relid, Bitmapset *attnums, RowSink *sink, int64 weight)
{
	ListCell *cell;

	foreach(cell, find_all_inheritors(relid, AccessShareLock, NULL))
	{
		Relation rel = table_open(lfirst_oid(cell), AccessShareLock);

		if (rel->rd_rel->relkind != RELKIND_PARTITIONED_TABLE)
			scan_leaf(rel, relid, attnums, sink, weight);
		table_close(rel, NoLock);
	}
}

/* Reports the stream as broken unless one of its tables has columns of exactly these types. */
void
check_table_columns(Oid relid, TupleDesc expected)
{
	Relation rel = table_open(relid, AccessShareLock);
	TupleDesc actual = RelationGetDescr(rel);
	bool matches = actual->natts == expected->natts;

	for (int i = 0; matches && i < actual->natts; i++)
		matches = TupleDescAttr(actual, i)->atttypid == TupleDescAttr(expected, i)->atttypid;
	if (!matches)
		report_broken(psprintf("the columns of \"%s\" do not match the stream's query",
							   RelationGetRelationName(rel)));
	table_close(rel, NoLock);
}

/* Sends the rows of one table or partition to a sink.  The attnums are those of its parent. */
static void
scan_leaf(Relation rel, Oid parent, Bitmapset *attnums, RowSink *sink, int64 weight)
{
	int ncolumns = bms_num_members(attnums);
	AttrNumber *own = palloc(ncolumns * sizeof(AttrNumber));
	Row row = row_create(ncolumns);
	TupleTableSlot *slot = table_slot_create(rel, NULL);
	TableScanDesc scan = table_beginscan(rel, GetActiveSnapshot(), 0, NULL);
	MemoryContext scratch = scratch_create();
	int attnum = -1;

	for (int i = 0; i < ncolumns; i++)
	{
		attnum = bms_next_member(attnums, attnum);
		own[i] = get_attnum(RelationGetRelid(rel), get_attname(parent, (AttrNumber) attnum, false));
	}

	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		MemoryContext previous = MemoryContextSwitchTo(scratch);

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < ncolumns; i++)
			row.values[i] = slot_getattr(slot, own[i], &row.nulls[i]);
		sink->put(sink, row, weight);
		MemoryContextSwitchTo(previous);
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
}
