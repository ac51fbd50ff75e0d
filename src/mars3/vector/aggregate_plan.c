/*
 * aggregate_plan.c
 *	  Offers the planner a Mars3Aggregate, as the partial step of an aggregate over mars3 tables.
 *
 * It goes above the scan, or above the Append of a partitioned table's scans, and below
 * PostgreSQL's own final aggregate.  Pruning, parallel scans, HAVING, spilling and the final
 * functions therefore stay PostgreSQL's.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "executor/nodeAgg.h"
#include "nodes/makefuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/planner.h"
#include "optimizer/prep.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"
#include "utils/selfuncs.h"

#include "mars3/internal.h"
#include "mars3/vector/expression.h"
#include "mars3/vector/kernels.h"
#include "mars3/vector/vector.h"

/* A scan by batches costs this share of one by rows, plus a share for each column it reads. */
#define BATCH_SHARE 0.005
#define COLUMN_SHARE 0.04

/* A kernel or a key costs this share of an operator, for each row. */
#define KERNEL_SHARE 0.05

/* About what Mars3Aggregate keeps for each key or aggregate of a group. */
#define STATE_BYTES 32

/* One aggregation that is being planned. */
typedef struct Aggregation
{
	PlannerInfo *root;
	RelOptInfo *rel;
	List *group_clauses;
	List *group_exprs;
	List *having;
	PathTarget *partial_target;
	AggClauseCosts final_costs;
	double ngroups;
} Aggregation;

/* The run costs of the scans below a path. */
typedef struct ScanCosts
{
	Cost total;
	Cost saved; /* by sending batches */
	bool has_batches;
} ScanCosts;

static create_upper_paths_hook_type next_upper_paths_hook;

static void offer_aggregation(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
							  RelOptInfo *output, void *extra);
static List *paths_with_batches(List *paths);
static void add_scan_costs(Path *path, ScanCosts *costs);
static PathTarget *make_partial_target(const Aggregation *aggregation, const PathTarget *input);
static Path *make_partial_path(const Aggregation *aggregation, Path *input);
static void add_final_paths(const Aggregation *aggregation, Path *partial);
static Plan *make_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *target_list,
					   List *clauses, List *children);

static const CustomPathMethods path_methods = {.CustomName = "Mars3Aggregate",
											   .PlanCustomPath = make_plan};

/* Installs the planner hook, and registers Mars3Aggregate. */
void
vector_planner_init(void)
{
	next_upper_paths_hook = create_upper_paths_hook;
	create_upper_paths_hook = offer_aggregation;
	RegisterCustomScanMethods(&mars3_aggregate_methods);
}

/* create_upper_paths_hook */
static pg_attribute_hot void
offer_aggregation(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input, RelOptInfo *output,
				  void *extra)
{
	GroupPathExtraData *grouping = extra;
	Aggregation aggregation = {.root = root, .rel = output};
	List *serial;
	List *parallel;
	ListCell *cell;

	if (next_upper_paths_hook != NULL)
		next_upper_paths_hook(root, stage, input, output, extra);
	if (stage != UPPERREL_GROUP_AGG || !vectors_are_enabled || !IS_SIMPLE_REL(input) ||
		(grouping->flags & GROUPING_CAN_PARTIAL_AGG) == 0)
		return;
	serial = paths_with_batches(input->pathlist);
	parallel = output->consider_parallel ? paths_with_batches(input->partial_pathlist) : NIL;
	if (serial == NIL && parallel == NIL)
		return;

	aggregation.group_clauses = mars3_group_clauses(root);
	aggregation.group_exprs =
		get_sortgrouplist_exprs(aggregation.group_clauses, grouping->targetList);
	aggregation.having = (List *) grouping->havingQual;
	aggregation.partial_target = make_partial_target(&aggregation, input->reltarget);
	if (aggregation.partial_target == NULL)
		return;
	aggregation.ngroups =
		estimate_num_groups(root, aggregation.group_exprs, input->rows, NULL, NULL);
	get_agg_clause_costs(root, AGGSPLIT_FINAL_DESERIAL, &aggregation.final_costs);

	foreach(cell, serial)
		add_final_paths(&aggregation, make_partial_path(&aggregation, lfirst(cell)));
	foreach(cell, parallel)
	{
		Path *partial = make_partial_path(&aggregation, lfirst(cell));
		double rows = partial->rows * partial->parallel_workers;

		add_final_paths(&aggregation, (Path *) create_gather_path(
										  root, output, partial, partial->pathtarget, NULL, &rows));
	}
}

