/*
 * execute.h
 *	  Stream statements passed to streamext.execute().
 */
#ifndef STREAMEXT_SYNTAX_STATEMENT_EXECUTE_H
#define STREAMEXT_SYNTAX_STATEMENT_EXECUTE_H

#include "syntax/syntax.h"

extern void execute_init(StreamStmtHandler handler);

#endif
