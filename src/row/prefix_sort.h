/*
 * prefix_sort.h
 *	  Sorts rows in memory, mostly without reading them.
 */
#ifndef STREAMEXT_ROW_PREFIX_SORT_H
#define STREAMEXT_ROW_PREFIX_SORT_H

#include "row/row_key.h"
#include "row/row_order.h"

typedef struct SortItem
{
	OrderPrefix prefix;
	Datum *values; /* followed by the nulls, as row_create() lays them out */
	int64 weight;
} SortItem;

extern int prefix_sort_and_consolidate(const RowOrder *order, SortItem *items, int count);

/* The row of an item. */
static inline Row
sort_item_row(const SortItem *item, int ncolumns)
{
	return (Row){.values = item->values, .nulls = (bool *) (item->values + ncolumns)};
}

/* Compares two prefixes.  Zero leaves the order of their rows open. */
static inline int
order_prefix_compare(OrderPrefix a, OrderPrefix b)
{
	if (a.first != b.first)
		return a.first < b.first ? -1 : 1;
	return (a.second > b.second) - (a.second < b.second);
}

#endif
