/*
 * bounded_window.h
 *	  The stage that evaluates a window on the rows that a change affects, or on its first rows.
 */
#ifndef STREAMEXT_PLAN_STAGES_BOUNDED_WINDOW_H
#define STREAMEXT_PLAN_STAGES_BOUNDED_WINDOW_H

#include "plan/plan.h"
#include "plan/state.h"

/* How a limit treats rows that the window's order does not tell apart. */
typedef enum TieRule
{
	TIES_BROKEN,	 /* row_number() */
	TIES_COUNT_EACH, /* rank() */
	TIES_COUNT_ONCE	 /* dense_rank() */
} TieRule;

/* Its output has the input's columns, and then one for each call. */
typedef struct BoundedWindowStage
{
	Stage stage;
	Query *query; /* what it computes, for those who ask which functions that takes */
	SelectBlock *block;
	List *partition; /* input columns */
	List *order;
	List *calls;	   /* WindowFuncs if there is a limit, else WindowCalls */
	bool ignores_ties; /* no result depends on the order of peers */

	/* Rows are wanted only while this output column is within the limit; 0 if all are. */
	int limit_column;
	int64 limit;
	TieRule ties;
	bool keeps_output_only; /* because no other row can move up */

	/* The input, by partition, then in the window's order, and then by a hash of the row. */
	StateTable *table;

	/*
	 * Some of those rows, in the same order, each followed by a stamp and the states of the running
	 * calls after all its copies.  NULL if no call is running.
	 */
	StateTable *checkpoints;
} BoundedWindowStage;

/* How many keys of the stored order decide a row's partition. */
static inline int
window_partition_keys(const BoundedWindowStage *stage)
{
	return list_length(stage->partition);
}

/* How many keys of the stored order a row shares with its peers. */
static inline int
window_peer_keys(const BoundedWindowStage *stage)
{
	return list_length(stage->partition) + list_length(stage->order);
}

#endif
