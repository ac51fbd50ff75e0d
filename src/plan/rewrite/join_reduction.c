/*
 * join_reduction.c
 *	  Turns outer joins into inner ones where the rows that they add are filtered out again.
 *
 * In "a LEFT JOIN b ON ... WHERE b.x > 0", no row that is filled up with nulls passes WHERE.
 * PostgreSQL sees that too, but only in a term, when the stages that find unmatched rows exist.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/clauses.h"
#include "parser/parsetree.h"

#include "compat/compat.h"
#include "plan/choices.h"
#include "plan/prepare/prepare.h"
#include "plan/rewrite/join_reduction.h"
#include "querytree/querytree.h"

static bool has_outer_join(const Query *query);
static void reduce_item(Query *query, Node *item, const Bitmapset *required);
static JoinType reduced_type(const JoinExpr *join, const Bitmapset *required);

/*
 * Reduces the outer joins in a query's FROM clause.  The type of a join decides when its lookups
 * and volatile calls are evaluated, so a query that has any is left alone.
 */
void
reduce_join_types(Query *query)
{
	if (has_outer_join(query) && !plan_follows_choice(CHOICE_UNREDUCED_OUTER_JOINS) &&
		repeatability((Node *) query) == REPEATABLE_ALWAYS)
		reduce_item(query, (Node *) query->jointree, NULL);
}

/* Whether a query's own FROM clause has an outer join. */
static bool
has_outer_join(const Query *query)
{
	ListCell *cell;

	foreach(cell, query->rtable)
	{
		const RangeTblEntry *rte = lfirst(cell);

		if (rte->rtekind == RTE_JOIN && rte->jointype != JOIN_INNER)
			return true;
	}
	return false;
}

/* Reduces the joins of a FROM item, whose rows are of no use if a required entry is all nulls. */
static void
reduce_item(Query *query, Node *item, const Bitmapset *required)
{
	JoinExpr *join = (JoinExpr *) item;
	Bitmapset *for_match;
	ListCell *cell;

	check_stack_depth();
	if (IsA(item, FromExpr))
	{
		for_match = bms_union(required, find_nonnullable_rels(((FromExpr *) item)->quals));
		foreach(cell, ((FromExpr *) item)->fromlist)
			reduce_item(query, lfirst(cell), for_match);
		return;
	}
	if (!IsA(item, JoinExpr) || join->larg == NULL)
		return;

	if (join->jointype != JOIN_INNER)
		join->jointype = rt_fetch(join->rtindex, query->rtable)->jointype =
			reduced_type(join, required);
	if (join->jointype == JOIN_FULL)
		return;

	/* A side whose unmatched rows are kept need not meet the join's own condition. */
	for_match = bms_union(required, find_nonnullable_rels(join->quals));
	reduce_item(query, join->larg, join->jointype == JOIN_LEFT ? required : for_match);
	reduce_item(query, join->rarg, join->jointype == JOIN_RIGHT ? required : for_match);
}

/* The type of join that makes no row in which a required entry is filled up with nulls. */
static JoinType
reduced_type(const JoinExpr *join, const Bitmapset *required)
{
	bool keeps_left = (join->jointype == JOIN_LEFT || join->jointype == JOIN_FULL) &&
					  !bms_overlap(item_varnos(join->rarg), required);
	bool keeps_right = (join->jointype == JOIN_RIGHT || join->jointype == JOIN_FULL) &&
					   !bms_overlap(item_varnos(join->larg), required);

	if (keeps_left)
		return keeps_right ? JOIN_FULL : JOIN_LEFT;
	return keeps_right ? JOIN_RIGHT : JOIN_INNER;
}
