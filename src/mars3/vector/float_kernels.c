/*
 * float_kernels.c
 *	  sum(), avg(), the variances, min() and max() of real and double precision.
 *
 * Floating-point addition is not associative, so these take their values one after the other, with
 * PostgreSQL's arithmetic.  They round, and overflow, as a sequential scan of the same rows does.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/float.h"

#include "mars3/simd.h"
#include "mars3/vector/kernels.h"

/* While a value and the sum stay below this, no count of rows makes their squares overflow. */
#define HARMLESS_MAGNITUDE 1e100

typedef struct RealState
{
	float4 value;
	bool has_value;
} RealState;

typedef struct DoubleState
{
	float8 value;
	bool has_value;
} DoubleState;

/* The state of float8_accum(). */
typedef struct Moments
{
	float8 count;
	float8 sum;
	float8 squares; /* of the deviations from the mean */
} Moments;

/* Defines the loops of an aggregate whose state is its first value, combined with each other. */
#define DEFINE_FOLD(name, State, load, combine)                                                    \
	typedef State name##_state;                                                                    \
	static inline void name##_add(Transition *transition, name##_state *state, Datum value)        \
	{                                                                                              \
		state->value =                                                                             \
			likely(state->has_value) ? combine(state->value, load(value)) : load(value);           \
		state->has_value = true;                                                                   \
	}                                                                                              \
	DEFINE_KERNEL_LOOPS(name, State)

/*
 * As float8smaller() and float8larger(), which keep the later of 0 and -0.  The first test settles
 * most rows, with a branch that is predicted.
 */
#define SMALLER(a, b) (likely((a) < (b)) || float8_lt(a, b) ? (a) : (b))
#define LARGER(a, b) (likely((a) > (b)) || float8_gt(a, b) ? (a) : (b))

DEFINE_FOLD(real_sum, RealState, DatumGetFloat4, float4_pl);
DEFINE_FOLD(real_min, RealState, DatumGetFloat4, SMALLER);
DEFINE_FOLD(real_max, RealState, DatumGetFloat4, LARGER);
DEFINE_FOLD(double_sum, DoubleState, DatumGetFloat8, float8_pl);
DEFINE_FOLD(double_min, DoubleState, DatumGetFloat8, SMALLER);
DEFINE_FOLD(double_max, DoubleState, DatumGetFloat8, LARGER);

/* The partial result of sum(), min() or max() of real. */
static NullableDatum
real_result(Transition *transition, void *state)
{
	const RealState *known = state;

	return (NullableDatum){.value = Float4GetDatum(known->value), .isnull = !known->has_value};
}

/* The partial result of sum(), min() or max() of double precision. */
static NullableDatum
double_result(Transition *transition, void *state)
{
	const DoubleState *known = state;

	return (NullableDatum){.value = Float8GetDatum(known->value), .isnull = !known->has_value};
}

/* Adds a value by the algorithm of Youngs and Cramer, as float8_accum() does. */
static inline void
add_moments(Moments *state, float8 value)
{
	Moments old = *state;

	state->count += 1;
	state->sum += value;
	if (likely(old.count > 0))
	{
		float8 deviation = value * state->count - state->sum;

		state->squares += deviation * deviation / (state->count * old.count);
		if (unlikely(isinf(state->sum) || isinf(state->squares)))
		{
			if (!isinf(old.sum) && !isinf(value))
				float_overflow_error();
			state->squares = get_float8_nan();
		}
	}
	else if (isnan(value) || isinf(value))
		state->squares = get_float8_nan();
}

/* Adds a real to the state of avg() or a variance. */
static inline void
real_moments_add(Transition *transition, Moments *state, Datum value)
{
	add_moments(state, DatumGetFloat4(value));
}

/* Adds a double to the state of a variance. */
static inline void
double_moments_add(Transition *transition, Moments *state, Datum value)
{
	add_moments(state, DatumGetFloat8(value));
}

/*
 * Adds a double to the state of avg().  That does not use the squares, but fails if they overflow.
 * So the terms that are far too small to matter for that are left out.
 */
static inline void
double_average_add(Transition *transition, Moments *state, Datum datum)
{
	float8 value = DatumGetFloat8(datum);

	if (likely(fabs(value) + fabs(state->sum) < HARMLESS_MAGNITUDE))
	{
		state->count += 1;
		state->sum += value;
	}
	else
		add_moments(state, value);
}

DEFINE_KERNEL_LOOPS(real_moments, Moments);
DEFINE_KERNEL_LOOPS(double_moments, Moments);
DEFINE_KERNEL_LOOPS(double_average, Moments);

/* The partial result of avg() or a variance: the moments as an array. */
static NullableDatum
moments_result(Transition *transition, void *state)
{
	const Moments *known = state;
	Datum items[3] = {Float8GetDatum(known->count), Float8GetDatum(known->sum),
					  Float8GetDatum(known->squares)};

	return (NullableDatum){.value = PointerGetDatum(construct_array(
							   items, 3, FLOAT8OID, sizeof(float8), true, TYPALIGN_DOUBLE)),
						   .isnull = false};
}

const Kernel real_sum_kernel = KERNEL(real_sum, RealState, INPUT_VALUES, real_result);
const Kernel real_min_kernel = KERNEL(real_min, RealState, INPUT_VALUES, real_result);
const Kernel real_max_kernel = KERNEL(real_max, RealState, INPUT_VALUES, real_result);
const Kernel real_moments_kernel = KERNEL(real_moments, Moments, INPUT_VALUES, moments_result);
const Kernel double_sum_kernel = KERNEL(double_sum, DoubleState, INPUT_VALUES, double_result);
const Kernel double_min_kernel = KERNEL(double_min, DoubleState, INPUT_VALUES, double_result);
const Kernel double_max_kernel = KERNEL(double_max, DoubleState, INPUT_VALUES, double_result);
const Kernel double_moments_kernel = KERNEL(double_moments, Moments, INPUT_VALUES, moments_result);
const Kernel double_average_kernel = KERNEL(double_average, Moments, INPUT_VALUES, moments_result);
