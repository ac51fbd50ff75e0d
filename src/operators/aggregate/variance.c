/*
 * variance.c
 *	  Variance and standard deviation, from exact sums of values and of their squares.
 *
 * For exact types the result is PostgreSQL's own, digit for digit.  A float counts
 * as the shortest decimal that identifies it, so that its sums do not drift.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/shortest_dec.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/numeric.h"

#include "operators/aggregate/aggregate.h"
#include "operators/aggregate/sum_numeric.h"
#include "plan/stages/aggregate.h"

/* A root is taken to this many more digits than could tell it from a tie, and then rounded. */
#define GUARD_DIGITS 8

typedef struct Moments
{
	NumericSum values;
	NumericSum squares;
} Moments;

static Datum as_numeric(Oid type, Datum value);
static Datum numeric_spread(const Moments *moments, int64 count, bool is_sample, bool is_root);
static Datum square_root(Datum value);
static Datum multiply(Datum a, Datum b);

/* Adds a value and its square. */
static void
variance_add(const Aggregate *aggregate, void *state, Datum value, int64 weight)
{
	Moments *moments = state;
	MemoryContext memory = aggregate->position->memory;

	value = as_numeric(aggregate->argument->type, value);
	numeric_sum_add(&moments->values, value, weight, memory);
	numeric_sum_add(&moments->squares, multiply(value, value), weight, memory);
}

/* Writes both sums. */
static void
variance_save(const Aggregate *aggregate, void *state, StoredGroup *stored)
{
	Moments *moments = state;

	numeric_sum_save(&moments->values, &stored->bytes);
	numeric_sum_save(&moments->squares, &stored->bytes);
}

/* Reads what variance_save() wrote. */
static void
variance_load(const Aggregate *aggregate, void *state, StoredGroup *stored)
{
	Moments *moments = state;

	numeric_sum_load(&moments->values, &stored->bytes, aggregate->position->memory);
	numeric_sum_load(&moments->squares, &stored->bytes, aggregate->position->memory);
}

/* The variance or standard deviation, of a population or a sample. */
static Datum
variance_result(const Aggregate *aggregate, void *state, int64 count, FoldKind kind, bool *isnull)
{
	Oid type = aggregate->argument->type;
	bool is_sample = kind == FOLD_VAR_SAMP || kind == FOLD_STDDEV_SAMP;
	bool is_root = kind == FOLD_STDDEV_POP || kind == FOLD_STDDEV_SAMP;
	Datum variance;

	*isnull = is_sample && count == 1;
	if (*isnull)
		return (Datum) 0;
	if (type != FLOAT4OID && type != FLOAT8OID)
		return numeric_spread(state, count, is_sample, is_root);

	variance = DirectFunctionCall1(numeric_float8_no_overflow,
								   numeric_spread(state, count, is_sample, false));
	if (isinf(DatumGetFloat8(variance)))
		float_overflow_error();
	return is_root ? DirectFunctionCall1(dsqrt, variance) : variance;
}

/* A value as a numeric. */
static Datum
as_numeric(Oid type, Datum value)
{
	char digits[DOUBLE_SHORTEST_DECIMAL_LEN];

	switch (type)
	{
		case INT2OID:
			return DirectFunctionCall1(int2_numeric, value);
		case INT4OID:
			return DirectFunctionCall1(int4_numeric, value);
		case INT8OID:
			return DirectFunctionCall1(int8_numeric, value);
		case NUMERICOID:
			return value;
		default:
			double_to_shortest_decimal_buf(
				type == FLOAT4OID ? DatumGetFloat4(value) : DatumGetFloat8(value), digits);
			return DirectFunctionCall3(numeric_in, CStringGetDatum(digits),
									   ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
	}
}

/* (n sum(x x) - sum(x) sum(x)) / (n n), with n - 1 for one n of a sample; or its root. */
static Datum
numeric_spread(const Moments *moments, int64 count, bool is_sample, bool is_root)
{
	Datum n = NumericGetDatum(int64_to_numeric(count));
	Datum zero = NumericGetDatum(int64_to_numeric(0));
	Datum sum = numeric_sum_total(&moments->values);
	Datum result = DirectFunctionCall2(
		numeric_sub, multiply(n, numeric_sum_total(&moments->squares)), multiply(sum, sum));

	if (numeric_is_nan(DatumGetNumeric(result)))
		return result;
	if (DatumGetBool(DirectFunctionCall2(numeric_le, result, zero)))
		return zero;
	result = DirectFunctionCall2(numeric_div, result,
								 multiply(n, NumericGetDatum(int64_to_numeric(count - is_sample))));
	return is_root ? square_root(result) : result;
}

/* The root of a value, at the value's own scale. */
static Datum
square_root(Datum value)
{
	Datum scale = DirectFunctionCall1(numeric_scale, value);
	int digits = (int) strlen(DatumGetCString(DirectFunctionCall1(numeric_out, value)));

	value = DirectFunctionCall2(numeric_round, value,
								Int32GetDatum(DatumGetInt32(scale) + digits + GUARD_DIGITS));
	return DirectFunctionCall2(numeric_round, DirectFunctionCall1(numeric_sqrt, value), scale);
}

/* The exact product of two numerics. */
static Datum
multiply(Datum a, Datum b)
{
	return DirectFunctionCall2(numeric_mul, a, b);
}

const AggregateMethods variance_aggregate = {
	.results = FOLD_BIT(FOLD_VAR_POP) | FOLD_BIT(FOLD_VAR_SAMP) | FOLD_BIT(FOLD_STDDEV_POP) |
			   FOLD_BIT(FOLD_STDDEV_SAMP),
	.size = sizeof(Moments),
	.add = variance_add,
	.save = variance_save,
	.load = variance_load,
	.result = variance_result,
};
