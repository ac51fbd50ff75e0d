/*
 * hint.c
 *	  Points to streamext.execute() when PostgreSQL's parser trips over one of
 *	  our statements.
 *
 * The statement may be inside a function body, and so inside a string.  It is
 * therefore recognized from the words around the error, not by tokenizing from
 * the start of the text.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "parser/scansup.h"
#include "tcop/tcopprot.h"

#include "syntax/intercept/hint.h"
#include "syntax/intercept/token.h"

static bool is_our_keyword(const char *text, const char *position);
static Token word_before(const char *text, const char *position);

/* Adds the hint to an error that is being reported, if it applies. */
void
hint_add_to_error(ErrorData *error)
{
	bool internal = error->internalpos > 0;
	const char *text = internal ? error->internalquery : debug_query_string;
	int position = internal ? error->internalpos : error->cursorpos;

	if (error->sqlerrcode != ERRCODE_SYNTAX_ERROR || error->hint != NULL || text == NULL ||
		position <= 0)
		return;

	if (is_our_keyword(text, text + pg_mbcharcliplen(text, (int) strlen(text), position - 1)))
		error->hint = MemoryContextStrdup(error->assoc_context,
										  "This syntax of streamext is not available here. "
										  "Pass the statement to streamext.execute().");
}

/* Is the word here the first at which one of our statements departs from SQL? */
static bool
is_our_keyword(const char *text, const char *position)
{
	static const char *const before_stream[] = {"create",  "replace", "alter",	 "refresh", "drop",
												"explain", "analyze", "analyse", "verbose", NULL};
	Token token = token_at(position);

	if (token_is(token, "stream"))
		return token_is_any(word_before(text, position), before_stream);
	return token_is(token, "distributed") && token_is(token_after(token), "by");
}

/* Returns the word that only white space separates from the position. */
static Token
word_before(const char *text, const char *position)
{
	Token word = {.kind = TOKEN_WORD, .start = position, .end = position};

	while (word.end > text && scanner_isspace(word.end[-1]))
		word.end--;

	word.start = word.end;
	while (word.start > text && isalpha((unsigned char) word.start[-1]))
		word.start--;
	return word;
}
