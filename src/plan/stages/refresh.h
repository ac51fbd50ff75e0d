/*
 * refresh.h
 *	  The stage that evaluates something for each added row, and for all rows at each refresh.
 */
#ifndef STREAMEXT_PLAN_STAGES_REFRESH_H
#define STREAMEXT_PLAN_STAGES_REFRESH_H

#include "plan/plan.h"
#include "plan/planner.h"
#include "plan/state.h"

typedef struct RefreshStage
{
	Stage stage;

	/* Input rows with one more column, their serial number. */
	Collection *numbered;

	/* Yields the rows of "results" from the numbered ones. */
	Query *query;
	SelectBlock *block;

	StateTable *inputs;	 /* the numbered rows */
	StateTable *results; /* a serial number, and then the output columns */
} RefreshStage;

/* refresh.c */
extern Query *refresh_block(Planner *planner, Query *block);
extern Query *compile_polled(Planner *planner, Query *prepared);

/* rewrite/refreshed_calls.c */
extern Query *isolate_refreshed_calls(Planner *planner, Query *block);

#endif
