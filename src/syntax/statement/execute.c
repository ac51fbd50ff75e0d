/*
 * execute.c
 *	  streamext.execute(), the way to run our statements without interception.
 */
#include "postgres.h"

#include "access/xact.h"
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

/* NULL unless the library was preloaded */
static StreamStmtHandler statement_handler;

static List *parse_statements(const char *text);
static Statement *parse_statement(ParseState *pstate, const Span *span);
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
	statements = parse_statements(sql);

	foreach(cell, statements)
	{
		Statement *statement = lfirst(cell);
		ParseState *pstate = make_text_parsestate(sql);

		CommandCounterIncrement();
		PushActiveSnapshot(GetTransactionSnapshot());
		result = statement->stream != NULL ? run_stream_statement(pstate, statement->stream)
										   : run_table_statement(pstate, statement);
		PopActiveSnapshot();
	}
	CommandCounterIncrement();
	error_context_stack = callback.previous;

	PG_RETURN_TEXT_P(cstring_to_text(result));
}

/* Parses the whole text into Statements, so that a syntax error comes first. */
static List *
parse_statements(const char *text)
{
	ParseState *pstate = make_text_parsestate(text);
	List *statements = NIL;
	Span span;

	for (const char *position = text; span_next(position, &span); position = span.end)
		statements = lappend(statements, parse_statement(pstate, &span));

	if (statements == NIL)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("streamext.execute() was given no statement"),
				errhint("Pass CREATE, ALTER, REFRESH, DROP or EXPLAIN STREAM."));
	return statements;
}

/* Parses one statement, refusing those that cannot run inside a function. */
static Statement *
parse_statement(ParseState *pstate, const Span *span)
{
	Statement *statement = palloc0(sizeof(Statement));
	int location = (int) (span->start - pstate->p_sourcetext);

	statement->span = *span;

	if (span->kind == SPAN_OTHER)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("streamext.execute() runs only stream statements"),
				errhint("Pass CREATE, ALTER, REFRESH, DROP or EXPLAIN STREAM, "
						"or CREATE TABLE with DISTRIBUTED BY."),
				parser_errposition(pstate, location));

	if (span->kind == SPAN_DISTRIBUTED_TABLE)
		statement->table = parse_table(pstate, span);
	else
		statement->stream = grammar_parse(pstate, span->start, span->end);

	if (statement->stream != NULL && statement->stream->concurrently)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("CREATE STREAM CONCURRENTLY is not supported in streamext.execute()"),
				errhint("Leave out CONCURRENTLY."), parser_errposition(pstate, location));
	if (span->kind == SPAN_SUBSCRIBE)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("SUBSCRIBE is not supported in streamext.execute()"),
				errhint("Send it from the client, as a statement of its own."),
				parser_errposition(pstate, location));
	return statement;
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
