/*
 * sum_integer.c
 *	  Exact sums of the types that are made of integers.
 *
 * They are kept in 128 bits, so only a result can overflow, never a step on the
 * way to it.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "utils/builtins.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"

#include "compat/compat.h"
#include "operators/aggregate/aggregate.h"
#include "plan/stages/aggregate.h"

#define TEN_TO_THE_18 INT64CONST(1000000000000000000)

enum IntervalPart
{
	PART_MONTHS,
	PART_DAYS,
	PART_TIME,
	PART_MINUS_INFINITIES,
	PART_PLUS_INFINITIES,
	INTERVAL_PARTS
};

static Datum integer_average(void *state, int64 count);
static Datum interval_total(const int128 *parts);
static int64 narrow(int128 sum, int64 low, int64 high, const char *type);
static Datum to_numeric(int128 sum);

/* Adds a smallint. */
static void
add_int2(const Aggregate *aggregate, void *state, Datum value, int64 weight)
{
	*(int128 *) state += (int128) DatumGetInt16(value) * weight;
}

/* Adds an integer. */
static void
add_int4(const Aggregate *aggregate, void *state, Datum value, int64 weight)
{
	*(int128 *) state += (int128) DatumGetInt32(value) * weight;
}

/* Adds a bigint, or money. */
static void
add_int8(const Aggregate *aggregate, void *state, Datum value, int64 weight)
{
	*(int128 *) state += (int128) DatumGetInt64(value) * weight;
}

/* Writes a 128-bit sum, high half first. */
static void
save_integer(const Aggregate *aggregate, void *state, StoredGroup *stored)
{
	pq_sendint64(&stored->bytes, (uint64) (*(uint128 *) state >> 64));
	pq_sendint64(&stored->bytes, (uint64) * (uint128 *) state);
}

/* Reads what save_integer() wrote. */
static void
load_integer(const Aggregate *aggregate, void *state, StoredGroup *stored)
{
	uint128 high = (uint64) pq_getmsgint64(&stored->bytes);

	*(uint128 *) state = high << 64 | (uint64) pq_getmsgint64(&stored->bytes);
}

/* The sum or average of smallints or integers. */
static Datum
small_integer_result(const Aggregate *aggregate, void *state, int64 count, FoldKind kind,
					 bool *isnull)
{
	if (kind == FOLD_AVG)
		return integer_average(state, count);
	return Int64GetDatum(narrow(*(int128 *) state, PG_INT64_MIN, PG_INT64_MAX, "bigint"));
}

/* The sum of money, which has no average. */
static Datum
money_result(const Aggregate *aggregate, void *state, int64 count, FoldKind kind, bool *isnull)
{
	return Int64GetDatum(narrow(*(int128 *) state, PG_INT64_MIN, PG_INT64_MAX, "money"));
}

/* The sum or average of bigints. */
static Datum
bigint_result(const Aggregate *aggregate, void *state, int64 count, FoldKind kind, bool *isnull)
{
	return kind == FOLD_AVG ? integer_average(state, count) : to_numeric(*(int128 *) state);
}

/* Adds an interval, field by field. */
static void
add_interval(const Aggregate *aggregate, void *state, Datum value, int64 weight)
{
	const Interval *interval = DatumGetIntervalP(value);
	int128 *parts = state;

	if (INTERVAL_IS_NOBEGIN(interval) || INTERVAL_IS_NOEND(interval))
	{
		parts[INTERVAL_IS_NOEND(interval) ? PART_PLUS_INFINITIES : PART_MINUS_INFINITIES] += weight;
		return;
	}
	parts[PART_MONTHS] += (int128) interval->month * weight;
	parts[PART_DAYS] += (int128) interval->day * weight;
	parts[PART_TIME] += (int128) interval->time * weight;
}

/* Writes a sum of intervals. */
static void
save_interval(const Aggregate *aggregate, void *state, StoredGroup *stored)
{
	for (int part = 0; part < INTERVAL_PARTS; part++)
		save_integer(aggregate, (int128 *) state + part, stored);
}

