/*
 * claim.c
 *	  Lets a transaction log its own changes to a table that is captured by decoding.
 *
 * The decoder sees a transaction only once it has committed.  That is too late if
 * it runs a batch, or takes a frontier, after writing to a source; or if it logs
 * rows for TRUNCATE, ATTACH or DETACH, which must follow its earlier changes.  So it
 * claims those changes: it finds them by scanning the leaves that it has written,
 * logs them as the trigger would have, and tells the decoder to leave them out.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "storage/bufmgr.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/tuplesort.h"

#include "capture/capture.h"
#include "capture/install.h"
#include "capture/leaf.h"
#include "capture/logical/claim.h"
#include "capture/spec.h"
#include "capture/trigger.h"
#include "catalog/names.h"
#include "compat/compat.h"
#include "log/chunk.h"

/* In place of a log's number: the leaf was rewritten, so its rows no longer show their history. */
#define REWRITTEN 0

/* A cut says that the transaction's changes to a leaf before some command need no claim. */
typedef struct Cut
{
	Oid leaf;
	int32 log_id;
	CommandId command;
	TransactionId xid; /* of the subtransaction, with which the cut is rolled back */
} Cut;

/* A change as it is sorted: by command, and then by where it put its row. */
enum ChangeColumn
{
	CHANGE_COMMAND,
	CHANGE_NEW_ROW, /* the same as the row, unless it is an update */
	CHANGE_ROW,
	CHANGE_KIND,
	CHANGE_COLUMNS
};

typedef struct OwnChange
{
	int64 values[CHANGE_COLUMNS];
} OwnChange;

/* In TopTransactionContext, oldest first. */
static List *cuts = NIL;
static FullTransactionId cutting_xid;

static void check_no_writer(List *tables);
static bool has_decoded_leaf(Oid relid);
static bool claim_tables(Oid source, int32 log_id, List *tables);
static void claim_leaf(Oid source, Relation rel, int32 log_id, const Cut *cut);
static Tuplesortstate *sort_own_changes(Relation rel, const Cut *cut, TupleDesc desc);
static int read_row_version(HeapTuple tuple, const Cut *cut, OwnChange *changes);
static void fetch_row(Relation rel, Datum encoded, TupleTableSlot *slot);
static void tell_decoder(int32 log_id);
static void add_cut(Oid leaf, int32 log_id);
static const Cut *find_cut(Oid leaf, int32 log_id);
static void refuse_rewritten(Oid leaf);
static void refuse_in_use(Oid relid);

/* Logs the current transaction's changes to a source, which the decoder would log only later. */
void
capture_claim(Oid source, int32 log_id)
{
	if (TransactionIdIsValid(GetTopTransactionIdIfAny()) &&
		claim_tables(source, log_id, find_all_inheritors(source, NoLock, NULL)))
		capture_check_cut(source);
}

/* If a leaf is decoded, claims what must be logged before its rows come or go by DDL. */
void
capture_claim_before_ddl(Relation leaf, const CaptureSpec *spec)
{
	Oid relid = RelationGetRelid(leaf);

	if (!OidIsValid(spec->log) || !list_member_int(capture_decoded_logs(leaf), spec->log_id))
		return;
	(void) claim_tables(
		spec->source, spec->log_id,
		list_append_unique_oid(find_all_inheritors(spec->source, NoLock, NULL), relid));
	capture_cut(relid, spec->log_id);
}

/*
 * Call this when TRUNCATE reaches the first table of a partition tree, before it opens any other.
 * Later, its own use of a locked table cannot be told from that of a statement further out.
 */
void
capture_check_truncation(Oid root, Oid first)
{
	check_no_writer(list_delete_oid(find_all_inheritors(root, NoLock, NULL), first));
}

/*
 * Raises an error if a running statement may yet write to a decoded leaf of a source, directly or
 * through any ancestor.  The caller must have none of these tables open.
 */
