/*
 * verify_tolerance.h
 *	  Lets verify() accept rounding in floats, and one of two equal values for the other.
 */
#ifndef STREAMEXT_API_VERIFY_TOLERANCE_H
#define STREAMEXT_API_VERIFY_TOLERANCE_H

#include "row/delta.h"

extern int64 verify_count_beyond_tolerance(Delta *differences);

#endif
