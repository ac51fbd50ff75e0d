/*
 * decoded_chunks.c
 *	  Reading a log whose chunks may be stored after their transaction has committed.
 *
 * The decoder's are, so the snapshot that sees a transaction need not see its
 * chunks.  Such a log is scanned under a later snapshot, for the transactions that
 * the first one sees.  A reader without its stream's lock must prevent trimming
 * from before the first.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "log/log.h"

/* In TopMemoryContext.  Reading any other log this way would be right too, only slower. */
static List *late_logs = NIL;

/* Has this process read a log that way from now on. */
void
log_expect_late_chunks(Oid log)
{
	MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);

	late_logs = list_append_unique_oid(late_logs, log);
	MemoryContextSwitchTo(previous);
}

/* Whether it does. */
bool
log_has_late_chunks(Oid log)
{
	return list_member_oid(late_logs, log);
}

/* A new, registered snapshot that sees as much of this transaction as the given one. */
Snapshot
log_later_snapshot(Snapshot snapshot)
{
	Snapshot later = RegisterSnapshot(GetLatestSnapshot());

	later->curcid = snapshot->curcid;
	return later;
}
