/*
 * window_call.h
 *	  A window function as the bounded window operator evaluates it.
 */
#ifndef STREAMEXT_PLAN_STAGES_WINDOW_CALL_H
#define STREAMEXT_PLAN_STAGES_WINDOW_CALL_H

#include "nodes/parsenodes.h"

typedef enum BoundUnit
{
	BOUND_PARTITION, /* UNBOUNDED PRECEDING */
	BOUND_ROWS,
	BOUND_GROUPS, /* also CURRENT ROW in a RANGE frame */
	BOUND_RANGE
} BoundUnit;

/* One end of a frame. */
typedef struct FrameBound
{
	BoundUnit unit;
	int64 offset; /* negative for PRECEDING; of a range, only the sign */
	Datum range;
	Oid in_range; /* the function that applies the range */
} FrameBound;

typedef enum WindowCallKind
{
	CALL_ROW_NUMBER,
	CALL_RANK,
	CALL_DENSE_RANK,
	CALL_NTH_VALUE, /* also first_value(), and lag() and lead() with a frame of one row */
	CALL_LAST_VALUE,
	CALL_AGGREGATE
} WindowCallKind;

/* Each expression here is a constant or a column of the stage's input. */
typedef struct WindowCall
{
	WindowCallKind kind;
	WindowFunc *function;
	FrameBound start;
	FrameBound end;
	int exclusion;	/* a FRAMEOPTION_EXCLUDE_* flag, or 0 */
	Expr *nth;		/* which row of the frame is wanted; NULL for the first */
	Expr *fallback; /* the result if the frame has no such row; NULL for null */

	/* A change to one of this many first rows of a partition can bear on all the others. */
	int64 leading_rows;

	/*
	 * A running call is an aggregate from the start of the partition, or dense_rank().  Its state
	 * is in this column of a checkpoint, and the next says whether a null state is final.
	 */
	Oid state_type; /* InvalidOid if the call is not running */
	int state_column;
} WindowCall;

extern WindowCall *window_call_create(WindowFunc *function, const WindowClause *window);
extern bool window_call_ignores_ties(const WindowCall *call);

#endif
