/*
 * shared.c
 *	  Sets up shared memory, and lets a commit wake a worker.
 *
 * A commit bumps a counter for each log that it wrote.  It sets a latch only if a
 * worker has asked for that, which a busy one has not.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "utils/guc.h"
#include "utils/resowner.h"
#include "utils/timestamp.h"

#include "capture/capture.h"
#include "capture/logical/decoder_shmem.h"
#include "log/log.h"
#include "worker/await.h"
#include "worker/commit_wait.h"
#include "worker/housekeeping.h"
#include "worker/launcher.h"
#include "worker/lock_waiters.h"
#include "worker/shared.h"
#include "worker/status.h"
#include "worker/wait_point.h"
#include "worker/worker.h"

#define LONGEST_WAIT_MS 60000

WorkerSharedState *worker_shared = NULL;
int worker_pool_size = 4;

static shmem_request_hook_type next_request_hook;
static shmem_startup_hook_type next_startup_hook;
static bool wake_at_commit = false;

static Size shared_size(void);
static void request_shared_memory(void);
static void start_shared_memory(void);
static pg_atomic_uint64 *change_counter(Oid database, int32 log_id);
static void on_log_committed(int32 log_id);
static TimestampTz next_stamp(TimestampTz now);
static void on_resource_release(ResourceReleasePhase phase, bool is_commit, bool is_top_level,
								void *arg);

/* Defines the workers' settings, installs their hooks and registers the launcher, at preload. */
void
workers_init(void)
{
	DefineCustomIntVariable("streamext.max_workers",
							"Maximum number of processes that maintain streams.",
							"They and one launcher count against max_worker_processes.",
							&worker_pool_size, 4, 1, 1024, PGC_POSTMASTER, 0, NULL, NULL, NULL);
	backlog_limit_define();
	wait_point_define();
	commit_wait_init();

	next_request_hook = shmem_request_hook;
	shmem_request_hook = request_shared_memory;
	next_startup_hook = shmem_startup_hook;
	shmem_startup_hook = start_shared_memory;
	capture_commit_hook = on_log_committed;
	log_stamp_hook = next_stamp;
	decoder_watch_commits();
	launcher_register();
}

/* Whether the library was loaded when the server started. */
bool
workers_are_preloaded(void)
{
	return worker_shared != NULL;
}

/* Raises an error unless the library is preloaded. */
void
workers_require(void)
{
	const char *libraries = GetConfigOption("shared_preload_libraries", false, false);

	if (worker_shared == NULL)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("streamext must be loaded when the server starts"),
			errhint("Put shared_preload_libraries = '%sstreamext' in postgresql.conf, and restart "
					"the server.",
					libraries[0] != '\0' && superuser() ? psprintf("%s, ", libraries) : ""));
}

/*
 * Makes a worker check every stream of this database, and the decoder whether it is still needed.
 */
void
workers_wake_all(void)
{
	if (worker_shared == NULL)
		return;
	workers_note_change(ANY_LOG, true);
	decoder_wake();
}

/* Calls workers_wake_all() once the current transaction has committed. */
void
workers_wake_at_commit(void)
{
	static bool registered = false;

	if (!registered)
		RegisterResourceReleaseCallback(on_resource_release, NULL);
	registered = wake_at_commit = true;
}

/*
 * A number that grows whenever a transaction that wrote to a log of this database has become
 * visible.  Counters are shared by hash, so it may also grow at other times.
 */
uint64
workers_change_count(int32 log_id)
{
	return workers_change_count_in(MyDatabaseId, log_id);
}

/* What workers_change_count() returns in some database. */
uint64
workers_change_count_in(Oid database, int32 log_id)
{
	return pg_atomic_read_u64(change_counter(database, log_id));
}

/* Tells the current database's workers of a change to a log. */
void
workers_note_change(int32 log_id, bool urgent)
{
	workers_note_change_in(MyDatabaseId, log_id, urgent);
}

/*
 * Tells a database's workers of a change, or the launcher if there are none.  The increment is a
 * memory barrier, and a worker rereads the counters after announcing that it sleeps or exits, so
 * no wake-up is lost.
 */
void
workers_note_change_in(Oid database, int32 log_id, bool urgent)
{
	bool served = false;

	pg_atomic_fetch_add_u64(change_counter(database, log_id), 1);
	for (WorkerSlot *slot = worker_shared->slots; slot < worker_shared->slots + worker_pool_size;
		 slot++)
	{
		Latch *latch = slot->latch;

		if (pg_atomic_read_u32(&slot->database) != database)
			continue;
		served = true;
		if (latch != NULL && (urgent || (pg_atomic_read_u32(&slot->sleeping) != 0 &&
										 pg_atomic_exchange_u32(&slot->sleeping, 0) != 0)))
			SetLatch(latch);
	}
	if (!served)
		workers_request(database);
}

