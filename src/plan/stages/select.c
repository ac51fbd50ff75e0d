/*
 * select.c
 *	  The stage that passes on the rows of its blocks.  collect_blocks() builds it.
 */
#include "postgres.h"

#include "compat/compat.h"
#include "plan/stages/methods.h"

const StageMethods select_stage_methods = {
	.name = "select",
	.cost = NULL,
	.stores_own_output = false,
	.keeps_join_order = true,
	.may_round_differently = false,
	.finish = stage_finish_nothing,
	.operator_block = stage_no_block,
	.keeps_appending = stage_keeps_appending,
	.plan_expiry = stage_expire_input,
	.trace_column = stage_trace_same_column,
	.unsearched_by_fill = stage_no_tables,
	.sign = stage_sign_nothing,
};
