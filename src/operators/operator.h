/*
 * operator.h
 *	  What every operator is.
 */
#ifndef STREAMEXT_OPERATORS_OPERATOR_H
#define STREAMEXT_OPERATORS_OPERATOR_H

#include "plan/plan.h"
#include "plan/state.h"
#include "row/delta.h"
#include "table/table.h"
#include "term/batch.h"

/* A stage's operator at work.  The rows of the stage's blocks go to its sink. */
typedef struct Operator
{
	RowSink sink;
	Batch *batch;
	const Stage *stage;

	/* Returns the stage's changes.  "form" is that of the rows which it was sent. */
	Delta *(*finish)(struct Operator *self, DeltaForm form);
} Operator;

/* The start of an operator that wants all its input at once */
typedef struct Collector
{
	Operator operator;
	Delta *input;
} Collector;

/* admit.c */
extern Operator *admit_begin(Batch *batch, const Stage *stage);

/* aggregate/aggregate.c */
extern Operator *aggregate_begin(Batch *batch, const Stage *stage);

/* asof.c */
extern Operator *asof_begin(Batch *batch, const Stage *stage);

/* bounded_window.c */
extern Operator *bounded_window_begin(Batch *batch, const Stage *stage);

/* changelog.c */
extern Operator *changelog_begin(Batch *batch, const Stage *stage);

/* dedup.c */
extern Operator *dedup_begin(Batch *batch, const Stage *stage);

/* lag.c */
extern Operator *lag_begin(Batch *batch, const Stage *stage);

/* operator.c */
extern void batch_due_by(Batch *batch, TimestampTz when);
extern KeyedTable *batch_open_table(Batch *batch, const StateTable *table);

/* recompute.c */
extern Operator *recompute_operator_begin(Batch *batch, const Stage *stage);

/* remember.c */
extern Operator *remember_begin(Batch *batch, const Stage *stage);

/* select.c */
extern Operator *select_begin(Batch *batch, const Stage *stage);

/* session.c */
extern Operator *session_begin(Batch *batch, const Stage *stage);

/* store.c */
extern void store_changes(Batch *batch, int table_number, const Locator *locator, bool keyed,
						  Delta **delta);

/* subquery.c */
extern Operator *subquery_begin(Batch *batch, const Stage *stage);

/* version.c */
extern Operator *version_begin(Batch *batch, const Stage *stage);

#endif
