/*
 * grammar.c
 *	  Parses stream statements.  What follows CREATE is left to create_grammar.c.
 */
#include "postgres.h"

#include "syntax/intercept/span.h"
#include "syntax/intercept/token.h"
#include "syntax/lower/unmarked.h"
#include "syntax/statement/create_grammar.h"
#include "syntax/statement/emit.h"
#include "syntax/statement/grammar.h"
#include "syntax/statement/option_grammar.h"
#include "syntax/statement/reader.h"
#include "syntax/statement/subscribe_grammar.h"
#include "syntax/syntax.h"

/*
 * Lead-ins under which PostgreSQL's grammar reads our roles and conditions.  Each
 * is shorter than the shortest text that can precede its use.
 */
#define OWNER_LEAD_IN "ALTER TABLE t "
#define CONDITION_LEAD_IN "COPY t FROM''WHERE "

static void check_tokens(const Reader *reader);
static void parse_alter(Reader *reader, StreamStmt *stmt);
static RoleSpec *parse_owner(Reader *reader);
static void parse_refresh(Reader *reader, StreamStmt *stmt);
static void parse_drop(Reader *reader, StreamStmt *stmt);
static void parse_explain(Reader *reader, StreamStmt *stmt);
static void parse_subscribe(Reader *reader, StreamStmt *stmt);

/*
 * Parses the part of pstate's text between the two pointers, whose first words
 * span_stream_kind() has recognized.
 */
StreamStmt *
grammar_parse(ParseState *pstate, const char *start, const char *end)
{
	StreamStmt *stmt = palloc0(sizeof(StreamStmt));
	Reader reader;

	if (end - start > MAX_STATEMENT_MEGABYTES * 1024L * 1024L)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("stream statement exceeds the limit of %d MB of statement text",
					   MAX_STATEMENT_MEGABYTES),
				errhint("Move part of the query into a view."));

	reader_init(&reader, pstate, start, end);
	check_tokens(&reader);

	if (reader_accept(&reader, "CREATE"))
		create_grammar_parse(&reader, stmt);
	else if (reader_accept(&reader, "ALTER STREAM"))
		parse_alter(&reader, stmt);
	else if (reader_accept(&reader, "DROP STREAM"))
		parse_drop(&reader, stmt);
	else if (reader_accept(&reader, "REFRESH STREAM"))
		parse_refresh(&reader, stmt);
	else if (token_is(reader.token, "explain"))
		parse_explain(&reader, stmt);
	else
		parse_subscribe(&reader, stmt);

	reader_expect_end(&reader);
	return stmt;
}

/* The raw tree of a query as a stream's record has it, without its EMIT clause. */
Node *
grammar_parse_query_text(const char *query_text)
{
	ParseState *pstate = make_parsestate(NULL);
	const char *text = psprintf("CREATE STREAM s AS (%s)", query_text);

	pstate->p_sourcetext = text;
	return grammar_parse(pstate, text, text + strlen(text))->query;
}

/* Returns the tag that tells a client which statement has completed. */
const char *
grammar_command_tag(const StreamStmt *stmt)
{
	switch (stmt->kind)
	{
		case STREAM_STMT_CREATE:
			return "CREATE STREAM";
		case STREAM_STMT_PAUSE:
		case STREAM_STMT_RESUME:
		case STREAM_STMT_SET_OPTIONS:
		case STREAM_STMT_RESET_OPTIONS:
		case STREAM_STMT_RENAME:
		case STREAM_STMT_SET_OWNER:
		case STREAM_STMT_SET_SCHEMA:
			return "ALTER STREAM";
		case STREAM_STMT_REFRESH:
			return "REFRESH STREAM";
		case STREAM_STMT_DROP:
			return "DROP STREAM";
		case STREAM_STMT_EXPLAIN:
			return "EXPLAIN STREAM";
		case STREAM_STMT_SUBSCRIBE:
			return "SUBSCRIBE";
	}
	pg_unreachable();
}

/*
 * Refuses a statement that nests too deeply.  Also refuses a semicolon, so that
 * no part of the text can turn out to be several statements; one gets here only
 * if standard_conforming_strings changed since the statement was delimited.
 */
static void
check_tokens(const Reader *reader)
{
	Reader scan = *reader;
	int depth = 0;

	for (; scan.token.kind != TOKEN_END; reader_advance(&scan))
	{
		if (token_is(scan.token, ";"))
			reader_expect_end(&scan);

		depth = Max(depth + token_nesting(scan.token), 0);
		if (depth > MAX_NESTING_DEPTH)
			ereport(ERROR, errcode(ERRCODE_STATEMENT_TOO_COMPLEX),
					errmsg("stream statement exceeds the limit of %d levels of nesting",
						   MAX_NESTING_DEPTH),
					errhint("Move part of the query into a view."),
					reader_errposition(&scan, scan.token));
	}
}

