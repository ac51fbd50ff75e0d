/*
 * change.c
 *	  Updates, deletes and locks rows.
 *
 * A sealed row has no header of its own, so records stand in for its xmax: a
 * tombstone, or any number of lock records.  They are checked and written under
 * the group's lock, which is released before waiting for anyone.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "storage/lmgr.h"
#include "storage/predicate.h"
#include "storage/procarray.h"

#include "mars3/internal.h"
#include "mars3/queue.h"

/* An attempt to change or lock a sealed row. */
typedef struct Claim
{
	Tier tier;
	Place place;
	CommandId cid;
	LockTupleMode mode;
	LockWaitPolicy policy;
	TM_FailureData *failure;
	bool is_held; /* this transaction has locked the row as strongly before */
} Claim;

static TM_Result delete_row(Relation table, ItemPointer tid, CommandId cid, Snapshot snapshot,
							Snapshot crosscheck, bool wait, TM_FailureData *failure,
							bool changing_partition);
static TM_Result update_row(Relation table, ItemPointer tid, TupleTableSlot *slot, CommandId cid,
							Snapshot snapshot, Snapshot crosscheck, bool wait,
							TM_FailureData *failure, LockTupleMode *mode, IndexesToUpdate *indexes);
static TM_Result lock_row(Relation table, ItemPointer tid, Snapshot snapshot, TupleTableSlot *slot,
						  CommandId cid, LockTupleMode mode, LockWaitPolicy policy, uint8 flags,
						  TM_FailureData *failure);
static TM_Result replace_sealed(Relation table, ItemPointer tid, TupleTableSlot *new_row,
								ItemPointerData successor, CommandId cid, Snapshot crosscheck,
								bool wait, TM_FailureData *failure);
static void write_lock(Claim *claim);
static TM_Result claim_row(Claim *claim);
static TM_Result examine_row(Claim *claim);
static TM_Result examine_locks(Claim *claim, Snapshot snapshot);
static bool is_running_elsewhere(TransactionId xid);
static TM_Result check_not_moved(Relation table, TM_Result result, const TM_FailureData *failure);

/* Sets the access method's callbacks for deleting, updating and locking rows. */
void
mars3_add_change_callbacks(TableAmRoutine *routine)
{
	routine->tuple_delete = delete_row;
	routine->tuple_update = update_row;
	routine->tuple_lock = lock_row;
}

/* tuple_delete */
static TM_Result
delete_row(Relation table, ItemPointer tid, CommandId cid, Snapshot snapshot, Snapshot crosscheck,
		   bool wait, TM_FailureData *failure, bool changing_partition)
{
	ItemPointerData successor = *tid;
	TM_Result result;

	seal_queue_note(table, 1, true);
	if (changing_partition)
		ItemPointerSetMovedPartitions(&successor);
	if (tid_is_sealed(tid))
		result = replace_sealed(table, tid, NULL, successor, cid, crosscheck, wait, failure);
	else
		result = heap_delete(table, tid, cid, crosscheck, wait, failure, changing_partition);
	return check_not_moved(table, result, failure);
}

/* tuple_update.  The new version goes into the row tier. */
static TM_Result
update_row(Relation table, ItemPointer tid, TupleTableSlot *slot, CommandId cid, Snapshot snapshot,
		   Snapshot crosscheck, bool wait, TM_FailureData *failure, LockTupleMode *mode,
		   IndexesToUpdate *indexes)
{
	TM_Result result;

	seal_queue_note(table, 1, true);
	if (tid_is_sealed(tid))
	{
		result = replace_sealed(table, tid, slot, *tid, cid, crosscheck, wait, failure);
		*mode = LockTupleExclusive;
		*indexes = result == TM_Ok ? UPDATE_ALL_INDEXES : UPDATE_NO_INDEXES;
	}
	else
		result = ROW_TIER->tuple_update(table, tid, slot, cid, snapshot, crosscheck, wait, failure,
										mode, indexes);
	return check_not_moved(table, result, failure);
}

