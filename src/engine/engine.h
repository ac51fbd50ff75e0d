/*
 * engine.h
 *	  Runs batches: brings streams up to a snapshot of their sources.
 */
#ifndef STREAMEXT_ENGINE_ENGINE_H
#define STREAMEXT_ENGINE_ENGINE_H

#include "datatype/timestamp.h"
#include "utils/relcache.h"

#include "catalog/streams.h"
#include "plan/plan.h"

/* group.c */

typedef enum BatchOutcome
{
	BATCH_SKIPPED,	 /* paused, broken, held back by the caller, or below such a stream */
	BATCH_POSTPONED, /* its rebuild waits for writers, or it is below such a stream */
	BATCH_IDLE,		 /* there was nothing to do */
	BATCH_DEFERRED,	 /* it wrote nothing, and has put off storing its frontier */
	BATCH_APPLIED,
	BATCH_FAILED
} BatchOutcome;

typedef struct BatchResult
{
	/* set by the caller */
	bool held_back;
	bool blame_locks;		  /* a lock that it meets while running is its own failure */
	bool may_defer;			  /* if it writes nothing, it need not store its frontier */
	bool looks_ahead;		  /* if it has nothing to do, it finds out how long that will last */
	bool is_unprotected;	  /* it gets no subtransaction, so its error is raised */
	bool skips_first_attempt; /* that has failed, in a transaction that was rolled back */
	bool may_refresh;		  /* it runs in a worker */
	int64 refresh_spacing;	  /* the least microseconds from its last refresh to the next */

	BatchOutcome outcome;
	bool is_interrupted; /* an attempt has started and not succeeded */
	bool has_refreshed;
	int64 rows_in;
	int64 rows_out;
	int64 microseconds;
	TimestampTz due_at; /* when it needs a batch even if nothing changes; 0 for never */
	ErrorData *error;
	struct Culprit *culprit; /* a row that causes the error, or NULL */
	struct Profile *profile; /* NULL for a rebuild */
	MemoryContext memory;	 /* holds those three */
} BatchResult;

extern bool engine_lock_stream(const Stream *stream, bool wait);
extern List *engine_lock_group(int32 stream_id);
extern bool engine_holds_stream(const Stream *stream);
extern BatchResult *engine_catch_up(List *streams, Oid held_back);
extern bool engine_prepare_group(List *group, BatchResult *results, bool wait);
extern void engine_run_group(List *group, BatchResult *results, XLogRecPtr wal_position);

/* batch.c */

/* The rows that a stream's table has before a fill. */
typedef struct FormerRows
{
	int ncolumns;		  /* those after these have just been appended */
	bool is_found_by_key; /* the plan's key, if it has one, is one of theirs too */
	List *widths; /* some rows have only this many columns, since others were appended earlier */
} FormerRows;

extern void engine_fill(const Stream *stream, FormerRows former);

/* definition.c: call these as the stream's owner */
extern Query *engine_definition(const Stream *stream, List **relations);
extern Query *engine_stored_query(const Stream *stream);
extern Query *engine_prepare(const Stream *stream, Query *query, List **relations);
extern StreamPlan *engine_plan_unchecked(const Stream *stream);
extern List *engine_expanded_bodies(const Stream *stream);
extern StreamPlan *engine_compile(const Stream *stream, Query *definition);
extern bool engine_plan_fits_state(const Stream *stream, const StreamPlan *plan);
extern bool engine_source_is_logged(const Stream *stream, const Source *source);
extern List *engine_tables_read(const StreamPlan *plan);
extern void engine_check_sources(const Stream *stream);
extern int source_needs(const Source *source);

#endif
