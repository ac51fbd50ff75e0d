/*
 * extremes.h
 *	  The state of the aggregates that keep a first and a last value in some order.
 */
#ifndef STREAMEXT_OPERATORS_AGGREGATE_EXTREMES_H
#define STREAMEXT_OPERATORS_AGGREGATE_EXTREMES_H

#include "operators/aggregate/aggregate.h"
#include "plan/stages/aggregate.h"

typedef struct Extreme
{
	Datum value;
	bool present;
	bool in_doubt; /* it may have been retracted */
	int64 arrival; /* for latest(): the number of its row, or 0 if from an earlier batch */
} Extreme;

typedef struct Extremes
{
	Extreme min;
	Extreme max;
} Extremes;

extern void extreme_replace(const Aggregate *aggregate, Extreme *extreme, Datum value,
							MemoryContext memory);

/* AggregateMethods for a state of Extremes */
extern void extremes_save(const Aggregate *aggregate, void *state, StoredGroup *stored);
extern void extremes_load(const Aggregate *aggregate, void *state, StoredGroup *stored);
extern Datum extremes_result(const Aggregate *aggregate, void *state, int64 count, FoldKind kind,
							 bool *isnull);

#endif
