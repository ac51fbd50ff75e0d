/*
 * from_clause.c
 *	  Compiles FROM, WHERE and the select list.
 *
 * The query is brought to normal form, and each streaming subquery in FROM is
 * merged into it.  A subquery of several blocks makes as many copies of the
 * query, since joins distribute over UNION ALL.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "compat/compat.h"
#include "plan/choices.h"
#include "plan/clock.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "plan/prepare/prepare.h"
#include "plan/prepare/whole_rows.h"
#include "plan/rewrite/comparisons.h"
#include "plan/rewrite/join_reduction.h"
#include "plan/rewrite/rewrite.h"
#include "plan/stages/stages.h"
#include "plan/tags.h"
#include "querytree/querytree.h"

/* Beyond this many, storing a union's rows is cheaper than running a join for each branch. */
#define MAX_BLOCKS 64

static void normalize(Query *query, Node *item, List **items, List **conditions);
static Query *decorrelate_laterals(Planner *planner, Query *query);
static List *subquery_blocks(Planner *planner, Query *query, Index varno, int copies);
static Query *merge_subquery(Query *block, Index varno, Query *subquery);

/* The blocks of a query that has only FROM, WHERE and a select list.  The query is consumed. */
List *
compile_select(Planner *planner, Query *query)
{
	List *items = NIL;
	List *conditions = NIL;
	List *blocks;
	ListCell *cell;

	query_set_outputs(query, query_outputs(query));
	move_sublinks_out_of_entries(query);
	reduce_join_types(query);
	rewrite_outer_joins(planner, query);
	resolve_whole_rows(query);
	normalize(query, (Node *) query->jointree, &items, &conditions);
	query->jointree = makeFromExpr(items, conjunction(conditions));
	query_clear_unused_entries(query);
	query = decorrelate_laterals(planner, query);

	blocks = list_make1(query);
	foreach(cell, query->rtable)
	{
		RangeTblEntry *rte = lfirst(cell);
		List *merged = NIL;
		ListCell *branch;
		ListCell *block;

		if (rte->rtekind != RTE_SUBQUERY || !is_streaming((Node *) rte->subquery))
			continue;
		foreach(branch, subquery_blocks(planner, query, foreach_current_index(cell) + 1,
										list_length(blocks)))
		{
			foreach(block, blocks)
				merged =
					lappend(merged, merge_subquery(lfirst(block), foreach_current_index(cell) + 1,
												   copyObject((Query *) lfirst(branch))));
		}
		blocks = merged;
	}
	foreach(cell, blocks)
	{
		Query *block = clock_keep_unrepeatable(planner, lfirst(cell));

		lfirst(cell) = compile_sublinks(planner, compile_thresholds(planner, block));
		guard_by_demand(planner, lfirst(cell));
	}
	return blocks;
}

/* A query in normal form, with the FROM items in these entries replaced by a stage's output. */
Query *
block_store_items(Planner *planner, Query *query, Bitmapset *varnos)
{
	List *conditions = block_conditions_within(query, varnos);
	Query *part;
	ListCell *cell;

	foreach(cell, conditions)
	{
		if (is_streaming(lfirst(cell)))
			conditions = foreach_delete_current(conditions, cell);
	}
	part = block_extract(&query, varnos, conditions,
						 repeatability((Node *) query) != REPEATABLE_ALWAYS
							 ? input_key_vars(planner, query, varnos)
							 : NIL);
	block_bind_extracted(query, collect_blocks(planner, compile_select(planner, part)));
	return query;
}

/*
 * Appends the normal form of a FROM item to "items", and the conditions of its
 * inner joins to "conditions".  The outer joins that are left only attach lookups
 * and probes.
 */
static void
normalize(Query *query, Node *item, List **items, List **conditions)
{
	JoinExpr *join = (JoinExpr *) item;
	ListCell *cell;

	check_stack_depth();
	if (IsA(item, FromExpr))
	{
		foreach(cell, ((FromExpr *) item)->fromlist)
			normalize(query, lfirst(cell), items, conditions);
		*conditions = list_concat(*conditions, conjuncts(((FromExpr *) item)->quals));
	}
	else if (!IsA(item, JoinExpr) || join->jointype == JOIN_FULL)
		*items = lappend(*items, item);
	else if (join->jointype == JOIN_INNER)
	{
		normalize(query, join->larg, items, conditions);
		normalize(query, join->rarg, items, conditions);
		*conditions = list_concat(*conditions, conjuncts(join->quals));
	}
	else
	{
		Node *preserved = join->jointype == JOIN_RIGHT ? join->rarg : join->larg;
		Node *nullable = join->jointype == JOIN_RIGHT ? join->larg : join->rarg;

		if (preserved != NULL)
			normalize(query, preserved, items, conditions);
		join->jointype = rt_fetch(join->rtindex, query->rtable)->jointype = JOIN_LEFT;
		join->larg = NULL;
		join->rarg = nullable;
		*items = lappend(*items, join);
	}
}

