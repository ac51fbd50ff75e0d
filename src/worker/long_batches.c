/*
 * long_batches.c
 *	  Keeps long batches from taking all workers, and from blocking statements.
 *
 * A worker announces in its slot that its batch has become long.  While any is, the launcher polls
 * for a cause to interrupt it: a statement that it blocks, or that it has taken the last worker.
 * The launcher names the batch by its number and sends SIGUSR2.  A plain cancellation could reach
 * the worker when it has gone on to something else.
 */
#include "postgres.h"

#include <signal.h>

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "worker/lock_waiters.h"
#include "worker/long_batches.h"

#define SUPERVISE_EVERY MILLISECONDS(20)

/* A claim to the next room lapses unless it is repeated within this time. */
#define CLAIM_LASTS (3 * ROOM_RECHECK)

/* In a worker */
static WorkerSlot *my_slot;
static TimeoutId long_timeout;
static volatile sig_atomic_t received_cause = INTERRUPT_NONE;

static int count_long_batches(void);
static int most_long_batches(void);
static void announce(void);
static void handle_interrupt(SIGNAL_ARGS);
static void interrupt(WorkerSlot *slot, uint32 number, int pid, InterruptCause cause);

/* Sets up a worker for long_batches_begin(). */
void
long_batches_init(WorkerSlot *slot)
{
	my_slot = slot;
	long_timeout = RegisterTimeout(USER_TIMEOUT, announce);
	pqsignal(SIGUSR2, handle_interrupt);
}

/* Whether a further long batch would still leave a worker for the short ones. */
bool
long_batches_have_room(void)
{
	return count_long_batches() < most_long_batches();
}

/*
 * Whether a long batch may start now, for a tier whose last one ended at some time.  If not, ask
 * again after ROOM_RECHECK.  Room goes to the tier that was served longest ago, or else one that is
 * always awaited would take it again at once.  A race here can only cost a tier one turn.
 */
bool
long_batches_take_turn(TimestampTz served_at, TimestampTz now)
{
	TimestampTz claimant = (TimestampTz) pg_atomic_read_u64(&worker_shared->claimant_served_at);
	int64 age = now - (TimestampTz) pg_atomic_read_u64(&worker_shared->claimed_at);
	bool has_room = long_batches_have_room();

	/* The system's clock may have been set back. */
	if (claimant < served_at && age > -CLAIM_LASTS && age < CLAIM_LASTS)
		return false;
	pg_atomic_write_u64(&worker_shared->claimant_served_at, (uint64) served_at);
	pg_atomic_write_u64(&worker_shared->claimed_at, has_room ? 0 : (uint64) now);
	return has_room;
}

/*
 * Starts timing a worker's batch.  The arguments say whether its database had other groups when
 * the worker read the schedule, and what the count for ANY_LOG was then.
 */
void
long_batches_begin(bool has_other_groups, uint64 seen_wake_ups)
{
	received_cause = INTERRUPT_NONE;
	my_slot->has_other_groups = has_other_groups;
	my_slot->seen_wake_ups = (uint32) seen_wake_ups;
	my_slot->is_retry = false;
	enable_timeout_after(long_timeout, LONG_BATCH_MS);
}

/*
 * Tells the launcher about a batch that has its locks: whether DDL has interrupted an earlier
 * attempt, and whether it counts as long from its start.
 */
void
long_batches_describe(bool is_retry, bool is_expected)
{
	my_slot->is_retry = is_retry;
	if (!is_expected)
		return;
	disable_timeout(long_timeout, false);
	announce();
}

/*
 * Ends what long_batches_begin() has started; a second call does no harm.  Returns why the batch
 * was interrupted.  If it was, it must not commit, as a user's function may have caught the
 * cancellation and returned something else.
 */
InterruptCause
long_batches_end(void)
{
	disable_timeout(long_timeout, false);
	(void) pg_atomic_exchange_u32(&my_slot->long_batch, 0);
	return (InterruptCause) received_cause;
}

