/*
 * accumulator.h
 *	  The state of an aggregate, or of dense_rank(), over some consecutive rows of a window.
 *
 * These functions leave garbage in the current memory context, which the caller resets.
 */
#ifndef STREAMEXT_OPERATORS_WINDOW_ACCUMULATOR_H
#define STREAMEXT_OPERATORS_WINDOW_ACCUMULATOR_H

#include "plan/stages/bounded_window.h"
#include "plan/stages/window_call.h"
#include "row/row_order.h"

typedef struct Accumulator Accumulator;

extern Accumulator *accumulator_create(const BoundedWindowStage *stage, const WindowCall *call,
									   const RowOrder *order);
extern void accumulator_reset(Accumulator *accumulator);
extern void accumulator_add(Accumulator *accumulator, Row row);
extern bool accumulator_remove(Accumulator *accumulator, Row row);
extern NullableDatum accumulator_result(Accumulator *accumulator);
extern void accumulator_save(Accumulator *accumulator, Row checkpoint);
extern void accumulator_load(Accumulator *accumulator, Row checkpoint);

/* The value for a row of a window function's argument, which is a constant or a column. */
static inline NullableDatum
window_argument(const Expr *argument, Row row)
{
	int position;

	if (IsA(argument, Const))
		return (NullableDatum){.value = ((const Const *) argument)->constvalue,
							   .isnull = ((const Const *) argument)->constisnull};
	position = ((const Var *) argument)->varattno - 1;
	return (NullableDatum){.value = row.values[position], .isnull = row.nulls[position]};
}

#endif
