/*
 * rising_bound.c
 *	  Finds how far a bound that is computed from the clock can ever fall.
 *
 * The clock never goes back, but what is computed from it can.  "now() - '1 month'" is February
 * 28th at 23:59 late on March 30th, and at 00:00 a minute later.  localtimestamp repeats an hour
 * in autumn.  Such a step stays within some width of a fixed shift.  So if the clock moves on by
 * the sum of the steps' widths, the bound has not fallen, and its value that long ago is a floor
 * for all time to come.  Rows below the floor will not cross again, and need no state.
 *
 * A function that is not listed here costs state, never correctness.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "compat/compat.h"
#include "plan/clock.h"
#include "plan/rewrite/comparisons.h"
#include "querytree/querytree.h"

/* Time zones have changed their offsets by as much as a day. */
#define ZONE_WIDTH (26 * USECS_PER_HOUR)

/* A month is up to three days longer than another, and a leap day adds one. */
#define MONTH_WIDTH (4 * USECS_PER_DAY)

/* How an expression follows the clock.  Both are microseconds. */
typedef struct Trend
{
	int64 width; /* by which the steps so far stray from a fixed shift */
	int64 lag;	 /* the clock must move on by this much before the value cannot have fallen */
} Trend;

typedef struct TruncationUnit
{
	const char *name;
	int64 width;
} TruncationUnit;

static const TruncationUnit truncation_units[] = {
	{.name = "second", .width = USECS_PER_SEC},
	{.name = "minute", .width = USECS_PER_MINUTE},
	{.name = "hour", .width = USECS_PER_HOUR},
	{.name = "day", .width = USECS_PER_DAY},
	{.name = "week", .width = 7 * USECS_PER_DAY},
	{.name = "month", .width = 31 * USECS_PER_DAY},
	{.name = "quarter", .width = 92 * USECS_PER_DAY},
	{.name = "year", .width = 366 * USECS_PER_DAY},
};

static bool follow_clock(Node *node, Trend *trend);
static bool follow_call(Oid function, List *args, Trend *trend);
static bool follow_time_step(Oid function, int position, const Const *other, Trend *trend);
static bool follow_truncation(const Const *unit, bool is_zoned, Trend *trend);
static bool is_rising_arithmetic(Oid function, int position, const Const *other);
static bool is_word(const Const *value, const char *word);
static double constant_number(const Const *value);
static void may_fall(Trend *trend, int64 width);
static void use_time_zone(Trend *trend);
static Node *delay_clock(Node *node, Const *lag);
static Node *delayed_column(Var *var, void *lag);
static bool count_clocks(Node *node, int *count);

/*
 * An expression that no later value of a bound is below, or NULL if none is known.  A bound that
 * has one reads nothing but the clock, and is never null.
 */
Expr *
bound_floor(Expr *bound)
{
	Trend trend = {0};
	Interval *lag;

	if (bound_clock_count(bound) != 1 ||
		!follow_clock(eval_const_expressions(NULL, (Node *) bound), &trend))
		return NULL;
	if (trend.lag == 0)
		return bound;
	lag = palloc0(sizeof(Interval));
	lag->time = trend.lag;
	return (Expr *) delay_clock((Node *) bound,
								makeConst(INTERVALOID, -1, InvalidOid, sizeof(Interval),
										  IntervalPGetDatum(lag), false, false));
}

/* How many times a bound reads the clock, other than inside subqueries over sources. */
int
bound_clock_count(Expr *bound)
{
	int count = 0;

	count_clocks((Node *) bound, &count);
	return count;
}

/* Whether a simplified expression is a chain of known steps from the clock.  Fills in its Trend. */
static bool
follow_clock(Node *node, Trend *trend)
{
	check_stack_depth();
	if (IsA(node, SubLink))
	{
		Query *subquery = (Query *) ((SubLink *) node)->subselect;

		return is_clock_subquery(subquery) &&
			   follow_clock(eval_const_expressions(NULL, linitial(query_outputs(subquery))), trend);
	}
	if (IsA(node, RelabelType))
		return follow_clock((Node *) ((RelabelType *) node)->arg, trend);
	if (IsA(node, FuncExpr))
		return follow_call(((FuncExpr *) node)->funcid, ((FuncExpr *) node)->args, trend);
	if (IsA(node, OpExpr))
		return follow_call(get_opcode(((OpExpr *) node)->opno), ((OpExpr *) node)->args, trend);

	/* A bound has no columns but the clock's own. */
	return IsA(node, Var);
}

