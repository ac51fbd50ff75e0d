/*
 * estimates.c
 *	  Corrects the planner's guesses at row counts in a term that has a large delta.
 *
 * Deltas have no statistics, so a join is often estimated at one row.  For one outer row, a nested
 * loop that reads all of the next input looks cheapest, and is quadratic if there are more.  So no
 * join is taken to yield fewer than a few rows.
 *
 * A table of a few rows never changes enough to be analyzed, and until then counts as ten pages of
 * unknown values.  The planner would probe its index for each change rather than hash it.  A term
 *is planned again when a table grows, so it can go by the real size.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"

#include "plan/term.h"
#include "term/scans.h"

#define LARGE_DELTA_ROWS 64
#define LEAST_JOIN_ROWS 4

static void lower_table_estimate(PlannerInfo *root, Oid relid, bool is_parent, RelOptInfo *rel);
static void raise_join_estimate(PlannerInfo *root, RelOptInfo *join, RelOptInfo *outer,
								RelOptInfo *inner, JoinType type, JoinPathExtraData *extra);
static bool has_large_delta(const PlannerInfo *root);

static get_relation_info_hook_type next_info_hook;
static set_join_pathlist_hook_type next_pathlist_hook;

/* Installs the planner hooks.  Call it once in a process. */
void
estimates_init(void)
{
	next_info_hook = get_relation_info_hook;
	get_relation_info_hook = lower_table_estimate;
	next_pathlist_hook = set_join_pathlist_hook;
	set_join_pathlist_hook = raise_join_estimate;
}

/*
 * The get_relation_info_hook, which gives a heap no more pages than it has, but at least one.
 * Partitions are left alone, since the cache of plans does not watch their sizes.
 */
static void
lower_table_estimate(PlannerInfo *root, Oid relid, bool is_parent, RelOptInfo *rel)
{
	Relation table;
	BlockNumber pages;
	ListCell *cell;

	if (next_info_hook != NULL)
		next_info_hook(root, relid, is_parent, rel);
	if (is_parent || rel->reloptkind != RELOPT_BASEREL || !has_large_delta(root))
		return;
	table = table_open(relid, NoLock);
	pages = table->rd_tableam == GetHeapamTableAmRoutine() ? RelationGetNumberOfBlocks(table)
														   : rel->pages;
	table_close(table, NoLock);
	pages = Max(pages, 1);
	if (pages >= rel->pages)
		return;

	rel->tuples = clamp_row_est(rel->tuples * pages / rel->pages);
	rel->pages = pages;
	foreach(cell, rel->indexlist)
	{
		IndexOptInfo *index = lfirst(cell);

		index->tuples = Min(index->tuples, rel->tuples);
	}
}

/* The set_join_pathlist_hook, which puts a floor under the rows of a join and of its paths. */
static void
raise_join_estimate(PlannerInfo *root, RelOptInfo *join, RelOptInfo *outer, RelOptInfo *inner,
					JoinType type, JoinPathExtraData *extra)
{
	ListCell *cell;

	if (next_pathlist_hook != NULL)
		next_pathlist_hook(root, join, outer, inner, type, extra);
	if (join->rows >= LEAST_JOIN_ROWS || !has_large_delta(root))
		return;
	join->rows = LEAST_JOIN_ROWS;
	foreach(cell, join->pathlist)
	{
		Path *path = lfirst(cell);

		if (path->param_info == NULL)
			path->rows = LEAST_JOIN_ROWS;
	}
}

/* Whether a query reads a large delta, by itself or in an input's old form. */
static bool
has_large_delta(const PlannerInfo *root)
{
	ListCell *cell;

	foreach(cell, root->parse->rtable)
	{
		const RangeTblEntry *rte = lfirst(cell);

		if (is_delta_scan(rte) && rte->enrtuples >= LARGE_DELTA_ROWS)
			return true;
	}
	return false;
}
