/*
 * deferred_frontier.c
 *	  A frontier that a process has reached without storing it.
 *
 * If a batch writes nothing, its stream is right at both the old frontier and the new one.  So the
 * new one need only be remembered, which takes no transaction ID and no WAL.  Forgetting it is
 * always safe: the same changes are read again, as after a rollback.
 */
#include "postgres.h"

#include "access/xact.h"

#include "engine/deferred_frontier.h"

/* How many transactions of this process have aborted since it first deferred a frontier. */
static uint64 aborts = 0;

static void count_abort(XactEvent event, void *arg);

/*
 * Whether a batch can start from a deferred frontier, in place of the stored one.  It cannot if
 * another has been stored since.  Nor can it after an abort, since the batch that reached it may
 * have read writes of its own transaction.
 */
bool
deferred_frontier_is_valid(const DeferredFrontier *deferred, const Frontier *stored)
{
	return deferred->stored_by != 0 && deferred->stored_by == stored->own_xid &&
		   deferred->aborts == aborts && frontier_includes(&deferred->reached, stored);
}

/* Remembers, in a memory context, how far a stream has got beyond its stored frontier. */
void
deferred_frontier_set(DeferredFrontier *deferred, MemoryContext context, const Frontier *stored,
					  const Frontier *reached, int64 rows_in)
{
	static bool registered = false;

	if (!registered)
		RegisterXactCallback(count_abort, NULL);
	registered = true;

	deferred_frontier_clear(deferred);
	*deferred = (DeferredFrontier){.reached = frontier_copy(reached, context),
								   .rows_in = rows_in,
								   .stored_by = stored->own_xid,
								   .aborts = aborts};
}

/* Forgets a deferred frontier, if there is one. */
void
deferred_frontier_clear(DeferredFrontier *deferred)
{
	if (deferred->reached.running != NULL)
		pfree(deferred->reached.running);
	*deferred = (DeferredFrontier){0};
}

/* The XactCallback that counts aborts. */
static void
count_abort(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_ABORT)
		aborts++;
}
