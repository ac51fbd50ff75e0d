/*
 * retention.h
 *	  What commands need to know of how a stream's rows expire.
 */
#ifndef STREAMEXT_ENGINE_RETENTION_RETENTION_H
#define STREAMEXT_ENGINE_RETENTION_RETENTION_H

#include "catalog/streams.h"
#include "plan/expiry.h"
#include "plan/plan.h"

/* expiry.c */
extern ExpiryPlan *expiry_compile(const Stream *stream, const StreamPlan *plan);

/* purge.c */
extern bool purge_goes_by_partitions(const Stream *stream, const ExpiryPlan *plan);

#endif
