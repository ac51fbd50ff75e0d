/*
 * compat.h
 *	  How the table access method interface differs between PostgreSQL 15 and 18.
 */
#ifndef STREAMEXT_MARS3_COMPAT_H
#define STREAMEXT_MARS3_COMPAT_H

#include "access/heapam.h"
#include "access/multixact.h"
#include "access/visibilitymap.h"
#include "catalog/pg_database.h"
#include "commands/explain.h"
#include "commands/vacuum.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "replication/walsender.h"
#include "replication/walsender_private.h"
#include "storage/bufmgr.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/pg_locale.h"
#include "utils/pgstat_internal.h"
#include "utils/timestamp.h"
#include "utils/tuplesort.h"

#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#endif

#if PG_VERSION_NUM >= 180000
#define MARS3_NORETURN pg_noreturn
#define mars3_analyze_delay() vacuum_delay_point(true)
#define mars3_pathkey_descends(key) ((key)->pk_cmptype == COMPARE_GT)
#define mars3_wait_if_free(xid) ConditionalXactLockTableWait(xid, false)
#define mars3_collates_bytewise(collation) (pg_newlocale_from_collation(collation)->collate_is_c)
#else
#define MARS3_NORETURN pg_attribute_noreturn()
#define mars3_analyze_delay() vacuum_delay_point()
#define mars3_pathkey_descends(key) ((key)->pk_strategy == BTGreaterStrategyNumber)
#define mars3_wait_if_free(xid) ConditionalXactLockTableWait(xid)
#define mars3_collates_bytewise(collation) lc_collate_is_c(collation)
#endif

#if PG_VERSION_NUM >= 170000
#define ANALYZE_BLOCK_PARAMS ReadStream *stream
#define ANALYZE_BLOCK_ARGS stream
#define mars3_restrict_search_path() RestrictSearchPath()
#else
#define ANALYZE_BLOCK_PARAMS BlockNumber block, BufferAccessStrategy strategy
#define ANALYZE_BLOCK_ARGS block, strategy
#define mars3_restrict_search_path() ((void) 0)
#endif

#if PG_VERSION_NUM >= 160000
typedef TU_UpdateIndexes IndexesToUpdate;
#define UPDATE_ALL_INDEXES TU_All
#define UPDATE_NO_INDEXES TU_None
#define mars3_owns_table(relid) object_ownercheck(RelationRelationId, relid, GetUserId())
#define mars3_owns_database(oid) object_ownercheck(DatabaseRelationId, oid, GetUserId())
#define mars3_next_sorted_datum(sort, value, is_null)                                              \
	tuplesort_getdatum(sort, true, false, value, is_null, NULL)
#define mars3_set_vacuumed_table(info, table) ((info)->heaprel = (table))
#define mars3_group_clauses(root) ((root)->processed_groupClause)
#define LIVE_TUPLES_FIELD live_tuples
#define RETURNED_TUPLES_FIELD counts.tuples_returned
#else
typedef bool IndexesToUpdate;
#define UPDATE_ALL_INDEXES true
#define UPDATE_NO_INDEXES false
#define mars3_owns_table(relid) pg_class_ownercheck(relid, GetUserId())
#define mars3_owns_database(oid) pg_database_ownercheck(oid, GetUserId())
#define mars3_next_sorted_datum(sort, value, is_null)                                              \
	tuplesort_getdatum(sort, true, value, is_null, NULL)
#define mars3_set_vacuumed_table(info, table) ((void) 0)
#define mars3_group_clauses(root) ((root)->parse->groupClause)
#define LIVE_TUPLES_FIELD n_live_tuples
#define RETURNED_TUPLES_FIELD t_counts.t_tuples_returned
#endif

#define STANDBYS_CAN_DECODE (PG_VERSION_NUM >= 160000)

/* Whether WAL is being streamed to a standby that could have logical slots of its own. */
static inline bool
mars3_streams_to_decoding_standby(void)
{
	bool found = false;

#if STANDBYS_CAN_DECODE
	for (int i = 0; i < max_wal_senders; i++)
	{
		WalSnd *sender = &WalSndCtl->walsnds[i];

		SpinLockAcquire(&sender->mutex);
		found |= sender->pid != 0 && sender->kind == REPLICATION_KIND_PHYSICAL;
		SpinLockRelease(&sender->mutex);
	}
#endif
	return found;
}

/* Takes bitmap scans out of a copy of heap's callbacks. */
static inline void
mars3_disable_bitmap_scans(TableAmRoutine *routine)
{
#if PG_VERSION_NUM < 180000
	routine->scan_bitmap_next_block = NULL;
#endif
	routine->scan_bitmap_next_tuple = NULL;
}

/* Counts many rows as pgstat_count_heap_getnext() does one. */
static inline void
mars3_count_rows_read(Relation table, int count)
{
	if (pgstat_should_count_relation(table))
		table->pgstat_info->RETURNED_TUPLES_FIELD += count;
}

/* Stores a table's number of rows in pg_class and the cumulative statistics, as VACUUM does. */
static inline void
mars3_store_row_count(Relation table, double rows)
{
	BlockNumber all_visible;
	BlockNumber all_frozen;
	PgStat_EntryRef *entry;

	visibilitymap_count(table, &all_visible, &all_frozen);
	vac_update_relstats(table, RelationGetNumberOfBlocks(table), rows, all_visible,
#if PG_VERSION_NUM >= 180000
						all_frozen,
#endif
						table->rd_rel->relhasindex, InvalidTransactionId, InvalidMultiXactId, NULL,
						NULL, true);
	if (!pgstat_track_counts)
		return;
	entry = pgstat_get_entry_ref_locked(PGSTAT_KIND_RELATION, MyDatabaseId, RelationGetRelid(table),
										false);
	((PgStatShared_Relation *) entry->shared_stats)->stats.LIVE_TUPLES_FIELD = (int64) rows;
	pgstat_unlock_entry(entry);
}

#endif
