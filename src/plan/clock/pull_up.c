/*
 * pull_up.c
 *	  Moves the clock out of subqueries in FROM, into the comparisons that use it.
 *
 * In "WITH p AS (SELECT now() - '1h' AS since) ... WHERE at > since", the rows of p change at every
 * tick, and so would all rows that are joined to them.  As "at > now() - '1h'", a tick costs only
 * the rows that cross.  A column such as "now() - at" is taken apart: the subquery selects "at",
 * and the comparison subtracts.  Where that is not possible, the clock stays where it is.
 *
 * A column that also serves something else must not be a stamp there and the present time in the
 * comparison.  If it belongs to an event or a lookup, it is not copied.  Otherwise it is refreshed.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "compat/compat.h"
#include "plan/choices.h"
#include "plan/clock/internal.h"
#include "plan/prepare/prepare.h"
#include "plan/tags.h"
#include "querytree/querytree.h"

/* What becomes of the columns of subqueries. */
typedef struct Pulling
{
	List *stamps; /* the TargetEntries of events and lookups that have been copied out */
	List *others; /* the other copied ones in which the clock meets no row */
	List *pinned; /* the clock calls that must not be copied */
} Pulling;

/* Where an expression stands. */
typedef struct Place
{
	List *queries;	/* its own, and then those around that */
	bool sees_rows; /* it may refer to any column of its query's FROM clause */
	Pulling *pulling;
	List *keys;		   /* the GROUP BY expressions that it must keep as they are */
	bool for_constant; /* only columns without a clock are wanted */
} Place;

/* The taking apart of one column of a subquery. */
typedef struct Split
{
	RangeTblEntry *rte;
	const Var *reference;
	List *keys; /* the subquery's GROUP BY expressions */
} Split;

static List *stamps_in_use(Query *query);
static void pull_into_query(Query *query, const Place *around);
static List *keys_to_keep(Query *query);
static bool pull_into_comparisons(Node *node, const Place *place);
static void pull_into_comparison(Node *comparison, Node *left, Node *right, const Place *place);
static Node *expand_columns(Node *node, const Place *place);
static Node *expand_column(Var *var, const Place *place);
static bool is_stamp_column(Query *query, Query *subquery, const TargetEntry *entry, List *keys);
static bool can_split(Query *query, const Var *var, Node *expr, List *keys);
static bool is_nullable(Node *item, Index varno);
static Node *refer_to_parts(Node *node, Split *split);
static AttrNumber add_column(RangeTblEntry *rte, Expr *expr);
static bool is_referenced(Query *query, Index varno, AttrNumber attnum);
static void drop_unused_clocks(Query *query);
static Node *drop_empty_items(Query *query, Node *item);
static bool is_empty_item(Query *query, Node *item);

/*
 * Rewrites a query in place.  *left_behind gets the clock calls that have been copied into a
 * comparison, and still serve something else.
 */
void
clock_pull_up(Query *query, List **left_behind)
{
	Pulling pulling = {.pinned = stamps_in_use(query)};

	pull_into_query(query, &(Place){.pulling = &pulling});
	*left_behind = list_concat(*left_behind, clock_calls_in((Node *) pulling.others));
}

/*
 * The clock calls of events and lookups that the rewrite would leave behind, by a trial on a
 * copy.
 */
static List *
stamps_in_use(Query *query)
{
	Query *trial = copyObject(query);
	List *copies = clock_calls_in((Node *) trial);
	List *calls = clock_calls_in((Node *) query);
	Pulling pulling = {0};
	List *left_behind;
	List *found = NIL;
	ListCell *call;
	ListCell *copy;

	pull_into_query(trial, &(Place){.pulling = &pulling});
	left_behind = clock_calls_in((Node *) pulling.stamps);
	forboth(call, calls, copy, copies)
	{
		if (list_member_ptr(left_behind, lfirst(copy)))
			found = lappend(found, lfirst(call));
	}
	return found;
}

