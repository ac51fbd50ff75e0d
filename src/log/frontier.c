/*
 * frontier.c
 *	  A stream's position in the logs of its sources.
 *
 * The position is a snapshot, not a sequence number: a transaction that wrote
 * early and commits late must still be found.
 *
 * Transaction IDs mean nothing in another cluster.  So the high bits of ours are an
 * era, which is the same in every cluster, and a restore moves the frontiers and
 * chunks that it brings one era back.  They keep their order, and precede all that
 * is written afterwards.
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/xact.h"
#include "utils/snapmgr.h"

#include "log/frontier.h"
#include "log/log.h"
#include "util/assertions.h"

#define ONE_ERA (UINT64CONST(1) << 52)
#define PRESENT_ERA (2047 * ONE_ERA)

static uint64 next_wide_xid(void);
static uint64 widen_xid(TransactionId xid, uint64 next_xid);
static void sort_running(Frontier *frontier);
static int compare_xids(const void *a, const void *b);

/*
 * Returns the frontier of all that a snapshot sees, and of the chunks that the current
 * transaction has written so far.  The transaction is assigned an ID if it has none.
 */
Frontier
frontier_from_snapshot(Snapshot snapshot)
{
	(void) wide_xid_current();
	return frontier_without_new_xid(snapshot);
}

/* Like frontier_from_snapshot(), for a frontier that is only kept in memory. */
Frontier
frontier_without_new_xid(Snapshot snapshot)
{
	uint64 newest = next_wide_xid();
	Frontier frontier = {0};

	StreamAssert(IsMVCCSnapshot(snapshot) && !snapshot->takenDuringRecovery);
	frontier.next_xid = widen_xid(snapshot->xmax, newest);
	frontier.running = palloc((snapshot->xcnt + 1) * sizeof(uint64));
	for (uint32 i = 0; i < snapshot->xcnt; i++)
		frontier.running[frontier.nrunning++] = widen_xid(snapshot->xip[i], newest);
	if (TransactionIdIsValid(GetTopTransactionIdIfAny()))
	{
		frontier.own_xid = wide_xid_current();
		frontier.own_chunks = log_chunks_written();
		frontier.running[frontier.nrunning++] = frontier.own_xid;
	}
	sort_running(&frontier);
	StreamAssert(frontier_is_valid(&frontier));
	return frontier;
}

/* Returns a copy of a frontier, whose "running" is allocated in a memory context. */
Frontier
frontier_copy(const Frontier *frontier, MemoryContext context)
{
	Frontier copy = *frontier;

	copy.running = MemoryContextAlloc(context, frontier->nrunning * sizeof(uint64));
	for (int i = 0; i < frontier->nrunning; i++)
		copy.running[i] = frontier->running[i];
	return copy;
}

/*
 * Whether a frontier has the form that frontier_contains() and log scans rely on.  A scan
 * visits only the running transactions and those from next_xid on, so own_xid must be one.
 */
bool
frontier_is_valid(const Frontier *frontier)
{
	bool scans_own_xid = frontier->own_xid == 0 || frontier->own_xid >= frontier->next_xid;

	for (int i = 0; i < frontier->nrunning; i++)
	{
		uint64 successor =
			i + 1 < frontier->nrunning ? frontier->running[i + 1] : frontier->next_xid;

		if (frontier->running[i] >= successor)
			return false;
		scans_own_xid |= frontier->running[i] == frontier->own_xid;
	}
	return scans_own_xid && frontier->own_chunks >= 0;
}

/* Whether the frontier has passed this chunk. */
bool
frontier_contains(const Frontier *frontier, uint64 xid, int32 number)
{
	if (xid == frontier->own_xid)
		return number < frontier->own_chunks;
	return xid < frontier->next_xid &&
		   (frontier->nrunning == 0 || bsearch(&xid, frontier->running, frontier->nrunning,
											   sizeof(uint64), compare_xids) == NULL);
}