/* Those of some paths that can send batches. */
static List *
paths_with_batches(List *paths)
{
	List *found = NIL;
	ListCell *cell;

	foreach(cell, paths)
	{
		Path *path = lfirst(cell);
		ScanCosts costs = {0};

		add_scan_costs(path, &costs);
		if (costs.has_batches && path->param_info == NULL)
			found = lappend(found, path);
	}
	return found;
}

/* Adds up the scans below a path.  Only an Append passes on their batches. */
static void
add_scan_costs(Path *path, ScanCosts *costs)
{
	Cost run_cost = path->total_cost - path->startup_cost;
	List *exprs = path->pathtarget->exprs;
	Bitmapset *columns = NULL;
	ListCell *cell;

	if (IsA(path, ProjectionPath) && ((ProjectionPath *) path)->dummypp)
		path = ((ProjectionPath *) path)->subpath;
	if (IsA(path, AppendPath))
	{
		foreach(cell, ((AppendPath *) path)->subpaths)
			add_scan_costs(lfirst(cell), costs);
		return;
	}

	costs->total += run_cost;
	if (!is_mars3_scan_path(path))
		return;
	exprs = list_concat_copy(exprs, extract_actual_clauses(path->parent->baserestrictinfo, false));
	if (!vector_expr_is_supported((Node *) exprs))
		return;
	pull_varattnos((Node *) exprs, path->parent->relid, &columns);
	costs->saved += run_cost * Max(0, 1 - BATCH_SHARE - COLUMN_SHARE * bms_num_members(columns));
	costs->has_batches = true;
}

/*
 * What the final aggregate needs of the partial one: the keys, the columns that depend on them, and
 * the aggregates' states.  Returns NULL if Mars3Aggregate cannot compute those from this input.
 */
static PathTarget *
make_partial_target(const Aggregation *aggregation, const PathTarget *input)
{
	PathTarget *final = aggregation->rel->reltarget;
	PathTarget *target = create_empty_pathtarget();
	List *others = list_copy(aggregation->having);
	ListCell *cell;

	foreach(cell, final->exprs)
	{
		Index reference = get_pathtarget_sortgroupref(final, foreach_current_index(cell));

		if (reference != 0 &&
			get_sortgroupref_clause_noerr(reference, aggregation->group_clauses) != NULL)
			add_column_to_pathtarget(target, lfirst(cell), reference);
		else
			others = lappend(others, lfirst(cell));
	}
	add_new_columns_to_pathtarget(
		target, pull_var_clause((Node *) others, PVC_INCLUDE_AGGREGATES | PVC_RECURSE_WINDOWFUNCS |
													 PVC_INCLUDE_PLACEHOLDERS));
	if (!vector_expr_is_supported((Node *) target->exprs))
		return NULL;

	foreach(cell, target->exprs)
	{
		if (!IsA(lfirst(cell), Aggref))
		{
			if (!list_member(input->exprs, lfirst(cell)))
				return NULL;
			continue;
		}
		if (kernel_for(lfirst(cell), false) == NULL)
			return NULL;
		lfirst(cell) = copyObject(lfirst_node(Aggref, cell));
		mark_partial_aggref(lfirst(cell), AGGSPLIT_INITIAL_SERIAL);
	}
	return set_pathtarget_cost_width(aggregation->root, target);
}

