/*
 * partition_bounds.c
 *	  The arithmetic of PARTITION BY RANGE ... START END EVERY.
 *
 * Ranges are numbered from 0 at START, and by negative numbers below it.  The
 * last declared one stops at END, and further ones continue from there.  Each
 * bound is a whole number of steps from START or END, so that a step of a month
 * does not drift.  Numbers are computed as numeric, dates as timestamps.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/guc.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"

#include "compat/compat.h"
#include "table/partition.h"

/* Timestamps are kept this many steps and years clear of the ends of their range. */
#define MARGIN_STEPS 4
#define MARGIN_USECS ((double) USECS_PER_DAY * DAYS_PER_YEAR)

struct PartitionRange
{
	Oid type;
	int32 typmod;
	bool is_time;
	Datum start; /* numeric, timestamp or timestamptz */
	Datum end;
	Datum step; /* numeric or interval */
	int ndeclared;
};

static void check_step(const PartitionRange *range);
static bool steps_to(const PartitionRange *range, Datum origin, Datum value, int *steps);
static Datum bound_of(const PartitionRange *range, int number);
static Datum advance(const PartitionRange *range, Datum origin, int steps);
static int compare(const PartitionRange *range, Datum a, Datum b);
static double approximate(const PartitionRange *range, Datum value);
static double approximate_step(const PartitionRange *range);
static bool widen(const PartitionRange *range, Datum value, Datum *wide);
static int beyond_type(const PartitionRange *range, Datum bound);
static char *portable_text(Oid type, Datum value);
static Datum from_text(Oid type, const char *text);
pg_noreturn static void refuse_range(const char *message, const char *hint);

/*
 * Checks START and END, which have the column's type, and EVERY, which is a
 * numeric or an interval, and returns the three as they are stored.
 */
List *
partition_describe_range(Oid type, int32 typmod, Const *start, Const *end, Const *every)
{
	List *description;

	if (start->constisnull || end->constisnull || every->constisnull)
		refuse_range("START, END and EVERY cannot be NULL", "Give each a finite value.");
	description =
		list_make3(portable_text(type, start->constvalue), portable_text(type, end->constvalue),
				   portable_text(every->consttype, every->constvalue));
	partition_range_read(description, type, typmod);
	return description;
}

/* Reads a stored description for a column of this type, or raises an error. */
PartitionRange *
partition_range_read(List *description, Oid type, int32 typmod)
{
	PartitionRange *range = palloc0(sizeof(PartitionRange));
	int steps;

	range->type = getBaseTypeAndTypmod(type, &typmod);
	range->typmod = typmod;
	range->is_time =
		range->type == DATEOID || range->type == TIMESTAMPOID || range->type == TIMESTAMPTZOID;
	range->step = from_text(range->is_time ? INTERVALOID : NUMERICOID, lthird(description));
	check_step(range);

	if (!widen(range, from_text(range->type, linitial(description)), &range->start) ||
		!widen(range, from_text(range->type, lsecond(description)), &range->end))
		refuse_range("START and END must be finite, and several steps inside their type's range",
					 "Rows beyond them get further partitions, or go to a default one.");
	if (compare(range, range->start, range->end) >= 0)
		refuse_range("START must be less than END", "START is inclusive, and END exclusive.");

	if (steps_to(range, range->start, range->end, &steps))
		range->ndeclared =
			steps + (compare(range, advance(range, range->start, steps), range->end) < 0);
	if (range->ndeclared == 0 || range->ndeclared > MAX_PARTITIONS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("range exceeds the limit of %d partitions per stream", MAX_PARTITIONS),
				errhint("Use a larger step or a shorter range."));
	return range;
}

/* How many ranges lie between START and END. */
int
partition_range_count(const PartitionRange *range)
{
	return range->ndeclared;
}

/* Finds the number of a value's range; false if the value is infinite or too far off. */
bool
partition_range_locate(const PartitionRange *range, Datum value, int *number)
{
	if (!widen(range, value, &value))
		return false;
	if (compare(range, value, range->end) < 0)
		return steps_to(range, range->start, value, number) && *number >= -MAX_PARTITIONS;
	if (!steps_to(range, range->end, value, number))
		return false;
	*number += range->ndeclared;
	return *number < MAX_PARTITIONS;
}

