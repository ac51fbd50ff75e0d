/*
 * decimals.h
 *	  Arithmetic on vectors of numerics that are held as integers of one scale.
 */
#ifndef STREAMEXT_MARS3_VECTOR_DECIMALS_H
#define STREAMEXT_MARS3_VECTOR_DECIMALS_H

#include "mars3/vector/batch.h"

/* These allocate in the current context, and return false if a result does not fit a decimal. */
extern bool decimals_of_integers(Vector integers, int count, Decimals *result);
extern bool decimals_of_numerics(Vector numerics, int count, Decimals *result);
extern bool decimals_align(Decimals *left, Decimals *right, int count);
extern bool decimals_compute(Oid function, Decimals left, Decimals right, int count,
							 Decimals *result);

#endif
