/*
 * record.c
 *	  Keeps checksummed records in a table's TOAST relation.
 *
 * TOAST identifies its values by OIDs from FirstNormalObjectId on, so the lower
 * ones are ours.  A record is an ordinary heap tuple there, whose two key columns
 * spell its kind, group and item.  PostgreSQL therefore logs, vacuums, freezes,
 * moves, truncates and drops the column tier with the table.
 */
#include "postgres.h"

#include "access/toast_internals.h"
#include "access/xact.h"
#include "port/pg_crc32c.h"
#include "storage/lmgr.h"
#include "storage/procarray.h"
#include "utils/fmgroids.h"

#include "mars3/tier.h"
#include "util/assertions.h"

#define IDS_PER_KIND 2048
#define GROUPS_PER_ID 32768
#define ITEMS_PER_GROUP 65536

#define ENVELOPE_BYTES (sizeof(pg_crc32c) + 1)

typedef struct RecordKey
{
	Oid id;
	int32 sequence;
} RecordKey;

static bool advance(RecordScan *scan, ScanDirection direction);
static bool read_stamps(RecordScan *scan, HeapTuple tuple);
static bool has_aborted(TransactionId xid);
static void read_contents(RecordScan *scan, HeapTuple tuple);
static void begin_scan(RecordScan *scan, Tier *tier, RecordKind kind, Snapshot snapshot,
					   ScanKey keys, int nkeys);
static RecordKey key_of(RecordKind kind, Place place);
static pg_crc32c checksum(RecordKey key, const char *bytes, Size size);

StaticAssertDecl((RECORD_LOCK + 1) * IDS_PER_KIND < FirstNormalObjectId, "IDs must not be TOAST's");
StaticAssertDecl(LAST_GROUP < IDS_PER_KIND * GROUPS_PER_ID, "every group must have a key");

/* Opens a table's column tier. */
void
tier_open(Tier *tier, Relation table, LOCKMODE lockmode)
{
	*tier = (Tier){.table = table, .lockmode = lockmode};
	if (!OidIsValid(table->rd_rel->reltoastrelid))
		return;
	tier->toast = table_open(table->rd_rel->reltoastrelid, lockmode);
	tier->valid_index = toast_open_indexes(tier->toast, lockmode, &tier->indexes, &tier->nindexes);
}

/*
 * Undoes tier_open().  A reader's locks are released, as after detoasting, or REINDEX would
 * deadlock.
 */
void
tier_close(Tier *tier)
{
	LOCKMODE released = tier->lockmode == AccessShareLock ? AccessShareLock : NoLock;

	if (tier->toast == NULL)
		return;
	toast_close_indexes(tier->indexes, tier->nindexes, released);
	table_close(tier->toast, released);
	tier->toast = NULL;
}

/* Writes a record of at most RECORD_BYTES, which logical decoding does not see. */
ItemPointerData
tier_insert(Tier *tier, RecordKind kind, Place place, const void *data, int size, CommandId cid,
			int options)
{
	RecordKey key = key_of(kind, place);
	bytea *contents = palloc(VARHDRSZ + ENVELOPE_BYTES + size);
	char *summed = VARDATA(contents) + sizeof(pg_crc32c);
	Datum values[3] = {ObjectIdGetDatum(key.id), Int32GetDatum(key.sequence),
					   PointerGetDatum(contents)};
	bool nulls[3] = {false, false, false};
	ItemPointerData tid;
	HeapTuple tuple;
	pg_crc32c sum;

	StreamAssert(size <= RECORD_BYTES);
	SET_VARSIZE(contents, VARHDRSZ + ENVELOPE_BYTES + size);
	summed[0] = MARS3_FORMAT;
	memcpy(summed + 1, data, size);
	sum = checksum(key, summed, size + 1);
	memcpy(VARDATA(contents), &sum, sizeof(sum));

	tuple = heap_form_tuple(RelationGetDescr(tier->toast), values, nulls);
	heap_insert(tier->toast, tuple, cid, options | HEAP_INSERT_NO_LOGICAL, NULL);
	tid = tuple->t_self;
	for (int i = 0; i < tier->nindexes; i++)
	{
		if (tier->indexes[i]->rd_index->indisready)
			index_insert(tier->indexes[i], values, nulls, &tid, tier->toast, UNIQUE_CHECK_NO, false,
						 NULL);
	}
	heap_freetuple(tuple);
	pfree(contents);
	return tid;
}

/* Starts a scan of the records for some items of one group, in order. */
void
tier_scan_items(RecordScan *scan, Tier *tier, RecordKind kind, Place first, int last,
				Snapshot snapshot)
{
	RecordKey key = key_of(kind, first);
	ScanKeyData keys[3];

	ScanKeyInit(&keys[0], 1, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(key.id));
	ScanKeyInit(&keys[1], 2, BTGreaterEqualStrategyNumber, F_INT4GE, Int32GetDatum(key.sequence));
	ScanKeyInit(&keys[2], 2, BTLessEqualStrategyNumber, F_INT4LE,
				Int32GetDatum(key.sequence + (last - first.item)));
	begin_scan(scan, tier, kind, snapshot, keys, lengthof(keys));
}

