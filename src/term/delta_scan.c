/*
 * delta_scan.c
 *	  The custom scan through which terms read deltas.
 *
 * An input in its old form is a UNION ALL of a table and a delta.  The planner
 * can probe the table's index only if the delta can be probed with the same
 * parameters, so the scan has a parameterized form, which hashes the delta.  The
 * union also needs the table's statistics, which the planner would not look for.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/extensible.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/joininfo.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "port/pg_bitutils.h"
#include "utils/selfuncs.h"
#include "utils/syscache.h"

#include "compat/compat.h"
#include "plan/tags.h"
#include "plan/term.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "term/scan_support.h"
#include "term/scans.h"

#define SCAN_NAME "StreamDelta"

/* The bytes that a hashed row takes besides its values, roughly. */
#define HASHED_ROW_OVERHEAD 64

/* A delta has no statistics, and a guess that is too low costs far more than one too high. */
#define LEAST_SELECTIVITY 0.01

/* See offer_hashed_paths(); the cost is a share of a scan's. */
#define FEWEST_TO_HASH 64
#define HASHED_PATH_COST 0.9

/* The fields of a CustomScan's custom_private; custom_exprs has what the keys need. */
enum ScanPrivate
{
	PRIVATE_NAME,
	PRIVATE_KEYS
};

typedef struct HashedRow
{
	struct HashedRow *next;
	uint32 hash;
	int64 weight;
	Row row;
} HashedRow;

typedef struct DeltaScanState
{
	CustomScanState scan;
	Delta *delta;
	DeltaCursor cursor;

	DeltaKeys *keys; /* NULL if the scan yields all rows */
	HashedRow **buckets;
	uint32 mask;
	bool probed;
	uint32 probe_hash;
	HashedRow *next;
} DeltaScanState;

static void offer_paths(PlannerInfo *root, RelOptInfo *rel, Index rti, RangeTblEntry *rte);
static void offer_hashed_paths(PlannerInfo *root, RelOptInfo *rel);
static RelOptInfo *sibling_of(PlannerInfo *root, const RelOptInfo *rel);
static Path *make_path(PlannerInfo *root, RelOptInfo *rel, Relids required_outer);
static bool has_key(const Path *path);
static Cost scan_cost(const RelOptInfo *rel, double rows);
static bool table_statistics(PlannerInfo *root, RangeTblEntry *rte, AttrNumber attnum,
							 VariableStatData *data);
static Plan *make_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist,
					   List *clauses, List *children);
static void begin_scan(CustomScanState *node, EState *estate, int flags);
static TupleTableSlot *next_row(ScanState *node);
static HashedRow *next_match(DeltaScanState *state);
static void hash_delta(DeltaScanState *state);
static void rescan(CustomScanState *node);
static void end_scan(CustomScanState *node);

static const CustomPathMethods path_methods = {.CustomName = SCAN_NAME,
											   .PlanCustomPath = make_plan};
static const TermScanMethods scan_methods = {
	.scan = {.CustomName = SCAN_NAME, .CreateCustomScanState = term_scan_create_state},
	.exec = {.CustomName = SCAN_NAME,
			 .BeginCustomScan = begin_scan,
			 .ExecCustomScan = term_scan_exec,
			 .EndCustomScan = end_scan,
			 .ReScanCustomScan = rescan},
	.state_size = sizeof(DeltaScanState),
	.next_row = next_row,
};

static set_rel_pathlist_hook_type next_pathlist_hook;
static get_relation_stats_hook_type next_stats_hook;

/* Installs the planner hooks, once in a process.  Only processes that run terms need them. */
void
delta_scan_init(void)
{
	static bool installed = false;

	if (installed)
		return;
	installed = true;
	next_pathlist_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = offer_paths;
	next_stats_hook = get_relation_stats_hook;
	get_relation_stats_hook = table_statistics;
	join_order_init();
	estimates_init();
}

