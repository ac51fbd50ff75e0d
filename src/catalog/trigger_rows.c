/*
 * trigger_rows.c
 *	  Adds and removes simple triggers without locking out a table's writers.
 *
 * CREATE and DROP TRIGGER take strong locks so that a trigger starts and stops at
 * a known point.  The executor does not need them: a statement works with its own
 * copy of the triggers, and skips an event whose trigger has gone.  The caller
 * holds at least SHARE UPDATE EXCLUSIVE, which keeps out other DDL.  Unless it
 * holds more, transactions that have already written to the table may miss the
 * change.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/catalog.h"
#include "catalog/indexing.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_trigger.h"
#include "commands/comment.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/syscache.h"

#include "catalog/ddl.h"
#include "catalog/names.h"
#include "catalog/trigger_rows.h"
#include "compat/compat.h"

static Oid insert_trigger_row(Oid relid, const CreateTrigStmt *statement, Oid function);
static void note_has_triggers(Oid relid);

/*
 * As ddl_create_trigger(), for a trigger on a plain table with one argument and
 * no condition.  Replacing a trigger does take the usual lock.
 */
void
ddl_add_trigger(Oid relid, CreateTrigStmt *statement, const char *function)
{
	ObjectAddress called = {.classId = ProcedureRelationId,
							.objectId = public_function(function, InvalidOid)};
	ObjectAddress trigger = {.classId = TriggerRelationId};

	if (OidIsValid(get_trigger_oid(relid, statement->trigname, true)))
	{
		ddl_create_trigger(relid, statement, function);
		return;
	}
	trigger.objectId = insert_trigger_row(relid, statement, called.objectId);
	note_has_triggers(relid);
	recordDependencyOn(&trigger, &called, DEPENDENCY_NORMAL);
	ddl_depend(TriggerRelationId, trigger.objectId, relid, DEPENDENCY_AUTO);
	InvokeObjectPostCreateHookArg(TriggerRelationId, trigger.objectId, 0, true);
}

/* Removes a trigger that ddl_add_trigger() has made. */
void
ddl_remove_trigger(Oid relid, Oid trigger)
{
	Relation triggers = table_open(TriggerRelationId, RowExclusiveLock);
	HeapTuple tuple = get_catalog_object_by_oid(triggers, Anum_pg_trigger_oid, trigger);

	if (tuple == NULL)
		elog(ERROR, "could not find tuple for trigger %u", trigger);
	InvokeObjectDropHookArg(TriggerRelationId, trigger, 0, PERFORM_DELETION_INTERNAL);
	CatalogTupleDelete(triggers, &tuple->t_self);
	table_close(triggers, RowExclusiveLock);

	deleteDependencyRecordsFor(TriggerRelationId, trigger, false);
	DeleteComments(trigger, TriggerRelationId, 0);
	CacheInvalidateRelcacheByRelid(relid);
	CommandCounterIncrement();
}

/* Adds the row of pg_trigger.  The columns that are not set here are zero or false. */
static Oid
insert_trigger_row(Oid relid, const CreateTrigStmt *statement, Oid function)
{
	Relation triggers = table_open(TriggerRelationId, RowExclusiveLock);
	Oid trigger = GetNewOidWithIndex(triggers, TriggerOidIndexId, Anum_pg_trigger_oid);
	const char *argument = strVal(linitial(statement->args));
	Datum values[Natts_pg_trigger] = {0};
	bool nulls[Natts_pg_trigger] = {0};
	NameData name;

	namestrcpy(&name, statement->trigname);
	values[Anum_pg_trigger_oid - 1] = ObjectIdGetDatum(trigger);
	values[Anum_pg_trigger_tgrelid - 1] = ObjectIdGetDatum(relid);
	values[Anum_pg_trigger_tgname - 1] = NameGetDatum(&name);
	values[Anum_pg_trigger_tgfoid - 1] = ObjectIdGetDatum(function);
	values[Anum_pg_trigger_tgtype - 1] = Int16GetDatum(
		(int16) (statement->timing | statement->events | (statement->row ? TRIGGER_TYPE_ROW : 0)));
	values[Anum_pg_trigger_tgenabled - 1] = CharGetDatum(TRIGGER_FIRES_ALWAYS);
	values[Anum_pg_trigger_tgattr - 1] = PointerGetDatum(buildint2vector(NULL, 0));

	/* Each argument is stored with its terminating zero. */
	values[Anum_pg_trigger_tgnargs - 1] = Int16GetDatum(1);
	values[Anum_pg_trigger_tgargs - 1] =
		PointerGetDatum(cstring_to_text_with_len(argument, (int) strlen(argument) + 1));
	nulls[Anum_pg_trigger_tgqual - 1] = true;
	nulls[Anum_pg_trigger_tgoldtable - 1] = true;
	nulls[Anum_pg_trigger_tgnewtable - 1] = true;

	CatalogTupleInsert(triggers, heap_form_tuple(RelationGetDescr(triggers), values, nulls));
	table_close(triggers, RowExclusiveLock);
	return trigger;
}

/* Sets a table's relhastriggers, and makes every process reload its triggers. */
static void
note_has_triggers(Oid relid)
{
	Relation classes = table_open(RelationRelationId, RowExclusiveLock);
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for relation %u", relid);
	if (!((Form_pg_class) GETSTRUCT(tuple))->relhastriggers)
	{
		((Form_pg_class) GETSTRUCT(tuple))->relhastriggers = true;
		CatalogTupleUpdate(classes, &tuple->t_self, tuple);
	}
	CacheInvalidateRelcacheByRelid(relid);
	table_close(classes, RowExclusiveLock);
}
