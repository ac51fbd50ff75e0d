/*
 * kept_table.c
 *	  The table in which a stream with "keep_changes" keeps its numbered batches.
 *
 * A batch is one or more rows, each with a chunk of its changes.  The first row of the table is
 * a marker, which has no chunk and stands for the last batch that is not kept.  So a client can
 * resume from a number exactly if some row has it.  README.md explains the design.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/heaptoast.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/fmgroids.h"
#include "utils/timestamp.h"

#include "catalog/ddl.h"
#include "catalog/names.h"
#include "compat/compat.h"
#include "engine/changes/kept_table.h"
#include "util/relation.h"

enum KeptColumn
{
	KEPT_BATCH,
	KEPT_PART,
	KEPT_STAMP,
	KEPT_ORIGIN,
	KEPT_CHUNK,
	KEPT_NATTS
};

static bool step_scan(KeptScan *scan, ScanDirection direction);
static Relation open_kept_index(Relation rel);
static bool is_kept_index(Relation index);

/* Opens a stream's table of kept changes.  Returns NULL if it has none. */
Relation
kept_table_open(int32 stream_id, LOCKMODE lockmode)
{
	/* The table may be replaced while we wait for its lock. */
	for (;;)
	{
		Oid relid = internal_relid(kept_table_name(stream_id));
		Relation rel;

		if (!OidIsValid(relid))
			return NULL;
		rel = try_table_open(relid, lockmode);
		if (rel != NULL)
			return rel;
	}
}

/*
 * Gives a locked stream a table of kept changes, in place of any that it has, with only the marker
 * of a batch.  As with a change log, vacuum never truncates it and TOAST does not compress it.
 */
void
kept_table_create(int32 stream_id, Oid target, int64 first_batch)
{
	ColumnDef *chunk = makeColumnDef("chunk", internal_type("chunk"), -1, InvalidOid);
	List *columns = list_make5(makeColumnDef("batch", INT8OID, -1, InvalidOid),
							   makeColumnDef("part", INT4OID, -1, InvalidOid),
							   makeColumnDef("stamp", TIMESTAMPTZOID, -1, InvalidOid),
							   makeColumnDef("origin", INT8OID, -1, InvalidOid), chunk);
	List *options = list_make3(
		makeDefElemExtended("toast", "vacuum_truncate", (Node *) makeString("false"),
							DEFELEM_UNSPEC, -1),
		makeDefElem("vacuum_truncate", (Node *) makeString("false"), -1),
		makeDefElem("toast_tuple_target", (Node *) makeInteger(TOAST_TUPLE_TARGET_MAIN), -1));
	const char *name = kept_table_name(stream_id);
	Oid relid = internal_relid(name);
	Relation rel;

	if (OidIsValid(relid))
		ddl_drop(RelationRelationId, relid);
	chunk->storage = TYPSTORAGE_EXTERNAL;
	relid = ddl_create_internal(name, RELKIND_RELATION, columns, options, relation_owner(target));
	ddl_create_index(relid, NULL, "btree",
					 list_make2(ddl_index_column(relid, KEPT_BATCH + 1),
								ddl_index_column(relid, KEPT_PART + 1)));
	ddl_depend(RelationRelationId, relid, target, DEPENDENCY_INTERNAL);

	rel = table_open(relid, RowExclusiveLock);
	kept_table_insert(rel, &(KeptPart){.batch = first_batch,
									   .stamp = GetCurrentTimestamp(),
									   .origin = kept_table_origin(rel),
									   .is_marker = true});
	table_close(rel, NoLock);
	ForceSyncCommit();
	CommandCounterIncrement();
}

/* Adds a row to a table of kept changes. */
void
kept_table_insert(Relation rel, const KeptPart *part)
{
	Datum values[KEPT_NATTS] = {[KEPT_BATCH] = Int64GetDatum(part->batch),
								[KEPT_PART] = Int32GetDatum(part->part),
								[KEPT_STAMP] = TimestampTzGetDatum(part->stamp),
								[KEPT_ORIGIN] = Int64GetDatum(part->origin),
								[KEPT_CHUNK] = part->chunk};
	bool nulls[KEPT_NATTS] = {[KEPT_CHUNK] = part->is_marker};
	IndexInfo index_info = {.type = T_IndexInfo, .ii_Context = CurrentMemoryContext};
	HeapTuple tuple = heap_form_tuple(RelationGetDescr(rel), values, nulls);
	ListCell *cell;

	simple_heap_insert(rel, tuple);
	foreach(cell, RelationGetIndexList(rel))
	{
		Relation index = index_open(lfirst_oid(cell), RowExclusiveLock);

		/* Its keys are the table's first columns. */
		if (index->rd_index->indisready && is_kept_index(index))
			index_insert(index, values, nulls, &tuple->t_self, rel, UNIQUE_CHECK_NO, false,
						 &index_info);
		index_close(index, NoLock);
	}
	heap_freetuple(tuple);
}

