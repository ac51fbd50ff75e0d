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

typedef struct Expiry
{
	const ExpiryPlan *plan;
	RetentionState stored;	/* as the batch found it */
	RetentionState horizon; /* as the batch leaves it */
	Timestamp cutoff;		/* rows before it have expired */
	TimestampTz moment;		/* whose horizon the batch reaches once it has applied its changes */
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

/* expiry_clock.c */
extern TimestampTz expiry_backlog_start(const Stream *stream, Snapshot snapshot, TimestampTz now);
extern TimestampTz expiry_latest_moment(const Stream *stream, Snapshot snapshot, TimestampTz now);

/* purge.c */
extern bool purge_range_around(const Runtime *runtime, const Expiry *expiry, Timestamp time,
							   Timestamp *lower, Timestamp *upper);
extern void purge_expired(Batch *batch);
extern void purge_closed_windows(Batch *batch);

#endif