/*
 * Like follow_clock(), for a call.
 * One argument must follow the clock, and the rest be constant.
 */
static bool
follow_call(Oid function, List *args, Trend *trend)
{
	const Const *other = NULL;
	int position = -1;
	ListCell *cell;

	foreach(cell, args)
	{
		const Const *value = lfirst(cell);

		if (IsA(value, Const) ? value->constisnull : position >= 0)
			return false;
		if (!IsA(value, Const))
			position = foreach_current_index(cell);
		else if (other == NULL)
			other = value;
	}
	if (position < 0 || !follow_clock(list_nth(args, position), trend))
		return false;
	return follow_time_step(function, position, other, trend) ||
		   is_rising_arithmetic(function, position, other);
}

/*
 * Adds a function of a time to a Trend, or returns false if it is unknown.  The time is the
 * argument at this position, from 0, and "other" is the first of the others.
 */
static bool
follow_time_step(Oid function, int position, const Const *other, Trend *trend)
{
	const Interval *length = other != NULL && other->consttype == INTERVALOID
								 ? DatumGetIntervalP(other->constvalue)
								 : NULL;

	switch (function)
	{
		case F_TIMESTAMPTZ_PL_INTERVAL:
		case F_TIMESTAMPTZ_MI_INTERVAL:
		case F_TIMESTAMP_PL_INTERVAL:
		case F_TIMESTAMP_MI_INTERVAL:
		case F_DATE_PL_INTERVAL:
		case F_DATE_MI_INTERVAL:
			if (length == NULL)
				return false;
			if ((length->month != 0 || length->day != 0) &&
				get_func_rettype(function) == TIMESTAMPTZOID)
				use_time_zone(trend);
			if (length->month != 0)
				may_fall(trend, MONTH_WIDTH);
			return true;
		case F_DATE_PLI:
		case F_DATE_MII:
		case F_DATE_MI:
		case F_TIMESTAMP_MI:
		case F_TIMESTAMPTZ_MI:
		case F_TIMESTAMP_DATE:
			return position == 0;
		case F_TIMESTAMP_TIMESTAMP_INT4:
		case F_TIMESTAMPTZ_TIMESTAMPTZ_INT4:
			trend->width += USECS_PER_SEC;
			return position == 0;
		case F_TIMESTAMP_TIMESTAMPTZ:
		case F_TIMESTAMPTZ_TIMESTAMP:
		case F_TIMESTAMPTZ_DATE:
			use_time_zone(trend);
			return true;
		case F_TIMEZONE_TEXT_TIMESTAMP:
		case F_TIMEZONE_TEXT_TIMESTAMPTZ:
			if (position == 1 && !is_word(other, "UTC"))
				may_fall(trend, ZONE_WIDTH);
			return position == 1;
		case F_DATE_TIMESTAMPTZ:
			use_time_zone(trend);
			trend->width += USECS_PER_DAY;
			return true;
		case F_DATE_TIMESTAMP:
			trend->width += USECS_PER_DAY;
			return true;
		case F_DATE_TRUNC_TEXT_TIMESTAMP:
		case F_DATE_TRUNC_TEXT_TIMESTAMPTZ:
			return position == 1 &&
				   follow_truncation(other, function == F_DATE_TRUNC_TEXT_TIMESTAMPTZ, trend);
		case F_DATE_BIN_INTERVAL_TIMESTAMP_TIMESTAMP:
		case F_DATE_BIN_INTERVAL_TIMESTAMPTZ_TIMESTAMPTZ:
			if (position != 1 || length == NULL || length->day < 0 || length->day > DAYS_PER_YEAR ||
				length->time < 0 || length->time > (int64) DAYS_PER_YEAR * USECS_PER_DAY)
				return false;
			trend->width += length->day * USECS_PER_DAY + length->time;
			return true;
		case F_EXTRACT_TEXT_DATE:
		case F_EXTRACT_TEXT_TIMESTAMP:
		case F_EXTRACT_TEXT_TIMESTAMPTZ:
		case F_EXTRACT_TEXT_INTERVAL:
		case F_DATE_PART_TEXT_TIMESTAMP:
		case F_DATE_PART_TEXT_TIMESTAMPTZ:
			return position == 1 && is_word(other, "epoch");
		default:
			return false;
	}
}

