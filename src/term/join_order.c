/*
 * join_order.c
 *	  Chooses the join order of a term with many inputs.
 *
 * PostgreSQL's search takes time exponential in the number of tables, and a join has a term for
 * each input.  But a term has an obvious start, its delta.  From there, this adds one relation at
 * a time, always the one that looks best.  PostgreSQL still chooses the method of each join.
 */
#include "postgres.h"

#include "optimizer/cost.h"
#include "optimizer/geqo.h"
#include "optimizer/joininfo.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "parser/parsetree.h"

#include "plan/term.h"
#include "term/scans.h"

/* Up to this many relations, the exhaustive search is quick. */
#define MOST_SEARCHED_EXHAUSTIVELY 6

/* How many joins are compared in one step.  It keeps planning linear for a wide star. */
#define MOST_CANDIDATES 8

/* What a row is taken to cost in each later join, in units of cpu_operator_cost. */
#define LATER_JOIN_COST 120

static RelOptInfo *search_joins(PlannerInfo *root, int nrels, List *rels);
static RelOptInfo *find_start(PlannerInfo *root, List *rels);
static RelOptInfo *join_greedily(PlannerInfo *root, RelOptInfo *joined, List *rels);
static RelOptInfo *best_join(PlannerInfo *root, RelOptInfo *joined, List *rels, bool only_linked);

static join_search_hook_type next_search_hook;

/* Installs the planner hook.  Call it once in a process. */
void
join_order_init(void)
{
	next_search_hook = join_search_hook;
	join_search_hook = search_joins;
}

/* The join_search_hook.  Queries that read no delta get the search that they would have had. */
static RelOptInfo *
search_joins(PlannerInfo *root, int nrels, List *rels)
{
	RelOptInfo *start = nrels > MOST_SEARCHED_EXHAUSTIVELY ? find_start(root, rels) : NULL;
	RelOptInfo *joined = start != NULL ? join_greedily(root, start, rels) : NULL;

	if (joined != NULL)
		return joined;
	if (next_search_hook != NULL)
		return next_search_hook(root, nrels, rels);
	if (enable_geqo && nrels >= geqo_threshold)
		return geqo(root, nrels, rels);
	return standard_join_search(root, nrels, rels);
}

/* The smallest delta among these relations that is not on the nullable side of a join, or NULL. */
static RelOptInfo *
find_start(PlannerInfo *root, List *rels)
{
	Relids nullable = NULL;
	RelOptInfo *start = NULL;
	ListCell *cell;

	foreach(cell, root->join_info_list)
		nullable = bms_add_members(nullable, lfirst_node(SpecialJoinInfo, cell)->syn_righthand);
	foreach(cell, rels)
	{
		RelOptInfo *rel = lfirst(cell);

		if (rel->reloptkind == RELOPT_BASEREL &&
			is_delta_scan(planner_rt_fetch(rel->relid, root)) &&
			!bms_overlap(rel->relids, nullable) && (start == NULL || rel->rows < start->rows))
			start = rel;
	}
	return start;
}

/*
 * Joins all relations to one of them, one at a time.  Returns NULL if outer joins allow no such
 * order, as when the nullable side of one is itself a join.
 */
static RelOptInfo *
join_greedily(PlannerInfo *root, RelOptInfo *joined, List *rels)
{
	int njoins = list_length(root->join_rel_list);

	rels = list_delete_ptr(list_copy(rels), joined);
	while (rels != NIL)
	{
		RelOptInfo *next = best_join(root, joined, rels, true);
		ListCell *cell;

		joined = next != NULL ? next : best_join(root, joined, rels, false);
		if (joined == NULL)
		{
			/* Another search must not find the joins of this one.  The hash table is optional. */
			root->join_rel_list = list_truncate(root->join_rel_list, njoins);
			root->join_rel_hash = NULL;
			return NULL;
		}
		foreach(cell, rels)
		{
			if (bms_is_subset(lfirst_node(RelOptInfo, cell)->relids, joined->relids))
				rels = foreach_delete_current(rels, cell);
		}
	}
	return joined;
}

/*
 * The best join of a relation with one of the others, or NULL if none is legal.  With only_linked,
 * cross products do not count.
 */
static RelOptInfo *
best_join(PlannerInfo *root, RelOptInfo *joined, List *rels, bool only_linked)
{
	Cost per_row = LATER_JOIN_COST * cpu_operator_cost * (list_length(rels) - 1);
	RelOptInfo *best = NULL;
	Cost least = 0;
	int ncandidates = 0;
	ListCell *cell;

	foreach(cell, rels)
	{
		RelOptInfo *join;
		Cost cost;

		if (only_linked && !have_relevant_joinclause(root, joined, lfirst(cell)))
			continue;
		join = make_join_rel(root, joined, lfirst(cell));
		if (join == NULL || join->pathlist == NIL)
			continue;
		generate_partitionwise_join_paths(root, join);
		set_cheapest(join);
		if (join->cheapest_total_path->param_info != NULL)
			continue;
		cost = join->cheapest_total_path->total_cost + join->rows * per_row;
		if (best == NULL || cost < least)
		{
			best = join;
			least = cost;
		}
		if (++ncandidates == MOST_CANDIDATES)
			break;
	}
	return best;
}
