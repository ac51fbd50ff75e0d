/*
 * counted_rows.h
 *	  Gives the rows that a stream WITH NO DATA has counted the further columns of a new plan.
 */
#ifndef STREAMEXT_BUILD_COUNTED_ROWS_H
#define STREAMEXT_BUILD_COUNTED_ROWS_H

#include "plan/plan.h"
#include "row/delta.h"

extern void counted_rows_complete(const Source *former, Delta *counted, const Source *source,
								  RowSink *output);

#endif
