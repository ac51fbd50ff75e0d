/*
 * subquery.c
 *	  The stage that stores a subquery's result for each key, for blocks to left-join.
 *
 * rewrite/subquery_expr.c builds it, and calls its output a probe.
 */
#include "postgres.h"

#include "compat/compat.h"
#include "plan/stages/methods.h"

const StageMethods subquery_stage_methods = {
	.name = "subquery",
	.cost = "an index probe per touched key",
	.stores_own_output = true,
	.keeps_join_order = false,
	.may_round_differently = false,
	.finish = stage_finish_nothing,
	.operator_block = stage_no_block,
	.keeps_appending = stage_may_retract,
	.plan_expiry = stage_expire_input,
	.trace_column = stage_trace_same_column,
	.unsearched_by_fill = stage_no_tables,
	.sign = stage_sign_nothing,
};
