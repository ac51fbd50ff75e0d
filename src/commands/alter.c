/*
 * alter.c
 *	  ALTER STREAM.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "commands/tablecmds.h"
#include "storage/lmgr.h"

#include "build/build.h"
#include "build/lookup.h"
#include "build/options.h"
#include "build/sources.h"
#include "capture/capture.h"
#include "catalog/ddl.h"
#include "catalog/history.h"
#include "catalog/names.h"
#include "catalog/streams.h"
#include "catalog/version.h"
#include "commands/commands.h"
#include "commands/methods.h"
#include "compat/compat.h"
#include "engine/engine.h"
#include "inputs/inputs.h"
#include "syntax/syntax.h"
#include "util/relation.h"
#include "worker/worker.h"

static void resume(Stream *stream, bool force);
static void rename_stream(const Stream *stream, const char *name);
static void move_stream(const Stream *stream, const char *schema);
static void change_owner(const Stream *stream, RoleSpec *owner);

/* ALTER STREAM */
void
alter_stream(ParseState *pstate, const StreamStmt *stmt)
{
	Stream *stream;

	if (input_try_alter(pstate, stmt))
		return;
	stream = find_own_stream(linitial(stmt->names), stmt->missing_ok);
	if (stream == NULL)
		return;
	refuse_temporary(stream);
	if (stmt->kind != STREAM_STMT_PAUSE)
		stream_check_format(stream);
	statement_methods(stream)->alter(pstate, stream, stmt);
	catalog_store_stream(stream);
}

/* StatementMethods.alter for a local stream. */
void
local_alter(ParseState *pstate, Stream *stream, const StreamStmt *stmt)
{
	if (stmt->kind == STREAM_STMT_PAUSE)
		stream->paused = true;
	else if (stmt->kind == STREAM_STMT_RESUME)
		resume(stream, stmt->force);
	else if (stmt->kind == STREAM_STMT_RENAME)
		rename_stream(stream, stmt->new_name);
	else if (stmt->kind == STREAM_STMT_SET_SCHEMA)
		move_stream(stream, stmt->new_name);
	else if (stmt->kind == STREAM_STMT_SET_OWNER)
		change_owner(stream, stmt->new_owner);
	else
		options_alter(pstate, stream, stmt);
}

/* RESUME [FORCE] */
static void
resume(Stream *stream, bool force)
{
	stream->paused = false;
	if (stream->broken == NULL)
		stream->broken = unconstify(char *, capture_known_gap(stream));
	if (stream->broken == NULL)
		return;
	if (!stream_holds_history(stream) || !force)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream \"%s\" is broken", stream->name),
				errdetail("Reason: %s.", stream->broken), errhint_broken_stream(stream));
	renew_capture(stream);
	engine_check_sources(stream);
	resume_after_gap(stream);
	status_clear_error(stream->target);
}

/* RENAME TO.  Partitions that are named after the stream follow. */
static void
rename_stream(const Stream *stream, const char *name)
{
	ListCell *cell;

	ddl_rename_table(stream->target, name);
	foreach(cell, find_inheritance_children(stream->target, AccessExclusiveLock))
	{
		const char *old = get_rel_name(lfirst_oid(cell));
		const char *label = partition_name_label(old);

		if (label != NULL && strncmp(old, stream->name, label - 1 - old) == 0)
			ddl_rename_table(
				lfirst_oid(cell),
				ChooseRelationName(name, NULL, label, get_rel_namespace(lfirst_oid(cell)), false));
	}
}

/* SET SCHEMA, for the partitions too. */
static void
move_stream(const Stream *stream, const char *schema)
{
	ListCell *cell;

	LockRelationOid(stream->target, AccessExclusiveLock);
	foreach(cell, find_all_inheritors(stream->target, AccessExclusiveLock, NULL))
		ddl_move_table(lfirst_oid(cell), schema);
}

/* OWNER TO */
static void
change_owner(const Stream *stream, RoleSpec *owner)
{
	ATExecChangeOwner(stream->target, get_rolespec_oid(owner, false), false, AccessExclusiveLock);
	CommandCounterIncrement();
	pass_on_ownership(stream);
}