/* Adds date_trunc() to a Trend, or returns false if the unit is unknown. */
static bool
follow_truncation(const Const *unit, bool is_zoned, Trend *trend)
{
	for (size_t i = 0; i < lengthof(truncation_units); i++)
	{
		if (!is_word(unit, truncation_units[i].name))
			continue;
		trend->width += truncation_units[i].width;
		if (is_zoned)
			use_time_zone(trend);
		return true;
	}
	return false;
}

/* Whether a function of a number or an interval never falls as the given argument rises. */
static bool
is_rising_arithmetic(Oid function, int position, const Const *other)
{
	switch (function)
	{
		case F_FLOAT8_NUMERIC:
		case F_FLOOR_FLOAT8:
		case F_FLOOR_NUMERIC:
		case F_INT4_FLOAT8:
		case F_INT4_NUMERIC:
		case F_INT8_FLOAT8:
		case F_INT8_NUMERIC:
		case F_NUMERIC_INT4:
		case F_NUMERIC_INT8:
			return true;
		case F_INT4MI:
		case F_INT84MI:
		case F_INT8MI:
		case F_INT4PL:
		case F_INT84PL:
		case F_INT8PL:
		case F_INTERVAL_MI:
		case F_INTERVAL_PL:
		case F_FLOAT8MI:
		case F_FLOAT8PL:
		case F_NUMERIC_ADD:
		case F_NUMERIC_SUB:
			return position == 0;
		case F_FLOAT8MUL:
		case F_INT84MUL:
		case F_NUMERIC_MUL:
			return other != NULL && constant_number(other) > 0;
		default:
			return false;
	}
}

/* Whether a text constant is this word, in any case. */
static bool
is_word(const Const *value, const char *word)
{
	return pg_strcasecmp(TextDatumGetCString(value->constvalue), word) == 0;
}

/* The value of a constant of type integer, double precision or numeric; 0 for any other. */
static double
constant_number(const Const *value)
{
	if (value->consttype == INT4OID)
		return DatumGetInt32(value->constvalue);
	if (value->consttype == FLOAT8OID)
		return DatumGetFloat8(value->constvalue);
	if (value->consttype == NUMERICOID)
		return DatumGetFloat8(DirectFunctionCall1(numeric_float8_no_overflow, value->constvalue));
	return 0;
}

/* Adds a step of this width, whose result can fall as its argument rises, to a Trend. */
static void
may_fall(Trend *trend, int64 width)
{
	trend->width += width;
	trend->lag = trend->width;
}

/* Adds a conversion in the stream's time zone to a Trend. */
static void
use_time_zone(Trend *trend)
{
	long offset;

	if (!pg_get_timezone_offset(session_timezone, &offset))
		may_fall(trend, ZONE_WIDTH);
}

/* A mutator that makes a bound read the clock as it was an interval ago. */
static Node *
delay_clock(Node *node, Const *lag)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
		return (Node *) query_replace_vars((Query *) node, delayed_column, lag);
	return expression_tree_mutator(node, delay_clock, lag);
}

/* A VarReplacer that subtracts an interval from the clock's column. */
static Node *
delayed_column(Var *var, void *lag)
{
	return (Node *) binary_call(F_TIMESTAMPTZ_MI_INTERVAL, TIMESTAMPTZOID, var, lag);
}

/* A tree walker that counts the subqueries over the clock. */
static bool
count_clocks(Node *node, int *count)
{
	if (node == NULL)
		return false;
	if (IsA(node, SubLink) && is_clock_subquery((Query *) ((SubLink *) node)->subselect))
		(*count)++;
	return expression_tree_walker(node, count_clocks, count);
}
