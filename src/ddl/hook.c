/*
 * hook.c
 *	  Watches utility statements for those that concern streams, and passes them on
 *	  to source.c and target.c.
 *
 * Objects can be dropped in many ways, so drops are noted as they happen, and
 * dealt with once the statement has finished dropping things.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_database.h"
#include "catalog/pg_trigger.h"
#include "commands/dbcommands.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "build/build.h"
#include "capture/capture.h"
#include "capture/logical/slot.h"
#include "catalog/names.h"
#include "catalog/streams.h"
#include "compat/compat.h"
#include "ddl/access/access.h"
#include "ddl/dependency_errors.h"
#include "ddl/dropped_indexes.h"
#include "ddl/hook.h"
#include "ddl/meaning/meaning.h"
#include "ddl/objects.h"
#include "ddl/published_partitions.h"
#include "ddl/subscriptions.h"
#include "ddl/tables.h"
#include "inputs/inputs.h"
#include "restore/restore.h"
#include "worker/worker.h"

static ProcessUtility_hook_type next_utility_hook;
static object_access_hook_type next_access_hook;

/* In TopMemoryContext.  After an error they name objects that still exist, which does no harm. */
static List *dropped_tables = NIL;
static List *dropped_triggers = NIL;
static List *dropped_trigger_logs = NIL;

static void watch_utility(PlannedStmt *planned, const char *text, bool read_only,
						  ProcessUtilityContext context, ParamListInfo params,
						  QueryEnvironment *environment, DestReceiver *dest,
						  QueryCompletion *completion);
static bool may_meet_dependents(const Node *statement);
static bool may_concern_streams(Node *statement);
static Watch before_statement(Node *statement);
static void after_statement(const Watch *watch);
static Oid before_alter_table(AlterTableStmt *statement);
static void before_alter_depends(const AlterObjectDependsStmt *statement);
static void before_database_statement(Node *statement);
static void vacate_database(const char *name, LOCKMODE lockmode);
static void watch_object(ObjectAccessType access, Oid classid, Oid objid, int subid, void *arg);
static void note_rewrite(Oid relid);
static char *trigger_name(Oid trigger);

/* Installs all hooks of ddl/.  Without the preload, unloaded.c calls this at the first DDL. */
void
ddl_hook_init(void)
{
	ddl_objects_init();
	next_utility_hook = ProcessUtility_hook;
	ProcessUtility_hook = watch_utility;
	next_access_hook = object_access_hook;
	object_access_hook = watch_object;
	access_hooks_init();
	published_partitions_init();
}

/* Forgets the streams whose tables were dropped, and breaks those that lost a capture trigger. */
void
clean_up_after_drops(void)
{
	List *tables = list_copy(dropped_tables);
	List *triggers = list_copy(dropped_triggers);
	List *logs = list_copy(dropped_trigger_logs);
	ListCell *cell;
	ListCell *log;

	list_free(dropped_tables);
	list_free(dropped_triggers);
	list_free(dropped_trigger_logs);
	dropped_tables = dropped_triggers = dropped_trigger_logs = NIL;

	CommandCounterIncrement();

	/* The extension itself may have gone, and with it the need for a slot and a worker. */
	if (!catalog_is_installed() && (triggers != NIL || decoder_slot_is_usable()))
		workers_wake_at_commit();
	if (catalog_is_installed())
	{
		foreach(cell, tables)
		{
			Stream *stream = catalog_stream_by_target(lfirst_oid(cell));

			if (stream != NULL && stream->name == NULL)
				forget_dropped_stream(stream);
		}
	}
	forboth(cell, triggers, log, logs)
	{
		if (trigger_name(lfirst_oid(cell)) == NULL)
			source_lost_trigger(lfirst_int(log));
	}
}

