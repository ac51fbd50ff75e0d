/*
 * accumulator.h
 *	  One aggregate's states, for all keys.
 */
#ifndef STREAMEXT_MARS3_VECTOR_ACCUMULATOR_H
#define STREAMEXT_MARS3_VECTOR_ACCUMULATOR_H

#include "mars3/vector/expression.h"
#include "mars3/vector/grouping.h"
#include "mars3/vector/kernels.h"

typedef struct VectorAccumulator
{
	const Kernel *kernel;
	VectorExpr *argument; /* NULL for count(*) */
	VectorExpr *filter;	  /* may be NULL */
	Transition *transition;

	MemoryContext context; /* of the states */
	char *states;		   /* by key number */
	uint32 capacity;
} VectorAccumulator;

extern void vector_accumulator_add(VectorAccumulator *self, Batch *batch, KeyNumbers keys,
								   uint32 nkeys);
extern NullableDatum vector_accumulator_result(VectorAccumulator *self, uint32 number);
extern void vector_accumulator_forget(VectorAccumulator *self);

#endif
