/*
 * outer_join.c
 *	  Spells an outer join whose nullable side can change as a union.
 *
 * It is the inner join, and then for each preserved side the rows for which no
 * match EXISTS, filled up with NULLs.  Both sides are used more than once, so one
 * that is more than a plain join of streaming inputs gets a stage of its own.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parsetree.h"

#include "compat/compat.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "plan/prepare/prepare.h"
#include "plan/rewrite/rewrite.h"
#include "plan/tags.h"
#include "querytree/querytree.h"
#include "util/refusal.h"

static Node **find_outer_join(Query *query, Node **place);
static bool needs_rewriting(Query *query, JoinExpr *join);
static Query *join_as_union(Planner *planner, Query *query);
static void filter_nullable_side(FromExpr *pair);
static Query *full_join_as_left_join(Query *query);
static void make_reusable(Planner *planner, RangeTblEntry *rte);
static Query *unmatched_rows(const Query *pairs, int kept);
static Expr *opaque_null(Node *like);

/* Replaces each outer join of a query whose nullable side can change by a subquery with a union. */
void
rewrite_outer_joins(Planner *planner, Query *query)
{
	Node **place;

	while ((place = find_outer_join(query, (Node **) &query->jointree)) != NULL)
	{
		RangeTblEntry *rte = wrap_item(query, place, NIL);
		JoinExpr *join = linitial(rte->subquery->jointree->fromlist);

		/* A join that refers to other items comes back here once those references are gone. */
		if (!rte->lateral)
			rte->subquery = join_as_union(planner, rte->subquery);
		else if (join->jointype == JOIN_FULL && is_streaming((Node *) rte->subquery))
			rte->subquery = full_join_as_left_join(rte->subquery);
	}
}

/* Whether a FROM item holds a streaming input, in a table, a subquery or a join's condition. */
bool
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
	return is_streaming(item);
}

/* The outermost join at or below a place that needs rewriting, or NULL. */
static Node **
find_outer_join(Query *query, Node **place)
{
	JoinExpr *join = (JoinExpr *) *place;
	Node **found = NULL;
	ListCell *cell;

	check_stack_depth();
	if (IsA(*place, FromExpr))
	{
		foreach(cell, ((FromExpr *) *place)->fromlist)
			found = found != NULL ? found : find_outer_join(query, (Node **) &lfirst(cell));
	}
	else if (IsA(*place, JoinExpr) && join->larg != NULL)
	{
		if (needs_rewriting(query, join))
			return place;
		found = find_outer_join(query, &join->larg);
		found = found != NULL ? found : find_outer_join(query, &join->rarg);
	}
	return found;
}

/* Whether a join is an outer one that cannot be left to PostgreSQL as a lookup. */
static bool
needs_rewriting(Query *query, JoinExpr *join)
{
	Node *nullable = join->jointype == JOIN_RIGHT ? join->larg : join->rarg;

	if (join->jointype == JOIN_INNER)
		return false;
	if (join->jointype == JOIN_FULL)
		return item_is_streaming(query, (Node *) join) ||
			   !bms_is_empty(item_references(query, (Node *) join));
	return item_is_streaming(query, nullable) || is_streaming(join->quals) ||
		   (!IsA(nullable, RangeTblRef) && !bms_is_empty(item_references(query, nullable)));
}

/* The union for a query that selects plain columns from one outer join. */
static Query *
join_as_union(Planner *planner, Query *query)
{
	JoinExpr *join = linitial(query->jointree->fromlist);
	JoinType type = join->jointype;
	RangeTblEntry *rte;
	Query *result;

	query->jointree = makeFromExpr(type == JOIN_RIGHT ? list_make2(join->rarg, join->larg)
													  : list_make2(join->larg, join->rarg),
								   join->quals);
	if (type != JOIN_FULL)
		filter_nullable_side(query->jointree);
	make_reusable(planner, wrap_item(query, (Node **) &linitial(query->jointree->fromlist), NIL));
	rte = wrap_item(query, (Node **) &lsecond(query->jointree->fromlist), NIL);
	if (rte->lateral)
		decorrelate_entry(planner, query, list_length(query->rtable));
	make_reusable(planner, rte);

	result = query_union_all(copyObject(query), unmatched_rows(query, 0));
	return type == JOIN_FULL ? query_union_all(result, unmatched_rows(query, 1)) : result;
}

