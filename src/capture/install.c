/*
 * install.c
 *	  Puts the capture triggers on the leaves of a source, and takes them off.
 *
 * The triggers are on leaves only, and each source has its own, so a leaf that
 * is read through two of its ancestors has two pairs.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/catalog.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "storage/lmgr.h"

#include "capture/capture.h"
#include "capture/internal.h"
#include "catalog/ddl.h"
#include "catalog/streams.h"
#include "compat.h"

#define ROW_TRIGGER "streamext_capture_"

/* Triggers fire in name order, and this one must see what the user's leave behind. */
#define TRUNCATE_TRIGGER "~streamext_capture_"

static void check_table(Oid source, Oid relid);
static List *leaves_of(Oid relid, LOCKMODE lockmode);
static void create_triggers(Oid leaf, int32 log_id);
static void drop_triggers(Oid leaf, int32 log_id);
static bool has_working_triggers(Oid leaf, int32 log_id);
static void log_leaf(Oid leaf, int32 log_id, ChangeKind kind);

/* Raises unless triggers can see every change to this table, and locks its partitions. */
void
capture_check_source(Oid source, LOCKMODE lockmode)
{
	ListCell *cell;

	if (get_rel_relkind(source) == RELKIND_RELATION &&
		find_inheritance_children(source, NoLock) != NIL)
		ereport(
			ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("inheritance parent \"%s\" cannot be a STREAMING source", get_rel_name(source)),
			errhint("Read it as a lookup, without STREAMING, or use a partitioned table."));

	foreach(cell, find_all_inheritors(source, lockmode, NULL))
		check_table(source, lfirst_oid(cell));
}

/*
 * Raises if a statement of this session may have changed a source without its
 * triggers having fired yet, as it has while its own triggers and functions run.
 */
void
capture_check_settled(Oid source)
{
	ListCell *cell;

	LockRelationOid(source, AccessShareLock);
	foreach(cell, find_all_inheritors(source, AccessShareLock, NULL))
	{
		Relation rel = table_open(lfirst_oid(cell), NoLock);

		if (rel->rd_refcnt > 1 && compat_holds_lock(lfirst_oid(cell), RowExclusiveLock))
			ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
					errmsg("cannot compute a stream while this session is writing to \"%s\"",
						   RelationGetRelationName(rel)),
					errhint("Run it as a statement of its own."));
		table_close(rel, NoLock);
	}
}

/* Makes a leaf's triggers fire always again. */
void
capture_rearm(Oid leaf, int32 log_id)
{
	create_triggers(leaf, log_id);
}

/* Makes sure that a source has its log and that its leaves have working triggers. */
void
capture_install(Oid source, int32 log_id)
{
	ListCell *cell;

	if (!OidIsValid(internal_relid(log_table_name(log_id))))
		log_create(log_id, source);
	foreach(cell, leaves_of(source, NoLock))
	{
		if (!has_working_triggers(lfirst_oid(cell), log_id))
			create_triggers(lfirst_oid(cell), log_id);
	}
}

/* Removes the triggers and the log of a source that no stream reads any more. */
void
capture_uninstall(Oid source, int32 log_id, LOCKMODE lockmode)
{
	Oid log = internal_relid(log_table_name(log_id));
	ListCell *cell;

	LockRelationOid(source, lockmode);
	foreach(cell, leaves_of(source, lockmode))
		drop_triggers(lfirst_oid(cell), log_id);
	if (OidIsValid(log))
		ddl_drop(RelationRelationId, log);
}

/* Whether the log exists and all leaves have working triggers.  Any lock on the source will do. */
bool
capture_is_intact(Oid source, int32 log_id)
{
	ListCell *cell;

	foreach(cell, leaves_of(source, AccessShareLock))
	{
		if (!has_working_triggers(lfirst_oid(cell), log_id))
			return false;
	}
	return OidIsValid(internal_relid(log_table_name(log_id)));
}

/* Starts capturing a table that has just joined a source, and logs its rows as new. */
void
capture_add_partition(Oid source, int32 log_id, Oid partition)
{
	ListCell *cell;

	LockRelationOid(partition, AccessShareLock);
	foreach(cell, find_all_inheritors(partition, AccessShareLock, NULL))
		check_table(source, lfirst_oid(cell));
	foreach(cell, leaves_of(partition, NoLock))
	{
		/* CREATE TABLE IF NOT EXISTS may have added nothing. */
		if (has_working_triggers(lfirst_oid(cell), log_id))
			continue;
		create_triggers(lfirst_oid(cell), log_id);
		log_leaf(lfirst_oid(cell), log_id, CHANGE_ATTACHED);
	}
}

/* Logs the rows of a table that is about to leave a source as gone, and stops capturing it. */
void
capture_remove_partition(int32 log_id, Oid partition)
{
	ListCell *cell;

	foreach(cell, leaves_of(partition, AccessExclusiveLock))
	{
		/* One statement can name a leaf twice, or both it and its parent. */
		if (has_working_triggers(lfirst_oid(cell), log_id))
			log_leaf(lfirst_oid(cell), log_id, CHANGE_REMOVED);
		drop_triggers(lfirst_oid(cell), log_id);
	}
}

