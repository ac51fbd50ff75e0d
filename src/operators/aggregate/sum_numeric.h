/*
 * sum_numeric.h
 *	  Exact sums of numerics, which variances are made of too.
 */
#ifndef STREAMEXT_OPERATORS_AGGREGATE_SUM_NUMERIC_H
#define STREAMEXT_OPERATORS_AGGREGATE_SUM_NUMERIC_H

#include "lib/stringinfo.h"
#include "utils/numeric.h"

/* All zeroes for the sum of no values */
typedef struct NumericSum
{
	Numeric finite; /* NULL for zero */
	int nscales;
	struct ScaleCount *scales;
} NumericSum;

extern void numeric_sum_add(NumericSum *sum, Datum value, int64 weight, MemoryContext context);
extern void numeric_sum_save(const NumericSum *sum, StringInfo buffer);
extern void numeric_sum_load(NumericSum *sum, StringInfo buffer, MemoryContext context);
extern Datum numeric_sum_total(const NumericSum *sum);

#endif
