/*
 * rewrite.h
 *	  Rewrites subqueries, outer joins and DISTINCT calls into joins and groupings.
 */
#ifndef STREAMEXT_PLAN_REWRITE_REWRITE_H
#define STREAMEXT_PLAN_REWRITE_REWRITE_H

#include "plan/planner.h"
#include "plan/rewrite/demand.h"

/* How the rows of a decorrelated subquery are matched with those of its outer query. */
typedef struct Correlation
{
	List *outer;	 /* for each key column of the subquery, an expression of the outer query */
	List *operators; /* for the first keys; the others go by their types' own, and match NULLs */
	Bitmapset *not_null; /* the keys, from 0, that have no rows when NULL */
} Correlation;

/* correlation.c */
extern void decorrelate_entry(Planner *planner, Query *query, Index varno);
extern Query *decorrelate(Planner *planner, Query *query, Demand *demand, Query *subquery,
						  bool may_drop_empty, Correlation *correlation);
extern Node *correlation_condition(const Correlation *correlation, List *keys);
extern Bitmapset *block_items_needed_for(Query *query, Bitmapset *varnos);
extern void query_add_keys(Query *query, List *keys);
extern bool has_empty_group(const Query *query);

/* domain.c */
extern Query *decorrelate_by_domain(Planner *planner, Query *query, Demand *demand, Query *subquery,
									bool may_drop_empty, Correlation *correlation);
extern bool has_domain(Query *subquery);
extern Query *correlation_domain(Query *query, List *exprs);

/* from_arguments.c */
extern void move_sublinks_out_of_entries(Query *query);

/* distinct_calls.c */
extern bool is_distinct_call(const Node *call);
extern bool needs_inner_grouping(const Node *call);
extern Query *spread_distinct_calls(Planner *planner, Query *query, List *keys, List *calls);

/* inequality.c */
extern Query *restrict_to_nearest(Planner *planner, Query *query, Demand *demand, Query *subquery);
extern Query *exists_by_extremes(Query *subquery);

/* outer_join.c */
extern void rewrite_outer_joins(Planner *planner, Query *query);
extern bool item_is_streaming(Query *query, Node *item);

/* stored_parts.c */
extern Query *store_unrepeatable_parts(Planner *planner, Query *block);

/* subquery_expr.c */
extern Query *compile_sublinks(Planner *planner, Query *block);
extern bool is_probe(const Query *block, Node *item);
extern Bitmapset *block_probes(const Query *block);
extern bool block_has_probes(const Query *block);

#endif
