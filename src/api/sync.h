/*
 * sync.h
 *	  The parts of streamext.sync().
 */
#ifndef STREAMEXT_API_SYNC_H
#define STREAMEXT_API_SYNC_H

#include "datatype/timestamp.h"

#include "catalog/streams.h"
#include "worker/status.h"

/* sync.c */
extern void sync_pause(long milliseconds);
extern void sync_report_failure(const Stream *stream, const StreamStatus *status);

/* sync_transaction.c */
extern void sync_lock_for_own_writes(List *streams, bool only_if_written, TimestampTz deadline);
extern List *sync_catch_up_locked(List *streams, TimestampTz deadline);
extern void sync_check_no_writes(List *streams);
extern void sync_check_snapshot(List *streams);

/* sync_standby.c */
typedef struct ReplayWait ReplayWait;

extern ReplayWait *sync_replay_begin(void);
extern const Stream *sync_replay_first_unfinished(ReplayWait *wait, List *streams);
extern void sync_replay_end(ReplayWait *wait);

#endif
