/*
 * row_tier.c
 *	  Changes to the row tier's pages that logical decoding must not see.
 *
 * heap_delete() always writes a record that is decoded.  These functions set the
 * same fields of a row's header under a generic WAL record, which recovery replays
 * and decoding skips.
 */
#include "postgres.h"

#include "access/generic_xlog.h"
#include "access/xact.h"
#include "access/xloginsert.h"

#include "mars3/internal.h"

static Page page_to_change(GenericXLogState *record, Buffer buffer);
static void mark_moved(HeapTupleHeader header, TransactionId xid, CommandId cid);
static void clear_visibility_map(Relation table, BlockNumber block);
static HeapTupleHeader header_at(Page page, OffsetNumber offset);

/*
 * Deletes rows of one pinned page as moved, except those that are locked or have
 * been changed.  Keeps the offsets of the deleted rows in the array, and returns their
 * number.  Their TOAST values are left to the caller, whose lock must keep VACUUM out.
 */
int
row_tier_delete_moved(Relation table, Buffer buffer, OffsetNumber *offsets, int count,
					  CommandId cid)
{
	TransactionId xid = GetCurrentTransactionId();
	GenericXLogState *record;
	Page page;
	int ndeleted = 0;

	if (PageIsAllVisible(BufferGetPage(buffer)))
		clear_visibility_map(table, BufferGetBlockNumber(buffer));

	LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
	for (int i = 0; i < count; i++)
	{
		HeapTupleData tuple = row_tier_tuple_at(table, buffer, offsets[i]);

		if (HeapTupleSatisfiesUpdate(&tuple, cid, buffer) == TM_Ok)
			offsets[ndeleted++] = offsets[i];
	}
	if (ndeleted > 0)
	{
		record = GenericXLogStart(table);
		page = page_to_change(record, buffer);
		for (int i = 0; i < ndeleted; i++)
			mark_moved(header_at(page, offsets[i]), xid, cid);
		PageClearAllVisible(page);
		PageSetPrunable(page, xid);
		GenericXLogFinish(record);
	}
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	return ndeleted;
}

/*
 * Makes the new version from an update of this transaction look as if a command had
 * inserted it: it gets that command's ID, and leaves any HOT chain so that it can have
 * index entries.
 */
void
row_tier_detach_version(Relation table, ItemPointer old_tid, ItemPointer new_tid, CommandId cid)
{
	Buffer buffer = ReadBuffer(table, ItemPointerGetBlockNumber(new_tid));
	GenericXLogState *record = GenericXLogStart(table);
	HeapTupleHeader header;
	Page page;

	LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
	page = page_to_change(record, buffer);
	header = header_at(page, ItemPointerGetOffsetNumber(new_tid));
	HeapTupleHeaderSetCmin(header, cid);
	if (HeapTupleHeaderIsHeapOnly(header))
	{
		HeapTupleHeaderClearHeapOnly(header);
		HeapTupleHeaderClearHotUpdated(header_at(page, ItemPointerGetOffsetNumber(old_tid)));
	}
	GenericXLogFinish(record);
	UnlockReleaseBuffer(buffer);
}

/* The row at an offset of a pinned page. */
HeapTupleData
row_tier_tuple_at(Relation table, Buffer buffer, OffsetNumber offset)
{
	Page page = BufferGetPage(buffer);
	HeapTupleData tuple = {.t_len = ItemIdGetLength(PageGetItemId(page, offset)),
						   .t_tableOid = RelationGetRelid(table),
						   .t_data = header_at(page, offset)};

	ItemPointerSet(&tuple.t_self, BufferGetBlockNumber(buffer), offset);
	return tuple;
}

/*
 * The copy of a locked page that a record describes.  wal_consistency_checking would
 * take heap's unlogged hint bits for damage, unless the record holds the whole page.
 */
static Page
page_to_change(GenericXLogState *record, Buffer buffer)
{
	return GenericXLogRegisterBuffer(
		record, buffer, wal_consistency_checking[RM_GENERIC_ID] ? GENERIC_XLOG_FULL_IMAGE : 0);
}

/* Gives a row the header that a move to another partition leaves behind. */
static void
mark_moved(HeapTupleHeader header, TransactionId xid, CommandId cid)
{
	bool is_combo;

	HeapTupleHeaderAdjustCmax(header, &cid, &is_combo);
	header->t_infomask &= ~HEAP_XMAX_BITS;
	header->t_infomask2 |= HEAP_KEYS_UPDATED;
	HeapTupleHeaderClearHotUpdated(header);
	HeapTupleHeaderSetXmax(header, xid);
	HeapTupleHeaderSetCmax(header, cid, is_combo);
	HeapTupleHeaderSetMovedPartitions(header);
}

/* Clears a page's bits in the visibility map, whose layout does not suit a generic record. */
static void
clear_visibility_map(Relation table, BlockNumber block)
{
	Buffer map = InvalidBuffer;

	visibilitymap_pin(table, block, &map);
	visibilitymap_clear(table, block, map, VISIBILITYMAP_VALID_BITS);
	LockBuffer(map, BUFFER_LOCK_EXCLUSIVE);
	START_CRIT_SECTION();
	MarkBufferDirty(map);
	if (RelationNeedsWAL(table))
		log_newpage_buffer(map, false);
	END_CRIT_SECTION();
	UnlockReleaseBuffer(map);
}

/* The header of the row at an offset of a page. */
static HeapTupleHeader
header_at(Page page, OffsetNumber offset)
{
	return (HeapTupleHeader) PageGetItem(page, PageGetItemId(page, offset));
}
