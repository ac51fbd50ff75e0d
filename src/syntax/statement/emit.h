/*
 * emit.h
 *	  Parses the EMIT clause, which follows a stream's query.
 */
#ifndef STREAMEXT_SYNTAX_STATEMENT_EMIT_H
#define STREAMEXT_SYNTAX_STATEMENT_EMIT_H

#include "syntax/statement/reader.h"
#include "syntax/syntax.h"

extern bool emit_ends_query(const Reader *reader);
extern bool emit_parse(Reader *reader, StreamStmt *stmt);

#endif
