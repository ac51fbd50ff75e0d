/*
 * event_window.h
 *	  Helps to build a stage for streaming functions that are stored as window functions.
 */
#ifndef STREAMEXT_PLAN_STAGES_EVENT_WINDOW_H
#define STREAMEXT_PLAN_STAGES_EVENT_WINDOW_H

#include "compat/compat.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "plan/stages/events.h"

/* A stage while it is being built. */
typedef struct EventWindowBuilder
{
	Planner *planner;
	Query *query;
	List *calls; /* the window functions that it computes */
	List *order; /* the expressions of their ORDER BY */
	int nkeys;
	List *inputs; /* expressions, starting with the keys */

	/* What the query is to read from the stage instead, and from which columns */
	List *replaced;
	List *replacements;
	RangeTblEntry *entry;
} EventWindowBuilder;

/* event_window.c */
extern int event_window_add_input(EventWindowBuilder *builder, void *expr);
extern int event_window_add_result(EventWindowBuilder *builder, WindowFunc *call);
extern int event_window_read_column(EventWindowBuilder *builder, void *expr, int column);
extern List *event_window_take_input(EventWindowBuilder *builder, EventStage *stage);
extern List *event_window_take_events(EventWindowBuilder *builder, EventStage *stage,
									  const char *name);
extern Collection *event_window_add_stage(EventWindowBuilder *builder, EventStage *stage,
										  StageKind kind, List *blocks);
pg_noreturn extern void event_window_refuse_call(const WindowFunc *call);

/* session.c, dedup.c, changelog.c, lag.c */
extern void session_stage_build(EventWindowBuilder *builder);
extern void dedup_stage_build(EventWindowBuilder *builder);
extern void changelog_stage_build(EventWindowBuilder *builder);
extern void lag_stage_build(EventWindowBuilder *builder);

#endif
