/*
 * input_grammar.h
 *	  Parses what only the CREATE STREAM of an input stream has.
 */
#ifndef STREAMEXT_SYNTAX_STATEMENT_INPUT_GRAMMAR_H
#define STREAMEXT_SYNTAX_STATEMENT_INPUT_GRAMMAR_H

#include "syntax/statement/reader.h"
#include "syntax/syntax.h"

extern bool input_grammar_parse_columns(Reader *reader, StreamStmt *stmt, Token after_create);
extern void input_grammar_check_clause(const Reader *reader);

#endif
