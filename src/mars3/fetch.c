/*
 * fetch.c
 *	  Reads single rows by their TIDs.
 *
 * A sealed row can only be had by decoding its group, so each process keeps the
 * groups that it used last.  They never change; whether a row is visible is asked
 * anew each time.
 */
#include "postgres.h"

#include "access/relscan.h"
#include "access/xact.h"
#include "lib/ilist.h"
#include "storage/predicate.h"
#include "storage/procarray.h"
#include "utils/memutils.h"

#include "mars3/internal.h"

#define CACHE_BYTES ((Size) 32 * 1024 * 1024)
#define CACHE_GROUPS 256

typedef struct CachedGroup
{
	dlist_node link;
	MemoryContext context;
	Size bytes;
	GroupNumber number;
	uint64 identity;
	ColumnValues *columns;
} CachedGroup;

typedef struct IndexFetch
{
	IndexFetchTableData base;
	IndexFetchTableData *rows; /* of the row tier */
	MemoryContext context;
	ResourceOwner owner;
	Tier tier; /* opened for the first sealed row */
} IndexFetch;

static dlist_head cache = DLIST_STATIC_INIT(cache); /* the last used first */
static Size cache_bytes = 0;
static int cache_groups = 0;

static IndexFetchTableData *begin_index_fetch(Relation table);
static void reset_index_fetch(IndexFetchTableData *base);
static void end_index_fetch(IndexFetchTableData *base);
static bool fetch_for_index(IndexFetchTableData *base, ItemPointer tid, Snapshot snapshot,
							TupleTableSlot *slot, bool *call_again, bool *all_dead);
static Tier *tier_of_fetch(IndexFetch *fetch);
static bool fetch_version(Relation table, ItemPointer tid, Snapshot snapshot, TupleTableSlot *slot);
static bool is_valid_tid(TableScanDesc base, ItemPointer tid);
static void find_latest_tid(TableScanDesc base, ItemPointer tid);
static bool satisfies_snapshot(Relation table, TupleTableSlot *slot, Snapshot snapshot);
static bool load_through_cache(Tier *tier, SealedGroup *group, Snapshot snapshot);
static void add_to_cache(CachedGroup *cached);

/* Sets the access method's callbacks for fetching rows by TID. */
void
mars3_add_fetch_callbacks(TableAmRoutine *routine)
{
	routine->index_fetch_begin = begin_index_fetch;
	routine->index_fetch_reset = reset_index_fetch;
	routine->index_fetch_end = end_index_fetch;
	routine->index_fetch_tuple = fetch_for_index;
	routine->tuple_fetch_row_version = fetch_version;
	routine->tuple_tid_valid = is_valid_tid;
	routine->tuple_get_latest_tid = find_latest_tid;
	routine->tuple_satisfies_snapshot = satisfies_snapshot;
}

/*
 * Whether an index scan, which this uses up, yields just one visible row, and that is a sealed row
 * of a mars3 table.  If so, returns its TID.  No group is decoded.
 */
bool
mars3_find_sole_sealed(IndexScanDesc scan, TupleTableSlot *scratch, ItemPointer found)
{
	int count = 0;
	ItemPointer tid;

	if (!is_mars3(scan->heapRelation))
		return false;
	PredicateLockRelation(scan->heapRelation, scan->xs_snapshot);
	while (count < 2 && (tid = index_getnext_tid(scan, ForwardScanDirection)) != NULL)
	{
		SealedGroup group;
		Stamp gone;

		CHECK_FOR_INTERRUPTS();
		if (!tid_is_sealed(tid))
		{
			if (index_fetch_heap(scan, scratch))
				return false;
		}
		else if (sealed_row_find(tier_of_fetch((IndexFetch *) scan->xs_heapfetch),
								 place_of_tid(tid), scan->xs_snapshot, &group, &gone))
		{
			*found = *tid;
			count++;
		}
	}
	return count == 1;
}

/* index_fetch_begin */
static IndexFetchTableData *
begin_index_fetch(Relation table)
{
	IndexFetch *fetch = palloc0(sizeof(IndexFetch));

	fetch->base.rel = table;
	fetch->rows = ROW_TIER->index_fetch_begin(table);
	fetch->context = CurrentMemoryContext;
	fetch->owner = CurrentResourceOwner;
	return &fetch->base;
}

