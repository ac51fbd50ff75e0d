/*
 * options.c
 *	  The values of a stream's options.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/int.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "catalog/options.h"
#include "catalog/streams.h"

#define DEFAULT_BATCH_INTERVAL_USECS 5000
#define LONGEST_MONTH_DAYS 31
#define LONGEST_KEEP_DAYS (100 * MONTHS_PER_YEAR * LONGEST_MONTH_DAYS)

static const char *const option_names[STREAM_OPTION_STORAGE] = {
	[STREAM_OPTION_ACCESS_METHOD] = "access_method",
	[STREAM_OPTION_BATCH_INTERVAL] = "batch_interval",
	[STREAM_OPTION_CAPTURE] = "capture",
	[STREAM_OPTION_KEEP_CHANGES] = "keep_changes",
	[STREAM_OPTION_ON_ERROR] = "on_error",
	[STREAM_OPTION_REFRESH_INTERVAL] = "refresh_interval",
	[STREAM_OPTION_RETENTION] = "retention",
	[STREAM_OPTION_FINAL_AFTER] = "final_after",
	[STREAM_OPTION_TIME_COLUMN] = "time_column",
};

/* The text of an option, or NULL if it is not set. */
const char *
stream_option(const Stream *stream, const char *name)
{
	size_t length = strlen(name);
	ListCell *cell;

	foreach(cell, stream->options)
	{
		const char *option = lfirst(cell);

		if (strncmp(option, name, length) == 0 && option[length] == '=')
			return option + length + 1;
	}
	return NULL;
}

/* Which of our options has this name; STREAM_OPTION_STORAGE for any other. */
StreamOption
stream_option_named(const char *name)
{
	for (int option = 0; option < STREAM_OPTION_STORAGE; option++)
	{
		if (strcmp(name, option_names[option]) == 0)
			return (StreamOption) option;
	}
	return STREAM_OPTION_STORAGE;
}

/* The storage options, as DefElems. */
List *
stream_storage_options(const Stream *stream)
{
	List *options = NIL;
	ListCell *cell;

	foreach(cell, stream->options)
	{
		const char *option = lfirst(cell);
		size_t length = strcspn(option, "=");
		char *name = pnstrdup(option, length);
		Node *value = (Node *) makeString(pstrdup(option + length + 1));
		char *dot = strchr(name, '.');

		if (dot != NULL)
			options = lappend(options, makeDefElemExtended(pnstrdup(name, dot - name), dot + 1,
														   value, DEFELEM_UNSPEC, -1));
		else if (stream_option_named(name) == STREAM_OPTION_STORAGE)
			options = lappend(options, makeDefElem(name, value, -1));
	}
	return options;
}

/* The least time between two batches, in microseconds. */
int64
stream_batch_interval(const Stream *stream)
{
	const char *value = stream_option(stream, "batch_interval");

	return value != NULL ? parse_duration(value) : DEFAULT_BATCH_INTERVAL_USECS;
}

/* The microseconds between two evaluations of what no change tells of, or REFRESH_OFF. */
int64
stream_refresh_interval(const Stream *stream)
{
	const char *value = stream_option(stream, "refresh_interval");

	if (value == NULL)
		value = DEFAULT_REFRESH_INTERVAL;
	return pg_strcasecmp(value, "off") == 0 ? REFRESH_OFF : parse_duration(value);
}

/* How long the stream keeps rows, or NULL for ever. */
Interval *
stream_retention(const Stream *stream)
{
	const char *value = stream_option(stream, "retention");

	return value != NULL ? parse_interval(value) : NULL;
}

/* The age at which the stream's rows become final, or NULL. */
Interval *
stream_final_after(const Stream *stream)
{
	const char *value = stream_option(stream, "final_after");

	return value != NULL ? parse_interval(value) : NULL;
}

/* How long the stream's rows follow their sources, or NULL for ever. */
Interval *
stream_change_period(const Stream *stream)
{
	Interval *period = stream_final_after(stream);

	return period != NULL ? period : stream_retention(stream);
}

/* Whether the stream numbers its batches and keeps their changes. */
bool
stream_keeps_changes(const Stream *stream)
{
	return stream_option(stream, "keep_changes") != NULL;
}

/* How long a stream that keeps its changes does so, in microseconds. */
int64
stream_keep_duration(const Stream *stream)
{
	return parse_keep_duration(stream_option(stream, "keep_changes"));
}

/* The most microseconds that a value of keep_changes can span, or -1 if it is out of range. */
int64
parse_keep_duration(const char *text)
{
	Interval *interval = parse_interval(text);
	double days = (double) interval->month * LONGEST_MONTH_DAYS + interval->day;
	double usecs = days * (double) USECS_PER_DAY + (double) interval->time;

	return usecs > 0 && usecs <= LONGEST_KEEP_DAYS * (double) USECS_PER_DAY ? (int64) usecs : -1;
}

/* Whether the stream's changes only go to its change log, so that its table stays empty. */
bool
stream_is_log_only(const Stream *stream)
{
	return stream_option(stream, LOG_ONLY_OPTION) != NULL;
}

/* Whether rows that raise a data error are to be rejected, rather than tried again. */
bool
stream_skips_errors(const Stream *stream)
{
	const char *value = stream_option(stream, "on_error");

	return value != NULL && pg_strcasecmp(value, "skip") == 0;
}

/* The microseconds in an interval literal, or -1 if it is negative or counts months or more. */
int64
parse_duration(const char *text)
{
	Interval *interval = parse_interval(text);
	int64 usecs;

	if (interval->month != 0 || interval->day < 0 || interval->time < 0 ||
		pg_mul_s64_overflow(interval->day, USECS_PER_DAY, &usecs) ||
		pg_add_s64_overflow(usecs, interval->time, &usecs))
		return -1;
	return usecs;
}

/* The value of an interval literal. */
Interval *
parse_interval(const char *text)
{
	return DatumGetIntervalP(DirectFunctionCall3(interval_in, CStringGetDatum(text),
												 ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
}
