/*
 * inputs.c
 *	  Records which tables are input streams, and their retention.
 *
 * An input stream has no query, state or frontier, and so no row in the "stream" catalog.  It is
 * a table with the trigger INPUT_TRIGGER.  Its retention is in the arguments of a second trigger,
 * whose column list names the time column.  So PostgreSQL dumps and upgrades all of it, and
 * follows a rename of that column.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_trigger.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/syscache.h"

#include "catalog/ddl.h"
#include "catalog/inputs.h"
#include "catalog/names.h"
#include "compat/compat.h"

#define INPUT_FUNCTION "input"

static HeapTuple find_trigger(Relation triggers, Oid relid, const char *name);

/* Whether a relation is an input stream.  It need not be locked. */
bool
is_input_stream(Oid relid)
{
	Relation triggers = table_open(TriggerRelationId, AccessShareLock);
	bool is_marked = find_trigger(triggers, relid, INPUT_TRIGGER) != NULL;

	table_close(triggers, AccessShareLock);
	return is_marked || is_unstored_input(relid);
}

/* Whether a relation is an input stream that stores nothing.  It need not be locked. */
bool
is_unstored_input(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	Oid method;

	if (!HeapTupleIsValid(tuple))
		return false;
	method = ((Form_pg_class) GETSTRUCT(tuple))->relam;
	ReleaseSysCache(tuple);
	return OidIsValid(method) && method == get_am_oid(UNSTORED_ACCESS_METHOD, true);
}

/* Whether one of a stream's sources is an input stream that stores nothing. */
bool
stream_reads_unstored_input(const Stream *stream)
{
	ListCell *cell;

	foreach(cell, stream->sources)
	{
		if (is_unstored_input(((StreamSource *) lfirst(cell))->relid))
			return true;
	}
	return false;
}

/* Returns the OIDs of this database's input streams, which are not locked. */
List *
catalog_input_streams(void)
{
	Oid function = public_function(INPUT_FUNCTION, InvalidOid);
	List *inputs = NIL;
	Relation triggers;
	ListCell *cell;

	if (!OidIsValid(function))
		return NIL;
	triggers = table_open(TriggerRelationId, AccessShareLock);
	foreach(cell, ddl_dependent_objects(ProcedureRelationId, function))
	{
		const ObjectAddress *object = lfirst(cell);
		HeapTuple tuple;
		Form_pg_trigger trigger;

		if (object->classId != TriggerRelationId)
			continue;
		tuple = get_catalog_object_by_oid(triggers, Anum_pg_trigger_oid, object->objectId);
		if (tuple == NULL)
			continue;
		trigger = (Form_pg_trigger) GETSTRUCT(tuple);
		if (namestrcmp(&trigger->tgname, INPUT_TRIGGER) == 0)
			inputs = lappend_oid(inputs, trigger->tgrelid);
	}
	table_close(triggers, AccessShareLock);
	return inputs;
}

/* Makes a table an input stream, replacing any marker that it has. */
void
input_add_marker(Oid relid)
{
	CreateTrigStmt *trigger = makeNode(CreateTrigStmt);

	trigger->replace = true;
	trigger->trigname = INPUT_TRIGGER;
	trigger->timing = TRIGGER_TYPE_BEFORE;
	trigger->events = TRIGGER_TYPE_UPDATE;
	ddl_create_trigger(relid, trigger, INPUT_FUNCTION);
}

/* Returns the retention of an input stream; NULL if it keeps its events for ever, or has none. */
InputRetention *
input_retention_read(Oid relid)
{
	Relation triggers = table_open(TriggerRelationId, AccessShareLock);
	HeapTuple tuple = find_trigger(triggers, relid, INPUT_RETENTION_TRIGGER);
	Form_pg_trigger trigger = tuple != NULL ? (Form_pg_trigger) GETSTRUCT(tuple) : NULL;
	InputRetention *retention = NULL;

	if (trigger != NULL && trigger->tgnargs == 2 && trigger->tgattr.dim1 == 1)
	{
		bool isnull;
		Datum arguments =
			heap_getattr(tuple, Anum_pg_trigger_tgargs, RelationGetDescr(triggers), &isnull);

		/* Each argument is stored with its terminating zero. */
		retention = palloc(sizeof(InputRetention));
		retention->period = VARDATA(DatumGetByteaPCopy(arguments));
		retention->time_zone = retention->period + strlen(retention->period) + 1;
		retention->column = trigger->tgattr.values[0];
	}
	table_close(triggers, AccessShareLock);
	return retention;
}

/* Records the retention of a locked input stream, or with NULL removes it. */
void
input_retention_store(Oid relid, const InputRetention *retention)
{
	Oid former = get_trigger_oid(relid, INPUT_RETENTION_TRIGGER, true);
	CreateTrigStmt *trigger = makeNode(CreateTrigStmt);

	if (retention == NULL)
	{
		if (OidIsValid(former))
			ddl_drop(TriggerRelationId, former);
		return;
	}
	trigger->replace = true;
	trigger->trigname = INPUT_RETENTION_TRIGGER;
	trigger->timing = TRIGGER_TYPE_BEFORE;
	trigger->events = TRIGGER_TYPE_INSERT | TRIGGER_TYPE_UPDATE;
	trigger->columns = list_make1(makeString(get_attname(relid, retention->column, false)));
	trigger->args = list_make2(makeString(pstrdup(retention->period)),
							   makeString(pstrdup(retention->time_zone)));
	ddl_create_trigger(relid, trigger, INPUT_FUNCTION);
}

/* Returns a copy of a table's trigger with this name, if that calls streamext.input(); or NULL. */
static HeapTuple
find_trigger(Relation triggers, Oid relid, const char *name)
{
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&keys[0], Anum_pg_trigger_tgrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relid));
	ScanKeyInit(&keys[1], Anum_pg_trigger_tgname, BTEqualStrategyNumber, F_NAMEEQ,
				CStringGetDatum(name));
	scan = systable_beginscan(triggers, TriggerRelidNameIndexId, true, NULL, lengthof(keys), keys);
	tuple = heap_copytuple(systable_getnext(scan));
	systable_endscan(scan);

	if (tuple == NULL ||
		((Form_pg_trigger) GETSTRUCT(tuple))->tgfoid != public_function(INPUT_FUNCTION, InvalidOid))
		return NULL;
	return tuple;
}