/* The lower bound of a range, as a raw expression for a partition's definition. */
Node *
partition_range_bound(const PartitionRange *range, int number)
{
	Datum bound = bound_of(range, number);
	int beyond = beyond_type(range, bound);
	ColumnRef *unbounded = makeNode(ColumnRef);
	A_Const *literal = makeNode(A_Const);
	Oid type = range->type == TIMESTAMPTZOID ? TIMESTAMPTZOID : TIMESTAMPOID;

	unbounded->location = literal->location = -1;
	if (beyond != 0)
	{
		unbounded->fields = list_make1(makeString(beyond < 0 ? "minvalue" : "maxvalue"));
		return (Node *) unbounded;
	}
	if (!range->is_time)
		bound = DirectFunctionCall1(numeric_trim_scale, bound);
	literal->val.sval = *makeString(portable_text(range->is_time ? type : NUMERICOID, bound));
	return (Node *) literal;
}

/* Raises unless the step is positive, and leads to values that the column can hold. */
static void
check_step(const PartitionRange *range)
{
	bool fits;

	if (range->is_time)
	{
		const Interval *step = DatumGetIntervalP(range->step);

		if (step->month < 0 || step->day < 0 || step->time < 0 || approximate_step(range) <= 0)
			refuse_range("EVERY must be positive", "Give an interval with no negative part.");
		fits = range->type == DATEOID ? step->time == 0
									  : range->typmod < 0 || step->time % USECS_PER_SEC == 0;
	}
	else
	{
		Datum rounded =
			range->type == NUMERICOID
				? DirectFunctionCall2(numeric, range->step, Int32GetDatum(range->typmod))
				: DirectFunctionCall2(numeric_round, range->step, Int32GetDatum(0));

		if (!(approximate_step(range) > 0) || isinf(approximate_step(range)))
			refuse_range("EVERY must be positive", "Give a finite number above zero.");
		fits = compare(range, rounded, range->step) == 0;
	}
	if (!fits)
		refuse_range("EVERY is finer than the partition column",
					 "Give a step that the column's type can represent.");
}

/* Finds the most steps from an origin that do not pass a value; false if far too many. */
static bool
steps_to(const PartitionRange *range, Datum origin, Datum value, int *steps)
{
	double distance = range->is_time
						  ? approximate(range, value) - approximate(range, origin)
						  : approximate(range, DirectFunctionCall2(numeric_sub, value, origin));
	double estimate = distance / approximate_step(range);

	if (!(fabs(estimate) < 2 * MAX_PARTITIONS))
		return false;
	*steps = (int) estimate;
	while (compare(range, advance(range, origin, *steps), value) > 0)
		(*steps)--;
	while (compare(range, advance(range, origin, *steps + 1), value) <= 0)
		(*steps)++;
	return true;
}

/* The lower bound of a range. */
static Datum
bound_of(const PartitionRange *range, int number)
{
	return number < range->ndeclared ? advance(range, range->start, number)
									 : advance(range, range->end, number - range->ndeclared);
}

/* Computes origin + steps * step. */
static Datum
advance(const PartitionRange *range, Datum origin, int steps)
{
	CHECK_FOR_INTERRUPTS();
	if (range->is_time)
		return DirectFunctionCall2(
			range->type == TIMESTAMPTZOID ? timestamptz_pl_interval : timestamp_pl_interval, origin,
			DirectFunctionCall2(interval_mul, range->step, Float8GetDatum(steps)));
	return DirectFunctionCall2(
		numeric_add, origin,
		DirectFunctionCall2(numeric_mul, range->step, NumericGetDatum(int64_to_numeric(steps))));
}

/* Orders two widened values. */
static int
compare(const PartitionRange *range, Datum a, Datum b)
{
	return DatumGetInt32(DirectFunctionCall2(range->is_time ? timestamp_cmp : numeric_cmp, a, b));
}

