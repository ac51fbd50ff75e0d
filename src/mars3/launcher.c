/*
 * launcher.c
 *	  Starts a sealer, one at a time, in the database whose table is due first.
 *
 * A commit starts the launcher, and it exits when the queue has no more work.  It
 * connects to no database, so waiting costs no transactions.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/procsignal.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "mars3/queue.h"

#define NO_SLOT_RETRY_MS 1000

PGDLLEXPORT void mars3_launcher_main(Datum arg);

static bool run_sealer(TableKey key);
static void describe_process(BackgroundWorker *worker, const char *type, const char *function);
static void on_exit_launcher(int code, Datum arg);

/* Asks the postmaster for a launcher; returns false if it has no slot. */
bool
seal_launcher_start(void)
{
	BackgroundWorker launcher;

	describe_process(&launcher, "mars3 launcher", "mars3_launcher_main");
	return RegisterDynamicBackgroundWorker(&launcher, NULL);
}

/* Main function of the mars3 launcher. */
void
mars3_launcher_main(Datum arg)
{
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	pqsignal(SIGUSR1, procsignal_sigusr1_handler); /* says that a sealer has exited */
	BackgroundWorkerUnblockSignals();
	before_shmem_exit(on_exit_launcher, 0);
	if (!seal_queue_attach_launcher())
		return;

	for (;;)
	{
		QueueEntry entry = {0};
		TimestampTz due;
		long wait = 0;

		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
		}

		due = seal_queue_next(InvalidOid, &entry);
		if (due == NOT_DUE && seal_queue_detach_launcher(false))
			return;
		if (due != NOT_DUE)
			wait = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), due);
		if (due != NOT_DUE && wait == 0 && !run_sealer(entry.key))
			wait = NO_SLOT_RETRY_MS;
		if (wait > 0)
			(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, wait,
							 PG_WAIT_EXTENSION);
	}
}

/* Runs a sealer that begins with this table; returns false if there is no slot for one. */
static bool
run_sealer(TableKey key)
{
	static bool warned = false;
	BackgroundWorkerHandle *handle;
	BackgroundWorker sealer;
	QueueEntry before;
	QueueEntry after;

	describe_process(&sealer, "mars3 sealer", "mars3_sealer_main");
	sealer.bgw_flags |= BGWORKER_BACKEND_DATABASE_CONNECTION;
	sealer.bgw_main_arg = ObjectIdGetDatum(key.database);
	sealer.bgw_notify_pid = MyProcPid;
	if (!seal_queue_read(key, &before))
		return true;
	if (!RegisterDynamicBackgroundWorker(&sealer, &handle))
	{
		if (!warned)
			ereport(WARNING, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
					errmsg("sealing of mars3 tables is waiting for a background worker slot"),
					errhint("Consider increasing max_worker_processes."));
		warned = true;
		return false;
	}
	if (WaitForBackgroundWorkerShutdown(handle) == BGWH_POSTMASTER_DIED)
		proc_exit(1);
	pfree(handle);

	/* A sealer that could not connect has not counted its attempt. */
	if (seal_queue_read(key, &after) && after.not_before == before.not_before)
		seal_queue_count_attempt(key);
	return true;
}

/* Fills in what the launcher and the sealer have in common. */
static void
describe_process(BackgroundWorker *worker, const char *type, const char *function)
{
	*worker = (BackgroundWorker){.bgw_flags = BGWORKER_SHMEM_ACCESS,
								 .bgw_start_time = BgWorkerStart_RecoveryFinished,
								 .bgw_restart_time = BGW_NEVER_RESTART,
								 .bgw_library_name = "streamext"};
	strlcpy(worker->bgw_name, type, sizeof(worker->bgw_name));
	strlcpy(worker->bgw_type, type, sizeof(worker->bgw_type));
	strlcpy(worker->bgw_function_name, function, sizeof(worker->bgw_function_name));
}

/* Lets the next commit start another launcher, however this one ends. */
static void
on_exit_launcher(int code, Datum arg)
{
	seal_queue_detach_launcher(true);
}
