/*
 * internal.h
 *	  What the files that classify the uses of the clock share.
 */
#ifndef STREAMEXT_PLAN_CLOCK_INTERNAL_H
#define STREAMEXT_PLAN_CLOCK_INTERNAL_H

#include "nodes/parsenodes.h"

#include "plan/clock.h"

/* The calls that are not stamps.  One that is on both lists is followed. */
typedef struct Verdicts
{
	List *calls[CLOCK_KINDS];
	ClockUses *uses;
} Verdicts;

/* calls.c */
extern List *clock_calls_in(Node *node);
extern bool has_clock_in_condition(Node *node);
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
extern bool query_keeps_rows(Query *query);
extern bool attaches_lookup(Query *query, const JoinExpr *join);
extern bool is_window_time(Oid function);

/* pull_up.c */
extern void clock_pull_up(Query *query, List **left_behind);

/* trace.c */
extern void clock_trace(Query *query, Verdicts *verdicts);

#endif
