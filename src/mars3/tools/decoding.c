/*
 * decoding.c
 *	  Shows logical decoding the changes to sealed rows, as a heap would.
 *
 * Decoding sees only heap's own WAL records for the row tier.  So a sealed row is
 * changed by way of a stand-in: a copy in the row tier, which neither decoding nor
 * any snapshot sees arrive, and which heap then updates or deletes.  PostgreSQL thus
 * logs whatever the replica identity asks for.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/catalog.h"
#include "catalog/pg_publication.h"
#include "executor/executor.h"
#include "replication/slot.h"
#include "utils/datum.h"

#include "mars3/internal.h"

/* The output plugin of streamext's own logical capture, which reads no mars3 table. */
#define CAPTURE_PLUGIN "streamext"

static bool is_published(Relation table);
static bool transaction_may_be_decoded(void);
static bool slot_may_decode(ReplicationSlot *slot);
static ItemPointerData insert_stand_in(Tier *tier, Place place);
static void share_toast_values(Relation table, ItemPointer stand_in, TupleTableSlot *new_row);

/* Whether this transaction's changes to a table may ever be decoded.  Assigns its ID. */
bool
mars3_is_decoded(Relation table)
{
	return RelationIsLogicallyLogged(table) &&
		   (transaction_may_be_decoded() || is_published(table));
}

/* Logs the deletion of a sealed row. */
void
mars3_decoding_log_delete(Tier *tier, Place place)
{
	ItemPointerData tid = insert_stand_in(tier, place);
	TM_FailureData failure;

	if (heap_delete(tier->table, &tid, UNSEEN_COMMAND + 1, InvalidSnapshot, false, &failure,
					false) != TM_Ok)
		elog(ERROR, "could not delete own row of table \"%s\"",
			 RelationGetRelationName(tier->table));
}

/* Puts the new version of a sealed row into the row tier, logged as an update of that row. */
void
mars3_decoding_log_update(Tier *tier, Place place, TupleTableSlot *new_row, CommandId cid)
{
	ItemPointerData tid = insert_stand_in(tier, place);
	TM_FailureData failure;
	LockTupleMode mode;
	IndexesToUpdate indexes;

	share_toast_values(tier->table, &tid, new_row);
	if (ROW_TIER->tuple_update(tier->table, &tid, new_row, UNSEEN_COMMAND + 1, SnapshotAny,
							   InvalidSnapshot, false, &failure, &mode, &indexes) != TM_Ok)
		elog(ERROR, "could not update own row of table \"%s\"",
			 RelationGetRelationName(tier->table));
	row_tier_detach_version(tier->table, &tid, &new_row->tts_tid, cid);
}

/* Whether a publication has the table.  Its slot may be on a standby that we cannot see. */
static bool
is_published(Relation table)
{
	PublicationDesc publications;

	if (OidIsValid(table->rd_rel->relrewrite))
		return false;
	RelationBuildPublicationDesc(table, &publications);
	return publications.pubactions.pubinsert || publications.pubactions.pubupdate ||
		   publications.pubactions.pubdelete;
}

/*
 * Whether some slot may decode this transaction.  A new slot shows before it waits
 * for the transactions that have an ID, and decodes none of those.  So an answer that
 * is found after the ID has been assigned holds to the end of the transaction.
 */
static bool
transaction_may_be_decoded(void)
{
	static FullTransactionId answered_for = {0};
	static bool answer;
	FullTransactionId xid = GetTopFullTransactionId();

	if (FullTransactionIdEquals(xid, answered_for))
		return answer;
	answer = mars3_streams_to_decoding_standby();
	LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
	for (int i = 0; i < max_replication_slots; i++)
		answer |= slot_may_decode(&ReplicationSlotCtl->replication_slots[i]);
	LWLockRelease(ReplicationSlotControlLock);
	answered_for = xid;
	return answer;
}

/* Whether a slot decodes this database for someone else, or serves a standby that could. */
static bool
slot_may_decode(ReplicationSlot *slot)
{
	NameData plugin;

	if (!slot->in_use)
		return false;
	if (SlotIsPhysical(slot))
		return STANDBYS_CAN_DECODE;
	SpinLockAcquire(&slot->mutex);
	plugin = slot->data.plugin;
	SpinLockRelease(&slot->mutex);
	return slot->data.database == MyDatabaseId && strcmp(NameStr(plugin), CAPTURE_PLUGIN) != 0;
}

/* Copies a sealed row into the row tier, unseen by snapshots and by decoding. */
static ItemPointerData
insert_stand_in(Tier *tier, Place place)
{
	TupleTableSlot *slot = table_slot_create(tier->table, NULL);
	ItemPointerData tid;
	HeapTuple copy;

	if (!sealed_row_fetch(tier, place, SnapshotAny, slot))
		elog(ERROR, "could not fetch changed row of table \"%s\"",
			 RelationGetRelationName(tier->table));
	copy = ExecFetchSlotHeapTuple(slot, true, NULL);
	heap_insert(tier->table, copy, UNSEEN_COMMAND, HEAP_INSERT_NO_LOGICAL, NULL);
	tid = copy->t_self;

	/* TOAST values cannot be deleted by the command that wrote them. */
	if (copy->t_len > TOAST_TUPLE_THRESHOLD)
		CommandCounterIncrement();
	ExecDropSingleTupleTableSlot(slot);
	return tid;
}

/*
 * Makes a new row point to the stand-in's TOAST values where the statement leaves a
 * column alone.  Heap then keeps them, and decoding reports them as unchanged.
 */
static void
share_toast_values(Relation table, ItemPointer stand_in, TupleTableSlot *new_row)
{
	TupleDesc desc = RelationGetDescr(table);
	TupleTableSlot *old_row = table_slot_create(table, NULL);
	bool *is_shared = palloc0(desc->natts * sizeof(bool));
	bool shares_any = false;

	if (!ROW_TIER->tuple_fetch_row_version(table, stand_in, SnapshotAny, old_row))
		elog(ERROR, "could not fetch own row of table \"%s\"", RelationGetRelationName(table));
	slot_getallattrs(old_row);
	slot_getallattrs(new_row);
	for (int i = 0; i < desc->natts; i++)
	{
		/* A BEFORE trigger may have changed a column that is not assigned to. */
		is_shared[i] = TupleDescAttr(desc, i)->attlen == -1 && !old_row->tts_isnull[i] &&
					   VARATT_IS_EXTERNAL(DatumGetPointer(old_row->tts_values[i])) &&
					   !new_row->tts_isnull[i] &&
					   mars3_assignments_omit(table, new_row, (AttrNumber) (i + 1)) &&
					   datum_image_eq(old_row->tts_values[i], new_row->tts_values[i], false, -1);
		shares_any |= is_shared[i];
	}
	if (shares_any)
		ExecForceStoreHeapTuple(heap_modify_tuple(ExecFetchSlotHeapTuple(new_row, false, NULL),
												  desc, old_row->tts_values, old_row->tts_isnull,
												  is_shared),
								new_row, true);
	ExecDropSingleTupleTableSlot(old_row);
	pfree(is_shared);
}
