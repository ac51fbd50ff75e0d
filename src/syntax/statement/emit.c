/*
 * emit.c
 *	  Parses the EMIT clause, which follows a stream's query.
 *
 *	EMIT AFTER WINDOW CLOSE [WITH DELAY duration] [AND TIMEOUT duration]
 *	EMIT PERIODIC duration
 *	EMIT ON UPDATE
 */
#include "postgres.h"

#include "syntax/intercept/token.h"
#include "syntax/lower/dialect.h"
#include "syntax/statement/emit.h"

static void parse_closing(Reader *reader, StreamStmt *stmt, Token first);
static Node *parse_duration_clause(Reader *reader, const char **end);
static bool ends_duration(Token token);

/* Whether the clause starts at the reader's token.  EMIT is not reserved, so it may be a name. */
bool
emit_ends_query(const Reader *reader)
{
	Reader ahead = *reader;

	if (!token_is(reader->token, "emit"))
		return false;
	if (reader_accept(&ahead, "EMIT AFTER WINDOW"))
		return true;
	if (reader_accept(&ahead, "EMIT ON UPDATE"))
		return ahead.token.kind == TOKEN_END || token_is(ahead.token, ")") ||
			   token_is(ahead.token, "with") || token_is(ahead.token, "using");
	return reader_accept(&ahead, "EMIT PERIODIC") &&
		   (ahead.token.kind == TOKEN_NUMBER || ahead.token.kind == TOKEN_STRING ||
			token_is(ahead.token, "interval") || token_is(ahead.token, "("));
}

/* Parses the clause if it comes next, and says whether it did.  The query has been parsed. */
bool
emit_parse(Reader *reader, StreamStmt *stmt)
{
	Token first = reader->token;
	const char *end;

	if (!reader_accept(reader, "EMIT"))
		return false;
	if (stmt->emit != NULL)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("multiple EMIT clauses not allowed"),
				errhint("Give each clause once."), reader_errposition(reader, first));
	stmt->emit = palloc0(sizeof(EmitClause));
	stmt->emit->location = reader_location(reader, first);

	if (reader_accept(reader, "AFTER"))
		parse_closing(reader, stmt, first);
	else if (reader_accept(reader, "PERIODIC"))
		stmt->emit->period = parse_duration_clause(reader, &end);
	else if (!reader_accept(reader, "ON UPDATE"))
		reader_syntax_error(reader, "AFTER WINDOW CLOSE, PERIODIC or ON UPDATE");
	return true;
}

/* Parses what follows EMIT AFTER.  It changes the query's meaning, so it joins the query's text. */
static void
parse_closing(Reader *reader, StreamStmt *stmt, Token first)
{
	const char *written = reader->pstate->p_sourcetext + stmt->emit->location;
	const char *end;

	reader_expect(reader, "WINDOW");
	end = reader->token.end;
	reader_expect(reader, "CLOSE");
	stmt->emit->closes_windows = true;
	if (reader_accept(reader, "WITH DELAY"))
		stmt->emit->delay = parse_duration_clause(reader, &end);
	if (reader_accept(reader, "AND"))
	{
		reader_expect(reader, "TIMEOUT");
		stmt->emit->timeout = parse_duration_clause(reader, &end);
	}
	stmt->query_text = psprintf("%s %s", stmt->query_text, pnstrdup(written, end - first.start));
}

/* Parses an expression that runs up to the next clause, and sets *end to where it ends. */
static Node *
parse_duration_clause(Reader *reader, const char **end)
{
	Token first = reader->token;

	if (ends_duration(first))
		reader_syntax_error(reader, "a duration");
	do
	{
		if (token_is(reader->token, "("))
			reader->token = token_closing(reader->token);
		*end = reader_advance(reader).end;
	} while (!ends_duration(reader->token));
	return dialect_parse_expression(reader, first, *end);
}

/* Whether a token, outside parentheses, cannot be part of a duration. */
static bool
ends_duration(Token token)
{
	static const char *const words[] = {")",		  "and",		 "emit",  "with",	   "using",
										"tablespace", "distributed", "order", "partition", NULL};

	return token.kind == TOKEN_END || token_is_any(token, words);
}
