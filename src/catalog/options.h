/*
 * options.h
 *	  The values of a stream's options.
 */
#ifndef STREAMEXT_CATALOG_OPTIONS_H
#define STREAMEXT_CATALOG_OPTIONS_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

#include "catalog/streams.h"

extern const char *stream_option(const Stream *stream, const char *name);
extern bool is_stream_option(const char *name);
extern List *stream_storage_options(const Stream *stream);
extern int64 stream_batch_interval(const Stream *stream);
extern Interval *stream_retention(const Stream *stream);
extern bool stream_skips_errors(const Stream *stream);
extern int64 parse_duration(const char *text);

#endif
