/*
 * join_notices.h
 *	  Tells a stream's creator of joins and subqueries that cost more than their matches.
 */
#ifndef STREAMEXT_BUILD_JOIN_NOTICES_H
#define STREAMEXT_BUILD_JOIN_NOTICES_H

#include "catalog/streams.h"
#include "plan/plan.h"

extern void report_wide_joins(const Stream *stream, const StreamPlan *plan);

#endif
