/*
 * ddl.c
 *	  Creates the tables, indexes and triggers that streams are made of.
 */
#include "postgres.h"

#include "access/reloptions.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_trigger.h"
#include "catalog/toasting.h"
#include "commands/event_trigger.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parser.h"
#include "tcop/utility.h"
#include "utils/fmgroids.h"
#include "utils/syscache.h"

#include "catalog/ddl.h"
#include "catalog/default_privileges.h"
#include "catalog/names.h"
#include "catalog/unpublished.h"
#include "compat/compat.h"
#include "mars3/mars3.h"

typedef struct SavedUser
{
	Oid user;
	int security_context;
} SavedUser;

static int run_depth = 0;

static AlterTableStmt *alter_table_statement(Oid relid, AlterTableType type, Node *definition);
static List *follow_dependencies(Oid classid, Oid objid, bool forward);
static SavedUser become_superuser(void);
static void resume_user(SavedUser saved);

/* Runs a raw utility statement as the current user, with its usual privilege checks. */
void
ddl_run(Node *statement)
{
	ddl_run_written(statement, "");
}

/* Does ddl_run() for a statement whose locations point into this text. */
void
ddl_run_written(Node *statement, const char *text)
{
	PlannedStmt *wrapper = makeNode(PlannedStmt);

	wrapper->commandType = CMD_UTILITY;
	wrapper->utilityStmt = statement;
	wrapper->stmt_location = -1;
	run_depth++;
	PG_TRY();
	{
		mars3_run_utility(standard_ProcessUtility, wrapper, text, false, PROCESS_UTILITY_SUBCOMMAND,
						  NULL, NULL, None_Receiver, NULL);
	}
	PG_FINALLY();
	{
		run_depth--;
	}
	PG_END_TRY();
	CommandCounterIncrement();
}

/* Returns how many calls of ddl_run() are in progress. */
int
ddl_run_depth(void)
{
	return run_depth;
}

/* Runs a utility statement without privilege checks.  No part of its text may be a user's. */
void
ddl_run_own(const char *text)
{
	SavedUser saved = become_superuser();

	ddl_run(linitial_node(RawStmt, raw_parser(text, RAW_PARSE_DEFAULT))->stmt);
	resume_user(saved);
}

/* Runs one ALTER TABLE subcommand as the current user. */
void
ddl_alter_table(Oid relid, AlterTableType type, Node *definition)
{
	ddl_run((Node *) alter_table_statement(relid, type, definition));
}

/*
 * Runs a simple subcommand of ALTER TABLE without resolving a name, which the owner of an
 * internal relation has no privilege to do.
 */
void
ddl_alter_by_oid(Oid relid, AlterTableType type, Node *definition)
{
	AlterTableStmt *statement = alter_table_statement(relid, type, definition);

	/* Within other DDL, event triggers collect the subcommand, and need a statement for it. */
	EventTriggerAlterTableStart((Node *) statement);
	AlterTableInternal(relid, statement->cmds, false);
	EventTriggerAlterTableEnd();
	CommandCounterIncrement();
}

/* Renames a table as the current user. */
void
ddl_rename_table(Oid relid, const char *name)
{
	RenameStmt *rename = makeNode(RenameStmt);

	rename->renameType = OBJECT_TABLE;
	rename->relation = ddl_relation_name(relid);
	rename->newname = pstrdup(name);
	ddl_run((Node *) rename);
}

/* Moves a table to another schema as the current user. */
void
ddl_move_table(Oid relid, const char *schema)
{
	AlterObjectSchemaStmt *move = makeNode(AlterObjectSchemaStmt);

	move->objectType = OBJECT_TABLE;
	move->relation = ddl_relation_name(relid);
	move->newschema = pstrdup(schema);
	ddl_run((Node *) move);
}

/* The qualified name of a locked relation. */
RangeVar *
ddl_relation_name(Oid relid)
{
	return makeRangeVar(get_namespace_name(get_rel_namespace(relid)), get_rel_name(relid), -1);
}

/* ColumnDefs for the columns of a descriptor. */
List *
ddl_column_definitions(TupleDesc desc)
{
	List *columns = NIL;

	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attr = TupleDescAttr(desc, i);

		columns = lappend(columns, makeColumnDef(NameStr(attr->attname), attr->atttypid,
												 attr->atttypmod, attr->attcollation));
	}
	return columns;
}