/* ProcessUtility_hook */
static pg_attribute_hot void
watch_utility(PlannedStmt *planned, const char *text, bool read_only, ProcessUtilityContext context,
			  ParamListInfo params, QueryEnvironment *environment, DestReceiver *dest,
			  QueryCompletion *completion)
{
	ErrorContextCallback naming = {.callback = dependency_errors_rewrite,
								   .previous = error_context_stack};
	Node *statement;
	Watch watch;

	/* before_alter_table() changes the tree. */
	if (read_only && IsA(planned->utilityStmt, AlterTableStmt))
		planned = copyObject(planned);
	statement = planned->utilityStmt;
	watch = watch_begin(statement, context);
	if (may_meet_dependents(statement))
		error_context_stack = &naming;
	(next_utility_hook != NULL ? next_utility_hook : standard_ProcessUtility)(
		planned, text, read_only, context, params, environment, dest, completion);
	error_context_stack = naming.previous;
	watch_end(statement, &watch);
}

/* Checks a utility statement before it runs.  The result is for watch_end(). */
Watch
watch_begin(Node *statement, ProcessUtilityContext context)
{
	Watch watch = {0};

	if (workers_are_preloaded())
		before_database_statement(statement);
	if (may_concern_streams(statement) && catalog_is_installed())
		watch = before_statement(statement);
	published_partitions_before_statement(statement);

	/* A transaction statement may run in a transaction that has failed. */
	watch.is_whole = context != PROCESS_UTILITY_SUBCOMMAND && !IsA(statement, TransactionStmt);
	if (watch.is_whole)
		watch.meaning = meaning_begin_statement(statement);
	return watch;
}

/* Reacts to a utility statement that has run, given what watch_begin() returned for it. */
void
watch_end(const Node *statement, const Watch *watch)
{
	if (watch->statement != NULL)
		after_statement(watch);
	subscriptions_after_statement(statement);
	if ((dropped_tables != NIL || dropped_triggers != NIL) &&
		(IsA(statement, DropStmt) || IsA(statement, DropOwnedStmt) ||
		 IsA(statement, AlterTableStmt) || IsA(statement, AlterDomainStmt) ||
		 IsA(statement, DiscardStmt)))
		clean_up_after_drops();
	if (watch->is_whole)
	{
		meaning_end_statement(&watch->meaning);
		dropped_indexes_warn();
	}
}

/* Whether PostgreSQL may refuse this kind of statement because of what depends on an object. */
static bool
may_meet_dependents(const Node *statement)
{
	return IsA(statement, AlterDomainStmt) || IsA(statement, AlterTableStmt) ||
		   IsA(statement, DropOwnedStmt) || IsA(statement, DropRoleStmt) ||
		   IsA(statement, DropStmt);
}

/* Whether before_statement() has anything to say about this kind of statement. */
static bool
may_concern_streams(Node *statement)
{
	switch (nodeTag(statement))
	{
		case T_AlterObjectDependsStmt:
		case T_AlterTableStmt:
		case T_CreateEventTrigStmt:
		case T_CreateTrigStmt:
		case T_IndexStmt:
			return !XactReadOnly && !IsInParallelMode();
		case T_TransactionStmt:
			return ((TransactionStmt *) statement)->kind == TRANS_STMT_COMMIT_PREPARED;
		default:
			return false;
	}
}

/* Refuses a statement, or prepares for it. */
static Watch
before_statement(Node *statement)
{
	Watch watch = {0};

	switch (nodeTag(statement))
	{
		case T_AlterTableStmt:
			watch.relid = before_alter_table((AlterTableStmt *) statement);
			if (OidIsValid(watch.relid))
				watch.retyping = retype_begin(watch.relid, ((AlterTableStmt *) statement)->cmds);
			break;
		case T_CreateEventTrigStmt:
			marker_before_create((CreateEventTrigStmt *) statement);
			break;
		case T_IndexStmt:
			input_before_create_index((IndexStmt *) statement);
			return watch;
		case T_AlterObjectDependsStmt:
			before_alter_depends((AlterObjectDependsStmt *) statement);
			return watch;
		default:
			break;
	}
	watch.statement = copyObject(statement);
	return watch;
}