/* tuple_lock */
static TM_Result
lock_row(Relation table, ItemPointer tid, Snapshot snapshot, TupleTableSlot *slot, CommandId cid,
		 LockTupleMode mode, LockWaitPolicy policy, uint8 flags, TM_FailureData *failure)
{
	Claim claim = {.cid = cid, .mode = mode, .policy = policy, .failure = failure};
	TM_Result result;

	seal_queue_note(table, 0, true);
	if (!tid_is_sealed(tid))
	{
		result =
			ROW_TIER->tuple_lock(table, tid, snapshot, slot, cid, mode, policy, flags, failure);
		return check_not_moved(table, result, failure);
	}

	claim.place = place_of_tid(tid);
	failure->traversed = false;
	tier_open(&claim.tier, table, RowExclusiveLock);
	result = check_not_moved(table, claim_row(&claim), failure);
	if (result == TM_Ok)
	{
		if (!claim.is_held)
			write_lock(&claim);
		tier_unlock_group(&claim.tier, claim.place.group);
	}
	if (!sealed_row_fetch(&claim.tier, claim.place, SnapshotAny, slot))
		elog(ERROR, "could not fetch locked row of table \"%s\"", RelationGetRelationName(table));
	tier_close(&claim.tier);

	/* Our snapshot does not see the update, so nothing after it has been vacuumed. */
	if (result == TM_Updated && (flags & TUPLE_LOCK_FLAG_FIND_LAST_VERSION))
	{
		*tid = failure->ctid;
		result = lock_row(table, tid, snapshot, slot, cid, mode, policy, flags, failure);
		failure->traversed = true;
	}
	return result;
}

/* Deletes a sealed row.  Its successor is the new row, if there is one. */
static TM_Result
replace_sealed(Relation table, ItemPointer tid, TupleTableSlot *new_row, ItemPointerData successor,
			   CommandId cid, Snapshot crosscheck, bool wait, TM_FailureData *failure)
{
	Claim claim = {.place = place_of_tid(tid),
				   .cid = cid,
				   .mode = LockTupleExclusive,
				   .policy = wait ? LockWaitBlock : LockWaitSkip,
				   .failure = failure};
	TM_Result result;
	SealedGroup group;
	Stamp gone;

	if (IsInParallelMode())
		ereport(ERROR, errcode(ERRCODE_INVALID_TRANSACTION_STATE),
				errmsg("cannot change rows during a parallel operation"));
	tier_open(&claim.tier, table, RowExclusiveLock);
	result = claim_row(&claim);
	if (result == TM_Ok)
	{
		if (crosscheck != InvalidSnapshot &&
			!sealed_row_find(&claim.tier, claim.place, crosscheck, &group, &gone))
			result = TM_Updated;
		else
		{
			if (new_row != NULL)
			{
				if (mars3_is_decoded(table))
					mars3_decoding_log_update(&claim.tier, claim.place, new_row, cid);
				else
					ROW_TIER->tuple_insert(table, new_row, cid, 0, NULL);
				successor = new_row->tts_tid;
			}
			else if (mars3_is_decoded(table))
				mars3_decoding_log_delete(&claim.tier, claim.place);
			tier_insert(&claim.tier, RECORD_TOMBSTONE, claim.place, &successor, sizeof(successor),
						cid, 0);
			CheckForSerializableConflictIn(table, NULL, SEALED_BLOCK);
			pgstat_count_heap_delete(table);
		}
		tier_unlock_group(&claim.tier, claim.place.group);
	}
	tier_close(&claim.tier);
	return result == TM_WouldBlock ? TM_BeingModified : result;
}

/* Writes a lock record and deletes it at once, so that it is dead when the transaction ends. */
static void
write_lock(Claim *claim)
{
	uint8 mode = claim->mode;
	ItemPointerData tid =
		tier_insert(&claim->tier, RECORD_LOCK, claim->place, &mode, 1, UNSEEN_COMMAND, 0);
	TM_FailureData failure;

	if (heap_delete(claim->tier.toast, &tid, UNSEEN_COMMAND + 1, InvalidSnapshot, false, &failure,
					false) != TM_Ok)
		elog(ERROR, "could not delete own lock record");
}

/*
 * Waits until no other transaction is changing or locking a sealed row.  If it returns TM_Ok, it
 * leaves the group locked.
 */
