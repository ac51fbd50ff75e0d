/*
 * numeric_kernel.c
 *	  sum() and avg() of numeric.
 *
 * Values that are decimals are summed as a 128-bit integer, at the greatest scale so far.  NaN, the
 * infinities and long values go to PostgreSQL's transition function.
 */
#include "postgres.h"

#include "port/pg_bswap.h"
#include "utils/fmgrprotos.h"
#include "utils/numeric.h"

#include "mars3/decimal.h"
#include "mars3/simd.h"
#include "mars3/vector/kernels.h"

/* A decimal is below 10^26 at any scale, so the sum has room for more rows than a table has. */
typedef struct NumericSum
{
	int128 sum;
	int64 count; /* of the values in that */
	int scale;
	TransitionState others;
} NumericSum;

/* Adds the total of so many decimals to a sum. */
static inline void
add_total(NumericSum *state, int128 total, int scale, int count)
{
	if (unlikely(scale > state->scale))
	{
		state->sum *= decimal_unit(scale - state->scale);
		state->scale = scale;
	}
	else if (unlikely(scale < state->scale))
		total *= decimal_unit(state->scale - scale);
	state->sum += total;
	state->count += count;
}

/* Adds a numeric to a sum. */
static inline void
sum_add(Transition *transition, NumericSum *state, Datum value)
{
	int64 decimal;
	int scale;

	if (likely(decimal_from_numeric(DatumGetPointer(value), &decimal, &scale)))
		add_total(state, decimal, scale, 1);
	else
		transition_add(transition, &state->others, value);
}

DEFINE_KERNEL_LOOPS(sum, NumericSum);

/* Adds decimals of one scale: all to the first state, or each to the state that has its number. */
static void
add_decimals(void *states, const uint32 *numbers, const Datum *decimals, int scale, int count)
{
	int128 total = 0;

	if (numbers != NULL)
	{
		for (int i = 0; i < count; i++)
			add_total((NumericSum *) states + numbers[i], DatumGetInt64(decimals[i]), scale, 1);
		return;
	}
	for (int i = 0; i < count; i++)
		total += DatumGetInt64(decimals[i]);
	add_total(states, total, scale, count);
}

/* An integer over ten to a power, as a numeric of that scale. */
static Datum
numeric_of(int128 value, int scale)
{
	const int64 piece = INT64CONST(1000000000000000000);
	Datum low = NumericGetDatum(int64_div_fast_to_numeric((int64) (value % piece), scale));

	if (value / piece == 0)
		return low;
	return DirectFunctionCall2(numeric_add, low,
							   DirectFunctionCall2(numeric_mul, numeric_of(value / piece, scale),
												   NumericGetDatum(int64_to_numeric(piece))));
}

/*
 * The partial result.  The decimals' sum joins the other values as one, and the count, with which
 * numeric_avg_serialize() begins, is then put right.
 */
static NullableDatum
sum_result(Transition *transition, void *state)
{
	NumericSum *known = state;
	NullableDatum result;
	uint64 count;

	if (known->count == 0)
		return transition_result(transition, &known->others);
	transition_add(transition, &known->others, numeric_of(known->sum, known->scale));
	result = transition_result(transition, &known->others);

	memcpy(&count, VARDATA(DatumGetPointer(result.value)), sizeof(count));
	count = pg_hton64(pg_ntoh64(count) + known->count - 1);
	memcpy(VARDATA(DatumGetPointer(result.value)), &count, sizeof(count));
	return result;
}

const Kernel numeric_sum_kernel = {.state_size = sizeof(NumericSum),
								   .input = INPUT_VALUES,
								   .add_run = sum_run,
								   .add_scattered = sum_scattered,
								   .add_decimals = add_decimals,
								   .result = sum_result};
