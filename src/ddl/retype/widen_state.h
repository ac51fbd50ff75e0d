/*
 * widen_state.h
 *	  Converts the state of a stream that cannot be refilled, after a column has widened.
 */
#ifndef STREAMEXT_DDL_RETYPE_WIDEN_STATE_H
#define STREAMEXT_DDL_RETYPE_WIDEN_STATE_H

#include "catalog/streams.h"
#include "plan/plan.h"

/* What a stream computed before the change. */
typedef struct NarrowStream
{
	StreamPlan *plan;
	List *calls; /* of its query's functions and operators */
} NarrowStream;

/* Call these as the stream's owner.  They raise if the stream's results would not stay the same. */
extern NarrowStream widen_state_begin(const Stream *stream);
extern void widen_state_check_query(const NarrowStream *narrow, const Stream *stream);
extern void widen_state(const NarrowStream *narrow, Stream *stream);

#endif
