/*
 * operator.h
 *	  What every operator is.  README.md has the contract.
 */
#ifndef STREAMEXT_OPERATORS_OPERATOR_H
#define STREAMEXT_OPERATORS_OPERATOR_H

#include "catalog/streams.h"
#include "operators/context.h"
#include "plan/plan.h"
#include "row/delta.h"

/* A stage's operator during one batch.  The rows of the stage's blocks go to its sink. */
typedef struct Operator
{
	RowSink sink;
	OperatorContext *context;
	const Stage *stage;
} Operator;

/* What the engine needs of each kind of stage.  Every method but the last is required. */
typedef struct OperatorMethods
{
	/* Makes the operator for one batch, in the current memory context. */
	Operator *(*begin)(OperatorContext *context, const Stage *stage);

	/* Updates the state and returns the stage's changes.  "form" is that of its input. */
	Delta *(*finish)(Operator *self, DeltaForm form);

	/* Whether a restored stream's state still holds, although the OIDs of types have changed. */
	bool (*is_portable)(const Stream *stream, const Stage *stage);

	/*
	 * How many of the leading values would change nothing, were one to replace the stored value of
	 * "bound", an input of one row.  It must not write.  Without it, every new value needs a batch.
	 */
	int (*count_unmoved)(OperatorContext *context, const Stage *stage, const Collection *bound,
						 const NullableDatum *values, int nvalues);
} OperatorMethods;

extern const OperatorMethods admit_operator;
extern const OperatorMethods aggregate_operator;
extern const OperatorMethods asof_operator;
extern const OperatorMethods bounded_window_operator;
extern const OperatorMethods changelog_operator;
extern const OperatorMethods clock_operator;
extern const OperatorMethods close_operator;
extern const OperatorMethods closed_session_operator;
extern const OperatorMethods dedup_operator;
extern const OperatorMethods lag_operator;
extern const OperatorMethods nearest_operator;
extern const OperatorMethods recompute_operator;
extern const OperatorMethods refresh_operator;
extern const OperatorMethods remember_operator;
extern const OperatorMethods select_operator;
extern const OperatorMethods session_operator;
extern const OperatorMethods subquery_operator;
extern const OperatorMethods threshold_operator;
extern const OperatorMethods version_operator;
extern const OperatorMethods watermark_operator;

extern const OperatorMethods *operator_methods(const Stage *stage);
extern Delta *operator_finish(Operator *self, DeltaForm form);

/* Methods that many operators share */
extern Operator *collector_begin(OperatorContext *context, const Stage *stage);
extern Delta *collector_input(Operator *self);
extern bool operator_is_always_portable(const Stream *stream, const Stage *stage);

/* ties.c */
extern bool operator_ties_depend_on_oids(const Stream *stream, const StateTable *table, int nkeys);

#endif
