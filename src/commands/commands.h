/*
 * commands.h
 *	  Carries out stream statements.
 */
#ifndef STREAMEXT_COMMANDS_COMMANDS_H
#define STREAMEXT_COMMANDS_COMMANDS_H

#include "catalog/streams.h"
#include "syntax/syntax.h"

/* dispatch.c */
extern void command_report_fill(const Stream *stream, const StreamStmt *stmt);
extern List *command_run(ParseState *pstate, const StreamStmt *stmt);

/* alter.c */
extern void alter_stream(ParseState *pstate, const StreamStmt *stmt);

/* create.c */
extern void create_stream(ParseState *pstate, const StreamStmt *stmt);
extern void create_order_index(const Stream *stream);

/* drop.c */
extern void drop_streams(const StreamStmt *stmt);

/* explain.c */
extern List *explain_stream(ParseState *pstate, const StreamStmt *stmt);

/* refresh.c */
extern void refresh_stream(ParseState *pstate, const StreamStmt *stmt);

/* replace.c */
extern void replace_stream(ParseState *pstate, const StreamStmt *stmt, const Stream *old,
						   Stream *new, Query *query, List *columns);

#endif
