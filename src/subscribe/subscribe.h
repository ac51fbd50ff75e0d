/*
 * subscribe.h
 *	  SUBSCRIBE.
 */
#ifndef STREAMEXT_SUBSCRIBE_SUBSCRIBE_H
#define STREAMEXT_SUBSCRIBE_SUBSCRIBE_H

#include "parser/parse_node.h"

#include "syntax/syntax.h"

/* subscribe.c */
pg_noreturn extern void subscribe_run(ParseState *pstate, const StreamStmt *stmt);

/* temporary.c */
extern Oid subscribe_create_stream(ParseState *pstate, const StreamStmt *stmt);

#endif
