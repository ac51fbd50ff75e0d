/*
 * execute.c
 *	  streamext.execute() and streamext.run(), the ways to run our statements without interception.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "fmgr.h"
#include "lib/stringinfo.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "syntax/intercept/span.h"
#include "syntax/statement/distributed.h"
#include "syntax/statement/execute.h"
#include "syntax/statement/grammar.h"
#include "syntax/statement/reader.h"
#include "syntax/syntax.h"

/* A parsed statement: one of the two pointers is set. */
typedef struct Statement
{
	Span span;
	StreamStmt *stream;
	RawStmt *table; /* CREATE TABLE, without its DISTRIBUTED BY */
} Statement;

/* What has been given the statements. */
typedef enum Caller
{
	CALLER_FUNCTION,
	CALLER_ATOMIC_PROCEDURE, /* in a transaction block or a function, so it cannot commit */
	CALLER_PROCEDURE
} Caller;

#define CALLER_NAME(caller)                                                                        \
	((caller) == CALLER_FUNCTION ? "streamext.execute()" : "streamext.run()")

/* NULL unless the library was preloaded */
static StreamStmtHandler statement_handler;

static const char *run_text(char *sql, Caller caller);
static List *parse_statements(const char *text, Caller caller);
static Statement *parse_statement(ParseState *pstate, const Span *span, Caller caller);
static void refuse_commits(ParseState *pstate, const StreamStmt *stmt, Caller caller, int location);
static RawStmt *parse_table(ParseState *pstate, const Span *span);
static const char *run_stream_statement(ParseState *pstate, const StreamStmt *stmt);
static const char *run_table_statement(ParseState *pstate, const Statement *statement);
static ParseState *make_text_parsestate(const char *text);
static void report_internal_position(void *arg);

/* Has streamext.execute() pass stream statements to the handler. */
void
execute_init(StreamStmtHandler handler)
{
	statement_handler = handler;
}

PG_FUNCTION_INFO_V1(streamext_execute);
PG_FUNCTION_INFO_V1(streamext_run);

/*
 * streamext.execute(statement text) RETURNS text
 *
 * Runs one or more of our statements.  Returns the command tag of the last, or
 * its output if it is EXPLAIN STREAM.
 */
Datum
streamext_execute(PG_FUNCTION_ARGS)
{
	char *sql = text_to_cstring(PG_GETARG_TEXT_PP(0));

	PG_RETURN_TEXT_P(cstring_to_text(run_text(sql, CALLER_FUNCTION)));
}

/*
 * CALL streamext.run(statement text)
 *
 * Runs what streamext.execute() does and, where a procedure can commit, the concurrent statements.
 */
Datum
streamext_run(PG_FUNCTION_ARGS)
{
	bool is_atomic = fcinfo->context == NULL || !IsA(fcinfo->context, CallContext) ||
					 castNode(CallContext, fcinfo->context)->atomic || IsSubTransaction();
	char *sql = PG_ARGISNULL(0) ? pstrdup("") : text_to_cstring(PG_GETARG_TEXT_PP(0));

	SPI_connect_ext(is_atomic ? 0 : SPI_OPT_NONATOMIC);
	(void) run_text(sql, is_atomic ? CALLER_ATOMIC_PROCEDURE : CALLER_PROCEDURE);
	SPI_finish();
	PG_RETURN_VOID();
}

/* Runs the statements in a text, and returns what streamext.execute() says of the last. */
static const char *
run_text(char *sql, Caller caller)
{
	ErrorContextCallback callback = {
		.previous = error_context_stack, .callback = report_internal_position, .arg = sql};
	const char *result = NULL;
	List *statements;
	ListCell *cell;

	if (statement_handler == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("streamext must be loaded at server start"),
				errhint("Add shared_preload_libraries = 'streamext' to postgresql.conf "
						"and restart the server."));

	error_context_stack = &callback;
	statements = parse_statements(sql, caller);

	foreach(cell, statements)
	{
		Statement *statement = lfirst(cell);
		ParseState *pstate = make_text_parsestate(sql);
		bool commits = statement->stream != NULL && statement->stream->concurrently;

		/* Only a commit through SPI lets go of the snapshots that the callers' portals hold. */
		if (commits)
			SPI_commit();
		CommandCounterIncrement();
		PushActiveSnapshot(GetTransactionSnapshot());
		result = statement->stream != NULL ? run_stream_statement(pstate, statement->stream)
										   : run_table_statement(pstate, statement);

		/* Such a statement has popped the snapshot, and ends with a commit as at the top level. */
		if (commits)
			SPI_commit();
		else
			PopActiveSnapshot();
	}
	CommandCounterIncrement();
	error_context_stack = callback.previous;
	return result;
}

/* Parses the whole text into Statements, so that a syntax error comes first. */
static List *
parse_statements(const char *text, Caller caller)
{
	ParseState *pstate = make_text_parsestate(text);
	List *statements = NIL;
	Span span;

	for (const char *position = text; span_next(position, &span); position = span.end)
		statements = lappend(statements, parse_statement(pstate, &span, caller));

	if (statements == NIL)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("%s was given no statement", CALLER_NAME(caller)),
				errhint("Pass CREATE, ALTER, REFRESH, DROP or EXPLAIN STREAM."));
	return statements;
}

