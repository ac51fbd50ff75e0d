/*
 * streams.h
 *	  What is recorded about each stream, and where its relations are.
 */
#ifndef STREAMEXT_CATALOG_STREAMS_H
#define STREAMEXT_CATALOG_STREAMS_H

#include "access/xlogdefs.h"
#include "datatype/timestamp.h"
#include "nodes/bitmapset.h"
#include "nodes/pg_list.h"
#include "utils/snapshot.h"

#define PUBLIC_SCHEMA "streamext"
#define INTERNAL_SCHEMA "streamext_internal"

/* The version of a stream's catalog rows and state.  src/upgrade/ converts older ones. */
#define STREAM_FORMAT 2

/* A stream's stored data does not suit this library.  It waits, and keeps its whole backlog. */
#define ERRCODE_STREAM_FORMAT_MISMATCH MAKE_SQLSTATE('5', '5', 'S', '0', '1')

/* What a stream needs to find in the log of a source. */
#define NEEDS_ROWS 0x01 /* every change to the columns it reads */
#define NEEDS_INSERT_EVENTS 0x02
#define NEEDS_UPDATE_EVENTS 0x04
#define NEEDS_DELETE_EVENTS 0x08

/* One table that a stream reads with STREAMING, and the choices made for it at creation. */
typedef struct StreamSource
{
	int32 stream_id;
	Oid relid;
	int32 log_id; /* the same for all streams on the table; 0 if its shards have the logs */
	int needs;
	Bitmapset *read_columns;
	List *key_columns;
	bool key_is_unique;
	bool has_uncounted_rows; /* WITH NO DATA found rows in it */
} StreamSource;

typedef struct Stream
{
	int32 id;
	int32 format;
	Oid target;
	char *name; /* of the target; NULL if that has been dropped */
	char *query_text;
	bool with_data;
	List *options;		/* "name=value" */
	List *settings;		/* "name=value" */
	List *partitioning; /* START, END and EVERY as text, or NIL */
	List *distributed_by;
	List *order_by;
	List *key_columns; /* those that tell the target's rows apart, if known */
	bool paused;
	char *broken;			  /* why changes may have been missed, or NULL */
	XLogRecPtr decoded_since; /* from where it relies on the decoder; invalid for trigger capture */
	List *choices;			  /* that the planner follows; see plan/choices.h */
	List *signature;		  /* of the plan that its state was built for; NIL if not known */
	bool is_repeatable;		  /* that plan has no lookup, clock or volatile call */
	char *rebuild;			  /* why a worker is to recompute it, or NULL */
	bool awaits_writers;	  /* before that, as older ones may not be logging all that it needs */
	List *sources;
} Stream;

/* Whether a stream has logical capture. */
static inline bool
stream_is_logical(const Stream *stream)
{
	return stream->decoded_since != InvalidXLogRecPtr;
}

/* Whether a stream is maintained in shards, on the nodes of Citus. */
static inline bool
stream_is_distributed(const Stream *stream)
{
	return stream->sources != NIL && ((StreamSource *) linitial(stream->sources))->log_id == 0;
}

/* Whether a stream runs no batches, whatever happens to its sources. */
static inline bool
stream_is_stopped(const Stream *stream)
{
	return stream->paused || stream->broken != NULL || stream->format != STREAM_FORMAT;
}

/* streams.c: without a snapshot these read the latest state, whatever the isolation level */
extern List *catalog_all_streams(void);
extern List *catalog_distributed_streams(void);
extern Stream *catalog_stream_by_id(int32 id);
extern Stream *catalog_stream_as_of(int32 id, Snapshot snapshot);
extern Stream *catalog_stream_by_target(Oid relid);
extern Stream *catalog_require_stream(Oid relid);
extern Stream *catalog_stream_holding(Oid relid);
extern List *catalog_readers_of(Oid relid);
extern int32 catalog_next_id(void);
extern void catalog_store_stream(const Stream *stream);
extern void catalog_delete_stream(int32 id);
extern void catalog_mark_broken(int32 id, const char *reason);
extern uint64 catalog_generation(void);
extern uint64 catalog_generation_seen(void);
extern void stream_check_owner(const Stream *stream);

/* arrays.c */
extern List *strings_from_array(Datum array);
extern List *numbers_from_array(Datum array);
extern Datum array_from_list(List *list, Oid element_type);
extern bool strings_equal(List *a, List *b);

/* version.c */
extern void catalog_require_current(void);
extern const char *stream_format_trouble(const Stream *stream);
extern void stream_check_format(const Stream *stream);

/* graph.c */
extern List *catalog_stream_groups(List *streams);
extern List *catalog_group_of(int32 id);
extern List *catalog_with_streams_above(const Stream *stream);
extern bool stream_reads_events(const Stream *stream);
extern StreamSource *stream_source(const Stream *stream, Oid relid);

/* options.c */
extern const char *stream_option(const Stream *stream, const char *name);
extern bool is_stream_option(const char *name);
extern List *stream_storage_options(const Stream *stream);
extern int64 stream_batch_interval(const Stream *stream);
extern Interval *stream_retention(const Stream *stream);
extern bool stream_skips_errors(const Stream *stream);
extern int64 parse_duration(const char *text);

/* temporary.c */
extern bool stream_is_temporary(const Stream *stream);
extern void stream_claim(const Stream *stream);
extern bool stream_is_abandoned(const Stream *stream);

/* names.c: each returns InvalidOid if there is no such object */
extern bool catalog_is_installed(void);
extern Oid internal_relid(const char *name);
extern Oid internal_type(const char *name);
extern Oid public_function(const char *name, Oid argtype);
extern char *definition_name(int32 stream_id);
extern char *state_table_name(int32 stream_id, int number);
extern bool is_state_table(Oid relid);
extern char *log_table_name(int32 log_id);
extern List *stream_state_tables(int32 stream_id);

#endif