/* Starts a scan of one group's records of a kind. */
void
tier_scan_group(RecordScan *scan, Tier *tier, RecordKind kind, GroupNumber group, Snapshot snapshot)
{
	tier_scan_items(scan, tier, kind, (Place){.group = group, .item = 0}, ITEMS_PER_GROUP - 1,
					snapshot);
}

/* A group number such that no group from "first" up to before it has a record of a kind. */
GroupNumber
tier_first_group_with(Tier *tier, RecordKind kind, GroupNumber first, Snapshot snapshot)
{
	int further = GROUPS_PER_ID - 1 - (int) (first % GROUPS_PER_ID); /* with the same chunk_id */
	GroupNumber found = first + further + 1;
	RecordScan scan;

	tier_scan_items(&scan, tier, kind, (Place){.group = first, .item = 0},
					further * ITEMS_PER_GROUP + (ITEMS_PER_GROUP - 1), snapshot);
	if (tier_next(&scan))
		found = scan.place.group;
	tier_end_scan(&scan);
	return found;
}

/* Starts a scan of all records of a kind. */
void
tier_scan_all(RecordScan *scan, Tier *tier, RecordKind kind, Snapshot snapshot)
{
	Oid first = key_of(kind, (Place){.group = 0, .item = 0}).id;
	ScanKeyData keys[2];

	ScanKeyInit(&keys[0], 1, BTGreaterEqualStrategyNumber, F_OIDGE, ObjectIdGetDatum(first));
	ScanKeyInit(&keys[1], 1, BTLessStrategyNumber, F_OIDLT, ObjectIdGetDatum(first + IDS_PER_KIND));
	begin_scan(scan, tier, kind, snapshot, keys, lengthof(keys));
}

/* Moves to the next record. */
bool
tier_next(RecordScan *scan)
{
	return advance(scan, ForwardScanDirection);
}

/* Ends a scan of records, which invalidates the last record's data. */
void
tier_end_scan(RecordScan *scan)
{
	if (scan->scan != NULL)
		systable_endscan_ordered(scan->scan);
}

/* The highest group number that has been given out, or 0.  ticket may be NULL. */
GroupNumber
tier_last_number(Tier *tier, ItemPointer ticket)
{
	RecordScan scan;
	bool found;

	tier_scan_all(&scan, tier, RECORD_TICKET, SnapshotAny);
	found = advance(&scan, BackwardScanDirection);
	tier_end_scan(&scan);
	if (found && ticket != NULL)
		*ticket = scan.tid;
	return found ? scan.place.group : 0;
}

/*
 * Gives out a group number.  Its ticket is frozen from the start and so outlives
 * an abort, as index entries that point into the group may.
 */
GroupNumber
tier_new_number(Tier *tier)
{
	ItemPointerData previous;
	TM_FailureData failure;
	GroupNumber last;

	tier_lock_group(tier, 0);
	last = tier_last_number(tier, &previous);
	if (last >= LAST_GROUP)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("table \"%s\" has used up its group numbers",
					   RelationGetRelationName(tier->table)),
				errhint("VACUUM FULL numbers the groups afresh."));
	tier_insert(tier, RECORD_TICKET, (Place){.group = last + 1, .item = 0}, "", 0, FirstCommandId,
				HEAP_INSERT_FROZEN);
	tier_unlock_group(tier, 0);

	if (last > 0 && !IsInParallelMode())
		(void) heap_delete(tier->toast, &previous, GetCurrentCommandId(true), InvalidSnapshot,
						   false, &failure, false);
	return last + 1;
}

/* Keeps others from deleting or locking a group or its rows.  To be held only for moments. */
void
tier_lock_group(Tier *tier, GroupNumber group)
{
	ItemPointerData tid = tid_of_place((Place){.group = group, .item = 0});

	LockTuple(tier->table, &tid, ExclusiveLock);
}

/* Undoes tier_lock_group(). */
void
tier_unlock_group(Tier *tier, GroupNumber group)
{
	ItemPointerData tid = tid_of_place((Place){.group = group, .item = 0});

	UnlockTuple(tier->table, &tid, ExclusiveLock);
}

/* Raises the error for data that is not as it was written. */
void
tier_report_damage(const Tier *tier, GroupNumber group, const char *detail)
{
	ereport(
		ERROR, errcode(ERRCODE_DATA_CORRUPTED),
		errmsg("group %u of table \"%s\" is damaged", group, RelationGetRelationName(tier->table)),
		errdetail_internal("%s", detail), errhint("Restore the table from a backup."));
}

/* Moves to the next record in either direction. */
static bool
advance(RecordScan *scan, ScanDirection direction)
{
	HeapTuple tuple;

	if (scan->scan == NULL)
		return false;

	while ((tuple = systable_getnext_ordered(scan->scan, direction)) != NULL)
	{
		if (read_stamps(scan, tuple))
		{
			read_contents(scan, tuple);
			return true;
		}
	}
	return false;
}

