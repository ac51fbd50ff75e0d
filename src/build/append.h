/*
 * append.h
 *	  Appends columns to a stream with history, which keeps its rows and its state.
 */
#ifndef STREAMEXT_BUILD_APPEND_H
#define STREAMEXT_BUILD_APPEND_H

#include "catalog/streams.h"
#include "plan/plan.h"

/* A stream as it was before it was replaced. */
typedef struct FormerStream
{
	const Stream *record;
	Query *query;
	StreamPlan *plan;
	bool has_backlog; /* or may have, since it could not catch up */
} FormerStream;

extern FormerStream append_begin(const Stream *old);
extern void append_check_query(const FormerStream *former, bool with_data);
extern void append_finish(const FormerStream *former, Stream *stream);

#endif
