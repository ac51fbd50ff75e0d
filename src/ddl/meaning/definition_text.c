/*
 * definition_text.c
 *	  Spells a stream's query with the names that its objects have now.
 *
 * This is PostgreSQL's own deparsing, except that each mark is put back as it was written:
 *
 *	(t CROSS JOIN streamext.streaming('insert'::text) "*STREAMING 1*")		STREAMING INSERT t
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "utils/ruleutils.h"

#include "catalog/streams.h"
#include "ddl/meaning/meaning.h"
#include "engine/engine.h"
#include "engine/owner/owner.h"
#include "syntax/intercept/token.h"

#define MARK_ALIAS_PREFIX "\"*STREAMING "

/* Where the parts of one deparsed mark are. */
typedef struct DeparsedMark
{
	Token open;			  /* the parenthesis before the marked item */
	const char *item_end; /* of that item */
	Token mode;			  /* a string */
	Token close;
} DeparsedMark;

static bool read_mark(Token open, DeparsedMark *mark);
static void append_mark(StringInfo text, const DeparsedMark *mark);

/* The query of a stream, as its owner could write it in CREATE STREAM. */
char *
meaning_deparse_definition(const Stream *stream)
{
	OwnerContext owner = engine_become_owner(stream);
	const char *deparsed = pg_get_querydef(engine_stored_query(stream), false);
	const char *copied = token_skip_space(deparsed);
	StringInfoData text;

	engine_leave_owner(owner);
	initStringInfo(&text);
	for (Token token = token_at(copied); token.kind != TOKEN_END; token = token_after(token))
	{
		DeparsedMark mark;

		if (!token_is(token, "(") || !read_mark(token, &mark))
			continue;
		appendBinaryStringInfo(&text, copied, (int) (token.start - copied));
		append_mark(&text, &mark);
		token = mark.close;
		copied = token.end;
	}
	appendStringInfoString(&text, copied);
	return text.data;
}

/* Whether a parenthesis opens the join of a table or view with its mark.  If so, fills in *mark. */
static bool
read_mark(Token open, DeparsedMark *mark)
{
	Token token = token_after(open);

	*mark = (DeparsedMark){.open = open, .close = token_closing(open)};
	if (token_is(token, "(") || token_is(token, "select"))
		return false;

	/* The item is a name, and perhaps an alias with a list of columns. */
	while (token.start < mark->close.start && !token_is(token, "cross"))
	{
		if (token_is(token, "("))
			token = token_closing(token);
		mark->item_end = token.end;
		token = token_after(token);
	}

	/* What follows is JOIN, the function's name, its one argument and its alias. */
	while (token.start < mark->close.start && !token_is(token, "("))
		token = token_after(token);
	if (token.start >= mark->close.start)
		return false;
	mark->mode = token_after(token);
	token = token_after(token_closing(token));
	return mark->mode.kind == TOKEN_STRING && token_after(token).start == mark->close.start &&
		   strncmp(token.start, MARK_ALIAS_PREFIX, strlen(MARK_ALIAS_PREFIX)) == 0;
}

/* Appends "STREAMING", the mode unless it is the default, and the item. */
static void
append_mark(StringInfo text, const DeparsedMark *mark)
{
	appendStringInfoString(text, "STREAMING ");
	if (strncmp(mark->mode.start, "'bare'", strlen("'bare'")) != 0)
	{
		for (const char *letter = mark->mode.start + 1; letter < mark->mode.end - 1; letter++)
			appendStringInfoChar(text, (char) pg_ascii_toupper((unsigned char) *letter));
		appendStringInfoChar(text, ' ');
	}
	appendBinaryStringInfo(text, mark->open.end, (int) (mark->item_end - mark->open.end));
}
