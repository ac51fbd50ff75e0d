/*
 * join_reach.h
 *	  How many rows of a join's other inputs a changed row is compared with.
 */
#ifndef STREAMEXT_PLAN_JOIN_REACH_H
#define STREAMEXT_PLAN_JOIN_REACH_H

#include "plan/plan.h"

/* Each is wider than those before it. */
typedef enum JoinReach
{
	REACH_MATCHES, /* those that an equality or a range finds */
	REACH_KEY,	   /* in a correlated subquery, all that agree in its equalities */
	REACH_ALL
} JoinReach;

extern JoinReach stage_join_reach(const Stage *stage);

#endif
