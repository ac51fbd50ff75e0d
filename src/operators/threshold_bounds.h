/*
 * threshold_bounds.h
 *	  The bounds of a threshold stage, and where a key stands against them.
 */
#ifndef STREAMEXT_OPERATORS_THRESHOLD_BOUNDS_H
#define STREAMEXT_OPERATORS_THRESHOLD_BOUNDS_H

#include "fmgr.h"
#include "nodes/execnodes.h"

#include "multiset/multiset.h"
#include "operators/context.h"
#include "plan/stages/threshold.h"

/* A ThresholdTest during one batch. */
typedef struct Bound
{
	const ThresholdTest *test;
	FmgrInfo comparator;
	Oid collation;
	int key_position;	 /* in a row, from 0 */
	bool passes[3];		 /* whether a key does that is below, at and above the bound */
	NullableDatum old;	 /* before the batch */
	NullableDatum value; /* after it, once the bounds are evaluated */
	Datum floor;		 /* likewise, if the test has one */
	ExprState *compiled; /* NULL until it is needed */
} Bound;

typedef struct Bounds
{
	const ThresholdStage *stage;
	Bound *each;
	int count;
	bool have_floors; /* all of them */

	Row parameters;
	bool were_evaluated; /* as they are whenever the stage has stored rows */
	bool are_evaluated;	 /* "value" is that for the present parameters */
	bool are_changed;	 /* something here is yet to be stored */

	/* No row up to this key is stored.  All are below every bound, for good. */
	NullableDatum settled;

	/* private to threshold_bounds.c */
	MemoryContext memory;
	EState *executor;
	TupleTableSlot *slot;
} Bounds;

/* The ranks from "start" to before "end" in a stage's stored rows. */
typedef struct RankRange
{
	int64 start;
	int64 end;
} RankRange;

extern Bounds *bounds_read(OperatorContext *context, const ThresholdStage *stage);
extern void bounds_write(OperatorContext *context, const Bounds *bounds);
extern void bounds_free(Bounds *bounds);
extern void bounds_set_parameters(Bounds *bounds, Row parameters);
extern void bounds_evaluate(Bounds *bounds);
extern NullableDatum bounds_evaluate_one(Bounds *bounds, Bound *bound);
extern bool bounds_are_above_for_good(Bounds *bounds, Row row);
extern void bounds_settle(Bounds *bounds, Row row);
extern bool bound_is_passed(Bound *bound, Row row, Datum value);
extern int bound_find_crossed(Bound *bound, MultisetCursor *rows, NullableDatum value,
							  RankRange *ranges);

/* The most ranges that bound_find_crossed() finds. */
#define MAX_CROSSED_RANGES 2

#endif
