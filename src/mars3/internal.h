/*
 * internal.h
 *	  What the files of the access method offer each other.
 */
#ifndef STREAMEXT_MARS3_INTERNAL_H
#define STREAMEXT_MARS3_INTERNAL_H

#include "nodes/execnodes.h"
#include "nodes/extensible.h"
#include "nodes/pathnodes.h"
#include "port/atomics.h"

#include "mars3/mars3.h"
#include "mars3/tier.h"

/* A group ends once its rows take this much, and a row above the second limit is never sealed. */
#define FULL_GROUP_BYTES ((Size) 4 * 1024 * 1024)
#define MAX_SEALED_ROW_BYTES ((Size) 8 * 1024 * 1024)

/* A run of level n has at least LEVEL_FACTOR^n full groups. */
#define LEVEL_FACTOR 8
#define TOP_LEVEL 2

/* The row tier is a heap, and heap's own callbacks work on it. */
#define ROW_TIER (GetHeapamTableAmRoutine())

/* No snapshot has so high a command ID, nor the next one. */
#define UNSEEN_COMMAND (InvalidCommandId - 2)

/* handler.c */
extern bool is_mars3(Relation table);
extern Oid mars3_access_method_of(Oid relid);
extern void mars3_ensure_toast(Relation table);
extern void mars3_ensure_first_page(Relation table);

/* options.c */
typedef struct TableOptions
{
	int level; /* of zstd; 0 for no compression */
	int group_rows;
	bool autoseal;
	List *sort_key; /* attribute numbers */
} TableOptions;

extern TableOptions mars3_options_of(Relation table);
extern TableOptions mars3_options_parse(List *options, Relation table, bool validate);
extern List *mars3_options_take(List **options);
extern List *mars3_options_read(Oid relid);
extern void mars3_options_write(Oid relid, List *options);
extern void mars3_options_rename_column(Oid relid, const char *name, const char *new_name);

/* utility.c */
extern void mars3_utility_init(void);
extern bool mars3_utility_pending_options(Relation table, List **options);
extern bool mars3_utility_finishes_loads(void);
extern bool mars3_utility_is_copy(void);

/* repack.c */
extern void repack_choose_storage(const RangeVar *name, char **method, List **options);
extern void repack_note_drop(Oid relid);

/* toast_access.c */
extern void mars3_toast_access_init(void);

/* assignments.c */
extern void mars3_assignments_init(void);
extern bool mars3_assignments_omit(Relation table, TupleTableSlot *new_row, AttrNumber attnum);

/* decoding.c */
extern bool mars3_is_decoded(Relation table);
extern void mars3_decoding_log_delete(Tier *tier, Place place);
extern void mars3_decoding_log_update(Tier *tier, Place place, TupleTableSlot *new_row,
									  CommandId cid);

/* row_tier.c */
extern int row_tier_delete_moved(Relation table, Buffer buffer, OffsetNumber *offsets, int count,
								 CommandId cid);
extern void row_tier_detach_version(Relation table, ItemPointer old_tid, ItemPointer new_tid,
									CommandId cid);
extern HeapTupleData row_tier_tuple_at(Relation table, Buffer buffer, OffsetNumber offset);

/* filter.c */
typedef struct GroupFilter GroupFilter;

extern AttrNumber group_filter_column(Expr *clause);
extern GroupFilter *group_filter_create(List *clauses, PlanState *parent);
extern void group_filter_evaluate(GroupFilter *filter, ExprContext *context);
extern bool group_filter_passes(GroupFilter *filter, const SealedGroup *group,
								const char *directory, uint64 *proven);
extern uint64 group_filter_proof_bit(const GroupFilter *filter, const Expr *clause);

/* scan.c */
typedef struct GroupCounts
{
	pg_atomic_uint64 read;
	pg_atomic_uint64 skipped;
} GroupCounts;

/* A group that a scan is to read. */
typedef struct ListedGroup
{
	SealedGroup group;
	uint64 proven; /* the bits of the filter's tests that all its rows pass */
	bool has_best;
	NullableDatum best; /* of its values, the first in the order of the scan's TopRows */
} ListedGroup;

typedef struct TopRows TopRows;

