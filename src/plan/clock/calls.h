/*
 * calls.h
 *	  Finds the clock in query trees, and says what surrounds it.
 */
#ifndef STREAMEXT_PLAN_CLOCK_CALLS_H
#define STREAMEXT_PLAN_CLOCK_CALLS_H

#include "nodes/parsenodes.h"

#include "plan/plan.h"

/* calls.c */
extern List *clock_calls_in(Node *node);
extern char *clock_call_name(const Node *call);
extern Node *clock_call_at(Node *call, Node *moment);
extern Node *clock_parameter(ClockKind kind);
extern bool is_clock_parameter(const Node *node, ClockKind *kind);
extern bool comparison_sides(Node *node, Node **left, Node **right);
extern List *difference_operands(Node *node);

/* rows.c */
extern bool depends_on_row(Node *node);
extern bool reads_lookup(Node *node);
extern bool is_constant_table(Node *node);
extern Node *entry_contents(const RangeTblEntry *rte);
extern bool query_reads_events(Query *query);
extern bool query_selects_events(Query *query);

/* pull_up.c */
extern void clock_pull_up(Query *query, List **left_behind);

#endif
