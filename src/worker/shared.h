/*
 * shared.h
 *	  The shared memory of the launcher, the workers and the backends that wake them.
 *
 * None of it is needed for correctness, and all of it starts empty: a new worker checks
 * every stream of its database that it finds no record of.
 */
#ifndef STREAMEXT_WORKER_SHARED_H
#define STREAMEXT_WORKER_SHARED_H

#include "datatype/timestamp.h"
#include "port/atomics.h"
#include "storage/condition_variable.h"
#include "storage/latch.h"
#include "storage/spin.h"

#define NEVER DT_NOEND
#define MILLISECONDS(n) ((int64) (n) *1000)

#define CHANGE_COUNTERS 4096
#define MAX_REQUESTS 64

/* In place of a log's number: anything in the database may have changed. */
#define ANY_LOG 0

/* In place of a log's number: an input stream that has a retention has new rows. */
#define EXPIRING_INPUTS (-1)

/* In place of a log's number: a commit that waits asks whether its streams still run. */
#define STATE_INQUIRIES (-2)

/* Why the launcher interrupts a long batch. */
typedef enum InterruptCause
{
	INTERRUPT_NONE,
	INTERRUPT_FOR_COMMAND, /* it blocks PAUSE, DROP or REFRESH */
	INTERRUPT_FOR_DDL,	   /* it has blocked other DDL for deadlock_timeout */
	INTERRUPT_FOR_ROOM	   /* it has taken the last worker */
} InterruptCause;

typedef struct WorkerSlot
{
	/* The database that the worker serves; invalid once it has decided to exit. */
	pg_atomic_uint32 database;
	pg_atomic_uint32 sleeping;	/* it wants its latch set by the next commit */
	pg_atomic_uint32 delayed;	/* a long task between batches is keeping it from them */
	pg_atomic_uint32 dismissed; /* it is to exit, after looking at each group once */
	Latch *volatile latch;		/* NULL until it has started */
	pg_atomic_uint64 ready_at;	/* when its first pass ended; NEVER until then */

	/* Its batch, and the launcher's order to interrupt one; see long_batches.c. */
	pg_atomic_uint32 long_batch; /* a number while the batch is long, and otherwise 0 */
	volatile bool has_other_groups;
	volatile uint32 seen_wake_ups;
	volatile bool is_retry;
	pg_atomic_uint32 interrupted_batch;
	volatile InterruptCause interrupt_cause;

	/* Set on a clean exit, with the time at which the database next needs a worker. */
	bool finished;
	TimestampTz revisit_at;
} WorkerSlot;

typedef struct WorkerSharedState
{
	/* Commits that wrote to a log, by hash of the database and the log. */
	pg_atomic_uint64 changes[CHANGE_COUNTERS];
	pg_atomic_uint64 last_stamp;

	/* A batch that starts after a ticket was drawn covers all that was committed before. */
	pg_atomic_uint64 tickets;
	ConditionVariable batch_done;

	/* The databases that want a worker; if there are too many, or a new one, all are visited. */
	slock_t request_lock;
	int nrequests;
	Oid requests[MAX_REQUESTS];
	bool visit_all;
	Latch *volatile launcher_latch;

	/* For a while, no worker has been running and the postmaster has had no room for one. */
	pg_atomic_uint32 starved;

	pg_atomic_uint32 long_batches;	 /* gives them their numbers */
	pg_atomic_uint32 usable_workers; /* the pool's size, or what the postmaster has had room for */

	/* Of the tiers that wait for room for a long batch, the one that was served longest ago */
	pg_atomic_uint64 claimant_served_at;
	pg_atomic_uint64 claimed_at; /* when it last asked */

	WorkerSlot slots[FLEXIBLE_ARRAY_MEMBER];
} WorkerSharedState;

extern WorkerSharedState *worker_shared;
extern int worker_pool_size;

extern uint64 workers_change_count_in(Oid database, int32 log_id);
extern void workers_note_change(int32 log_id, bool urgent);
extern void workers_note_change_in(Oid database, int32 log_id, bool urgent);
extern void workers_request(Oid database);
extern long worker_timeout_until(TimestampTz when);

#endif
