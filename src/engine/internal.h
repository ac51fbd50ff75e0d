/*
 * internal.h
 *	  What the files of this folder share.
 */
#ifndef STREAMEXT_ENGINE_INTERNAL_H
#define STREAMEXT_ENGINE_INTERNAL_H

#include "nodes/pathnodes.h"
#include "nodes/plannodes.h"
#include "utils/queryenvironment.h"

#include "engine/delta.h"
#include "engine/engine.h"
#include "engine/table.h"
#include "log/log.h"

/* A stream, compiled.  It is cached from batch to batch until something that it uses changes. */
typedef struct Runtime
{
	MemoryContext context;
	bool stale;
	Stream *stream;
	StreamPlan *plan;
	struct ExpiryPlan *expiry; /* NULL if it has no time column */
	Oid *logs;				   /* parallel to plan->sources */
	Oid *tables;			   /* the target, then the state tables by number */
	RowHints **hints;		   /* parallel to those */
	List *relations;		   /* OIDs of all that it depends on */
	List *tables_read;		   /* OIDs of those that terms scan, with their partitions */
	Bitmapset *keyed_sources;  /* collections that have all columns of their table's primary key */
	ItemPointerData progress_tid;

	/* term.c */
	MemoryContext term_context;
	List **terms; /* by block */
	int nterms;
	uint64 table_sizes;

	/* hinted_scan.c */
	List *hinted_indexes;
} Runtime;

/* What is taken from a source's table to give the rows that count; see rejects_withhold(). */
enum Withheld
{
	WITHHELD_FROM_NEW,
	WITHHELD_FROM_OLD,
	WITHHELD_KINDS
};

/* One run of one stream. */
typedef struct Batch
{
	Runtime *runtime;
	bool filling;	/* the state is empty, and sources count with all their rows */
	bool careful;	/* evaluate nothing on rows that never existed */
	Delta **deltas; /* by collection */
	int64 next_serial;
	int64 rows_in;
	int64 rows_out;
	struct Expiry *expiry;
	TimestampTz due_at;				 /* see batch_due_by() */
	FormerRows former;				 /* if filling */
	Delta *withheld[WITHHELD_KINDS]; /* NULL if the table has just the rows that count */
} Batch;

/* A stage's operator at work.  The rows of the stage's blocks go to its sink. */
typedef struct Operator
{
	RowSink sink;
	Batch *batch;
	const Stage *stage;

	/* Returns the stage's changes.  "form" is that of the rows which it was sent. */
	Delta *(*finish)(struct Operator *self, DeltaForm form);
} Operator;

/* One for each StageKind */
extern Operator *collect_begin(Batch *batch, const Stage *stage);
extern Operator *admit_begin(Batch *batch, const Stage *stage);
extern Operator *remember_begin(Batch *batch, const Stage *stage);
extern Operator *aggregate_begin(Batch *batch, const Stage *stage);
extern Operator *probe_begin(Batch *batch, const Stage *stage);
extern Operator *recompute_operator_begin(Batch *batch, const Stage *stage);
extern Operator *neighbors_begin(Batch *batch, const Stage *stage);
extern Operator *session_begin(Batch *batch, const Stage *stage);
extern Operator *dedup_begin(Batch *batch, const Stage *stage);
extern Operator *lag_begin(Batch *batch, const Stage *stage);
extern Operator *changelog_begin(Batch *batch, const Stage *stage);
extern Operator *asof_begin(Batch *batch, const Stage *stage);
extern Operator *version_begin(Batch *batch, const Stage *stage);

/* op_collect.c: the start of an operator that wants all its input at once */
typedef struct Collector
{
	Operator operator;
	Delta *input;
} Collector;

/* runtime.c */
extern Runtime *runtime_get(const Stream *stream);
pg_noreturn extern void report_layout_mismatch(void);
extern Runtime *runtime_create(const Stream *stream);
extern void check_table_columns(Oid relid, TupleDesc expected);
extern bool runtime_lock(const Runtime *runtime, bool wait);

/* group.c */
pg_noreturn extern void report_broken(const char *reason);

/* batch.c */
extern bool batch_run(Runtime *runtime, bool careful, BatchResult *result);
extern void batch_apply(Batch *batch);
extern void batch_end(Batch *batch);
extern void batch_due_by(Batch *batch, TimestampTz when);
extern KeyedTable *batch_open_table(Batch *batch, const StateTable *table);

/* fill.c */
extern void fill_write_target(Batch *batch);

/* source.c */
extern Delta *source_read(const Source *source, Oid log, const Frontier *after, bool *found_chunks);
extern void scan_table(Oid relid, Bitmapset *attnums, RowSink *sink, int64 weight);

/* arrivals.c */
extern void arrivals_read(Batch *batch, const Frontier *after, bool *found_chunks);
extern void arrivals_fill(Batch *batch);

/* join.c */
extern DeltaForm block_evaluate(Batch *batch, const SelectBlock *block, RowSink *sink);

/* term.c */
extern void term_check_sizes(Runtime *runtime);
extern void term_run(Batch *batch, const SelectBlock *block, const InputForm *forms, int sign,
					 RowSink *sink);
extern void term_run_over(Batch *batch, const SelectBlock *block, Delta *rows, RowSink *sink);
extern void term_bind_delta(QueryEnvironment *environment, int collection_id, Delta *delta);
extern void term_execute(PlannedStmt *statement, QueryEnvironment *environment, int sign,
						 RowSink *sink);

/* probe_order.c */
extern void order_probes(Plan *plan);

/* late_constraint.c */
extern PlannedStmt *plan_for_snapshot(Query *query, const char *text);
extern bool index_is_late(Relation index);

/* hinted_scan.c */
extern void hint_probes(Runtime *runtime, const PlannedStmt *statement, Plan *plan);

/* delta_scan.c */
extern void delta_scan_init(void);
extern List *delta_scan_columns(Index varno, const RangeTblEntry *rte);

/* delta_keys.c */
typedef struct DeltaKeys DeltaKeys;

extern OpExpr *delta_key_condition(const RelOptInfo *rel, const RestrictInfo *clause);
extern List *delta_keys_describe(const Path *path, List **exprs);
extern DeltaKeys *delta_keys_begin(List *description, List *exprs, PlanState *scan);
extern bool delta_keys_hash_row(DeltaKeys *keys, Row row, uint32 *hash);
extern bool delta_keys_hash_outer(DeltaKeys *keys, uint32 *hash);

/* band_scan.c */
extern void band_scan_offer_paths(PlannerInfo *root, RelOptInfo *rel);

/* store.c */
extern void store_changes(Batch *batch, int table_number, const Locator *locator, bool keyed,
						  Delta **delta);

/* partition.c */
extern void partition_provide(const Stream *stream, Delta *delta);
extern Oid partition_for_row(Relation parent, Row row);

/*
 * partition_bounds.c
 */

typedef struct PartitionRange PartitionRange;

extern PartitionRange *partition_range_read(List *description, Oid type, int32 typmod);
extern int partition_range_count(const PartitionRange *range);
extern bool partition_range_locate(const PartitionRange *range, Datum value, int *number);
extern Node *partition_range_bound(const PartitionRange *range, int number);

#endif
