/*
 * options.h
 *	  The values of a stream's options.
 */
#ifndef STREAMEXT_CATALOG_OPTIONS_H
#define STREAMEXT_CATALOG_OPTIONS_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

#include "catalog/streams.h"

/* Marks a temporary stream whose table stays empty.  No statement can set it. */
#define LOG_ONLY_OPTION "log_only"

/* The options that are ours.  Each has a name in options.c, and methods in build/options.c. */
typedef enum StreamOption
{
	STREAM_OPTION_ACCESS_METHOD,
	STREAM_OPTION_BATCH_INTERVAL,
	STREAM_OPTION_CAPTURE,
	STREAM_OPTION_KEEP_CHANGES,
	STREAM_OPTION_ON_ERROR,
	STREAM_OPTION_REFRESH_INTERVAL,
	STREAM_OPTION_RETENTION,
	STREAM_OPTION_FINAL_AFTER,
	STREAM_OPTION_TIME_COLUMN,
	STREAM_OPTION_STORAGE /* any other, which is the table's; also the number of ours */
} StreamOption;

#define DEFAULT_REFRESH_INTERVAL "1 min"

/* The value of stream_refresh_interval() for 'off' */
#define REFRESH_OFF 0

extern const char *stream_option(const Stream *stream, const char *name);
extern StreamOption stream_option_named(const char *name);
extern List *stream_storage_options(const Stream *stream);
extern int64 stream_batch_interval(const Stream *stream);
extern int64 stream_refresh_interval(const Stream *stream);
extern Interval *stream_retention(const Stream *stream);
extern Interval *stream_final_after(const Stream *stream);
extern Interval *stream_change_period(const Stream *stream);
extern bool stream_keeps_changes(const Stream *stream);
extern int64 stream_keep_duration(const Stream *stream);
extern int64 parse_keep_duration(const char *text);
extern bool stream_is_log_only(const Stream *stream);
extern bool stream_skips_errors(const Stream *stream);
extern int64 parse_duration(const char *text);
extern Interval *parse_interval(const char *text);

#endif