/* A widened value as a double; microseconds for a time. */
static double
approximate(const PartitionRange *range, Datum value)
{
	if (range->is_time)
		return (double) DatumGetTimestamp(value);
	return DatumGetFloat8(DirectFunctionCall1(numeric_float8_no_overflow, value));
}

/* The step, in the unit of approximate(). */
static double
approximate_step(const PartitionRange *range)
{
	const Interval *step;

	if (!range->is_time)
		return approximate(range, range->step);
	step = DatumGetIntervalP(range->step);
	return (double) step->time +
		   (step->day + step->month * DAYS_PER_YEAR / MONTHS_PER_YEAR) * (double) USECS_PER_DAY;
}

/* Converts a value of the column to the type that we compute in; false if no range can hold it. */
static bool
widen(const PartitionRange *range, Datum value, Datum *wide)
{
	double margin;
	double position;

	if (range->type == INT2OID || range->type == INT4OID || range->type == INT8OID)
	{
		*wide = NumericGetDatum(int64_to_numeric(range->type == INT2OID	  ? DatumGetInt16(value)
												 : range->type == INT4OID ? DatumGetInt32(value)
																		  : DatumGetInt64(value)));
		return true;
	}
	*wide = value;
	if (!range->is_time)
		return !numeric_is_nan(DatumGetNumeric(value)) && !numeric_is_inf(DatumGetNumeric(value));

	margin = MARGIN_STEPS * approximate_step(range) + MARGIN_USECS;
	position = range->type == DATEOID ? date2timestamp_no_overflow(DatumGetDateADT(value))
									  : approximate(range, value);
	if (position < (double) MIN_TIMESTAMP + margin || position > (double) END_TIMESTAMP - margin)
		return false;
	if (range->type == DATEOID)
		*wide = DirectFunctionCall1(date_timestamp, value);
	return true;
}

/* -1 or 1 if a bound lies below or above all that the column can hold; otherwise 0. */
static int
beyond_type(const PartitionRange *range, Datum bound)
{
	Datum limit;

	if (range->is_time || (range->type == NUMERICOID && range->typmod < 0))
		return 0;
	if (range->type == NUMERICOID)
	{
		int precision = (range->typmod - VARHDRSZ) >> 16;
		int scale = (((range->typmod - VARHDRSZ) & 0x7ff) ^ 0x400) - 0x400;

		limit = from_text(NUMERICOID, psprintf("1e%d", precision - scale));
	}
	else
		limit = DirectFunctionCall2(
			numeric_power, NumericGetDatum(int64_to_numeric(2)),
			NumericGetDatum(int64_to_numeric(get_typlen(range->type) * BITS_PER_BYTE - 1)));

	if (compare(range, bound, limit) >= 0)
		return 1;

	/* An integer type holds -limit itself; a numeric does not. */
	return compare(range, bound, DirectFunctionCall1(numeric_uminus, limit)) <
				   (range->type == NUMERICOID ? 1 : 0)
			   ? -1
			   : 0;
}

/* A value's text in a style that reads the same under any setting. */
static char *
portable_text(Oid type, Datum value)
{
	int level = NewGUCNestLevel();
	Oid function;
	bool is_varlena;
	char *text;

	(void) set_config_option("DateStyle", "ISO", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true,
							 0, false);
	(void) set_config_option("IntervalStyle", "iso_8601", PGC_USERSET, PGC_S_SESSION,
							 GUC_ACTION_SAVE, true, 0, false);
	getTypeOutputInfo(type, &function, &is_varlena);
	text = OidOutputFunctionCall(function, value);
	AtEOXact_GUC(true, level);
	return text;
}

/* The value that portable_text() wrote. */
static Datum
from_text(Oid type, const char *text)
{
	Oid function;
	Oid parameter;

	getTypeInputInfo(type, &function, &parameter);
	return OidInputFunctionCall(function, unconstify(char *, text), parameter, -1);
}

/* Refuses a PARTITION BY clause. */
static void
refuse_range(const char *message, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION), errmsg("%s", message),
			errhint("%s", hint));
}
