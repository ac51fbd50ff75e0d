/*
 * dispatch.c
 *	  Checks that a stream statement can run here, and hands it on.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/snapmgr.h"

#include "build/build.h"
#include "build/lookup.h"
#include "catalog/names.h"
#include "catalog/streams.h"
#include "catalog/version.h"
#include "commands/commands.h"
#include "compat/compat.h"
#include "ddl/meaning/meaning.h"
#include "inputs/inputs.h"
#include "subscribe/subscribe.h"
#include "syntax/syntax.h"
#include "table/fill_progress.h"
#include "worker/lock_waiters.h"
#include "worker/worker.h"

static WaitPolicy wait_policy(const StreamStmt *stmt);
static List *run_statement(ParseState *pstate, const StreamStmt *stmt);
static void run_fill(ParseState *pstate, const StreamStmt *stmt);
static const char *command_name(const StreamStmt *stmt);

/* The StreamStmtHandler: runs a stream statement.  Returns the lines of EXPLAIN, or else NIL. */
List *
command_run(ParseState *pstate, const StreamStmt *stmt)
{
	WaitPolicy former = lock_waiters_declare(wait_policy(stmt));
	List *volatile lines = NIL;

	PG_TRY();
	{
		lines = run_statement(pstate, stmt);
	}
	PG_FINALLY();
	{
		(void) lock_waiters_declare(former);
	}
	PG_END_TRY();
	return lines;
}

/* Shows in streamext.stat_progress_fill that a statement is filling a stream, until it ends. */
void
command_report_fill(const Stream *stream, const StreamStmt *stmt)
{
	fill_progress_begin(stream, command_name(stmt));
}

/* What a stream statement does about a long batch that blocks it. */
static WaitPolicy
wait_policy(const StreamStmt *stmt)
{
	switch (stmt->kind)
	{
		case STREAM_STMT_PAUSE:
		case STREAM_STMT_DROP:
		case STREAM_STMT_REFRESH:
			return WAIT_INTERRUPTING;
		case STREAM_STMT_CREATE:
			/* A new stream needs the result of the batches above it. */
			return stmt->replace ? WAIT_AS_DDL : WAIT_FOR_BATCH;
		case STREAM_STMT_SUBSCRIBE:
		case STREAM_STMT_EXPLAIN:
			return WAIT_FOR_BATCH;
		default:
			return WAIT_AS_DDL;
	}
}

/* Checks and runs a stream statement.  Returns the lines of EXPLAIN, or else NIL. */
static List *
run_statement(ParseState *pstate, const StreamStmt *stmt)
{
	bool commits = stmt->concurrently || stmt->kind == STREAM_STMT_SUBSCRIBE;

	if (!catalog_is_installed())
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("extension \"streamext\" is not installed in this database"),
				errhint("Run: CREATE EXTENSION streamext;"));
	if (stmt->kind == STREAM_STMT_EXPLAIN)
	{
		PreventCommandIfParallelMode(command_name(stmt));
		return explain_stream(pstate, stmt);
	}

	/* A subscriber to kept changes writes nothing; any other checks this itself. */
	if (stmt->kind != STREAM_STMT_SUBSCRIBE)
		check_may_change_streams(command_name(stmt));
	if (stmt->kind != STREAM_STMT_DROP && stmt->kind != STREAM_STMT_PAUSE)
		catalog_require_current();

	/* Only the top level, and a procedure that can commit, pass such statements on. */
	if (commits)
	{
		PreventInTransactionBlock(true, command_name(stmt));
		next_transaction();
		PushActiveSnapshot(GetTransactionSnapshot());
	}

	if (stmt->kind == STREAM_STMT_SUBSCRIBE)
		subscribe_run(pstate, input_expand_subscription(stmt));

	workers_wake_at_commit();
	if (stmt->kind == STREAM_STMT_CREATE || stmt->kind == STREAM_STMT_REFRESH)
		run_fill(pstate, stmt);
	else if (stmt->kind == STREAM_STMT_DROP)
		drop_streams(stmt);
	else if (stmt->kind == STREAM_STMT_RENAME || stmt->kind == STREAM_STMT_SET_SCHEMA)
	{
		MeaningWatch watch = meaning_begin_rename();

		alter_stream(pstate, stmt);
		meaning_end_statement(&watch);
	}
	else
		alter_stream(pstate, stmt);

	if (commits)
		PopActiveSnapshot();
	return NIL;
}

/* Runs a statement that fills a stream. */
static void
run_fill(ParseState *pstate, const StreamStmt *stmt)
{
	PG_TRY();
	{
		if (stmt->kind == STREAM_STMT_CREATE)
			create_stream(pstate, stmt);
		else
			refresh_stream(pstate, stmt);
	}
	PG_FINALLY();
	{
		fill_progress_end();
	}
	PG_END_TRY();
}

/* Returns the name of a statement, for errors and progress reports. */
static const char *
command_name(const StreamStmt *stmt)
{
	switch (stmt->kind)
	{
		case STREAM_STMT_CREATE:
			if (stmt->replace)
				return stmt->concurrently ? "CREATE OR REPLACE STREAM CONCURRENTLY"
										  : "CREATE OR REPLACE STREAM";
			return stmt->concurrently ? "CREATE STREAM CONCURRENTLY" : "CREATE STREAM";
		case STREAM_STMT_SUBSCRIBE:
			return "SUBSCRIBE";
		case STREAM_STMT_REFRESH:
			return stmt->concurrently ? "REFRESH STREAM CONCURRENTLY" : "REFRESH STREAM";
		case STREAM_STMT_DROP:
			return "DROP STREAM";
		case STREAM_STMT_EXPLAIN:
			return "EXPLAIN STREAM";
		default:
			return "ALTER STREAM";
	}
}
