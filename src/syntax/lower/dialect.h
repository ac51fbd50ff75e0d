/*
 * dialect.h
 *	  From the text of a query with our additions to an analyzed query of plain SQL.
 */
#ifndef STREAMEXT_SYNTAX_LOWER_DIALECT_H
#define STREAMEXT_SYNTAX_LOWER_DIALECT_H

#include "syntax/intercept/token.h"
#include "syntax/statement/reader.h"
#include "syntax/syntax.h"

/* dialect.c: these do not look at the catalogs */
extern Node *dialect_parse_query(Reader *reader, Token first, const char *end);
extern Node *dialect_parse_historical(Reader *reader, const char *end);
extern Node *dialect_parse_expression(Reader *reader, Token first, const char *end);
extern Node *dialect_mark_item(Node *item);

/* lower.c */
extern void dialect_init(void);
extern Query *dialect_analyze(ParseState *pstate, const Node *query, const EmitClause *emit);
extern int64 dialect_duration(ParseState *pstate, Node *raw, const char *role);
extern void dialect_lower_historical(ParseState *pstate, SelectStmt *query, bool is_view);

#endif
