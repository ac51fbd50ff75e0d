/*
 * guard.c
 *	  Keeps the rows of an input stream events: refuses UPDATE, and DDL that would undo that.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_trigger.h"

#include "catalog/inputs.h"
#include "compat/compat.h"
#include "inputs/inputs.h"
#include "inputs/options.h"
#include "inputs/unstored.h"
#include "worker/input_purge.h"

PG_FUNCTION_INFO_V1(streamext_input);

static bool is_time_column(Oid relid, const char *name);
static void refuse_on_input(Oid relid, const char *action, const char *hint);

/* streamext.input(): refuses an UPDATE, and has a worker look for expired rows after an INSERT. */
Datum
streamext_input(PG_FUNCTION_ARGS)
{
	const TriggerData *data = (TriggerData *) fcinfo->context;

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_FOR_STATEMENT(data->tg_event))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("streamext.input() can only be called by the triggers of an input stream"),
				errhint("Use CREATE STREAM."));
	if (TRIGGER_FIRED_BY_UPDATE(data->tg_event))
		refuse_on_input(RelationGetRelid(data->tg_relation), "update",
						"Its rows are events.  Insert another event that corrects the first.");
	input_purge_request_at_commit();
	return PointerGetDatum(NULL);
}

/* Refuses a subcommand of ALTER TABLE that would harm an input stream, or make a table one. */
void
input_before_alter(Oid relid, const AlterTableCmd *command)
{
	switch (command->subtype)
	{
		case AT_SetUnLogged:
			refuse_on_input(relid, "turn off logging for",
							"To store no events, set retention to 0.");
			break;
		case AT_SetAccessMethod:
			if (is_unstored_input(relid) ||
				strcmp(command->name != NULL ? command->name : default_table_access_method,
					   UNSTORED_ACCESS_METHOD) == 0)
				ereport(
					ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
					errmsg("cannot change to or from access method \"%s\"", UNSTORED_ACCESS_METHOD),
					errhint("Change the retention of an input stream with ALTER STREAM."));
			break;
		case AT_DisableTrigAll:
		case AT_DisableTrigUser:
			refuse_on_input(relid, "disable all triggers of", "Disable your own triggers by name.");
			break;
		case AT_DisableTrig:
		case AT_EnableTrig:
		case AT_EnableReplicaTrig:
			input_protect_trigger(relid, command->name);
			break;
		case AT_DropColumn:
			if (is_time_column(relid, command->name))
				refuse_on_input(relid, "drop the time column of",
								"First set another time_column, or reset retention.");
			break;
		case AT_AlterColumnType:
			/*
			 * PostgreSQL refuses if a trigger depends on the column.
			 * It is made anew afterwards.
			 */
			if (is_time_column(relid, command->name))
			{
				(void) deleteDependencyRecordsForClass(
					TriggerRelationId, get_trigger_oid(relid, INPUT_RETENTION_TRIGGER, false),
					RelationRelationId, DEPENDENCY_NORMAL);
				CommandCounterIncrement();
			}
			break;
		default:
			break;
	}
}

/* Reacts to a subcommand of ALTER TABLE that has run. */
void
input_after_alter(Oid relid, const AlterTableCmd *command)
{
	if (is_unstored_input(relid))
		unstored_check_triggers(NULL, -1, relid);

	if (command->subtype == AT_AlterColumnType && is_time_column(relid, command->name))
	{
		InputRetention *retention = input_retention_read(relid);

		input_check_time_type(NULL, -1, command->name, get_atttype(relid, retention->column));
		input_retention_store(relid, retention);
		input_purge_request_at_commit();
	}

	/* Our triggers must go on firing in every replication role. */
	if ((command->subtype == AT_EnableTrigAll || command->subtype == AT_EnableTrigUser) &&
		is_input_stream(relid))
	{
		InputRetention *retention = input_retention_read(relid);

		input_add_marker(relid);
		if (retention != NULL)
			input_retention_store(relid, retention);
	}
}

/* Refuses an index on a table that stores nothing, before CONCURRENTLY can leave an invalid one. */
void
input_before_create_index(const IndexStmt *statement)
{
	if (statement->concurrent &&
		is_unstored_input(RangeVarGetRelid(statement->relation, NoLock, true)))
		unstored_refuse(NULL, -1, UNSTORED_NO_INDEX);
}

/* Refuses a trigger that has just been created, if its table stores no rows for it to fetch. */
void
input_after_create_trigger(const CreateTrigStmt *statement)
{
	Oid relid = RangeVarGetRelid(statement->relation, NoLock, true);

	if (is_unstored_input(relid))
		unstored_check_triggers(NULL, -1, relid);
}

/* Refuses what has just made an input stream some other table's parent or child. */
void
input_check_relatives(Oid child, Oid parent)
{
	const char *hint = "Use a view with UNION ALL instead.";

	refuse_on_input(parent, "inherit from", hint);
	refuse_on_input(child, "give a parent to", hint);
}

/* Raises if this is the name of one of the triggers that make a table an input stream. */
void
input_protect_trigger(Oid relid, const char *name)
{
	if (strcmp(name, INPUT_TRIGGER) == 0 || strcmp(name, INPUT_RETENTION_TRIGGER) == 0)
		refuse_on_input(relid, psprintf("change trigger \"%s\" of", name),
						"The trigger is part of the stream.  Use ALTER STREAM or DROP STREAM.");
}

/* Whether a table is an input stream whose retention goes by the column with this name. */
static bool
is_time_column(Oid relid, const char *name)
{
	const InputRetention *retention = input_retention_read(relid);

	return retention != NULL && retention->column == get_attnum(relid, name);
}

/* Raises if a table is an input stream. */
static void
refuse_on_input(Oid relid, const char *action, const char *hint)
{
	if (is_input_stream(relid))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot %s input stream \"%s\"", action, get_rel_name(relid)),
				errhint("%s", hint));
}
