/*
 * writes.c
 *	  Notes the tables that other sessions write while a restore is under way.
 *
 * Nothing is captured until the restore ends, and until then it is not even known which
 * tables are sources.  So from its start to its end an internal table lists every table
 * that is written by a session other than the restore's.  A stream that reads or is such
 * a table cannot resume from its dumped state.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_subscription_rel.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "catalog/ddl.h"
#include "catalog/inputs.h"
#include "catalog/names.h"
#include "catalog/streams.h"
#include "catalog/unpublished.h"
#include "compat/compat.h"
#include "restore/restore.h"

#define WRITTEN_TABLE "written_during_restore"

/* Grows whenever a relation may have been created or renamed. */
static uint64 name_changes = 1;

static Oid find_written_table(void);
static void on_relation_name(Datum arg, int cache, uint32 hash);
static void create_written_table(void);
static void note_altered_table(const AlterTableStmt *statement);
static bool has_subscribed_member(Oid relid);
static bool is_noted(Relation notes, Oid root);
static Oid partition_root(Oid relid);
static bool table_is_subscribed(Oid relid);

/* Whether this session runs a dump's statements.  Every dump begins with these two settings. */
bool
in_restore_session(void)
{
	return !check_function_bodies && namespace_search_path[0] == '\0';
}

/* Reacts to DDL that has run: a restore's first, or another session's that changes rows. */
void
restore_after_statement(const Node *statement)
{
	const RangeVar *name = NULL;

	if (IsBinaryUpgrade || creating_extension)
		return;
	if (IsA(statement, AlterTableStmt))
		note_altered_table((const AlterTableStmt *) statement);
	else if (IsA(statement, CreateExtensionStmt) && in_restore_session() &&
			 strcmp(((const CreateExtensionStmt *) statement)->extname, "streamext") == 0)
		create_written_table();
	else if (IsA(statement, CreateStmt))
		name = ((const CreateStmt *) statement)->relation;

	/* A restore may leave out CREATE EXTENSION. */
	if (name != NULL && name->schemaname != NULL && strcmp(name->schemaname, INTERNAL_SCHEMA) == 0)
	{
		unpublish_table(internal_relid(name->relname));
		if (in_restore_session())
			create_written_table();
	}
}

/* Notes that a table is being written, if some other session is restoring a dump. */
pg_attribute_hot void
restore_note_write(Oid relid)
{
	Oid table = find_written_table();
	Relation notes;
	Oid root;

	if (!OidIsValid(table) || in_restore_session() || XactReadOnly || IsInParallelMode() ||
		get_rel_persistence(relid) != RELPERSISTENCE_PERMANENT)
		return;
	notes = try_table_open(table, RowExclusiveLock);
	if (notes == NULL)
		return;
	root = partition_root(relid);
	if (!is_noted(notes, root))
	{
		Datum value = ObjectIdGetDatum(root);
		bool is_null = false;

		simple_heap_insert(notes, heap_form_tuple(RelationGetDescr(notes), &value, &is_null));
	}

	/* The restore drops this table at its end, and need not wait for writers of other tables. */
	table_close(notes, RowExclusiveLock);
}

/* Does restore_note_write() for a DELETE.  No stream follows the purge of an input stream. */
void
restore_note_delete(Oid relid)
{
	if (OidIsValid(find_written_table()) && !is_input_stream(relid))
		restore_note_write(relid);
}

/* Locks out the writers of a restored stream's tables, and returns one that was written, if any. */
Oid
restore_written_table(const Stream *stream)
{
	List *tables = lcons_oid(stream->target, stream_state_tables(stream->id));
	Relation notes = try_table_open(internal_relid(WRITTEN_TABLE), AccessShareLock);
	Oid written = InvalidOid;
	ListCell *cell;

	if (notes == NULL)
		return InvalidOid;
	foreach(cell, stream->sources)
		tables = lappend_oid(tables, ((StreamSource *) lfirst(cell))->relid);
	foreach(cell, tables)
	{
		LockRelationOid(lfirst_oid(cell), ShareRowExclusiveLock);
		(void) find_all_inheritors(lfirst_oid(cell), ShareRowExclusiveLock, NULL);
		if (has_subscribed_member(lfirst_oid(cell)) ||
			is_noted(notes, partition_root(lfirst_oid(cell))))
			written = lfirst_oid(cell);
	}
	table_close(notes, AccessShareLock);
	return written;
}

