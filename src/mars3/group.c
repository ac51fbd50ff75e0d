/*
 * group.c
 *	  Reads groups, and makes rows of them.
 *
 * A group exists for whoever sees its directory record.  Its body, which is the
 * offsets at which the columns' frames end and then the frames, is cut into
 * pieces that are written and deleted along with that record.
 */
#include "postgres.h"

#include "access/xact.h"

#include "mars3/tier.h"

static bool load_columns(Tier *tier, SealedGroup *group, const bool *wanted, int nwanted);
static bool load_column(Tier *tier, SealedGroup *group, int index);
static void check_type(const Tier *tier, const SealedGroup *group, TupleDesc desc, int index);
static bool read_body(Tier *tier, const SealedGroup *group, uint32 start, uint32 end, char *out);

/* Describes the group whose directory record a scan is at. */
void
sealed_group_from_record(SealedGroup *group, const RecordScan *scan)
{
	*group = (SealedGroup){
		.number = scan->place.group, .tid = scan->tid, .made = scan->made, .gone = scan->gone};
	if (!directory_decode(scan->data, scan->size, &group->header))
		tier_report_damage(scan->tier, group->number, "Its directory record is malformed.");
}

/* Describes a group, if the snapshot sees it. */
bool
sealed_group_find(Tier *tier, GroupNumber number, Snapshot snapshot, SealedGroup *group)
{
	RecordScan scan;
	bool found;

	if (number == 0 || number > LAST_GROUP)
		return false;
	tier_scan_group(&scan, tier, RECORD_DIRECTORY, number, snapshot);
	found = tier_next(&scan);
	if (found)
		sealed_group_from_record(group, &scan);
	tier_end_scan(&scan);
	return found;
}

/*
 * Decodes the wanted columns, or all if that is NULL, of a group that was found
 * under this snapshot.  Returns false if the group has been vacuumed meanwhile,
 * which an MVCC snapshot prevents.  Columns that are loaded already stay.
 */
bool
sealed_group_load(Tier *tier, SealedGroup *group, const bool *wanted, int nwanted,
				  Snapshot snapshot)
{
	SealedGroup present;

	if (load_columns(tier, group, wanted, nwanted))
		return true;
	if (IsMVCCSnapshot(snapshot) || sealed_group_find(tier, group->number, SnapshotSelf, &present))
		tier_report_damage(tier, group->number, "A part of it is missing.");
	return false;
}

/*
 * One column of a group that an MVCC snapshot sees, which is decoded unless it has been.  If it has
 * decimals, it may still need column_make_numerics().
 */
ColumnValues *
sealed_group_column(Tier *tier, SealedGroup *group, TupleDesc desc, int index)
{
	if (!load_column(tier, group, index))
		tier_report_damage(tier, group->number, "A part of it is missing.");
	check_type(tier, group, desc, index);
	return &group->columns[index];
}

/* A checked copy of the directory record of a group that this MVCC snapshot sees. */
char *
sealed_group_directory(Tier *tier, const SealedGroup *group, Snapshot snapshot)
{
	SealedGroup found;
	RecordScan scan;
	char *copy;

	tier_scan_group(&scan, tier, RECORD_DIRECTORY, group->number, snapshot);
	if (!tier_next(&scan))
		tier_report_damage(tier, group->number, "A part of it is missing.");
	sealed_group_from_record(&found, &scan);
	copy = memcpy(palloc(scan.size), scan.data, scan.size);
	tier_end_scan(&scan);
	return copy;
}

/* Raises an error unless the loaded columns can be read as those of this descriptor. */
void
sealed_group_check_types(const Tier *tier, const SealedGroup *group, TupleDesc desc)
{
	for (int i = 0; i < Min(desc->natts, group->header.ncolumns); i++)
		check_type(tier, group, desc, i);
}

/* Who deleted each row, as far as the snapshot sees; NULL if it sees no tombstone. */
Stamp *
sealed_group_tombstones(Tier *tier, const SealedGroup *group, Snapshot snapshot)
{
	Stamp *stamps = NULL;
	RecordScan scan;

	tier_scan_group(&scan, tier, RECORD_TOMBSTONE, group->number, snapshot);
	while (tier_next(&scan))
	{
		if (scan.place.group != group->number || scan.place.item >= group->header.nrows)
			tier_report_damage(tier, group->number, "A tombstone is for no row of it.");
		if (stamps == NULL)
			stamps = palloc0(group->header.nrows * sizeof(Stamp));
		stamps[scan.place.item] = scan.made;
	}
	tier_end_scan(&scan);
	return stamps;
}

/*
 * Makes a slot point to a row of a loaded group, until the next call for that group.  Columns that
 * are not loaded are NULL.
 */
void
sealed_row_values(const SealedGroup *group, int row, TupleTableSlot *slot)
{
	TupleDesc desc = slot->tts_tupleDescriptor;

	ExecClearTuple(slot);
	for (int i = 0; i < desc->natts; i++)
	{
		if (i >= group->header.ncolumns)
			slot->tts_values[i] = getmissingattr(desc, i + 1, &slot->tts_isnull[i]);
		else if (group->columns[i].nulls == NULL || TupleDescAttr(desc, i)->attisdropped)
			slot->tts_isnull[i] = true;
		else
		{
			slot->tts_values[i] = column_value(&group->columns[i], row);
			slot->tts_isnull[i] = group->columns[i].nulls[row];
		}
	}
	ExecStoreVirtualTuple(slot);
	slot->tts_tid = tid_of_place((Place){.group = group->number, .item = row});
}

