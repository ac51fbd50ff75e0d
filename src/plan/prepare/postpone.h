/*
 * postpone.h
 *	  Keeps what can fail from being evaluated for rows that the plain query drops first.
 */
#ifndef STREAMEXT_PLAN_PREPARE_POSTPONE_H
#define STREAMEXT_PLAN_PREPARE_POSTPONE_H

#include "nodes/parsenodes.h"

/* postpone.c */
extern void postpone_outputs(Query *query);
extern Query *postpone_past_limit(Query *query);
extern bool must_keep_ties(const RangeTblEntry *rte);

/* pushdown.c */
extern void push_down_conditions(Query *query);
extern bool evaluates_early(const RangeTblEntry *rte);

#endif
