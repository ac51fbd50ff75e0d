/*
 * marker.c
 *	  Notices the end of a restore.
 *
 * pg_restore and plain dumps create event triggers after all else but the contents
 * of materialized views, also when they work in parallel.  So every database has
 * one, which never fires.  It goes with the extension but is no member of it, and so
 * is dumped.  When it is created again, all tables, rows, indexes, triggers and
 * privileges are in place.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_event_trigger.h"
#include "catalog/pg_proc.h"
#include "commands/event_trigger.h"
#include "miscadmin.h"
#include "parser/parse_func.h"

#include "catalog/ddl.h"
#include "restore/restore.h"

#define MARKER "streamext_restore"

PG_FUNCTION_INFO_V1(streamext_restore_marker);

/* The marker's function. */
Datum
streamext_restore_marker(PG_FUNCTION_ARGS)
{
	PG_RETURN_VOID();
}

/* Makes room for the marker of a dump, as CREATE EXTENSION has made one already. */
void
marker_before_create(const CreateEventTrigStmt *stmt)
{
	Oid marker = get_event_trigger_oid(MARKER, true);

	if (strcmp(stmt->trigname, MARKER) == 0 && superuser() && OidIsValid(marker))
		ddl_drop(EventTriggerRelationId, marker);
}

/* If a new event trigger is the marker, has it only follow its function, and ends the restore. */
void
marker_after_create(const CreateEventTrigStmt *stmt)
{
	ObjectAddress marker;
	ObjectAddress function;

	if (strcmp(stmt->trigname, MARKER) != 0)
		return;
	ObjectAddressSet(marker, EventTriggerRelationId, get_event_trigger_oid(MARKER, false));
	ObjectAddressSet(function, ProcedureRelationId, LookupFuncName(stmt->funcname, 0, NULL, false));
	deleteDependencyRecordsFor(marker.classId, marker.objectId, false);
	recordDependencyOn(&marker, &function, DEPENDENCY_AUTO);
	CommandCounterIncrement();
	restore_adopt_streams();
}
