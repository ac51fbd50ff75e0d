/*
 * placeholder.h
 *	  The valid SQL that stands in for our statements while PostgreSQL parses.
 */
#ifndef STREAMEXT_SYNTAX_INTERCEPT_PLACEHOLDER_H
#define STREAMEXT_SYNTAX_INTERCEPT_PLACEHOLDER_H

#include "nodes/nodes.h"

#include "syntax/intercept/span.h"

/* Takes the place of a historical query */
#define QUERY_PLACEHOLDER "SELECT"

extern void placeholder_write(char *text, const Span *span);
extern bool placeholder_recognize(const Node *stmt, const char *text, int location, int length,
								  Span *span);

#endif
