/*
 * recompute.h
 *	  The stage that evaluates touched groups or partitions afresh.
 */
#ifndef STREAMEXT_PLAN_STAGES_RECOMPUTE_H
#define STREAMEXT_PLAN_STAGES_RECOMPUTE_H

#include "plan/plan.h"
#include "plan/state.h"

typedef struct RecomputeStage
{
	Stage stage;
	Collection *rows; /* the input of the touched keys, which "query" reads */
	Query *query;
	SelectBlock *block;
	List *input_key; /* the columns of a group or partition */
	List *output_key;
	StateTable *input_table; /* all input, packed, by input_key */
	Locator output_locator;
	List *causes; /* OIDs of the aggregates or window functions that need this stage */
} RecomputeStage;

#endif
