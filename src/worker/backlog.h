/*
 * backlog.h
 *	  What a stream has yet to apply, and which stream is holding it back.
 */
#ifndef STREAMEXT_WORKER_BACKLOG_H
#define STREAMEXT_WORKER_BACKLOG_H

#include "datatype/timestamp.h"
#include "catalog/streams.h"

typedef struct Backlog
{
	int64 bytes;
	TimestampTz oldest;
} Backlog;

extern Stream *stream_holding_back(const Stream *stream, bool count_failing);
extern int64 stream_backlog_bytes(const Stream *stream);
extern bool backlog_measure(const Stream *stream, Backlog *backlog);

#endif
