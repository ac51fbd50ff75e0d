/*
 * decoder.c
 *	  The process that decodes the WAL of one database into its logs.
 *
 * It reads in rounds, and tells the workers of what it finds at once.  It stores
 * that when a batch asks for it, or after a while.  It naps between rounds while
 * commits keep coming; otherwise it sleeps until one does, and looks once a second
 * at what other databases have written, so that its slot does not retain that.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "replication/slot.h"
#include "storage/ipc.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "capture/logical/decoder_shmem.h"
#include "capture/logical/decoding.h"
#include "capture/logical/slot.h"
#include "capture/logical/spool.h"
#include "worker/shared.h"
#include "worker/transaction.h"
#include "worker/wait_point.h"
#include "worker/worker.h"

#define BUSY_SLEEP MILLISECONDS(3)
#define IDLE_SLEEP MILLISECONDS(1000)
#define STORE_WITHIN MILLISECONDS(100)
#define CONFIRM_EVERY MILLISECONDS(1000)

/* How long an asynchronous commit is left for the WAL writer to flush. */
#define FLUSH_WITHIN MILLISECONDS(50)

PGDLLEXPORT void streamext_decoder_main(Datum arg);

static DecoderLink *my_link;
static DecoderReport report;

/* The commits that have been counted, the end of the WAL after them, and when to flush it. */
static uint64 seen_commits = 0;
static XLogRecPtr commits_end = InvalidXLogRecPtr;
static TimestampTz flush_due = NEVER;

static TimestampTz store_due = NEVER;
static TimestampTz confirm_due = 0;

static void start_up(void);
static void serve(void);
static void end_if_unneeded(bool at_once);
static bool note_commits(TimestampTz now);
static void store_and_report(XLogRecPtr wanted, TimestampTz now, bool caught_up);
static void pass_wait_point(const char *name);
static void rest(bool is_busy, TimestampTz now);
static void report_failure(void);
static void release_link(int code, Datum arg);

/*
 * Main function of a decoder.  The argument is the number of its link.  After an error, the
 * launcher starts another.
 */
void
streamext_decoder_main(Datum arg)
{
	my_link = &decoder_links[DatumGetInt32(arg)];
	start_up();
	PG_TRY();
	{
		serve();
	}
	PG_CATCH();
	{
		report_failure();
		PG_RE_THROW();
	}
	PG_END_TRY();
}

/* Claims the decoder's link, and connects to its database. */
static void
start_up(void)
{
	Oid database = pg_atomic_read_u32(&my_link->database);
	bool is_ours;

	/* A new launcher may have started a second decoder, or freed the link. */
	SpinLockAcquire(&my_link->report_lock);
	is_ours = my_link->process == NULL && OidIsValid(database);
	if (is_ours)
		my_link->process = MyProc;
	SpinLockRelease(&my_link->report_lock);
	if (!is_ours)
		proc_exit(0);
	before_shmem_exit(release_link, (Datum) 0);

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnectionByOid(database, InvalidOid, BGWORKER_BYPASS_ALLOWCONN);
	if (decoder_link_find(database) != my_link)
		proc_exit(0);
	worker_apply_settings();
	SetConfigOption("lock_timeout", "0", PGC_SUSET, PGC_S_OVERRIDE);
	report = decoder_link_read(my_link);
}

/* Decodes until the slot is no longer needed. */
static void
serve(void)
{
	end_if_unneeded(true);
	if (!decoder_slot_is_usable())
		proc_exit(0);
	report.whole_since = decoding_start();
	report.position = InvalidXLogRecPtr;
	pg_atomic_write_u32(&my_link->working, 1);
	pgstat_report_activity(STATE_IDLE, "decoding for streams");
	workers_note_change(ANY_LOG, true);

	for (;;)
	{
		TimestampTz now;
		XLogRecPtr wanted;
		bool is_busy;
		bool caught_up;

		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
			end_if_unneeded(true);
		}
		end_if_unneeded(false);
		pass_wait_point("before_decoding");

		now = GetCurrentTimestamp();
		is_busy = note_commits(now);
		wanted = pg_atomic_read_u64(&my_link->wanted);
		XLogFlush(now >= flush_due ? Max(wanted, commits_end) : wanted);
		caught_up = decoding_read();
		store_and_report(wanted, now, caught_up);
		is_busy |= !spool_announce();
		pgstat_report_stat(false);
		if (caught_up)
			rest(is_busy, now);
	}
}

