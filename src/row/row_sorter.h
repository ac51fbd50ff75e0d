/*
 * row_sorter.h
 *	  Sorts and consolidates weighted rows, within work_mem.
 */
#ifndef STREAMEXT_ROW_ROW_SORTER_H
#define STREAMEXT_ROW_ROW_SORTER_H

#include "row/delta.h"
#include "row/row_key.h"
#include "row/row_order.h"

typedef struct WeightedRow
{
	Row row;
	int64 weight;
} WeightedRow;

/* Different rows in a RowOrder, none with a weight of zero. */
typedef struct Run
{
	WeightedRow *rows;
	int count;
} Run;

typedef struct RowSorter RowSorter;

extern RowSorter *row_sorter_create(const RowOrder *order);
extern void row_sorter_destroy(RowSorter *sorter);
extern RowSink *row_sorter_sink(RowSorter *sorter);
extern void row_sorter_add(RowSorter *sorter, Row row, int64 weight);
extern bool row_sorter_read(RowSorter *sorter, Run *run);
extern Delta *delta_in_order(Delta *delta, const RowOrder *order);

#endif
