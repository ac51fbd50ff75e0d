/*
 * housekeeping.h
 *	  A worker's periodic tasks for the streams that run no batches.
 */
#ifndef STREAMEXT_WORKER_HOUSEKEEPING_H
#define STREAMEXT_WORKER_HOUSEKEEPING_H

#include "datatype/timestamp.h"

#include "catalog/streams.h"

/* housekeeping.c */
extern TimestampTz housekeeping_run(bool saw_changes);
extern bool housekeeping_lock_stream(const Stream *stream);

/* backlog_limit.c */
extern void backlog_limit_define(void);
extern bool backlog_limit_enforce(Stream *stream);

/* abandoned.c */
extern bool abandoned_stream_drop(Stream *stream);

#endif