/*
 * A query in normal form, without streaming subqueries that refer to its other
 * items.  Those items will be read twice, so they are stored unless they are repeatable.
 */
static Query *
decorrelate_laterals(Planner *planner, Query *query)
{
	for (int i = 0; i < list_length(query->jointree->fromlist); i++)
	{
		RangeTblRef *item = list_nth(query->jointree->fromlist, i);
		Bitmapset *needed = block_items_needed_for(query, item_references(query, (Node *) item));
		Query *rest = query;

		if (!IsA(item, RangeTblRef) || bms_is_empty(needed) ||
			!item_is_streaming(query, (Node *) item))
			continue;
		if (repeatability((Node *) block_extract(&rest, needed, NIL, NIL)) != REPEATABLE_ALWAYS)
		{
			query = block_store_items(planner, query, needed);
			i = 0;
		}
		else
			decorrelate_entry(planner, query, item->rtindex);
	}
	return query;
}

/*
 * The blocks to merge in place of a subquery.  It gets a stage of its own if
 * merging would evaluate something a different number of times, or before a
 * security barrier's conditions, or would multiply the terms of its probes.
 */
static List *
subquery_blocks(Planner *planner, Query *query, Index varno, int copies)
{
	const RangeTblEntry *rte = rt_fetch(varno, query->rtable);
	bool stores_probed = list_length(query->jointree->fromlist) > 1;
	int ncolumns = list_length(query_outputs(rte->subquery));
	bool needs_stage = rte->security_barrier;
	List *blocks;
	ListCell *cell;

	/* Merged with a probe of the clock, stamps and lookups would be evaluated at each tick. */
	stores_probed |=
		plan_reads_clock(planner->plan) && repeatability((Node *) query) == REPEATABLE_NEVER;

	blocks = compile_limited(planner, rte->subquery, rank_limit_on(query, varno));

	/* A domain is a grouping, so its one block reads one stage. */
	if (rte_is_domain(rte))
		rte_set_domain(linitial(linitial_node(Query, blocks)->rtable));
	foreach(cell, blocks)
		needs_stage |= lfirst_node(Query, cell)->hasTargetSRFs ||
					   plan_contains_volatile(lfirst(cell)) ||
					   (stores_probed && block_has_probes(lfirst(cell)));
	if (!needs_stage && (copies == 1 || copies * list_length(blocks) <= MAX_BLOCKS))
		return blocks;

	/* A later stage that remembers must be able to tell these rows apart too. */
	if (list_length(blocks) == 1 && repeatability(linitial(blocks)) != REPEATABLE_ALWAYS)
	{
		Query *block = linitial(blocks);

		foreach(cell, input_key_vars(planner, block, block_inputs(block)))
			query_add_output(block, lfirst(cell));
	}
	return list_make1(block_over(collect_blocks(planner, blocks), ncolumns));
}

/* A copy of the block with one of its subqueries replaced by the contents of another block. */
static Query *
merge_subquery(Query *block, Index varno, Query *subquery)
{
	List *items = NIL;
	ListCell *cell;

	CHECK_FOR_INTERRUPTS();
	OffsetVarNodes((Node *) subquery, list_length(block->rtable), 0);
	block = query_substitute(block, varno, query_outputs(subquery));
	clear_entry(rt_fetch(varno, block->rtable));
	compat_copy_range_table(block, subquery);

	foreach(cell, block->jointree->fromlist)
	{
		Node *item = lfirst(cell);

		if (IsA(item, RangeTblRef) && ((RangeTblRef *) item)->rtindex == (int) varno)
			items = list_concat(items, subquery->jointree->fromlist);
		else
			items = lappend(items, item);
	}
	block->jointree = makeFromExpr(
		items,
		conjunction(list_concat(conjuncts(subquery->jointree->quals),
								guard_by_subquery(conjuncts(block->jointree->quals), subquery))));
	block->hasSubLinks |= subquery->hasSubLinks;
	block->hasRowSecurity |= subquery->hasRowSecurity;
	return block;
}
