/*
 * nearest.h
 *	  The stage that finds, for each value of an outer query, the nearest values of a subquery.
 */
#ifndef STREAMEXT_PLAN_STAGES_NEAREST_H
#define STREAMEXT_PLAN_STAGES_NEAREST_H

#include "plan/planner.h"

/* Columns after the keys.  Both tables have only the first. */
#define NEAREST_VALUE 1
#define NEAREST_OUTER 2 /* of the input: an outer row's value again, and null in an inner row */
#define NEAREST_MATCH 2 /* of the output: an inner value that is near the outer one */

/* Which inner values an outer value asks for. */
typedef struct NearestRule
{
	int strategy; /* of "inner OP outer" */
	int64 count;  /* how many different ones */
} NearestRule;

/* Both tables are ordered by key, and then so that inner values precede those that they match. */
typedef struct NearestStage
{
	Stage stage;
	int nkeys;
	NearestRule rule;
	StateTable *inner;
	StateTable *outer;
} NearestStage;

extern Collection *nearest_stage_add(Planner *planner, Query *inner, Query *outer,
									 NearestRule rule);

#endif
