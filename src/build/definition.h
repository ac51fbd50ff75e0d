/*
 * definition.h
 *	  A stream's query, from its text to its view.
 */
#ifndef STREAMEXT_BUILD_DEFINITION_H
#define STREAMEXT_BUILD_DEFINITION_H

#include "parser/parse_node.h"

#include "catalog/streams.h"
#include "syntax/syntax.h"

extern Query *definition_analyze(ParseState *pstate, const StreamStmt *stmt,
								 const Stream *replaced);
extern List *definition_columns(Query *query, List *names);
extern void create_definition(const Stream *stream, Query *query, List *columns);
extern void store_definition(Oid view, Query *query, bool replace);
extern void replace_definition(const Stream *stream, Query *query, List *appended);

#endif
