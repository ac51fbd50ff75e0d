/*
 * retention_state.h
 *	  How far retention has got in a stream.
 *
 * Times are those of the time column: local ones unless that has a time zone.
 */
#ifndef STREAMEXT_CATALOG_RETENTION_STATE_H
#define STREAMEXT_CATALOG_RETENTION_STATE_H

#include "access/attnum.h"
#include "datatype/timestamp.h"
#include "storage/itemptr.h"
#include "utils/snapshot.h"

#include "catalog/streams.h"

typedef struct RetentionState
{
	int32 stream_id;
	AttrNumber column;

	/* The stream is its query less the rows before this.  It never goes back. */
	Timestamp expired_before;

	/*
	 * Nothing that is stored expires until the horizon has passed this.  It is DT_NOBEGIN from
	 * when a retention is set until the first purge.
	 */
	Timestamp oldest;
	int64 rows_dropped;

	/* For final_after: the same two times for the state, and when the option was last set */
	Timestamp final_before;
	Timestamp oldest_open;
	TimestampTz final_since;

	ItemPointerData tid; /* invalid if it has not been stored */
} RetentionState;

extern RetentionState *retention_state_read(int32 stream_id, Snapshot snapshot);
extern void retention_state_create(int32 stream_id, AttrNumber column);
extern void retention_state_store(RetentionState *retention);
extern void retention_state_delete(int32 stream_id);
extern bool stream_has_final_rows(const Stream *stream);
extern bool stream_outlives_sources(const Stream *stream);

#endif
