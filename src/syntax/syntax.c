/*
 * syntax.c
 *	  Opens the two ways in for a stream statement.
 *
 * Both lead through span.c, which finds our statements in a text, and
 * grammar.c, which parses them.  docs/native-syntax.md has the whole picture.
 */
#include "postgres.h"

#include "syntax/lower/dialect.h"
#include "syntax/statement/execute.h"
#include "syntax/intercept/native.h"
#include "syntax/syntax.h"

/* Has stream statements carried out by the handler.  Call while preloading. */
void
syntax_init(StreamStmtHandler handler)
{
	dialect_init();
	native_init(handler);
	execute_init(handler);
}
