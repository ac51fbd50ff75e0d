/*
 * rearrange.c
 *	  Rewrites conditions that mix a row with a moving bound, so that each side has only one.
 *
 * "now() - ts < c" is not "ts > now() - c" if c has days or months.  Subtracting c goes by the
 * calendar, while comparing intervals takes a day for 24 hours and a month for 30 days.  So c is
 * either converted to hours first, or added to a time's distance from a fixed origin, which is an
 * interval itself and cannot overflow.
 */
#include "postgres.h"

#include <math.h>

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "compat/compat.h"
#include "plan/choices.h"
#include "plan/prepare/prepare.h"
#include "plan/rewrite/comparisons.h"
#include "querytree/querytree.h"

/* The clock can be shifted by this much without overflow. */
#define MAX_SHIFT_DAYS (1000 * DAYS_PER_YEAR)

/* The functions that add and subtract an offset, and the type of their result. */
typedef struct Arithmetic
{
	Oid type;
	Oid add;
	Oid subtract;
} Arithmetic;

/* A type of time. */
typedef struct TimeType
{
	Oid difference;		  /* of two times */
	Arithmetic shift;	  /* of a time */
	Arithmetic distances; /* of its distance from the origin */
} TimeType;

/* The condition "minuend - subtrahend OP offset". */
typedef struct Difference
{
	const TimeType *time;
	Expr *minuend;
	Expr *subtrahend;
	Expr *offset;
	FuncExpr *epoch; /* the call of extract() that turns the difference into seconds, or NULL */
	ThresholdTest test;
} Difference;

static const TimeType time_types[] = {
	{.difference = F_TIMESTAMPTZ_MI,
	 .shift = {.type = TIMESTAMPTZOID,
			   .add = F_TIMESTAMPTZ_PL_INTERVAL,
			   .subtract = F_TIMESTAMPTZ_MI_INTERVAL},
	 .distances = {.type = INTERVALOID, .add = F_INTERVAL_PL, .subtract = F_INTERVAL_MI}},
	{.difference = F_TIMESTAMP_MI,
	 .shift = {.type = TIMESTAMPOID,
			   .add = F_TIMESTAMP_PL_INTERVAL,
			   .subtract = F_TIMESTAMP_MI_INTERVAL},
	 .distances = {.type = INTERVALOID, .add = F_INTERVAL_PL, .subtract = F_INTERVAL_MI}},
	{.difference = F_DATE_MI,
	 .shift = {.type = DATEOID, .add = F_DATE_PLI, .subtract = F_DATE_MII},
	 .distances = {.type = NUMERICOID, .add = F_NUMERIC_ADD, .subtract = F_NUMERIC_SUB}},
};

static const Arithmetic seconds = {
	.type = NUMERICOID, .add = F_NUMERIC_ADD, .subtract = F_NUMERIC_SUB};

static Node *rearrange_mutator(Node *node, Node *condition);
static bool match_difference(Oid opno, Node *left, Node *right, Difference *difference);
static Expr *rearrange_difference(const Difference *difference);
static Expr *small_constant_offset(const Difference *difference);
static Expr *distance_from_origin(const Difference *difference, Expr *time);
static Expr *as_numeric(Expr *value);
static bool is_finite_number(Expr *value);
static Expr *move_offset(const Difference *difference, const Arithmetic *arithmetic, Expr *minuend,
						 Expr *subtrahend, Expr *offset);
static Expr *split_range(Expr *range, Expr *bound);
static Expr *within_end(Expr *range, Expr *bound, bool is_lower);
static Expr *comparison_of(Expr *left, int strategy, bool is_negated, Expr *right);
static Expr *unary_call(Oid function, Oid type, Expr *argument);
static Expr *if_then_else(Expr *condition, Expr *result, Expr *otherwise);

/* Brings the comparisons of a block into the form that find_comparisons() takes. */
void
rearrange_comparisons(Query *block)
{
	List *conditions = NIL;
	ListCell *cell;

	foreach(cell, conjuncts(block->jointree->quals))
		conditions = lappend(conditions, rearrange_mutator(lfirst(cell), lfirst(cell)));

	/* Comparisons are told apart by their addresses, so no two places may share a node. */
	block->jointree->quals = copyObject(conjunction(conditions));
	block->targetList = (List *) copyObject(rearrange_mutator((Node *) block->targetList, NULL));
}

