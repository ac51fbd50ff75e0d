/*
 * integer_kernels.c
 *	  count(), and sum(), avg(), min() and max() of integers, dates and times.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "libpq/pqformat.h"
#include "utils/array.h"

#include "mars3/decimal.h"
#include "mars3/simd.h"
#include "mars3/vector/kernels.h"

/* The sign of a serialized numeric, and how many digits of its base an int128 can have. */
#define NUMERIC_NEGATIVE 0x4000
#define INT128_DIGITS 10

typedef struct IntegerState
{
	int64 count;
	int64 value;
} IntegerState;

typedef struct BigintSum
{
	int64 count;
	int128 sum;
} BigintSum;

/* Counts a run of values. */
static void
count_run(Transition *transition, void *state, const Datum *values, int count)
{
	*(int64 *) state += count;
}

/* Counts values by their keys' numbers. */
static void
count_scattered(Transition *transition, void *states, const uint32 *numbers, const Datum *values,
				int count)
{
	for (int i = 0; i < count; i++)
		((int64 *) states)[numbers[i]]++;
}

/* The partial result of count(). */
static NullableDatum
count_result(Transition *transition, void *state)
{
	return (NullableDatum){.value = Int64GetDatum(*(int64 *) state), .isnull = false};
}

/* Adds a smallint or integer to a sum.  Like int4_sum(), it does not check for overflow. */
static inline void
sum_add(Transition *transition, IntegerState *state, Datum value)
{
	state->count++;
	state->value += DatumGetInt64(value);
}

DEFINE_KERNEL_LOOPS(sum, IntegerState);

/* The partial result of sum(), min() or max(). */
static NullableDatum
value_result(Transition *transition, void *state)
{
	const IntegerState *known = state;

	return (NullableDatum){.value = Int64GetDatum(known->value), .isnull = known->count == 0};
}

/* The partial result of avg() of smallint or integer: an array of the count and the sum. */
static NullableDatum
average_result(Transition *transition, void *state)
{
	const IntegerState *known = state;
	Datum items[2] = {Int64GetDatum(known->count), Int64GetDatum(known->value)};

	return (NullableDatum){.value = PointerGetDatum(construct_array(
							   items, 2, INT8OID, sizeof(int64), true, TYPALIGN_DOUBLE)),
						   .isnull = false};
}

/* Adds a bigint to a sum that cannot overflow. */
static inline void
bigint_add(Transition *transition, BigintSum *state, Datum value)
{
	state->count++;
	state->sum += DatumGetInt64(value);
}

DEFINE_KERNEL_LOOPS(bigint, BigintSum);

/*
 * The partial result of sum() and avg() of bigint, as int8_avg_serialize() writes it: the count,
 * and the sum as a numeric's number of digits, weight, sign, scale and digits.
 */
static NullableDatum
bigint_result(Transition *transition, void *state)
{
	const BigintSum *known = state;
	int16 digits[INT128_DIGITS];
	int ndigits = 0;
	StringInfoData out;

	for (uint128 rest = known->sum < 0 ? -known->sum : known->sum; rest > 0; rest /= NUMERIC_BASE)
		digits[ndigits++] = (int16) (rest % NUMERIC_BASE);

	pq_begintypsend(&out);
	pq_sendint64(&out, known->count);
	pq_sendint32(&out, ndigits);
	pq_sendint32(&out, Max(0, ndigits - 1));
	pq_sendint32(&out, known->sum < 0 ? NUMERIC_NEGATIVE : 0);
	pq_sendint32(&out, 0);
	while (ndigits > 0)
		pq_sendint16(&out, digits[--ndigits]);
	return (NullableDatum){.value = PointerGetDatum(pq_endtypsend(&out)), .isnull = false};
}

/* Defines the loops of min() or max(), given the macro that picks one of two integers. */
#define DEFINE_EXTREME(name, Pick)                                                                 \
	static inline void name##_add(Transition *transition, IntegerState *state, Datum value)        \
	{                                                                                              \
		state->value =                                                                             \
			state->count++ == 0 ? DatumGetInt64(value) : Pick(state->value, DatumGetInt64(value)); \
	}                                                                                              \
	SIMD_FUNCTION(void, name##_run,                                                                \
				  (Transition * transition, void *state, const Datum *values, int count),          \
				  (transition, state, values, count))                                              \
	{                                                                                              \
		int64 best = DatumGetInt64(values[0]);                                                     \
                                                                                                   \
		for (int i = 0; i < count; i++)                                                            \
		{                                                                                          \
			int64 value = DatumGetInt64(values[i]);                                                \
                                                                                                   \
			best = Pick(best, value);                                                              \
		}                                                                                          \
		name##_add(transition, state, Int64GetDatum(best));                                        \
	}                                                                                              \
	DEFINE_SCATTERED_LOOP(name, IntegerState)

DEFINE_EXTREME(min, Min);
DEFINE_EXTREME(max, Max);

const Kernel count_kernel = KERNEL(count, int64, INPUT_COUNT, count_result);
const Kernel integer_sum_kernel = KERNEL(sum, IntegerState, INPUT_VALUES, value_result);
const Kernel integer_average_kernel = KERNEL(sum, IntegerState, INPUT_VALUES, average_result);
const Kernel bigint_sum_kernel = KERNEL(bigint, BigintSum, INPUT_VALUES, bigint_result);
const Kernel integer_min_kernel = KERNEL(min, IntegerState, INPUT_BOUNDS, value_result);
const Kernel integer_max_kernel = KERNEL(max, IntegerState, INPUT_BOUNDS, value_result);