/* Reacts to a statement that has run. */
static void
after_statement(const Watch *watch)
{
	ListCell *cell;

	if (IsA(watch->statement, TransactionStmt))
	{
		workers_wake_all();
		return;
	}

	CommandCounterIncrement();
	if (IsA(watch->statement, CreateEventTrigStmt))
		marker_after_create((CreateEventTrigStmt *) watch->statement);
	else if (IsA(watch->statement, CreateTrigStmt))
		input_after_create_trigger((CreateTrigStmt *) watch->statement);
	else if (IsA(watch->statement, AlterTableStmt) && OidIsValid(watch->relid))
	{
		foreach(cell, ((AlterTableStmt *) watch->statement)->cmds)
		{
			source_after_alter(watch->relid, lfirst(cell));
			target_after_alter(watch->relid, lfirst(cell));
			input_after_alter(watch->relid, lfirst(cell));
		}
		if (watch->retyping != NULL)
		{
			/* The statement may also have dropped streams, along with a column. */
			clean_up_after_drops();
			retype_finish(watch->retyping);
		}
	}
}

/*
 * Locks the table as the statement itself would, and returns it if it is one.  Not every
 * subcommand calls object_access_hook, so the name is qualified to make it mean no other table.
 */
static Oid
before_alter_table(AlterTableStmt *statement)
{
	Oid relid = AlterTableLookupRelation(statement, AlterTableGetLockLevel(statement->cmds));
	char relkind = get_rel_relkind(relid);
	ListCell *cell;

	if (relkind != RELKIND_RELATION && relkind != RELKIND_PARTITIONED_TABLE &&
		relkind != RELKIND_FOREIGN_TABLE)
		return InvalidOid;
	statement->relation->schemaname = get_namespace_name(get_rel_namespace(relid));
	foreach(cell, statement->cmds)
	{
		target_before_alter(relid, lfirst(cell));
		input_before_alter(relid, lfirst(cell));
		source_before_alter(relid, lfirst(cell));
	}
	return relid;
}

/* Refuses to have one of our triggers go with another extension.  No object hook reports this. */
static void
before_alter_depends(const AlterObjectDependsStmt *statement)
{
	const char *name;
	Oid relid;

	if (statement->objectType != OBJECT_TRIGGER)
		return;
	name = strVal(llast((List *) statement->object));
	relid = RangeVarGetRelid(statement->relation, AccessShareLock, false);
	source_protect_trigger(relid, name);
	target_protect_trigger(relid, name);
	input_protect_trigger(relid, name);
}

/* Clears the way for a statement that needs a database to itself. */
static void
before_database_statement(Node *statement)
{
	const char *template = "template1";
	ListCell *cell;

	if (IsA(statement, DropdbStmt))
		vacate_database(((DropdbStmt *) statement)->dbname, AccessExclusiveLock);
	else if (IsA(statement, RenameStmt) &&
			 ((RenameStmt *) statement)->renameType == OBJECT_DATABASE)
		vacate_database(((RenameStmt *) statement)->subname, AccessExclusiveLock);
	else if (IsA(statement, AlterDatabaseStmt))
	{
		foreach(cell, ((AlterDatabaseStmt *) statement)->options)
		{
			if (strcmp(lfirst_node(DefElem, cell)->defname, "tablespace") == 0)
			{
				workers_check_movable(((AlterDatabaseStmt *) statement)->dbname);
				vacate_database(((AlterDatabaseStmt *) statement)->dbname, AccessExclusiveLock);
			}
			else if (strcmp(lfirst_node(DefElem, cell)->defname, "allow_connections") == 0)
				workers_rescan_at_commit();
		}
	}
	else if (IsA(statement, CreatedbStmt))
	{
		foreach(cell, ((CreatedbStmt *) statement)->options)
		{
			DefElem *option = lfirst(cell);

			if (strcmp(option->defname, "template") == 0 && option->arg != NULL)
				template = defGetString(option);
		}
		vacate_database(template, ShareLock);
		workers_rescan_at_commit();
	}
}

