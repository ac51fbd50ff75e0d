/*
 * long_batches.h
 *	  Keeps long batches from taking all workers, and from blocking statements.
 */
#ifndef STREAMEXT_WORKER_LONG_BATCHES_H
#define STREAMEXT_WORKER_LONG_BATCHES_H

#include "worker/shared.h"

/* A batch is long once it has run for this time. */
#define LONG_BATCH_MS 250

/* After this many long batches in a row, a stream's next is expected to be long too. */
#define LONG_BATCHES_TO_EXPECT 2

/* How often a long batch looks whether there is room for it. */
#define ROOM_RECHECK MILLISECONDS(100)

/* In a worker */
extern void long_batches_init(WorkerSlot *slot);
extern bool long_batches_have_room(void);
extern bool long_batches_take_turn(TimestampTz served_at, TimestampTz now);
extern void long_batches_begin(bool has_other_groups, uint64 seen_wake_ups);
extern void long_batches_describe(bool is_retry, bool is_expected);
extern InterruptCause long_batches_end(void);

/* In the launcher */
extern bool long_batches_delay(WorkerSlot *slot);
extern TimestampTz long_batches_supervise(void);

#endif
