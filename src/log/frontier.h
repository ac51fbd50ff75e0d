/*
 * frontier.h
 *	  A stream's position in the logs of its sources: the set of chunks that it has consumed.
 */
#ifndef STREAMEXT_LOG_FRONTIER_H
#define STREAMEXT_LOG_FRONTIER_H

#include "utils/snapshot.h"

/*
 * A snapshot, in 64-bit transaction IDs: it holds the transactions below
 * next_xid that are not in "running".  A snapshot says nothing reliable about
 * the transaction that took it, so the first own_chunks chunks of own_xid are
 * named apart.
 */
typedef struct Frontier
{
	uint64 next_xid;
	int nrunning;
	uint64 *running; /* sorted; has own_xid if that is below next_xid */
	uint64 own_xid;	 /* or 0 */
	int32 own_chunks;
} Frontier;

extern Frontier frontier_from_snapshot(Snapshot snapshot);
extern Frontier frontier_without_new_xid(Snapshot snapshot);
extern Frontier frontier_copy(const Frontier *frontier, MemoryContext context);
extern bool frontier_includes(const Frontier *frontier, const Frontier *earlier);
extern bool frontier_is_valid(const Frontier *frontier);
extern bool frontier_contains(const Frontier *frontier, uint64 xid, int32 number);
extern Frontier frontier_intersect(const Frontier *a, const Frontier *b);
extern bool wide_xid_is_visible(Snapshot snapshot, uint64 xid);
extern uint64 wide_xid_of(TransactionId xid);
extern uint64 wide_xid_current(void);
extern uint64 wide_xid_restored(uint64 xid);
extern void frontier_mark_restored(Frontier *frontier);

#endif
