/*
 * distinct_sets.c
 *	  Plans the sets of values that aggregates with DISTINCT read.
 *
 * Calls with the same argument share a set even if their FILTERs differ.  The set then has each
 * value with a bit for each filter that its row passed.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "rewrite/rewriteManip.h"

#include "compat/compat.h"
#include "plan/choices.h"
#include "plan/planner.h"
#include "plan/stages/aggregate.h"
#include "plan/stages/stages.h"
#include "querytree/querytree.h"
#include "row/row_order.h"

/* Their bits must fit in a bigint. */
#define MAX_FILTERS 63

/* The set for a call, which is added to a list if need be, and the number of the call's filter. */
DistinctSet *
distinct_set_enter(List **sets, const Aggref *call, int *filter)
{
	Expr *value = linitial_node(TargetEntry, call->args)->expr;
	Expr *condition = call->aggfilter;
	DistinctSet *set = NULL;
	ListCell *cell;

	/* A set with several filters evaluates each twice. */
	if (plan_contains_volatile((Node *) condition) || checkExprHasSubLink((Node *) condition))
	{
		value = filtered_expr(value, condition);
		condition = NULL;
	}

	foreach(cell, *sets)
	{
		DistinctSet *other = lfirst(cell);

		if (equal(other->value, value) && list_length(other->filters) < MAX_FILTERS)
			set = other;
	}
	if (set == NULL)
	{
		set = palloc0(sizeof(DistinctSet));
		set->value = value;
		*sets = lappend(*sets, set);
	}
	*filter = position_in(&set->filters, condition) - 1;
	return set;
}

/* Adds what a set reads to its stage's input.  The value is evaluated only where a filter holds. */
void
distinct_set_add_inputs(DistinctSet *set, List **columns)
{
	Expr *any_filter = NULL;
	ListCell *cell;

	if (list_length(set->filters) == 1)
	{
		set->column = position_in(columns, filtered_expr(set->value, linitial(set->filters)));
		return;
	}
	if (!IsA(set->value, Var) && !list_member_ptr(set->filters, NULL))
		any_filter = make_orclause(copyObject(set->filters));
	set->column = position_in(columns, filtered_expr(set->value, any_filter));
	foreach(cell, set->filters)
		set->filter_columns = lappend_int(
			set->filter_columns, lfirst(cell) != NULL ? position_in(columns, lfirst(cell)) : 0);
}

/* Gives a set its multiset, in which the equal values of a group are together. */
void
distinct_set_create_table(Planner *planner, DistinctSet *set, bool append_only)
{
	Const *number = makeNullConst(INT8OID, -1, InvalidOid);
	List *columns = list_make2(number, set->value);

	if (set->filter_columns != NIL)
		columns = lappend(columns, number);
	set->only_grows = append_only;
	set->table = packed_table_create(planner, "distinct values", desc_of_exprs(columns),
									 list_make2(order_key(ORDER_BY_VALUE, VALUES_GROUP),
												order_key(ORDER_BY_GROUP, VALUES_VALUE)));
}
