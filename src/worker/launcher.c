/*
 * launcher.c
 *	  The process that gives databases their workers.
 *
 * A database gets a worker when something is committed to one of its logs, and
 * another while long batches keep all that it has from other groups.  When the
 * pool is used up, databases take turns.  The launcher starts only once recovery
 * has ended, and then visits every database.  It also interrupts long batches; see
 * long_batches.c.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/proc.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "worker/bgworker_slots.h"
#include "worker/databases.h"
#include "worker/decoder_launcher.h"
#include "worker/launcher.h"
#include "worker/long_batches.h"
#include "worker/shared.h"
#include "worker/status.h"

#define RESTART_SECONDS 1
#define RETRY_AFTER_FAILURE MILLISECONDS(1000)

/* While other databases wait, a worker may stay this many times as long as it took to start. */
#define TURN_FACTOR 20
#define SHORTEST_TURN MILLISECONDS(100)
#define LONGEST_TURN MILLISECONDS(1000)

typedef struct Visit
{
	Oid database;
	TimestampTz due;
} Visit;

/* The launcher's own record of a slot. */
typedef struct Worker
{
	BackgroundWorkerHandle *handle; /* NULL if the slot is free */
	Oid database;
	TimestampTz started;
} Worker;

PGDLLEXPORT void streamext_launcher_main(Datum arg);

static Worker *workers;
static List *visits = NIL; /* oldest first */

static void dismiss_predecessors(void);
static void reap_workers(void);
static void take_requests(void);
static void plan_visit(Oid database, TimestampTz due);
static TimestampTz start_due_visits(void);
static bool is_served(Oid database);
static bool is_delayed(WorkerSlot *slot);
static bool launch(Oid database);
static int count_workers(void);
static TimestampTz end_a_turn(void);

/* Registers the launcher, except under pg_upgrade, which needs a cluster that does not change. */
void
launcher_register(void)
{
	BackgroundWorker launcher;

	if (IsBinaryUpgrade)
		return;
	launcher_describe_process(&launcher, "streamext launcher", "streamext_launcher_main");
	launcher.bgw_restart_time = RESTART_SECONDS;
	bgworker_slots_register_launcher(&launcher);
}

/* Main function of the launcher. */
void
streamext_launcher_main(Datum arg)
{
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	SetConfigOption("default_transaction_isolation", "read committed", PGC_SUSET, PGC_S_OVERRIDE);

	MemoryContextSwitchTo(TopMemoryContext);
	workers = palloc0(worker_pool_size * sizeof(Worker));
	dismiss_predecessors();
	worker_shared->launcher_latch = MyLatch;
	workers_request(InvalidOid);

	for (;;)
	{
		TimestampTz visit_due;
		TimestampTz decoder_due;
		TimestampTz supervision_due;
		bool decoder_lacks_room;

		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
		}

		decoder_due = decoders_start_missing(&decoder_lacks_room);
		reap_workers();
		if (decoder_lacks_room && count_workers() > 1)
			(void) end_a_turn();
		take_requests();
		visit_due = start_due_visits();
		supervision_due = long_batches_supervise();
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 worker_timeout_until(Min(Min(visit_due, decoder_due), supervision_due)),
						 PG_WAIT_EXTENSION);
	}
}

/* Waits for the workers of a launcher that was terminated, since we cannot watch them. */
static void
dismiss_predecessors(void)
{
	for (WorkerSlot *slot = worker_shared->slots; slot < worker_shared->slots + worker_pool_size;
		 slot++)
	{
		Latch *latch;

		pg_atomic_write_u32(&slot->dismissed, 1);
		while ((latch = slot->latch) != NULL)
		{
			SetLatch(latch);
			(void) WaitLatch(MyLatch, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, 10, PG_WAIT_EXTENSION);
			CHECK_FOR_INTERRUPTS();
		}
		pg_atomic_write_u32(&slot->database, InvalidOid);
	}
}

/* Frees the slots of workers that have exited, and requests a further worker for a delayed one. */
static void
reap_workers(void)
{
	for (int i = 0; i < worker_pool_size; i++)
	{
		WorkerSlot *slot = &worker_shared->slots[i];
		Worker *worker = &workers[i];
		pid_t pid;

		if (worker->handle == NULL)
			continue;
		if (GetBackgroundWorkerPid(worker->handle, &pid) != BGWH_STOPPED)
		{
			if (is_delayed(slot) && !is_served(worker->database))
				plan_visit(worker->database, 0);
			continue;
		}

		pg_atomic_write_u32(&slot->database, InvalidOid);
		pfree(worker->handle);
		worker->handle = NULL;
		if (!slot->finished)
			plan_visit(worker->database, GetCurrentTimestamp() + RETRY_AFTER_FAILURE);
		else if (slot->revisit_at != NEVER)
			plan_visit(worker->database, slot->revisit_at);
	}
}

/* Turns the requests in shared memory into visits. */
static void
take_requests(void)
{
	Oid requests[MAX_REQUESTS];
	int nrequests;
	bool visit_all;

	SpinLockAcquire(&worker_shared->request_lock);
	nrequests = worker_shared->nrequests;
	memcpy(requests, worker_shared->requests, sizeof(requests));
	visit_all = worker_shared->visit_all;
	worker_shared->nrequests = 0;
	worker_shared->visit_all = false;
	SpinLockRelease(&worker_shared->request_lock);

	for (int i = 0; i < nrequests; i++)
		plan_visit(requests[i], 0);
	if (visit_all)
	{
		List *databases = databases_allowing_connections();
		ListCell *cell;

		foreach(cell, databases)
			plan_visit(lfirst_oid(cell), 0);
		list_free(databases);
	}
}

