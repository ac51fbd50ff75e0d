/*
 * retention_joins.h
 *	  The refusal of joins that would outlast a retention.
 */
#ifndef STREAMEXT_BUILD_RETENTION_JOINS_H
#define STREAMEXT_BUILD_RETENTION_JOINS_H

#include "catalog/streams.h"
#include "plan/plan.h"

extern void retention_check_new_joins(const Stream *stream, const StreamPlan *plan);
extern void retention_check_altered_joins(const Stream *stream, List *changes);

#endif
