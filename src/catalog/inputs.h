/*
 * inputs.h
 *	  What makes a table an input stream.
 */
#ifndef STREAMEXT_CATALOG_INPUTS_H
#define STREAMEXT_CATALOG_INPUTS_H

#include "access/attnum.h"

#include "catalog/streams.h"

#define INPUT_TRIGGER "streamext_input"
#define INPUT_RETENTION_TRIGGER "streamext_retention"
#define INPUT_TIME_COLUMN "_tp_time"

/* The table access method of the input streams that have retention = '0'. */
#define UNSTORED_ACCESS_METHOD "streamext_unstored"

/* How long a stored input stream keeps its events. */
typedef struct InputRetention
{
	const char *period;	   /* an interval literal */
	const char *time_zone; /* of its days, and of a time column that has none */
	AttrNumber column;
} InputRetention;

extern bool is_input_stream(Oid relid);
extern bool is_unstored_input(Oid relid);
extern bool stream_reads_unstored_input(const Stream *stream);
extern List *catalog_input_streams(void);
extern void input_add_marker(Oid relid);
extern InputRetention *input_retention_read(Oid relid);
extern void input_retention_store(Oid relid, const InputRetention *retention);

#endif