/* Notes that a database needs a worker by some time. */
static void
plan_visit(Oid database, TimestampTz due)
{
	Visit *visit;
	ListCell *cell;

	foreach(cell, visits)
	{
		visit = lfirst(cell);
		if (visit->database == database)
		{
			visit->due = Min(visit->due, due);
			return;
		}
	}
	visit = palloc(sizeof(Visit));
	*visit = (Visit){.database = database, .due = due};
	visits = lappend(visits, visit);
}

/* Starts workers for the visits that are due, and returns when to look again. */
static TimestampTz
start_due_visits(void)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz next = NEVER;
	ListCell *cell;

	foreach(cell, visits)
	{
		Visit *visit = lfirst(cell);

		if (visit->due > now)
			next = Min(next, visit->due);
		else if (is_served(visit->database) || launch(visit->database))
		{
			pfree(visit);
			visits = foreach_delete_current(visits, cell);
		}
		else
		{
			TimestampTz again = end_a_turn();

			bgworker_slots_note_starving(count_workers() == 0, visit->database);
			return Min(next, again);
		}
	}
	bgworker_slots_note_starving(false, InvalidOid);
	return next;
}

/* Whether a database has a worker that is not delayed by a long batch. */
static bool
is_served(Oid database)
{
	for (WorkerSlot *slot = worker_shared->slots; slot < worker_shared->slots + worker_pool_size;
		 slot++)
	{
		if (pg_atomic_read_u32(&slot->database) == database && !is_delayed(slot))
			return true;
	}
	return false;
}

/* Whether a long batch or task is keeping a worker from other work in its database. */
static bool
is_delayed(WorkerSlot *slot)
{
	return pg_atomic_read_u32(&slot->delayed) != 0 || long_batches_delay(slot);
}

/* Starts a worker, unless the database is gone.  Returns false if there is no room for one. */
static bool
launch(Oid database)
{
	BackgroundWorker worker;
	List *databases;
	bool is_open;
	WorkerSlot *slot;
	int i = 0;

	while (i < worker_pool_size && workers[i].handle != NULL)
		i++;
	if (i == worker_pool_size)
		return false;

	databases = databases_allowing_connections();
	is_open = list_member_oid(databases, database);
	list_free(databases);
	if (!is_open)
	{
		status_forget_others(database, NIL);
		return true;
	}

	slot = &worker_shared->slots[i];
	slot->finished = false;
	pg_atomic_write_u32(&slot->sleeping, 0);
	pg_atomic_write_u32(&slot->delayed, 0);
	pg_atomic_write_u32(&slot->dismissed, 0);
	pg_atomic_write_u32(&slot->long_batch, 0);
	pg_atomic_write_u64(&slot->ready_at, NEVER);
	pg_atomic_write_u32(&slot->database, database);

	launcher_describe_process(&worker, "streamext worker", "streamext_worker_main");
	worker.bgw_main_arg = Int32GetDatum(i);
	worker.bgw_notify_pid = MyProcPid;
	workers[i] = (Worker){.handle = NULL, .database = database, .started = GetCurrentTimestamp()};
	if (RegisterDynamicBackgroundWorker(&worker, &workers[i].handle))
	{
		pg_atomic_write_u32(&worker_shared->usable_workers, worker_pool_size);
		return true;
	}

	pg_atomic_write_u32(&worker_shared->usable_workers, count_workers());
	pg_atomic_write_u32(&slot->database, InvalidOid);
	bgworker_slots_warn(worker.bgw_name);
	return false;
}

/* How many workers have been started and not yet reaped. */
static int
count_workers(void)
{
	int count = 0;

	for (int i = 0; i < worker_pool_size; i++)
		count += workers[i].handle != NULL;
	return count;
}

/* Dismisses a worker whose turn is over, and returns when to try again to start one. */
static TimestampTz
end_a_turn(void)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz first_end = NEVER;
	WorkerSlot *first = NULL;
	Latch *latch;

	for (int i = 0; i < worker_pool_size; i++)
	{
		WorkerSlot *slot = &worker_shared->slots[i];
		int64 start_up = Min((int64) pg_atomic_read_u64(&slot->ready_at), now) - workers[i].started;
		TimestampTz end =
			workers[i].started + Min(Max(start_up * TURN_FACTOR, SHORTEST_TURN), LONGEST_TURN);

		if (workers[i].handle == NULL || pg_atomic_read_u32(&slot->dismissed) != 0 ||
			is_delayed(slot))
			continue;

		/* One in a long batch cannot leave soon, so another must too. */
		if (pg_atomic_read_u32(&slot->long_batch) != 0)
			pg_atomic_write_u32(&slot->dismissed, 1);
		else if (end < first_end)
		{
			first = slot;
			first_end = end;
		}
	}
	if (first == NULL || first_end > now)
		return Min(first_end, now + SHORTEST_TURN);

	pg_atomic_write_u32(&first->dismissed, 1);
	if ((latch = first->latch) != NULL)
		SetLatch(latch);
	return now + SHORTEST_TURN;
}

/* Fills in what the launcher, the workers and the decoders have in common. */
void
launcher_describe_process(BackgroundWorker *worker, const char *type, const char *function)
{
	*worker = (BackgroundWorker){
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_RecoveryFinished,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_library_name = "streamext",
	};
	strlcpy(worker->bgw_name, type, sizeof(worker->bgw_name));
	strlcpy(worker->bgw_type, type, sizeof(worker->bgw_type));
	strlcpy(worker->bgw_function_name, function, sizeof(worker->bgw_function_name));
}
