/*
 * commands.h
 *	  Carries out stream statements, and reacts to other DDL.
 */
#ifndef STREAMEXT_COMMANDS_COMMANDS_H
#define STREAMEXT_COMMANDS_COMMANDS_H

#include "syntax/syntax.h"

/* dispatch.c */
extern List *command_run(ParseState *pstate, const StreamStmt *stmt);

/* build.c */
extern bool join_skip_index_check;
extern bool domino_skip_index_check;

/* capture_option.c */
extern void capture_option_define(void);

/* ddl_hook.c */
extern void ddl_hook_init(void);

#endif
