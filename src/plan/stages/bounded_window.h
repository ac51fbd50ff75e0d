/*
 * bounded_window.h
 *	  The stage that evaluates a window near the changes, or on its first rows.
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

typedef struct BoundedWindowStage
{
	Stage stage;
	Collection *rows; /* some of the input, over which "query" evaluates the window */
	Query *query;
	SelectBlock *block;
	List *partition; /* input columns */
	List *order;

	/* Either rows are wanted only while an output column is within a limit, */
	int limit_column;
	int64 limit;
	TieRule ties;
	bool keeps_output_only; /* because no other row can move up */

	/* or this is how far the window looks back, plus how far it looks ahead. */
	int reach;

	/*
	 * The input; then the sort columns of variable width again, or NULLs if they are too
	 * wide; then, if there are any, whether they are.  The index has the partition and
	 * that flag, which are the unordered keys, then the order and a hash of the input.
	 */
	StateTable *table;
	List *copied;
	int unordered_keys;
} BoundedWindowStage;

#endif
