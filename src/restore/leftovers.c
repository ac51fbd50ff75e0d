/*
 * leftovers.c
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
#include "catalog/pg_trigger.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "capture/capture.h"
#include "catalog/ddl.h"
#include "catalog/named_settings.h"
#include "catalog/names.h"
#include "catalog/streams.h"
#include "restore/restore.h"

static bool is_loose(Oid relid);
static void drop_triggers_without_logs(void);

/* The relations of one kind that belong to no stream, in the order of their creation. */
List *
restore_loose_relations(char relkind)
{
	List *relations = NIL;
	ListCell *cell;

	foreach(cell, internal_relations(relkind))
	{
		if (is_loose(lfirst_oid(cell)))
			relations = lappend_oid(relations, lfirst_oid(cell));
	}
	return relations;
}

/* Drops the relations and settings that belong to no stream, and capture triggers without a log. */
void
restore_drop_leftovers(void)
{
	ListCell *cell;

	foreach(cell, list_concat(restore_loose_relations(RELKIND_VIEW),
							  restore_loose_relations(RELKIND_RELATION)))
		ddl_drop(RelationRelationId, lfirst_oid(cell));
	foreach(cell, named_settings_as_of(NULL))
	{
		int32 stream_id = ((NamedSetting *) lfirst(cell))->stream_id;

		if (catalog_stream_by_id(stream_id) == NULL)
			named_settings_delete(stream_id);
	}
	drop_triggers_without_logs();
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
drop_triggers_without_logs(void)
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
