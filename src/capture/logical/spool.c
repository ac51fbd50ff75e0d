/*
 * spool.c
 *	  Holds decoded chunks until they are stored, since an output plugin cannot
 *	  write, and tells the workers of them.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "storage/lmgr.h"
#include "storage/procarray.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/tuplestore.h"

#include "capture/capture.h"
#include "capture/logical/spool.h"
#include "compat/compat.h"
#include "log/log.h"

enum SpoolColumn
{
	SPOOL_LOG,
	SPOOL_XID,
	SPOOL_NUMBER,
	SPOOL_STAMP,
	SPOOL_CHUNK,
	SPOOL_COLUMNS
};

/* The chunks of one transaction and log, below some number, that are not to be stored. */
typedef struct Withdrawal
{
	Oid log;
	uint64 xid;
	int32 below;
} Withdrawal;

/* All in TopMemoryContext. */
static Tuplestorestate *chunks = NULL;
static TupleDesc chunk_desc;
static List *logs = NIL;
static List *withdrawals = NIL;

/* The transactions that workers have not been told of, and their logs' numbers. */
static List *unannounced_xids = NIL;
static List *unannounced_logs = NIL;

static bool is_withdrawn(Oid log, const LogEntry *entry);

/* Creates the spool, in the current memory context.  It spills beyond work_mem. */
void
spool_create(void)
{
	static const Oid types[SPOOL_COLUMNS] = {OIDOID, XID8OID, INT4OID, TIMESTAMPTZOID, BYTEAOID};
	ResourceOwner resources = CurrentResourceOwner;

	chunk_desc = CreateTemplateTupleDesc(SPOOL_COLUMNS);
	for (int i = 0; i < SPOOL_COLUMNS; i++)
		TupleDescInitEntry(chunk_desc, (AttrNumber) (i + 1), NULL, types[i], -1, 0);
	CurrentResourceOwner = NULL;
	chunks = tuplestore_begin_heap(false, true, work_mem);
	CurrentResourceOwner = resources;
}

/* Whether this process is a decoder. */
bool
spool_exists(void)
{
	return chunks != NULL;
}

/* Whether the spool has no chunks to store. */
bool
spool_is_empty(void)
{
	return logs == NIL;
}

/* Adds a decoded chunk to the spool. */
void
spool_add(Oid log, int32 log_id, const LogEntry *entry)
{
	MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);
	Datum values[SPOOL_COLUMNS] = {ObjectIdGetDatum(log), UInt64GetDatum(entry->xid),
								   Int32GetDatum(entry->number), TimestampTzGetDatum(entry->stamp),
								   entry->chunk};
	bool nulls[SPOOL_COLUMNS] = {0};

	tuplestore_putvalues(chunks, chunk_desc, values, nulls);
	logs = list_append_unique_oid(logs, log);
	unannounced_logs = list_append_unique_int(unannounced_logs, log_id);
	if (unannounced_xids == NIL || llast_oid(unannounced_xids) != (TransactionId) entry->xid)
		unannounced_xids = lappend_oid(unannounced_xids, (TransactionId) entry->xid);
	MemoryContextSwitchTo(previous);
}

/* Discards a transaction's spooled chunks for one log that are numbered below the given one. */
void
spool_withdraw(Oid log, uint64 xid, int32 below)
{
	MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);
	Withdrawal *withdrawal = palloc(sizeof(Withdrawal));

	*withdrawal = (Withdrawal){.log = log, .xid = xid, .below = below};
	withdrawals = lappend(withdrawals, withdrawal);
	MemoryContextSwitchTo(previous);
}

/* Locks the logs that have chunks here, without waiting.  Returns one that is busy, if any. */
Oid
spool_lock_logs(void)
{
	ListCell *cell;

	foreach(cell, logs)
	{
		if (!ConditionalLockRelationOid(lfirst_oid(cell), RowExclusiveLock))
			return lfirst_oid(cell);
	}
	return InvalidOid;
}

/* Writes the chunks to their locked logs, as far as those still exist, and empties the spool. */
void
spool_write(void)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(chunk_desc, &TTSOpsMinimalTuple);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "streamext spool", ALLOCSET_DEFAULT_SIZES);

	while (tuplestore_gettupleslot(chunks, true, false, slot))
	{
		MemoryContext previous = MemoryContextSwitchTo(scratch);
		const Datum *values = slot->tts_values;
		LogEntry entry;

		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(slot);
		entry = (LogEntry){.xid = DatumGetUInt64(values[SPOOL_XID]),
						   .number = DatumGetInt32(values[SPOOL_NUMBER]),
						   .stamp = DatumGetTimestampTz(values[SPOOL_STAMP]),
						   .chunk = values[SPOOL_CHUNK]};
		if (!is_withdrawn(DatumGetObjectId(values[SPOOL_LOG]), &entry))
			log_insert(DatumGetObjectId(values[SPOOL_LOG]), &entry);
		MemoryContextSwitchTo(previous);
		MemoryContextReset(scratch);
	}
	ExecDropSingleTupleTableSlot(slot);
	MemoryContextDelete(scratch);

	tuplestore_clear(chunks);
	list_free(logs);
	list_free_deep(withdrawals);
	logs = withdrawals = NIL;
}

/*
 * Tells the workers of the decoded transactions that a snapshot can see, and
 * returns whether that was all.  A commit is in the WAL before it is visible, and
 * long before if it waits for a standby.
 */
bool
spool_announce(void)
{
	int count = list_length(unannounced_xids);
	int kept = 0;
	ListCell *cell;

	foreach(cell, unannounced_xids)
	{
		if (TransactionIdIsInProgress(lfirst_oid(cell)))
			list_nth_cell(unannounced_xids, kept++)->oid_value = lfirst_oid(cell);
	}
	if (kept < count)
	{
		foreach(cell, unannounced_logs)
			capture_commit_hook(lfirst_int(cell));
	}

	if (kept > 0)
	{
		unannounced_xids = list_truncate(unannounced_xids, kept);
		return false;
	}
	list_free(unannounced_xids);
	list_free(unannounced_logs);
	unannounced_xids = unannounced_logs = NIL;
	return true;
}

/* Whether spool_withdraw() has discarded a chunk. */
static bool
is_withdrawn(Oid log, const LogEntry *entry)
{
	ListCell *cell;

	foreach(cell, withdrawals)
	{
		const Withdrawal *withdrawal = lfirst(cell);

		if (withdrawal->log == log && withdrawal->xid == entry->xid &&
			entry->number < withdrawal->below)
			return true;
	}
	return false;
}
