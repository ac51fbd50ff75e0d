/*
 * widen.c
 *	  Gives the records of rejected events the columns that a stream has come to read.
 *
 * A partial REFRESH leaves out the source's rows that equal a record.  So a record takes its
 * further values from a row that agrees with it in the former columns.  Of several such rows, any
 * may stand for the event, as it could before.  A record whose row is gone keeps its NULLs.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "engine/reject/rejects.h"
#include "plan/rejects.h"
#include "plan/stages/events.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "table/scan.h"
#include "table/table.h"

/* A stored record that no row of the source has matched yet */
typedef struct NarrowRecord
{
	struct NarrowRecord *next;
	ItemPointerData tid;
	Row row;
} NarrowRecord;

typedef struct RecordWidener
{
	RowSink sink;
	KeyedTable *table;
	int ncolumns;	 /* of the source's table */
	RowMap *records; /* lists of NarrowRecords, by the former columns */
} RecordWidener;

static void read_records(RecordWidener *widener, TupleDesc desc);
static void widen_record(RowSink *sink, Row row, int64 weight);

/*
 * Completes the rejected inserts of a stream whose state has been carried over from a former plan.
 * The source's writers must be locked out.
 */
void
rejects_widen(const Stream *stream, const StreamPlan *former_plan, const StreamPlan *plan)
{
	RecordWidener widener = {.sink.put = widen_record};
	const Source *source;
	Bitmapset *former;
	Bitmapset *columns;
	List *key = NIL;
	Oid relid;

	if (plan->rejects == NULL)
		return;
	source = linitial(plan->sources);
	former = source_table_columns(linitial(former_plan->sources));
	columns = source_table_columns(source);
	relid = rejects_table(stream);
	if (source->mode == SOURCE_UPDATES || source->mode == SOURCE_DELETES ||
		bms_is_subset(columns, former) || !OidIsValid(relid))
		return;

	former = bms_intersect(former, columns);
	for (int attnum = -1; (attnum = bms_next_member(former, attnum)) >= 0;)
		key = lappend_int(key, bms_member_index(columns, attnum) + 1);
	widener.ncolumns = bms_num_members(columns);
	widener.records = row_map_create(plan->rejects->desc, widener.ncolumns,
									 row_key_create(plan->rejects->desc, key, MATCH_IMAGE),
									 sizeof(NarrowRecord *));

	PushActiveSnapshot(GetLatestSnapshot());
	widener.table = keyed_open(relid, &plan->rejects->locator, NULL, NULL);
	read_records(&widener, plan->rejects->desc);
	if (widener.records->first != NULL)
		scan_table(source->facts.relid, columns, &widener.sink, 1);
	keyed_close(widener.table);
	PopActiveSnapshot();
	row_map_destroy(widener.records);
	CommandCounterIncrement();
}

/* Enters all records of a RecordWidener's table in its map. */
static void
read_records(RecordWidener *widener, TupleDesc desc)
{
	KeyedTable *table = widener->table;

	keyed_search_all(table);
	while (keyed_next(table))
	{
		NarrowRecord **first =
			(NarrowRecord **) row_map_enter(widener->records, table->found)->extra;
		MemoryContext previous = MemoryContextSwitchTo(widener->records->context);
		NarrowRecord *record = palloc(sizeof(NarrowRecord));

		*record = (NarrowRecord){.next = *first,
								 .tid = table->found_tid,
								 .row = row_copy(desc, desc->natts, table->found)};
		*first = record;
		MemoryContextSwitchTo(previous);
	}
	keyed_end_search(table);
}

/* A RowSink for single source rows, which gives each one's values to a record that it matches. */
static void
widen_record(RowSink *sink, Row row, int64 weight)
{
	RecordWidener *widener = (RecordWidener *) sink;
	RowMapEntry *entry =
		row_map_find(widener->records, row, row_key_hash(widener->records->key, row));
	NarrowRecord **first = entry != NULL ? (NarrowRecord **) entry->extra : NULL;
	NarrowRecord *record = first != NULL ? *first : NULL;

	if (record == NULL)
		return;
	memcpy(record->row.values, row.values, widener->ncolumns * sizeof(Datum));
	memcpy(record->row.nulls, row.nulls, widener->ncolumns * sizeof(bool));
	keyed_update(widener->table, &record->tid, record->row);
	*first = record->next;
}
