/*
 * select.c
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

#include "compat.h"
#include "plan/internal.h"

/* Beyond this many, storing a union's rows is cheaper than running a join for each branch. */
#define MAX_BLOCKS 64

static void normalize(Query *query, Node *item, List **items, List **conditions);
static bool item_is_streaming(Query *query, Node *item);
static bool has_streaming_sublink(Query *query);
static bool streaming_sublink_walker(Node *node, void *context);
static List *subquery_blocks(Planner *planner, const RangeTblEntry *rte, int copies);
static Query *merge_subquery(Query *block, Index varno, Query *subquery);

/* The blocks of a query with no clauses but those.  The query is consumed. */
List *
compile_select(Planner *planner, Query *query)
{
	List *items = NIL;
	List *conditions = NIL;
	List *blocks;
	ListCell *cell;

	query_set_outputs(query, query_outputs(query));
	if (has_streaming_sublink(query))
		refuse("STREAMING in a subquery outside FROM", "Join to the table instead.");

	normalize(query, (Node *) query->jointree, &items, &conditions);
	query->jointree = makeFromExpr(items, conjunction(conditions));
	query_clear_unused_entries(query);

	blocks = list_make1(query);
	foreach(cell, query->rtable)
	{
		RangeTblEntry *rte = lfirst(cell);
		List *merged = NIL;
		ListCell *branch;
		ListCell *block;

		if (rte->rtekind != RTE_SUBQUERY || !is_streaming((Node *) rte->subquery))
			continue;
		foreach(branch, subquery_blocks(planner, rte, list_length(blocks)))
		{
			foreach(block, blocks)
				merged =
					lappend(merged, merge_subquery(lfirst(block), foreach_current_index(cell) + 1,
												   copyObject((Query *) lfirst(branch))));
		}
		blocks = merged;
	}
	return blocks;
}

/*
 * Appends the normal form of a FROM item to "items", and the conditions of its
 * inner joins to "conditions".  Neither changes the result, since no streaming
 * input is on the nullable side of a join.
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
	else if (!IsA(item, JoinExpr) ||
			 (join->jointype == JOIN_FULL && !item_is_streaming(query, item)))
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

		if (join->jointype == JOIN_FULL || item_is_streaming(query, nullable))
			refuse("STREAMING on the nullable side of an outer join",
				   "Use an inner join, or read that table as a lookup, without STREAMING.");
		if (preserved != NULL)
			normalize(query, preserved, items, conditions);
		join->jointype = rt_fetch(join->rtindex, query->rtable)->jointype = JOIN_LEFT;
		join->larg = NULL;
		join->rarg = nullable;
		*items = lappend(*items, join);
	}
}

/* Whether a FROM item holds a streaming input. */
static bool
item_is_streaming(Query *query, Node *item)
{
	Bitmapset *varnos = item_varnos(item);
	int varno = -1;

	while ((varno = bms_next_member(varnos, varno)) >= 0)
	{
		RangeTblEntry *rte = rt_fetch(varno, query->rtable);

		if (is_input(rte) || is_streaming((Node *) rte->subquery))
			return true;
	}
	return false;
}

/* Whether an expression of this query level has a streaming subquery. */
static bool
has_streaming_sublink(Query *query)
{
	return query_tree_walker(query, streaming_sublink_walker, NULL, QTW_IGNORE_RT_SUBQUERIES);
}

/* The work of has_streaming_sublink(). */
static bool
streaming_sublink_walker(Node *node, void *context)
{
	return is_streaming(node);
}

/*
 * The blocks to merge in place of a subquery.  It gets a stage of its own if
 * merging would evaluate something a different number of times, or before a
 * security barrier's conditions.
 */
static List *
subquery_blocks(Planner *planner, const RangeTblEntry *rte, int copies)
{
	int ncolumns = list_length(query_outputs(rte->subquery));
	bool needs_stage = rte->security_barrier;
	List *blocks;
	ListCell *cell;

	if (contain_vars_of_level((Node *) rte->subquery, 1))
		refuse("STREAMING in a LATERAL subquery that refers to other tables",
			   "Join to the table instead.");

	blocks = compile_query(planner, rte->subquery);
	foreach(cell, blocks)
		needs_stage |=
			lfirst_node(Query, cell)->hasTargetSRFs || contain_volatile_functions(lfirst(cell));
	if (!needs_stage && (copies == 1 || copies * list_length(blocks) <= MAX_BLOCKS))
		return blocks;

	/* A later stage that remembers must be able to tell these rows apart too. */
	if (list_length(blocks) == 1 && steadiness(linitial(blocks)) != STEADY_ALWAYS)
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
	block->jointree =
		makeFromExpr(items, conjunction(list_concat(conjuncts(subquery->jointree->quals),
													conjuncts(block->jointree->quals))));
	block->hasSubLinks |= subquery->hasSubLinks;
	block->hasRowSecurity |= subquery->hasRowSecurity;
	return block;
}
