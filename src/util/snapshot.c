/*
 * snapshot.c
 *	  The snapshot under which a batch reads its own writes.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/snapmgr.h"

#include "util/snapshot.h"

/* Pushes a copy of the active snapshot that sees all that this transaction has written. */
void
push_batch_snapshot(void)
{
	CommandCounterIncrement();
	PushCopiedSnapshot(GetActiveSnapshot());
	UpdateActiveSnapshotCommandId();
}
