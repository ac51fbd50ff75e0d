/*
 * asof_condition.c
 *	  Checks the condition of an ASOF or LATEST JOIN, and takes it apart.
 *
 * A definition has such a join as an ordinary one, with streamext.asof_join() among
 * its conditions.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "functions/own.h"
#include "functions/period.h"
#include "plan/stages/asof.h"
#include "plan/stages/stages.h"
#include "querytree/querytree.h"
#include "util/refusal.h"

#define SHAPE_HINT                                                                                 \
	"ASOF JOIN takes equalities and one inequality between its sides, and LATEST JOIN only "       \
	"equalities.  Put other conditions in WHERE, or in a subquery."

/* The arguments of streamext.asof_join(), once arrival.c has added to them */
enum MarkArgument
{
	MARK_IS_LATEST,
	MARK_LEFT_NUMBER,
	MARK_LEFT_ARRIVED,
	MARK_RIGHT_NUMBER,
	MARK_RIGHT_ARRIVED
};

typedef struct Reading
{
	ParseState *pstate;
	const JoinExpr *join;
	bool is_latest;
	AsofCondition condition;
} Reading;

static void check_item(ParseState *pstate, Query *query, Node *item);
static void read_comparison(Reading *reading, Node *node);
static void read_lag_behind(Reading *reading, FuncExpr *call);
static bool belongs_to(Node *expr, Node *side);
static bool calls_lag_behind(Node *node, void *context);
static Expr *as_type(Node *expr, Oid type, Oid collation);

/* Refuses those of a prepared query's own ASOF and LATEST JOINs that cannot be maintained. */
void
check_asof_joins(ParseState *pstate, Query *query)
{
	ListCell *cell;

	foreach(cell, query->jointree->fromlist)
		check_item(pstate, query, lfirst(cell));
}

/* The call of this function of ours that is one of a join's conditions, or NULL. */
FuncExpr *
join_condition_call(const JoinExpr *join, OwnFunction function)
{
	ListCell *cell;

	foreach(cell, conjuncts(join->quals))
	{
		if (own_call_of(lfirst(cell), function) != NULL)
			return lfirst(cell);
	}
	return NULL;
}

/* The outermost ASOF or LATEST JOIN at or below a place, or NULL. */
Node **
find_asof_join(Node **place)
{
	JoinExpr *join = (JoinExpr *) *place;
	Node **found = NULL;
	ListCell *cell;

	check_stack_depth();
	if (*place != NULL && IsA(*place, FromExpr))
	{
		foreach(cell, ((FromExpr *) *place)->fromlist)
			found = found != NULL ? found : find_asof_join((Node **) &lfirst(cell));
	}
	else if (*place != NULL && IsA(*place, JoinExpr))
	{
		found =
			join_condition_call(join, OWN_ASOF_JOIN) != NULL ? place : find_asof_join(&join->larg);
		found = found != NULL ? found : find_asof_join(&join->rarg);
	}
	return found;
}

/*
 * Takes the condition of an ASOF or LATEST JOIN apart.  Errors have positions if there is a
 * pstate.
 */
AsofCondition
read_asof_condition(ParseState *pstate, Query *query, const JoinExpr *join)
{
	FuncExpr *mark = join_condition_call(join, OWN_ASOF_JOIN);
	Reading reading = {.pstate = pstate,
					   .join = join,
					   .is_latest = DatumGetBool(streaming_argument_value(linitial(mark->args)))};
	AsofCondition *condition = &reading.condition;
	ListCell *cell;

	if (join->jointype != JOIN_INNER && join->jointype != JOIN_LEFT)
		refuse_at(pstate, mark->location, "ASOF JOIN and LATEST JOIN cannot be RIGHT or FULL",
				  "Use an inner or LEFT join.");
	if (list_length(mark->args) <= MARK_LEFT_ARRIVED ||
		!bms_is_empty(item_references(query, join->larg)) ||
		!bms_is_empty(item_references(query, join->rarg)))
		refuse_at(pstate, mark->location,
				  "a side of ASOF JOIN or LATEST JOIN cannot refer to rows outside it",
				  "Leave out LATERAL.");

	condition->left.number = list_nth(mark->args, MARK_LEFT_NUMBER);
	condition->left.arrived = list_nth(mark->args, MARK_LEFT_ARRIVED);
	if (list_length(mark->args) > MARK_RIGHT_ARRIVED)
	{
		condition->right.number = list_nth(mark->args, MARK_RIGHT_NUMBER);
		condition->right.arrived = list_nth(mark->args, MARK_RIGHT_ARRIVED);
	}

	foreach(cell, conjuncts(join->quals))
	{
		if (own_call_of(lfirst(cell), OWN_LAG_BEHIND) != NULL)
			read_lag_behind(&reading, lfirst(cell));
		else if (lfirst(cell) != mark)
			read_comparison(&reading, lfirst(cell));
	}
	if (!reading.is_latest && condition->strategy == InvalidStrategy)
		refuse_at(pstate, mark->location, "ASOF JOIN needs an inequality between its sides",
				  "For the last row of each key, use LATEST JOIN.");
	return reading.condition;
}

