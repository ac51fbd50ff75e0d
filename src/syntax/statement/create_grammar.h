/*
 * create_grammar.h
 *	  Parses CREATE STREAM, and delimits the query in it or in a SUBSCRIBE.
 */
#ifndef STREAMEXT_SYNTAX_STATEMENT_CREATE_GRAMMAR_H
#define STREAMEXT_SYNTAX_STATEMENT_CREATE_GRAMMAR_H

#include "syntax/statement/reader.h"
#include "syntax/syntax.h"

extern void create_grammar_parse(Reader *reader, StreamStmt *stmt);
extern bool create_grammar_parse_query(Reader *reader, StreamStmt *stmt);

#endif