/* Parses one statement, refusing those that the caller cannot run. */
static Statement *
parse_statement(ParseState *pstate, const Span *span, Caller caller)
{
	Statement *statement = palloc0(sizeof(Statement));
	int location = (int) (span->start - pstate->p_sourcetext);

	statement->span = *span;

	if (span->kind == SPAN_OTHER)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("%s runs only stream statements", CALLER_NAME(caller)),
				errhint("Pass CREATE, ALTER, REFRESH, DROP or EXPLAIN STREAM, "
						"or CREATE TABLE with DISTRIBUTED BY."),
				parser_errposition(pstate, location));

	if (span->kind == SPAN_DISTRIBUTED_TABLE)
		statement->table = parse_table(pstate, span);
	else
		statement->stream = grammar_parse(pstate, span->start, span->end);

	if (statement->stream != NULL && statement->stream->concurrently)
		refuse_commits(pstate, statement->stream, caller, location);
	if (statement->stream != NULL && statement->stream->kind == STREAM_STMT_EXPLAIN &&
		caller != CALLER_FUNCTION)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("EXPLAIN STREAM is not supported in streamext.run()"),
				errhint("Use streamext.execute(), which returns the output."),
				parser_errposition(pstate, location));
	if (span->kind == SPAN_SUBSCRIBE)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("SUBSCRIBE is not supported in %s", CALLER_NAME(caller)),
				errhint("Send it from the client, as a statement of its own."),
				parser_errposition(pstate, location));
	return statement;
}

/* Refuses a concurrent statement, unless the caller can commit. */
static void
refuse_commits(ParseState *pstate, const StreamStmt *stmt, Caller caller, int location)
{
	if (caller == CALLER_FUNCTION)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("%s CONCURRENTLY is not supported in streamext.execute()",
					   grammar_command_tag(stmt)),
				errhint("Use CALL streamext.run(), or leave out CONCURRENTLY."),
				parser_errposition(pstate, location));
	if (caller == CALLER_ATOMIC_PROCEDURE)
		ereport(ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				errmsg("%s CONCURRENTLY cannot run inside a transaction block",
					   grammar_command_tag(stmt)),
				errhint("Call streamext.run() where a procedure can commit: outside a transaction "
						"block, a function and a block with an exception handler."),
				parser_errposition(pstate, location));
}

/* Has PostgreSQL parse a CREATE TABLE, less its DISTRIBUTED BY. */
static RawStmt *
parse_table(ParseState *pstate, const Span *span)
{
	const char *text = pstate->p_sourcetext;
	Reader reader;
	RawStmt *raw;

	reader_init(&reader, pstate, span->start, span->end);
	reader_blank(&reader, reader.text + (span->clause_start - text),
				 reader.text + (span->clause_end - text));

	raw = reader_delegate(&reader, "", reader.token.start, reader.text + (span->end - text));
	raw->stmt_location = (int) (span->start - text);
	raw->stmt_len = (int) (span->end - span->start);
	return raw;
}

/* Runs a stream statement, and returns what streamext.execute() says of it. */
static const char *
run_stream_statement(ParseState *pstate, const StreamStmt *stmt)
{
	List *lines = statement_handler(pstate, stmt);
	StringInfoData output;
	ListCell *cell;

	if (stmt->kind != STREAM_STMT_EXPLAIN)
		return grammar_command_tag(stmt);

	initStringInfo(&output);
	foreach(cell, lines)
	{
		if (foreach_current_index(cell) > 0)
			appendStringInfoChar(&output, '\n');
		appendStringInfoString(&output, lfirst(cell));
	}
	return output.data;
}

/* Runs CREATE TABLE ... DISTRIBUTED BY, and returns its command tag. */
static const char *
run_table_statement(ParseState *pstate, const Statement *statement)
{
	const char *text = pstate->p_sourcetext;
	RawStmt *raw = statement->table;
	const char *tag = CreateCommandName(raw->stmt);
	DistributedTable *table = distributed_before_create(pstate, &statement->span, raw->stmt);
	List *queries = pg_analyze_and_rewrite_fixedparams(raw, text, NULL, 0, NULL);
	PlannedStmt *pstmt = linitial_node(PlannedStmt, pg_plan_queries(queries, text, 0, NULL));

	ProcessUtility(pstmt, text, false, PROCESS_UTILITY_QUERY, NULL, NULL, None_Receiver, NULL);
	distributed_after_create(table);
	return tag;
}

/* Returns a new ParseState for the text. */
static ParseState *
make_text_parsestate(const char *text)
{
	ParseState *pstate = make_parsestate(NULL);

	pstate->p_sourcetext = text;
	return pstate;
}

/* Has an error's position refer to our argument, not to the calling query. */
static void
report_internal_position(void *arg)
{
	int position = geterrposition();

	if (position > 0)
	{
		errposition(0);
		internalerrposition(position);
		internalerrquery(arg);
	}
}
