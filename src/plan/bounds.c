/*
 * bounds.c
 *	  Derives bounds on both columns of a comparison such as b.ts <= a.ts + '2 s'.
 *
 * An index on b.ts serves that condition, but one on a.ts needs a.ts >= b.ts - '2 s', which
 * PostgreSQL does not derive.  A derived condition is only ever added to the one that it comes
 * from.  So it may let more rows pass, but it must pass all that the original does, and never fail.
 * Floats are left alone, since their sums are rounded.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "utils/date.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "compat/compat.h"
#include "plan/bounds.h"
#include "plan/expiry.h"
#include "querytree/querytree.h"

#define LOW 0
#define HIGH 1

#define FEWEST_DAYS_PER_MONTH 28

/* By how many days a calendar's step can be off: at the end of a month, and by a time zone. */
#define MONTH_END_DAYS 3
#define TIME_ZONE_DAYS 2

/* One side of a comparison: a column, to which between "least" and "most" is added. */
typedef struct ShiftedColumn
{
	Expr *operand;
	Var *column;
	bool is_shifted;
	int64 least;
	int64 most;
	Datum numeric; /* in place of those two, for type numeric */
} ShiftedColumn;

/* The finite values of a type as integers, and the values that lie beyond all others. */
typedef struct ValueRange
{
	int64 first;
	int64 last;
	int64 bottom;
	int64 top;
} ValueRange;

static ColumnBound *read_bound(Node *condition);
static bool read_side(Expr *expr, ShiftedColumn *side);
static int shift_sign(Oid function);
static bool read_amount(const Const *amount, int sign, ShiftedColumn *side);
static bool is_stated(List *bounds, const ColumnBound *bound, int side);
static Expr *bound_on(const ColumnBound *bound, int side);
static Expr *shift_safely(Expr *value, int64 offset, bool is_upper_bound);
static Expr *add_constant(Expr *value, int64 offset);
static ValueRange value_range(Oid type);
static Expr *constant_of(Oid type, int64 value);
static Expr *compare(Expr *left, int strategy, Expr *right);
static bool is_integer_type(Oid type);

/* The ColumnBounds that a query's WHERE clause states. */
List *
column_bounds(const Query *query)
{
	List *bounds = NIL;
	ListCell *cell;

	foreach(cell, conjuncts(query->jointree->quals))
	{
		ColumnBound *bound = read_bound(lfirst(cell));

		if (bound != NULL)
			bounds = lappend(bounds, bound);
	}
	return bounds;
}

/* Conditions that a query's WHERE clause implies, each with a column alone on its left. */
List *
implied_conditions(const Query *query)
{
	List *bounds = column_bounds(query);
	List *conditions = NIL;
	ListCell *cell;

	foreach(cell, bounds)
	{
		for (int side = LOW; side <= HIGH; side++)
		{
			if (!is_stated(bounds, lfirst(cell), side))
				conditions = lappend(conditions, bound_on(lfirst(cell), side));
		}
	}
	return copyObject(conditions);
}

/* The bound that a condition states, or NULL. */
static ColumnBound *
read_bound(Node *condition)
{
	OpExpr *comparison = (OpExpr *) condition;
	ShiftedColumn sides[2];
	const ShiftedColumn *low;
	const ShiftedColumn *high;
	ColumnBound *bound;
	Oid type;
	Oid other_type;
	int strategy;

	if (!IsA(condition, OpExpr) || list_length(comparison->args) != 2 ||
		!read_side(linitial(comparison->args), &sides[0]) ||
		!read_side(lsecond(comparison->args), &sides[1]) ||
		sides[0].column->varno == sides[1].column->varno)
		return NULL;
	type = exprType((Node *) sides[0].operand);
	other_type = exprType((Node *) sides[1].operand);
	if (type != other_type && !(is_integer_type(type) && is_integer_type(other_type)))
		return NULL;
	strategy = get_op_opfamily_strategy(
		comparison->opno, lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf);
	if (strategy == InvalidStrategy || strategy == BTEqualStrategyNumber)
		return NULL;

	low = &sides[strategy > BTEqualStrategyNumber];
	high = &sides[strategy < BTEqualStrategyNumber];
	bound = palloc(sizeof(ColumnBound));
	*bound = (ColumnBound){.low = low->column,
						   .high = high->column,
						   .offset = high->most - low->least,
						   .operands = {low->operand, high->operand},
						   .is_shifted = {low->is_shifted, high->is_shifted}};
	if (type == NUMERICOID)
		bound->numeric_offset = DirectFunctionCall2(numeric_sub, high->numeric, low->numeric);
	return bound;
}

