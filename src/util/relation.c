/*
 * relation.c
 *	  Small questions about any relation.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "optimizer/plancat.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "util/relation.h"
#include "util/snapshot.h"

/*
 * Whether the active snapshot, with this transaction's writes, sees at least "count" rows in a
 * locked table and its children.
 */
bool
relation_has_rows(Oid relid, int count)
{
	ListCell *cell;

	push_batch_snapshot();
	foreach(cell, find_all_inheritors(relid, NoLock, NULL))
	{
		if (count > 0 && get_rel_relkind(lfirst_oid(cell)) == RELKIND_RELATION)
			count -= relation_count_rows(lfirst_oid(cell), GetActiveSnapshot(), count);
	}
	PopActiveSnapshot();
	return count == 0;
}

/* How many rows a snapshot sees in a locked table, without its children, up to a limit. */
int
relation_count_rows(Oid relid, Snapshot snapshot, int limit)
{
	Relation rel = table_open(relid, NoLock);
	TableScanDesc scan = table_beginscan(rel, snapshot, 0, NULL);
	TupleTableSlot *slot = table_slot_create(rel, NULL);
	int count = 0;

	while (count < limit && table_scan_getnextslot(scan, ForwardScanDirection, slot))
		count++;
	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);
	table_close(rel, NoLock);
	return count;
}

/* Whether a table has any pages.  One that has none has no rows under any snapshot. */
bool
relation_has_pages(Oid relid)
{
	Relation rel = table_open(relid, AccessShareLock);
	bool has_pages = RelationGetNumberOfBlocks(rel) > 0;

	table_close(rel, NoLock);
	return has_pages;
}

/* The role that owns a relation. */
Oid
relation_owner(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	Oid owner;

	if (!HeapTupleIsValid(tuple))
		return InvalidOid;
	owner = ((Form_pg_class) GETSTRUCT(tuple))->relowner;
	ReleaseSysCache(tuple);
	return owner;
}

/* A relation's name as a statement in a hint would spell it under the present search_path. */
char *
qualified_relation_name(Oid relid)
{
	return DatumGetCString(DirectFunctionCall1(regclassout, ObjectIdGetDatum(relid)));
}

/* Locks a relation for reading, if it exists and that takes no wait. */
bool
relation_try_lock(Oid relid)
{
	return OidIsValid(relid) && ConditionalLockRelationOid(relid, AccessShareLock) &&
		   get_rel_name(relid) != NULL;
}

/* The planner's estimate of the rows of a locked table and its partitions. */
double
relation_estimate_rows(Oid relid)
{
	double total = 0;
	ListCell *cell;

	foreach(cell, find_all_inheritors(relid, NoLock, NULL))
	{
		Relation rel = table_open(lfirst_oid(cell), AccessShareLock);
		BlockNumber pages;
		double rows = 0;
		double all_visible;

		if (rel->rd_rel->relkind != RELKIND_PARTITIONED_TABLE)
			estimate_rel_size(rel, NULL, &pages, &rows, &all_visible);
		total += rows;
		table_close(rel, NoLock);
	}
	return total;
}

/*
 * Finds a table's relfilenode as a snapshot sees it, or as it is now if that is NULL.  Returns
 * false if there is no such table then.
 */
bool
relation_file_number(Oid relid, Snapshot snapshot, Oid *number)
{
	Relation classes = table_open(RelationRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_class_oid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relid));
	scan = systable_beginscan(classes, ClassOidIndexId, true, snapshot, 1, &key);
	tuple = systable_getnext(scan);
	*number =
		HeapTupleIsValid(tuple) ? ((Form_pg_class) GETSTRUCT(tuple))->relfilenode : InvalidOid;
	systable_endscan(scan);
	table_close(classes, AccessShareLock);
	return HeapTupleIsValid(tuple);
}
