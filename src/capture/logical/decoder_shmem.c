/*
 * decoder_shmem.c
 *	  The shared memory through which a decoder is woken and waited for.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "replication/slot.h"
#include "storage/shmem.h"
#include "utils/timestamp.h"

#include "capture/logical/decoder_shmem.h"
#include "capture/logical/slot.h"

/* How often a waiter looks for a decoder that has stopped. */
#define RECHECK_MS 5

/* The wait for a decoder that is not working, if lock_timeout sets no limit. */
#define STOPPED_TIMEOUT_MS 30000

#define BRIEF_WAIT_MS 1000
#define FAR_BEHIND_BYTES ((uint64) 16 * 1024 * 1024)

/* A decoder looks at the WAL at least once a second. */
#define BEHIND_AFTER_MS 2000

/* One failure may be a race with DDL, which the next decoder does not meet. */
#define FAILURES_TO_REPORT 2

#define FAILING "logical decoding is failing: %s"
#define STOPPED "the decoder of this database is not running, or waits for a lock"

DecoderLink *decoder_links = NULL;

static bool is_working(DecoderLink *link);
static void ask_and_sleep(DecoderLink *link, XLogRecPtr goal);
static void on_transaction(XactEvent event, void *arg);

/* The shared memory that decoder_shmem_init() takes. */
Size
decoder_shmem_size(void)
{
	return mul_size(Max(max_replication_slots, 1), sizeof(DecoderLink));
}

/* Creates the DecoderLinks in shared memory, or attaches to them. */
void
decoder_shmem_init(void)
{
	bool found;

	decoder_links = ShmemInitStruct("streamext decoders", decoder_shmem_size(), &found);
	if (found)
		return;

	for (int i = 0; i < max_replication_slots; i++)
	{
		DecoderLink *link = memset(&decoder_links[i], 0, sizeof(DecoderLink));

		pg_atomic_init_u32(&link->database, InvalidOid);
		pg_atomic_init_u32(&link->sleeping, 0);
		pg_atomic_init_u32(&link->working, 0);
		pg_atomic_init_u64(&link->commits, 0);
		pg_atomic_init_u64(&link->wanted, InvalidXLogRecPtr);
		SpinLockInit(&link->report_lock);
		ConditionVariableInit(&link->reported);
	}
}

/* Makes every process tell its database's decoder of commits.  Called while preloading. */
void
decoder_watch_commits(void)
{
	if (wal_level >= WAL_LEVEL_LOGICAL)
		RegisterXactCallback(on_transaction, NULL);
}

/* The link of a database, or NULL.  An invalid OID finds a free one. */
DecoderLink *
decoder_link_find(Oid database)
{
	if (decoder_links == NULL)
		return NULL;

	for (int i = 0; i < max_replication_slots; i++)
	{
		if (pg_atomic_read_u32(&decoder_links[i].database) == database)
			return &decoder_links[i];
	}
	return NULL;
}

/* What this database's decoder last reported; zeroes if the link is NULL or has been reused. */
DecoderReport
decoder_link_read(DecoderLink *link)
{
	DecoderReport report = {0};

	if (link != NULL)
	{
		SpinLockAcquire(&link->report_lock);
		if (pg_atomic_read_u32(&link->database) == MyDatabaseId)
			report = link->report;
		SpinLockRelease(&link->report_lock);
	}
	return report;
}

/* Replaces a link's report, and wakes the processes that wait for it. */
void
decoder_link_publish(DecoderLink *link, const DecoderReport *report)
{
	SpinLockAcquire(&link->report_lock);
	link->report = *report;
	SpinLockRelease(&link->report_lock);
	ConditionVariableBroadcast(&link->reported);
}

/* Sets the latch of this database's decoder, if it has one. */
void
decoder_wake(void)
{
	DecoderLink *link = decoder_link_find(MyDatabaseId);
	PGPROC *process = link != NULL ? link->process : NULL;

	if (process != NULL)
		SetLatch(&process->procLatch);
}

/* The end of the last WAL record, which is short of the insert position by any page header. */
XLogRecPtr
decoder_wal_end(void)
{
	XLogRecPtr end = GetXLogInsertRecPtr();

	if (XLogSegmentOffset(end, wal_segment_size) == SizeOfXLogLongPHD)
		return end - SizeOfXLogLongPHD;
	return end % XLOG_BLCKSZ == SizeOfXLogShortPHD ? end - SizeOfXLogShortPHD : end;
}

/*
 * Waits until the logs have all commits before a position, and returns the position since which
 * none is missing.  A decoder that is not working may be waiting for one of our locks, unseen by
 * the deadlock detector, so that wait times out as a lock wait does.
 */