/* Replaces the paths of a delta by ours: a plain one, and those that probe it. */
static void
offer_paths(PlannerInfo *root, RelOptInfo *rel, Index rti, RangeTblEntry *rte)
{
	RelOptInfo *sibling;
	ListCell *cell;

	if (!is_delta_scan(rte))
	{
		if (next_pathlist_hook != NULL)
			next_pathlist_hook(root, rel, rti, rte);
		if (rte_is_old_form(rte) && !IS_DUMMY_REL(rel))
			old_scan_wrap_paths(root, rel, rte);
		return;
	}
	if (IS_DUMMY_REL(rel))
		return;

	rel->rows = Max(rel->rows, clamp_row_est(rel->tuples * LEAST_SELECTIVITY));
	rel->pathlist = NIL;
	add_path(rel, make_path(root, rel, rel->lateral_relids));
	band_scan_offer_paths(root, rel);

	if (rel->tuples * (rel->reltarget->width + HASHED_ROW_OVERHEAD) >
		(double) get_hash_memory_limit())
		return;
	if (rel->reloptkind == RELOPT_BASEREL && rel->lateral_relids == NULL)
		offer_hashed_paths(root, rel);
	sibling = sibling_of(root, rel);
	if (sibling == NULL)
		return;
	foreach(cell, sibling->pathlist)
	{
		if (PATH_REQ_OUTER((Path *) lfirst(cell)) != NULL)
			add_path(rel, make_path(root, rel, PATH_REQ_OUTER((Path *) lfirst(cell))));
	}
}

/*
 * Where the planner expects one outer row, it scans a delta in a nested loop, which is
 * quadratic if it is wrong.  These hashed paths cost just less, so they win only then.
 */
static void
offer_hashed_paths(PlannerInfo *root, RelOptInfo *rel)
{
	if (rel->tuples < FEWEST_TO_HASH)
		return;
	for (int other = 1; other < root->simple_rel_array_size; other++)
	{
		RelOptInfo *outer = root->simple_rel_array[other];
		Path *path;

		if (outer == NULL || outer == rel || outer->reloptkind != RELOPT_BASEREL ||
			!have_relevant_joinclause(root, rel, outer))
			continue;
		path = make_path(root, rel, outer->relids);
		if (!has_key(path))
			continue;
		path->rows = path->param_info->ppi_rows;
		path->total_cost = scan_cost(rel, rel->tuples * HASHED_PATH_COST);
		add_path(rel, path);
	}
}

/* The table that comes before this delta in a UNION ALL, or NULL. */
static RelOptInfo *
sibling_of(PlannerInfo *root, const RelOptInfo *rel)
{
	ListCell *cell;

	if (rel->reloptkind != RELOPT_OTHER_MEMBER_REL)
		return NULL;
	foreach(cell, root->append_rel_list)
	{
		AppendRelInfo *member = lfirst(cell);

		if (member->parent_relid == root->append_rel_array[rel->relid]->parent_relid)
			return member->child_relid != rel->relid
					   ? find_base_rel(root, (int) member->child_relid)
					   : NULL;
	}
	return NULL;
}

/* A path with these parameters.  Hashing is done once, so it is not charged to each probe. */
static Path *
make_path(PlannerInfo *root, RelOptInfo *rel, Relids required_outer)
{
	CustomPath *path = term_scan_make_path(root, rel, required_outer, &path_methods);
	double visited = rel->tuples;

	if (has_key(&path->path))
		visited = path->path.rows = 1;
	path->path.startup_cost = rel->baserestrictcost.startup;
	path->path.total_cost = scan_cost(rel, visited);
	return &path->path;
}

/* Whether hashing can serve any of a path's parameters. */
static bool
has_key(const Path *path)
{
	ListCell *cell;

	foreach(cell, term_scan_join_clauses(path))
	{
		if (delta_keys_condition(path->parent, lfirst(cell)) != NULL)
			return true;
	}
	return false;
}

/* The cost of looking at so many of a delta's rows. */
static Cost
scan_cost(const RelOptInfo *rel, double rows)
{
	return rel->baserestrictcost.startup +
		   rows * (cpu_tuple_cost + rel->baserestrictcost.per_tuple);
}

/*
 * Gives a column of an input in its old form the statistics of its table.  The key of a probe
 * counts as unique, or the estimate would multiply with each probe that is joined.
 */
static bool
table_statistics(PlannerInfo *root, RangeTblEntry *rte, AttrNumber attnum, VariableStatData *data)
{
	const RangeTblEntry *table = table_under_old_form(rte, &attnum);

	if (rte_is_probe_key(rte, attnum))
		data->isunique = true;
	if (table == NULL)
		return next_stats_hook != NULL && next_stats_hook(root, rte, attnum, data);
	data->statsTuple =
		SearchSysCache3(STATRELATTINH, ObjectIdGetDatum(table->relid), Int16GetDatum(attnum),
						BoolGetDatum(table->relkind == RELKIND_PARTITIONED_TABLE));
	data->freefunc = ReleaseSysCache;
	data->acl_ok = false;
	return true;
}