/* Rewrites one query level, and then those in its FROM and WITH clauses. */
static void
pull_into_query(Query *query, const Place *around)
{
	Place rows = {.queries = lcons(query, list_copy(around->queries)),
				  .sees_rows = true,
				  .pulling = around->pulling};
	Place groups = rows;
	ListCell *cell;

	check_stack_depth();
	if (!is_streaming((Node *) query) &&
		(reads_lookup((Node *) query) ||
		 (clock_calls_in((Node *) query) == NIL && !depends_on_row((Node *) query))))
		return;

	groups.sees_rows = !is_grouped(query);
	groups.keys = keys_to_keep(query);
	pull_into_comparisons((Node *) query->jointree, &rows);
	pull_into_comparisons((Node *) query->targetList, &groups);
	pull_into_comparisons(query->havingQual, &groups);
	if (query->setOperations == NULL && clock_calls_in((Node *) query) != NIL)
		drop_unused_clocks(query);

	foreach(cell, query->rtable)
	{
		if (lfirst_node(RangeTblEntry, cell)->rtekind == RTE_SUBQUERY)
			pull_into_query(lfirst_node(RangeTblEntry, cell)->subquery, &rows);
	}
	foreach(cell, query->cteList)
		pull_into_query(castNode(Query, lfirst_node(CommonTableExpr, cell)->ctequery), &rows);
}

/*
 * Copies of the GROUP BY expressions in which a comparison around them must expand no column.
 * Otherwise "day - today" in HAVING would no longer be the key, and a column that a grouping set
 * leaves out would no longer be null.
 */
static List *
keys_to_keep(Query *query)
{
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, get_sortgrouplist_exprs(query->groupClause, query->targetList))
	{
		if (!IsA(lfirst(cell), Var) || query->groupingSets != NIL)
			keys = lappend(keys, copyObjectImpl(lfirst(cell)));
	}
	return keys;
}

/* A tree walker that rewrites each comparison in an expression, and each subquery. */
static bool
pull_into_comparisons(Node *node, const Place *place)
{
	Place inner = *place;
	Node *left;
	Node *right;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		pull_into_query((Query *) node, place);
		return false;
	}
	if (IsA(node, Aggref))
		inner.sees_rows = ((Aggref *) node)->agglevelsup == 0;

	/* Each copy of a key gets the same changes to its own comparisons, so all stay equal. */
	if (inner.sees_rows || list_member(place->keys, node))
		inner.keys = NIL;
	if (comparison_sides(node, &left, &right))
		pull_into_comparison(node, left, right, &inner);
	return expression_tree_walker(node, pull_into_comparisons, &inner);
}

/*
 * Expands the columns of a comparison, if that leaves it with both a clock and a row.  In
 * "seen > now() - '1h'", a column that is a stamp must stay one.
 */
static void
pull_into_comparison(Node *comparison, Node *left, Node *right, const Place *place)
{
	Place wanted = *place;
	Pulling pulling = {.pinned = place->pulling->pinned};
	Node *expanded;

	wanted.pulling = &pulling;
	wanted.for_constant = clock_calls_in(left) != NIL || clock_calls_in(right) != NIL;
	expanded = expression_tree_mutator(comparison, expand_columns, &wanted);
	if (clock_calls_in(expanded) == NIL || !depends_on_row(expanded))
		return;

	place->pulling->stamps = list_concat(place->pulling->stamps, pulling.stamps);
	place->pulling->others = list_concat(place->pulling->others, pulling.others);
	if (IsA(comparison, RowCompareExpr))
		*(RowCompareExpr *) comparison = *(RowCompareExpr *) expanded;
	else if (IsA(comparison, ScalarArrayOpExpr))
		((ScalarArrayOpExpr *) comparison)->args = ((ScalarArrayOpExpr *) expanded)->args;
	else if (IsA(comparison, FuncExpr))
		((FuncExpr *) comparison)->args = ((FuncExpr *) expanded)->args;
	else
		((OpExpr *) comparison)->args = ((OpExpr *) expanded)->args;
}

/* A mutator that applies expand_column(), except within aggregates, subqueries and keys. */
static Node *
expand_columns(Node *node, const Place *place)
{
	if (node == NULL || IsA(node, Aggref) || IsA(node, GroupingFunc) || IsA(node, WindowFunc) ||
		IsA(node, SubLink) || list_member(place->keys, node))
		return node;
	if (IsA(node, Var))
		return expand_column((Var *) node, place);
	return expression_tree_mutator(node, expand_columns, unconstify(Place *, place));
}

/*
 * The expression behind a column of a subquery, if it is constant or reads the clock, and can be
 * evaluated outside.  Otherwise the column itself.
 */
