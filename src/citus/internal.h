/*
 * internal.h
 *	  What the files of this folder share.
 */
#ifndef STREAMEXT_CITUS_INTERNAL_H
#define STREAMEXT_CITUS_INTERNAL_H

#include "fmgr.h"

#include "catalog/streams.h"
#include "compat/compat.h"
#include "syntax/syntax.h"

/* Why a shard is no stream, with its name. */
#define MOVED_REASON "its shard %s was moved or split"

/* The way out for a stream whose state cannot follow its shard. */
#define HINT_GIVE_UP_HISTORY                                                                       \
	"To go ahead without its history, copy its rows to a table, and drop the stream."

/* How Citus holds a table. */
typedef enum TableKind
{
	TABLE_LOCAL,	 /* it does not */
	TABLE_SHARDED,	 /* by hash, with one copy of each shard */
	TABLE_REFERENCE, /* whole, on every node */
	TABLE_OTHER
} TableKind;

typedef struct Distribution
{
	TableKind kind;
	int colocation; /* the same for tables whose shards lie together */
	AttrNumber column;
} Distribution;

/* What a node can be told to do with its shards of a table. */
typedef enum OrderKind
{
	ORDER_BUILD,	/* query, options, settings, with_data, paused */
	ORDER_ADOPT,	/* as ORDER_BUILD */
	ORDER_EXPORT,	/* shards, the group of the node that they leave */
	ORDER_IMPORT,	/* query, settings, shard, the group of the node that it has left */
	ORDER_REDEFINE, /* query, settings, the reason for a rebuild or NO_REBUILD */
	ORDER_PAUSE,	/* no arguments */
	ORDER_RESUME,	/* force */
	ORDER_SET,		/* options */
	ORDER_RESET,	/* options */
	ORDER_SYNC		/* see sync.c */
} OrderKind;

/* Says that the shards keep their state under a new query. */
#define NO_REBUILD ""

/* How an order says yes and no. */
#define ORDER_FLAG(condition) pstrdup((condition) ? "t" : "f")
#define ORDER_FLAG_IS_SET(argument) (strcmp(argument, "t") == 0)

/* metadata.c */
extern bool citus_is_loaded;
extern bool citus_is_present(void);
extern Distribution citus_distribution_of(Oid relid);
extern List *tables_under(Oid view);
extern char *first_shard(const Stream *stream);
extern Oid find_table_with_shard(int64 shard);
extern Oid table_with_shard(int64 shard);
extern Oid citus_table_of_shard(Oid relid);
extern List *local_shards(Oid table);
extern char *shard_beside(Oid relid, const char *shard);
extern char *number_of_shard_beside(Oid relid, const char *shard);
extern char *name_of_shard(const char *shard);
extern char *group_with_shard(const char *shard);
extern char *local_group(void);

/* locality.c */
extern void citus_check_locality(Query *prepared, AttrNumber key, Oid table);

/* call.c */
extern int use_portable_settings(void);
extern List *citus_run_sql(const char *sql, List *arguments);
extern char *citus_run_sql_for_value(const char *sql, List *arguments);
extern void citus_use_one_connection(void);
extern char *citus_ask_shards(const Stream *stream, const char *query, char **trouble);
extern char *number_text(int64 number);
extern char *portable_name(Oid relid);

/* commit_warning.c */
extern void citus_commit_warning_init(void);

/* monitor.c */
extern List *citus_worst_shard_status(const Stream *stream);

/* orders.c */
extern void citus_orders_init(void);
extern void citus_give_order(const Stream *stream, OrderKind kind, List *arguments);
extern char *pack_strings(List *strings);
extern List *unpack_strings(const char *packed);

/* shards.c */
extern void build_local_shards(Oid table, List *arguments);
extern void adopt_local_shards(Oid table, List *arguments);
extern void redefine_local_shards(Oid table, List *arguments);
extern void pause_local_shards(Oid table, List *arguments);
extern void resume_local_shards(Oid table, List *arguments);
extern void set_local_options(Oid table, List *arguments);
extern void reset_local_options(Oid table, List *arguments);
extern Oid shard_relation(Oid table, const char *name);
extern void require_running(Oid table, Oid shard);

/* shard_query.c */
extern void define_shard(Stream *stream, List *assignments, const char *shard);
extern void redefine_shard(Stream *stream, char *query, List *assignments, const char *shard);

/* carry.c */
extern void export_local_shards(Oid table, List *arguments);
extern void import_local_shard(Oid table, List *arguments);

/* transfer.c */
extern bool is_transfer_function(Oid function);
extern void intercept_transfer(FmgrInfo *function);
pg_noreturn extern void refuse_transfer(const char *verb, Oid table, const char *reason,
										const char *hint);

/* sync.c */
extern void sync_local_shards(Oid table, List *arguments);

/* distribute.c */
extern void citus_follow_change(Stream *stream, const char *rebuild, bool replaces_view);
extern void order_shards(const Stream *stream, OrderKind kind);
extern char *query_for_nodes(const Stream *stream);
extern void refuse_local_options(ParseState *pstate, const Stream *stream);

/* Runs a stream statement on this node. */
extern StreamStmtHandler citus_run_statement;

#endif
