/*
 * aggregate.h
 *	  The stage that folds rows into the accumulators of their groups.
 */
#ifndef STREAMEXT_PLAN_STAGES_AGGREGATE_H
#define STREAMEXT_PLAN_STAGES_AGGREGATE_H

#include "plan/plan.h"
#include "plan/state.h"

/* The columns of a multiset of values.  One of spellings has a value for each ambiguous key. */
#define VALUES_GROUP 1
#define VALUES_VALUE 2
#define VALUES_FILTERS 3 /* in a DistinctSet with several filters, a bit for each that holds */

/* The values of one expression, which all aggregates with DISTINCT on it share. */
typedef struct DistinctSet
{
	Expr *value;
	List *filters;		  /* the different FILTER conditions; NULL stands for none */
	int column;			  /* of the input; NULL where the only filter does not hold */
	List *filter_columns; /* of the input, if there are several filters; 0 stands for none */
	StateTable *table;
	bool only_grows; /* no row is ever retracted, so repeated values are not counted */
} DistinctSet;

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
	StateTable *values; /* for percentiles, and for min and max if rows can be retracted */
	List *calls;		/* the FoldCalls that go by it */
	int generation;		/* older groups lack it; see plan/prepare/appended.h */

	/* With DISTINCT, its values are those of a set that pass one of its filters, from 0. */
	const DistinctSet *set;
	int filter;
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
	FOLD_MAX,
	FOLD_PERCENTILE_CONT,
	FOLD_PERCENTILE_DISC,
	FOLD_EARLIEST, /* with ORDER BY */
	FOLD_LATEST,
	FOLD_TRANSITION /* any aggregate, by its own transition function */
} FoldKind;

/*
 * A percentile, a pick by earliest() or latest(), or an aggregate that keeps its transition state.
 * A group stores its result.
 */
typedef struct FoldCall
{
	FoldKind kind;
	Aggref *aggref;
	int result_column; /* of the groups table */

	/* A percentile */
	Const *fraction; /* a float8 that is not NULL, or an array */
	bool descending;

	/* FOLD_TRANSITION.  Its FoldArgument is NULL for the rows that its FILTER leaves out. */
	List *columns;	  /* of the input, with the call's arguments */
	Oid state_type;	  /* if that is "internal", the state is stored serialized */
	int state_column; /* of the groups table */

	/* A pick, which also has "columns".  Its sort keys follow its result in the groups table. */
	List *candidate_columns; /* null Consts; see pick_call.c */
	TupleDesc candidate_desc;
	List *order;			/* OrderKeys of a candidate */
	StateTable *candidates; /* NULL if no row is ever retracted */
	bool shares_candidates; /* an earlier call of its argument adds them */
} FoldCall;

/* Whether a call is earliest() or latest() with ORDER BY. */
static inline bool
fold_call_is_pick(const FoldCall *call)
{
	return call->kind == FOLD_EARLIEST || call->kind == FOLD_LATEST;
}

typedef struct FoldOutput
{
	FoldKind kind;
	int index;			  /* of the key or argument, from 0 */
	const FoldCall *call; /* NULL if the argument's shared accumulators give the result */
} FoldOutput;

/* The columns of a groups table, after the keys and before those of extremes and FoldCalls. */
#define GROUP_SERIAL 1
#define GROUP_ACCUMULATORS 2

typedef struct AggregateStage
{
	Stage stage;
	int nkeys; /* the first columns of the input; with none, there is always one row */
	List *arguments;
	List *outputs;
	List *distinct_sets;
	StateTable *groups;
	bool ignores_repeats; /* it has only keys, and no row is ever retracted */

	/* Keys whose equal values can look different, and which a group shows as one row has them. */
	List *ambiguous_keys;
	int shown_column;	   /* of the input: whether a row's keys may be shown; 0 if all may */
	StateTable *spellings; /* counts each group's spellings, unless its first always stays */
} AggregateStage;

#endif
