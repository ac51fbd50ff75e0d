/*
 * distinct.h
 *	  Keeps the sets of values that aggregates with DISTINCT read.
 */
#ifndef STREAMEXT_OPERATORS_AGGREGATE_DISTINCT_H
#define STREAMEXT_OPERATORS_AGGREGATE_DISTINCT_H

#include "operators/aggregate/group.h"
#include "operators/context.h"
#include "plan/stages/aggregate.h"
#include "row/delta.h"

typedef struct DistinctValues DistinctValues;

extern DistinctValues *distinct_begin(OperatorContext *context, const GroupLayout *layout,
									  const DistinctSet *spec);
extern void distinct_add(DistinctValues *values, const TouchedGroup *group, Row row, int64 weight);
extern void distinct_apply(DistinctValues *values, RowMapEntry **groups);
extern void distinct_end(DistinctValues *values);

#endif