/*
 * A mutator that rewrites the differences, range tests and quantifiers outside subqueries.  It is
 * given the condition of WHERE that it is in, or NULL.
 */
static Node *
rearrange_mutator(Node *node, Node *condition)
{
	const OpExpr *call;
	Difference difference;
	Expr *result = NULL;
	Node *left;
	Node *right;

	if (node == NULL)
		return NULL;
	if (IsA(node, SubLink))
	{
		result = quantifier_as_comparison((SubLink *) node, node == condition);
		return result != NULL ? (Node *) result : node;
	}
	node = expression_tree_mutator(node, rearrange_mutator, condition);
	call = (const OpExpr *) node;
	if (!IsA(node, OpExpr) || list_length(call->args) != 2 || !is_streaming(node) ||
		plan_contains_volatile(node) || expression_returns_set(node))
		return node;

	left = linitial(call->args);
	right = lsecond(call->args);
	if (get_opcode(call->opno) == F_RANGE_CONTAINS_ELEM)
		result = split_range((Expr *) left, (Expr *) right);
	else if (get_opcode(call->opno) == F_ELEM_CONTAINED_BY_RANGE)
		result = split_range((Expr *) right, (Expr *) left);
	else if (match_difference(call->opno, left, right, &difference) ||
			 match_difference(get_commutator(call->opno), right, left, &difference))
		result = rearrange_difference(&difference);
	return result != NULL ? (Node *) result : node;
}

/* Whether the left side of a comparison is the difference of a row's time and a moving one. */
static bool
match_difference(Oid opno, Node *left, Node *right, Difference *difference)
{
	const OpExpr *subtraction = (const OpExpr *) left;
	FuncExpr *call = (FuncExpr *) left;

	*difference = (Difference){.offset = (Expr *) right};
	if (IsA(left, FuncExpr) && call->funcid == F_EXTRACT_TEXT_INTERVAL)
	{
		const Const *field = linitial(call->args);

		if (!IsA(field, Const) || field->constisnull ||
			pg_strcasecmp(TextDatumGetCString(field->constvalue), "epoch") != 0)
			return false;
		difference->epoch = call;
		subtraction = lsecond(call->args);
	}
	if (!IsA(subtraction, OpExpr))
		return false;
	for (size_t i = 0; i < lengthof(time_types); i++)
	{
		if (get_opcode(subtraction->opno) == time_types[i].difference)
			difference->time = &time_types[i];
	}
	if (difference->time == NULL || !describe_comparison(opno, exprType(left), &difference->test))
		return false;

	/* A CASE that compares the difference with its argument has no offset to move. */
	if (IsA(strip_implicit_coercions(right), CaseTestExpr))
		return false;
	difference->minuend = linitial(subtraction->args);
	difference->subtrahend = lsecond(subtraction->args);
	if (is_moving_bound((Node *) difference->minuend))
		return contain_vars_of_level((Node *) difference->subtrahend, 0);
	return is_moving_bound((Node *) difference->subtrahend) &&
		   contain_vars_of_level((Node *) difference->minuend, 0);
}

