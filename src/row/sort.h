/*
 * sort.h
 *	  Puts the rows of a delta in order.
 */
#ifndef STREAMEXT_ROW_SORT_H
#define STREAMEXT_ROW_SORT_H

#include "utils/sortsupport.h"

#include "row/delta.h"
#include "row/row_key.h"

extern Delta *delta_sort(Delta *delta, List *columns);
extern SortSupport sort_support_for_column(TupleDesc desc, int column);
extern TupleDesc desc_of_first(TupleDesc desc, int ncolumns);
extern Row row_alias(Row row, int ncolumns, int room);

#endif
