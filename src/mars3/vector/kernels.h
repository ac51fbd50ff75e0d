/*
 * kernels.h
 *	  Loops that advance the states of built-in aggregates by many values.
 */
#ifndef STREAMEXT_MARS3_VECTOR_KERNELS_H
#define STREAMEXT_MARS3_VECTOR_KERNELS_H

#include "mars3/vector/transition.h"

/* How much of its argument an aggregate needs. */
typedef enum KernelInput
{
	INPUT_VALUES,
	INPUT_COUNT, /* only how many are not null; the values that it is given may be NULL */
	INPUT_BOUNDS /* only the least and greatest */
} KernelInput;

/* A state begins as zeros.  Nulls never reach a kernel, and values are taken in their order. */
typedef struct Kernel
{
	Size state_size;
	KernelInput input;

	/* Adds one value or more to one state. */
	void (*add_run)(Transition *transition, void *state, const Datum *values, int count);

	/* Adds each value to the state that has its number, in an array of states. */
	void (*add_scattered)(Transition *transition, void *states, const uint32 *numbers,
						  const Datum *values, int count);

	/* Adds numerics as decimals; all to one state if there are no numbers.  May be NULL. */
	void (*add_decimals)(void *states, const uint32 *numbers, const Datum *decimals, int scale,
						 int count);

	/* What PostgreSQL's partial aggregate would return for a state.  Is called once for each. */
	NullableDatum (*result)(Transition *transition, void *state);
} Kernel;

extern const Kernel *kernel_for(const Aggref *aggregate, bool shares_state);

/* Defines the functions name_run() and name_scattered() from name_add(), which takes one value. */
#define DEFINE_KERNEL_LOOPS(name, State)                                                           \
	SIMD_FUNCTION(void, name##_run,                                                                \
				  (Transition * transition, void *state, const Datum *values, int count),          \
				  (transition, state, values, count))                                              \
	{                                                                                              \
		State local = *(State *) state;                                                            \
                                                                                                   \
		for (int i = 0; i < count; i++)                                                            \
			name##_add(transition, &local, values[i]);                                             \
		*(State *) state = local;                                                                  \
	}                                                                                              \
	DEFINE_SCATTERED_LOOP(name, State)

/* Defines only name_scattered(). */
#define DEFINE_SCATTERED_LOOP(name, State)                                                         \
	static void name##_scattered(Transition *transition, void *states, const uint32 *numbers,      \
								 const Datum *values, int count)                                   \
	{                                                                                              \
		for (int i = 0; i < count; i++)                                                            \
			name##_add(transition, (State *) states + numbers[i], values[i]);                      \
	}                                                                                              \
	extern int no_such_variable

/* The initializer of a Kernel whose loops have these names. */
#define KERNEL(name, State, kernel_input, result_function)                                         \
	{                                                                                              \
		.state_size = sizeof(State), .input = (kernel_input), .add_run = name##_run,               \
		.add_scattered = name##_scattered, .result = (result_function)                             \
	}

/* integer_kernels.c */
extern const Kernel count_kernel;
extern const Kernel integer_sum_kernel;
extern const Kernel integer_average_kernel;
extern const Kernel bigint_sum_kernel;
extern const Kernel integer_min_kernel;
extern const Kernel integer_max_kernel;

/* float_kernels.c */
extern const Kernel real_sum_kernel;
extern const Kernel real_moments_kernel;
extern const Kernel real_min_kernel;
extern const Kernel real_max_kernel;
extern const Kernel double_sum_kernel;
extern const Kernel double_average_kernel;
extern const Kernel double_moments_kernel;
extern const Kernel double_min_kernel;
extern const Kernel double_max_kernel;

/* numeric_kernel.c */
extern const Kernel numeric_sum_kernel;

#endif