/*
 * Takes a statement's lock on a database early and terminates the database's workers, if the
 * user has the right to run the statement.
 */
static void
vacate_database(const char *name, LOCKMODE lockmode)
{
	Oid database = get_database_oid(name, true);
	HeapTuple tuple = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(database));
	bool allowed;

	if (!HeapTupleIsValid(tuple))
		return;
	allowed = has_privs_of_role(GetUserId(), ((Form_pg_database) GETSTRUCT(tuple))->datdba) ||
			  (lockmode == ShareLock && ((Form_pg_database) GETSTRUCT(tuple))->datistemplate);
	ReleaseSysCache(tuple);
	if (!allowed || XactReadOnly)
		return;
	LockSharedObject(DatabaseRelationId, database, 0, lockmode);
	workers_terminate(database);
}

/* object_access_hook: notes the permanent tables, indexes and capture triggers being dropped. */
static pg_attribute_hot void
watch_object(ObjectAccessType access, Oid classid, Oid objid, int subid, void *arg)
{
	MemoryContext previous;
	int32 log_id = 0;
	char relkind = '\0';

	if (next_access_hook != NULL)
		next_access_hook(access, classid, objid, subid, arg);
	meaning_note_access(access, classid, objid, subid);
	if (access == OAT_POST_CREATE && classid == RelationRelationId && subid == 0 &&
		((ObjectAccessPostCreate *) arg)->is_internal)
		note_rewrite(objid);
	if (access != OAT_DROP || subid != 0 ||
		(((ObjectAccessDrop *) arg)->dropflags & PERFORM_DELETION_INTERNAL))
		return;

	if (classid == RelationRelationId && get_rel_persistence(objid) == RELPERSISTENCE_PERMANENT)
		relkind = get_rel_relkind(objid);
	else if (classid == TriggerRelationId && trigger_name(objid) != NULL &&
			 !ddl_objects_logged_table_of(objid))
		log_id = capture_trigger_log_id(trigger_name(objid));

	if (relkind == RELKIND_INDEX || relkind == RELKIND_PARTITIONED_INDEX)
		dropped_indexes_note(objid);

	previous = MemoryContextSwitchTo(TopMemoryContext);
	if (relkind == RELKIND_RELATION || relkind == RELKIND_PARTITIONED_TABLE)
		dropped_tables = lappend_oid(dropped_tables, objid);
	if (log_id != 0)
	{
		dropped_triggers = lappend_oid(dropped_triggers, objid);
		dropped_trigger_logs = lappend_int(dropped_trigger_logs, log_id);
	}
	MemoryContextSwitchTo(previous);
}

/* Tells capture if a relation that has just been created is the new heap of a rewrite. */
static void
note_rewrite(Oid relid)
{
	Relation rel = RelationIdGetRelation(relid);

	if (rel == NULL)
		return;
	if (OidIsValid(rel->rd_rel->relrewrite))
		capture_note_rewrite(rel->rd_rel->relrewrite);
	RelationClose(rel);
}

/* The name of a trigger that calls streamext.capture(); NULL for any other, or if it is gone. */
static char *
trigger_name(Oid trigger)
{
	Relation rel = table_open(TriggerRelationId, AccessShareLock);
	char *name = NULL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_trigger_oid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(trigger));
	scan = systable_beginscan(rel, TriggerOidIndexId, true, NULL, 1, &key);
	tuple = systable_getnext(scan);
	if (tuple != NULL &&
		((Form_pg_trigger) GETSTRUCT(tuple))->tgfoid == public_function("capture", InvalidOid))
		name = pstrdup(NameStr(((Form_pg_trigger) GETSTRUCT(tuple))->tgname));
	systable_endscan(scan);
	table_close(rel, AccessShareLock);
	return name;
}
