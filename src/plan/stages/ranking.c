/*
 * ranking.c
 *	  Limits on row_number(), rank() and dense_rank(), and the order of ties under them.
 *
 * This is shared by the two stages that evaluate windows: bounded window and recompute.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_opfamily.h"
#include "catalog/pg_type.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"

#include "compat/compat.h"
#include "functions/own.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "plan/stages/bounded_window.h"
#include "plan/stages/recompute.h"
#include "plan/stages/stages.h"
#include "plan/tags.h"
#include "querytree/querytree.h"

static int64 limit_of(Node *condition, Index varno, int *column);
static bool numbers_like(const RecomputeStage *stage, const Stage *other);
static void break_ties_by_hash(Query *query, int ninputs);

/* The tightest limit that a query's WHERE clause puts on a ranking function of a subquery. */
RankLimit
rank_limit_on(Query *query, Index varno)
{
	Query *subquery = rt_fetch(varno, query->rtable)->subquery;
	RankLimit limit = {0};
	ListCell *cell;

	if (!subquery->hasWindowFuncs || subquery->distinctClause != NIL ||
		subquery->limitCount != NULL || subquery->limitOffset != NULL ||
		query_shared_id(subquery) != 0)
		return limit;
	foreach(cell, conjuncts(query->jointree->quals))
	{
		int column = 0;
		int64 count = limit_of(lfirst(cell), varno, &column);
		Node *call = column > 0 ? list_nth(query_outputs(subquery), column - 1) : NULL;

		if (call != NULL && is_ranking_call(call) && (limit.call == NULL || count < limit.count))
			limit = (RankLimit){.call = (WindowFunc *) call, .count = count};
	}
	return limit;
}

/* Whether an expression is a call of row_number(), rank() or dense_rank(). */
bool
is_ranking_call(const Node *call)
{
	Oid function = IsA(call, WindowFunc) ? ((const WindowFunc *) call)->winfnoid : InvalidOid;

	return function == F_ROW_NUMBER || function == F_RANK_ || function == F_DENSE_RANK_;
}

/* Whether all these calls are rankings that break ties if and only if this one does. */
bool
ranks_alike(List *calls, const WindowFunc *ranking)
{
	bool numbers = ranking->winfnoid == F_ROW_NUMBER;
	ListCell *cell;

	foreach(cell, calls)
	{
		if (!is_ranking_call(lfirst(cell)) ||
			(lfirst_node(WindowFunc, cell)->winfnoid == F_ROW_NUMBER) != numbers)
			return false;
	}
	return true;
}

/* Whether one of the filtered output columns of a window stage's query is a rank. */
bool
is_cut_by_rank(Query *query, const Bitmapset *filtered)
{
	ListCell *cell;

	foreach(cell, query_outputs(query))
	{
		if (is_ranking_call(lfirst(cell)) &&
			bms_is_member(foreach_current_index(cell) + 1, filtered))
			return true;
	}
	return false;
}

/* Whether an expression is a constant integer, and which. */
bool
constant_integer(Node *expr, int64 *value)
{
	Const *constant = (Const *) eval_const_expressions(NULL, expr);

	if (!IsA(constant, Const) || constant->constisnull)
		return false;
	*value = constant->consttype == INT8OID	  ? DatumGetInt64(constant->constvalue)
			 : constant->consttype == INT4OID ? DatumGetInt32(constant->constvalue)
											  : DatumGetInt16(constant->constvalue);
	return true;
}

/*
 * A CTE or a side of an outer join can be read both with and without a limit on its
 * row_number(), and then has two stages.  This makes the one that recomputes break ties
 * as the other does, or a row could be in both results or in neither.
 */
void
align_row_numbers(StreamPlan *plan)
{
	ListCell *cell;
	ListCell *other;

	foreach(cell, plan->stages)
	{
		RecomputeStage *stage = lfirst(cell);

		if (stage->stage.kind != STAGE_RECOMPUTE)
			continue;
		foreach(other, plan->stages)
		{
			if (numbers_like(stage, lfirst(other)))
				break_ties_by_hash(stage->query, stage->rows->desc->natts);
		}
	}
}

/* If a condition bounds an entry's column from above, sets *column and returns the bound. */
static int64
limit_of(Node *condition, Index varno, int *column)
{
	OpExpr *comparison = (OpExpr *) condition;

	if (!IsA(condition, OpExpr) || list_length(comparison->args) != 2)
		return 0;
	for (int side = 0; side < 2; side++)
	{
		Var *var = list_nth(comparison->args, side);
		int strategy = get_op_opfamily_strategy(
			side == 0 ? comparison->opno : get_commutator(comparison->opno), INTEGER_BTREE_FAM_OID);
		int64 bound;

		if (!IsA(var, Var) || var->varno != varno || strategy == InvalidStrategy ||
			strategy > BTEqualStrategyNumber ||
			!constant_integer(list_nth(comparison->args, 1 - side), &bound))
			continue;
		*column = var->varattno;
		return Max(bound, 1) - (strategy == BTLessStrategyNumber && bound > 1);
	}
	return 0;
}

/* Whether another stage numbers rows as this one does, but for its limit and the order of ties. */
static bool
numbers_like(const RecomputeStage *stage, const Stage *other)
{
	const BoundedWindowStage *limited = (const BoundedWindowStage *) other;

	/* Once ties are broken by hash, the select list ends with that as junk. */
	return other->kind == STAGE_BOUNDED_WINDOW && limited->limit_column != 0 &&
		   limited->ties == TIES_BROKEN &&
		   !llast_node(TargetEntry, stage->query->targetList)->resjunk &&
		   equal(query_outputs(stage->query), query_outputs(limited->query));
}

/* Orders the peers in all windows of a stage's query by a hash of its input columns. */
static void
break_ties_by_hash(Query *query, int ninputs)
{
	SortGroupClause *clause = grouping_clause(
		query, hash_call(OWN_IMAGE_HASH, list_truncate(query_outputs(query), ninputs)));
	ListCell *cell;

	foreach(cell, query->windowClause)
	{
		WindowClause *window = lfirst(cell);

		window->orderClause = lappend(window->orderClause, copyObject(clause));
	}
}
