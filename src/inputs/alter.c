/*
 * alter.c
 *	  ALTER STREAM on an input stream.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "commands/tablecmds.h"
#include "storage/lmgr.h"

#include "capture/capture.h"
#include "catalog/ddl.h"
#include "catalog/inputs.h"
#include "compat/compat.h"
#include "inputs/inputs.h"
#include "inputs/options.h"
#include "inputs/unstored.h"

static void check_owner(const RangeVar *name, Oid relid, Oid former_relid, void *arg);
static void change_options(ParseState *pstate, Oid relid, const StreamStmt *stmt);
static void stop_storing(ParseState *pstate, Oid relid, int location);
static void drop_plain_indexes(ParseState *pstate, Oid relid, int location);
static void change_access_method(Oid relid, const char *method);

/*
 * If a name is that of an input stream, checks that the user owns it, locks it and returns its
 * OID.  Otherwise returns InvalidOid.
 */
Oid
input_find_own(const RangeVar *name, LOCKMODE lockmode)
{
	Oid relid = RangeVarGetRelid(name, NoLock, true);

	if (!is_input_stream(relid))
		return InvalidOid;
	relid = RangeVarGetRelidExtended(name, lockmode, RVR_MISSING_OK, check_owner, NULL);
	return is_input_stream(relid) ? relid : InvalidOid;
}

/* Carries out an ALTER STREAM and returns true, if it names an input stream and applies to one. */
bool
input_try_alter(ParseState *pstate, const StreamStmt *stmt)
{
	bool has_options =
		stmt->kind == STREAM_STMT_SET_OPTIONS || stmt->kind == STREAM_STMT_RESET_OPTIONS;
	Oid relid;

	if (stmt->kind == STREAM_STMT_PAUSE || stmt->kind == STREAM_STMT_RESUME)
		return false;
	relid = input_find_own(linitial(stmt->names),
						   has_options ? ShareRowExclusiveLock : AccessExclusiveLock);
	if (!OidIsValid(relid))
		return false;

	if (has_options)
		change_options(pstate, relid, stmt);
	else if (stmt->kind == STREAM_STMT_RENAME)
		ddl_rename_table(relid, stmt->new_name);
	else if (stmt->kind == STREAM_STMT_SET_SCHEMA)
		ddl_move_table(relid, stmt->new_name);
	else
		ATExecChangeOwner(relid, get_rolespec_oid(stmt->new_owner, false), false,
						  AccessExclusiveLock);
	CommandCounterIncrement();
	return true;
}

/* A RangeVarGetRelidCallback that lets only the owner lock a stream. */
static void
check_owner(const RangeVar *name, Oid relid, Oid former_relid, void *arg)
{
	if (OidIsValid(relid) && !pg_class_ownercheck(relid, GetUserId()))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("must be owner of stream %s", name->relname));
}

/* SET or RESET.  A retention that becomes zero, or ceases to be, changes the access method. */
static void
change_options(ParseState *pstate, Oid relid, const StreamStmt *stmt)
{
	bool is_reset = stmt->kind == STREAM_STMT_RESET_OPTIONS;
	InputOptions options = input_options_read(pstate, stmt->options, is_reset);

	if (options.retention != NULL && options.stores_nothing != is_unstored_input(relid))
	{
		LockRelationOid(relid, AccessExclusiveLock);
		if (options.stores_nothing)
			stop_storing(pstate, relid, options.retention->location);
		else
			change_access_method(relid, "heap");
	}
	input_options_apply_retention(pstate, relid, &options);

	if (options.storage == NIL)
		return;
	if (!is_reset && is_unstored_input(relid))
		unstored_refuse(pstate, linitial_node(DefElem, options.storage)->location,
						"storage parameters");
	ddl_alter_table(relid, is_reset ? AT_ResetRelOptions : AT_SetRelOptions,
					(Node *) options.storage);
}

/* Purges all events of a stored input stream, and has it store no more. */
static void
stop_storing(ParseState *pstate, Oid relid, int location)
{
	TruncateStmt *truncate = makeNode(TruncateStmt);

	unstored_check_triggers(pstate, location, relid);
	drop_plain_indexes(pstate, relid, location);
	truncate->relations = list_make1(ddl_relation_name(relid));
	truncate->behavior = DROP_RESTRICT;
	ddl_run((Node *) truncate);
	change_access_method(relid, UNSTORED_ACCESS_METHOD);
}

/* Drops the indexes of a table that is to store nothing.  Raises if one enforces a constraint. */
static void
drop_plain_indexes(ParseState *pstate, Oid relid, int location)
{
	Relation rel = table_open(relid, NoLock);
	List *indexes = RelationGetIndexList(rel);
	ListCell *cell;

	table_close(rel, NoLock);
	foreach(cell, indexes)
	{
		Relation index = index_open(lfirst_oid(cell), AccessExclusiveLock);

		if (index->rd_index->indisunique || index->rd_index->indisexclusion)
			unstored_refuse(pstate, location, UNSTORED_NO_INDEX);
		index_close(index, NoLock);
		ddl_drop(RelationRelationId, lfirst_oid(cell));
	}
}

/* Gives an empty input stream another access method, and the capture triggers that go with it. */
static void
change_access_method(Oid relid, const char *method)
{
	AlterTableStmt *statement = makeNode(AlterTableStmt);
	AlterTableCmd *command = makeNode(AlterTableCmd);
	List *readers = catalog_readers_of(relid);
	int32 log_id = readers != NIL ? ((StreamSource *) linitial(readers))->log_id : NO_LOG;

	/* A table that stores nothing cannot be decoded. */
	if (log_id != NO_LOG)
		capture_install(relid, log_id);

	command->subtype = AT_SetAccessMethod;
	command->name = pstrdup(method);
	statement->relation = ddl_relation_name(relid);
	statement->objtype = OBJECT_TABLE;
	statement->cmds = list_make1(command);
	ddl_run((Node *) statement);

	if (log_id != NO_LOG)
		capture_restore_triggers(relid, log_id);
}
