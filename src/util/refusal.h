/*
 * refusal.h
 *	  The errors for what streamext does not support.
 */
#ifndef STREAMEXT_UTIL_REFUSAL_H
#define STREAMEXT_UTIL_REFUSAL_H

#include "parser/parse_node.h"

#include "compat/compat.h"

pg_noreturn extern void refuse_construct(const char *construct, const char *hint);
pg_noreturn extern void refuse_at(ParseState *pstate, int location, const char *message,
								  const char *hint);
pg_noreturn extern void not_supported(ParseState *pstate, int location, const char *what,
									  const char *hint);

#endif