/*
 * The OID of WRITTEN_TABLE, or InvalidOid.  Every statement that writes asks, so a miss is cached.
 */
static Oid
find_written_table(void)
{
	static bool registered = false;
	static uint64 missing_at = 0;
	uint64 seen = name_changes;
	Oid table;

	if (missing_at == seen)
		return InvalidOid;
	if (!registered)
		CacheRegisterSyscacheCallback(RELNAMENSP, on_relation_name, (Datum) 0);
	registered = true;

	table = internal_relid(WRITTEN_TABLE);
	if (!OidIsValid(table))
		missing_at = seen;
	return table;
}

/* The syscache callback for the names of relations. */
static void
on_relation_name(Datum arg, int cache, uint32 hash)
{
	name_changes++;
}

/* Creates WRITTEN_TABLE if needed.  It belongs to no stream, so the restore's end drops it. */
static void
create_written_table(void)
{
	ObjectAddress table = {.classId = RelationRelationId};
	ObjectAddress extension = {.classId = ExtensionRelationId};

	if (!catalog_is_installed() || !superuser() || OidIsValid(internal_relid(WRITTEN_TABLE)))
		return;
	table.objectId = ddl_create_internal(WRITTEN_TABLE, RELKIND_RELATION,
										 list_make1(makeColumnDef("relid", OIDOID, -1, InvalidOid)),
										 NIL, GetUserId());
	extension.objectId = get_extension_oid("streamext", false);
	recordDependencyOn(&table, &extension, DEPENDENCY_AUTO);
	ddl_run_own("GRANT SELECT ON " INTERNAL_SCHEMA "." WRITTEN_TABLE " TO pg_database_owner");
}

/* Notes the table of an ALTER TABLE that has added, removed or recomputed rows. */
static void
note_altered_table(const AlterTableStmt *statement)
{
	ListCell *cell;

	foreach(cell, statement->cmds)
	{
		const AlterTableCmd *command = lfirst(cell);

		if (command->subtype == AT_AttachPartition || command->subtype == AT_DetachPartition ||
			command->subtype == AT_AlterColumnType || compat_recomputes_column(command))
			restore_note_write(RangeVarGetRelid(statement->relation, NoLock, true));
	}
}

/* Whether a subscription includes any table of this partition tree.  Its writes pass no hook. */
static bool
has_subscribed_member(Oid relid)
{
	ListCell *cell;

	foreach(cell, find_all_inheritors(partition_root(relid), NoLock, NULL))
	{
		if (table_is_subscribed(lfirst_oid(cell)))
			return true;
	}
	return false;
}

/* Whether this transaction or a committed one has noted a table. */
static bool
is_noted(Relation notes, Oid root)
{
	ScanKeyData key;
	SysScanDesc scan;
	bool found;

	ScanKeyInit(&key, 1, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(root));
	scan = systable_beginscan(notes, InvalidOid, false, SnapshotSelf, 1, &key);
	found = HeapTupleIsValid(systable_getnext(scan));
	systable_endscan(scan);
	return found;
}

/* The topmost table above a partition, or else the table itself. */
static Oid
partition_root(Oid relid)
{
	List *ancestors = get_rel_relispartition(relid) ? get_partition_ancestors(relid) : NIL;

	return ancestors != NIL ? llast_oid(ancestors) : relid;
}

/* Whether a subscription writes to a table. */
static bool
table_is_subscribed(Oid relid)
{
	Relation members = table_open(SubscriptionRelRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	bool found;

	ScanKeyInit(&key, Anum_pg_subscription_rel_srrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relid));
	scan = systable_beginscan(members, SubscriptionRelSrrelidSrsubidIndexId, true, NULL, 1, &key);
	found = HeapTupleIsValid(systable_getnext(scan));
	systable_endscan(scan);
	table_close(members, AccessShareLock);
	return found;
}