/* Notes who wrote and deleted a record; returns false if its writer has aborted. */
static bool
read_stamps(RecordScan *scan, HeapTuple tuple)
{
	Buffer buffer = ((BufferHeapTupleTableSlot *) scan->scan->slot)->buffer;
	HeapTupleHeader header = tuple->t_data;
	bool is_exact = IsMVCCSnapshot(scan->snapshot);
	bool is_committed;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	is_committed = HeapTupleHeaderXminCommitted(header);
	scan->made = (Stamp){.xid = HeapTupleHeaderGetXmin(header), .cid = FirstCommandId};
	scan->gone = (Stamp){.xid = InvalidTransactionId, .cid = FirstCommandId};
	if (TransactionIdIsCurrentTransactionId(scan->made.xid))
		scan->made.cid = HeapTupleHeaderGetCmin(header);
	if (!is_exact && (header->t_infomask & HEAP_XMAX_INVALID) == 0 &&
		!HEAP_XMAX_IS_LOCKED_ONLY(header->t_infomask))
		scan->gone.xid = HeapTupleHeaderGetUpdateXid(header);
	if (TransactionIdIsCurrentTransactionId(scan->gone.xid))
		scan->gone.cid = HeapTupleHeaderGetCmax(header);
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);

	if (TransactionIdIsValid(scan->gone.xid) && has_aborted(scan->gone.xid))
		scan->gone.xid = InvalidTransactionId;
	return is_exact || is_committed || !has_aborted(scan->made.xid);
}

/* Whether a transaction has aborted or crashed. */
static bool
has_aborted(TransactionId xid)
{
	return !TransactionIdIsCurrentTransactionId(xid) && !TransactionIdIsInProgress(xid) &&
		   !TransactionIdDidCommit(xid);
}

/* Checks a record, and exposes its place and data.  No length in the tuple is trusted. */
static void
read_contents(RecordScan *scan, HeapTuple tuple)
{
	const char *start = (char *) tuple->t_data + tuple->t_data->t_hoff;
	const char *contents = start + sizeof(RecordKey);
	int64 size = (int64) tuple->t_len - tuple->t_data->t_hoff - (int64) sizeof(RecordKey);
	Datum first_id = key_of(scan->kind, (Place){.group = 0, .item = 0}).id;
	RecordKey key;
	pg_crc32c sum;

	size -= VARHDRSZ + (int64) ENVELOPE_BYTES;
	if (size < 0)
		tier_report_damage(scan->tier, scan->place.group, "A record is too short.");
	memcpy(&key, start, sizeof(key));
	memcpy(&sum, contents + VARHDRSZ, sizeof(sum));
	scan->place =
		(Place){.group = (key.id - first_id) * GROUPS_PER_ID + key.sequence / ITEMS_PER_GROUP,
				.item = key.sequence % ITEMS_PER_GROUP};
	scan->data = contents + VARHDRSZ + ENVELOPE_BYTES;
	scan->size = (int) size;
	scan->tid = tuple->t_self;

	if (!EQ_CRC32C(sum, checksum(key, scan->data - 1, size + 1)) ||
		key.id - first_id >= IDS_PER_KIND)
		tier_report_damage(scan->tier, scan->place.group, "A record has a wrong checksum.");
	if (scan->data[-1] < OLDEST_MARS3_FORMAT || scan->data[-1] > MARS3_FORMAT)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("table \"%s\" has mars3 format %d",
					   RelationGetRelationName(scan->tier->table), scan->data[-1]),
				errhint("This version of streamext reads formats %d to %d.", OLDEST_MARS3_FORMAT,
						MARS3_FORMAT));
}

/* Starts a scan of the TOAST relation's index. */
static void
begin_scan(RecordScan *scan, Tier *tier, RecordKind kind, Snapshot snapshot, ScanKey keys,
		   int nkeys)
{
	*scan = (RecordScan){.tier = tier, .kind = kind, .snapshot = snapshot};
	if (tier->toast != NULL)
		scan->scan = systable_beginscan_ordered(tier->toast, tier->indexes[tier->valid_index],
												snapshot, nkeys, keys);
}

/* The values of chunk_id and chunk_seq under which a record is kept. */
static RecordKey
key_of(RecordKind kind, Place place)
{
	return (RecordKey){.id = 1 + kind * IDS_PER_KIND + place.group / GROUPS_PER_ID,
					   .sequence =
						   (int32) (place.group % GROUPS_PER_ID * ITEMS_PER_GROUP + place.item)};
}

/* The checksum of a record's key, version and data. */
static pg_crc32c
checksum(RecordKey key, const char *bytes, Size size)
{
	pg_crc32c sum;

	INIT_CRC32C(sum);
	COMP_CRC32C(sum, &key, sizeof(key));
	COMP_CRC32C(sum, bytes, size);
	FIN_CRC32C(sum);
	return sum;
}
