/*
 * handler.c
 *	  Puts the access method together: heap's callbacks, with those replaced that
 *	  must know of the column tier.
 */
#include "postgres.h"

#include <math.h>

#include "access/xloginsert.h"
#include "catalog/heap.h"
#include "catalog/pg_am.h"
#include "catalog/toasting.h"
#include "commands/defrem.h"
#include "optimizer/plancat.h"
#include "storage/lmgr.h"
#include "utils/syscache.h"

#include "mars3/internal.h"
#include "mars3/queue.h"
#include "mars3/vector/vector.h"

/* Up to this size, a TOAST relation's groups are counted for every plan. */
#define SMALL_TIER_PAGES 16

/* Kept in the relation cache. */
typedef struct SizeEstimate
{
	BlockNumber toast_pages;
	double sealed_rows;
} SizeEstimate;

PG_FUNCTION_INFO_V1(mars3_handler);

static TableAmRoutine routine;

static bool needs_toast_table(Relation table);
static Oid toast_access_method(Relation table);
static void truncate_in_place(Relation table);
static void estimate_size(Relation table, int32 *widths, BlockNumber *pages, double *rows,
						  double *all_visible);
static double estimate_sealed_rows(Relation table);

/* Installs the hooks.  Without them tables work, but take no options and do not seal themselves. */
void
mars3_init(void)
{
	seal_queue_init();
	mars3_utility_init();
	mars3_planner_init();
	vector_settings_define();
	vector_planner_init();
	mars3_toast_access_init();
	mars3_assignments_init();
}

/* The access method's handler. */
Datum
mars3_handler(PG_FUNCTION_ARGS)
{
	if (routine.type != T_TableAmRoutine)
	{
		routine = *ROW_TIER;
		routine.relation_needs_toast_table = needs_toast_table;
		routine.relation_toast_am = toast_access_method;
		routine.relation_nontransactional_truncate = truncate_in_place;
		routine.relation_estimate_size = estimate_size;
		routine.scan_set_tidrange = NULL;
		routine.scan_getnextslot_tidrange = NULL;
		mars3_disable_bitmap_scans(&routine);
		mars3_add_scan_callbacks(&routine);
		mars3_add_fetch_callbacks(&routine);
		mars3_add_change_callbacks(&routine);
		mars3_add_load_callbacks(&routine);
		mars3_add_index_callbacks(&routine);
		mars3_add_analyze_callbacks(&routine);
		mars3_add_vacuum_callbacks(&routine);
		mars3_add_rewrite_callbacks(&routine);
	}
	PG_RETURN_POINTER(&routine);
}

/* Whether a relation is stored by this access method. */
bool
is_mars3(Relation table)
{
	return table->rd_tableam == &routine;
}

/* Whether a relation names this access method, which from 17 a partitioned table can. */
bool
is_mars3_oid(Oid relid)
{
	Oid method = mars3_access_method_of(relid);

	return OidIsValid(method) && method == get_am_oid(MARS3_NAME, true);
}

/* A relation's access method; InvalidOid if it has none or does not exist. */
Oid
mars3_access_method_of(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	Oid method;

	if (!HeapTupleIsValid(tuple))
		return InvalidOid;
	method = ((Form_pg_class) GETSTRUCT(tuple))->relam;
	ReleaseSysCache(tuple);
	return method;
}

/*
 * Creates a table's TOAST relation if it has none, which locks it in ACCESS EXCLUSIVE
 * mode.  A table lacks one if it has been given the files of a heap that needed none.
 */
void
mars3_ensure_toast(Relation table)
{
	if (!OidIsValid(table->rd_rel->reltoastrelid))
		NewRelationCreateToastTable(RelationGetRelid(table), (Datum) 0);
}

/* Gives an empty row tier one page.  ANALYZE would take the table for empty otherwise. */
void
mars3_ensure_first_page(Relation table)
{
	Buffer buffer;

	if (RelationGetNumberOfBlocks(table) > 0)
		return;
	LockRelationForExtension(table, ExclusiveLock);
	buffer = ReadBufferExtended(table, MAIN_FORKNUM, P_NEW, RBM_ZERO_AND_LOCK, NULL);
	UnlockRelationForExtension(table, ExclusiveLock);

	START_CRIT_SECTION();
	PageInit(BufferGetPage(buffer), BufferGetPageSize(buffer), 0);
	MarkBufferDirty(buffer);
	if (RelationNeedsWAL(table))
		log_newpage_buffer(buffer, true);
	END_CRIT_SECTION();
	UnlockReleaseBuffer(buffer);
}

/* relation_needs_toast_table */
static bool
needs_toast_table(Relation table)
{
	return true;
}

/* relation_toast_am */
static Oid
toast_access_method(Relation table)
{
	return HEAP_TABLE_AM_OID;
}

/* relation_nontransactional_truncate.  The groups must be gone before the indexes are rebuilt. */
static void
truncate_in_place(Relation table)
{
	ROW_TIER->relation_nontransactional_truncate(table);
	if (OidIsValid(table->rd_rel->reltoastrelid))
	{
		Relation toast = table_open(table->rd_rel->reltoastrelid, AccessExclusiveLock);

		heap_truncate_one_rel(toast);
		table_close(toast, NoLock);
	}
}

/* relation_estimate_size.  Sealed rows count for the pages that they would take in a heap. */
static void
estimate_size(Relation table, int32 *widths, BlockNumber *pages, double *rows, double *all_visible)
{
	double sealed = estimate_sealed_rows(table);
	double row_bytes = MAXALIGN(SizeofHeapTupleHeader) + sizeof(ItemIdData) +
					   (double) get_rel_data_width(table, widths);
	double row_pages = RelationGetNumberOfBlocks(table);

	if (sealed == 0)
	{
		ROW_TIER->relation_estimate_size(table, widths, pages, rows, all_visible);
		return;
	}
	*pages = (BlockNumber) Min(row_pages + sealed * row_bytes / BLCKSZ, MaxBlockNumber);
	*rows = rint(sealed + (row_pages - 0.5) * BLCKSZ / row_bytes * (row_pages > 1));
	*all_visible = 0;
}

/* The live rows in groups, counted again after a vacuum or when the tier has grown by a tenth. */
static double
estimate_sealed_rows(Relation table)
{
	SizeEstimate *known;
	SizeEstimate fresh;
	TierTotals totals;
	Relation toast;

	if (!OidIsValid(table->rd_rel->reltoastrelid))
		return 0;
	toast = table_open(table->rd_rel->reltoastrelid, AccessShareLock);
	fresh.toast_pages = RelationGetNumberOfBlocks(toast);
	table_close(toast, AccessShareLock);
	if (fresh.toast_pages == 0)
		return 0;
	known = table->rd_amcache;
	if (known != NULL && fresh.toast_pages > SMALL_TIER_PAGES &&
		fresh.toast_pages >= known->toast_pages &&
		fresh.toast_pages - known->toast_pages <= known->toast_pages / 10)
		return known->sealed_rows;

	totals = tier_totals(table, SnapshotSelf);
	fresh.sealed_rows = (double) Max(0, totals.rows - totals.deleted);
	if (table->rd_amcache == NULL)
		table->rd_amcache = MemoryContextAlloc(CacheMemoryContext, sizeof(SizeEstimate));
	*(SizeEstimate *) table->rd_amcache = fresh;
	return fresh.sealed_rows;
}
