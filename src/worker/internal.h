/*
 * internal.h
 *	  The shared memory of the launcher, the workers and those who wake them.
 *
 * None of it is needed for correctness, and all of it starts empty: a worker
 * that starts looks at every stream of its database that it is told nothing of.
 */
#ifndef STREAMEXT_WORKER_INTERNAL_H
#define STREAMEXT_WORKER_INTERNAL_H

#include "datatype/timestamp.h"
#include "port/atomics.h"
#include "postmaster/bgworker.h"
#include "storage/condition_variable.h"
#include "storage/latch.h"
#include "storage/spin.h"

#include "catalog/streams.h"

#define NEVER DT_NOEND
#define MILLISECONDS(n) ((int64) (n) *1000)

#define CHANGE_COUNTERS 4096
#define MAX_REQUESTS 64

/* In place of a log's number: anything in the database may have changed. */
#define ANY_LOG 0

typedef struct WorkerSlot
{
	/* The database that the worker serves; invalid once it has decided to exit. */
	pg_atomic_uint32 database;
	pg_atomic_uint32 sleeping;	/* it wants its latch set by the next commit */
	pg_atomic_uint32 delayed;	/* a long batch is keeping it from other groups */
	pg_atomic_uint32 dismissed; /* it is to exit, after looking at each group once */
	Latch *volatile latch;		/* NULL until it has started */
	pg_atomic_uint64 ready_at;	/* when its first pass ended; NEVER until then */

	/* When the database next needs a worker; set as this one exits in good order. */
	bool finished;
	TimestampTz revisit_at;
} WorkerSlot;

typedef struct SharedState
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

	WorkerSlot slots[FLEXIBLE_ARRAY_MEMBER];
} SharedState;

/* What is known of a stream since the server started. */
typedef struct StreamStatus
{
	struct
	{
		Oid database;
		Oid target;
	} key;

	uint64 wanted_ticket; /* the latest that someone is waiting for */
	uint64 done_ticket;
	uint64 failed_ticket;
	TimestampTz not_before; /* its next batch */

	/* The count of changes up to which its group has nothing left to do; 0 if there is none. */
	uint64 idle_at_changes;

	int failures; /* in a row */
	TimestampTz retry_at;
	int error_code;
	char error_message[512];
	char error_detail[512];
	char error_hint[256];
	int backlog_tenths; /* of streamext.max_backlog, when last measured */

	int64 rows_in;
	int64 rows_out;
	int64 batches;
	TimestampTz last_batch_at;
	int64 last_batch_time;
	int64 max_batch_time;
	int64 total_batch_time;
} StreamStatus;

/* shared.c */
extern SharedState *shared;
extern int max_workers;

extern uint64 change_count(int32 log_id);
extern void note_change(int32 log_id, bool urgent);
extern void note_change_in(Oid database, int32 log_id, bool urgent);
extern void request_worker(Oid database);
extern long milliseconds_until(TimestampTz when);

/* status.c */
extern Size status_shmem_size(void);
extern void status_shmem_init(void);
extern StreamStatus *status_lock(Oid target);
extern void status_unlock(StreamStatus *status);
extern void status_read(Oid target, StreamStatus *copy);
extern void status_set_error(StreamStatus *status, const ErrorData *error);
extern void status_forget_others(Oid database, List *streams);

/* launcher.c */
extern void launcher_register(void);
extern void describe_worker(BackgroundWorker *worker, const char *type, const char *function);

/* databases.c */
extern List *open_databases(void);

/* worker_slots.c */
extern void worker_slots_register_launcher(BackgroundWorker *launcher);
extern void worker_slots_warn(const char *who);
extern void worker_slots_note_starving(bool is_starving, Oid database);
extern const char *workers_trouble(void);

/* decoder_launcher.c */
extern TimestampTz decoders_supervise(bool *lacks_room);
extern void decoder_give_way(Oid spared);
extern void decoder_stop(Oid database);

/* schedule.c */
typedef struct Pass
{
	bool has_streams;
	bool saw_changes;
	TimestampTz next_due; /* when there is more to do, unless something is committed sooner */
	int64 shortest_interval;
} Pass;

extern Pass schedule_run_pass(void);
extern bool schedule_has_news(void);

/* worker.c */
extern void worker_apply_settings(void);
extern void worker_begin_transaction(const char *activity, bool others_wait);
extern void worker_commit(void);
extern void worker_abort(void);

/* trim.c */
extern void trim_reset(void);
extern void trim_note_consumed(const Stream *stream);
extern TimestampTz trim_run(bool at_once);

/* backlog_limit.c */
extern void backlog_limit_define(void);
extern TimestampTz backlog_limit_run(bool saw_changes);

/* wait_point.c */
extern void wait_point_define(void);
extern bool wait_point_is(const char *name);
extern void wait_point_reached(const char *name);

#endif