void
capture_check_cut(Oid source)
{
	List *tables = find_all_inheritors(source, NoLock, NULL);

	if (get_rel_relispartition(source))
		tables = list_concat(tables, get_partition_ancestors(source));
	check_no_writer(tables);
}

/* Records that the transaction's changes to a leaf so far are logged, or need not be. */
void
capture_cut(Oid leaf, int32 log_id)
{
	const Cut *last = cuts != NIL && FullTransactionIdEquals(cutting_xid, GetTopFullTransactionId())
						  ? llast(cuts)
						  : NULL;

	/* Nothing is written under the command ID of a cut, so several can share one. */
	if (last == NULL || last->log_id == REWRITTEN || last->command != GetCurrentCommandId(false))
		CommandCounterIncrement();
	add_cut(leaf, log_id);
}

/* Notes that this transaction is rewriting a table. */
void
capture_note_rewrite(Oid relid)
{
	add_cut(relid, REWRITTEN);
}

/*
 * Raises an error if a running statement writes to one of these tables, and that has a decoded
 * leaf.  Rows that it wrote after a cut would have a command ID from before it, so a later claim
 * would withdraw them from the decoder without logging them.
 */
static void
check_no_writer(List *tables)
{
	ListCell *cell;

	foreach(cell, tables)
	{
		Oid relid = lfirst_oid(cell);
		Relation rel;

		if (!compat_holds_lock(relid, RowExclusiveLock) ||
			(rel = try_table_open(relid, NoLock)) == NULL)
			continue;
		if (rel->rd_refcnt > 1 && has_decoded_leaf(relid))
			refuse_in_use(relid);
		table_close(rel, NoLock);
	}
}

/* Whether a table, or any partition of it, is captured by decoding. */
static bool
has_decoded_leaf(Oid relid)
{
	ListCell *cell;

	foreach(cell, capture_leaves(relid, AccessShareLock))
	{
		Relation leaf = table_open(lfirst_oid(cell), NoLock);
		bool is_decoded = capture_decoded_logs(leaf) != NIL;

		table_close(leaf, NoLock);
		if (is_decoded)
			return true;
	}
	return false;
}

/* Claims the changes to all the tables of a source, and returns whether it has scanned any. */
static bool
claim_tables(Oid source, int32 log_id, List *tables)
{
	bool is_in_use = false;
	bool claimed = false;
	CommandId command = GetCurrentCommandId(false);
	ListCell *cell;

	foreach(cell, tables)
	{
		Oid relid = lfirst_oid(cell);
		Relation rel;
		const Cut *cut;

		if (!compat_holds_lock(relid, RowExclusiveLock) ||
			(rel = try_table_open(relid, NoLock)) == NULL)
			continue;
		is_in_use |= rel->rd_refcnt > 1 && !compat_holds_lock(relid, AccessExclusiveLock);
		cut = find_cut(relid, log_id);
		if (list_member_int(capture_decoded_logs(rel), log_id) &&
			(cut == NULL || cut->log_id == REWRITTEN || cut->command != command))
		{
			if (!claimed)
				tell_decoder(log_id);
			claim_leaf(source, rel, log_id, cut);
			claimed = true;
		}
		table_close(rel, NoLock);
	}

	if (claimed && is_in_use)
		refuse_in_use(source);
	return claimed;
}

