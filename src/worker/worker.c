/*
 * worker.c
 *	  The process that maintains the streams of one database.
 *
 * It makes passes over the groups.  While changes keep coming it naps between
 * them, and commits need not wake it; otherwise it sleeps until one does.  It
 * exits when it has long been idle, is not needed, or is dismissed.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/sinval.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "worker/commit_wait.h"
#include "worker/housekeeping.h"
#include "worker/input_purge.h"
#include "worker/long_batches.h"
#include "worker/schedule.h"
#include "worker/scheduled_group.h"
#include "worker/shared.h"
#include "worker/transaction.h"
#include "worker/trim.h"
#include "worker/trim_changes.h"

#define LONGEST_BUSY_SLEEP MILLISECONDS(5)
#define EXIT_WHEN_IDLE_FOR MILLISECONDS(60000)
#define HELP_FOR_AT_LEAST MILLISECONDS(10000)

/*
 * A worker takes the locks that it knows of without waiting.  For any other it
 * waits far less than deadlock_timeout, so that it gives way before a user must.
 * Its commits need not be durable, as a lost batch is run again.
 */
static const char *const worker_settings[][2] = {
	{"lock_timeout", "10ms"},
	{"synchronous_commit", "off"},
	{"default_transaction_isolation", "read committed"},
	{"default_transaction_read_only", "off"},
	{"exit_on_error", "off"},
	{"transaction_timeout", "0"},
};

PGDLLEXPORT void streamext_worker_main(Datum arg);

static WorkerSlot *my_slot;
static TimeoutId help_timeout;

static void start_up(void);
static bool is_superfluous(void);
static void wait_until(TimestampTz when);
static void end_transaction(void);
static void ask_for_help(void);
static void release_slot(int code, Datum arg);

/* Main function of a worker.  The argument is the number of its slot. */
void
streamext_worker_main(Datum arg)
{
	TimestampTz last_change = GetCurrentTimestamp();
	SchedulePass pass;

	my_slot = &worker_shared->slots[DatumGetInt32(arg)];
	start_up();

	for (;;)
	{
		TimestampTz trim_due;
		TimestampTz next_due;
		TimestampTz now;

		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
		}

		/* A process that lets the queue of invalidations overflow loses all its caches. */
		if (catchupInterruptPending)
			ProcessCatchupInterrupt();

		pass = schedule_run_pass();
		commit_wait_answer_inquiries();
		next_due = housekeeping_run(pass.saw_changes);
		pass.next_due = Min(pass.next_due, next_due);
		next_due = input_purge_run();
		pass.next_due = Min(pass.next_due, next_due);
		pass.has_streams |= next_due != NEVER;
		next_due = trim_changes_run();
		pass.next_due = Min(pass.next_due, next_due);
		trim_due = trim_run(false);
		now = GetCurrentTimestamp();
		if (pg_atomic_read_u64(&my_slot->ready_at) == NEVER)
			pg_atomic_write_u64(&my_slot->ready_at, now);
		if (pass.saw_changes)
			last_change = now;
		if (!pass.has_streams || pg_atomic_read_u32(&my_slot->dismissed) != 0 || is_superfluous() ||
			(pass.next_due > now + EXIT_WHEN_IDLE_FOR && now >= last_change + EXIT_WHEN_IDLE_FOR))
			break;

		next_due = Min(pass.next_due, trim_due);
		if (pass.saw_changes)
		{
			wait_until(Min(next_due, now + Min(pass.shortest_interval, LONGEST_BUSY_SLEEP)));
			continue;
		}

		pgstat_report_stat(true);
		(void) pg_atomic_exchange_u32(&my_slot->sleeping, 1);
		if (!schedule_has_new_commits())
			wait_until(next_due != NEVER ? next_due : last_change + EXIT_WHEN_IDLE_FOR);
		pg_atomic_write_u32(&my_slot->sleeping, 0);
	}

	(void) trim_run(true);

	/* From here on a commit asks the launcher; one that came just before shows in the counters. */
	(void) pg_atomic_exchange_u32(&my_slot->database, InvalidOid);
	my_slot->revisit_at = schedule_has_new_commits() ? 0 : pass.next_due;
	my_slot->finished = true;
	proc_exit(0);
}

