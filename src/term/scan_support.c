/*
 * scan_support.c
 *	  The scaffolding that the custom scans of terms share.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "optimizer/pathnode.h"
#include "optimizer/restrictinfo.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "row/delta.h"
#include "term/scan_support.h"

static bool recheck_row(ScanState *node, TupleTableSlot *slot);
static List *delta_columns(Index varno, const RangeTblEntry *rte);

/* Allocates the zeroed state of a scan whose plan has TermScanMethods. */
Node *
term_scan_create_state(CustomScan *plan)
{
	const TermScanMethods *methods = (const TermScanMethods *) plan->methods;
	CustomScanState *state = palloc0(methods->state_size);

	NodeSetTag(state, T_CustomScanState);
	state->methods = &methods->exec;
	return (Node *) state;
}

/* Returns a scan's next row that passes its conditions. */
TupleTableSlot *
term_scan_exec(CustomScanState *node)
{
	const CustomScan *plan = (const CustomScan *) node->ss.ps.plan;

	return ExecScan(&node->ss, ((const TermScanMethods *) plan->methods)->next_row, recheck_row);
}

/* A path over a delta, with parameters from these relations.  The caller sets its costs. */
CustomPath *
term_scan_make_path(PlannerInfo *root, RelOptInfo *rel, Relids required_outer,
					const CustomPathMethods *methods)
{
	CustomPath *path = makeNode(CustomPath);
	ParamPathInfo *parameters = get_baserel_parampathinfo(root, rel, required_outer);

	path->path.pathtype = T_CustomScan;
	path->path.parent = rel;
	path->path.pathtarget = rel->reltarget;
	path->path.param_info = parameters;
	path->path.rows = parameters != NULL ? parameters->ppi_rows : rel->rows;
	path->methods = methods;
	return path;
}

/* The join clauses that a path checks; NIL if it has no parameters. */
List *
term_scan_join_clauses(const Path *path)
{
	return path->param_info != NULL ? path->param_info->ppi_clauses : NIL;
}

/*
 * A copy of a join clause with this relation's side on the left, or NULL if the clause is not an
 * operator with such a side.  The operator is invalid if a commutator was needed and there is none.
 */
OpExpr *
term_scan_orient_clause(const RelOptInfo *rel, const RestrictInfo *clause)
{
	OpExpr *condition;

	if (!clause->can_join || !IsA(clause->clause, OpExpr))
		return NULL;
	condition = (OpExpr *) copyObject(clause->clause);
	if (bms_equal(clause->right_relids, rel->relids))
	{
		condition->args = list_make2(lsecond(condition->args), linitial(condition->args));
		condition->opno = get_commutator(condition->opno);
		return condition;
	}
	return bms_equal(clause->left_relids, rel->relids) ? condition : NULL;
}

/*
 * The plan of a scan that yields all columns of a delta and checks all clauses.  Its
 * custom_private starts with the delta's name, and the caller may append to that.
 */
CustomScan *
term_scan_make_plan(PlannerInfo *root, RelOptInfo *rel, List *tlist, List *clauses,
					const TermScanMethods *methods)
{
	RangeTblEntry *rte = planner_rt_fetch(rel->relid, root);
	CustomScan *plan = makeNode(CustomScan);

	plan->methods = &methods->scan;
	plan->scan.plan.targetlist = tlist;
	plan->scan.plan.qual = extract_actual_clauses(clauses, false);
	plan->custom_scan_tlist = delta_columns(rel->relid, rte);
	plan->custom_private = list_make1(makeString(rte->enrname));
	return plan;
}

/* The delta that a plan of term_scan_make_plan() reads in this execution. */
Delta *
term_scan_find_delta(const CustomScanState *node)
{
	const CustomScan *plan = (const CustomScan *) node->ss.ps.plan;

	return get_ENR(node->ss.ps.state->es_queryEnv, strVal(linitial(plan->custom_private)))->reldata;
}

/* The recheck method of ExecScan().  Terms lock no rows, so it is never called. */
static bool
recheck_row(ScanState *node, TupleTableSlot *slot)
{
	return true;
}

/* The target list of a scan that yields all columns of a delta's entry. */
static List *
delta_columns(Index varno, const RangeTblEntry *rte)
{
	List *entries = NIL;

	for (int i = 0; i < list_length(rte->coltypes); i++)
	{
		Var *column =
			makeVar((int) varno, (AttrNumber) (i + 1), list_nth_oid(rte->coltypes, i),
					list_nth_int(rte->coltypmods, i), list_nth_oid(rte->colcollations, i), 0);

		entries = lappend(entries, makeTargetEntry((Expr *) column, column->varattno, NULL, false));
	}
	return entries;
}
