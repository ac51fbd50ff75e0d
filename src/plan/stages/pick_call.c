/*
 * pick_call.c
 *	  Plans the folding of earliest(x ORDER BY ...) and latest(x ORDER BY ...).
 *
 * A candidate is a group's number followed by a call's arguments: its value and its sort keys.  A
 * group stores the candidate that it has picked.  If rows can be retracted, a multiset has all
 * candidates in the call's order.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/typcache.h"

#include "compat/compat.h"
#include "functions/ordered_pick.h"
#include "plan/choices.h"
#include "plan/stages/aggregate.h"
#include "plan/stages/methods.h"
#include "plan/stages/stages.h"
#include "querytree/querytree.h"
#include "row/row_order.h"

static OrderKey *candidate_key(const Aggref *aggref, SortGroupClause *clause);

/* The FoldCall of earliest() or latest() with ORDER BY, if it can be folded; otherwise NULL. */
FoldCall *
pick_call(Aggref *aggref)
{
	OrderedPick pick = ordered_pick_of(aggref);
	FoldCall call = {.kind = pick == PICK_EARLIEST ? FOLD_EARLIEST : FOLD_LATEST};
	List *columns = list_make1(makeNullConst(INT8OID, -1, InvalidOid));
	ListCell *cell;

	if (pick == PICK_NONE || aggref->aggdistinct != NIL)
		return NULL;
	call.aggref = copyObject(aggref);
	ordered_pick_break_ties(call.aggref);

	foreach(cell, call.aggref->args)
	{
		Node *argument = (Node *) lfirst_node(TargetEntry, cell)->expr;

		if (get_typtype(exprType(argument)) == TYPTYPE_PSEUDO)
			return NULL;
		columns = lappend(
			columns, makeNullConst(getBaseType(exprType(argument)), -1, exprCollation(argument)));
	}
	call.candidate_columns = columns;

	call.order = list_make1(order_key(ORDER_BY_VALUE, VALUES_GROUP));
	foreach(cell, call.aggref->aggorder)
	{
		call.order = lappend(call.order, candidate_key(call.aggref, lfirst(cell)));
		if (llast(call.order) == NULL)
			return NULL;
	}
	call.candidate_desc = desc_of_exprs(columns);
	return memcpy(palloc(sizeof(FoldCall)), &call, sizeof(FoldCall));
}

/* Adds a call's value and sort keys to its stage's input. */
void
pick_call_add_inputs(FoldCall *call, List **columns)
{
	Expr *filter = call->aggref->aggfilter;
	ListCell *cell;

	foreach(cell, call->aggref->args)
	{
		Expr *argument = lfirst_node(TargetEntry, cell)->expr;

		/* A key may raise an error for the rows that the filter leaves out. */
		if (call->columns == NIL || !plan_contains_volatile((Node *) filter))
			argument = filtered_expr(argument, filter);
		call->columns = lappend_int(call->columns, position_in(columns, argument));
	}
}

/* Appends a call's value and sort keys to the columns of a groups table. */
void
pick_call_add_columns(FoldCall *call, List **columns)
{
	call->result_column = list_length(*columns) + 1;
	*columns = list_concat(*columns, list_copy_tail(call->candidate_columns, VALUES_GROUP));
}

/* Gives a call of a stage's argument a multiset of candidates, which may be an earlier call's. */
void
pick_call_keep_candidates(Planner *planner, Stage *stage, const FoldArgument *argument,
						  FoldCall *call)
{
	ListCell *cell;

	foreach(cell, argument->calls)
	{
		const FoldCall *other = lfirst(cell);

		if (other->candidates != NULL && equal(other->columns, call->columns) &&
			equal(other->aggref->aggorder, call->aggref->aggorder) &&
			equal(other->aggref->args, call->aggref->args))
		{
			call->candidates = other->candidates;
			call->shares_candidates = true;
			return;
		}
	}
	call->candidates = packed_table_create(planner, "values by their sort keys",
										   call->candidate_desc, call->order);
	stage->tables = lappend(stage->tables, call->candidates);
}

/* Appends a call's order to a signature. */
void
pick_call_sign(const FoldCall *call, StringInfo line)
{
	ListCell *cell;

	for_each_from(cell, call->order, 1)
	{
		const OrderKey *key = lfirst(cell);

		appendStringInfo(line, " by(%d%s%s)", key->column, key->descending ? ",desc" : "",
						 key->nulls_first ? ",nulls_first" : "");
	}
}

/* Returns a call's sort clause as a key of its candidates; NULL if it has a custom operator. */
static OrderKey *
candidate_key(const Aggref *aggref, SortGroupClause *clause)
{
	const TargetEntry *entry = get_sortgroupclause_tle(clause, aggref->args);
	const TypeCacheEntry *type =
		lookup_type_cache(exprType((Node *) entry->expr), TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	OrderKey *key = order_key(ORDER_BY_VALUE, VALUES_GROUP + entry->resno);

	if (clause->sortop != type->lt_opr && clause->sortop != type->gt_opr)
		return NULL;
	key->descending = clause->sortop == type->gt_opr;
	key->nulls_first = clause->nulls_first;
	return key;
}