/* Parses what follows ALTER STREAM. */
static void
parse_alter(Reader *reader, StreamStmt *stmt)
{
	stmt->missing_ok = reader_accept(reader, "IF EXISTS");
	stmt->names = list_make1(reader_relation(reader));

	if (reader_accept(reader, "PAUSE"))
		stmt->kind = STREAM_STMT_PAUSE;
	else if (reader_accept(reader, "RESUME"))
	{
		stmt->kind = STREAM_STMT_RESUME;
		stmt->force = reader_accept(reader, "FORCE");
	}
	else if (reader_accept(reader, "SET SCHEMA"))
	{
		stmt->kind = STREAM_STMT_SET_SCHEMA;
		stmt->new_name = reader_name(reader);
	}
	else if (reader_accept(reader, "SET"))
	{
		stmt->kind = STREAM_STMT_SET_OPTIONS;
		stmt->options = option_grammar_parse(reader);
	}
	else if (reader_accept(reader, "RESET"))
	{
		stmt->kind = STREAM_STMT_RESET_OPTIONS;
		stmt->options = option_grammar_parse_names(reader);
	}
	else if (reader_accept(reader, "RENAME"))
	{
		stmt->kind = STREAM_STMT_RENAME;
		reader_expect(reader, "TO");
		stmt->new_name = reader_name(reader);
	}
	else if (token_is(reader->token, "owner"))
	{
		stmt->kind = STREAM_STMT_SET_OWNER;
		stmt->new_owner = parse_owner(reader);
	}
	else
		reader_syntax_error(reader, "PAUSE, RESUME, SET, RESET, RENAME TO, OWNER TO or SET SCHEMA");
}

/* Parses "OWNER TO role". */
static RoleSpec *
parse_owner(Reader *reader)
{
	const char *start = reader->token.start;
	RawStmt *raw;

	reader_expect(reader, "OWNER TO");
	if (!token_is_label(reader->token))
		reader_syntax_error(reader, "a role");

	raw = reader_delegate(reader, OWNER_LEAD_IN, start, reader_advance(reader).end);
	return linitial_node(AlterTableCmd, castNode(AlterTableStmt, raw->stmt)->cmds)->newowner;
}

/* Parses what follows REFRESH STREAM. */
static void
parse_refresh(Reader *reader, StreamStmt *stmt)
{
	Token first;
	const char *end;
	CopyStmt *copy;

	stmt->kind = STREAM_STMT_REFRESH;
	stmt->concurrently = reader_accept(reader, "CONCURRENTLY");
	stmt->names = list_make1(reader_relation(reader));
	stmt->force = reader_accept(reader, "FORCE");
	if (!reader_accept(reader, "WHERE"))
		return;

	first = reader->token;
	if (first.kind == TOKEN_END)
		reader_syntax_error(reader, "a condition");
	do
		end = reader_advance(reader).end;
	while (reader->token.kind != TOKEN_END);
	copy = castNode(CopyStmt, reader_delegate(reader, CONDITION_LEAD_IN, first.start, end)->stmt);
	stmt->where = copy->whereClause;
}

/* Parses what follows DROP STREAM. */
static void
parse_drop(Reader *reader, StreamStmt *stmt)
{
	stmt->kind = STREAM_STMT_DROP;
	stmt->missing_ok = reader_accept(reader, "IF EXISTS");

	do
		stmt->names = lappend(stmt->names, reader_relation(reader));
	while (reader_accept(reader, ","));

	stmt->behavior = DROP_RESTRICT;
	if (reader_accept(reader, "CASCADE"))
		stmt->behavior = DROP_CASCADE;
	else
		reader_accept(reader, "RESTRICT");
}

/* Reads EXPLAIN [options] STREAM name.  PostgreSQL reads the options, as those of a SELECT. */
static void
parse_explain(Reader *reader, StreamStmt *stmt)
{
	const char *start = reader->token.start;
	Token keyword = span_after_explain_options(reader->token);

	reader->token = keyword;
	reader_expect(reader, "STREAM");
	memcpy(reader->text + reader_location(reader, keyword), "SELECT", keyword.end - keyword.start);

	stmt->kind = STREAM_STMT_EXPLAIN;
	stmt->options =
		castNode(ExplainStmt, reader_delegate(reader, "", start, keyword.end)->stmt)->options;
	stmt->names = list_make1(reader_relation(reader));
}

/* Parses SUBSCRIBE. */
static void
parse_subscribe(Reader *reader, StreamStmt *stmt)
{
	stmt->kind = STREAM_STMT_SUBSCRIBE;
	stmt->with_data = true;
	subscribe_strip_copy(reader);
	reader_expect(reader, "SUBSCRIBE");

	if (token_is_name(reader->token))
		stmt->names = list_make1(reader_relation(reader));
	else if (token_is(reader->token, "("))
	{
		(void) create_grammar_parse_query(reader, stmt);
		(void) emit_parse(reader, stmt);
		stmt->query = unmarked_stream_all(reader, stmt->query);
	}
	else
		reader_syntax_error(reader, "a stream's name, or a query in parentheses");
	subscribe_parse_clauses(reader, stmt);
}