/* Whether a worker's long batch may be keeping it from other groups, perhaps newly created ones. */
bool
long_batches_delay(WorkerSlot *slot)
{
	Oid database = pg_atomic_read_u32(&slot->database);

	return pg_atomic_read_u32(&slot->long_batch) != 0 &&
		   (slot->has_other_groups ||
			slot->seen_wake_ups != (uint32) workers_change_count_in(database, ANY_LOG));
}

/* Interrupts the long batches that must yield.  Returns when to call this again. */
TimestampTz
long_batches_supervise(void)
{
	MemoryContext scratch;
	MemoryContext previous;
	WorkerSlot *newest = NULL;
	uint32 newest_number = 0;
	int newest_pid = 0;
	int remaining = 0;

	if (count_long_batches() == 0)
	{
		pg_atomic_write_u32(&worker_shared->usable_workers, worker_pool_size);
		return NEVER;
	}

	scratch =
		AllocSetContextCreate(TopMemoryContext, "streamext supervision", ALLOCSET_SMALL_SIZES);
	previous = MemoryContextSwitchTo(scratch);
	for (WorkerSlot *slot = worker_shared->slots; slot < worker_shared->slots + worker_pool_size;
		 slot++)
	{
		uint32 number = pg_atomic_read_u32(&slot->long_batch);
		const Latch *latch = slot->latch;
		int pid = latch != NULL ? latch->owner_pid : 0;
		InterruptCause cause;

		if (number == 0 || pid == 0)
			continue;

		/* The signal is repeated, since a user's function can catch a cancellation. */
		pg_read_barrier();
		cause = pg_atomic_read_u32(&slot->interrupted_batch) == number
					? slot->interrupt_cause
					: lock_waiters_find_cause(pid, slot->is_retry);
		if (cause != INTERRUPT_NONE)
		{
			interrupt(slot, number, pid, cause);
			continue;
		}
		remaining++;
		if (newest == NULL || (int32) (number - newest_number) > 0)
		{
			newest = slot;
			newest_number = number;
			newest_pid = pid;
		}
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);

	if (newest != NULL && remaining > most_long_batches())
		interrupt(newest, newest_number, newest_pid, INTERRUPT_FOR_ROOM);
	return GetCurrentTimestamp() + SUPERVISE_EVERY;
}

/* How many workers are in a long batch. */
static int
count_long_batches(void)
{
	int count = 0;

	for (int i = 0; i < worker_pool_size; i++)
		count += pg_atomic_read_u32(&worker_shared->slots[i].long_batch) != 0;
	return count;
}

/* How many long batches may run at once.  A single worker cannot be kept free. */
static int
most_long_batches(void)
{
	int usable = (int) pg_atomic_read_u32(&worker_shared->usable_workers);

	return Max(usable - 1, 1);
}

/* Numbers this worker's batch as a long one, and wakes the launcher.  Also a timeout handler. */
static void
announce(void)
{
	Latch *launcher = worker_shared->launcher_latch;

	/* The numbers are odd, so that none is 0. */
	if (pg_atomic_read_u32(&my_slot->long_batch) == 0)
		pg_atomic_write_u32(&my_slot->long_batch,
							pg_atomic_add_fetch_u32(&worker_shared->long_batches, 2) | 1);
	if (launcher != NULL)
		SetLatch(launcher);
}

/* SIGUSR2 handler: cancels the batch that the launcher has named, if that is still running. */
static void
handle_interrupt(SIGNAL_ARGS)
{
	int saved_errno = errno;
	uint32 number = pg_atomic_read_u32(&my_slot->long_batch);

	if (number != 0 && number == pg_atomic_read_u32(&my_slot->interrupted_batch))
	{
		pg_read_barrier();
		received_cause = my_slot->interrupt_cause;
		QueryCancelPending = true;
		InterruptPending = true;
		SetLatch(MyLatch);
	}
	errno = saved_errno;
}

/* Has a worker cancel the long batch with this number. */
static void
interrupt(WorkerSlot *slot, uint32 number, int pid, InterruptCause cause)
{
	slot->interrupt_cause = cause;
	pg_write_barrier();
	pg_atomic_write_u32(&slot->interrupted_batch, number);
	(void) kill(pid, SIGUSR2);
}