/* Copies a row into one of the table's slots, as a heap tuple with its system columns. */
void
sealed_row_store(const Tier *tier, const SealedGroup *group, int row, Stamp gone,
				 TupleTableSlot *slot)
{
	HeapTuple tuple;
	HeapTupleHeader header;

	sealed_row_values(group, row, slot);
	tuple = ExecFetchSlotHeapTuple(slot, true, NULL);
	header = tuple->t_data;
	tuple->t_self = header->t_ctid = slot->tts_tid;
	tuple->t_tableOid = slot->tts_tableOid = RelationGetRelid(tier->table);
	header->t_infomask &= ~HEAP_XACT_MASK;
	HeapTupleHeaderSetXmin(header, group->made.xid);
	HeapTupleHeaderSetCmin(header, group->made.cid);
	HeapTupleHeaderSetXmax(header, gone.xid);

	if (!TransactionIdIsValid(gone.xid))
		header->t_infomask |= HEAP_XMAX_INVALID;
	else if (TransactionIdIsCurrentTransactionId(gone.xid))
	{
		bool is_combo;

		HeapTupleHeaderAdjustCmax(header, &gone.cid, &is_combo);
		HeapTupleHeaderSetCmax(header, gone.cid, is_combo);
	}
}

/* Adds up the groups and tombstones that a snapshot sees. */
TierTotals
tier_totals(Relation table, Snapshot snapshot)
{
	TierTotals totals = {0};
	RecordScan scan;
	SealedGroup group;
	Tier tier;

	tier_open(&tier, table, AccessShareLock);
	tier_scan_all(&scan, &tier, RECORD_DIRECTORY, snapshot);
	while (tier_next(&scan))
	{
		sealed_group_from_record(&group, &scan);
		totals.groups++;
		totals.rows += group.header.nrows;
		totals.heap_bytes += group.header.heap_bytes;
		totals.stored_bytes += group.header.body_bytes + scan.size;
	}
	tier_end_scan(&scan);

	tier_scan_all(&scan, &tier, RECORD_TOMBSTONE, snapshot);
	while (tier_next(&scan))
		totals.deleted++;
	tier_end_scan(&scan);
	tier_close(&tier);
	return totals;
}

/* Reads and decodes a group's wanted columns; returns false if a piece is missing. */
static bool
load_columns(Tier *tier, SealedGroup *group, const bool *wanted, int nwanted)
{
	if (group->columns == NULL)
		group->columns = palloc0(group->header.ncolumns * sizeof(ColumnValues));
	for (int i = 0; i < group->header.ncolumns; i++)
	{
		bool is_wanted = wanted == NULL || (i < nwanted && wanted[i]);

		if (is_wanted && !load_column(tier, group, i))
			return false;
	}
	return true;
}

/* Reads and decodes one column, unless it is loaded; returns false if a piece is missing. */
static bool
load_column(Tier *tier, SealedGroup *group, int index)
{
	uint32 ends_size = group->header.ncolumns * sizeof(uint32);
	uint32 start;
	uint32 end;
	char *frame;

	if (group->columns == NULL)
		group->columns = palloc0(group->header.ncolumns * sizeof(ColumnValues));
	if (group->columns[index].nulls != NULL)
		return true;
	if (group->frame_ends == NULL)
	{
		uint32 *ends = palloc(ends_size);

		if (!read_body(tier, group, 0, ends_size, (char *) ends))
			return false;
		if (!frame_ends_are_valid(&group->header, ends))
			tier_report_damage(tier, group->number, "The offsets of its columns are wrong.");
		group->frame_ends = ends;
	}

	start = index > 0 ? group->frame_ends[index - 1] : ends_size;
	end = group->frame_ends[index];
	frame = palloc(end - start);
	if (!read_body(tier, group, start, end, frame))
		return false;
	if (!frame_decode_to_decimals(frame, end - start, group->header.nrows, &group->columns[index]))
		tier_report_damage(tier, group->number, "A column is malformed.");
	pfree(frame);
	return true;
}

/* Raises an error if a column is loaded and cannot be read as that of this descriptor. */
static void
check_type(const Tier *tier, const SealedGroup *group, TupleDesc desc, int index)
{
	const ColumnValues *column = &group->columns[index];
	Form_pg_attribute attr = TupleDescAttr(desc, index);

	if (column->nulls != NULL && !attr->attisdropped &&
		(column->width != attr->attlen || column->by_value != attr->attbyval))
		tier_report_damage(tier, group->number, "A column has the wrong type.");
}

/* Copies out a range of a group's body; returns false if a piece is missing. */
static bool
read_body(Tier *tier, const SealedGroup *group, uint32 start, uint32 end, char *out)
{
	RecordScan scan;

	tier_scan_items(&scan, tier, RECORD_PIECE,
					(Place){.group = group->number, .item = (int) start / RECORD_BYTES},
					(int) (end - 1) / RECORD_BYTES, SnapshotAny);
	while (start < end && tier_next(&scan) && scan.place.group == group->number &&
		   scan.place.item == (int) start / RECORD_BYTES)
	{
		int offset = (int) start % RECORD_BYTES;
		int size = Min((int) (end - start), RECORD_BYTES - offset);

		if (scan.size < offset + size)
			break;
		memcpy(out, scan.data + offset, size);
		out += size;
		start += size;
	}
	tier_end_scan(&scan);
	return start == end;
}