/* Creates a table for the current user, who needs the usual privileges. */
Oid
ddl_create_table(CreateStmt *statement)
{
	RangeVar *name = statement->relation;
	Oid schema = RangeVarGetCreationNamespace(name);

	ddl_run((Node *) statement);
	return get_relname_relid(name->relname, schema);
}

/* Creates a guarded heap table or an empty view in the internal schema. */
Oid
ddl_create_internal(const char *name, char relkind, List *columns, List *options, Oid owner)
{
	static const char *const namespaces[] = HEAP_RELOPT_NAMESPACES;
	CreateStmt *statement = makeNode(CreateStmt);
	SavedUser saved = become_superuser();
	Oid relid;

	statement->relation = makeRangeVar(INTERNAL_SCHEMA, pstrdup(name), -1);
	statement->tableElts = columns;
	statement->options = options;
	if (relkind == RELKIND_RELATION)
		statement->accessMethod = "heap";
	relid = DefineRelation(statement, relkind, owner, NULL, NULL).objectId;
	CommandCounterIncrement();
	default_privileges_clear(relid);

	if (relkind == RELKIND_RELATION)
	{
		NewRelationCreateToastTable(relid, transformRelOptions((Datum) 0, options, "toast",
															   (void *) namespaces, true, false));
		ddl_guard(relid);
		unpublish_table(relid);
	}
	resume_user(saved);
	return relid;
}

/* An index element for one column of a table. */
IndexElem *
ddl_index_column(Oid relid, AttrNumber attnum)
{
	IndexElem *element = makeNode(IndexElem);

	element->name = get_attname(relid, attnum, false);
	return element;
}

/* Creates an index from elements whose expressions are already analyzed.  name may be NULL. */
Oid
ddl_create_index(Oid relid, const char *name, const char *method, List *elements)
{
	IndexStmt *statement = makeNode(IndexStmt);
	Oid index;

	statement->idxname = name != NULL ? pstrdup(name) : NULL;
	statement->relation = ddl_relation_name(relid);
	statement->accessMethod = pstrdup(method);
	statement->indexParams = elements;
	statement->transformed = true;
	index = compat_define_index(relid, statement).objectId;
	CommandCounterIncrement();
	return index;
}

/* Creates a trigger that calls a function of ours, and fires in every replication role. */
Oid
ddl_create_trigger(Oid relid, CreateTrigStmt *statement, const char *function)
{
	SavedUser saved = become_superuser();
	ObjectAddress trigger;

	statement->funcname = list_make2(makeString(PUBLIC_SCHEMA), makeString(pstrdup(function)));
	trigger = CreateTriggerFiringOn(statement, NULL, relid, InvalidOid, InvalidOid, InvalidOid,
									public_function(function, InvalidOid), InvalidOid, NULL, false,
									false, TRIGGER_FIRES_ALWAYS);
	CommandCounterIncrement();
	resume_user(saved);
	return trigger.objectId;
}

/* Makes a table refuse direct writes, in place of any guard that it has. */
void
ddl_guard(Oid relid)
{
	CreateTrigStmt *guard = makeNode(CreateTrigStmt);

	guard->replace = true;
	guard->trigname = GUARD_TRIGGER;
	guard->timing = TRIGGER_TYPE_BEFORE;
	guard->events =
		TRIGGER_TYPE_INSERT | TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_DELETE | TRIGGER_TYPE_TRUNCATE;
	ddl_create_trigger(relid, guard, "guard");
}

/* Guards a stream's table or partition, and gives it the identity that a publication needs. */
void
ddl_protect_target(Oid relid)
{
	ReplicaIdentityStmt *identity = makeNode(ReplicaIdentityStmt);

	ddl_guard(relid);
	identity->identity_type = REPLICA_IDENTITY_FULL;
	ddl_alter_table(relid, AT_ReplicaIdentity, (Node *) identity);
}

/* Whether row security is enabled on a table. */
bool
has_row_security(Oid relid)
{
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));

	return HeapTupleIsValid(tuple) && ((Form_pg_class) GETSTRUCT(tuple))->relrowsecurity;
}

/* The relations of one kind in the internal schema, in the order of their creation. */
List *
internal_relations(char relkind)
{
	Oid schema = get_namespace_oid(INTERNAL_SCHEMA, true);
	List *relations = NIL;
	ListCell *cell;

	foreach(cell, follow_dependencies(NamespaceRelationId, schema, false))
	{
		const ObjectAddress *object = lfirst(cell);

		if (object->classId == RelationRelationId && get_rel_relkind(object->objectId) == relkind)
			relations = lappend_oid(relations, object->objectId);
	}
	list_sort(relations, list_oid_cmp);
	return relations;
}

