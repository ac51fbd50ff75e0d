/*
 * dump_snapshot.c
 *	  What a dump's snapshot sees of a table.
 *
 * pg_dump takes its snapshot before its locks, so the catalog may have moved on.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "catalog/dump_snapshot.h"
#include "compat/compat.h"
#include "util/relation.h"

/* Returns the leaf tables at or below a table, as a snapshot sees the partition tree. */
List *
dump_snapshot_leaves(Oid relid, Snapshot snapshot)
{
	List *leaves = NIL;
	Relation inherits;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	if (get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE)
		return list_make1_oid(relid);
	check_stack_depth();
	inherits = table_open(InheritsRelationId, AccessShareLock);
	ScanKeyInit(&key, Anum_pg_inherits_inhparent, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relid));
	scan = systable_beginscan(inherits, InheritsParentIndexId, true, snapshot, 1, &key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
		leaves = list_concat(
			leaves,
			dump_snapshot_leaves(((Form_pg_inherits) GETSTRUCT(tuple))->inhrelid, snapshot));
	systable_endscan(scan);
	table_close(inherits, AccessShareLock);
	return leaves;
}

/*
 * Whether a table was created, truncated or rewritten after a snapshot was taken, which can hide
 * its rows from that snapshot.
 */
bool
dump_snapshot_is_outdated(Oid relid, Snapshot snapshot)
{
	Oid then;
	Oid now;

	return !relation_file_number(relid, snapshot, &then) ||
		   !relation_file_number(relid, NULL, &now) || then != now;
}

/*
 * Returns false if a leaf is known to be empty.  It is scanned only if the user may read it and
 * has locked it, as pg_dump has, so that reading pg_rules waits for no lock.
 */
bool
dump_snapshot_may_have_rows(Oid relid, Snapshot snapshot)
{
	if (!compat_holds_lock(relid, AccessShareLock) || get_rel_relkind(relid) != RELKIND_RELATION ||
		pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) != ACLCHECK_OK ||
		check_enable_rls(relid, InvalidOid, true) == RLS_ENABLED)
		return true;
	return relation_count_rows(relid, snapshot, 1) > 0;
}
