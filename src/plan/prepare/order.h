/*
 * order.h
 *	  Spells out the orders that PostgreSQL keeps although no clause states them.
 */
#ifndef STREAMEXT_PLAN_PREPARE_ORDER_H
#define STREAMEXT_PLAN_PREPARE_ORDER_H

#include "nodes/parsenodes.h"

/* order.c */
extern void query_spell_out_order(Query *query, bool order_is_used);
extern List *unordered_subqueries(const Query *query, bool order_is_used);
extern bool window_has_input_order(const WindowClause *window);
extern bool same_sort_keys(List *a, List *b, List *target_list);

/* expansion.c */
extern bool expands_after_sorting(const Query *query);
extern Query *sort_by_expansion(Query *query);

#endif