/* Overrides the settings that a background process must not take from its database. */
void
worker_apply_settings(void)
{
	/* A reload between the fork and our signal handler is lost, so read the files again. */
	ProcessConfigFile(PGC_SIGHUP);

	for (size_t i = 0; i < lengthof(worker_settings); i++)
	{
		if (GetConfigOption(worker_settings[i][0], true, false) != NULL)
			SetConfigOption(worker_settings[i][0], worker_settings[i][1], PGC_SUSET,
							PGC_S_OVERRIDE);
	}
}

/*
 * Starts a worker's transaction.  With others_wait, the database gets a further worker for its
 * batches if the transaction takes long.
 */
void
worker_begin_transaction(const char *activity, bool others_wait)
{
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	pgstat_report_activity(STATE_RUNNING, activity);
	if (others_wait)
		enable_timeout_after(help_timeout, LONG_BATCH_MS);
}

/* Commits the transaction of worker_begin_transaction(). */
void
worker_commit(void)
{
	CommitTransactionCommand();
	end_transaction();
}

/* Aborts the transaction of worker_begin_transaction(), whether or not it has raised an error. */
void
worker_abort(void)
{
	HOLD_INTERRUPTS();
	disable_all_timeouts(false);
	QueryCancelPending = false;
	AbortOutOfAnyTransaction();
	RESUME_INTERRUPTS();
	end_transaction();
}

/* Claims the worker's slot, and connects to its database. */
static void
start_up(void)
{
	Oid database = pg_atomic_read_u32(&my_slot->database);

	/* A new launcher may have taken the slot back. */
	if (!OidIsValid(database) || my_slot->latch != NULL)
		proc_exit(0);
	before_shmem_exit(release_slot, (Datum) 0);
	my_slot->latch = MyLatch;
	pg_memory_barrier();

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnectionByOid(database, InvalidOid, 0);

	worker_apply_settings();
	help_timeout = RegisterTimeout(USER_TIMEOUT, ask_for_help);
	long_batches_init(my_slot);
	dispatch_init();
}

/* Whether this worker came to help another, which no longer needs it. */
static bool
is_superfluous(void)
{
	for (WorkerSlot *slot = worker_shared->slots; slot < my_slot; slot++)
	{
		if (pg_atomic_read_u32(&slot->database) == MyDatabaseId &&
			pg_atomic_read_u32(&slot->delayed) == 0 && pg_atomic_read_u32(&slot->sleeping) != 0)
			return GetCurrentTimestamp() >= MyStartTimestamp + HELP_FOR_AT_LEAST;
	}
	return false;
}

/* Waits for the latch, up to some time. */
static void
wait_until(TimestampTz when)
{
	long timeout = worker_timeout_until(when);

	if (timeout > 0)
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, timeout,
						 PG_WAIT_EXTENSION);
}

/* Resets the worker's timeout and statistics after a commit or an abort. */
static void
end_transaction(void)
{
	disable_timeout(help_timeout, false);
	pg_atomic_write_u32(&my_slot->delayed, 0);
	pgstat_report_activity(STATE_IDLE, NULL);
	pgstat_report_stat(false);
}

/* Timeout handler: marks the worker as delayed, so that the launcher starts another. */
static void
ask_for_help(void)
{
	Latch *launcher = worker_shared->launcher_latch;

	pg_atomic_write_u32(&my_slot->delayed, 1);
	if (launcher != NULL)
		SetLatch(launcher);
}

/* Exit callback: releases the worker's slot. */
static void
release_slot(int code, Datum arg)
{
	pg_atomic_write_u32(&my_slot->database, InvalidOid);
	pg_atomic_write_u32(&my_slot->long_batch, 0);
	my_slot->latch = NULL;
}
