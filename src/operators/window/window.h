/*
 * window.h
 *	  What the parts of the bounded window operator share.  README.md explains them.
 */
#ifndef STREAMEXT_OPERATORS_WINDOW_WINDOW_H
#define STREAMEXT_OPERATORS_WINDOW_WINDOW_H

#include "fmgr.h"

#include "multiset/multiset.h"
#include "operators/context.h"
#include "operators/window/accumulator.h"
#include "operators/window/sequence.h"
#include "plan/stages/bounded_window.h"
#include "plan/stages/window_call.h"
#include "row/row_sorter.h"

/* A running call is resumed from at most about this many rows back, unless its state is large. */
#define CHECKPOINT_SPACING 32

/* The open state of a window without a limit. */
typedef struct Window
{
	const BoundedWindowStage *stage;
	bool is_filling;
	Multiset *rows;
	Sequence *sequence; /* of those rows */

	/* if a call is running */
	Multiset *checkpoints;
	MultisetCursor *checkpoint; /* see checkpoint_find() */
	int64 stamp;
} Window;

/* The columns of the delta that lists the affected rows: a Span before the changes, and after. */
enum AffectedColumn
{
	AFFECTED_OLD_START = 1,
	AFFECTED_OLD_END,
	AFFECTED_NEW_START,
	AFFECTED_NEW_END
};

/* A FrameBound with the unit BOUND_RANGE, ready to be applied. */
typedef struct RangeTest
{
	const Window *window;
	const FrameBound *bound;
	bool is_end;
	const OrderKey *key;
	Oid collation;
	FmgrInfo in_range;
} RangeTest;

/* The running calls as they were and as they are, while the changes are swept. */
typedef struct Divergence Divergence;

/* affected.c */
extern Delta *window_take_changes(Window *window, RowSorter *changes);

/* checkpoint.c */
extern void checkpoints_open(Window *window, OperatorContext *context);
extern int64 checkpoint_find(const Window *window, Row row, int64 after);
extern Divergence *divergence_create(const Window *window);
extern void divergence_restart(Divergence *divergence, int64 position);
extern void divergence_take_change(Divergence *divergence, WeightedRow change, Span stored);
extern int64 divergence_follow(Divergence *divergence, int64 limit);

/* first_rows.c */
extern void window_first_rows(const BoundedWindowStage *stage, Multiset *rows, bool is_filling,
							  RowSorter *changes, Delta *output);

/* frame.c */
extern void window_evaluate(const Window *window, Delta *affected, int sign, Delta *output);

/* range.c */
extern RangeTest *range_test_create(const Window *window, const FrameBound *bound, bool is_end);
extern bool range_test_precedes(RangeTest *test, Row current, Row other);

#endif
