/*
 * scans.h
 *	  The custom scans through which terms read changes and probe tables.
 */
#ifndef STREAMEXT_TERM_SCANS_H
#define STREAMEXT_TERM_SCANS_H

#include "nodes/pathnodes.h"
#include "nodes/plannodes.h"
#include "nodes/execnodes.h"
#include "utils/relcache.h"

#include "row/row_key.h"
#include "term/context.h"

typedef struct DeltaKeys DeltaKeys;

/* band_scan.c */
extern void band_scan_offer_paths(PlannerInfo *root, RelOptInfo *rel);

/* delta_keys.c */
extern OpExpr *delta_keys_condition(const RelOptInfo *rel, const RestrictInfo *clause);
extern List *delta_keys_describe(const Path *path, List *clauses, List **exprs);
extern DeltaKeys *delta_keys_begin(List *description, List *exprs, ScanState *scan);
extern bool delta_keys_hash_row(DeltaKeys *keys, Row row, int64 weight, uint32 *hash);
extern bool delta_keys_hash_outer(DeltaKeys *keys, uint32 *hash);

/* delta_scan.c */
extern void delta_scan_init(void);

/* hinted_scan.c */
extern void hinted_scan_replace_probes(TermCache *cache, const PlannedStmt *statement, Plan *plan);

/* estimates.c */
extern void estimates_init(void);

/* join_order.c */
extern void join_order_init(void);

/* late_constraint.c */
extern PlannedStmt *plan_for_snapshot(Query *query, const char *text);
extern bool index_is_late(Relation index);

/* old_scan.c */
extern void old_scan_wrap_paths(PlannerInfo *root, RelOptInfo *rel, const RangeTblEntry *rte);

/* probe_order.c */
extern void probe_order_sort_outer(Plan *plan);

#endif