/* Records that an object depends on a relation. */
void
ddl_depend(Oid classid, Oid objid, Oid relid, DependencyType type)
{
	ObjectAddress depender;
	ObjectAddress referenced;

	ObjectAddressSet(depender, classid, objid);
	ObjectAddressSet(referenced, RelationRelationId, relid);
	recordDependencyOn(&depender, &referenced, type);
	CommandCounterIncrement();
}

/* Whether an object depends on a relation. */
bool
ddl_depends_on(Oid classid, Oid objid, Oid relid)
{
	return list_member_oid(ddl_dependents(relid, classid), objid);
}

/* The objects of one class that depend on a relation, or on its columns. */
List *
ddl_dependents(Oid relid, Oid classid)
{
	List *objects = NIL;
	ListCell *cell;

	foreach(cell, follow_dependencies(RelationRelationId, relid, false))
	{
		const ObjectAddress *object = lfirst(cell);

		if (object->classId == classid)
			objects = list_append_unique_oid(objects, object->objectId);
	}
	return objects;
}

/* The ObjectAddresses of what depends on an object. */
List *
ddl_dependent_objects(Oid classid, Oid objid)
{
	return follow_dependencies(classid, objid, false);
}

/* The ObjectAddresses of what an object depends on. */
List *
ddl_dependencies(Oid classid, Oid objid)
{
	return follow_dependencies(classid, objid, true);
}

/* Drops an object of ours, even one that is recorded as part of a relation. */
void
ddl_drop(Oid classid, Oid objid)
{
	ObjectAddress object;

	deleteDependencyRecordsForClass(classid, objid, RelationRelationId, DEPENDENCY_INTERNAL);
	CommandCounterIncrement();
	ObjectAddressSet(object, classid, objid);
	performDeletion(&object, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
	CommandCounterIncrement();
}

/* An ALTER TABLE statement with one subcommand, for a locked relation. */
static AlterTableStmt *
alter_table_statement(Oid relid, AlterTableType type, Node *definition)
{
	AlterTableStmt *statement = makeNode(AlterTableStmt);
	AlterTableCmd *command = makeNode(AlterTableCmd);

	command->subtype = type;
	command->def = definition;
	statement->relation = ddl_relation_name(relid);
	statement->objtype = OBJECT_TABLE;
	statement->cmds = list_make1(command);
	return statement;
}

/*
 * Returns the ObjectAddresses that an object depends on if "forward" is set, and otherwise those
 * that depend on it.
 */
static List *
follow_dependencies(Oid classid, Oid objid, bool forward)
{
	Relation depend = table_open(DependRelationId, AccessShareLock);
	List *objects = NIL;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&keys[0], forward ? Anum_pg_depend_classid : Anum_pg_depend_refclassid,
				BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(classid));
	ScanKeyInit(&keys[1], forward ? Anum_pg_depend_objid : Anum_pg_depend_refobjid,
				BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(objid));
	scan = systable_beginscan(depend, forward ? DependDependerIndexId : DependReferenceIndexId,
							  true, NULL, lengthof(keys), keys);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_depend row = (Form_pg_depend) GETSTRUCT(tuple);
		ObjectAddress *object = palloc(sizeof(ObjectAddress));

		ObjectAddressSubSet(*object, forward ? row->refclassid : row->classid,
							forward ? row->refobjid : row->objid,
							forward ? row->refobjsubid : row->objsubid);
		objects = lappend(objects, object);
	}
	systable_endscan(scan);
	table_close(depend, AccessShareLock);
	return objects;
}

/*
 * Lifts privilege checks, around calls that evaluate nothing of the user's.  An
 * error needs no cleanup: aborting restores the user.
 */
static SavedUser
become_superuser(void)
{
	SavedUser saved;

	GetUserIdAndSecContext(&saved.user, &saved.security_context);
	SetUserIdAndSecContext(BOOTSTRAP_SUPERUSERID,
						   saved.security_context | SECURITY_LOCAL_USERID_CHANGE);
	return saved;
}

/* Undoes become_superuser(). */
static void
resume_user(SavedUser saved)
{
	SetUserIdAndSecContext(saved.user, saved.security_context);
}