/* A difference's condition with the two times on different sides, or NULL. */
static Expr *
rearrange_difference(const Difference *difference)
{
	bool bound_is_first = is_moving_bound((Node *) difference->minuend);
	Expr *bound = bound_is_first ? difference->minuend : difference->subtrahend;
	Expr *time = bound_is_first ? difference->subtrahend : difference->minuend;
	bool is_clock = bound_floor(bound) != NULL;
	Expr *offset = is_clock ? small_constant_offset(difference) : NULL;
	const Arithmetic *arithmetic =
		difference->epoch != NULL ? &seconds : &difference->time->distances;
	Expr *distance = distance_from_origin(difference, time);
	Expr *moved;
	Expr *unmoved;

	if (offset != NULL)
		return move_offset(difference, &difference->time->shift, difference->minuend,
						   difference->subtrahend, offset);

	offset = arithmetic->type == NUMERICOID ? as_numeric(difference->offset) : difference->offset;
	if (offset == NULL || (difference->epoch != NULL && !(is_clock && is_finite_number(offset))))
		return NULL;
	moved =
		move_offset(difference, arithmetic, distance_from_origin(difference, difference->minuend),
					distance_from_origin(difference, difference->subtrahend), offset);
	if (!contain_vars_of_level((Node *) offset, 0) || difference->time->shift.type == DATEOID)
		return moved;

	/*
	 * A row's time and offset may be opposite infinities, which have no sum.  With an infinite
	 * offset the result is the same at all finite times, such as the origin.
	 */
	if (!is_clock)
		return NULL;
	unmoved =
		comparison_of(bound_is_first ? unary_call(F_INTERVAL_UM, INTERVALOID, distance) : distance,
					  difference->test.strategy, difference->test.is_negated, offset);
	return if_then_else(unary_call(F_ISFINITE_INTERVAL, BOOLOID, offset), moved, unmoved);
}

/*
 * The offset as a constant of a fixed length that can be added to the clock: an integer for a date,
 * and otherwise an interval without days and months.  NULL if it is not that, or too long.
 */
static Expr *
small_constant_offset(const Difference *difference)
{
	Const *offset = (Const *) eval_const_expressions(NULL, (Node *) difference->offset);
	const Interval *given;
	Interval *length;

	if (!IsA(offset, Const) || offset->constisnull)
		return NULL;
	if (offset->consttype == INT4OID)
		return fabs((double) DatumGetInt32(offset->constvalue)) < MAX_SHIFT_DAYS ? (Expr *) offset
																				 : NULL;
	if (offset->consttype != INTERVALOID)
		return NULL;

	given = DatumGetIntervalP(offset->constvalue);
	if (fabs((double) given->month) * DAYS_PER_MONTH + fabs((double) given->day) +
			fabs((double) given->time) / USECS_PER_DAY >=
		MAX_SHIFT_DAYS)
		return NULL;
	length = palloc0(sizeof(Interval));
	length->time =
		((int64) given->month * DAYS_PER_MONTH + given->day) * USECS_PER_DAY + given->time;
	return (Expr *) makeConst(INTERVALOID, -1, InvalidOid, sizeof(Interval),
							  IntervalPGetDatum(length), false, false);
}

/* A time's distance from the start of 2000, in the unit in which a difference is compared. */
static Expr *
distance_from_origin(const Difference *difference, Expr *time)
{
	Oid type = difference->time->shift.type;
	Datum zero = get_typbyval(type) ? 0 : Int64GetDatum(0);
	Const *origin =
		makeConst(type, -1, InvalidOid, get_typlen(type), zero, false, get_typbyval(type));
	Expr *distance = binary_call(difference->time->difference,
								 type == DATEOID ? INT4OID : INTERVALOID, time, origin);
	FuncExpr *epoch = copyObject(difference->epoch);

	if (epoch == NULL)
		return type == DATEOID ? as_numeric(distance) : distance;
	lsecond(epoch->args) = distance;
	return (Expr *) epoch;
}

/* A numeric or an integer as a numeric; NULL for any other type. */
static Expr *
as_numeric(Expr *value)
{
	switch (exprType((Node *) value))
	{
		case INT2OID:
			return unary_call(F_NUMERIC_INT2, NUMERICOID, value);
		case INT4OID:
			return unary_call(F_NUMERIC_INT4, NUMERICOID, value);
		case INT8OID:
			return unary_call(F_NUMERIC_INT8, NUMERICOID, value);
		case NUMERICOID:
			return value;
		default:
			return NULL;
	}
}

/* Whether a numeric is a constant other than NaN and the infinities. */
static bool
is_finite_number(Expr *value)
{
	const Const *number = (const Const *) eval_const_expressions(NULL, (Node *) value);

	return IsA(number, Const) && !number->constisnull &&
		   !numeric_is_nan(DatumGetNumeric(number->constvalue)) &&
		   !numeric_is_inf(DatumGetNumeric(number->constvalue));
}