/* Moves the conditions that concern only the second of two items into it. */
static void
filter_nullable_side(FromExpr *pair)
{
	Bitmapset *varnos = item_varnos(lsecond(pair->fromlist));
	List *own = NIL;
	ListCell *cell;

	foreach(cell, conjuncts(pair->quals))
	{
		if (bms_is_subset(referenced_varnos(lfirst(cell)), varnos) &&
			repeatability(lfirst(cell)) == REPEATABLE_ALWAYS)
			own = lappend(own, lfirst(cell));
	}
	pair->quals = conjunction(list_difference_ptr(conjuncts(pair->quals), own));
	lsecond(pair->fromlist) = makeFromExpr(list_make1(lsecond(pair->fromlist)), conjunction(own));
}

/* Spells a query over one FULL JOIN as the left join plus the right side's unmatched rows. */
static Query *
full_join_as_left_join(Query *query)
{
	Query *pairs = copyObject(query);
	JoinExpr *join = linitial(pairs->jointree->fromlist);

	if (repeatability((Node *) query) != REPEATABLE_ALWAYS)
		refuse_construct(
			"a lookup or volatile function in a FULL JOIN that refers to an outer query",
			"Move the reference out of the join.");
	pairs->jointree = makeFromExpr(list_make2(join->larg, join->rarg), join->quals);

	join = linitial(query->jointree->fromlist);
	join->jointype = rt_fetch(join->rtindex, query->rtable)->jointype = JOIN_LEFT;
	return query_union_all(query, unmatched_rows(pairs, 1));
}

/* Compiles a subquery into one block that gives the same rows wherever it is used. */
static void
make_reusable(Planner *planner, RangeTblEntry *rte)
{
	int ncolumns = list_length(query_outputs(rte->subquery));
	List *blocks = compile_query(planner, rte->subquery);
	Query *block = linitial(blocks);

	if (list_length(blocks) > 1 || repeatability((Node *) block) != REPEATABLE_ALWAYS ||
		block_has_probes(block) || bms_is_empty(block_inputs(block)))
		block = block_over(collect_blocks(planner, blocks), ncolumns);
	rte->subquery = block;
}

/* The rows of one side of an inner join, by its position, that have no match. */
static Query *
unmatched_rows(const Query *pairs, int kept)
{
	Query *query = copyObject(unconstify(Query *, pairs));
	Node *other = list_nth(pairs->jointree->fromlist, 1 - kept);
	Expr *match = sublink_create(EXISTS_SUBLINK,
								 subquery_over_item(pairs, other, pairs->jointree->quals, NIL));
	ListCell *cell;

	sublink_set_repeats_join((SubLink *) match);
	foreach(cell, query->targetList)
	{
		TargetEntry *entry = lfirst(cell);

		if (bms_overlap(item_varnos(other), referenced_varnos((Node *) entry->expr)))
			entry->expr = opaque_null((Node *) entry->expr);
	}
	query->jointree = makeFromExpr(list_make1(list_nth(query->jointree->fromlist, kept)), NULL);
	query_clear_unused_entries(query);
	query_add_condition(query, (Node *) make_notclause(match));
	return query;
}

/* A NULL that is not folded into the expressions above it, which could then fail with no row. */
static Expr *
opaque_null(Node *like)
{
	Query *query = query_create();

	query_add_output(query, null_like(like));
	return sublink_create(EXPR_SUBLINK, query);
}
