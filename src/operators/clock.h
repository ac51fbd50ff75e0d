/*
 * clock.h
 *	  The operator that passes on the changes to a clock subquery.
 */
#ifndef STREAMEXT_OPERATORS_CLOCK_H
#define STREAMEXT_OPERATORS_CLOCK_H

#include "operators/operator.h"

extern Delta *clock_subtract_stored(OperatorContext *context, const Stage *stage, Delta *rows);

#endif
