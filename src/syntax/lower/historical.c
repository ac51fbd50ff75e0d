/*
 * historical.c
 *	  Lets an ordinary SELECT or CREATE VIEW use the streaming functions, over stored rows.
 *
 * Such a statement holds a table(...) or a bare duration, which stock SQL cannot.
 * While PostgreSQL parses it, its query is overwritten by an empty SELECT.  Once that
 * is analyzed, we analyze the user's text and put the result in its place.  All that
 * follows, from privileges to plan caching, is PostgreSQL's.
 */
#include "postgres.h"

#include "parser/analyze.h"

#include "syntax/intercept/placeholder.h"
#include "syntax/intercept/span.h"
#include "syntax/intercept/token.h"
#include "syntax/lower/dialect.h"
#include "syntax/lower/historical.h"
#include "syntax/lower/lowering.h"
#include "syntax/statement/reader.h"

static Token query_start(Token first, const char *end);
static bool is_placeholder(const Query *query);
static bool is_word_character(char c);

/*
 * Might a text have table(...) or a duration?  Every query pays for this test, so
 * it does not ask what is inside a string.
 */
pg_attribute_hot bool
historical_text_may_hold(const char *text)
{
	for (const char *p = text; *p != '\0';)
	{
		Token word = {
			.kind = *p >= '0' && *p <= '9' ? TOKEN_NUMBER : TOKEN_WORD, .start = p, .end = p};

		while (is_word_character(*word.end))
			word.end++;
		p = word.end > p ? word.end : p + 1;
		if (word.kind == TOKEN_NUMBER ? token_duration_unit(word) != NULL
									  : word.end - word.start == 5 && token_is(word, "table"))
			return true;
	}
	return false;
}

/*
 * Is a statement of PostgreSQL's a historical one?  If so, sets the span's clause to
 * its query.  This neither raises errors nor allocates memory.
 */
bool
historical_find_query(Span *span)
{
	Token start = query_start(token_at(span->start), span->end);
	Token previous = start;
	bool found = false;

	span->clause_start = start.start;
	span->clause_end = span->end;
	for (Token token = start; token.start < span->end; token = token_after(token))
	{
		Token next = token_after(token);

		/* A view's WITH [LOCAL | CASCADED] CHECK OPTION is not part of its query. */
		if (token_is(token, "with") &&
			(token_is(next, "check") || token_is(token_after(next), "check")))
		{
			span->clause_end = token.start;
			break;
		}
		found |= token_starts_table_call(previous, token) || token_duration_unit(token) != NULL;
		previous = token;
	}
	return found && span->clause_end - span->clause_start >= (int) strlen(QUERY_PLACEHOLDER);
}

/*
 * If a statement that was just analyzed is the placeholder of a historical one,
 * replaces it by that, fills in the span and returns true.
 */
pg_attribute_hot bool
historical_replace(ParseState *pstate, Query *query, Span *span)
{
	const char *text = pstate->p_sourcetext;
	RawStmt raw = {.type = T_RawStmt,
				   .stmt = NULL,
				   .stmt_location = query->stmt_location,
				   .stmt_len = query->stmt_len};
	ParseState *own;
	Reader reader;
	Node *select;
	Span next;

	if (!is_placeholder(query) || text == NULL || query->stmt_location < 0 ||
		!span_next(text + query->stmt_location, span) || span->kind != SPAN_OTHER ||
		!historical_find_query(span))
		return false;

	/* The query inside a utility statement may come with the location of the whole text. */
	if (query->stmt_len == 0 && span_next(span->end, &next))
		return false;

	own = make_parsestate(NULL);
	own->p_sourcetext = text;
	own->p_queryEnv = pstate->p_queryEnv;
	own->p_paramref_hook = pstate->p_paramref_hook;
	own->p_coerce_param_hook = pstate->p_coerce_param_hook;
	own->p_ref_hook_state = pstate->p_ref_hook_state;

	reader_init(&reader, own, span->start, span->end);
	raw.stmt = dialect_parse_historical(&reader, reader.text + (span->end - text));
	select = *query_of_statement(&raw.stmt);
	if (!IsA(select, SelectStmt) || ((SelectStmt *) select)->intoClause != NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a historical query must be a SELECT, without INTO"),
				errhint("Put the query in a view, and read that."),
				parser_errposition(own, (int) (span->clause_start - text)));
	dialect_lower_historical(own, (SelectStmt *) select, IsA(raw.stmt, ViewStmt));

	/* CREATE VIEW analyzes its query when it runs, and that is what we have been given. */
	if (IsA(raw.stmt, ViewStmt))
		raw.stmt = select;
	*query = *transformTopLevelStmt(own, &raw);
	return true;
}

/* The first token of a statement's query; the end of a text if it is of no kind that we take. */
static Token
query_start(Token first, const char *end)
{
	static const char *const modifiers[] = {"or",		"replace",		"temp", "temporary",
											"unlogged", "materialized", NULL};
	static const char *const options[] = {"analyze", "analyse", "verbose", NULL};
	static const char *const starts[] = {"select", "with", "(", NULL};
	Token token = token_after(first);

	if (token_is(first, "create"))
	{
		while (token_is_any(token, modifiers))
			token = token_after(token);
		if (!token_is(token, "view") && !token_is(token, "table"))
			return (Token){.kind = TOKEN_END, .start = end, .end = end};
		while (token.start < end && !token_is(token, "as"))
			token = token_after(token_nesting(token) > 0 ? token_closing(token) : token);
		first = token_after(token);
	}
	else if (token_is(first, "explain"))
	{
		if (token_is(token, "(") && !token_is_any(token_after(token), starts))
			token = token_after(token_closing(token));
		while (token_is_any(token, options))
			token = token_after(token);
		first = token;
	}
	return first.start < end && token_is_any(first, starts)
			   ? first
			   : (Token){.kind = TOKEN_END, .start = end, .end = end};
}

/* Is this an empty SELECT, or a statement that wraps one which is analyzed with it? */
static bool
is_placeholder(const Query *query)
{
	Node *utility = query->utilityStmt;

	if (utility != NULL)
		query = (Query *) *query_of_statement(&utility);
	return IsA(query, Query) && query->commandType == CMD_SELECT && query->targetList == NIL &&
		   query->rtable == NIL && query->cteList == NIL;
}

/* Can the byte be part of a number or an unquoted name? */
static bool
is_word_character(char c)
{
	return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}
