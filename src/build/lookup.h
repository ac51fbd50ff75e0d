/*
 * lookup.h
 *	  Finds and locks the stream that a statement names.
 */
#ifndef STREAMEXT_BUILD_LOOKUP_H
#define STREAMEXT_BUILD_LOOKUP_H

#include "nodes/primnodes.h"

#include "catalog/streams.h"

extern void check_may_change_streams(const char *command);
extern Stream *find_stream(const RangeVar *name, bool missing_ok);
extern Stream *find_own_stream(const RangeVar *name, bool missing_ok);
extern Stream *lock_stream_to_refill(const RangeVar *name);
extern void refuse_temporary(const Stream *stream);

#endif
