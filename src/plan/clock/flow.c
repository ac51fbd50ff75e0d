/*
 * flow.c
 *	  The rules by which clock calls are decided when values are combined.  trace.c applies them.
 */
#include "postgres.h"

#include "plan/clock/flow.h"
#include "plan/prepare/prepare.h"

/* The scope of an aggregate's argument or a group key, given that of the select list. */
Scope
scope_of_rows(const Scope *scope)
{
	return (Scope){.verdicts = scope->verdicts,
				   .level = scope->level,
				   .over_events = scope->level->reads_events};
}

/* The Flow of a value that may be either of two. */
Flow
flow_merge(Flow a, Flow b)
{
	return (Flow){.has_row = a.has_row || b.has_row,
				  .is_mixed = a.is_mixed || b.is_mixed,
				  .calls = list_union_ptr(a.calls, b.calls),
				  .compared = list_union_ptr(a.compared, b.compared)};
}

/* Decides the calls that a computation combines with a row: refreshed, or over events stamps. */
Flow
flow_mix(Flow flow, const Scope *scope)
{
	if (!flow.has_row || flow.calls == NIL)
		return flow;
	if (!scope->over_events)
		scope_decide(scope, flow.calls, CLOCK_REFRESHED);
	flow.calls = NIL;
	flow.is_mixed = true;
	return flow;
}

/*
 * A Flow as later steps see it.  What was computed for an event is from then on one of its
 * columns.
 */
Flow
flow_leave_events(Flow flow, const Scope *scope)
{
	if (!scope->over_events || !is_streaming((Node *) scope->level->query))
		return flow;
	return (Flow){.has_row = true, .compared = flow.compared};
}

/*
 * Refreshes the calls from which a series or a recursion makes rows, unless they are made for an
 * event.  As stamps they would freeze a calendar.  A later comparison can still have them followed.
 */
void
scope_decide_row_source(const Scope *scope, List *calls)
{
	const Level *level = scope->level;

	while (level->is_constant && level->outer != NULL)
		level = level->outer;
	if (!level->reads_events)
		scope_decide(scope, calls, CLOCK_REFRESHED);
}

/* Records that some calls read one of the clocks. */
void
scope_decide(const Scope *scope, List *calls, ClockKind kind)
{
	scope->verdicts->calls[kind] = list_concat(scope->verdicts->calls[kind], calls);
}