/* Reads a column of a type that can be shifted exactly, plus or minus a constant if any. */
static bool
read_side(Expr *expr, ShiftedColumn *side)
{
	OpExpr *sum = (OpExpr *) expr;
	Node *amount = NULL;
	Node *column;
	int sign = IsA(expr, OpExpr) ? shift_sign(get_opcode(sum->opno)) : 0;
	Oid type;

	*side = (ShiftedColumn){.operand = expr, .is_shifted = sign != 0};
	if (sign != 0)
	{
		bool is_reversed = sign > 0 && !contain_var_clause(linitial(sum->args));

		side->operand = is_reversed ? lsecond(sum->args) : linitial(sum->args);
		amount = is_reversed ? linitial(sum->args) : lsecond(sum->args);
	}
	column = (Node *) side->operand;
	if (IsA(column, RelabelType))
		column = (Node *) ((RelabelType *) column)->arg;
	type = exprType((Node *) side->operand);
	if (!IsA(column, Var) || ((Var *) column)->varlevelsup != 0 ||
		getBaseType(exprType(column)) != type)
		return false;
	side->column = (Var *) column;

	/* A numeric without a precision could overflow. */
	if (type == NUMERICOID && side->column->vartypmod >= 0)
		side->numeric = NumericGetDatum(int64_to_numeric(0));
	else if (!is_integer_type(type) && type != DATEOID && type != TIMESTAMPOID &&
			 type != TIMESTAMPTZOID)
		return false;
	if (amount == NULL)
		return true;

	/* In "date '2000-01-01' + days", the column is not of the sum's kind. */
	if (is_integer_type(type) && !is_integer_type(exprType((Node *) expr)))
		return false;
	if (contain_var_clause(amount) || checkExprHasSubLink(amount))
		return false;
	amount = eval_const_expressions(NULL, amount);
	return IsA(amount, Const) && !((Const *) amount)->constisnull &&
		   read_amount((Const *) amount, sign, side);
}

/* 1 if a function is an addition that this file knows, -1 if it is such a subtraction, else 0. */
static int
shift_sign(Oid function)
{
	static const Oid additions[] = {F_INT2PL,
									F_INT24PL,
									F_INT28PL,
									F_INT42PL,
									F_INT4PL,
									F_INT48PL,
									F_INT82PL,
									F_INT84PL,
									F_INT8PL,
									F_NUMERIC_ADD,
									F_DATE_PLI,
									F_INTEGER_PL_DATE,
									F_DATE_PL_INTERVAL,
									F_INTERVAL_PL_DATE,
									F_TIMESTAMP_PL_INTERVAL,
									F_INTERVAL_PL_TIMESTAMP,
									F_TIMESTAMPTZ_PL_INTERVAL,
									F_INTERVAL_PL_TIMESTAMPTZ};
	static const Oid subtractions[] = {F_INT2MI,
									   F_INT24MI,
									   F_INT28MI,
									   F_INT42MI,
									   F_INT4MI,
									   F_INT48MI,
									   F_INT82MI,
									   F_INT84MI,
									   F_INT8MI,
									   F_NUMERIC_SUB,
									   F_DATE_MII,
									   F_DATE_MI_INTERVAL,
									   F_TIMESTAMP_MI_INTERVAL,
									   F_TIMESTAMPTZ_MI_INTERVAL};

	for (size_t i = 0; i < lengthof(additions); i++)
	{
		if (function == additions[i])
			return 1;
	}
	for (size_t i = 0; i < lengthof(subtractions); i++)
	{
		if (function == subtractions[i])
			return -1;
	}
	return 0;
}

/* Notes by how much a constant shifts a side's column.  Returns false if that is too much. */
static bool
read_amount(const Const *amount, int sign, ShiftedColumn *side)
{
	Oid type = exprType((Node *) side->operand);
	int128 least;
	int128 most;

	if (amount->consttype == NUMERICOID)
	{
		Numeric value = DatumGetNumeric(amount->constvalue);

		side->numeric =
			sign > 0 ? amount->constvalue : DirectFunctionCall1(numeric_uminus, amount->constvalue);
		return !numeric_is_nan(value) && !numeric_is_inf(value);
	}
	if (amount->consttype == INTERVALOID)
	{
		const Interval *length = DatumGetIntervalP(amount->constvalue);
		int64 short_months = (int64) length->month * FEWEST_DAYS_PER_MONTH;
		int64 long_months = (int64) length->month * MOST_DAYS_PER_MONTH;
		int margin = length->month != 0 ? MONTH_END_DAYS : 0;

		if (type == TIMESTAMPTZOID && (length->month != 0 || length->day != 0))
			margin += TIME_ZONE_DAYS;
		least = (int128) (Min(short_months, long_months) + length->day - margin) * USECS_PER_DAY +
				length->time;
		most = (int128) (Max(short_months, long_months) + length->day + margin) * USECS_PER_DAY +
			   length->time;
	}
	else
	{
		Node *wide = coerce_to_common_type(NULL, (Node *) amount, INT8OID, "a bound");

		least = DatumGetInt64(castNode(Const, eval_const_expressions(NULL, wide))->constvalue);
		most = least = least * (type == DATEOID ? USECS_PER_DAY : 1);
	}
	if (least < -(int64) MAX_SLACK || most > (int64) MAX_SLACK)
		return false;
	side->least = (int64) (sign > 0 ? least : -most);
	side->most = (int64) (sign > 0 ? most : -least);
	return true;
}

