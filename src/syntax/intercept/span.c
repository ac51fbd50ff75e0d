/*
 * span.c
 *	  Splits a text into statements and tells ours from PostgreSQL's.
 *
 * A statement is called ours only if PostgreSQL's grammar cannot accept it;
 * that is why valid SQL keeps its meaning.  Nothing here raises an error or
 * allocates memory.
 */
#include "postgres.h"

#include "parser/scansup.h"

#include "syntax/intercept/span.h"
#include "syntax/intercept/token.h"
#include "syntax/lower/historical.h"

/* Setting this bit folds an ASCII letter to lower case. */
#define LOWER 0x20

static bool may_start_ours(const char *p);
static bool may_start_query(const char *p);
static bool is_create_table(Token first);
static const char *stream_statement_end(Token first);
static const char *other_statement_end(Token first);

/*
 * Might the text hold a statement of ours?  Every message pays for this test,
 * so it reads only the start of the text and what follows each semicolon,
 * without asking whether that semicolon is inside a string.  Only a text with a
 * query is read in full.
 */
pg_attribute_hot bool
span_text_may_be_ours(const char *text)
{
	const char *first = token_skip_space(text);
	bool has_query = may_start_query(first);

	if (may_start_ours(first))
		return true;

	for (const char *p = strchr(text, ';'); p != NULL; p = strchr(p, ';'))
	{
		p++;
		while (scanner_isspace(*p))
			p++;

		/* Following each comment from here could take quadratic time. */
		if ((p[0] == '-' && p[1] == '-') || (p[0] == '/' && p[1] == '*'))
			return true;
		if (may_start_ours(p))
			return true;
		has_query |= may_start_query(p);
	}
	return has_query && historical_text_may_hold(text);
}

/*
 * Finds the first statement at or after the position, which is the start of a
 * text or the end of a statement.  Returns false if there is none.
 */
bool
span_next(const char *position, Span *span)
{
	Token first = token_at(position);

	while (token_is(first, ";"))
		first = token_after(first);
	if (first.kind == TOKEN_END)
		return false;

	*span = (Span){.kind = span_stream_kind(first), .start = first.start};
	span->end = span->kind != SPAN_OTHER ? stream_statement_end(first) : other_statement_end(first);

	if (is_create_table(first))
	{
		Token clause = span_find_distributed_by(first, span->end);
		Token close;

		if (clause.kind == TOKEN_END)
			return true;

		close = token_closing(token_after(token_after(clause)));
		if (token_is(close, ")"))
		{
			span->kind = SPAN_DISTRIBUTED_TABLE;
			span->clause_start = clause.start;
			span->clause_end = close.end;
		}
	}
	return true;
}

/* Tells from its first words which stream statement this is, if any. */
SpanKind
span_stream_kind(Token first)
{
	static const char *const ddl_verbs[] = {"create", "alter", "refresh", "drop", NULL};
	Token second = token_after(first);

	if (token_is(first, "subscribe") || (token_is(first, "copy") && token_is(second, "(") &&
										 token_is(token_after(second), "subscribe")))
		return SPAN_SUBSCRIBE;
	if (token_is(first, "explain") && token_is(span_after_explain_options(first), "stream"))
		return SPAN_EXPLAIN_STREAM;

	if (token_is(first, "create") && token_is(second, "or") &&
		token_is(token_after(second), "replace"))
		second = token_after(token_after(second));
	if (token_is_any(first, ddl_verbs) && token_is(second, "stream"))
		return SPAN_STREAM_DDL;

	return SPAN_OTHER;
}

/* Given the word EXPLAIN, returns the token after its options, or else the end of the statement. */
Token
span_after_explain_options(Token first)
{
	Token token = token_after(first);
	int depth = 0;

	if (!token_is(token, "("))
	{
		if (token_is(token, "analyze") || token_is(token, "analyse"))
			token = token_after(token);
		return token_is(token, "verbose") ? token_after(token) : token;
	}
	do
	{
		depth += token_nesting(token);
		token = token_after(token);
	} while (depth > 0 && token.kind != TOKEN_END && !token_is(token, ";"));
	return token;
}