/* index_fetch_reset */
static void
reset_index_fetch(IndexFetchTableData *base)
{
	ROW_TIER->index_fetch_reset(((IndexFetch *) base)->rows);
}

/* index_fetch_end */
static void
end_index_fetch(IndexFetchTableData *base)
{
	IndexFetch *fetch = (IndexFetch *) base;

	ROW_TIER->index_fetch_end(fetch->rows);
	tier_close(&fetch->tier);
	pfree(fetch);
}

/* index_fetch_tuple.  No sealed row is called dead: only VACUUM removes its entries. */
static bool
fetch_for_index(IndexFetchTableData *base, ItemPointer tid, Snapshot snapshot, TupleTableSlot *slot,
				bool *call_again, bool *all_dead)
{
	IndexFetch *fetch = (IndexFetch *) base;

	/* A predicate lock on the row would stay behind when the row is moved. */
	PredicateLockRelation(base->rel, snapshot);
	if (!tid_is_sealed(tid))
		return ROW_TIER->index_fetch_tuple(fetch->rows, tid, snapshot, slot, call_again, all_dead);

	*call_again = false;
	if (all_dead != NULL)
		*all_dead = false;
	return sealed_row_fetch(tier_of_fetch(fetch), place_of_tid(tid), snapshot, slot);
}

/* The column tier of an index fetch's table, which is opened when it is first needed. */
static Tier *
tier_of_fetch(IndexFetch *fetch)
{
	if (fetch->tier.table == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(fetch->context);
		ResourceOwner owner = CurrentResourceOwner;

		CurrentResourceOwner = fetch->owner;
		tier_open(&fetch->tier, fetch->base.rel, AccessShareLock);
		CurrentResourceOwner = owner;
		MemoryContextSwitchTo(previous);
	}
	return &fetch->tier;
}

/* tuple_fetch_row_version */
static bool
fetch_version(Relation table, ItemPointer tid, Snapshot snapshot, TupleTableSlot *slot)
{
	Tier tier;
	bool found;

	PredicateLockRelation(table, snapshot);
	if (!tid_is_sealed(tid))
		return ROW_TIER->tuple_fetch_row_version(table, tid, snapshot, slot);
	tier_open(&tier, table, AccessShareLock);
	found = sealed_row_fetch(&tier, place_of_tid(tid), snapshot, slot);
	tier_close(&tier);
	return found;
}

/* tuple_tid_valid */
static bool
is_valid_tid(TableScanDesc base, ItemPointer tid)
{
	if (tid_is_sealed(tid))
		return place_of_tid(tid).group != 0 && place_of_tid(tid).group <= LAST_GROUP;
	return ROW_TIER->tuple_tid_valid(((Mars3Scan *) base)->rows, tid);
}

/* tuple_get_latest_tid */
static void
find_latest_tid(TableScanDesc base, ItemPointer tid)
{
	Mars3Scan *scan = (Mars3Scan *) base;

	if (tid_is_sealed(tid))
	{
		Place place = place_of_tid(tid);
		RecordScan records;

		tier_scan_items(&records, &scan->tier, RECORD_TOMBSTONE, place, place.item,
						base->rs_snapshot);
		if (tier_next(&records))
		{
			ItemPointerData successor = tombstone_successor(&records);

			if (ROW_TIER->tuple_tid_valid(scan->rows, &successor))
				*tid = successor;
		}
		tier_end_scan(&records);
	}
	if (!tid_is_sealed(tid))
		heap_get_latest_tid(scan->rows, tid);
}

/* tuple_satisfies_snapshot */
static bool
satisfies_snapshot(Relation table, TupleTableSlot *slot, Snapshot snapshot)
{
	Tier tier;
	SealedGroup group;
	Stamp gone;
	bool visible;

	if (!tid_is_sealed(&slot->tts_tid))
		return ROW_TIER->tuple_satisfies_snapshot(table, slot, snapshot);
	tier_open(&tier, table, AccessShareLock);
	visible = sealed_row_find(&tier, place_of_tid(&slot->tts_tid), snapshot, &group, &gone);
	tier_close(&tier);
	return visible;
}

