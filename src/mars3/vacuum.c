/*
 * vacuum.c
 *	  Adds to heap's VACUUM of the row tier what the column tier needs.
 *
 * The records are vacuumed with the TOAST relation.  That leaves the index entries
 * of groups that are gone, and the table's count of rows.
 */
#include "postgres.h"

#include "storage/lmgr.h"

#include "mars3/internal.h"
#include "mars3/queue.h"

/* Which group numbers are in use. */
typedef struct GroupMap
{
	GroupNumber last;
	bool *present; /* by number */
	GroupNumber npresent;
	bool has_deleted;
} GroupMap;

static void vacuum_table(Relation table, VacuumParams *params, BufferAccessStrategy strategy);
static void vacuum_indexes(Relation table, const VacuumParams *params,
						   BufferAccessStrategy strategy);
static GroupMap build_group_map(Tier *tier);
static bool is_in_vanished_group(ItemPointer tid, void *map);
static void count_rows(Relation table);

/* Sets the access method's callback for VACUUM. */
void
mars3_add_vacuum_callbacks(TableAmRoutine *routine)
{
	routine->relation_vacuum = vacuum_table;
}

/* relation_vacuum */
static void
vacuum_table(Relation table, VacuumParams *params, BufferAccessStrategy strategy)
{
	VacuumParams own = *params;

	if (RelationGetNumberOfBlocks(table) <= 1)
		own.truncate = VACOPTVALUE_DISABLED;

	/* Heap would leave a few dead rows to a later vacuum, and they would keep the file long. */
	if (own.truncate == VACOPTVALUE_ENABLED && own.index_cleanup == VACOPTVALUE_AUTO)
		own.index_cleanup = VACOPTVALUE_ENABLED;
	ROW_TIER->relation_vacuum(table, &own, strategy);
	if (table->rd_rel->relhasindex && params->index_cleanup != VACOPTVALUE_DISABLED &&
		!params->is_wraparound)
		vacuum_indexes(table, params, strategy);
	count_rows(table);
}

/*
 * Removes the entries that point into groups whose directory record is physically
 * gone.  Its removal has cancelled the standby queries that still saw it; removing
 * index entries does not.
 */
static void
vacuum_indexes(Relation table, const VacuumParams *params, BufferAccessStrategy strategy)
{
	Relation *indexes;
	int nindexes;
	GroupMap map;
	Tier tier;

	tier_open(&tier, table, AccessShareLock);
	map = build_group_map(&tier);
	if (map.has_deleted && ConditionalLockRelation(tier.toast, ShareUpdateExclusiveLock))
	{
		VacuumParams own = *params;

		own.truncate = VACOPTVALUE_DISABLED;
		own.nworkers = -1;
		table_relation_vacuum(tier.toast, &own, strategy);
		map = build_group_map(&tier);
	}
	tier_close(&tier);
	if (map.npresent == map.last)
		return;

	vac_open_indexes(table, RowExclusiveLock, &nindexes, &indexes);
	for (int i = 0; i < nindexes; i++)
	{
		IndexVacuumInfo info = {.index = indexes[i],
								.estimated_count = true,
								.message_level = DEBUG2,
								.num_heap_tuples = table->rd_rel->reltuples,
								.strategy = strategy};

		mars3_set_vacuumed_table(&info, table);
		index_vacuum_cleanup(&info, index_bulk_delete(&info, NULL, is_in_vanished_group, &map));
	}
	vac_close_indexes(nindexes, indexes, NoLock);
}

/*
 * Finds which groups have a directory record, even a dead one.  VACUUM's lock keeps out every
 * process that indexes new groups.
 */
static GroupMap
build_group_map(Tier *tier)
{
	GroupMap map = {.last = tier_last_number(tier, NULL)};
	RecordScan scan;

	map.present = palloc0(map.last + 1);
	tier_scan_all(&scan, tier, RECORD_DIRECTORY, SnapshotAny);
	if (scan.scan != NULL)
		scan.scan->iscan->ignore_killed_tuples = false;
	while (tier_next(&scan) && scan.place.group <= map.last)
	{
		map.present[scan.place.group] = true;
		map.npresent++;
		map.has_deleted |= TransactionIdIsValid(scan.gone.xid);
	}
	tier_end_scan(&scan);
	return map;
}

/* An IndexBulkDeleteCallback: whether a TID points into a group that has been vacuumed away. */
static bool
is_in_vanished_group(ItemPointer tid, void *map)
{
	GroupNumber number = tid_is_sealed(tid) ? place_of_tid(tid).group : 0;

	return number > 0 && number <= ((GroupMap *) map)->last && !((GroupMap *) map)->present[number];
}

/* Corrects the number of rows, and tells the queue what a restart may have made it forget. */
static void
count_rows(Relation table)
{
	TierTotals totals = tier_totals(table, SnapshotSelf);
	int64 unsealed = mars3_count_unsealed(table, SnapshotSelf, PG_INT64_MAX);

	if (totals.groups > 0)
		mars3_ensure_first_page(table);
	mars3_store_row_count(table, (double) Max(0, totals.rows - totals.deleted + unsealed));
	if (unsealed >= seal_min_rows || totals.deleted > totals.rows / 8)
		seal_queue_note_groups(table);
}
