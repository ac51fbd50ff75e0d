/*
 * stored_position.c
 *	  The WAL position up to which a database's logs are complete, as a standby can know it.
 *
 * A standby sees only the position that the decoder has stored.  That never reaches the end of the
 * WAL, since storing it is a commit too.  So the decoder stores a position beyond every other
 * commit of its database, and a standby reads the short remainder to see that it has no such
 *commit.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "access/xlogutils.h"
#include "miscadmin.h"
#include "utils/pg_lsn.h"
#include "utils/snapmgr.h"

#include "capture/logical/stored_position.h"
#include "catalog/names.h"

static XLogRecPtr read_position(TransactionId *stored_by);
static bool has_commit_to_pass(XLogRecPtr start, XLogRecPtr end, TransactionId stored_by);

/* Whether the record just read is a commit in this database, other than the decoder's latest. */
bool
stored_position_must_pass(XLogReaderState *reader, TransactionId stored_by)
{
	uint8 operation = XLogRecGetInfo(reader) & XLOG_XACT_OPMASK;
	xl_xact_parsed_commit commit;

	if (XLogRecGetRmid(reader) != RM_XACT_ID ||
		(operation != XLOG_XACT_COMMIT && operation != XLOG_XACT_COMMIT_PREPARED))
		return false;
	ParseCommitRecord(XLogRecGetInfo(reader), (xl_xact_commit *) XLogRecGetData(reader), &commit);
	return commit.dbId == MyDatabaseId &&
		   (operation == XLOG_XACT_COMMIT_PREPARED || XLogRecGetXid(reader) != stored_by);
}

/* Whether a new snapshot sees the decoded chunks of all commits up to the end of some record. */
bool
stored_position_covers(XLogRecPtr goal)
{
	TransactionId stored_by = InvalidTransactionId;
	XLogRecPtr position = read_position(&stored_by);

	return position >= goal ||
		   (goal - position < NEGLIGIBLE_BYTES && !has_commit_to_pass(position, goal, stored_by));
}

/* Returns the stored position, and the transaction that has stored it. */
static XLogRecPtr
read_position(TransactionId *stored_by)
{
	Relation rel = table_open(internal_relid("decoder"), AccessShareLock);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	TableScanDesc scan = table_beginscan(rel, snapshot, 0, NULL);
	TupleTableSlot *slot = table_slot_create(rel, NULL);
	XLogRecPtr position = InvalidXLogRecPtr;
	bool is_null;

	if (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		position = DatumGetLSN(slot_getattr(slot, DECODER_POSITION + 1, &is_null));
		*stored_by = HeapTupleHeaderGetRawXmin(ExecFetchSlotHeapTuple(slot, false, NULL)->t_data);
	}
	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);
	UnregisterSnapshot(snapshot);
	table_close(rel, AccessShareLock);
	return position;
}

/* Whether stored_position_must_pass() holds for any record between two positions. */
static bool
has_commit_to_pass(XLogRecPtr start, XLogRecPtr end, TransactionId stored_by)
{
	XLogReaderState *reader = XLogReaderAllocate(wal_segment_size, NULL,
												 XL_ROUTINE(.page_read = read_local_xlog_page,
															.segment_open = wal_segment_open,
															.segment_close = wal_segment_close),
												 NULL);
	volatile bool found = false;

	if (reader == NULL)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));

	/* No resource owner closes the reader's file. */
	PG_TRY();
	{
		XLogBeginRead(reader, start);
		while (!found && reader->EndRecPtr < end)
		{
			char *error = NULL;

			if (XLogReadRecord(reader, &error) == NULL)
				ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("could not read WAL at %X/%X: %s",
							   LSN_FORMAT_ARGS(reader->EndRecPtr),
							   error != NULL ? error : "no record"));
			found = stored_position_must_pass(reader, stored_by);
		}
	}
	PG_FINALLY();
	{
		XLogReaderFree(reader);
	}
	PG_END_TRY();
	return found;
}
