/*
 * alter.c
 *	  ALTER STREAM and DROP STREAM on the coordinator.
 *
 * What is also a statement on tables is run as that, so that Citus passes it on to the
 * shards, whose streams follow.  The rest is repeated for each shard.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "build/options.h"
#include "catalog/history.h"
#include "catalog/streams.h"
#include "citus/citus.h"
#include "citus/internal.h"
#include "compat/compat.h"
#include "syntax/syntax.h"
#include "util/relation.h"

static void resume(Stream *stream, bool force);
static void change_options(ParseState *pstate, Stream *stream, const StreamStmt *stmt);
static void alter_table(const Stream *stream, const char *action, const char *name);

/* StatementMethods.alter: ALTER STREAM, on a locked stream whose record the caller stores. */
void
citus_alter(ParseState *pstate, Stream *stream, const StreamStmt *stmt)
{
	if (stmt->kind == STREAM_STMT_PAUSE)
	{
		stream->paused = true;
		citus_give_order(stream, ORDER_PAUSE, NIL);
	}
	else if (stmt->kind == STREAM_STMT_RESUME)
		resume(stream, stmt->force);
	else if (stmt->kind == STREAM_STMT_RENAME)
		alter_table(stream, "RENAME TO", stmt->new_name);
	else if (stmt->kind == STREAM_STMT_SET_SCHEMA)
		alter_table(stream, "SET SCHEMA", stmt->new_name);
	else if (stmt->kind == STREAM_STMT_SET_OWNER)
		alter_table(stream, "OWNER TO", get_rolespec_name(stmt->new_owner));
	else
		change_options(pstate, stream, stmt);
}

/* Drops the tables of locked streams, some of which are distributed. */
void
citus_drop(List *targets, DropBehavior behavior)
{
	StringInfoData names;
	ListCell *cell;

	initStringInfo(&names);
	foreach(cell, targets)
		appendStringInfo(&names, "%s%s", names.len > 0 ? ", " : "",
						 portable_name(lfirst_oid(cell)));
	(void) citus_run_sql(
		psprintf("DROP TABLE %s%s", names.data, behavior == DROP_CASCADE ? " CASCADE" : ""), NIL);
}

/* RESUME [FORCE] */
static void
resume(Stream *stream, bool force)
{
	if (stream->broken != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream \"%s\" is broken", stream->name),
				errdetail("Reason: %s.", stream->broken), errhint_broken_stream(stream));
	stream->paused = false;
	citus_give_order(stream, ORDER_RESUME,
					 list_make1(ORDER_FLAG(force && stream_holds_history(stream))));
}

/* SET and RESET.  The table itself gets the storage options too, for shards that move. */
static void
change_options(ParseState *pstate, Stream *stream, const StreamStmt *stmt)
{
	bool sets = stmt->kind == STREAM_STMT_SET_OPTIONS;
	List *changes = NIL;
	ListCell *cell;

	options_alter(pstate, stream, stmt);
	refuse_local_options(pstate, stream);

	foreach(cell, stmt->options)
	{
		DefElem *option = lfirst(cell);
		char *name = option->defnamespace != NULL
						 ? psprintf("%s.%s", option->defnamespace, option->defname)
						 : option->defname;

		if (strcmp(name, "capture") != 0)
			changes =
				lappend(changes,
						option->arg != NULL ? psprintf("%s=%s", name, defGetString(option)) : name);
	}
	if (changes != NIL)
		citus_give_order(stream, sets ? ORDER_SET : ORDER_RESET, list_make1(pack_strings(changes)));
}

/* Runs an ALTER TABLE that ends with a name. */
static void
alter_table(const Stream *stream, const char *action, const char *name)
{
	(void) citus_run_sql(psprintf("ALTER TABLE %s %s %s", portable_name(stream->target), action,
								  quote_identifier(name)),
						 NIL);
}
