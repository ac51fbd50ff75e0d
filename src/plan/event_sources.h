/*
 * event_sources.h
 *	  Which tables a new stream's query reads as events, and whether a plan's result
 *	  can be read so.
 */
#ifndef STREAMEXT_PLAN_EVENT_SOURCES_H
#define STREAMEXT_PLAN_EVENT_SOURCES_H

#include "parser/parse_node.h"

#include "plan/plan.h"

/* What to do instead of applying a function of arrival to rows that can be revised. */
#define REVISED_ROWS_HINT                                                                          \
	"Apply the function to the events themselves, or state an order, as in lag(x) OVER (ORDER BY " \
	"t), DISTINCT ON or latest(x ORDER BY t)."

/* A bare STREAMING table that is read as STREAMING INSERT, because a call depends on arrival. */
typedef struct InferredEvents
{
	Oid relid;
	int location; /* of the call */
} InferredEvents;

typedef struct CheckedQuery
{
	Query *prepared;
	List *inferred; /* InferredEvents */
} CheckedQuery;

/* fallback.c */
extern CheckedQuery plan_check(ParseState *pstate, Query *rewritten, RefreshRules *rules);

/* prepare.c */
extern CheckedQuery prepare_definition(ParseState *pstate, Query *rewritten, RefreshRules *rules);

/* marks.c */
extern List *plan_tables_in_mode(Query *prepared, SourceMode mode);
extern void plan_check_input_marks(ParseState *pstate, Query *query);
extern List *plan_windowed_tables(Query *prepared);

/* appends.c */
extern bool plan_only_appends(const StreamPlan *plan, List *appending_tables);

#endif