/* Whether a frontier has passed every chunk that an earlier one has. */
bool
frontier_includes(const Frontier *frontier, const Frontier *earlier)
{
	if (frontier->next_xid < earlier->next_xid)
		return false;
	for (int i = 0; i < frontier->nrunning; i++)
	{
		if (frontier_contains(earlier, frontier->running[i], PG_INT32_MAX))
			return false;
	}
	return earlier->own_chunks == 0 ||
		   frontier_contains(frontier, earlier->own_xid, earlier->own_chunks - 1);
}

/* Returns a frontier of the transactions that both frontiers have passed completely. */
Frontier
frontier_intersect(const Frontier *a, const Frontier *b)
{
	Frontier result = {0};

	StreamAssert(frontier_is_valid(a) && frontier_is_valid(b));
	result.next_xid = Min(a->next_xid, b->next_xid);
	result.running = palloc((a->nrunning + b->nrunning) * sizeof(uint64));
	for (int i = 0; i < a->nrunning; i++)
		result.running[result.nrunning++] = a->running[i];
	for (int i = 0; i < b->nrunning; i++)
		result.running[result.nrunning++] = b->running[i];
	sort_running(&result);
	return result;
}

/* Whether a snapshot sees the work of a transaction that has committed, or is the current one. */
bool
wide_xid_is_visible(Snapshot snapshot, uint64 xid)
{
	uint64 own = PRESENT_ERA + U64FromFullTransactionId(GetTopFullTransactionIdIfAny());

	return xid == own || !XidInMVCCSnapshot((TransactionId) xid, snapshot) ||
		   xid < wide_xid_of(snapshot->xmin);
}

/* The 64-bit form of a transaction ID that is still of concern to snapshots or the decoder. */
uint64
wide_xid_of(TransactionId xid)
{
	return widen_xid(xid, next_wide_xid());
}

/* The 64-bit ID of the current transaction, which is assigned one if it has none. */
uint64
wide_xid_current(void)
{
	return PRESENT_ERA + U64FromFullTransactionId(GetTopFullTransactionId());
}

/* Moves a transaction ID that has come from a dump one era back. */
uint64
wide_xid_restored(uint64 xid)
{
	if (xid < ONE_ERA || xid >= PRESENT_ERA + ONE_ERA)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("the dump has an invalid position in a change log"));
	return xid - ONE_ERA;
}

/* Makes a frontier from a dump apply to the chunks of log_mark_restored(), and to no others. */
void
frontier_mark_restored(Frontier *frontier)
{
	frontier->next_xid = wide_xid_restored(frontier->next_xid);
	frontier->own_xid = wide_xid_restored(frontier->own_xid);
	for (int i = 0; i < frontier->nrunning; i++)
		frontier->running[i] = wide_xid_restored(frontier->running[i]);
}

/* The 64-bit form of the next transaction ID to be assigned. */
static uint64
next_wide_xid(void)
{
	return PRESENT_ERA + U64FromFullTransactionId(ReadNextFullTransactionId());
}

/* The 64-bit form of a transaction ID that is not after next_xid. */
static uint64
widen_xid(TransactionId xid, uint64 next_xid)
{
	return next_xid - (uint32) ((TransactionId) next_xid - xid);
}

/* Sorts the running transactions, dropping repeats and those that next_xid excludes anyway. */
static void
sort_running(Frontier *frontier)
{
	int kept = 0;

	qsort(frontier->running, frontier->nrunning, sizeof(uint64), compare_xids);
	for (int i = 0; i < frontier->nrunning && frontier->running[i] < frontier->next_xid; i++)
	{
		if (kept == 0 || frontier->running[i] != frontier->running[kept - 1])
			frontier->running[kept++] = frontier->running[i];
	}
	frontier->nrunning = kept;
}

/* The qsort order of 64-bit transaction IDs. */
static int
compare_xids(const void *a, const void *b)
{
	uint64 first = *(const uint64 *) a;
	uint64 second = *(const uint64 *) b;

	return (first > second) - (first < second);
}
