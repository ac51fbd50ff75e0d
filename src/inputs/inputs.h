/*
 * inputs.h
 *	  Input streams: tables of events.  README.md explains how they work.
 */
#ifndef STREAMEXT_INPUTS_INPUTS_H
#define STREAMEXT_INPUTS_INPUTS_H

#include "syntax/syntax.h"

/* alter.c */
extern Oid input_find_own(const RangeVar *name, LOCKMODE lockmode);
extern bool input_try_alter(ParseState *pstate, const StreamStmt *stmt);

/* create.c */
extern void input_create(ParseState *pstate, const StreamStmt *stmt, RangeVar *name);

/* guard.c */
extern void input_before_alter(Oid relid, const AlterTableCmd *command);
extern void input_after_alter(Oid relid, const AlterTableCmd *command);
extern void input_before_create_index(const IndexStmt *statement);
extern void input_after_create_trigger(const CreateTrigStmt *statement);
extern void input_check_relatives(Oid child, Oid parent);
extern void input_protect_trigger(Oid relid, const char *name);

/* subscription.c */
extern const StreamStmt *input_expand_subscription(const StreamStmt *stmt);

#endif
