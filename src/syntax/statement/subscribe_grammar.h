/*
 * subscribe_grammar.h
 *	  Parses the clauses of SUBSCRIBE, and the COPY that may enclose it.
 */
#ifndef STREAMEXT_SYNTAX_STATEMENT_SUBSCRIBE_GRAMMAR_H
#define STREAMEXT_SYNTAX_STATEMENT_SUBSCRIBE_GRAMMAR_H

#include "syntax/statement/reader.h"
#include "syntax/syntax.h"

extern void subscribe_strip_copy(Reader *reader);
extern void subscribe_parse_clauses(Reader *reader, StreamStmt *stmt);

#endif