static TM_Result
claim_row(Claim *claim)
{
	Relation table = claim->tier.table;
	ItemPointerData tid = tid_of_place(claim->place);

	for (;;)
	{
		TM_Result result;

		tier_lock_group(&claim->tier, claim->place.group);
		claim->failure->ctid = tid;
		claim->failure->xmax = InvalidTransactionId;
		claim->failure->cmax = InvalidCommandId;
		result = examine_row(claim);
		if (result == TM_Ok)
			return result;
		tier_unlock_group(&claim->tier, claim->place.group);
		if (result != TM_BeingModified)
			return result;

		if (claim->policy == LockWaitBlock)
			XactLockTableWait(claim->failure->xmax, table, &tid, XLTW_Lock);
		else if (mars3_wait_if_free(claim->failure->xmax))
			continue;
		else if (claim->policy == LockWaitSkip)
			return TM_WouldBlock;
		else
			ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
					errmsg("could not obtain lock on row in relation \"%s\"",
						   RelationGetRelationName(table)));
	}
}

/* Checks whether a sealed row can be changed or locked, as HeapTupleSatisfiesUpdate() would. */
static TM_Result
examine_row(Claim *claim)
{
	TM_FailureData *failure = claim->failure;
	SnapshotData snapshot;
	RecordScan scan;
	bool is_deleted;
	bool is_running;
	SealedGroup group;

	/* Whether a deleter runs is taken from the check that also finds its record. */
	InitDirtySnapshot(snapshot);
	tier_scan_items(&scan, &claim->tier, RECORD_TOMBSTONE, claim->place, claim->place.item,
					&snapshot);
	is_deleted = tier_next(&scan);
	is_running = is_deleted && TransactionIdIsValid(snapshot.xmin);
	if (is_deleted)
		failure->ctid = tombstone_successor(&scan);
	tier_end_scan(&scan);

	if (is_deleted)
	{
		ItemPointerData tid = tid_of_place(claim->place);

		failure->xmax = scan.made.xid;
		if (is_running)
			return TM_BeingModified;
		if (!TransactionIdIsCurrentTransactionId(scan.made.xid))
			return ItemPointerEquals(&failure->ctid, &tid) ? TM_Deleted : TM_Updated;
		failure->cmax = scan.made.cid;
		return scan.made.cid >= claim->cid ? TM_SelfModified : TM_Invisible;
	}

	if (!sealed_group_find(&claim->tier, claim->place.group, &snapshot, &group))
	{
		ItemPointerSetMovedPartitions(&failure->ctid);
		return TM_Updated;
	}
	if (TransactionIdIsValid(snapshot.xmax))
	{
		failure->xmax = snapshot.xmax;
		return TM_BeingModified;
	}

	InitNonVacuumableSnapshot(snapshot, GlobalVisTestFor(claim->tier.toast));
	return examine_locks(claim, &snapshot);
}

/* Looks for another transaction's lock that conflicts with a claim, and for ours that covers it. */
static TM_Result
examine_locks(Claim *claim, Snapshot snapshot)
{
	TM_Result result = TM_Ok;
	RecordScan scan;

	tier_scan_items(&scan, &claim->tier, RECORD_LOCK, claim->place, claim->place.item, snapshot);
	while (result == TM_Ok && tier_next(&scan))
	{
		int mode = scan.size == 1 ? (uint8) scan.data[0] : LockTupleExclusive;

		/* Of the four modes in order of strength, the first conflicts with the last, and so on. */
		if (TransactionIdIsCurrentTransactionId(scan.made.xid))
			claim->is_held |= mode >= (int) claim->mode;
		else if (mode + claim->mode >= LockTupleExclusive && is_running_elsewhere(scan.made.xid))
		{
			claim->failure->xmax = scan.made.xid;
			result = TM_BeingModified;
		}
	}
	tier_end_scan(&scan);
	return result;
}

/* Whether a transaction other than ours is in progress. */
static bool
is_running_elsewhere(TransactionId xid)
{
	return TransactionIdIsNormal(xid) && TransactionIdIsInProgress(xid);
}

/*
 * Raises an error if a row has moved where it cannot be followed; skipping it would lose the
 * change.
 */
static TM_Result
check_not_moved(Relation table, TM_Result result, const TM_FailureData *failure)
{
	ItemPointerData successor = failure->ctid;

	if (result == TM_Updated && ItemPointerIndicatesMovedPartitions(&successor))
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("could not serialize access due to concurrent move of a row of \"%s\"",
					   RelationGetRelationName(table)),
				errdetail("The row was sealed, merged, or moved to another partition."),
				errhint("Retry the transaction."));
	return result;
}
