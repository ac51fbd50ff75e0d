/*
 * admit.c
 *	  The stage that passes on all changes but retractions of rows that it never saw.
 *
 * plan_finish() puts one after each source whose table has rows that the stream does not
 * count, as it has after WITH NO DATA.
 */
#include "postgres.h"

#include "compat/compat.h"
#include "plan/stages/methods.h"

const StageMethods admit_stage_methods = {
	.name = "admit",
	.cost = "an index probe per row",
	.stores_own_output = true,
	.keeps_join_order = false,
	.may_round_differently = false,
	.finish = stage_finish_nothing,
	.operator_block = stage_no_block,
	.keeps_appending = stage_keeps_appending,
	.plan_expiry = stage_expire_input,
	.trace_column = stage_trace_same_column,
	.unsearched_by_fill = stage_no_tables,
	.sign = stage_sign_nothing,
};