typedef struct Mars3Scan
{
	TableScanDescData base;
	TableScanDesc rows; /* of the row tier */
	Tier tier;

	/* May be set before the first row is fetched. */
	bool *wanted; /* by column; NULL for all */
	GroupFilter *filter;
	TopRows *top;
	GroupCounts *counts;

	ListedGroup *groups; /* NULL until they are listed */
	int ngroups;
	int position; /* in groups; -1 before the first, ngroups in the row tier */
	MemoryContext context;
	MemoryContext group_context; /* NULL outside the groups */
	SealedGroup group;
	bool in_group;
	Stamp *tombstones; /* by row; NULL if there are none */
	int row;

	/* The MVCC snapshot sees no tombstone from the first of these groups to before the second. */
	GroupNumber intact[2];

	struct RowSample *sample; /* analyze.c */
} Mars3Scan;

extern void mars3_add_scan_callbacks(TableAmRoutine *routine);
extern void mars3_list_groups(Mars3Scan *scan);
extern bool mars3_next_group(Mars3Scan *scan, ScanDirection direction);
extern bool mars3_load_group(Mars3Scan *scan, TupleDesc desc);
extern bool mars3_next_sealed(Mars3Scan *scan, ScanDirection direction, TupleDesc desc);
extern void mars3_store_sealed(Mars3Scan *scan, TupleTableSlot *slot);
extern HTSV_Result mars3_row_status(TupleTableSlot *slot, TransactionId oldest_xmin);

/* fetch.c */
extern void mars3_add_fetch_callbacks(TableAmRoutine *routine);
extern bool sealed_row_find(Tier *tier, Place place, Snapshot snapshot, SealedGroup *group,
							Stamp *gone);
extern bool sealed_row_fetch(Tier *tier, Place place, Snapshot snapshot, TupleTableSlot *slot);
extern ItemPointerData tombstone_successor(const RecordScan *scan);

/* change.c */
extern void mars3_add_change_callbacks(TableAmRoutine *routine);

/* load.c */
extern void mars3_add_load_callbacks(TableAmRoutine *routine);

/* run.c */
typedef struct SortedRun SortedRun;

extern SortedRun *sorted_run_begin(Relation table, CommandId cid, int options, int memory);
extern bool sorted_run_accepts(TupleTableSlot *slot);
extern void sorted_run_add(SortedRun *run, TupleTableSlot *slot);
extern void sorted_run_finish(SortedRun *run, int least_level);

/* index.c */
typedef struct IndexWriter IndexWriter;

extern void mars3_add_index_callbacks(TableAmRoutine *routine);
extern IndexWriter *index_writer_open(Relation table);
extern void index_writer_add(IndexWriter *writer, TupleTableSlot *slot);
extern void index_writer_close(IndexWriter *writer);

/* merge.c */
typedef struct MergeRules
{
	bool thorough; /* leave no deleted row and no overlap */
	bool has_new_rows;
	int64 max_rows;
} MergeRules;

extern List *merge_choose_wasteful(Tier *tier, const TableOptions *options, MergeRules rules);
extern List *merge_choose_overlapping(Tier *tier, const TableOptions *options, MergeRules rules,
									  int *level);

/* seal.c */
typedef struct SealRules
{
	bool thorough;
	int64 min_rows; /* fewer stay in the row tier */
	int64 max_rows;
} SealRules;

extern int64 mars3_seal(Relation table, SealRules rules);
extern int64 mars3_count_unsealed(Relation table, Snapshot snapshot, int64 limit);

/* analyze.c, vacuum.c, rewrite.c */
extern void mars3_add_analyze_callbacks(TableAmRoutine *routine);
extern void mars3_add_vacuum_callbacks(TableAmRoutine *routine);
extern void mars3_add_rewrite_callbacks(TableAmRoutine *routine);

/*
 * planner.c, executor.c.  A Mars3Scan's custom_exprs are the clauses that can skip groups.  If it
 * has a TopOrder, that is its custom_private, and the LIMIT and the OFFSET follow those clauses.
 */
extern const CustomScanMethods mars3_scan_methods;
extern void mars3_planner_init(void);
extern bool is_mars3_scan_path(const Path *path);

#endif
