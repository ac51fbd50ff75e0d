/*
 * progress.h
 *	  The catalog row that stores a stream's frontier.
 */
#ifndef STREAMEXT_LOG_PROGRESS_H
#define STREAMEXT_LOG_PROGRESS_H

#include "datatype/timestamp.h"
#include "storage/itemptr.h"
#include "utils/snapshot.h"

#include "log/frontier.h"

/* All that a batch stores besides rows. */
typedef struct Progress
{
	int32 stream_id;
	Frontier frontier;
	int64 next_serial;			 /* numbers the groups and remembered rows in state tables */
	TimestampTz clock;			 /* of its last batch, if its plan reads the clock */
	TimestampTz refreshed_at;	 /* the clock of its last refresh or fill */
	TimestampTz refreshed_clock; /* the time for its refreshed uses of the clock; may be later */
	ItemPointerData tid;		 /* of the row as last seen; only a hint */
} Progress;

extern bool progress_read(Progress *progress, Snapshot snapshot);
extern bool progress_is_outdated(int32 stream_id, Snapshot snapshot);
extern void progress_store(Progress *progress);
extern void progress_delete(int32 stream_id);

#endif
