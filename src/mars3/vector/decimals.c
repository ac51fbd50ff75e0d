/*
 * decimals.c
 *	  Arithmetic on vectors of numerics that are held as integers of one scale.
 *
 * As in PostgreSQL, a sum or difference has the greater of its operands' scales, a product has
 * their total, and all are exact.  Division rounds by the size of its operands, and is not done
 * here.
 */
#include "postgres.h"

#include "common/int.h"
#include "utils/fmgroids.h"

#include "mars3/decimal.h"
#include "mars3/simd.h"
#include "mars3/vector/decimals.h"

#define MEMO_BITS 10
#define DECIMAL_LIMIT INT64CONST(100000000000000000)

static bool multiply(Datum *out, const Datum *left, const Datum *right, int count);
static bool rescale(Decimals *decimals, int scale, int count);

/* Whether all integers are small enough for decimals. */
SIMD_FUNCTION(bool, are_in_range, (const Datum *values, int count), (values, count))
{
	int64 outside = 0;

	for (int i = 0; i < count; i++)
		outside |= ((int64) values[i] >= DECIMAL_LIMIT) | ((int64) values[i] <= -DECIMAL_LIMIT);
	return outside == 0;
}

/* Takes integers for numerics. */
bool
decimals_of_integers(Vector integers, int count, Decimals *result)
{
	*result = (Decimals){.vector = integers, .scale = 0};
	return are_in_range(integers.values, count);
}

/* Converts numerics to decimals, if all have one scale.  Repeated values are converted once. */
bool
decimals_of_numerics(Vector numerics, int count, Decimals *result)
{
	uint16 memo[1 << MEMO_BITS] = {0}; /* by hash of the Datum, a row that has been converted */
	Datum *values = palloc(count * sizeof(Datum));
	int common_scale = -1;

	for (int i = 0; i < count; i++)
	{
		Datum numeric = numerics.values[i];
		uint16 *known = &memo[hash_datum_bits(numeric) >> (64 - MEMO_BITS)];
		int64 decimal = 0;
		int scale = common_scale;

		if (i > 0 && numerics.values[*known] == numeric)
		{
			values[i] = values[*known];
			continue;
		}
		if (!vector_is_null(numerics, i) &&
			!decimal_from_numeric(DatumGetPointer(numeric), &decimal, &scale))
			return false;
		if (common_scale >= 0 && scale != common_scale)
			return false;
		common_scale = scale;
		values[i] = Int64GetDatum(decimal);
		*known = i;
	}
	result->vector = (Vector){.values = values, .nulls = numerics.nulls};
	result->scale = Max(0, common_scale);
	return true;
}

/* Brings two vectors to the greater of their scales. */
bool
decimals_align(Decimals *left, Decimals *right, int count)
{
	int scale = Max(left->scale, right->scale);

	return rescale(left, scale, count) && rescale(right, scale, count);
}

/* Does the work of numeric_add(), numeric_sub() or numeric_mul(). */
bool
decimals_compute(Oid function, Decimals left, Decimals right, int count, Decimals *result)
{
	Datum *values = palloc(count * sizeof(Datum));

	if (function == F_NUMERIC_MUL)
	{
		result->scale = left.scale + right.scale;
		if (result->scale > MAX_DECIMAL_SCALE ||
			!multiply(values, left.vector.values, right.vector.values, count))
			return false;
	}
	else
	{
		if (!decimals_align(&left, &right, count))
			return false;
		result->scale = left.scale;
		for (int i = 0; i < count; i++)
			values[i] = function == F_NUMERIC_ADD ? left.vector.values[i] + right.vector.values[i]
												  : left.vector.values[i] - right.vector.values[i];
	}
	result->vector = vector_of_strict_results(values, left.vector, right.vector, count);
	return are_in_range(values, count);
}

/* Multiplies integers; returns false on an overflow.  The output may be an input. */
static bool
multiply(Datum *out, const Datum *left, const Datum *right, int count)
{
	bool overflows = false;

	for (int i = 0; i < count; i++)
	{
		int64 product;

		overflows |= pg_mul_s64_overflow(DatumGetInt64(left[i]), DatumGetInt64(right[i]), &product);
		out[i] = Int64GetDatum(product);
	}
	return !overflows;
}

/* Raises the scale of a vector. */
static bool
rescale(Decimals *decimals, int scale, int count)
{
	const Datum *old = decimals->vector.values;
	Datum *values;

	if (scale == decimals->scale)
		return true;
	values = unconstify(
		Datum *,
		vector_repeat(Int64GetDatum(decimal_unit(scale - decimals->scale)), false, count).values);
	decimals->vector.values = values;
	decimals->scale = scale;
	return multiply(values, values, old, count) && are_in_range(values, count);
}
