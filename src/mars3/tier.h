/*
 * tier.h
 *	  The column tier: records in a table's TOAST relation, and the groups that
 *	  they make up.
 */
#ifndef STREAMEXT_MARS3_TIER_H
#define STREAMEXT_MARS3_TIER_H

#include "access/genam.h"
#include "access/heaptoast.h"
#include "executor/tuptable.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/sortsupport.h"

#include "mars3/compat.h"
#include "mars3/format.h"

/*
 * The TID of a sealed row has the top bit of its block set.  The other bits of
 * the block, and the offset, hold the group's number and the row's position.
 */
#define SEALED_BLOCK ((BlockNumber) 1 << 31)
#define ROWS_PER_BLOCK Min(256, MaxHeapTuplesPerPage)
#define BLOCKS_PER_GROUP ((MAX_GROUP_ROWS + ROWS_PER_BLOCK - 1) / ROWS_PER_BLOCK)
#define LAST_GROUP (SEALED_BLOCK / BLOCKS_PER_GROUP - 2)

/* What a record has room for, after its checksum and version. */
#define RECORD_BYTES ((int) TOAST_MAX_CHUNK_SIZE - 5)

typedef uint32 GroupNumber; /* from 1; never used twice in one file */

typedef struct Place
{
	GroupNumber group;
	int item; /* a row, or a piece of the body */
} Place;

typedef enum RecordKind
{
	RECORD_TICKET, /* the last says which group numbers are used up */
	RECORD_DIRECTORY,
	RECORD_PIECE,
	RECORD_TOMBSTONE, /* of a row; holds the TID of the row's next version */
	RECORD_LOCK		  /* on a row; holds the mode, and counts while its writer runs */
} RecordKind;

/* Who wrote or deleted something.  The command is known only in that transaction. */
typedef struct Stamp
{
	TransactionId xid;
	CommandId cid;
} Stamp;

typedef struct Tier
{
	Relation table;
	Relation toast; /* NULL while the table has none, and so no groups */
	LOCKMODE lockmode;
	Relation *indexes;
	int nindexes;
	int valid_index;
} Tier;

/* A scan of records, with the current one.  It leaves out what aborted transactions did. */
typedef struct RecordScan
{
	Place place;
	const char *data;
	int size;
	ItemPointerData tid;
	Stamp made;
	Stamp gone; /* if the snapshot is no MVCC snapshot */

	Tier *tier;
	RecordKind kind;
	Snapshot snapshot;
	SysScanDesc scan;
} RecordScan;

typedef struct SealedGroup
{
	GroupNumber number;
	GroupHeader header;
	ItemPointerData tid; /* of the directory record */
	Stamp made;
	Stamp gone;
	ColumnValues *columns; /* once loaded; those that were not asked for have no values */
	uint32 *frame_ends;	   /* once a column is loaded */
} SealedGroup;

/* How a column's bounds are ordered. */
typedef struct BoundOrder
{
	Oid type; /* that the operator class takes; InvalidOid if the column gets no bounds */
	Oid family;
	int16 width;
	bool by_value;
} BoundOrder;

/* Room for a bound that is passed by reference. */
typedef union BoundSpace
{
	char bytes[VARHDRSZ + MAX_BOUND_BYTES];
	double alignment;
} BoundSpace;

typedef struct TierTotals
{
	int64 groups;
	int64 rows; /* deleted ones too */
	int64 deleted;
	int64 heap_bytes;
	int64 stored_bytes;
} TierTotals;

/* record.c */
extern void tier_open(Tier *tier, Relation table, LOCKMODE lockmode);
extern void tier_close(Tier *tier);
extern ItemPointerData tier_insert(Tier *tier, RecordKind kind, Place place, const void *data,
								   int size, CommandId cid, int options);
extern void tier_scan_items(RecordScan *scan, Tier *tier, RecordKind kind, Place first, int last,
							Snapshot snapshot);
extern void tier_scan_group(RecordScan *scan, Tier *tier, RecordKind kind, GroupNumber group,
							Snapshot snapshot);
extern GroupNumber tier_first_group_with(Tier *tier, RecordKind kind, GroupNumber first,
										 Snapshot snapshot);
extern void tier_scan_all(RecordScan *scan, Tier *tier, RecordKind kind, Snapshot snapshot);
extern bool tier_next(RecordScan *scan);
extern void tier_end_scan(RecordScan *scan);
extern GroupNumber tier_last_number(Tier *tier, ItemPointer ticket);
extern GroupNumber tier_new_number(Tier *tier);
extern void tier_lock_group(Tier *tier, GroupNumber group);
extern void tier_unlock_group(Tier *tier, GroupNumber group);
MARS3_NORETURN extern void tier_report_damage(const Tier *tier, GroupNumber group,
											  const char *detail);

/* group.c */
extern void sealed_group_from_record(SealedGroup *group, const RecordScan *scan);
extern bool sealed_group_find(Tier *tier, GroupNumber number, Snapshot snapshot,
							  SealedGroup *group);
extern bool sealed_group_load(Tier *tier, SealedGroup *group, const bool *wanted, int nwanted,
							  Snapshot snapshot);
extern ColumnValues *sealed_group_column(Tier *tier, SealedGroup *group, TupleDesc desc, int index);
extern char *sealed_group_directory(Tier *tier, const SealedGroup *group, Snapshot snapshot);
extern void sealed_group_check_types(const Tier *tier, const SealedGroup *group, TupleDesc desc);
extern Stamp *sealed_group_tombstones(Tier *tier, const SealedGroup *group, Snapshot snapshot);
extern void sealed_row_values(const SealedGroup *group, int row, TupleTableSlot *slot);
extern void sealed_row_store(const Tier *tier, const SealedGroup *group, int row, Stamp gone,
							 TupleTableSlot *slot);
extern TierTotals tier_totals(Relation table, Snapshot snapshot);

/* summary.c */
extern BoundOrder bound_order_of(Oid type);
extern void bound_order_prepare(const BoundOrder *order, SortSupport sort);
extern void summary_append(StringInfo out, AttrNumber attnum, const BoundOrder *order,
						   SortSupport sort, const ColumnValues *column, int nrows);
extern bool summary_bounds(const Summary *summary, const BoundOrder *order, Datum bounds[2],
						   BoundSpace space[2]);

/* Whether a TID is that of a sealed row. */
static inline bool
tid_is_sealed(const ItemPointerData *tid)
{
	return (ItemPointerGetBlockNumberNoCheck(tid) & SEALED_BLOCK) != 0;
}

/* The TID of a sealed row. */
static inline ItemPointerData
tid_of_place(Place place)
{
	ItemPointerData tid;

	ItemPointerSet(&tid,
				   SEALED_BLOCK + place.group * BLOCKS_PER_GROUP + place.item / ROWS_PER_BLOCK,
				   place.item % ROWS_PER_BLOCK + FirstOffsetNumber);
	return tid;
}

/* Where a sealed TID points; to group 0 if it cannot be a row's. */
static inline Place
place_of_tid(const ItemPointerData *tid)
{
	BlockNumber block = ItemPointerGetBlockNumberNoCheck(tid) - SEALED_BLOCK;
	int offset = ItemPointerGetOffsetNumberNoCheck(tid) - FirstOffsetNumber;

	if (offset < 0 || offset >= ROWS_PER_BLOCK)
		return (Place){.group = 0, .item = 0};
	return (Place){.group = block / BLOCKS_PER_GROUP,
				   .item = (int) (block % BLOCKS_PER_GROUP) * ROWS_PER_BLOCK + offset};
}

#endif
