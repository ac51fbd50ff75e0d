/*
 * objects.c
 *	  Learns from object_access_hook which tables, indexes and triggers a statement acts on.
 *
 * Looking up a statement's names a second time can find other objects than it does: a new
 * table may shadow its own parent, and a name may pass to another table during a lock wait.
 *
 * A table that gains or loses a parent is only noted, since the catalog is half changed at
 * that moment.  Capture follows when the statement ends, or sooner if one of the user's event
 * triggers is about to write.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "tcop/utility.h"

#include "capture/capture.h"
#include "catalog/ddl.h"
#include "catalog/names.h"
#include "compat/compat.h"
#include "ddl/objects.h"
#include "ddl/tables.h"
#include "inputs/inputs.h"

static ProcessUtility_hook_type next_utility_hook;
static object_access_hook_type next_access_hook;
static ExecutorStart_hook_type next_start_hook;

/* The innermost utility statement that is running, or NULL. */
static RunningStatement *running = NULL;

static void on_utility(PlannedStmt *planned, const char *text, bool read_only,
					   ProcessUtilityContext context, ParamListInfo params,
					   QueryEnvironment *environment, DestReceiver *dest,
					   QueryCompletion *completion);
static void on_executor_start(QueryDesc *query, int flags);
static void on_object(ObjectAccessType access, Oid classid, Oid objid, int subid, void *arg);
static void note_link(Oid child, Oid parent);
static void follow_links(const RunningStatement *statement);
static void follow_all_links(void);
static void note_truncation(Oid relid);
static void before_first_drop(const DropStmt *drop);
static bool changes_trigger(const Node *statement, ObjectAccessType access);
static void protect_trigger(Oid trigger);
static Form_pg_trigger find_trigger(Oid trigger);
static bool is_drop_of(const Node *statement, ObjectType type);

/* Installs the hooks. */
void
ddl_objects_init(void)
{
	next_utility_hook = ProcessUtility_hook != NULL ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = on_utility;
	next_access_hook = object_access_hook;
	object_access_hook = on_object;
}

/* Starts to attribute object accesses to a statement.  The current context must outlast it. */
void
ddl_objects_enter(RunningStatement *statement, const Node *tree)
{
	*statement = (RunningStatement){.tree = tree,
									.outer = running,
									.context = CurrentMemoryContext,
									.own_ddl_depth = ddl_run_depth()};
	running = statement;
}

/* Acts on what the innermost statement has done, once it has succeeded. */
void
ddl_objects_finish(const RunningStatement *statement)
{
	follow_links(statement);
}

/* Stops attributing object accesses to a statement, whether it has succeeded or failed. */
void
ddl_objects_leave(const RunningStatement *statement)
{
	running = statement->outer;
}

/* Whether a trigger that is being dropped goes with a table whose rows have been logged as gone. */
bool
ddl_objects_logged_table_of(Oid trigger)
{
	return running != NULL && running->logged_leaves != NIL &&
		   list_member_oid(running->logged_leaves, find_trigger(trigger)->tgrelid);
}

/* ProcessUtility_hook */
static pg_attribute_hot void
on_utility(PlannedStmt *planned, const char *text, bool read_only, ProcessUtilityContext context,
		   ParamListInfo params, QueryEnvironment *environment, DestReceiver *dest,
		   QueryCompletion *completion)
{
	RunningStatement statement;

	if (context != PROCESS_UTILITY_SUBCOMMAND)
		follow_all_links();
	ddl_objects_enter(&statement, planned->utilityStmt);
	PG_TRY();
	{
		next_utility_hook(planned, text, read_only, context, params, environment, dest, completion);
		ddl_objects_finish(&statement);
	}
	PG_FINALLY();
	{
		ddl_objects_leave(&statement);
	}
	PG_END_TRY();
}

/* ExecutorStart_hook, in the sessions that have changed a table's parent. */
static void
on_executor_start(QueryDesc *query, int flags)
{
	if (query->operation != CMD_SELECT || query->plannedstmt->hasModifyingCTE)
		follow_all_links();
	next_start_hook(query, flags);
}

/* object_access_hook */
static pg_attribute_hot void
on_object(ObjectAccessType access, Oid classid, Oid objid, int subid, void *arg)
{
	if (next_access_hook != NULL)
		next_access_hook(access, classid, objid, subid, arg);
	if (running == NULL || running->own_ddl_depth != ddl_run_depth())
		return;

	if (access == OAT_POST_ALTER && classid == InheritsRelationId)
		note_link(objid, ((ObjectAccessPostAlter *) arg)->auxiliary_id);
	else if (access == OAT_TRUNCATE)
		note_truncation(objid);
	else if (classid == TriggerRelationId && changes_trigger(running->tree, access))
		protect_trigger(objid);
	else if (access != OAT_DROP ||
			 (((ObjectAccessDrop *) arg)->dropflags & PERFORM_DELETION_INTERNAL))
		return;
	else if (is_drop_of(running->tree, OBJECT_TABLE) && !running->has_dropped)
		before_first_drop((const DropStmt *) running->tree);
	else if (is_drop_of(running->tree, OBJECT_INDEX) && classid == RelationRelationId &&
			 catalog_is_installed())
		target_before_drop_index(objid);
}

