/*
 * log_only.h
 *	  Passes on the changes of a stream whose table stays empty.
 */
#ifndef STREAMEXT_ENGINE_CHANGES_LOG_ONLY_H
#define STREAMEXT_ENGINE_CHANGES_LOG_ONLY_H

#include "catalog/streams.h"
#include "table/store.h"

extern bool log_only_is_possible(const Stream *stream);
extern void log_only_begin(Stream *stream);
extern int64 log_only_write(const StoreRequest *request, Delta **delta);

#endif
