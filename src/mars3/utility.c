/*
 * utility.c
 *	  Gets a table's options past the statements that would refuse them, keeps its
 *	  sort key in step with its columns, and gets the sealer out of the way.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_inherits.h"
#include "commands/dbcommands.h"
#include "commands/defrem.h"
#include "commands/tablecmds.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "mars3/internal.h"
#include "mars3/queue.h"

#define INTERNAL_SCHEMA "streamext_internal"

/* A statement that is under way. */
typedef struct Statement
{
	Node *node;
	bool finishes_loads;
	Oid relid; /* whose columns it alters or renames */
	Oid dropped_database;

	/* The mars3 table that is to get these options, if it has a name. */
	char *name;
	Oid schema;
	List *options;
} Statement;

static ProcessUtility_hook_type next_utility_hook;
static object_access_hook_type next_access_hook;
static const Statement *current = NULL;

static void on_utility(PlannedStmt *planned, const char *text, bool read_only,
					   ProcessUtilityContext context, ParamListInfo params,
					   QueryEnvironment *environment, DestReceiver *dest,
					   QueryCompletion *completion);
static bool is_of_interest(const Node *node);
static void before_statement(Statement *statement);
static void keep_internal_table_heap(CreateStmt *create);
static void before_create(Statement *statement, const RangeVar *name, const char *method,
						  List **options);
static void before_alter(Statement *statement, AlterTableStmt *alter);
static List *apply_option_changes(List *options, AlterTableStmt *alter);
static void after_statement(const Statement *statement);
static List *tables_like(Oid relid);
static void check_options(Oid relid);
static Oid vacate_database(const char *name, LOCKMODE lockmode);
static const char *option_value(List *options, const char *name);
static void on_object(ObjectAccessType access, Oid classid, Oid objid, int subid, void *arg);

/* Installs mars3's utility and object access hooks. */
void
mars3_utility_init(void)
{
	next_utility_hook = ProcessUtility_hook != NULL ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = on_utility;
	next_access_hook = object_access_hook;
	object_access_hook = on_object;
}

/* The options that the running statement will give a table, or the one that it is a rewrite of. */
bool
mars3_utility_pending_options(Relation table, List **options)
{
	Oid relid = OidIsValid(table->rd_rel->relrewrite) ? table->rd_rel->relrewrite : table->rd_id;

	if (current == NULL || current->name == NULL ||
		get_relname_relid(current->name, current->schema) != relid)
		return false;
	*options = current->options;
	return true;
}

/* Whether the running statement calls finish_bulk_insert after single rows, as COPY does not. */
bool
mars3_utility_finishes_loads(void)
{
	return current != NULL && current->finishes_loads;
}

/* Whether the running statement is a COPY. */
bool
mars3_utility_is_copy(void)
{
	return current != NULL && IsA(current->node, CopyStmt);
}

/* ProcessUtility_hook */
static pg_attribute_hot void
on_utility(PlannedStmt *planned, const char *text, bool read_only, ProcessUtilityContext context,
		   ParamListInfo params, QueryEnvironment *environment, DestReceiver *dest,
		   QueryCompletion *completion)
{
	mars3_run_utility(next_utility_hook, planned, text, read_only, context, params, environment,
					  dest, completion);
}

/* Runs a utility statement through "next", with the steps that mars3 tables need around it. */
void
mars3_run_utility(ProcessUtility_hook_type next, PlannedStmt *planned, const char *text,
				  bool read_only, ProcessUtilityContext context, ParamListInfo params,
				  QueryEnvironment *environment, DestReceiver *dest, QueryCompletion *completion)
{
	const Statement *outer = current;
	Statement statement = {0};
	PlannedStmt *volatile writable = planned;

	if (!is_of_interest(planned->utilityStmt))
	{
		next(planned, text, read_only, context, params, environment, dest, completion);
		return;
	}
	if (read_only)
		writable = copyObject(planned);
	statement.node = writable->utilityStmt;
	if (!XactReadOnly && !IsInParallelMode())
		before_statement(&statement);

	current = &statement;
	PG_TRY();
	{
		next(writable, text, false, context, params, environment, dest, completion);
	}
	PG_FINALLY();
	{
		current = outer;
	}
	PG_END_TRY();
	after_statement(&statement);
}

/* Whether a utility statement can concern a mars3 table or the sealer. */
static bool
is_of_interest(const Node *node)
{
	return IsA(node, CreateStmt) || IsA(node, CreateTableAsStmt) || IsA(node, AlterTableStmt) ||
		   IsA(node, RefreshMatViewStmt) || IsA(node, CopyStmt) || IsA(node, RenameStmt) ||
		   IsA(node, CreatedbStmt) || IsA(node, AlterDatabaseStmt) || IsA(node, DropdbStmt);
}