/* Asks the launcher for a worker in a database, or in each if the OID is invalid. */
void
workers_request(Oid database)
{
	Latch *latch;
	bool known = false;

	SpinLockAcquire(&worker_shared->request_lock);
	for (int i = 0; i < worker_shared->nrequests; i++)
		known |= worker_shared->requests[i] == database;
	if (!OidIsValid(database) || (!known && worker_shared->nrequests == MAX_REQUESTS))
		worker_shared->visit_all = true;
	else if (!known)
		worker_shared->requests[worker_shared->nrequests++] = database;
	latch = worker_shared->launcher_latch;
	SpinLockRelease(&worker_shared->request_lock);

	if (!known && latch != NULL)
		SetLatch(latch);
}

/* Returns the milliseconds until a timestamp, rounded up and capped, for WaitLatch(). */
long
worker_timeout_until(TimestampTz when)
{
	TimestampTz now = GetCurrentTimestamp();

	if (when > now + MILLISECONDS(LONGEST_WAIT_MS))
		return LONGEST_WAIT_MS;
	return when <= now ? 0 : (long) ((when - now + 999) / 1000);
}

/* The size of WorkerSharedState. */
static Size
shared_size(void)
{
	return add_size(offsetof(WorkerSharedState, slots),
					mul_size(worker_pool_size, sizeof(WorkerSlot)));
}

/* shmem_request_hook */
static void
request_shared_memory(void)
{
	if (next_request_hook != NULL)
		next_request_hook();
	RequestAddinShmemSpace(
		add_size(add_size(shared_size(), status_shmem_size()), decoder_shmem_size()));
	RequestAddinShmemSpace(lock_waiters_shmem_size());
	RequestAddinShmemSpace(await_shmem_size());
}

/* shmem_startup_hook */
static void
start_shared_memory(void)
{
	bool found;

	if (next_startup_hook != NULL)
		next_startup_hook();

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	worker_shared = ShmemInitStruct("streamext", shared_size(), &found);
	if (!found)
	{
		memset(worker_shared, 0, shared_size());
		for (int i = 0; i < CHANGE_COUNTERS; i++)
			pg_atomic_init_u64(&worker_shared->changes[i], 0);
		pg_atomic_init_u64(&worker_shared->last_stamp, 0);
		pg_atomic_init_u64(&worker_shared->tickets, 0);
		pg_atomic_init_u32(&worker_shared->starved, 0);
		pg_atomic_init_u32(&worker_shared->long_batches, 0);
		pg_atomic_init_u32(&worker_shared->usable_workers, worker_pool_size);
		pg_atomic_init_u64(&worker_shared->claimant_served_at, 0);
		pg_atomic_init_u64(&worker_shared->claimed_at, 0);
		ConditionVariableInit(&worker_shared->batch_done);
		SpinLockInit(&worker_shared->request_lock);
		for (WorkerSlot *slot = worker_shared->slots;
			 slot < worker_shared->slots + worker_pool_size; slot++)
		{
			pg_atomic_init_u32(&slot->database, InvalidOid);
			pg_atomic_init_u32(&slot->sleeping, 0);
			pg_atomic_init_u32(&slot->delayed, 0);
			pg_atomic_init_u32(&slot->dismissed, 0);
			pg_atomic_init_u64(&slot->ready_at, NEVER);
			pg_atomic_init_u32(&slot->long_batch, 0);
			pg_atomic_init_u32(&slot->interrupted_batch, 0);
		}
	}
	status_shmem_init();
	decoder_shmem_init();
	lock_waiters_shmem_init();
	await_shmem_init();
	LWLockRelease(AddinShmemInitLock);
}

/* Returns the shared counter of a log's commits. */
static pg_atomic_uint64 *
change_counter(Oid database, int32 log_id)
{
	return &worker_shared->changes[(murmurhash32(database) + (uint32) log_id) % CHANGE_COUNTERS];
}

/* capture_commit_hook */
static void
on_log_committed(int32 log_id)
{
	workers_note_change(log_id, false);
	if (MyBackendType == B_BACKEND)
		wait_point_reached("writer_committed");
}

/* log_stamp_hook: the time, unless that would not be later than the last stamp. */
static TimestampTz
next_stamp(TimestampTz now)
{
	uint64 last = pg_atomic_read_u64(&worker_shared->last_stamp);
	TimestampTz stamp;

	do
		stamp = Max(now, (TimestampTz) last + 1);
	while (!pg_atomic_compare_exchange_u64(&worker_shared->last_stamp, &last, (uint64) stamp));
	return stamp;
}

/*
 * Carries out workers_wake_at_commit().  A transaction callback would be too
 * early: the worker could look before the catalog's invalidation has been sent.
 */
static void
on_resource_release(ResourceReleasePhase phase, bool is_commit, bool is_top_level, void *arg)
{
	if (!wake_at_commit || !is_top_level || phase != RESOURCE_RELEASE_AFTER_LOCKS)
		return;
	wake_at_commit = false;
	if (is_commit)
		workers_wake_all();
}
