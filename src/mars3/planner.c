/*
 * planner.c
 *	  Puts Mars3Scan in the place of a sequential scan.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"

#include "mars3/internal.h"
#include "mars3/top_rows.h"

static set_rel_pathlist_hook_type next_pathlist_hook;

static void replace_sequential_scans(PlannerInfo *root, RelOptInfo *rel, Index index,
									 RangeTblEntry *rte);
static bool reads_tuple_header(RelOptInfo *rel);
static bool has_current_of(RelOptInfo *rel);
static double share_to_read(PlannerInfo *root, RelOptInfo *rel, Relation table);
static double share_for_top_rows(PlannerInfo *root, RelOptInfo *rel, const TableOptions *options);
static List *without_sequential_scans(List *paths);
static Path *make_path(PlannerInfo *root, RelOptInfo *rel, int workers, double share);
static Plan *make_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *target_list,
					   List *clauses, List *children);
static AttrNumber filtered_column(RestrictInfo *restriction, RelOptInfo *rel);

static const CustomPathMethods path_methods = {.CustomName = "Mars3Scan",
											   .PlanCustomPath = make_plan};

/* Installs the planner hook, and registers Mars3Scan. */
void
mars3_planner_init(void)
{
	next_pathlist_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = replace_sequential_scans;
	RegisterCustomScanMethods(&mars3_scan_methods);
}

/* Whether a path is a Mars3Scan. */
bool
is_mars3_scan_path(const Path *path)
{
	return IsA(path, CustomPath) && ((const CustomPath *) path)->methods == &path_methods;
}

/* set_rel_pathlist_hook */
static pg_attribute_hot void
replace_sequential_scans(PlannerInfo *root, RelOptInfo *rel, Index index, RangeTblEntry *rte)
{
	Relation table;

	if (next_pathlist_hook != NULL)
		next_pathlist_hook(root, rel, index, rte);
	if (rte->rtekind != RTE_RELATION || rte->inh || rte->tablesample != NULL ||
		!bms_is_empty(rel->lateral_relids) || IS_DUMMY_REL(rel))
		return;

	table = table_open(rte->relid, NoLock);
	if (is_mars3(table) && !reads_tuple_header(rel) && !has_current_of(rel))
	{
		double share = share_to_read(root, rel, table);
		int workers = rel->consider_parallel
						  ? compute_parallel_worker(rel, rel->pages * share, -1,
													max_parallel_workers_per_gather)
						  : 0;

		rel->pathlist = without_sequential_scans(rel->pathlist);
		rel->partial_pathlist = without_sequential_scans(rel->partial_pathlist);
		add_path(rel, make_path(root, rel, 0, share));
		if (workers > 0)
			add_partial_path(rel, make_path(root, rel, workers, share));
	}
	table_close(table, NoLock);
}

/* Whether the query wants xmin or the like, which only the sequential scan provides. */
static bool
reads_tuple_header(RelOptInfo *rel)
{
	Bitmapset *columns = NULL;
	int member = -1;

	pull_varattnos((Node *) rel->reltarget->exprs, rel->relid, &columns);
	pull_varattnos((Node *) extract_actual_clauses(rel->baserestrictinfo, false), rel->relid,
				   &columns);
	while ((member = bms_next_member(columns, member)) >= 0)
	{
		int attnum = member + FirstLowInvalidHeapAttributeNumber;

		if (attnum < 0 && attnum != SelfItemPointerAttributeNumber &&
			attnum != TableOidAttributeNumber)
			return true;
	}
	return false;
}

/* Whether there is a WHERE CURRENT OF, which only a TID scan can evaluate. */
static bool
has_current_of(RelOptInfo *rel)
{
	ListCell *cell;

	foreach(cell, rel->baserestrictinfo)
	{
		if (IsA(lfirst_node(RestrictInfo, cell)->clause, CurrentOfExpr))
			return true;
	}
	return false;
}

/*
 * How much of the table a scan will read: what its conditions on the first sort
 * column select or its LIMIT needs, a group at either end of that, and the row tier.
 */