/* Logs this transaction's changes to one leaf since a cut, which may be NULL. */
static void
claim_leaf(Oid source, Relation rel, int32 log_id, const Cut *cut)
{
	TupleDesc desc = CreateTemplateTupleDesc(CHANGE_COLUMNS);
	TupleTableSlot *row = table_slot_create(rel, NULL);
	TupleTableSlot *new_row = table_slot_create(rel, NULL);
	const CaptureSpec *spec = capture_spec_in(source, rel, log_id);
	Tuplesortstate *sort;
	TupleTableSlot *change;

	if (cut != NULL && cut->log_id == REWRITTEN)
		refuse_rewritten(RelationGetRelid(rel));
	for (int i = 0; i < CHANGE_COLUMNS; i++)
		TupleDescInitBuiltinEntry(desc, (AttrNumber) (i + 1), "", INT8OID, -1, 0);

	sort = sort_own_changes(rel, cut, desc);
	change = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	while (tuplesort_gettupleslot(sort, true, false, change, NULL))
	{
		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(change);
		fetch_row(rel, change->tts_values[CHANGE_ROW], row);
		fetch_row(rel, change->tts_values[CHANGE_NEW_ROW], new_row);
		capture_change(spec, (ChangeKind) DatumGetInt64(change->tts_values[CHANGE_KIND]),
					   (CommandId) DatumGetInt64(change->tts_values[CHANGE_COMMAND]), row, new_row);
	}
	ExecDropSingleTupleTableSlot(change);
	ExecDropSingleTupleTableSlot(row);
	ExecDropSingleTupleTableSlot(new_row);
	tuplesort_end(sort);
	capture_cut(RelationGetRelid(rel), log_id);
}

/* The changes that the row versions of a leaf show, sorted. */
static Tuplesortstate *
sort_own_changes(Relation rel, const Cut *cut, TupleDesc desc)
{
	AttrNumber keys[] = {CHANGE_COMMAND + 1, CHANGE_NEW_ROW + 1};
	Oid operators[] = {Int8LessOperator, Int8LessOperator};
	Oid collations[] = {InvalidOid, InvalidOid};
	bool nulls_first[] = {false, false};
	Tuplesortstate *sort = tuplesort_begin_heap(desc, lengthof(keys), keys, operators, collations,
												nulls_first, work_mem, NULL, TUPLESORT_NONE);
	TupleTableSlot *slot = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	TableScanDesc scan = table_beginscan(rel, SnapshotAny, 0, NULL);
	HeapTuple tuple;

	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		OwnChange changes[2];
		int count;

		CHECK_FOR_INTERRUPTS();
		LockBuffer(((HeapScanDesc) scan)->rs_cbuf, BUFFER_LOCK_SHARE);
		count = read_row_version(tuple, cut, changes);
		LockBuffer(((HeapScanDesc) scan)->rs_cbuf, BUFFER_LOCK_UNLOCK);
		for (int i = 0; i < count; i++)
		{
			ExecClearTuple(slot);
			for (int column = 0; column < CHANGE_COLUMNS; column++)
			{
				slot->tts_values[column] = Int64GetDatum(changes[i].values[column]);
				slot->tts_isnull[column] = false;
			}
			tuplesort_puttupleslot(sort, ExecStoreVirtualTuple(slot));
		}
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	tuplesort_performsort(sort);
	return sort;
}

/* Finds the up to two changes that a row version shows.  An update shows in the old version. */
static int
read_row_version(HeapTuple tuple, const Cut *cut, OwnChange *changes)
{
	HeapTupleHeader header = tuple->t_data;
	CommandId since = cut != NULL ? cut->command : FirstCommandId;
	int64 row = itemptr_encode(&tuple->t_self);
	bool is_frozen = HeapTupleHeaderXminFrozen(header);
	bool has_xmax = TransactionIdIsValid(HeapTupleHeaderGetRawXmax(header)) &&
					!HEAP_XMAX_IS_LOCKED_ONLY(header->t_infomask);
	int count = 0;

	/* A frozen row is ours only by COPY FREEZE, which follows the cut of CREATE or TRUNCATE. */
	if ((header->t_infomask & HEAP_UPDATED) == 0 && (!is_frozen || cut != NULL) &&
		TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetRawXmin(header)))
	{
		CommandId command =
			is_frozen ? HeapTupleHeaderGetRawCommandId(header) : HeapTupleHeaderGetCmin(header);

		/* Deleting a frozen row overwrites the command ID of the COPY. */
		if (command >= since && is_frozen && has_xmax)
			refuse_rewritten(tuple->t_tableOid);
		if (command >= since)
			changes[count++] = (OwnChange){.values = {[CHANGE_COMMAND] = command,
													  [CHANGE_NEW_ROW] = row,
													  [CHANGE_ROW] = row,
													  [CHANGE_KIND] = CHANGE_INSERT}};
	}

	if (has_xmax && (header->t_infomask & HEAP_XMAX_INVALID) == 0 &&
		TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetUpdateXid(header)) &&
		HeapTupleHeaderGetCmax(header) >= since)
	{
		int64 new_row =
			HeapTupleHeaderIndicatesMovedPartitions(header) ? row : itemptr_encode(&header->t_ctid);

		changes[count++] =
			(OwnChange){.values = {[CHANGE_COMMAND] = HeapTupleHeaderGetCmax(header),
								   [CHANGE_NEW_ROW] = new_row,
								   [CHANGE_ROW] = row,
								   [CHANGE_KIND] = new_row == row ? CHANGE_DELETE : CHANGE_UPDATE}};
	}
	return count;
}

