/*
 * comparisons.h
 *	  Finds the comparisons of a row with a value that changes, and gives them to threshold stages.
 */
#ifndef STREAMEXT_PLAN_REWRITE_COMPARISONS_H
#define STREAMEXT_PLAN_REWRITE_COMPARISONS_H

#include "plan/planner.h"
#include "plan/stages/threshold.h"

/* A comparison in a block that a threshold stage can serve. */
typedef struct Comparison
{
	Node *node;		 /* as the block has it */
	Node *condition; /* the condition of WHERE that it is in; NULL if it is in the select list */
	Expr *key;		 /* its row's side; null for rows that do not reach it, if a side can fail */
	bool key_can_fail;
	bool bound_can_fail;
	ThresholdTest test;
} Comparison;

/* comparisons.c */
extern List *find_comparisons(Query *block);
extern bool is_moving_bound(Node *expr);
extern bool describe_comparison(Oid opno, Oid key_type, ThresholdTest *test);
extern bool expression_can_fail(Node *expr);

/* quantifier.c */
extern Expr *quantifier_as_comparison(SubLink *sublink, bool null_is_false);

/* rearrange.c */
extern void rearrange_comparisons(Query *block);

/* rising_bound.c */
extern Expr *bound_floor(Expr *bound);
extern int bound_clock_count(Expr *bound);

/* threshold_placement.c */
extern Query *compile_thresholds(Planner *planner, Query *block);

#endif
