/*
 * equality.h
 *	  Values that are equal and yet can be told apart.
 */
#ifndef STREAMEXT_PLAN_EQUALITY_H
#define STREAMEXT_PLAN_EQUALITY_H

#include "nodes/parsenodes.h"

extern List *ambiguous_columns(List *exprs);
extern bool has_custom_equality(SortGroupClause *clause, List *target_list);
extern void query_group_like(Query *query, Expr *expr, const SortGroupClause *model);
extern bool condition_splits_groups(const Query *query, Node *condition);

#endif
