/*
 * relation.c
 *	  Small questions about any relation.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "storage/lmgr.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "util/relation.h"
#include "util/snapshot.h"

/* Whether the active snapshot, with this transaction's writes, sees so many rows in a locked table.
 */
bool
relation_has_rows(Oid relid, int count)
{
	ListCell *cell;

	push_batch_snapshot();
	foreach(cell, find_all_inheritors(relid, NoLock, NULL))
	{
		Relation rel = table_open(lfirst_oid(cell), NoLock);

		if (count > 0 && rel->rd_rel->relkind == RELKIND_RELATION)
		{
			TableScanDesc scan = table_beginscan(rel, GetActiveSnapshot(), 0, NULL);
			TupleTableSlot *slot = table_slot_create(rel, NULL);

			while (count > 0 && table_scan_getnextslot(scan, ForwardScanDirection, slot))
				count--;
			ExecDropSingleTupleTableSlot(slot);
			table_endscan(scan);
		}
		table_close(rel, NoLock);
	}
	PopActiveSnapshot();
	return count == 0;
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