static double
share_to_read(PlannerInfo *root, RelOptInfo *rel, Relation table)
{
	TableOptions options = mars3_options_of(table);
	List *clauses = NIL;
	double share;
	ListCell *cell;

	if (options.sort_key != NIL)
	{
		foreach(cell, rel->baserestrictinfo)
		{
			if (filtered_column(lfirst(cell), rel) == linitial_int(options.sort_key))
				clauses = lappend(clauses, lfirst(cell));
		}
	}
	share = clauselist_selectivity(root, clauses, 0, JOIN_INNER, NULL) *
				share_for_top_rows(root, rel, &options) +
			2.0 * options.group_rows / Max(1, rel->tuples) +
			(double) RelationGetNumberOfBlocks(table) / Max(1, rel->pages);
	return Min(1, share);
}

/* The share of its rows that a scan returns below ORDER BY its first sort column and a LIMIT. */
static double
share_for_top_rows(PlannerInfo *root, RelOptInfo *rel, const TableOptions *options)
{
	TopOrder order;

	if (root->limit_tuples <= 0 || options->sort_key == NIL || !top_order_find(root, rel, &order) ||
		order.attnum != linitial_int(options->sort_key))
		return 1;
	return Min(1, root->limit_tuples / rel->rows);
}

/* Removes the sequential scans from a list of paths. */
static List *
without_sequential_scans(List *paths)
{
	ListCell *cell;

	foreach(cell, paths)
	{
		if (((Path *) lfirst(cell))->pathtype == T_SeqScan)
			paths = foreach_delete_current(paths, cell);
	}
	return paths;
}

/* A path that costs its share of a sequential scan, and is disabled along with that. */
static Path *
make_path(PlannerInfo *root, RelOptInfo *rel, int workers, double share)
{
	CustomPath *custom = makeNode(CustomPath);
	Path *path = &custom->path;
	TopOrder order;

	*path = *create_seqscan_path(root, rel, NULL, workers);
	path->type = T_CustomPath;
	path->pathtype = T_CustomScan;
	path->total_cost = path->startup_cost + (path->total_cost - path->startup_cost) * share;
	if (top_order_find(root, rel, &order))
	{
		custom->custom_private =
			list_make3_int(order.attnum, order.is_descending, order.nulls_first);

		/* The sort above gets few of the rows that are not read. */
		path->rows = clamp_row_est(Min(path->rows, rel->tuples * share));
	}
	custom->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	custom->methods = &path_methods;
	return path;
}

/* PlanCustomPath.  The clauses that can skip groups are applied to the rows as well. */
static Plan *
make_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *target_list, List *clauses,
		  List *children)
{
	CustomScan *plan = makeNode(CustomScan);
	ListCell *cell;

	plan->scan.plan.targetlist = target_list;
	plan->scan.plan.qual = extract_actual_clauses(clauses, false);
	plan->scan.scanrelid = rel->relid;
	plan->flags = path->flags;
	plan->methods = &mars3_scan_methods;
	foreach(cell, clauses)
	{
		RestrictInfo *restriction = lfirst(cell);

		if (filtered_column(restriction, rel) != InvalidAttrNumber)
			plan->custom_exprs = lappend(plan->custom_exprs, copyObject(restriction->clause));
	}
	if (path->custom_private != NIL)
	{
		plan->custom_private = path->custom_private;
		plan->custom_exprs = lappend(plan->custom_exprs, copyObject(root->parse->limitCount));
		plan->custom_exprs = lappend(plan->custom_exprs, copyObject(root->parse->limitOffset));
	}
	return &plan->scan.plan;
}

/* The column by which a clause can skip groups, or 0.  It must leak no rows that a policy hides. */
static AttrNumber
filtered_column(RestrictInfo *restriction, RelOptInfo *rel)
{
	if (restriction->pseudoconstant || !restriction_is_securely_promotable(restriction, rel))
		return InvalidAttrNumber;
	return group_filter_column(restriction->clause);
}