XLogRecPtr
decoder_await(XLogRecPtr goal)
{
	TimestampTz last_working = GetCurrentTimestamp();

	for (;;)
	{
		DecoderLink *link = decoder_link_find(MyDatabaseId);
		DecoderReport report = decoder_link_read(link);

		if (report.position >= goal || (!is_working(link) && !decoder_slot_is_usable()))
		{
			ConditionVariableCancelSleep();
			return report.position >= goal ? report.whole_since : NEVER_WHOLE;
		}

		if (is_working(link))
			last_working = GetCurrentTimestamp();
		else if (report.failures >= FAILURES_TO_REPORT)
			ereport(ERROR, errcode(report.error_code), errmsg(FAILING, report.error_message),
					errhint("The decoder is restarted every second, and loses nothing."));
		else if (TimestampDifferenceExceeds(last_working, GetCurrentTimestamp(),
											LockTimeout > 0 ? LockTimeout : STOPPED_TIMEOUT_MS))
			ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE), errmsg(STOPPED),
					errhint("It needs one of max_worker_processes, and waits for a transaction "
							"that is dropping a table that it captures."));
		ask_and_sleep(link, goal);
	}
}

/* Gives a decoder that is keeping up a moment to store all commits so far. */
void
decoder_await_briefly(void)
{
	DecoderLink *link = decoder_link_find(MyDatabaseId);
	TimestampTz start = GetCurrentTimestamp();
	XLogRecPtr goal;

	if (!is_working(link) || decoder_behind_since() != DT_NOEND)
		return;
	goal = decoder_wal_end();
	while (decoder_link_read(link).position < goal && is_working(link) &&
		   !TimestampDifferenceExceeds(start, GetCurrentTimestamp(), BRIEF_WAIT_MS))
		ask_and_sleep(link, goal);
	ConditionVariableCancelSleep();
}

/*
 * Whether a batch should be put off, rather than hold its locks through a long
 * wait.  *goal, invalid at first, makes sure that it is not put off for ever.
 */
bool
decoder_is_far_behind(XLogRecPtr *goal)
{
	DecoderLink *link = decoder_link_find(MyDatabaseId);
	XLogRecPtr position = decoder_link_read(link).position;
	XLogRecPtr end = decoder_wal_end();

	if (XLogRecPtrIsInvalid(*goal))
		*goal = end;
	if (is_working(link) && position + FAR_BEHIND_BYTES < *goal)
	{
		decoder_wake();
		return true;
	}
	*goal = InvalidXLogRecPtr;
	return false;
}

/* When the decoder last had read all WAL, if that is a while ago; otherwise DT_NOEND. */
TimestampTz
decoder_behind_since(void)
{
	TimestampTz since = decoder_link_read(decoder_link_find(MyDatabaseId)).caught_up_at;

	return since != 0 && TimestampDifferenceExceeds(since, GetCurrentTimestamp(), BEHIND_AFTER_MS)
			   ? since
			   : DT_NOEND;
}

/* Returns what is wrong with the decoder if it has not been working for a while, or else NULL. */
const char *
decoder_problem(void)
{
	DecoderLink *link = decoder_link_find(MyDatabaseId);
	DecoderReport report = decoder_link_read(link);

	if (report.failures >= FAILURES_TO_REPORT)
		return psprintf(FAILING, report.error_message);
	return !is_working(link) && decoder_behind_since() != DT_NOEND ? STOPPED : NULL;
}

/*
 * Returns the position since which no commit is missing from the logs, as far as is known without
 * waiting.
 */
XLogRecPtr
decoder_whole_since(void)
{
	return decoder_slot_is_usable() ? decoder_link_read(decoder_link_find(MyDatabaseId)).whole_since
									: NEVER_WHOLE;
}

/* Whether a link has a decoder that is running and not waiting for a lock. */
static bool
is_working(DecoderLink *link)
{
	PGPROC *process = link != NULL ? link->process : NULL;

	return process != NULL && pg_atomic_read_u32(&link->working) != 0 && process->waitLock == NULL;
}

/*
 * Asks the decoder for a position, and sleeps briefly.  The first call only subscribes to
 * reports.
 */
static void
ask_and_sleep(DecoderLink *link, XLogRecPtr goal)
{
	uint64 wanted;

	if (link == NULL)
	{
		(void) WaitLatch(MyLatch, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, RECHECK_MS, PG_WAIT_EXTENSION);
		CHECK_FOR_INTERRUPTS();
		return;
	}

	wanted = pg_atomic_read_u64(&link->wanted);
	while (wanted < goal)
	{
		if (pg_atomic_compare_exchange_u64(&link->wanted, &wanted, goal))
		{
			decoder_wake();
			break;
		}
	}
	(void) ConditionVariableTimedSleep(&link->reported, RECHECK_MS, PG_WAIT_EXTENSION);
}

/*
 * Transaction callback that counts a commit which wrote.  The increment is a memory barrier, and
 * the decoder rereads the count after setting "sleeping", so no wake-up is lost.
 */
static void
on_transaction(XactEvent event, void *arg)
{
	DecoderLink *link;

	if (event != XACT_EVENT_COMMIT || !TransactionIdIsValid(GetTopTransactionIdIfAny()))
		return;
	link = decoder_link_find(MyDatabaseId);
	if (link == NULL || link->process == MyProc)
		return;
	pg_atomic_fetch_add_u64(&link->commits, 1);
	if (pg_atomic_read_u32(&link->sleeping) != 0 && pg_atomic_exchange_u32(&link->sleeping, 0) != 0)
		decoder_wake();
}
