/*
 * demand.h
 *	  Restricts a subquery that can fail to the outer rows that need its result.
 */
#ifndef STREAMEXT_PLAN_REWRITE_DEMAND_H
#define STREAMEXT_PLAN_REWRITE_DEMAND_H

#include "plan/planner.h"

/* The rows of a query in normal form for which the plain query evaluates a subquery. */
typedef struct Demand
{
	Query *query;
	Bitmapset *varnos; /* the FROM items to join, besides those that the following refer to */
	List *conditions;  /* in any order */
	List *guards;	   /* each is evaluated only if the conditions and the earlier guards hold */
	bool is_used;	   /* set once a subquery has been restricted to these rows */
} Demand;

typedef Node *(*GuardedMutator)(Node *node, void *context);

extern Demand *demand_of_entry(Query *query, Index varno);
extern bool demand_is_selective(const Demand *demand);
extern Query *demand_domain(Planner *planner, Demand *demand, List *exprs);
extern Node *mutate_under_guards(Node *node, List **guards, GuardedMutator mutator, void *context);
extern Node *guarded_condition(List *guards, Node *condition);
extern void guard_by_demand(Planner *planner, Query *block);
extern List *guard_by_subquery(List *conditions, const Query *subquery);

#endif