/* "minuend - subtrahend OP offset", with the offset on the row's side only if it reads the row. */
static Expr *
move_offset(const Difference *difference, const Arithmetic *arithmetic, Expr *minuend,
			Expr *subtrahend, Expr *offset)
{
	if (contain_vars_of_level((Node *) offset, 0) == contain_vars_of_level((Node *) subtrahend, 0))
		subtrahend = binary_call(arithmetic->add, arithmetic->type, subtrahend, offset);
	else
		minuend = binary_call(arithmetic->subtract, arithmetic->type, minuend, offset);
	return comparison_of(minuend, difference->test.strategy, difference->test.is_negated,
						 subtrahend);
}

/* "range @> bound" as comparisons with the range's ends; NULL unless the bound is a clock's. */
static Expr *
split_range(Expr *range, Expr *bound)
{
	TypeCacheEntry *type =
		lookup_type_cache(getBaseType(exprType((Node *) range)), TYPECACHE_RANGE_INFO);

	/* Such a bound is never null, which for an empty or unbounded range would decide the result. */
	if (!is_moving_bound((Node *) bound) || bound_floor(bound) == NULL ||
		!contain_vars_of_level((Node *) range, 0) ||
		type->rngelemtype->type_id != exprType((Node *) bound) ||
		type->rng_cmp_proc_finfo.fn_oid !=
			lookup_type_cache(exprType((Node *) bound), TYPECACHE_CMP_PROC)->cmp_proc)
		return NULL;
	return make_andclause(list_make3(make_notclause(unary_call(F_ISEMPTY_ANYRANGE, BOOLOID, range)),
									 within_end(range, bound, true),
									 within_end(range, bound, false)));
}

/* The condition that a bound is not beyond the lower or the upper end of a range. */
static Expr *
within_end(Expr *range, Expr *bound, bool is_lower)
{
	Expr *end =
		unary_call(is_lower ? F_LOWER_ANYRANGE : F_UPPER_ANYRANGE, exprType((Node *) bound), range);
	Expr *is_open =
		unary_call(is_lower ? F_LOWER_INF_ANYRANGE : F_UPPER_INF_ANYRANGE, BOOLOID, range);
	Expr *is_inclusive =
		unary_call(is_lower ? F_LOWER_INC_ANYRANGE : F_UPPER_INC_ANYRANGE, BOOLOID, range);
	Expr *inclusive = comparison_of(
		end, is_lower ? BTLessEqualStrategyNumber : BTGreaterEqualStrategyNumber, false, bound);
	Expr *exclusive =
		comparison_of(end, is_lower ? BTLessStrategyNumber : BTGreaterStrategyNumber, false, bound);

	return make_orclause(list_make2(is_open, if_then_else(is_inclusive, inclusive, exclusive)));
}

/* The comparison of two values of one type without a collation, by a btree strategy. */
static Expr *
comparison_of(Expr *left, int strategy, bool is_negated, Expr *right)
{
	TypeCacheEntry *type = lookup_type_cache(exprType((Node *) left), TYPECACHE_BTREE_OPFAMILY);
	Oid opno = get_opfamily_member(type->btree_opf, type->btree_opintype, type->btree_opintype,
								   (int16) strategy);

	return make_opclause(is_negated ? get_negator(opno) : opno, BOOLOID, false, left, right,
						 InvalidOid, InvalidOid);
}

/* A call of a function of one argument that has no collatable result. */
static Expr *
unary_call(Oid function, Oid type, Expr *argument)
{
	return (Expr *) makeFuncExpr(function, type, list_make1(argument), InvalidOid, InvalidOid,
								 COERCE_EXPLICIT_CALL);
}

/* CASE WHEN condition THEN result ELSE otherwise END */
static Expr *
if_then_else(Expr *condition, Expr *result, Expr *otherwise)
{
	Expr *choice = filtered_expr(result, condition);

	castNode(CaseExpr, choice)->defresult = otherwise;
	return choice;
}