/* Fetches a row version that this transaction wrote or deleted, and which therefore stays. */
static void
fetch_row(Relation rel, Datum encoded, TupleTableSlot *slot)
{
	ItemPointerData tid;

	itemptr_decode(&tid, DatumGetInt64(encoded));
	if (!table_tuple_fetch_row_version(rel, &tid, SnapshotAny, slot))
		elog(ERROR, "a row that this transaction changed has vanished");
}

/*
 * Tells the decoder of a claim, by inserting and deleting a row that names the log.  A logical
 * message would do, but any role can send one.
 */
static void
tell_decoder(int32 log_id)
{
	Relation rel = table_open(internal_relid(CLAIM_TABLE), RowExclusiveLock);
	Datum value = Int32GetDatum(log_id);
	bool isnull = false;
	HeapTuple tuple = heap_form_tuple(RelationGetDescr(rel), &value, &isnull);

	simple_heap_insert(rel, tuple);
	CommandCounterIncrement();
	simple_heap_delete(rel, &tuple->t_self);
	table_close(rel, NoLock);
}

/* Records a cut at the current command.  Using its ID makes the next statement get another. */
static void
add_cut(Oid leaf, int32 log_id)
{
	MemoryContext previous = MemoryContextSwitchTo(TopTransactionContext);
	Cut *cut = palloc(sizeof(Cut));

	*cut = (Cut){.leaf = leaf,
				 .log_id = log_id,
				 .command = GetCurrentCommandId(true),
				 .xid = GetCurrentTransactionId()};
	if (!FullTransactionIdEquals(cutting_xid, GetTopFullTransactionId()))
		cuts = NIL;
	cutting_xid = GetTopFullTransactionId();
	cuts = lappend(cuts, cut);
	MemoryContextSwitchTo(previous);
}

/* The latest cut or rewrite of a leaf that has not been rolled back, or NULL. */
static const Cut *
find_cut(Oid leaf, int32 log_id)
{
	if (!FullTransactionIdEquals(cutting_xid, GetTopFullTransactionId()))
		return NULL;
	for (int i = list_length(cuts) - 1; i >= 0; i--)
	{
		const Cut *cut = list_nth(cuts, i);

		if (cut->leaf == leaf && (cut->log_id == log_id || cut->log_id == REWRITTEN) &&
			TransactionIdIsCurrentTransactionId(cut->xid))
			return cut;
	}
	return NULL;
}

/* Raises the error for a leaf whose rows do not show what the transaction did to them. */
static void
refuse_rewritten(Oid leaf)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot log the changes to \"%s\" before this transaction commits",
				   get_rel_name(leaf)),
			errdetail("The table is captured by logical decoding, and the transaction has both "
					  "changed rows and rewritten it or loaded it with COPY FREEZE."),
			errhint("Commit first."));
}

/*
 * Raises the error for a claim within a running statement, which would go on writing under a
 * command ID before the cut.
 */
static void
refuse_in_use(Oid relid)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
			errmsg("cannot log the changes to \"%s\" while this session is writing to it",
				   get_rel_name(relid)),
			errhint("Run this as a statement of its own."));
}
