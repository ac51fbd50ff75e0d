/*
 * kernels.c
 *	  Chooses the kernel for an aggregate, by its transition function.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"

#include "mars3/simd.h"
#include "mars3/vector/kernels.h"

/* Adds a value by calling the aggregate's own transition function. */
static inline void
general_add(Transition *transition, TransitionState *state, Datum value)
{
	CHECK_FOR_INTERRUPTS();
	transition_add(transition, state, value);
}

DEFINE_KERNEL_LOOPS(general, TransitionState);

/* The result of the kernel that calls the aggregate's own functions. */
static NullableDatum
general_result(Transition *transition, void *state)
{
	return transition_result(transition, state);
}

static const Kernel general_kernel = KERNEL(general, TransitionState, INPUT_VALUES, general_result);

/*
 * The kernel for an aggregate that has a combine function, or NULL if it cannot have one.
 * shares_state says that the final node may give its state to another aggregate, as avg()'s to
 * stddev().
 */
const Kernel *
kernel_for(const Aggref *aggregate, bool shares_state)
{
	if (aggregate->aggfnoid >= FirstGenbkiObjectId || aggregate->aggkind != AGGKIND_NORMAL ||
		list_length(aggregate->args) > 1)
		return NULL;

	switch (transition_function_of(aggregate))
	{
		case F_INT8INC:
		case F_INT8INC_ANY:
			return &count_kernel;
		case F_INT2_SUM:
		case F_INT4_SUM:
			return &integer_sum_kernel;
		case F_INT2_AVG_ACCUM:
		case F_INT4_AVG_ACCUM:
			return &integer_average_kernel;
		case F_INT8_AVG_ACCUM:
			return &bigint_sum_kernel;
		case F_NUMERIC_AVG_ACCUM:
			return &numeric_sum_kernel;
		case F_INT2SMALLER:
		case F_INT4SMALLER:
		case F_INT8SMALLER:
		case F_DATE_SMALLER:
		case F_TIME_SMALLER:
		case F_TIMESTAMP_SMALLER:
		case F_TIMESTAMPTZ_SMALLER:
			return &integer_min_kernel;
		case F_INT2LARGER:
		case F_INT4LARGER:
		case F_INT8LARGER:
		case F_DATE_LARGER:
		case F_TIME_LARGER:
		case F_TIMESTAMP_LARGER:
		case F_TIMESTAMPTZ_LARGER:
			return &integer_max_kernel;
		case F_FLOAT4PL:
			return &real_sum_kernel;
		case F_FLOAT4_ACCUM:
			return &real_moments_kernel;
		case F_FLOAT4SMALLER:
			return &real_min_kernel;
		case F_FLOAT4LARGER:
			return &real_max_kernel;
		case F_FLOAT8PL:
			return &double_sum_kernel;
		case F_FLOAT8_ACCUM:
			return aggregate->aggfnoid == F_AVG_FLOAT8 && !shares_state ? &double_average_kernel
																		: &double_moments_kernel;
		case F_FLOAT8SMALLER:
			return &double_min_kernel;
		case F_FLOAT8LARGER:
			return &double_max_kernel;

		/* These keep nulls, and their states are as large as their input. */
		case F_ARRAY_AGG_TRANSFN:
		case F_ARRAY_AGG_ARRAY_TRANSFN:
			return NULL;
		default:
			return &general_kernel;
	}
}
