/*
 * join_indexes.h
 *	  Makes sure that each join of STREAMING tables has the indexes that its batches probe.
 */
#ifndef STREAMEXT_BUILD_JOIN_INDEXES_H
#define STREAMEXT_BUILD_JOIN_INDEXES_H

#include "catalog/streams.h"
#include "plan/plan.h"

extern void join_indexes_define(void);
extern void join_indexes_provide(const Stream *stream, const StreamPlan *plan, bool may_refuse);

#endif