/*
 * Finds the row that a scan in this direction would start with, without its chunk.  Returns false
 * if the snapshot sees none, because it is older than the table.
 */
bool
kept_table_end(Relation rel, Snapshot snapshot, ScanDirection direction, KeptPart *part)
{
	KeptScan *scan = kept_scan_begin(rel, snapshot, PG_INT64_MIN);
	bool found = step_scan(scan, direction);

	*part = scan->found;
	part->chunk = (Datum) 0;
	kept_scan_end(scan);
	return found;
}

/*
 * Identifies the line of history in which a table is written now.  A restore, a copy of the
 * database, a promotion and a point-in-time recovery each change the result.
 */
int64
kept_table_origin(Relation rel)
{
	uint64 facts[] = {GetSystemIdentifier(), GetWALInsertionTimeLine(), MyDatabaseId,
					  RelationGetRelid(rel)};

	return (int64) hash_bytes_extended((const unsigned char *) facts, sizeof(facts), 0);
}

/* Starts a scan of the rows whose batch has at least this number. */
KeptScan *
kept_scan_begin(Relation rel, Snapshot snapshot, int64 from_batch)
{
	KeptScan *scan = palloc0(sizeof(KeptScan));
	ScanKeyData key;

	scan->index = open_kept_index(rel);
	scan->scan = compat_index_beginscan(rel, scan->index, snapshot, 1);
	scan->slot = table_slot_create(rel, NULL);
	ScanKeyInit(&key, 1, BTGreaterEqualStrategyNumber, F_INT8GE, Int64GetDatum(from_batch));
	index_rescan(scan->scan, &key, 1, NULL, 0);
	return scan;
}

/* Moves a scan to the next row; false at the end. */
bool
kept_scan_next(KeptScan *scan)
{
	return step_scan(scan, ForwardScanDirection);
}

/* Deletes the row that a scan has found. */
void
kept_scan_delete(KeptScan *scan)
{
	simple_heap_delete(scan->scan->heapRelation, &scan->slot->tts_tid);
}

/* Ends a scan.  Its table stays locked as the caller has it. */
void
kept_scan_end(KeptScan *scan)
{
	ExecDropSingleTupleTableSlot(scan->slot);
	index_endscan(scan->scan);
	index_close(scan->index, AccessShareLock);
	pfree(scan);
}

/* Moves a scan by one row, and returns false if there is none. */
static bool
step_scan(KeptScan *scan, ScanDirection direction)
{
	const Datum *values = scan->slot->tts_values;

	CHECK_FOR_INTERRUPTS();
	if (!index_getnext_slot(scan->scan, direction, scan->slot))
		return false;
	slot_getallattrs(scan->slot);
	scan->found = (KeptPart){.batch = DatumGetInt64(values[KEPT_BATCH]),
							 .part = DatumGetInt32(values[KEPT_PART]),
							 .stamp = DatumGetTimestampTz(values[KEPT_STAMP]),
							 .origin = DatumGetInt64(values[KEPT_ORIGIN]),
							 .is_marker = scan->slot->tts_isnull[KEPT_CHUNK],
							 .chunk = values[KEPT_CHUNK]};
	return true;
}

/* Opens the index of a table of kept changes, for reading. */
static Relation
open_kept_index(Relation rel)
{
	ListCell *cell;

	foreach(cell, RelationGetIndexList(rel))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		if (index->rd_index->indisvalid && is_kept_index(index))
			return index;
		index_close(index, AccessShareLock);
	}
	ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("table \"%s\" of kept changes has lost its index", RelationGetRelationName(rel)),
			errhint("Create an index on its columns (batch, part)."));
}

/* Whether an index is the one on (batch, part), or its copy during REINDEX CONCURRENTLY. */
static bool
is_kept_index(Relation index)
{
	const int2vector *columns = &index->rd_index->indkey;

	return columns->dim1 == 2 && columns->values[0] == KEPT_BATCH + 1 &&
		   columns->values[1] == KEPT_PART + 1;
}
