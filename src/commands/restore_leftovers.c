/*
 * restore_leftovers.c
 *	  Finds the relations of the internal schema that belong to no stream.
 *
 * A dump carries them without their dependencies.  Those that stay loose when its
 * streams have been adopted were a subscriber's, or of a stream that was left out.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_trigger.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "capture/capture.h"
#include "catalog/ddl.h"
#include "catalog/streams.h"
#include "commands/restore.h"

static bool is_loose(Oid relid);
static void disarm_unread_tables(void);

/* Those of one kind, in the order of their creation. */
List *
loose_relations(char relkind)
{
	Relation classes = table_open(RelationRelationId, AccessShareLock);
	List *relations = NIL;
	ScanKeyData key;
	TableScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_class_relnamespace, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(get_namespace_oid(INTERNAL_SCHEMA, false)));
	scan = table_beginscan_catalog(classes, 1, &key);
	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_class class = (Form_pg_class) GETSTRUCT(tuple);

		if (class->relkind == relkind && is_loose(class->oid))
			relations = lappend_oid(relations, class->oid);
	}
	table_endscan(scan);
	table_close(classes, AccessShareLock);
	list_sort(relations, list_oid_cmp);
	return relations;
}

/* Drops them all, and the capture triggers whose logs have gone. */
void
drop_leftovers(void)
{
	ListCell *cell;

	foreach(cell, list_concat(loose_relations(RELKIND_VIEW), loose_relations(RELKIND_RELATION)))
		ddl_drop(RelationRelationId, lfirst_oid(cell));
	disarm_unread_tables();
}

/* Whether a relation is no stream, and is part of neither the extension nor another relation. */
static bool
is_loose(Oid relid)
{
	ListCell *cell;

	foreach(cell, ddl_dependencies(RelationRelationId, relid))
	{
		if (((ObjectAddress *) lfirst(cell))->classId == RelationRelationId)
			return false;
	}
	return !OidIsValid(getExtensionOfObject(RelationRelationId, relid)) &&
		   catalog_stream_by_target(relid) == NULL;
}

/* Removes the capture triggers that have no log. */
static void
disarm_unread_tables(void)
{
	Relation triggers = table_open(TriggerRelationId, AccessShareLock);
	ScanKeyData key;
	TableScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_trigger_tgfoid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(public_function("capture", InvalidOid)));
	scan = table_beginscan_catalog(triggers, 1, &key);
	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_trigger trigger = (Form_pg_trigger) GETSTRUCT(tuple);
		int32 log_id = capture_trigger_log_id(NameStr(trigger->tgname));

		if (!OidIsValid(internal_relid(log_table_name(log_id))))
			ddl_drop(TriggerRelationId, trigger->oid);
	}
	table_endscan(scan);
	table_close(triggers, AccessShareLock);
}
