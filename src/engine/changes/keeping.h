/*
 * keeping.h
 *	  Starts, ends and trims the keeping of a stream's changes, and numbers its batches.
 */
#ifndef STREAMEXT_ENGINE_CHANGES_KEEPING_H
#define STREAMEXT_ENGINE_CHANGES_KEEPING_H

#include "utils/relcache.h"

#include "catalog/streams.h"

extern void keeping_start(const Stream *stream);
extern void keeping_stop(const Stream *stream);
extern void keeping_adopt(const Stream *stream, bool has_own_rows);
extern int64 keeping_next_number(Relation kept);
extern TimestampTz keeping_trim(const Stream *stream, TimestampTz before);

#endif