/*
 * Drops the slot and exits if no stream needs it.  Unless at_once is set, this is checked only
 * after a change to the streams, or when an earlier check has to be repeated.
 */
static void
end_if_unneeded(bool at_once)
{
	static uint64 checked_changes = 0;
	static TimestampTz check_due = NEVER;
	uint64 changes = workers_change_count(ANY_LOG);
	bool ask_again;

	if (!at_once && changes == checked_changes && GetCurrentTimestamp() < check_due)
		return;
	checked_changes = changes;
	my_link->finished = decoding_end_if_unneeded(&ask_again);
	if (my_link->finished)
		proc_exit(0);
	check_due = ask_again ? GetCurrentTimestamp() + IDLE_SLEEP : NEVER;
}

/* Notes new commits, and returns whether there are any that have not been decoded. */
static bool
note_commits(TimestampTz now)
{
	uint64 commits = pg_atomic_read_u64(&my_link->commits);

	if (decoding_position() >= commits_end || GetFlushRecPtr(NULL) >= commits_end)
		flush_due = NEVER;
	if (commits != seen_commits && flush_due == NEVER)
	{
		seen_commits = commits;
		commits_end = decoder_wal_end();
		flush_due = now + FLUSH_WITHIN;
	}
	return flush_due != NEVER;
}

/* Stores the decoded chunks and confirms the slot when those are due, and reports the position. */
static void
store_and_report(XLogRecPtr wanted, TimestampTz now, bool caught_up)
{
	XLogRecPtr position = decoding_position();
	bool is_awaited = wanted > report.position && position >= wanted;
	bool confirms = now >= confirm_due && decoding_should_confirm();

	store_due = decoding_should_store() ? Min(store_due, now + STORE_WITHIN) : NEVER;
	if (confirms || now >= store_due || (is_awaited && !spool_is_empty()))
	{
		pass_wait_point("before_store");
		decoding_store();
		store_due = NEVER;
	}

	if (spool_is_empty())
		report.position = position;
	if (caught_up)
	{
		report.caught_up_at = now;
		report.failures = spool_is_empty() ? 0 : report.failures;
	}
	decoder_link_publish(my_link, &report);

	/* Confirming takes a few fsyncs, so a waiter has been told first. */
	if (confirms && !wait_point_is("no_confirm"))
		decoding_confirm();
	if (confirms)
		confirm_due = now + CONFIRM_EVERY;
}

/* Stops at a wait point, during which the decoder does not count as working. */
static void
pass_wait_point(const char *name)
{
	if (likely(!wait_point_is(name)))
		return;
	pg_atomic_write_u32(&my_link->working, 0);
	wait_point_reached(name);
	pg_atomic_write_u32(&my_link->working, 1);
}

/* Sleeps briefly if commits keep coming, and otherwise until the next commit. */
static void
rest(bool is_busy, TimestampTz now)
{
	TimestampTz until = Min(store_due, now + (is_busy ? BUSY_SLEEP : IDLE_SLEEP));

	if (!is_busy)
		(void) pg_atomic_exchange_u32(&my_link->sleeping, 1);
	if (is_busy || pg_atomic_read_u64(&my_link->commits) == seen_commits)
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 worker_timeout_until(until), PG_WAIT_EXTENSION);
	pg_atomic_write_u32(&my_link->sleeping, 0);
}

/* Publishes the error that is being raised. */
static void
report_failure(void)
{
	ErrorData *error;

	MemoryContextSwitchTo(TopMemoryContext);
	error = CopyErrorData();
	report.failures++;
	report.error_code = error->sqlerrcode;
	strlcpy(report.error_message, error->message,
			pg_mbcliplen(error->message, (int) strlen(error->message),
						 sizeof(report.error_message) - 1) +
				1);
	decoder_link_publish(my_link, &report);
}

/* Exit callback: releases the replication slot and then the link. */
static void
release_link(int code, Datum arg)
{
	if (MyReplicationSlot != NULL)
		ReplicationSlotRelease();
	pg_atomic_write_u32(&my_link->working, 0);
	my_link->process = NULL;
}
