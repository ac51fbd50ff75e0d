/*
 * unpublished.c
 *	  Keeps the changes to internal tables out of logical replication.
 *
 * Logs and state tables come and go, and a subscriber halts at a change to a table that it
 * lacks.  A publication FOR ALL TABLES can leave out no table.  But logical decoding skips
 * any whose pg_class.relrewrite is set, taking it for the transient heap of a rewrite, so
 * an internal table has its own OID there.  Our output plugin asks for such changes.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "storage/lmgr.h"
#include "utils/syscache.h"

#include "catalog/ddl.h"
#include "catalog/unpublished.h"
#include "compat/compat.h"

static void mark_relation(Oid relid);
static HeapTuple unmarked_class_row(Oid relid);

/* Hides a table and its TOAST relation from logical replication, unless it is hidden already. */
void
unpublish_table(Oid relid)
{
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));

	if (!HeapTupleIsValid(tuple))
		return;
	mark_relation(relid);
	mark_relation(((Form_pg_class) GETSTRUCT(tuple))->reltoastrelid);
}

/* Unpublishes the tables that the extension's scripts, a restore or pg_upgrade have created. */
void
unpublish_internal_tables(void)
{
	ListCell *cell;

	foreach(cell, internal_relations(RELKIND_RELATION))
		unpublish_table(lfirst_oid(cell));
}

/* Marks one relation, if it exists and is not marked. */
static void
mark_relation(Oid relid)
{
	HeapTuple tuple;
	Relation classes;

	if (unmarked_class_row(relid) == NULL)
		return;

	/* VACUUM updates the same row in place. */
	LockRelationOid(relid, ShareUpdateExclusiveLock);
	tuple = unmarked_class_row(relid);
	if (tuple == NULL)
		return;
	((Form_pg_class) GETSTRUCT(tuple))->relrewrite = relid;
	classes = table_open(RelationRelationId, RowExclusiveLock);
	CatalogTupleUpdate(classes, &tuple->t_self, tuple);
	table_close(classes, RowExclusiveLock);
	CommandCounterIncrement();
}

/* A copy of a relation's row of pg_class, or NULL if it is marked or does not exist. */
static HeapTuple
unmarked_class_row(Oid relid)
{
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));

	if (!HeapTupleIsValid(tuple) || OidIsValid(((Form_pg_class) GETSTRUCT(tuple))->relrewrite))
		return NULL;
	return tuple;
}
