/*
 * grammar.h
 *	  From the text of a stream statement to a StreamStmt.
 */
#ifndef STREAMEXT_SYNTAX_STATEMENT_GRAMMAR_H
#define STREAMEXT_SYNTAX_STATEMENT_GRAMMAR_H

#include "syntax/syntax.h"

/* Limits on one statement */
#define MAX_STATEMENT_MEGABYTES 1
#define MAX_NESTING_DEPTH 64

extern Node *grammar_parse_query_text(const char *query_text);
extern StreamStmt *grammar_parse(ParseState *pstate, const char *start, const char *end);
extern const char *grammar_command_tag(const StreamStmt *stmt);

#endif
