/*
 * flow.h
 *	  What trace.c knows of a value, and of the place where it is computed.
 */
#ifndef STREAMEXT_PLAN_CLOCK_FLOW_H
#define STREAMEXT_PLAN_CLOCK_FLOW_H

#include "plan/clock/internal.h"

/* What has gone into a value. */
typedef struct Flow
{
	bool has_row;	/* something that differs from row to row */
	bool is_mixed;	/* a call that has met such a thing outside a comparison */
	List *calls;	/* those that are not decided yet */
	List *compared; /* those in comparisons that are stamps unless a condition uses them */
} Flow;

/* A query that is being traced. */
typedef struct Level
{
	Query *query;
	struct Level *outer;
	bool reads_events;
	bool is_constant;	/* its rows follow from constants and the clock */
	List **columns;		/* for each range table entry its Flows, once they are known */
	List **cte_columns; /* for each CTE its Flows, as far as they are known */
} Level;

/* Where an expression stands. */
typedef struct Scope
{
	Verdicts *verdicts;
	Level *level;
	bool over_events;		/* it is evaluated for each event */
	bool is_event_output;	/* and is in the select list */
	List *keys;				/* the GROUP BY expressions, if it is evaluated for groups */
	Flow case_value;		/* of the nearest simple CASE */
	List *subquery_columns; /* the Flows that the test of an ANY or ALL refers to */
} Scope;

extern Scope scope_of_rows(const Scope *scope);
extern Flow flow_merge(Flow a, Flow b);
extern Flow flow_mix(Flow flow, const Scope *scope);
extern Flow flow_leave_events(Flow flow, const Scope *scope);
extern void scope_decide_row_source(const Scope *scope, List *calls);
extern void scope_decide(const Scope *scope, List *calls, ClockKind kind);

#endif
