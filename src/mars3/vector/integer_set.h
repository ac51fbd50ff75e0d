/*
 * integer_set.h
 *	  IN and NOT IN with a constant list of integers, dates or times.
 */
#ifndef STREAMEXT_MARS3_VECTOR_INTEGER_SET_H
#define STREAMEXT_MARS3_VECTOR_INTEGER_SET_H

#include "nodes/primnodes.h"

#include "mars3/vector/batch.h"

typedef struct IntegerSet
{
	int64 *members; /* in order */
	int count;		/* at least 1 */
	bool is_negated;
} IntegerSet;

extern bool integer_set_of(Expr *expr, IntegerSet *set);
extern Vector integer_set_test(const IntegerSet *set, Vector input, int count);

#endif
