/*
 * scan_support.h
 *	  The scaffolding that the custom scans of terms share.
 */
#ifndef STREAMEXT_TERM_SCAN_SUPPORT_H
#define STREAMEXT_TERM_SCAN_SUPPORT_H

#include "executor/executor.h"
#include "nodes/extensible.h"
#include "nodes/pathnodes.h"

#include "row/delta.h"

/*
 * One kind of custom scan.  Its scan.CreateCustomScanState is term_scan_create_state(), and its
 * exec.ExecCustomScan is term_scan_exec().
 */
typedef struct TermScanMethods
{
	CustomScanMethods scan; /* must be first */
	CustomExecMethods exec;
	Size state_size;			/* of a struct that starts with a CustomScanState */
	ExecScanAccessMtd next_row; /* fetches a row, before the scan's conditions are checked */
} TermScanMethods;

extern Node *term_scan_create_state(CustomScan *plan);
extern TupleTableSlot *term_scan_exec(CustomScanState *node);

/* For scans of a delta */
extern CustomPath *term_scan_make_path(PlannerInfo *root, RelOptInfo *rel, Relids required_outer,
									   const CustomPathMethods *methods);
extern List *term_scan_join_clauses(const Path *path);
extern OpExpr *term_scan_orient_clause(const RelOptInfo *rel, const RestrictInfo *clause);
extern CustomScan *term_scan_make_plan(PlannerInfo *root, RelOptInfo *rel, List *tlist,
									   List *clauses, const TermScanMethods *methods);
extern Delta *term_scan_find_delta(const CustomScanState *node);

#endif
