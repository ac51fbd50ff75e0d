/*
 * streams.h
 *	  What is recorded about each stream.
 */
#ifndef STREAMEXT_CATALOG_STREAMS_H
#define STREAMEXT_CATALOG_STREAMS_H

#include "access/xlogdefs.h"
#include "datatype/timestamp.h"
#include "nodes/bitmapset.h"
#include "nodes/pg_list.h"
#include "utils/snapshot.h"

/* The version of a stream's catalog rows and state.  src/upgrade/ converts older ones. */
#define STREAM_FORMAT 2

/* What a stream needs to find in the log of a source. */
#define NEEDS_ROWS 0x01 /* every change to the columns it reads */
#define NEEDS_INSERT_EVENTS 0x02
#define NEEDS_UPDATE_EVENTS 0x04
#define NEEDS_DELETE_EVENTS 0x08

/* The log_id of a distributed stream's source, whose shards have the logs. */
#define NO_LOG 0

/* One table that a stream reads with STREAMING, and the choices made for it at creation. */
typedef struct StreamSource
{
	int32 stream_id;
	Oid relid;
	int32 log_id; /* the same for all streams on the table, or NO_LOG */
	int needs;
	Bitmapset *read_columns;
	List *key_columns;
	bool key_is_unique;
	bool has_uncounted_rows; /* WITH NO DATA found rows in it */
} StreamSource;

/* A stream's record.  stream_fields.h describes the fields that the catalog stores. */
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
	bool is_repeatable;		  /* its plan has no lookup, clock or volatile call */
	char *rebuild;			  /* why a worker is to recompute it, or NULL */
	bool awaits_writers;	  /* the rebuild waits for writers that may not log all it needs */
	List *sources;
	bool is_distributed; /* it is maintained in shards, on the nodes of Citus */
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
	return stream->is_distributed;
}

/* Whether a stream runs no batches, whatever happens to its sources. */
static inline bool
stream_is_stopped(const Stream *stream)
{
	return stream->paused || stream->broken != NULL || stream->format != STREAM_FORMAT;
}

/* Unless they take a snapshot, these read the latest state, whatever the isolation level. */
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
extern void catalog_announce_change(int32 id);
extern void catalog_mark_broken(int32 id, const char *reason);
extern uint64 catalog_generation(void);
extern uint64 catalog_generation_seen(void);
extern bool stream_reads_events(const Stream *stream);
extern StreamSource *stream_source(const Stream *stream, Oid relid);
extern void stream_check_owner(const Stream *stream);

#endif
