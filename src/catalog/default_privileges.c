/*
 * default_privileges.c
 *	  Keeps ALTER DEFAULT PRIVILEGES from opening the internal relations.
 *
 * Logs and state hold rows of sources.  SELECT on one shows its statistics in
 * pg_stats even without USAGE on the schema, and no REVOKE on the stream or the
 * source would take that back.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "utils/acl.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "catalog/default_privileges.h"

/* Leaves a relation that has just been created with its owner's privileges, and no others. */
void
default_privileges_clear(Oid relid)
{
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
	int column = Anum_pg_class_relacl;
	Relation classes;
	Oid *members;
	int count;
	bool is_null;
	Datum acl;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for relation %u", relid);
	acl = SysCacheGetAttr(RELOID, tuple, Anum_pg_class_relacl, &is_null);
	if (is_null)
		return;

	count = aclmembers(DatumGetAclP(acl), &members);
	updateAclDependencies(RelationRelationId, relid, 0,
						  ((Form_pg_class) GETSTRUCT(tuple))->relowner, count, members, 0, NULL);

	classes = table_open(RelationRelationId, RowExclusiveLock);
	is_null = true;
	tuple = heap_modify_tuple_by_cols(tuple, RelationGetDescr(classes), 1, &column, &acl, &is_null);
	CatalogTupleUpdate(classes, &tuple->t_self, tuple);
	table_close(classes, RowExclusiveLock);
	CommandCounterIncrement();
}
