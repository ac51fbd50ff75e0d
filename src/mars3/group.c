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
 * which an MVCC snapshot prevents.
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

/* Raises an error unless the loaded columns can be read as those of this descriptor. */
void
sealed_group_check_types(const Tier *tier, const SealedGroup *group, TupleDesc desc)
{
	for (int i = 0; i < Min(desc->natts, group->header.ncolumns); i++)
	{
		const ColumnValues *column = &group->columns[i];
		Form_pg_attribute attr = TupleDescAttr(desc, i);

		if (column->values != NULL && !attr->attisdropped &&
			(column->width != attr->attlen || column->by_value != attr->attbyval))
			tier_report_damage(tier, group->number, "A column has the wrong type.");
	}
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

/* Makes a slot point to a row of a loaded group.  Columns that are not loaded are NULL. */
void
sealed_row_values(const SealedGroup *group, int row, TupleTableSlot *slot)
{
	TupleDesc desc = slot->tts_tupleDescriptor;

	ExecClearTuple(slot);
	for (int i = 0; i < desc->natts; i++)
	{
		if (i >= group->header.ncolumns)
			slot->tts_values[i] = getmissingattr(desc, i + 1, &slot->tts_isnull[i]);
		else if (group->columns[i].values == NULL || TupleDescAttr(desc, i)->attisdropped)
			slot->tts_isnull[i] = true;
		else
		{
			slot->tts_values[i] = group->columns[i].values[row];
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
	int ncolumns = group->header.ncolumns;
	uint32 ends_size = ncolumns * sizeof(uint32);
	uint32 *ends = NULL;

	group->columns = palloc0(ncolumns * sizeof(ColumnValues));
	for (int i = 0; i < ncolumns; i++)
	{
		uint32 start;
		char *frame;

		if (wanted != NULL && (i >= nwanted || !wanted[i]))
			continue;
		if (ends == NULL)
		{
			ends = palloc(ends_size);
			if (!read_body(tier, group, 0, ends_size, (char *) ends))
				return false;
			if (!frame_ends_are_valid(&group->header, ends))
				tier_report_damage(tier, group->number, "The offsets of its columns are wrong.");
		}

		start = i > 0 ? ends[i - 1] : ends_size;
		frame = palloc(ends[i] - start);
		if (!read_body(tier, group, start, ends[i], frame))
			return false;
		if (!frame_decode(frame, ends[i] - start, group->header.nrows, &group->columns[i]))
			tier_report_damage(tier, group->number, "A column is malformed.");
		pfree(frame);
	}
	return true;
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