/* Turns a path into a plan.  All clauses are checked, whether or not they are probed for. */
static Plan *
make_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist, List *clauses,
		  List *children)
{
	CustomScan *plan = term_scan_make_plan(root, rel, tlist, clauses, &scan_methods);

	plan->custom_private = lappend(plan->custom_private,
								   delta_keys_describe(&path->path, clauses, &plan->custom_exprs));
	return &plan->scan.plan;
}

/* Finds the delta, and prepares the probes. */
static void
begin_scan(CustomScanState *node, EState *estate, int flags)
{
	DeltaScanState *state = (DeltaScanState *) node;
	CustomScan *plan = (CustomScan *) node->ss.ps.plan;
	List *private = plan->custom_private;

	state->delta = term_scan_find_delta(node);
	delta_rewind(&state->cursor, state->delta);
	if (plan->custom_exprs != NIL)
		state->keys =
			delta_keys_begin(list_nth(private, PRIVATE_KEYS), plan->custom_exprs, &node->ss);
}

/* Fetches the next row, with its weight as last column. */
static TupleTableSlot *
next_row(ScanState *node)
{
	DeltaScanState *state = (DeltaScanState *) node;
	TupleTableSlot *slot = ExecClearTuple(node->ss_ScanTupleSlot);
	int ncolumns = state->delta->desc->natts;
	HashedRow plain;
	HashedRow *found = &plain;

	if (state->keys != NULL)
		found = next_match(state);
	else if (delta_next(&state->cursor))
		plain = (HashedRow){.weight = state->cursor.weight, .row = state->cursor.row};
	else
		found = NULL;
	if (found == NULL)
		return slot;

	for (int i = 0; i < ncolumns; i++)
	{
		slot->tts_values[i] = found->row.values[i];
		slot->tts_isnull[i] = found->row.nulls[i];
	}
	slot->tts_values[ncolumns] = Int64GetDatum(found->weight);
	slot->tts_isnull[ncolumns] = false;
	return ExecStoreVirtualTuple(slot);
}

/* The next row whose hash is that of the present parameters, or NULL. */
static HashedRow *
next_match(DeltaScanState *state)
{
	HashedRow *row;

	if (state->buckets == NULL)
		hash_delta(state);
	if (!state->probed)
		state->next = delta_keys_hash_outer(state->keys, &state->probe_hash)
						  ? state->buckets[state->probe_hash & state->mask]
						  : NULL;
	state->probed = true;

	for (row = state->next; row != NULL && row->hash != state->probe_hash;)
		row = row->next;
	state->next = row != NULL ? row->next : NULL;
	return row;
}

/* Builds the hash table, in the query's memory. */
static void
hash_delta(DeltaScanState *state)
{
	TupleDesc desc = state->delta->desc;

	state->mask = pg_nextpower2_32((uint32) state->delta->rows + 1) - 1;
	state->buckets = palloc0(((Size) state->mask + 1) * sizeof(HashedRow *));
	while (delta_next(&state->cursor))
	{
		Row row = state->cursor.row;
		uint32 hash;
		HashedRow *hashed;

		ResetExprContext(state->scan.ss.ps.ps_ExprContext);
		if (!delta_keys_hash_row(state->keys, row, state->cursor.weight, &hash))
			continue;
		hashed = palloc(sizeof(HashedRow));
		*hashed = (HashedRow){.next = state->buckets[hash & state->mask],
							  .hash = hash,
							  .weight = state->cursor.weight,
							  .row = row_copy(desc, desc->natts, row)};
		state->buckets[hash & state->mask] = hashed;
	}
}

/* Starts the delta scan again, perhaps with other parameters. */
static void
rescan(CustomScanState *node)
{
	DeltaScanState *state = (DeltaScanState *) node;

	state->probed = false;
	delta_rewind(&state->cursor, state->delta);
	ExecScanReScan(&node->ss);
}

/* Does nothing, since a delta scan holds only memory. */
static void
end_scan(CustomScanState *node)
{
}
