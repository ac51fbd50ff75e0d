/*
 * recorder.h
 *	  Keeps the changes that a batch makes to its stream's table.
 */
#ifndef STREAMEXT_ENGINE_CHANGES_RECORDER_H
#define STREAMEXT_ENGINE_CHANGES_RECORDER_H

#include "catalog/streams.h"
#include "row/delta.h"

/* How far a batch has got with its kept changes.  It starts as all zeroes. */
typedef struct KeptPosition
{
	int64 batch;
	int32 parts; /* 0 until the batch has its number */
} KeptPosition;

extern RowSink *recorder_begin(const Stream *stream, KeptPosition *position);
extern void recorder_end(RowSink *sink);

#endif
