/*
 * historical.h
 *	  Ordinary statements whose query has table() or a bare duration.
 */
#ifndef STREAMEXT_SYNTAX_LOWER_HISTORICAL_H
#define STREAMEXT_SYNTAX_LOWER_HISTORICAL_H

#include "parser/parse_node.h"

#include "syntax/intercept/span.h"

extern bool historical_text_may_hold(const char *text);
extern bool historical_find_query(Span *span);
extern bool historical_replace(ParseState *pstate, Query *query, Span *span);

#endif