/* Notes that a table has just gained or lost this parent. */
static void
note_link(Oid child, Oid parent)
{
	MemoryContext previous = MemoryContextSwitchTo(running->context);

	running->children = lappend_oid(running->children, child);
	running->parents = lappend_oid(running->parents, parent);
	MemoryContextSwitchTo(previous);

	if (next_start_hook == NULL)
	{
		next_start_hook = ExecutorStart_hook != NULL ? ExecutorStart_hook : standard_ExecutorStart;
		ExecutorStart_hook = on_executor_start;
	}
}

/*
 * Brings capture in line with the parents that a statement has changed.  The notes stay,
 * since this may be done in a subtransaction that is rolled back.
 */
static void
follow_links(const RunningStatement *statement)
{
	ListCell *child;
	ListCell *parent;

	if (statement->children == NIL || !catalog_is_installed())
		return;
	CommandCounterIncrement();
	forboth(child, statement->children, parent, statement->parents)
	{
		if (get_rel_name(lfirst_oid(child)) == NULL || get_rel_name(lfirst_oid(parent)) == NULL)
			continue;
		target_check_relatives(lfirst_oid(child), lfirst_oid(parent));
		input_check_relatives(lfirst_oid(child), lfirst_oid(parent));
		source_follow_link(lfirst_oid(child), lfirst_oid(parent));
	}
}

/* Follows the changed parents of all running statements, before another statement starts. */
static void
follow_all_links(void)
{
	for (const RunningStatement *outer = running; outer != NULL; outer = outer->outer)
		follow_links(outer);
}

/* Checks the partition tree of a table that TRUNCATE is about to empty, once for each tree. */
static void
note_truncation(Oid relid)
{
	MemoryContext previous;
	Oid root;

	if ((!get_rel_relispartition(relid) && get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE) ||
		!catalog_is_installed())
		return;
	root = llast_oid(lcons_oid(relid, get_partition_ancestors(relid)));
	if (list_member_oid(running->truncated_roots, root))
		return;
	capture_check_truncation(root, relid);

	previous = MemoryContextSwitchTo(running->context);
	running->truncated_roots = lappend_oid(running->truncated_roots, root);
	MemoryContextSwitchTo(previous);
}

/*
 * Logs the rows of the partitions that DROP TABLE names.  The hook reports a table only
 * after its TOAST table has gone, so the names are looked up here, when the statement has
 * locked all its tables and dropped nothing.  A partition that goes without being logged
 * is found out by the loss of its capture triggers.
 */
static void
before_first_drop(const DropStmt *drop)
{
	MemoryContext previous;
	List *tables = NIL;
	List *leaves;
	ListCell *cell;

	running->has_dropped = true;
	if (!catalog_is_installed())
		return;
	foreach(cell, drop->objects)
	{
		Oid relid = RangeVarGetRelid(makeRangeVarFromNameList(lfirst(cell)), NoLock, true);

		if (OidIsValid(relid) && compat_holds_lock(relid, AccessExclusiveLock))
			tables = lappend_oid(tables, relid);
	}
	foreach(cell, tables)
	{
		if (get_rel_relispartition(lfirst_oid(cell)))
			target_before_drop(lfirst_oid(cell), tables);
	}
	leaves = source_before_drop(tables);

	previous = MemoryContextSwitchTo(running->context);
	running->logged_leaves = list_copy(leaves);
	MemoryContextSwitchTo(previous);
}

/* Whether this access to a trigger is a statement's replacing, renaming or dropping it. */
static bool
changes_trigger(const Node *statement, ObjectAccessType access)
{
	if (access == OAT_POST_CREATE)
		return IsA(statement, CreateTrigStmt) && ((const CreateTrigStmt *) statement)->replace;
	if (access == OAT_POST_ALTER)
		return IsA(statement, RenameStmt);
	return access == OAT_DROP && is_drop_of(statement, OBJECT_TRIGGER);
}

/* Refuses a change to one of our triggers.  The catalog still shows the trigger as it was. */
static void
protect_trigger(Oid trigger)
{
	Form_pg_trigger row = find_trigger(trigger);

	if (row == NULL || !catalog_is_installed())
		return;
	source_protect_trigger(row->tgrelid, NameStr(row->tgname));
	target_protect_trigger(row->tgrelid, NameStr(row->tgname));
	input_protect_trigger(row->tgrelid, NameStr(row->tgname));
}

/* A copy of a trigger's catalog row; NULL if the present command has created the trigger. */
static Form_pg_trigger
find_trigger(Oid trigger)
{
	Relation rel = table_open(TriggerRelationId, AccessShareLock);
	HeapTuple tuple = get_catalog_object_by_oid(rel, Anum_pg_trigger_oid, trigger);

	table_close(rel, AccessShareLock);
	return tuple != NULL ? (Form_pg_trigger) GETSTRUCT(tuple) : NULL;
}

/* Whether a statement is a DROP of this type of object. */
static bool
is_drop_of(const Node *statement, ObjectType type)
{
	return IsA(statement, DropStmt) && ((const DropStmt *) statement)->removeType == type;
}
