/*
 * aggregate.h
 *	  The aggregates that the GROUP BY operator folds rows into.
 */
#ifndef STREAMEXT_OPERATORS_AGGREGATE_AGGREGATE_H
#define STREAMEXT_OPERATORS_AGGREGATE_AGGREGATE_H

#include "lib/stringinfo.h"

#include "multiset/multiset.h"
#include "plan/stages/aggregate.h"
#include "row/row_key.h"

/* Where the operator is at work.  All its aggregates see the same. */
typedef struct FoldPosition
{
	MemoryContext memory; /* of the groups; a state may keep memory only here */
	int64 group;		  /* its serial number, while a value is added or it is resolved */
	Row row;			  /* of the input, while a value is added */
} FoldPosition;

/* One aggregate of one argument, for all groups.  It may serve several results, as sum and avg. */
typedef struct Aggregate
{
	const struct AggregateMethods *methods;
	const FoldArgument *argument;
	const FoldCall *call;	/* NULL unless it serves just that one */
	Form_pg_attribute attr; /* of the argument */
	const FoldPosition *position;
	MultisetCursor *values;			/* on the argument's values, if the plan keeps them */
	struct GroupValues *candidates; /* of a pick, if the plan keeps them */
	Size offset;					/* of its state, within a group's */
	void *shared;					/* the methods' own; see "begin" */
} Aggregate;

/* A group as the groups table has it.  An aggregate keeps its state in either part. */
typedef struct StoredGroup
{
	StringInfoData bytes; /* the column GROUP_ACCUMULATORS, which aggregates take in turn */
	Row row;			  /* for values of other types; such columns start as NULL */
	TupleDesc desc;
} StoredGroup;

#define FOLD_BIT(kind) (1U << (kind))

/*
 * How an aggregate is computed.  A group's state starts as "size" zero bytes.  Null values never
 * reach it, and the operator counts the others for it.  An aggregate without state needs only
 * "result"; any other also needs "add", "save" and "load".
 */
typedef struct AggregateMethods
{
	uint32 results; /* the FOLD_BIT() of each result that it can give */
	Size size;
	bool has_empty_result; /* otherwise no values have no state, and their result is NULL */

	/* Adds a value, or takes it out if the weight is negative.  Values come in any order. */
	void (*add)(const Aggregate *aggregate, void *state, Datum value, int64 weight);

	/* Write and read a state.  What "save" writes is a stored format. */
	void (*save)(const Aggregate *aggregate, void *state, StoredGroup *stored);
	void (*load)(const Aggregate *aggregate, void *state, StoredGroup *stored);

	/* One of the results, for a state of "count" values.  *isnull starts as false. */
	Datum (*result)(const Aggregate *aggregate, void *state, int64 count, FoldKind kind,
					bool *isnull);

	/* Optional: prepares "shared", once in each batch. */
	void (*begin)(Aggregate *aggregate);

	/* Optional: completes a state that has had all its values, in the current memory context. */
	void (*resolve)(const Aggregate *aggregate, void *state, int64 count);

	/* Optional: is called before the memory of the groups is freed. */
	void (*end_pass)(const Aggregate *aggregate);
} AggregateMethods;

/*
 * How the state of a FoldCall starts.  The result is stored with the group, so that it can be
 * retracted without being computed again.
 */
typedef struct CallResult
{
	Datum value;
	bool isnull;
	bool is_current; /* no value has been added or taken out since it was computed */
} CallResult;

/* call_result.c: AggregateMethods for a state that starts with a CallResult */
extern void call_result_save(const Aggregate *aggregate, void *state, StoredGroup *stored);
extern void call_result_load(const Aggregate *aggregate, void *state, StoredGroup *stored);
extern Datum call_result_get(const Aggregate *aggregate, void *state, int64 count, FoldKind kind,
							 bool *isnull);
extern Datum stored_group_value(const Aggregate *aggregate, const StoredGroup *stored, int column);

/* methods.c */
extern List *aggregates_of_argument(const FoldArgument *argument);
extern const AggregateMethods *aggregate_of_call(const FoldCall *call);

/* sum_integer.c */
extern const AggregateMethods sum_int2;
extern const AggregateMethods sum_int4;
extern const AggregateMethods sum_int8;
extern const AggregateMethods sum_money;
extern const AggregateMethods sum_interval;

/* sum_float.c */
extern const AggregateMethods sum_float4;
extern const AggregateMethods sum_float8;

/* sum_numeric.c */
extern const AggregateMethods sum_numeric;

/* variance.c */
extern const AggregateMethods variance_aggregate;

/* extremes.c */
extern const AggregateMethods extremes_aggregate;

/* latest.c */
extern const AggregateMethods latest_aggregate;

/* percentile.c */
extern const AggregateMethods percentile_aggregate;

/* pick.c */
extern const AggregateMethods pick_aggregate;

/* transition.c */
extern const AggregateMethods transition_aggregate;

#endif
