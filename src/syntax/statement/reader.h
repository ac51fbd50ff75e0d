/*
 * reader.h
 *	  The building blocks of our recursive-descent parser.
 */
#ifndef STREAMEXT_SYNTAX_STATEMENT_READER_H
#define STREAMEXT_SYNTAX_STATEMENT_READER_H

#include "nodes/parsenodes.h"
#include "parser/parse_node.h"

#include "compat/compat.h"
#include "syntax/intercept/token.h"

/* A position in one statement of the user's text. */
typedef struct Reader
{
	ParseState *pstate; /* holds the user's text, for error positions */
	char *text;			/* a copy of it that stops where the statement does */
	Token token;		/* the next token to read, in the copy */
} Reader;

extern void reader_init(Reader *reader, ParseState *pstate, const char *start, const char *end);
extern int reader_location(const Reader *reader, Token token);
extern int reader_errposition(const Reader *reader, Token token);
pg_noreturn extern void reader_syntax_error(const Reader *reader, const char *expected);

extern Token reader_advance(Reader *reader);
extern bool reader_accept(Reader *reader, const char *phrase);
extern void reader_expect(Reader *reader, const char *phrase);
extern void reader_expect_end(const Reader *reader);

extern char *reader_name(Reader *reader);
extern RangeVar *reader_relation(Reader *reader);
extern List *reader_column_refs(Reader *reader);
extern Node *reader_parenthesized(Reader *reader, const char *lead_in);

extern void reader_blank(Reader *reader, const char *start, const char *end);
extern RawStmt *reader_delegate(const Reader *reader, const char *lead_in, const char *start,
								const char *end);

#endif