/* Copies a sealed row into one of the table's slots, if the snapshot sees it. */
bool
sealed_row_fetch(Tier *tier, Place place, Snapshot snapshot, TupleTableSlot *slot)
{
	SealedGroup group;
	Stamp gone;

	if (!sealed_row_find(tier, place, snapshot, &group, &gone) ||
		!load_through_cache(tier, &group, snapshot))
		return false;
	sealed_group_check_types(tier, &group, slot->tts_tupleDescriptor);
	sealed_row_store(tier, &group, place.item, gone, slot);
	return true;
}

/*
 * Whether a snapshot of any kind sees a sealed row.  If so, describes its group
 * and who is deleting it.  The tombstone is read first, since a merge that commits
 * meanwhile deletes both.
 */
bool
sealed_row_find(Tier *tier, Place place, Snapshot snapshot, SealedGroup *group, Stamp *gone)
{
	bool is_dirty = snapshot->snapshot_type == SNAPSHOT_DIRTY;
	bool is_deleted;
	RecordScan scan;

	if (place.group == 0 || place.group > LAST_GROUP)
		return false;
	tier_scan_items(&scan, tier, RECORD_TOMBSTONE, place, place.item, snapshot);
	is_deleted = tier_next(&scan);
	*gone = is_deleted ? scan.made : (Stamp){.xid = InvalidTransactionId, .cid = FirstCommandId};
	tier_end_scan(&scan);

	if (is_deleted && snapshot->snapshot_type != SNAPSHOT_ANY &&
		!(is_dirty && TransactionIdIsValid(snapshot->xmin)))
		return false;
	if (!sealed_group_find(tier, place.group, snapshot, group) || place.item >= group->header.nrows)
		return false;
	if (!is_deleted)
		*gone = group->gone;
	else if (is_dirty)
		snapshot->xmax = gone->xid;
	return true;
}

/* What a tombstone says of the row's next version, in the manner of t_ctid. */
ItemPointerData
tombstone_successor(const RecordScan *scan)
{
	ItemPointerData tid;

	if (scan->size != sizeof(tid))
		tier_report_damage(scan->tier, scan->place.group, "A tombstone is malformed.");
	memcpy(&tid, scan->data, sizeof(tid));
	return tid;
}

/* Gives a group all its columns, until the next call; returns as sealed_group_load() does. */
static bool
load_through_cache(Tier *tier, SealedGroup *group, Snapshot snapshot)
{
	MemoryContext context;
	MemoryContext previous;
	CachedGroup *cached;
	dlist_iter iterator;
	bool loaded;

	dlist_foreach(iterator, &cache)
	{
		cached = dlist_container(CachedGroup, link, iterator.cur);
		if (cached->identity == group->header.identity && cached->number == group->number)
		{
			dlist_move_head(&cache, &cached->link);
			group->columns = cached->columns;
			return true;
		}
	}

	context = AllocSetContextCreate(CurrentMemoryContext, "mars3 cached group",
									ALLOCSET_START_SMALL_SIZES);
	previous = MemoryContextSwitchTo(context);
	cached = palloc(sizeof(CachedGroup));
	loaded = sealed_group_load(tier, group, NULL, 0, snapshot);
	MemoryContextSwitchTo(previous);
	if (!loaded)
	{
		MemoryContextDelete(context);
		return false;
	}

	*cached = (CachedGroup){.context = context,
							.bytes = MemoryContextMemAllocated(context, true),
							.number = group->number,
							.identity = group->header.identity,
							.columns = group->columns};
	add_to_cache(cached);
	return true;
}

/* Adds a group to the cache, evicting the least recently used ones. */
static void
add_to_cache(CachedGroup *cached)
{
	while (!dlist_is_empty(&cache) &&
		   (cache_bytes + cached->bytes > CACHE_BYTES || cache_groups >= CACHE_GROUPS))
	{
		CachedGroup *oldest = dlist_tail_element(CachedGroup, link, &cache);

		dlist_delete(&oldest->link);
		cache_bytes -= oldest->bytes;
		cache_groups--;
		MemoryContextDelete(oldest->context);
	}
	MemoryContextSetParent(cached->context, TopMemoryContext);
	dlist_push_head(&cache, &cached->link);
	cache_bytes += cached->bytes;
	cache_groups++;
}