/* Prepares for a statement, and takes our options out of it. */
static void
before_statement(Statement *statement)
{
	Node *node = statement->node;

	statement->finishes_loads =
		IsA(node, CreateTableAsStmt) || IsA(node, AlterTableStmt) || IsA(node, RefreshMatViewStmt);
	if (IsA(node, CreateStmt) && ((CreateStmt *) node)->partspec == NULL)
	{
		CreateStmt *create = (CreateStmt *) node;
		bool inherits =
			create->accessMethod == NULL && create->partbound != NULL &&
			is_mars3_oid(RangeVarGetRelid(linitial(create->inhRelations), NoLock, true));

		keep_internal_table_heap(create);
		repack_choose_storage(create->relation, &create->accessMethod, &create->options);
		before_create(statement, create->relation, inherits ? MARS3_NAME : create->accessMethod,
					  &create->options);
	}
	else if (IsA(node, CreateTableAsStmt))
	{
		IntoClause *into = ((CreateTableAsStmt *) node)->into;

		repack_choose_storage(into->rel, &into->accessMethod, &into->options);
		before_create(statement, into->rel, into->accessMethod, &into->options);
	}
	else if (IsA(node, AlterTableStmt))
		before_alter(statement, (AlterTableStmt *) node);
	else if (IsA(node, RenameStmt) && ((RenameStmt *) node)->renameType == OBJECT_DATABASE)
		vacate_database(((RenameStmt *) node)->subname, AccessExclusiveLock);
	else if (IsA(node, DropdbStmt))
		statement->dropped_database =
			vacate_database(((DropdbStmt *) node)->dbname, AccessExclusiveLock);
	else if (IsA(node, AlterDatabaseStmt) &&
			 option_value(((AlterDatabaseStmt *) node)->options, "tablespace") != NULL)
		vacate_database(((AlterDatabaseStmt *) node)->dbname, AccessExclusiveLock);
	else if (IsA(node, CreatedbStmt))
	{
		const char *template = option_value(((CreatedbStmt *) node)->options, "template");

		vacate_database(template != NULL ? template : "template1", ShareLock);
	}
}

/*
 * The extension's own tables are heaps, also if an update or a restore creates them
 * where mars3 is the default.
 */
static void
keep_internal_table_heap(CreateStmt *create)
{
	const char *schema = create->relation->schemaname;

	if (create->accessMethod == NULL && schema != NULL && strcmp(schema, INTERNAL_SCHEMA) == 0 &&
		strcmp(default_table_access_method, MARS3_NAME) == 0)
		create->accessMethod = "heap";
}

/* Takes our options from a statement that creates a mars3 table. */
static void
before_create(Statement *statement, const RangeVar *name, const char *method, List **options)
{
	if (strcmp(method != NULL ? method : default_table_access_method, MARS3_NAME) != 0)
		return;
	statement->options = mars3_options_take(options);
	if (statement->options == NIL)
		return;
	mars3_options_parse(statement->options, NULL, true);
	statement->schema = RangeVarGetCreationNamespace(name);
	if (!OidIsValid(get_relname_relid(name->relname, statement->schema)))
		statement->name = pstrdup(name->relname);
}

/*
 * Takes mars3's options from an ALTER TABLE, and from the table too, since PostgreSQL validates
 * the old options along with the new.
 */
static void
before_alter(Statement *statement, AlterTableStmt *alter)
{
	const char *method = NULL;
	bool sets_options = false;
	bool changes_type = false;
	ListCell *cell;
	Oid relid;

	foreach(cell, alter->cmds)
	{
		AlterTableCmd *command = lfirst(cell);

		if (command->subtype == AT_SetAccessMethod)
			method = command->name != NULL ? command->name : default_table_access_method;
		sets_options |= command->subtype == AT_SetRelOptions ||
						command->subtype == AT_ResetRelOptions ||
						command->subtype == AT_SetAccessMethod;
		changes_type |= command->subtype == AT_AlterColumnType;
	}
	if ((!sets_options && !changes_type) || !OidIsValid(get_am_oid(MARS3_NAME, true)))
		return;

	relid = AlterTableLookupRelation(alter, AlterTableGetLockLevel(alter->cmds));
	statement->relid = changes_type ? relid : InvalidOid;
	if (!sets_options || !OidIsValid(relid) || !RELKIND_HAS_TABLE_AM(get_rel_relkind(relid)))
		return;
	if (method != NULL ? strcmp(method, MARS3_NAME) == 0 : is_mars3_oid(relid))
	{
		statement->name = get_rel_name(relid);
		statement->schema = get_rel_namespace(relid);
		statement->options = apply_option_changes(mars3_options_read(relid), alter);
	}
	if (is_mars3_oid(relid))
		mars3_options_write(relid, NIL);
}

