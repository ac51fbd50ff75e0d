/*
 * stored_output.h
 *	  Reads the present output of a GROUP BY stage from its groups table.
 */
#ifndef STREAMEXT_OPERATORS_AGGREGATE_STORED_OUTPUT_H
#define STREAMEXT_OPERATORS_AGGREGATE_STORED_OUTPUT_H

#include "operators/context.h"
#include "plan/stages/aggregate.h"
#include "row/delta.h"

extern void aggregate_scan_output(OperatorContext *context, const AggregateStage *stage,
								  RowSink *output);

#endif
