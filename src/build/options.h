/*
 * options.h
 *	  A stream's options, and what it takes to change each.
 */
#ifndef STREAMEXT_BUILD_OPTIONS_H
#define STREAMEXT_BUILD_OPTIONS_H

#include "parser/parse_node.h"

#include "catalog/streams.h"
#include "plan/plan.h"
#include "syntax/syntax.h"

/* capture_option.c */
extern void capture_option_define(void);
extern void choose_capture(Stream *stream);
extern void renew_capture(Stream *stream);
extern void switch_capture(Stream *stream);

/* error_option.c */
extern void check_error_policy(const Stream *stream, const StreamPlan *plan);
extern void switch_error_policy(Stream *stream);

/* options.c */
extern List *options_of_new_stream(ParseState *pstate, const StreamStmt *stmt);
extern List *options_of_statement(ParseState *pstate, const StreamStmt *stmt);
extern List *options_set(ParseState *pstate, List *options, List *changes);
extern void options_alter(ParseState *pstate, Stream *stream, const StreamStmt *stmt);

/* refresh_option.c */
extern StreamPlan *compile_or_suggest_refresh(const Stream *stream, Query *definition);
extern void switch_refresh_interval(Stream *stream);

/* retention.c */
extern void configure_retention(ParseState *pstate, const Stream *stream, List *changes);
extern void check_retention_period(ParseState *pstate, const DefElem *option, const char *text);
extern void give_retention_notice(const Stream *stream, List *changes);

#endif
