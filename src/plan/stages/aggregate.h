/*
 * aggregate.h
 *	  The stage that folds rows into the accumulators of their groups.
 */
#ifndef STREAMEXT_PLAN_STAGES_AGGREGATE_H
#define STREAMEXT_PLAN_STAGES_AGGREGATE_H

#include "plan/plan.h"
#include "plan/state.h"

/* A value that aggregates take as argument. */
typedef struct FoldArgument
{
	int column; /* of the input */
	Oid type;
	bool summed;
	bool squared;	/* for a variance */
	int min_column; /* of the groups table, or 0 */
	int max_column;
	int arrival_column; /* of the input, if min and max go by arrival rather than by value */
	bool ties_by_value; /* since the rows of one event come in an order that the batch decides */
	StateTable *values; /* for min and max, unless rows are never retracted */
} FoldArgument;

typedef enum FoldKind
{
	FOLD_KEY,
	FOLD_COUNT_ROWS,
	FOLD_COUNT,
	FOLD_SUM,
	FOLD_AVG,
	FOLD_VAR_POP,
	FOLD_VAR_SAMP,
	FOLD_STDDEV_POP,
	FOLD_STDDEV_SAMP,
	FOLD_MIN,
	FOLD_MAX
} FoldKind;

typedef struct FoldOutput
{
	FoldKind kind;
	int index; /* of the key or argument, from 0 */
} FoldOutput;

/* The columns of a groups table, after the keys and before the minima and maxima. */
#define GROUP_SERIAL 1
#define GROUP_ACCUMULATORS 2

/* The columns of a multiset of values.  One of spellings has a value for each ambiguous key. */
#define VALUES_GROUP 1
#define VALUES_VALUE 2

typedef struct AggregateStage
{
	Stage stage;
	int nkeys; /* the first columns of the input; with none, there is always one row */
	List *arguments;
	List *outputs;
	StateTable *groups;
	bool ignores_repeats; /* it has only keys, and no row is ever retracted */

	/* Keys whose equal values can look different, and which a group shows as one row has them. */
	List *ambiguous_keys;
	int shown_column;	   /* of the input: whether a row's keys may be shown; 0 if all may */
	StateTable *spellings; /* counts each group's spellings, unless its first always stays */
} AggregateStage;

#endif
