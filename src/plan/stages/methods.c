/*
 * methods.c
 *	  The table of stage kinds, and the default for each method.
 */
#include "postgres.h"

#include "compat/compat.h"
#include "plan/expiry.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "plan/stages/methods.h"
#include "util/assertions.h"

static const StageMethods *const methods_by_kind[] = {
	[STAGE_SELECT] = &select_stage_methods,
	[STAGE_ADMIT] = &admit_stage_methods,
	[STAGE_REMEMBER] = &remember_stage_methods,
	[STAGE_REFRESH] = &refresh_stage_methods,
	[STAGE_AGGREGATE] = &aggregate_stage_methods,
	[STAGE_SUBQUERY] = &subquery_stage_methods,
	[STAGE_NEAREST] = &nearest_stage_methods,
	[STAGE_THRESHOLD] = &threshold_stage_methods,
	[STAGE_RECOMPUTE] = &recompute_stage_methods,
	[STAGE_BOUNDED_WINDOW] = &bounded_window_stage_methods,
	[STAGE_SESSION] = &session_stage_methods,
	[STAGE_CLOCK] = &clock_stage_methods,
	[STAGE_DEDUP] = &dedup_stage_methods,
	[STAGE_LAG] = &lag_stage_methods,
	[STAGE_CHANGELOG] = &changelog_stage_methods,
	[STAGE_ASOF] = &asof_stage_methods,
	[STAGE_VERSION] = &version_stage_methods,
	[STAGE_RECURSION] = &recursion_stage_methods,
	[STAGE_WATERMARK] = &watermark_stage_methods,
	[STAGE_CLOSED_SESSION] = &closed_session_stage_methods,
	[STAGE_CLOSE] = &close_stage_methods,
};

StaticAssertDecl(lengthof(methods_by_kind) == STAGE_KINDS, "a stage kind has no methods");

/* Returns the methods of a stage's kind. */
const StageMethods *
stage_methods(const Stage *stage)
{
	const StageMethods *methods = methods_by_kind[stage->kind];

	StreamAssert(methods != NULL);
	StreamAssert(methods->name != NULL);
	StreamAssert(methods->finish != NULL);
	StreamAssert(methods->operator_block != NULL);
	StreamAssert(methods->keeps_appending != NULL);
	StreamAssert(methods->plan_expiry != NULL);
	StreamAssert(methods->trace_column != NULL);
	StreamAssert(methods->unsearched_by_fill != NULL);
	StreamAssert(methods->sign != NULL);
	return methods;
}

/* The finish method of a stage that is complete when it is added to the plan. */
void
stage_finish_nothing(Planner *planner, Stage *stage)
{
}

/* The operator_block method of a stage whose operator runs no query. */
const SelectBlock *
stage_no_block(const Stage *stage)
{
	return NULL;
}

/* The keeps_appending method of a stage that retracts rows only when its input does. */
bool
stage_keeps_appending(const Stage *stage)
{
	return true;
}

/* The keeps_appending method of a stage that promises no more than its output's append_only. */
bool
stage_may_retract(const Stage *stage)
{
	return false;
}

/* The plan_expiry method of a stage that passes rows on: expired ones need not enter it. */
StageExpiry
stage_expire_input(ExpiryPlan *expiry, const Stage *stage, TimeColumn output)
{
	return (StageExpiry){.input = output};
}

/* The plan_expiry method of a stage whose state needs all input, however old. */
StageExpiry
stage_expire_output(ExpiryPlan *expiry, const Stage *stage, TimeColumn output)
{
	return (StageExpiry){.output = output};
}

/* The trace_column method of a stage whose output starts with its input's columns. */
ColumnOrigin
stage_trace_same_column(const Stage *stage, int column, const Bitmapset *filtered)
{
	if (column > stage->input_desc->natts)
		return (ColumnOrigin){0};
	return (ColumnOrigin){.inputs = bms_make_singleton(column)};
}

/* The unsearched_by_fill method of a stage that has no tables, or searches all during a fill. */
List *
stage_no_tables(const Stage *stage)
{
	return NIL;
}

/* The sign method of a stage whose operator has no parameters. */
void
stage_sign_nothing(const Stage *stage, StringInfo line)
{
}
