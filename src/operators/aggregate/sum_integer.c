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

static int64 narrow(int128 sum, int64 low, int64 high, const char *type);
static Datum to_numeric(int128 sum);

/* Adds a smallint. */
static void
add_int2(void *state, Datum value, int64 weight, MemoryContext context)
{
	*(int128 *) state += (int128) DatumGetInt16(value) * weight;
}

/* Adds an integer. */
static void
add_int4(void *state, Datum value, int64 weight, MemoryContext context)
{
	*(int128 *) state += (int128) DatumGetInt32(value) * weight;
}

/* Adds a bigint, or money. */
static void
add_int8(void *state, Datum value, int64 weight, MemoryContext context)
{
	*(int128 *) state += (int128) DatumGetInt64(value) * weight;
}

/* Writes a sum. */
static void
save_integer(void *state, StringInfo buffer)
{
	pq_sendint64(buffer, (uint64) (*(uint128 *) state >> 64));
	pq_sendint64(buffer, (uint64) * (uint128 *) state);
}

/* Reads a sum. */
static void
load_integer(void *state, StringInfo buffer, MemoryContext context)
{
	uint128 high = (uint64) pq_getmsgint64(buffer);

	*(uint128 *) state = high << 64 | (uint64) pq_getmsgint64(buffer);
}

/* The sum as a bigint. */
static Datum
bigint_sum(void *state, int64 count)
{
	return Int64GetDatum(narrow(*(int128 *) state, PG_INT64_MIN, PG_INT64_MAX, "bigint"));
}

/* The sum as money. */
static Datum
money_sum(void *state, int64 count)
{
	return Int64GetDatum(narrow(*(int128 *) state, PG_INT64_MIN, PG_INT64_MAX, "money"));
}

/* The sum as a numeric. */
static Datum
numeric_sum_of_integers(void *state, int64 count)
{
	return to_numeric(*(int128 *) state);
}

/* The average, divided as PostgreSQL's own is. */
static Datum
integer_average(void *state, int64 count)
{
	return DirectFunctionCall2(numeric_div, to_numeric(*(int128 *) state), to_numeric(count));
}

/* Adds an interval, field by field. */
static void
add_interval(void *state, Datum value, int64 weight, MemoryContext context)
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
save_interval(void *state, StringInfo buffer)
{
	for (int part = 0; part < INTERVAL_PARTS; part++)
		save_integer((int128 *) state + part, buffer);
}

/* Reads a sum of intervals. */
static void
load_interval(void *state, StringInfo buffer, MemoryContext context)
{
	for (int part = 0; part < INTERVAL_PARTS; part++)
		load_integer((int128 *) state + part, buffer, context);
}

/* The sum of intervals. */
static Datum
interval_total(void *state, int64 count)
{
	const int128 *parts = state;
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

/* The average of intervals. */
static Datum
interval_average(void *state, int64 count)
{
	return DirectFunctionCall2(interval_div, interval_total(state, count),
							   Float8GetDatum((float8) count));
}

/* A sum that must lie in the range of a type. */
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

const SumMethods sum_int2 = {sizeof(int128), add_int2,	 save_integer,
							 load_integer,	 bigint_sum, integer_average};
const SumMethods sum_int4 = {sizeof(int128), add_int4,	 save_integer,
							 load_integer,	 bigint_sum, integer_average};
const SumMethods sum_int8 = {sizeof(int128),		  add_int8,		  save_integer, load_integer,
							 numeric_sum_of_integers, integer_average};
const SumMethods sum_money = {sizeof(int128), add_int8,	 save_integer,
							  load_integer,	  money_sum, NULL};
const SumMethods sum_interval = {sizeof(int128) * INTERVAL_PARTS,
								 add_interval,
								 save_interval,
								 load_interval,
								 interval_total,
								 interval_average};
