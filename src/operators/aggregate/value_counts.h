/*
 * value_counts.h
 *	  Counts the values, or the spellings of the key, in each group of an aggregate.
 */
#ifndef STREAMEXT_OPERATORS_AGGREGATE_VALUE_COUNTS_H
#define STREAMEXT_OPERATORS_AGGREGATE_VALUE_COUNTS_H

#include "operators/context.h"
#include "operators/state.h"
#include "plan/stages/aggregate.h"
#include "plan/state.h"
#include "row/row_key.h"

typedef struct ValueCounts ValueCounts;

/* value_counts.c */
extern ValueCounts *value_counts_begin(OperatorContext *context, const StateTable *table);
extern void value_counts_add(ValueCounts *counts, Row row, int64 weight);
extern State *value_counts_table(ValueCounts *counts);
extern void value_counts_flush(ValueCounts *counts);

/* spellings.c */
extern void spellings_count(ValueCounts *counts, const AggregateStage *stage, int64 group, Row row,
							int64 weight);
extern Row spellings_choose(ValueCounts *counts, const AggregateStage *stage, int64 group, Row key);

#endif
