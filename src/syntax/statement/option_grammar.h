/*
 * option_grammar.h
 *	  Parses the lists of options in CREATE STREAM and ALTER STREAM.
 */
#ifndef STREAMEXT_SYNTAX_STATEMENT_OPTION_GRAMMAR_H
#define STREAMEXT_SYNTAX_STATEMENT_OPTION_GRAMMAR_H

#include "syntax/statement/reader.h"

extern List *option_grammar_parse(Reader *reader);
extern List *option_grammar_parse_names(Reader *reader);

#endif
