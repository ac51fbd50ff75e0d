/*
 * clock.h
 *	  The clock as an input of a plan.  clock/README.md has the rules and an example.
 */
#ifndef STREAMEXT_PLAN_CLOCK_H
#define STREAMEXT_PLAN_CLOCK_H

#include "datatype/timestamp.h"

#include "plan/plan.h"
#include "plan/planner.h"

/* What the clock calls of a query have turned out to mean. */
typedef struct ClockUses
{
	bool is_input;		   /* some call is followed or refreshed */
	List *refreshed;	   /* the names of the refreshed ones, as C strings */
	bool stamps_condition; /* a condition reads the clock only when a row is processed */
} ClockUses;

/* clock/calls.c */
extern bool is_clock_call(const Node *node);

/* clock/classify.c */
extern Query *clock_classify(Query *prepared, ClockUses *uses);

/* clock/input.c */
extern Query *clock_make_input(Planner *planner, Query *prepared);
extern Query *clock_make_constant(Query *prepared, const TimestampTz moments[CLOCK_KINDS]);
extern void clock_finish_plan(StreamPlan *plan);
extern bool plan_reads_clock(const StreamPlan *plan);
extern bool is_clock_subquery(const Query *query);

/* clock/keep.c */
extern Query *clock_keep_unrepeatable(Planner *planner, Query *block);

/* stages/clock.c */
extern Collection *clock_value(Planner *planner, Query *subquery);
extern List *compile_clock_rows(Planner *planner, Query *query);
extern bool stage_reads_clock(const StreamPlan *plan, const Stage *stage, ClockKind kind);

#endif
