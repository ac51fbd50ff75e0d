/*
 * appended.h
 *	  Columns that were appended to a stream with history.
 *
 * Each CREATE OR REPLACE that appends some starts a "generation", numbered from 1.  The columns
 * that the stream had when it was last filled are generation 0.
 */
#ifndef STREAMEXT_PLAN_PREPARE_APPENDED_H
#define STREAMEXT_PLAN_PREPARE_APPENDED_H

#include "plan/plan.h"

extern List *appended_record(List *choices, int nformer);
extern List *appended_widths(List *choices);
extern List *appended_unmasked_widths(const StreamPlan *plan, List *choices);
extern Query *appended_mask(Query *query, List *choices);
extern int appended_generation(const Node *call);
extern List *appended_sort_calls(List *calls);

#endif