/* Refuses any ASOF or LATEST JOIN within a FROM item that cannot be maintained. */
static void
check_item(ParseState *pstate, Query *query, Node *item)
{
	JoinExpr *join = (JoinExpr *) item;

	if (!IsA(item, JoinExpr))
		return;
	if (join_condition_call(join, OWN_ASOF_JOIN) != NULL)
		read_asof_condition(pstate, query, join);
	check_item(pstate, query, join->larg);
	check_item(pstate, query, join->rarg);
}

/* Adds one of the join's equalities, or its inequality, to the condition that is being read. */
static void
read_comparison(Reading *reading, Node *node)
{
	AsofCondition *condition = &reading->condition;
	OpExpr *comparison = (OpExpr *) node;
	int strategy = InvalidStrategy;
	Node *left = NULL;
	Node *right = NULL;
	Oid type = InvalidOid;

	if (IsA(node, OpExpr) && list_length(comparison->args) == 2 && !calls_lag_behind(node, NULL))
	{
		bool is_turned = belongs_to(linitial(comparison->args), reading->join->larg);

		left = list_nth(comparison->args, !is_turned);
		right = list_nth(comparison->args, is_turned);
		type = select_common_type(NULL, comparison->args, NULL, NULL);
		if (OidIsValid(type) && belongs_to(left, reading->join->larg) &&
			belongs_to(right, reading->join->rarg))
			strategy = get_op_opfamily_strategy(
				is_turned ? get_commutator(comparison->opno) : comparison->opno,
				lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf);
	}
	if (strategy == InvalidStrategy ||
		(strategy != BTEqualStrategyNumber &&
		 (reading->is_latest || condition->strategy != InvalidStrategy)))
		refuse_at(reading->pstate, exprLocation(node),
				  reading->is_latest ? "LATEST JOIN cannot have this condition"
									 : "ASOF JOIN cannot have this condition",
				  SHAPE_HINT);

	condition->comparisons = lappend(condition->comparisons, node);
	left = (Node *) as_type(left, type, comparison->inputcollid);
	right = (Node *) as_type(right, type, comparison->inputcollid);
	if (strategy == BTEqualStrategyNumber)
	{
		condition->left.keys = lappend(condition->left.keys, left);
		condition->right.keys = lappend(condition->right.keys, right);
		return;
	}
	condition->strategy = strategy;
	condition->left.value = (Expr *) left;
	condition->right.value = (Expr *) right;
}

/* Takes in lag_behind(offset, silence, left time, right time), whose times may be NULLs. */
static void
read_lag_behind(Reading *reading, FuncExpr *call)
{
	AsofCondition *condition = &reading->condition;
	bool by_arrival = IsA(lthird(call->args), Const) && IsA(lfourth(call->args), Const);
	Node *left = by_arrival ? (Node *) condition->left.arrived : lthird(call->args);
	Node *right = by_arrival ? (Node *) condition->right.arrived : lfourth(call->args);
	Oid type;

	if (condition->right.number == NULL || condition->left.time != NULL)
		refuse_at(reading->pstate, call->location,
				  "lag_behind() can be used once in a join whose sides both stream",
				  "A lookup has nothing to wait for.");
	for (int i = 0; i < 2; i++)
	{
		Node *time = i == 0 ? left : right;

		if (!is_time_type(exprType(time)) ||
			!belongs_to(time, i == 0 ? reading->join->larg : reading->join->rarg))
			refuse_at(reading->pstate, exprLocation(time),
					  "lag_behind() takes a time of the left side, then one of the right",
					  "Write lag_behind(offset, left_time, right_time).");
	}

	type = exprType(left) == TIMESTAMPTZOID || exprType(right) == TIMESTAMPTZOID ? TIMESTAMPTZOID
																				 : TIMESTAMPOID;
	condition->left.time = as_type(left, type, InvalidOid);
	condition->right.time = as_type(right, type, InvalidOid);
	condition->offset =
		interval_microseconds(DatumGetIntervalP(streaming_argument_value(linitial(call->args))),
							  "the offset of lag_behind()");
	condition->silence = interval_microseconds(
		DatumGetIntervalP(streaming_argument_value(lsecond(call->args))), "streamext.join_quiesce");
}

/* Whether an expression refers to a side of the join, and to nothing else. */
static bool
belongs_to(Node *expr, Node *side)
{
	Bitmapset *varnos = referenced_varnos(expr);

	return !bms_is_empty(varnos) && bms_is_subset(varnos, item_varnos(side));
}

/* Whether lag_behind() is anywhere in an expression. */
static bool
calls_lag_behind(Node *node, void *context)
{
	return node != NULL && (own_call_of(node, OWN_LAG_BEHIND) != NULL ||
							expression_tree_walker(node, calls_lag_behind, context));
}

/* An expression as the type that it is compared as, without a modifier. */
static Expr *
as_type(Node *expr, Oid type, Oid collation)
{
	expr = coerce_to_common_type(NULL, expr, type, "ASOF JOIN");
	return (Expr *) applyRelabelType(expr, type, -1,
									 type_is_collatable(type) ? collation : InvalidOid,
									 COERCE_IMPLICIT_CAST, -1, false);
}
