/*
 * decoded_chunks.c
 *	  Reading a log whose chunks may be stored after their transaction has committed.
 *
 * The decoder stores chunks late, so the snapshot that sees a transaction need not see
 * its chunks.  Such a log is scanned under a later snapshot, for the transactions that the
 * first one sees.  A reader without its stream's lock must prevent trimming before it takes
 * the first snapshot.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "log/log.h"

/* The logs to scan that way, in TopMemoryContext.  For others it would be right too, but slower. */
static List *late_logs = NIL;

/* Makes this process scan a log under a later snapshot from now on, to find decoded chunks. */
void
log_expect_late_chunks(Oid log)
{
	MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);

	late_logs = list_append_unique_oid(late_logs, log);
	MemoryContextSwitchTo(previous);
}

/* Whether this process has called log_expect_late_chunks() for a log. */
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
