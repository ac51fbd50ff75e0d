/*
 * expiry.h
 *	  Retention in one batch of one stream.
 */
#ifndef STREAMEXT_ENGINE_RETENTION_EXPIRY_H
#define STREAMEXT_ENGINE_RETENTION_EXPIRY_H

#include "catalog/retention_state.h"
#include "catalog/streams.h"
#include "engine/batch.h"
#include "engine/runtime.h"
#include "plan/expiry.h"
#include "plan/plan.h"
#include "row/delta.h"

/* Raised and caught within a batch; see finality.c. */
#define ERRCODE_ROW_MAY_BE_FINAL MAKE_SQLSTATE('5', '5', 'S', 'F', '1')

/* What leaves when its time is before the cutoff */
typedef enum ExpiryKind
{
	EXPIRY_OF_ALL,	 /* retention */
	EXPIRY_OF_STATE, /* final rows, and closed windows */
	EXPIRY_OF_ROWS	 /* the retention of a stream with final rows */
} ExpiryKind;

/* The times of a RetentionState that one kind of expiry moves */
typedef struct Horizon
{
	Timestamp expired_before;
	Timestamp oldest;
} Horizon;

typedef struct Expiry
{
	const ExpiryPlan *plan;
	ExpiryKind kind;
	const Interval *period; /* or NULL */
	RetentionState stored;	/* as the batch found it */
	Horizon horizon;		/* as the batch leaves it */
	int64 rows_dropped;
	Timestamp cutoff;	/* rows before it have expired */
	TimestampTz moment; /* whose horizon the batch reaches once it has applied its changes */

	/* For final rows */
	TimestampTz backlog_start;	/* see expiry_backlog_start() */
	Timestamp undecided_before; /* a change to a row from the cutoff up to this raises an error */
} Expiry;

/* expiry.c: where there is a batch, these do nothing unless its stream has a time column */
extern void expiry_begin(Batch *batch, Snapshot before);
extern RowSink *expiry_guard_input(Batch *batch, const Stage *stage, RowSink *sink);
extern Delta *expiry_filter_output(Batch *batch, const Stage *stage, Delta *delta);
extern Delta *expiry_filter_result(Batch *batch, Delta *delta);
extern void expiry_finish(Batch *batch);
extern Delta *expiry_filter_stored(const Stream *stream, const StreamPlan *plan, Delta *delta);
extern bool expiry_test_and_track(Expiry *expiry, Timestamp time);
extern Timestamp expiry_time(const Expiry *expiry, Datum value, int64 slack);
extern Timestamp finality_cutoff(Batch *batch, TimestampTz commit);

/* finality.c */
extern int64 finality_step(const Expiry *expiry);
extern void finality_apply_backlog(Batch *batch, const Frontier *after);

/* expiry_clock.c */
extern TimestampTz expiry_backlog_start(const Stream *stream, Snapshot snapshot, TimestampTz now);
extern TimestampTz expiry_latest_moment(const Stream *stream, Snapshot snapshot, TimestampTz now);

/* open_windows.c */
extern Timestamp open_windows_limit(Batch *batch, Timestamp horizon);

/* purge.c */
extern bool purge_range_around(const Runtime *runtime, const Expiry *expiry, Timestamp time,
							   Timestamp *lower, Timestamp *upper);
extern void purge_expired(Batch *batch, Expiry *expiry);
extern void purge_closed_windows(Batch *batch);

#endif