static Node *
expand_column(Var *var, const Place *place)
{
	Query *query = list_nth(place->queries, (int) var->varlevelsup);
	RangeTblEntry *rte = rt_fetch(var->varno, query->rtable);
	Query *subquery = rte->subquery;
	Split split = {.rte = rte, .reference = var};
	Place inside = *place;
	TargetEntry *entry;
	Node *expr;
	ListCell *cell;

	if (rte->rtekind != RTE_SUBQUERY || var->varattno <= 0 || subquery->setOperations != NULL ||
		subquery->groupingSets != NIL || query_shared_id(subquery) != 0 ||
		(var->varlevelsup > 0 && query->groupingSets != NIL))
		return (Node *) var;

	entry = get_tle_by_resno(subquery->targetList, var->varattno);
	foreach(cell, clock_calls_in((Node *) entry))
	{
		if (list_member_ptr(place->pulling->pinned, lfirst(cell)))
			return (Node *) var;
	}

	inside.queries = lcons(subquery, list_copy_tail(place->queries, (int) var->varlevelsup));
	inside.sees_rows = place->sees_rows && var->varlevelsup == 0 && !is_grouped(subquery) &&
					   is_streaming((Node *) subquery);
	inside.keys = keys_to_keep(subquery);
	expr = expand_columns((Node *) entry->expr, &inside);
	if (plan_contains_volatile(expr) || expression_returns_set(expr) || checkExprHasSubLink(expr) ||
		(clock_calls_in(expr) != NIL ? place->for_constant : depends_on_row(expr)))
		return (Node *) var;

	/* Where an outer join finds no row, the expression must be null as the column is. */
	if (is_nullable((Node *) query->jointree, var->varno) &&
		(!depends_on_row(expr) || contain_nonstrict_functions(expr)))
		return (Node *) var;

	split.keys = get_sortgrouplist_exprs(subquery->groupClause, subquery->targetList);
	if (depends_on_row(expr) && !(place->sees_rows && can_split(query, var, expr, split.keys)))
		return (Node *) var;
	if (is_stamp_column(query, subquery, entry, split.keys))
		place->pulling->stamps = lappend(place->pulling->stamps, entry);
	else if (is_constant_table((Node *) subquery) || !depends_on_row((Node *) entry->expr))
		place->pulling->others = lappend(place->pulling->others, entry);
	return refer_to_parts(copyObject(expr), &split);
}

/*
 * Whether a column of a subquery, which has these group keys, is evaluated once for an event or a
 * lookup.  The subquery is in the FROM clause of "query".
 */
static bool
is_stamp_column(Query *query, Query *subquery, const TargetEntry *entry, List *keys)
{
	if (is_streaming((Node *) subquery))
		return query_reads_events(subquery) &&
			   (query_keeps_rows(subquery) || list_member(keys, entry->expr));
	return reads_lookup((Node *) subquery) ||
		   (!is_constant_table((Node *) subquery) && query_reads_events(query));
}

/* Whether a subquery can be given further columns for the parts of one that it has. */
static bool
can_split(Query *query, const Var *var, Node *expr, List *keys)
{
	Query *subquery = rt_fetch(var->varno, query->rtable)->subquery;

	return var->varlevelsup == 0 && !is_constant_table((Node *) subquery) &&
		   (subquery->distinctClause == NIL || subquery->hasDistinctOn) &&
		   clock_calls_in((Node *) keys) == NIL &&
		   !is_referenced(query, var->varno, InvalidAttrNumber);
}

/* Whether an outer join in a FROM item can fill an entry up with nulls. */
static bool
is_nullable(Node *item, Index varno)
{
	JoinExpr *join = (JoinExpr *) item;
	ListCell *cell;

	if (IsA(item, JoinExpr))
	{
		bool is_left = bms_is_member((int) varno, item_varnos(join->larg));

		if (!is_left && !bms_is_member((int) varno, item_varnos(join->rarg)))
			return false;
		return join->jointype == JOIN_FULL ||
			   join->jointype == (is_left ? JOIN_RIGHT : JOIN_LEFT) ||
			   is_nullable(is_left ? join->larg : join->rarg, varno);
	}
	foreach(cell, IsA(item, FromExpr) ? ((FromExpr *) item)->fromlist : NIL)
	{
		if (is_nullable(lfirst(cell), varno))
			return true;
	}
	return false;
}

/* A mutator that replaces what only a subquery can evaluate by references to columns of it. */
static Node *
refer_to_parts(Node *node, Split *split)
{
	Var *column;

	if (node == NULL)
		return NULL;
	if (!IsA(node, Var) && !IsA(node, Aggref) && !IsA(node, GroupingFunc) &&
		!IsA(node, WindowFunc) && !(list_member(split->keys, node) && depends_on_row(node)))
		return expression_tree_mutator(node, refer_to_parts, split);

	column = copyObject(unconstify(Var *, split->reference));
	column->varattno = column->varattnosyn = add_column(split->rte, (Expr *) node);
	column->varnosyn = column->varno;
	column->vartype = exprType(node);
	column->vartypmod = exprTypmod(node);
	column->varcollid = exprCollation(node);
	return (Node *) column;
}

