/*
 * methods.h
 *	  The parts of the SQL functions that differ between local and distributed streams.
 */
#ifndef STREAMEXT_API_METHODS_H
#define STREAMEXT_API_METHODS_H

#include "datatype/timestamp.h"
#include "nodes/execnodes.h"

#include "catalog/streams.h"
#include "plan/plan.h"

/* Every method is required. */
typedef struct MonitorMethods
{
	/* Waits until the stream has caught up.  Raises at the deadline, or if it cannot. */
	void (*sync)(const Stream *stream, TimestampTz deadline);

	/* Counts the rows by which a verifiable stream differs from its query. */
	int64 (*verify)(const Stream *stream, Query *query, const StreamPlan *plan);

	/* Each returns the row of the function of that name in streamext_internal. */
	HeapTuple (*status)(Stream *stream, TupleDesc desc);
	HeapTuple (*statistics)(const Stream *stream, TupleDesc desc);

	/* Adds to a result the rejected rows of a stream that the user owns and that has one source. */
	void (*list_rejected_rows)(const Stream *stream, ReturnSetInfo *result);

	/* Deletes the rows that were rejected before a timestamp, and returns their number. */
	int64 (*forget_rejected_rows)(const Stream *stream, TimestampTz before);
} MonitorMethods;

/* methods.c */
extern const MonitorMethods *monitor_methods(const Stream *stream);

/* The methods that citus/ does not provide, each in the file of its SQL function. */
extern void local_sync(const Stream *stream, TimestampTz deadline);
extern void distributed_sync(const Stream *stream, TimestampTz deadline);
extern int64 local_verify(const Stream *stream, Query *query, const StreamPlan *plan);
extern HeapTuple local_status(Stream *stream, TupleDesc desc);
extern HeapTuple local_statistics(const Stream *stream, TupleDesc desc);
extern void local_list_rejected_rows(const Stream *stream, ReturnSetInfo *result);
extern int64 local_forget_rejected_rows(const Stream *stream, TimestampTz before);

#endif
