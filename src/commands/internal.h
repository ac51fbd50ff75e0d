/*
 * internal.h
 *	  What the files of this folder share.
 */
#ifndef STREAMEXT_COMMANDS_INTERNAL_H
#define STREAMEXT_COMMANDS_INTERNAL_H

#include "tcop/utility.h"

#include "catalog/history.h"
#include "catalog/streams.h"
#include "commands/commands.h"
#include "compat.h"
#include "engine/build_tables.h"
#include "meaning/meaning.h"
#include "plan/plan.h"

/* dispatch.c */
extern void check_may_change_streams(const char *command);
extern Stream *find_stream(const RangeVar *name, bool missing_ok);
extern Stream *find_own_stream(const RangeVar *name, bool missing_ok);
pg_noreturn extern void not_supported(ParseState *pstate, int location, const char *what,
									  const char *hint);
extern void begin_reporting(const Stream *stream, const StreamStmt *stmt);

/* create.c */
extern void create_stream(ParseState *pstate, const StreamStmt *stmt);
extern Oid create_temporary_stream(ParseState *pstate, const StreamStmt *stmt);
extern void create_definition(const Stream *stream, Query *query, List *columns);
extern void store_definition(Oid view, Query *query, bool replace);
extern void create_order_index(const Stream *stream);

/* replace.c */
extern Stream *lock_stream_to_replace(const RangeVar *name);
extern void replace_stream(ParseState *pstate, const StreamStmt *stmt, const Stream *old,
						   Stream *new, Query *query, List *columns);
extern void replace_definition(const Stream *stream, Query *query, List *appended);

/* refresh.c */
extern void refresh_stream(const StreamStmt *stmt);
extern Stream *lock_stream_to_refill(const RangeVar *name);
extern void finish_refill(const Stream *stream);

/* concurrent.c */
extern void build_concurrently(Stream *stream, BuildKind kind, int nformer);
extern void next_transaction(void);

/* subscribe.c */
pg_noreturn extern void run_subscription(ParseState *pstate, const StreamStmt *stmt);

/* build.c */
extern void build_stream(Stream *stream, BuildKind kind, int nformer);
extern void announce_stream(Stream *stream, BuildKind kind);
extern bool fill_announced_stream(Stream *stream, BuildKind kind, int nformer);
extern void schedule_rebuild(Stream *stream, const char *reason);
extern void plan_distributed_stream(Stream *stream, Query *definition, BuildKind kind);
extern void resume_after_gap(Stream *stream);

/* alter.c */
extern void alter_stream(ParseState *pstate, const StreamStmt *stmt);
extern void pass_on_ownership(const Stream *stream);
extern void alter_storage_options(const Stream *stream, AlterTableType type, List *options);
extern void refuse_temporary(const Stream *stream);

/* error_option.c */
extern void check_error_policy(const Stream *stream, const StreamPlan *plan);
extern void switch_error_policy(Stream *stream);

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
	bool is_whole; /* it is no part of another statement, and "meaning" is set */
	MeaningWatch meaning;
} Watch;

extern Watch watch_begin(Node *statement, ProcessUtilityContext context);
extern void watch_end(const Node *statement, const Watch *watch);
extern void clean_up_after_drops(void);

/* ddl_source.c */
extern void source_before_alter(Oid relid, const AlterTableCmd *command);
extern void source_after_alter(Oid relid, const AlterTableCmd *command);
extern void source_follow_link(Oid child, Oid parent);
extern List *source_before_drop(List *tables);
extern void source_protect_trigger(Oid relid, const char *name);
extern void source_lost_trigger(int32 log_id);

/* ddl_target.c */
extern void target_before_alter(Oid relid, const AlterTableCmd *command);
extern void target_after_alter(Oid relid, const AlterTableCmd *command);
extern void target_check_relatives(Oid child, Oid parent);
extern void target_before_drop(Oid relid, List *also_dropped);
extern void target_before_drop_index(Oid index);
extern void target_protect_trigger(Oid relid, const char *name);

#endif
