/*
 * rejects.h
 *	  The layout of a stream's table of rejected rows.
 */
#ifndef STREAMEXT_PLAN_REJECTS_H
#define STREAMEXT_PLAN_REJECTS_H

#include "plan/plan.h"
#include "row/row_key.h"

/* The columns that follow those of the rejected row, from 0. */
enum RejectColumn
{
	REJECT_SQLSTATE,
	REJECT_MESSAGE,
	REJECT_DETAIL,
	REJECT_TIME,
	REJECT_COLUMNS
};

/* No other state table has a column of this name. */
#define REJECT_MARKER_COLUMN "sqlstate"

extern void plan_add_rejects(StreamPlan *plan);
extern bool plan_can_fail_on_table(const StreamPlan *plan);
extern void describe_reject_columns(TupleDesc desc);
extern void set_reject_columns(Row row, int first, const ErrorData *error);

#endif
