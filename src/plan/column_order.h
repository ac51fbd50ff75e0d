/*
 * column_order.h
 *	  Finds the result columns that depend on an order which the query does not state.
 */
#ifndef STREAMEXT_PLAN_COLUMN_ORDER_H
#define STREAMEXT_PLAN_COLUMN_ORDER_H

#include "nodes/parsenodes.h"

/* From the least dependence to the greatest */
typedef enum OrderDependence
{
	ORDER_IRRELEVANT,
	ORDER_PERMUTES, /* the value's elements, as in array_agg(x) */
	ORDER_DECIDES	/* the value, as in (array_agg(x))[1] */
} OrderDependence;

typedef struct ColumnOrder
{
	OrderDependence dependence;
	const char *separators; /* bytes that part the elements of text; NULL if there may be none */
} ColumnOrder;

extern List *plan_column_orders(Query *prepared);

#endif