/* Whether some condition already bounds one side of a bound, as it stands, by the other. */
static bool
is_stated(List *bounds, const ColumnBound *bound, int side)
{
	ListCell *cell;

	foreach(cell, bounds)
	{
		const ColumnBound *other = lfirst(cell);

		if (!other->is_shifted[side] && equal(other->low, bound->low) &&
			equal(other->high, bound->high))
			return true;
	}
	return false;
}

/* "low <= high + offset" for the low side, and "high >= low - offset" for the high one. */
static Expr *
bound_on(const ColumnBound *bound, int side)
{
	Expr *other = bound->operands[side == LOW ? HIGH : LOW];

	if (exprType((Node *) other) == NUMERICOID)
		other = binary_call(
			side == LOW ? F_NUMERIC_ADD : F_NUMERIC_SUB, NUMERICOID, other,
			makeConst(NUMERICOID, -1, InvalidOid, -1, bound->numeric_offset, false, false));
	else
		other = shift_safely(other, side == LOW ? bound->offset : -bound->offset, side == LOW);
	return compare(bound->operands[side],
				   side == LOW ? BTLessEqualStrategyNumber : BTGreaterEqualStrategyNumber, other);
}

/* value + offset, or a looser bound where that would overflow. */
static Expr *
shift_safely(Expr *value, int64 offset, bool is_upper_bound)
{
	Oid type = is_integer_type(exprType((Node *) value)) ? INT8OID : exprType((Node *) value);
	ValueRange range = value_range(type);
	Expr *overflows;
	Expr *looser;
	CaseExpr *choice;

	/* Whole days differ by whole days, so dropping a day's fraction never excludes a row. */
	if (type == DATEOID)
		offset /= USECS_PER_DAY;
	if (offset == 0)
		return value;

	value = (Expr *) coerce_to_common_type(NULL, (Node *) value, type, "a bound");
	if (offset > 0)
	{
		overflows = compare(value, BTGreaterStrategyNumber, constant_of(type, range.last - offset));
		looser = is_upper_bound ? constant_of(type, range.top) : value;
	}
	else
	{
		overflows = compare(value, BTLessStrategyNumber, constant_of(type, range.first - offset));
		looser = is_upper_bound ? value : constant_of(type, range.bottom);
	}
	choice = (CaseExpr *) filtered_expr(looser, overflows);
	choice->defresult = add_constant(value, offset);
	return (Expr *) choice;
}

/* A bigint plus a number, a date plus days, or a timestamp plus microseconds. */
static Expr *
add_constant(Expr *value, int64 offset)
{
	Oid type = exprType((Node *) value);
	Interval *length;

	if (type == INT8OID)
		return binary_call(F_INT8PL, type, value, bigint_constant(offset));
	if (type == DATEOID)
		return binary_call(F_DATE_PLI, type, value, constant_of(INT4OID, offset));
	length = palloc(sizeof(Interval));
	*length = (Interval){.time = offset};
	return binary_call(type == TIMESTAMPOID ? F_TIMESTAMP_PL_INTERVAL : F_TIMESTAMPTZ_PL_INTERVAL,
					   type, value,
					   makeConst(INTERVALOID, -1, InvalidOid, sizeof(Interval),
								 IntervalPGetDatum(length), false, false));
}

/* The range of bigint, date or a timestamp type. */
static ValueRange
value_range(Oid type)
{
	if (type == INT8OID)
		return (ValueRange){.first = PG_INT64_MIN,
							.last = PG_INT64_MAX,
							.bottom = PG_INT64_MIN,
							.top = PG_INT64_MAX};
	if (type == DATEOID)
		return (ValueRange){.first = DATETIME_MIN_JULIAN - POSTGRES_EPOCH_JDATE,
							.last = DATE_END_JULIAN - POSTGRES_EPOCH_JDATE - 1,
							.bottom = DATEVAL_NOBEGIN,
							.top = DATEVAL_NOEND};
	return (ValueRange){
		.first = MIN_TIMESTAMP, .last = END_TIMESTAMP - 1, .bottom = DT_NOBEGIN, .top = DT_NOEND};
}

/* A constant of a type that is stored as an integer of four or eight bytes. */
static Expr *
constant_of(Oid type, int64 value)
{
	int16 length = get_typlen(type);

	return (Expr *) makeConst(type, -1, InvalidOid, length,
							  length == sizeof(int32) ? Int32GetDatum((int32) value)
													  : Int64GetDatum(value),
							  false, get_typbyval(type));
}

/* A comparison by the default btree operators of the left side's type. */
static Expr *
compare(Expr *left, int strategy, Expr *right)
{
	Oid type = exprType((Node *) left);
	Oid family = lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf;

	return make_opclause(
		get_opfamily_member(family, type, exprType((Node *) right), (int16) strategy), BOOLOID,
		false, left, right, InvalidOid, InvalidOid);
}

/* Whether a type is smallint, integer or bigint. */
static bool
is_integer_type(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}
