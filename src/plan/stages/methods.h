/*
 * methods.h
 *	  What differs between the kinds of stage, as far as planning goes.
 *
 * Each kind defines its StageMethods in the file of its name.  Code that handles stages in
 * general asks stage_methods(), and does not test a stage's kind.
 */
#ifndef STREAMEXT_PLAN_STAGES_METHODS_H
#define STREAMEXT_PLAN_STAGES_METHODS_H

#include "lib/stringinfo.h"

#include "plan/expiry.h"
#include "plan/plan.h"
#include "plan/planner.h"

/* What one output column of a stage is computed from; see expiry_keys.c. */
typedef struct ColumnOrigin
{
	bool changes_under_key; /* the stage has a key, under which the column can change */
	Bitmapset *inputs;		/* otherwise, the input columns behind it, from 1 */
} ColumnOrigin;

/* Every pointer but "cost" must be set.  The functions at the end of this file are defaults. */
typedef struct StageMethods
{
	/* The name in the signature and of the stage's files.  EXPLAIN shows "a_b" as "A b". */
	const char *name;

	/* For EXPLAIN: what a change costs beyond the stage's blocks, or NULL if nothing. */
	const char *cost;

	/* The operator writes the table of its output, so the batch must not. */
	bool stores_own_output;

	/* Rows leave in the order they came in, which after a join depends on the batch. */
	bool keeps_join_order;

	/* The plain query may round floats differently, or show another of equal values. */
	bool may_round_differently;

	/* Completes the stage, once its blocks are finished and the plan's result is known. */
	void (*finish)(Planner *planner, Stage *stage);

	/*
	 * The block that the operator runs over rows of its choice, or NULL.  An unweighted one is
	 * evaluated again whenever those rows change, and any other once for each row.
	 */
	const SelectBlock *(*operator_block)(const Stage *stage);

	/* Whether the stage retracts rows only when its input does. */
	bool (*keeps_appending)(const Stage *stage);

	/*
	 * Given the time column of the output, says where expired rows can be dropped, and passes
	 * those of the operator's tables whose rows expire to expiry_add_table().
	 */
	StageExpiry (*plan_expiry)(ExpiryPlan *expiry, const Stage *stage, TimeColumn output);

	/* Traces an output column.  Its readers have conditions on the "filtered" columns. */
	ColumnOrigin (*trace_column)(const Stage *stage, int column, const Bitmapset *filtered);

	/* The StateTables that a fill only appends to, and whose indexes can be built afterwards. */
	List *(*unsearched_by_fill)(const Stage *stage);

	/* Appends the parameters that give the state its meaning.  This is a stored format. */
	void (*sign)(const Stage *stage, StringInfo line);
} StageMethods;

extern const StageMethods admit_stage_methods;
extern const StageMethods aggregate_stage_methods;
extern const StageMethods asof_stage_methods;
extern const StageMethods bounded_window_stage_methods;
extern const StageMethods changelog_stage_methods;
extern const StageMethods clock_stage_methods;
extern const StageMethods close_stage_methods;
extern const StageMethods closed_session_stage_methods;
extern const StageMethods dedup_stage_methods;
extern const StageMethods lag_stage_methods;
extern const StageMethods nearest_stage_methods;
extern const StageMethods recompute_stage_methods;
extern const StageMethods recursion_stage_methods;
extern const StageMethods refresh_stage_methods;
extern const StageMethods remember_stage_methods;
extern const StageMethods select_stage_methods;
extern const StageMethods session_stage_methods;
extern const StageMethods subquery_stage_methods;
extern const StageMethods threshold_stage_methods;
extern const StageMethods version_stage_methods;
extern const StageMethods watermark_stage_methods;

/* methods.c */
extern const StageMethods *stage_methods(const Stage *stage);
extern void stage_finish_nothing(Planner *planner, Stage *stage);
extern const SelectBlock *stage_no_block(const Stage *stage);
extern bool stage_keeps_appending(const Stage *stage);
extern bool stage_may_retract(const Stage *stage);
extern StageExpiry stage_expire_input(ExpiryPlan *expiry, const Stage *stage, TimeColumn output);
extern StageExpiry stage_expire_output(ExpiryPlan *expiry, const Stage *stage, TimeColumn output);
extern ColumnOrigin stage_trace_same_column(const Stage *stage, int column,
											const Bitmapset *filtered);
extern List *stage_no_tables(const Stage *stage);
extern void stage_sign_nothing(const Stage *stage, StringInfo line);

/* signature.c */
extern void signature_append_columns(StringInfo line, const char *label, List *columns);

#endif
