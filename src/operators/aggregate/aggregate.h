/*
 * aggregate.h
 *	  The parts of the aggregate operator.
 */
#ifndef STREAMEXT_OPERATORS_AGGREGATE_AGGREGATE_H
#define STREAMEXT_OPERATORS_AGGREGATE_AGGREGATE_H

#include "utils/sortsupport.h"

#include "operators/context.h"
#include "operators/state.h"
#include "plan/stages/fold.h"
#include "plan/state.h"
#include "row/row_key.h"

/*
 * An exact sum of one type, which values can be taken out of again.  Its state
 * starts as "size" zero bytes, and allocates only in the context it is given.
 * What "save" writes is stored.  "count" is the number of values, never 0.
 */
typedef struct SumMethods
{
	Size size;
	void (*add)(void *state, Datum value, int64 weight, MemoryContext context);
	void (*save)(void *state, StringInfo buffer);
	void (*load)(void *state, StringInfo buffer, MemoryContext context);
	Datum (*sum)(void *state, int64 count);
	Datum (*average)(void *state, int64 count);
} SumMethods;

/* sum_integer.c */
extern const SumMethods sum_int2;
extern const SumMethods sum_int4;
extern const SumMethods sum_int8;
extern const SumMethods sum_money;
extern const SumMethods sum_interval;

/* sum_float.c */
extern const SumMethods sum_float4;
extern const SumMethods sum_float8;

/* sum_numeric.c */
extern const SumMethods sum_numeric;

/* variance.c */
extern Size variance_size(void);
extern void variance_add(void *state, Oid type, Datum value, int64 weight, MemoryContext context);
extern void variance_save(void *state, StringInfo buffer);
extern void variance_load(void *state, StringInfo buffer, MemoryContext context);
extern Datum variance_result(void *state, Oid type, int64 count, FoldKind kind, bool *isnull);

/* value_counts.c */
typedef struct ValueCounts ValueCounts;

extern ValueCounts *value_counts_begin(OperatorContext *context, const StateTable *table);
extern void value_counts_add(ValueCounts *counts, Row row, int64 weight);
extern State *value_counts_table(ValueCounts *counts);
extern void value_counts_flush(ValueCounts *counts);

/* spellings.c */
extern void spellings_count(ValueCounts *counts, const AggregateStage *stage, int64 group, Row row,
							int64 weight);
extern Row spellings_choose(ValueCounts *counts, const AggregateStage *stage, int64 group, Row key);

/*
 * extremes.c: min and max of one argument, for all groups
 */

typedef struct Extreme
{
	Datum value;
	bool present;
	bool in_doubt; /* it may have been retracted */
	int64 arrival; /* if it goes by that: the number of its row, or 0 if from an earlier batch */
} Extreme;

typedef struct Extremes Extremes;

extern Extremes *extremes_begin(OperatorContext *context, const FoldArgument *argument,
								TupleDesc input);
extern void extremes_count(Extremes *extremes, int64 group, Datum value, int64 weight);
extern void extremes_fold(Extremes *extremes, Extreme *extreme, bool is_max, Datum value,
						  int64 weight, MemoryContext context);
extern void extremes_resolve(Extremes *extremes, Extreme *extreme, bool is_max, int64 group);
extern void extremes_flush(Extremes *extremes);

/* latest.c */
extern void latest_fold(const FoldArgument *argument, TupleDesc input, Row row, Extreme *earliest,
						Extreme *latest, MemoryContext context);

#endif