/* The log that a trigger of this name would feed, or 0 if it is not the name of one of ours. */
int32
capture_trigger_log_id(const char *name)
{
	const char *prefix = name[0] == TRUNCATE_TRIGGER[0] ? TRUNCATE_TRIGGER : ROW_TRIGGER;

	if (strncmp(name, prefix, strlen(prefix)) != 0)
		return 0;
	return (int32) strtol(name + strlen(prefix), NULL, 10);
}

/* Raises unless this table, the source or a partition of it, is one that we can capture. */
static void
check_table(Oid source, Oid relid)
{
	char relkind = get_rel_relkind(relid);
	const char *what = NULL;

	if (relkind == RELKIND_MATVIEW)
		what = "materialized view";
	else if (relkind == RELKIND_FOREIGN_TABLE)
		what = "foreign table";
	else if (relkind != RELKIND_RELATION && relkind != RELKIND_PARTITIONED_TABLE)
		what = "relation";
	else if (get_rel_persistence(relid) == RELPERSISTENCE_UNLOGGED)
		what = "unlogged table";
	else if (get_rel_persistence(relid) == RELPERSISTENCE_TEMP)
		what = "temporary table";
	else if (relid < FirstNormalObjectId ||
			 strcmp(get_namespace_name(get_rel_namespace(relid)), INTERNAL_SCHEMA) == 0)
		what = "system table";
	else if (relid == source && get_rel_relispartition(relid) &&
			 catalog_stream_holding(relid) != NULL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("partition \"%s\" of a stream cannot be a STREAMING source",
					   get_rel_name(relid)),
				errhint("Read the stream itself, with a condition on its partition column."));

	if (what != NULL)
		ereport(
			ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("%s \"%s\" cannot be a STREAMING source", what, get_rel_name(relid)),
			relid != source ? errdetail("It is a partition of \"%s\".", get_rel_name(source)) : 0,
			errhint("Only permanent tables can be read with STREAMING; others can be lookups."));
}

/* The tables at or below this one that hold rows. */
static List *
leaves_of(Oid relid, LOCKMODE lockmode)
{
	List *tables = find_all_inheritors(relid, lockmode, NULL);
	ListCell *cell;

	foreach(cell, tables)
	{
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_PARTITIONED_TABLE)
			tables = foreach_delete_current(tables, cell);
	}
	return tables;
}

/* Creates a leaf's two triggers, over any that are there. */
static void
create_triggers(Oid leaf, int32 log_id)
{
	CreateTrigStmt *trigger = makeNode(CreateTrigStmt);

	trigger->replace = true;
	trigger->args = list_make1(makeString(psprintf("%d", log_id)));

	trigger->trigname = psprintf(ROW_TRIGGER "%d", log_id);
	trigger->row = true;
	trigger->timing = TRIGGER_TYPE_AFTER;
	trigger->events = TRIGGER_TYPE_INSERT | TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_DELETE;
	ddl_add_trigger(leaf, trigger, "capture");

	trigger->trigname = psprintf(TRUNCATE_TRIGGER "%d", log_id);
	trigger->row = false;
	trigger->timing = TRIGGER_TYPE_BEFORE;
	trigger->events = TRIGGER_TYPE_TRUNCATE;
	ddl_add_trigger(leaf, trigger, "capture");
}

/* Drops whichever of a leaf's two triggers exist. */
static void
drop_triggers(Oid leaf, int32 log_id)
{
	Oid row = get_trigger_oid(leaf, psprintf(ROW_TRIGGER "%d", log_id), true);
	Oid truncate = get_trigger_oid(leaf, psprintf(TRUNCATE_TRIGGER "%d", log_id), true);

	if (OidIsValid(row))
		ddl_remove_trigger(leaf, row);
	if (OidIsValid(truncate))
		ddl_remove_trigger(leaf, truncate);
}

/* Whether a leaf has both triggers, firing always. */
static bool
has_working_triggers(Oid leaf, int32 log_id)
{
	Oid function = public_function("capture", InvalidOid);
	Relation rel = table_open(leaf, NoLock);
	int found = 0;

	for (int i = 0; rel->trigdesc != NULL && i < rel->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = &rel->trigdesc->triggers[i];

		if (trigger->tgfoid == function && trigger->tgenabled == TRIGGER_FIRES_ALWAYS &&
			capture_trigger_log_id(trigger->tgname) == log_id)
			found++;
	}
	table_close(rel, NoLock);
	return found == 2;
}

/* Logs all rows of a locked leaf. */
static void
log_leaf(Oid leaf, int32 log_id, ChangeKind kind)
{
	Relation rel = table_open(leaf, NoLock);

	capture_all_rows(rel, log_id, kind);
	table_close(rel, NoLock);
}
