/*
 * internal.h
 *	  What the files of this folder share.
 */
#ifndef STREAMEXT_COMMANDS_INTERNAL_H
#define STREAMEXT_COMMANDS_INTERNAL_H

#include "catalog/streams.h"
#include "commands/commands.h"
#include "compat.h"

/* dispatch.c */
extern Stream *find_stream(const RangeVar *name, bool missing_ok);
extern Stream *find_own_stream(const RangeVar *name, bool missing_ok);
pg_noreturn extern void not_supported(ParseState *pstate, int location, const char *what,
									  const char *hint);

/* create.c */
extern void create_stream(ParseState *pstate, const StreamStmt *stmt);
extern Oid create_temporary_stream(ParseState *pstate, const StreamStmt *stmt);

/* concurrent.c */
extern void build_concurrently(Stream *stream);
extern void next_transaction(void);

/* subscribe.c */
pg_noreturn extern void run_subscription(ParseState *pstate, const StreamStmt *stmt);

/* build.c */
extern void build_stream(Stream *stream, bool is_new);
extern void announce_stream(Stream *stream);
extern void fill_announced_stream(Stream *stream);
extern void resume_after_gap(Stream *stream);
extern void alter_target(const Stream *stream, AlterTableType type, Node *definition);

/* alter.c */
extern void alter_stream(ParseState *pstate, const StreamStmt *stmt);
extern void refresh_stream(const StreamStmt *stmt);
extern void pass_on_ownership(const Stream *stream);

/* capture_option.c */
extern void choose_capture(Stream *stream);
extern void renew_capture(Stream *stream);
extern void switch_capture(Stream *stream);

/* drop.c */
extern void drop_streams(const StreamStmt *stmt);
extern void forget_dropped_stream(Stream *stream);
extern void release_sources(List *sources);

/* options.c */
extern List *options_of_new_stream(ParseState *pstate, const StreamStmt *stmt);
extern List *options_set(ParseState *pstate, List *options, List *changes);
extern List *options_reset(List *options, List *changes);
extern List *storage_options_among(List *changes);

/* retention.c */
extern void configure_retention(ParseState *pstate, const Stream *stream, List *changes);
extern void give_retention_notice(const Stream *stream, List *changes);

/* ddl_hook.c */

/* What the first look at a statement leaves for the second. */
typedef struct Watch
{
	Node *statement; /* a copy, or NULL if there is nothing more to do */
	Oid relid;
	Query *view_query; /* before it was replaced */
} Watch;

extern Watch watch_begin(Node *statement);
extern void watch_end(const Node *statement, const Watch *watch);
extern void clean_up_after_drops(void);

/* ddl_source.c */
extern void source_before_alter(Oid relid, const AlterTableCmd *command);
extern void source_after_alter(Oid relid, const AlterTableCmd *command);
extern void source_after_create(const CreateStmt *stmt);
extern void source_before_drop(Oid relid);
extern void source_protect_trigger(Oid relid, const char *name);
extern void source_lost_trigger(int32 log_id);
extern void break_streams_over_view(Oid view);

/* ddl_target.c */
extern void target_before_alter(Oid relid, const AlterTableCmd *command);
extern void target_after_alter(Oid relid, const AlterTableCmd *command);
extern void target_before_create(const CreateStmt *stmt);
extern void target_before_drop(Oid relid, List *also_dropped);
extern void target_before_drop_index(Oid index);
extern void target_protect_trigger(Oid relid, const char *name);

#endif
