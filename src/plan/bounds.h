/*
 * bounds.h
 *	  What a join's comparisons of shifted columns say about each of the columns.
 */
#ifndef STREAMEXT_PLAN_BOUNDS_H
#define STREAMEXT_PLAN_BOUNDS_H

#include "nodes/parsenodes.h"

/* Every row of a query has low <= high + offset.  The columns are of different FROM items. */
typedef struct ColumnBound
{
	Var *low;
	Var *high;
	int64 offset; /* in microseconds for dates and timestamps */

	/* private to bounds.c */
	Expr
		*operands[2]; /* the columns as they are compared, which for a domain is as its base type */
	bool is_shifted[2];
	Datum numeric_offset; /* in place of "offset", for type numeric */
} ColumnBound;

extern List *column_bounds(const Query *query);
extern List *implied_conditions(const Query *query);

#endif