/*
 * Returns the first word of a "DISTRIBUTED BY (" that lies before the end and
 * outside parentheses, or else a TOKEN_END.
 *
 * In "FROM distributed by (a)" these words are a table, its alias and a column
 * alias, so they are no clause where a table's name can come.
 */
Token
span_find_distributed_by(Token first, const char *end)
{
	static const char *const before_table[] = {"from", "join", "only", ",", ".", NULL};
	Token previous = first;
	int depth = 0;

	for (Token token = first; token.start < end; token = token_after(token))
	{
		depth += token_nesting(token);
		if (depth == 0 && token_is(token, "distributed") && !token_is_any(previous, before_table))
		{
			Token by = token_after(token);

			if (token_is(by, "by") && token_is(token_after(by), "("))
				return token;
		}
		previous = token;
	}
	return (Token){.kind = TOKEN_END, .start = end, .end = end};
}

/* Are the first letters here those of a word that starts one of our statements? */
static pg_attribute_hot bool
may_start_ours(const char *p)
{
	switch (p[0] | LOWER)
	{
		case 'a': /* ALTER */
			return (p[1] | LOWER) == 'l';
		case 'c': /* CREATE, COPY */
			return (p[1] | LOWER) == 'r' || ((p[1] | LOWER) == 'o' && (p[2] | LOWER) == 'p');
		case 'd': /* DROP */
			return (p[1] | LOWER) == 'r';
		case 'e': /* EXPLAIN */
			return (p[1] | LOWER) == 'x' && (p[2] | LOWER) == 'p';
		case 'r': /* REFRESH */
			return (p[1] | LOWER) == 'e';
		case 's': /* SUBSCRIBE */
			return (p[1] | LOWER) == 'u';
		default:
			return false;
	}
}

/* Are the first letters here those of SELECT or WITH, or a parenthesis? */
static bool
may_start_query(const char *p)
{
	return p[0] == '(' || (p[0] | LOWER) == 'w' ||
		   ((p[0] | LOWER) == 's' && (p[1] | LOWER) == 'e' && (p[2] | LOWER) == 'l');
}

/* Is this CREATE TABLE, of any persistence? */
static bool
is_create_table(Token first)
{
	static const char *const modifiers[] = {"global",	 "local",	 "temp",
											"temporary", "unlogged", NULL};
	Token token = first;

	if (!token_is(first, "create"))
		return false;
	do
		token = token_after(token);
	while (token_is_any(token, modifiers));

	return token_is(token, "table");
}

/* Returns the end of a stream statement, which holds no semicolon. */
static const char *
stream_statement_end(Token first)
{
	const char *end = first.end;

	for (Token token = first; token.kind != TOKEN_END && !token_is(token, ";");
		 token = token_after(token))
		end = token.end;
	return end;
}

/*
 * Returns the end of a statement of PostgreSQL's.  A rule has semicolons inside
 * parentheses, and a function between BEGIN ATOMIC and END.
 */
static const char *
other_statement_end(Token first)
{
	bool is_create = token_is(first, "create");
	bool in_body = false;
	int depth = 0;
	Token previous = first;

	for (Token token = first; token.kind != TOKEN_END; token = token_after(token))
	{
		depth += token_nesting(token);

		if (in_body)
		{
			/* Unlike the END of a CASE, the body's stands where a statement could. */
			if (token_is(token, "end") && (token_is(previous, ";") || token_is(previous, "atomic")))
				in_body = false;
		}
		else if (depth <= 0)
		{
			if (token_is(token, ";"))
				break;
			in_body = is_create && token_is(previous, "begin") && token_is(token, "atomic");
		}
		previous = token;
	}
	return previous.end;
}
