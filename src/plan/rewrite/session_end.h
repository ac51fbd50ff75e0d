/*
 * session_end.h
 *	  Takes a session's end out of the GROUP BY of a query that has a group for each session.
 */
#ifndef STREAMEXT_PLAN_REWRITE_SESSION_END_H
#define STREAMEXT_PLAN_REWRITE_SESSION_END_H

#include "plan/planner.h"

extern List *compile_session_groups(Planner *planner, Query *query);

#endif