/* Reads a sum of intervals. */
static void
load_interval(const Aggregate *aggregate, void *state, StoredGroup *stored)
{
	for (int part = 0; part < INTERVAL_PARTS; part++)
		load_integer(aggregate, (int128 *) state + part, stored);
}

/* The sum or average of intervals. */
static Datum
interval_result(const Aggregate *aggregate, void *state, int64 count, FoldKind kind, bool *isnull)
{
	Datum total = interval_total(state);

	if (kind == FOLD_SUM)
		return total;
	return DirectFunctionCall2(interval_div, total, Float8GetDatum((float8) count));
}

/* The average, divided as PostgreSQL's own is. */
static Datum
integer_average(void *state, int64 count)
{
	return DirectFunctionCall2(numeric_div, to_numeric(*(int128 *) state), to_numeric(count));
}

/* The sum of intervals. */
static Datum
interval_total(const int128 *parts)
{
	Interval *result = palloc(sizeof(Interval));

	if (parts[PART_MINUS_INFINITIES] > 0 && parts[PART_PLUS_INFINITIES] > 0)
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("interval out of range"));
	if (parts[PART_MINUS_INFINITIES] > 0)
		INTERVAL_NOBEGIN(result);
	if (parts[PART_PLUS_INFINITIES] > 0)
		INTERVAL_NOEND(result);
	if (parts[PART_MINUS_INFINITIES] > 0 || parts[PART_PLUS_INFINITIES] > 0)
		return IntervalPGetDatum(result);

	result->month = (int32) narrow(parts[PART_MONTHS], PG_INT32_MIN, PG_INT32_MAX, "interval");
	result->day = (int32) narrow(parts[PART_DAYS], PG_INT32_MIN, PG_INT32_MAX, "interval");
	result->time = narrow(parts[PART_TIME], PG_INT64_MIN, PG_INT64_MAX, "interval");
	return IntervalPGetDatum(result);
}

/* Returns a sum as an int64, or raises an error if it is outside a type's range. */
static int64
narrow(int128 sum, int64 low, int64 high, const char *type)
{
	if (sum < low || sum > high)
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				errmsg("%s out of range", type));
	return (int64) sum;
}

/* A 128-bit integer as a numeric. */
static Datum
to_numeric(int128 sum)
{
	Datum high;

	if (sum >= PG_INT64_MIN && sum <= PG_INT64_MAX)
		return NumericGetDatum(int64_to_numeric((int64) sum));
	high = DirectFunctionCall2(numeric_mul, to_numeric(sum / TEN_TO_THE_18),
							   to_numeric(TEN_TO_THE_18));
	return DirectFunctionCall2(numeric_add, high, to_numeric(sum % TEN_TO_THE_18));
}

const AggregateMethods sum_int2 = {
	.results = FOLD_BIT(FOLD_SUM) | FOLD_BIT(FOLD_AVG),
	.size = sizeof(int128),
	.add = add_int2,
	.save = save_integer,
	.load = load_integer,
	.result = small_integer_result,
};

const AggregateMethods sum_int4 = {
	.results = FOLD_BIT(FOLD_SUM) | FOLD_BIT(FOLD_AVG),
	.size = sizeof(int128),
	.add = add_int4,
	.save = save_integer,
	.load = load_integer,
	.result = small_integer_result,
};

const AggregateMethods sum_int8 = {
	.results = FOLD_BIT(FOLD_SUM) | FOLD_BIT(FOLD_AVG),
	.size = sizeof(int128),
	.add = add_int8,
	.save = save_integer,
	.load = load_integer,
	.result = bigint_result,
};

const AggregateMethods sum_money = {
	.results = FOLD_BIT(FOLD_SUM),
	.size = sizeof(int128),
	.add = add_int8,
	.save = save_integer,
	.load = load_integer,
	.result = money_result,
};

const AggregateMethods sum_interval = {
	.results = FOLD_BIT(FOLD_SUM) | FOLD_BIT(FOLD_AVG),
	.size = sizeof(int128) * INTERVAL_PARTS,
	.add = add_interval,
	.save = save_interval,
	.load = load_interval,
	.result = interval_result,
};
