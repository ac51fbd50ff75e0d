/*
 * await.c
 *	  Lets a session wait for what workers do.
 *
 * To wait for all commits so far, it draws a ticket and asks each stream for it.  A worker
 * notes the latest ticket before it takes a snapshot, and publishes it with the batch's outcome.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "storage/shmem.h"
#include "utils/wait_event.h"

#include "catalog/graph.h"
#include "catalog/options.h"
#include "compat/compat.h"
#include "util/relation.h"
#include "util/subtransaction.h"
#include "worker/await.h"
#include "worker/worker.h"

/* For each backend, the ticket that it wants to be woken for, or 0. */
static pg_atomic_uint64 *wake_tickets = NULL;

/* The shared memory that await_shmem_init() takes. */
Size
await_shmem_size(void)
{
	return mul_size(MaxBackends, sizeof(pg_atomic_uint64));
}

/* Creates the backends' tickets in shared memory, or attaches to them. */
void
await_shmem_init(void)
{
	bool found;

	wake_tickets = ShmemInitStruct("streamext tickets", await_shmem_size(), &found);
	for (int i = 0; !found && i < MaxBackends; i++)
		pg_atomic_init_u64(&wake_tickets[i], 0);
}

/* Returns a new ticket. */
uint64
await_draw_ticket(void)
{
	return pg_atomic_add_fetch_u64(&worker_shared->tickets, 1);
}

/*
 * Asks for a ticket in a stream's locked status.  Returns true if that is news, of which the caller
 * must tell the workers once it has asked all its streams.
 */
bool
await_want_ticket(StreamStatus *status, uint64 ticket)
{
	if (Max(status->wanted_ticket, status->done_ticket) >= ticket)
		return false;
	status->wanted_ticket = ticket;
	return true;
}

/*
 * Asks for a batch at once after the commit of a fill, if that may have combined two moments.  A
 * fill cannot catch up other users' streams above it, and batch_interval would preserve the mix.
 */
void
await_request_after_fill(const Stream *stream)
{
	List *streams = catalog_with_streams_above(stream);
	Oid owner = relation_owner(stream->target);
	bool has_other_owner = false;
	bool has_interval = false;
	uint64 ticket;
	ListCell *cell;

	foreach(cell, streams)
	{
		const Stream *member = lfirst(cell);

		has_other_owner |= member->name != NULL && !pg_class_ownercheck(member->target, owner);
		has_interval |= stream_option(member, "batch_interval") != NULL;
	}
	if (!has_other_owner || !has_interval || !workers_are_preloaded())
		return;

	/* The fill holds the streams' locks, so no batch can serve the ticket before it commits. */
	ticket = await_draw_ticket();
	foreach(cell, streams)
	{
		StreamStatus *status = status_lock(((Stream *) lfirst(cell))->target);

		(void) await_want_ticket(status, ticket);
		status_unlock(status);
	}
	workers_wake_at_commit();
}

/* The number of a log whose counter makes a worker look at a stream. */
int32
await_log_of(const Stream *stream)
{
	return stream->sources != NIL ? ((StreamSource *) linitial(stream->sources))->log_id : ANY_LOG;
}

/* Has the workers look at once at the streams on these logs. */
void
await_wake_workers(const List *log_ids)
{
	ListCell *cell;

	foreach(cell, log_ids)
		workers_note_change(lfirst_int(cell), true);
}

/*
 * Has this backend's latch set whenever a worker has news about a ticket, until it is called with
 * 0. A condition variable would also wake all who came too late for the batch, about half of them.
 */
void
await_listen(uint64 ticket)
{
	(void) pg_atomic_exchange_u64(&wake_tickets[MyProc - ProcGlobal->allProcs], ticket);
}

/* Wakes this database's backends that listen for a ticket up to this one.  Publish it first. */
void
await_announce(uint64 ticket)
{
	pg_memory_barrier();
	for (int i = 0; i < MaxBackends; i++)
	{
		uint64 wanted = pg_atomic_read_u64(&wake_tickets[i]);

		if (wanted != 0 && wanted <= ticket && ProcGlobal->allProcs[i].databaseId == MyDatabaseId)
			SetLatch(&ProcGlobal->allProcs[i].procLatch);
	}
}

/* Whether a worker of this database is in a lock's queue, which it will leave within 10 ms. */
bool
await_worker_is_blocked(void)
{
	for (WorkerSlot *slot = worker_shared->slots; slot < worker_shared->slots + worker_pool_size;
		 slot++)
	{
		const Latch *latch = slot->latch;
		const PGPROC *process = latch != NULL ? BackendPidGetProc(latch->owner_pid) : NULL;

		if (process != NULL && process->databaseId == MyDatabaseId && process->waitLock != NULL)
			return true;
	}
	return false;
}

/*
 * Waits for any batch to end, or for the timeout, and returns whether workers_change_count() of
 * the log differs from "seen".
 */
bool
workers_await_change(int32 log_id, uint64 seen, long timeout_ms)
{
	ConditionVariablePrepareToSleep(&worker_shared->batch_done);
	if (workers_change_count(log_id) == seen)
		(void) ConditionVariableTimedSleep(&worker_shared->batch_done, timeout_ms,
										   PG_WAIT_EXTENSION);
	ConditionVariableCancelSleep();
	return workers_change_count(log_id) != seen;
}

/*
 * Raises the error of a stream's last batch, if that failed for a reason other than a lock.  Only
 * the stream's owner may be shown it.
 */
void
workers_raise_failure(Oid target)
{
	StreamStatus status;
	const char *detail;

	status_read(target, &status);
	if (status.failures == 0 || is_lock_error(&(ErrorData){.sqlerrcode = status.error_code}))
		return;
	detail = status_error_detail(&status, catalog_stream_by_target(target));
	ereport(ERROR, errcode(status.error_code), errmsg_internal("%s", status.error_message),
			detail[0] != '\0' ? errdetail_internal("%s", detail) : 0,
			status.error_hint[0] != '\0' ? errhint("%s", status.error_hint) : 0);
}