/* The number of the subquery's column that has this expression, which is added if need be. */
static AttrNumber
add_column(RangeTblEntry *rte, Expr *expr)
{
	List *outputs = query_outputs(rte->subquery);
	int ncolumns = list_length(outputs);
	AttrNumber number = (AttrNumber) position_in(&outputs, expr);
	char *name = psprintf("c%d", number);
	ListCell *cell;

	if (number <= ncolumns)
		return number;
	rte->subquery->targetList = list_insert_nth(rte->subquery->targetList, ncolumns,
												makeTargetEntry(expr, number, name, false));
	foreach(cell, rte->subquery->targetList)
		lfirst_node(TargetEntry, cell)->resno = (AttrNumber) (foreach_current_index(cell) + 1);
	rte->eref->colnames = lappend(rte->eref->colnames, makeString(name));
	return number;
}

/* Whether a query refers to this column of an entry, or to its whole row. */
static bool
is_referenced(Query *query, Index varno, AttrNumber attnum)
{
	ListCell *cell;

	foreach(cell, pull_vars_of_level((Node *) query, 0))
	{
		const Var *var = lfirst(cell);

		if (IsA(var, Var) && (Index) var->varno == varno &&
			(var->varattno == attnum || var->varattno == InvalidAttrNumber))
			return true;
	}
	return false;
}

/* Makes null of the columns in FROM that nothing uses, as they may hold or lead to a clock. */
static void
drop_unused_clocks(Query *query)
{
	ListCell *cell;
	ListCell *column;

	foreach(cell, query->rtable)
	{
		Query *subquery = lfirst_node(RangeTblEntry, cell)->subquery;

		if (lfirst_node(RangeTblEntry, cell)->rtekind != RTE_SUBQUERY ||
			subquery->setOperations != NULL || query_shared_id(subquery) != 0 ||
			clock_calls_in((Node *) subquery) == NIL)
			continue;
		foreach(column, subquery->targetList)
		{
			TargetEntry *entry = lfirst(column);
			Node *expr = (Node *) entry->expr;

			if (entry->ressortgroupref == 0 && !plan_contains_volatile(expr) &&
				!expression_returns_set(expr) &&
				!is_referenced(query, foreach_current_index(cell) + 1, entry->resno))
				entry->expr = null_like(expr);
		}
		subquery->hasWindowFuncs = contain_windowfuncs((Node *) subquery->targetList);
	}
	query->jointree = (FromExpr *) drop_empty_items(query, (Node *) query->jointree);
	query_clear_unused_entries(query);
}

/* A FROM item without the inner joins to subqueries that have nothing left to give. */
static Node *
drop_empty_items(Query *query, Node *item)
{
	JoinExpr *join = (JoinExpr *) item;
	FromExpr *from = (FromExpr *) item;
	ListCell *cell;

	if (IsA(item, JoinExpr))
	{
		join->larg = drop_empty_items(query, join->larg);
		join->rarg = drop_empty_items(query, join->rarg);
		if (join->jointype != JOIN_INNER ||
			!(is_empty_item(query, join->larg) || is_empty_item(query, join->rarg)))
			return item;
		from = makeFromExpr(list_make2(join->larg, join->rarg), join->quals);
	}
	else if (!IsA(item, FromExpr))
		return item;

	foreach(cell, from->fromlist)
	{
		if (list_length(from->fromlist) > 1 && is_empty_item(query, lfirst(cell)))
			from->fromlist = foreach_delete_current(from->fromlist, cell);
		else
			lfirst(cell) = drop_empty_items(query, lfirst(cell));
	}
	return (Node *) from;
}

/* Whether a FROM item is a subquery of exactly one row, to which nothing refers. */
static bool
is_empty_item(Query *query, Node *item)
{
	Index varno = IsA(item, RangeTblRef) ? ((RangeTblRef *) item)->rtindex : 0;
	Query *subquery = varno != 0 ? rt_fetch(varno, query->rtable)->subquery : NULL;

	return subquery != NULL && subquery->rtable == NIL && subquery->jointree->quals == NULL &&
		   query_keeps_rows(subquery) && !subquery->hasTargetSRFs &&
		   !plan_contains_volatile((Node *) subquery) &&
		   !bms_is_member((int) varno, referenced_varnos((Node *) query));
}