/* A Mars3Aggregate over a path that can send batches. */
static Path *
make_partial_path(const Aggregation *aggregation, Path *input)
{
	CustomPath *custom = makeNode(CustomPath);
	Path *path = &custom->path;
	int ncolumns = list_length(aggregation->partial_target->exprs);
	double ngroups =
		estimate_num_groups(aggregation->root, aggregation->group_exprs, input->rows, NULL, NULL);
	double fitting = Min(1, get_hash_memory_limit() / (ngroups * (ncolumns + 1) * STATE_BYTES));
	ScanCosts scans = {0};
	double saved;

	add_scan_costs(input, &scans);
	saved = scans.total > 0 ? scans.saved / scans.total : 0;

	/* This keeps the input's number of workers, and whether it is disabled. */
	*path = *input;
	path->type = T_CustomPath;
	path->pathtype = T_CustomScan;
	path->parent = aggregation->rel;
	path->pathtarget = aggregation->partial_target;
	path->parallel_aware = false;
	path->parallel_safe = input->parallel_safe && aggregation->rel->consider_parallel;
	path->pathkeys = NIL;

	/* Groups that do not fit in memory are sent on more than once. */
	path->rows = clamp_row_est(fitting * ngroups + (1 - fitting) * input->rows);
	path->startup_cost =
		input->total_cost - (input->total_cost - input->startup_cost) * saved +
		input->rows * ncolumns * cpu_operator_cost * (KERNEL_SHARE * saved + (1 - saved));
	path->total_cost = path->startup_cost + path->rows * cpu_tuple_cost;

	custom->custom_paths = list_make1(input);
	custom->methods = &path_methods;
	return path;
}

/* Offers the ways of finishing a partial aggregate. */
static void
add_final_paths(const Aggregation *aggregation, Path *partial)
{
	PlannerInfo *root = aggregation->root;
	RelOptInfo *rel = aggregation->rel;
	List *clauses = aggregation->group_clauses;

	if (clauses != NIL && grouping_is_hashable(clauses))
		add_path(rel,
				 (Path *) create_agg_path(root, rel, partial, rel->reltarget, AGG_HASHED,
										  AGGSPLIT_FINAL_DESERIAL, clauses, aggregation->having,
										  &aggregation->final_costs, aggregation->ngroups));
	if (!grouping_is_sortable(clauses))
		return;
	if (root->group_pathkeys != NIL)
		partial = (Path *) create_sort_path(root, rel, partial, root->group_pathkeys, -1);
	add_path(rel, (Path *) create_agg_path(root, rel, partial, rel->reltarget,
										   root->parse->groupClause != NIL ? AGG_SORTED : AGG_PLAIN,
										   AGGSPLIT_FINAL_DESERIAL, clauses, aggregation->having,
										   &aggregation->final_costs, aggregation->ngroups));
}

/*
 * PlanCustomPath.  The planner then points the target list and custom_exprs at the scan tuple, and
 * finds the parameters in custom_exprs.
 */
static Plan *
make_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *target_list, List *clauses,
		  List *children)
{
	CustomScan *plan = makeNode(CustomScan);
	List *scan_list = copyObject(((Plan *) linitial(children))->targetlist);
	List *keys = NIL;
	List *inputs = NIL;
	ListCell *cell;

	foreach(cell, path->path.pathtarget->exprs)
	{
		Aggref *aggregate = lfirst(cell);

		if (!IsA(aggregate, Aggref))
		{
			keys = lappend(keys, lfirst(cell));
			continue;
		}
		scan_list = lappend(scan_list, makeTargetEntry((Expr *) copyObject(aggregate),
													   (AttrNumber) (list_length(scan_list) + 1),
													   NULL, false));
		inputs = lappend(inputs, aggregate->args != NIL
									 ? linitial_node(TargetEntry, aggregate->args)->expr
									 : NULL);
		inputs = lappend(inputs, aggregate->aggfilter);
	}

	plan->scan.plan.targetlist = target_list;
	plan->custom_plans = children;
	plan->custom_scan_tlist = scan_list;
	plan->custom_exprs = copyObject(list_concat_copy(keys, inputs));
	plan->custom_private = list_make1_int(list_length(keys));
	plan->methods = &mars3_aggregate_methods;
	return &plan->scan.plan;
}
