/*
 * convert.h
 *	  Converts the stored accumulators of groups whose arguments have become wider.
 */
#ifndef STREAMEXT_OPERATORS_AGGREGATE_CONVERT_H
#define STREAMEXT_OPERATORS_AGGREGATE_CONVERT_H

#include "plan/plan.h"
#include "plan/stages/aggregate.h"
#include "row/row_key.h"

typedef struct AccumulatorConverter AccumulatorConverter;

extern AccumulatorConverter *accumulator_converter_create(const StreamPlan *former_plan,
														  const AggregateStage *former,
														  const AggregateStage *stage);
extern Datum accumulator_converter_apply(AccumulatorConverter *converter, Row former_group);

#endif
