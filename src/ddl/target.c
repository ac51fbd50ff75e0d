/*
 * target.c
 *	  Keeps a stream's table equal to its query: refuses direct writes, and DDL
 *	  that would change its columns or rows.
 */
#include "postgres.h"

#include "catalog/index.h"
#include "catalog/namespace.h"

#include "build/build.h"
#include "build/row_security.h"
#include "catalog/ddl.h"
#include "catalog/names.h"
#include "catalog/streams.h"
#include "compat/compat.h"
#include "ddl/tables.h"

PG_FUNCTION_INFO_V1(streamext_guard);

static void refuse_on_stream(Oid relid, const char *action, const char *hint);

/* streamext.guard().  A table that was restored without its stream can be written. */
Datum
streamext_guard(PG_FUNCTION_ARGS)
{
	Relation rel;

	if (!CALLED_AS_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("streamext.guard() can only be called as a trigger"));
	rel = ((TriggerData *) fcinfo->context)->tg_relation;
	refuse_on_stream(RelationGetRelid(rel), "write to", "Change the tables that it reads instead.");
	if (RelationGetNamespace(rel) == get_namespace_oid(INTERNAL_SCHEMA, true))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot write to \"%s\", which is part of a stream",
					   RelationGetRelationName(rel)),
				errhint("Change the tables that the stream reads instead."));
	return PointerGetDatum(NULL);
}

/* Refuses a subcommand of ALTER TABLE that would harm a stream. */
void
target_before_alter(Oid relid, const AlterTableCmd *command)
{
	switch (command->subtype)
	{
		case AT_AddColumn:
		case AT_DropColumn:
		case AT_AlterColumnType:
		case AT_AddOf:
			refuse_on_stream(relid, "change the columns of",
							 "They are those of its query.  To append one, use CREATE OR REPLACE "
							 "STREAM.  Otherwise drop the stream and create it again.");
			break;
		case AT_AttachPartition:
		case AT_DetachPartition:
			refuse_on_stream(relid, "change the partitions of", "The stream manages them itself.");
			break;
		case AT_AddInherit:
			refuse_on_stream(relid, "give a parent to", "Use a view with UNION ALL instead.");
			break;
		case AT_SetUnLogged:
			refuse_on_stream(relid, "turn off logging for",
							 "After a crash it would be empty, and never catch up.");
			break;
		case AT_SetAccessMethod:
			refuse_on_stream(relid, "change the access method of",
							 "Drop the stream and create it again.");
			break;
		case AT_ChangeOwner:
			if (get_rel_relispartition(relid))
				refuse_on_stream(relid, "change the owner of a partition of",
								 "Use ALTER STREAM ... OWNER TO.");
			break;
		case AT_DisableTrigAll:
		case AT_DisableTrigUser:
			refuse_on_stream(relid, "disable all triggers of",
							 "Disable your own triggers by name.");
			break;
		case AT_DisableTrig:
		case AT_EnableTrig:
		case AT_EnableReplicaTrig:
			target_protect_trigger(relid, command->name);
			break;
		default:
			break;
	}
}

/* Reacts to a subcommand of ALTER TABLE that has run. */
void
target_after_alter(Oid relid, const AlterTableCmd *command)
{
	Stream *stream = catalog_stream_holding(relid);

	if (stream == NULL)
		return;
	if (command->subtype == AT_ChangeOwner)
		pass_on_ownership(stream);
	else if (command->subtype == AT_EnableRowSecurity || command->subtype == AT_DisableRowSecurity)
	{
		if (relid == stream->target)
			pass_on_row_security(stream);
	}
	else if (command->subtype == AT_EnableTrigAll || command->subtype == AT_EnableTrigUser)
	{
		/* The guard must go on firing in every replication role. */
		if (!stream_is_distributed(stream))
			ddl_guard(relid);
	}
}

/* Refuses what has just made a stream some other table's parent or child. */
void
target_check_relatives(Oid child, Oid parent)
{
	const char *hint = "A stream holds the rows of its query, and no others.";
	Stream *stream = catalog_stream_by_target(child);

	refuse_on_stream(parent, get_rel_relispartition(child) ? "add a partition to" : "inherit from",
					 hint);
	if (stream != NULL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot make a partition of stream \"%s\"", stream->name),
				errhint("%s", hint));
}

/* Refuses to drop a partition without its stream. */
void
target_before_drop(Oid relid, List *also_dropped)
{
	Stream *stream = catalog_stream_holding(relid);

	if (stream != NULL && !list_member_oid(also_dropped, stream->target))
		refuse_on_stream(relid, "drop a partition of", "The stream manages them itself.");
}

/* Refuses to drop the index by which a stream's rows are found. */
void
target_before_drop_index(Oid index)
{
	Stream *stream = catalog_stream_by_target(IndexGetRelation(index, true));

	if (stream != NULL &&
		ddl_depends_on(RelationRelationId, index, internal_relid(definition_name(stream->id))))
		ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot drop index %s because stream %s requires it", get_rel_name(index),
					   stream->name),
				errhint("Maintenance finds the stream's rows by it."));
}

/* Raises if this is the name of a stream's guard. */
void
target_protect_trigger(Oid relid, const char *name)
{
	if (strcmp(name, GUARD_TRIGGER) == 0)
		refuse_on_stream(relid, "change the guard trigger of",
						 "It keeps the stream equal to its query.");
}

/* Raises if a table is a stream or one of its partitions. */
static void
refuse_on_stream(Oid relid, const char *action, const char *hint)
{
	Stream *stream = catalog_stream_holding(relid);

	if (stream != NULL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot %s stream \"%s\"", action, stream->name), errhint("%s", hint));
}