/* Takes SET and RESET of our options out of a statement, and applies them to a list. */
static List *
apply_option_changes(List *options, AlterTableStmt *alter)
{
	ListCell *cell;
	ListCell *old;

	foreach(cell, alter->cmds)
	{
		AlterTableCmd *command = lfirst(cell);
		List *others = (List *) command->def;
		List *changes;

		if (command->subtype != AT_SetRelOptions && command->subtype != AT_ResetRelOptions)
			continue;
		changes = mars3_options_take(&others);
		foreach(old, options)
		{
			if (option_value(changes, lfirst_node(DefElem, old)->defname) != NULL)
				options = foreach_delete_current(options, old);
		}
		if (command->subtype == AT_SetRelOptions)
			options = list_concat(options, changes);
		command->def = (Node *) others;
		if (others == NIL)
			alter->cmds = foreach_delete_current(alter->cmds, cell);
	}
	mars3_options_parse(options, NULL, true);
	return options;
}

/* Completes a statement that has run. */
static void
after_statement(const Statement *statement)
{
	const RenameStmt *rename = IsA(statement->node, RenameStmt) ? (void *) statement->node : NULL;
	Oid relid = statement->relid;
	ListCell *cell;

	if (OidIsValid(statement->dropped_database))
		seal_queue_forget_database(statement->dropped_database);
	if (statement->name != NULL)
	{
		Oid table;

		CommandCounterIncrement();
		table = get_relname_relid(statement->name, statement->schema);
		if (is_mars3_oid(table))
		{
			mars3_options_write(table, statement->options);
			check_options(table);
		}
	}

	if (rename != NULL &&
		(rename->renameType == OBJECT_COLUMN || rename->renameType == OBJECT_ATTRIBUTE))
		relid = RangeVarGetRelid(rename->relation, NoLock, true);
	else
		rename = NULL;
	if (!OidIsValid(relid))
		return;
	CommandCounterIncrement();
	foreach(cell, tables_like(relid))
	{
		if (!is_mars3_oid(lfirst_oid(cell)))
			continue;
		if (rename != NULL)
			mars3_options_rename_column(lfirst_oid(cell), rename->subname, rename->newname);
		else
			check_options(lfirst_oid(cell));
	}
}

/* The tables that have their columns from a table, or from a composite type's relation. */
static List *
tables_like(Oid relid)
{
	List *tables = NIL;
	Relation classes;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	if (get_rel_relkind(relid) != RELKIND_COMPOSITE_TYPE)
		return find_all_inheritors(relid, NoLock, NULL);

	classes = table_open(RelationRelationId, AccessShareLock);
	ScanKeyInit(&key, Anum_pg_class_reloftype, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(get_rel_type_id(relid)));
	scan = systable_beginscan(classes, InvalidOid, false, NULL, 1, &key);
	while ((tuple = systable_getnext(scan)) != NULL)
		tables = list_concat(tables, tables_like(((Form_pg_class) GETSTRUCT(tuple))->oid));
	systable_endscan(scan);
	table_close(classes, AccessShareLock);
	return tables;
}

/* Checks a locked table's sort key.  One that was a heap may also still need its TOAST relation. */
static void
check_options(Oid relid)
{
	Relation table = table_open(relid, NoLock);

	mars3_options_parse(mars3_options_read(relid), table, true);
	if (is_mars3(table))
		mars3_ensure_toast(table);
	table_close(table, NoLock);
}

/*
 * Terminates the sealer in a database, if the user may run the statement.  The statement's lock
 * on the database is taken early, which keeps a new sealer from connecting.
 */
static Oid
vacate_database(const char *name, LOCKMODE lockmode)
{
	Oid database = get_database_oid(name, true);
	HeapTuple tuple = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(database));
	bool is_template;

	if (!HeapTupleIsValid(tuple))
		return InvalidOid;
	is_template = ((Form_pg_database) GETSTRUCT(tuple))->datistemplate;
	ReleaseSysCache(tuple);
	if (mars3_owns_database(database) || (is_template && lockmode == ShareLock))
	{
		LockSharedObject(DatabaseRelationId, database, 0, lockmode);
		seal_queue_stop_sealer(database);
	}
	return database;
}

/* The text of the DefElem with this name, or NULL. */
static const char *
option_value(List *options, const char *name)
{
	ListCell *cell;

	foreach(cell, options)
	{
		DefElem *option = lfirst(cell);

		if (strcmp(option->defname, name) == 0)
			return option->arg != NULL ? defGetString(option) : "";
	}
	return NULL;
}

/* object_access_hook: takes a column that is dropped, in whatever way, out of the sort key. */
static pg_attribute_hot void
on_object(ObjectAccessType access, Oid classid, Oid objid, int subid, void *arg)
{
	if (next_access_hook != NULL)
		next_access_hook(access, classid, objid, subid, arg);
	if (access != OAT_DROP || classid != RelationRelationId || !is_mars3_oid(objid))
		return;
	if (subid > 0)
		mars3_options_rename_column(objid, get_attname(objid, (AttrNumber) subid, false), NULL);
	else
		repack_note_drop(objid);
}
