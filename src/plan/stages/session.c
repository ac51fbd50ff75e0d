/*
 * session.c
 *	  The stage of session(), which cuts the rows of each key into sessions by time.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/typcache.h"

#include "compat/compat.h"
#include "functions/own.h"
#include "functions/period.h"
#include "functions/session.h"
#include "plan/expiry.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "plan/stages/event_window.h"
#include "plan/stages/events.h"
#include "plan/stages/methods.h"
#include "plan/stages/stages.h"
#include "plan/state.h"
#include "querytree/querytree.h"
#include "row/row_key.h"
#include "util/refusal.h"

static StageExpiry session_plan_expiry(ExpiryPlan *expiry, const Stage *stage, TimeColumn output);
static void session_sign(const Stage *stage, StringInfo line);

static const char *const unit_names[] = {
	[PERIOD_MICROSECONDS] = "us",
	[PERIOD_DAYS] = "days",
	[PERIOD_MONTHS] = "months",
};

const StageMethods session_stage_methods = {
	.name = "session",
	.cost = "the touched sessions",
	.stores_own_output = false,
	.keeps_join_order = false,
	.may_round_differently = false,
	.finish = stage_finish_nothing,
	.operator_block = stage_no_block,
	.keeps_appending = stage_may_retract,
	.plan_expiry = session_plan_expiry,
	.trace_column = stage_trace_same_column,
	.unsearched_by_fill = stage_no_tables,
	.sign = session_sign,
};

/* Builds the stage for session_start() and session_end(time, rank, idle, max_length, brackets). */
void
session_stage_build(EventWindowBuilder *builder)
{
	SessionStage *stage = palloc0(sizeof(SessionStage));
	EventStage *ordered = &stage->ordered;
	WindowFunc *call = linitial(builder->calls);
	Node *time = list_nth(call->args, SESSION_TIME);
	Const *number = makeNullConst(INT8OID, -1, InvalidOid);
	List *blocks;
	List *columns;
	Locator *locator;
	ListCell *cell;

	if (!equal(builder->order, list_make2(time, list_nth(call->args, SESSION_RANK))))
		event_window_refuse_call(call);
	foreach(cell, builder->inputs)
	{
		if (!OidIsValid(lookup_type_cache(exprType(lfirst(cell)), TYPECACHE_LT_OPR)->lt_opr))
			refuse_construct("PARTITION BY on a type that has no order",
							 "Cast the column in a subquery.");
	}

	stage->rule =
		session_rule(exprType(time), streaming_argument_value(list_nth(call->args, SESSION_IDLE)),
					 streaming_argument_value(list_nth(call->args, SESSION_MAX_LENGTH)),
					 streaming_argument_value(list_nth(call->args, SESSION_BRACKETS)));
	stage->time_column = event_window_add_input(builder, time);
	stage->rank_column = event_window_add_input(builder, list_nth(call->args, SESSION_RANK));
	stage->start_column = event_window_add_input(builder, null_like(time));
	stage->end_column = event_window_add_input(builder, null_like(time));
	foreach(cell, builder->calls)
		event_window_read_column(
			builder, lfirst(cell),
			is_own_function(lfirst_node(WindowFunc, cell)->winfnoid, OWN_SESSION_START)
				? stage->start_column
				: stage->end_column);

	blocks = make_blocks_retractable(builder->planner, event_window_take_input(builder, ordered));
	ordered->order = list_concat(first_columns(ordered->nkeys),
								 list_make2_int(stage->time_column, stage->rank_column));
	columns = list_concat(query_outputs(linitial(blocks)), list_make2(number, number));
	ordered->table = keyed_state_create(builder->planner, &ordered->stage, "input rows", columns,
										ordered->nkeys);
	ordered->table->is_updated = false;

	locator = &ordered->table->locator;
	if (locator->index == NULL)
		locator->index = palloc0(sizeof(IndexSpec));
	foreach(cell, list_make3_int(stage->time_column, stage->rank_column,
								 list_length(columns) - SESSION_ORIGIN + SESSION_SERIAL))
		locator->index->keys = lappend(
			locator->index->keys, index_key(INDEX_KEY_VALUE, list_make1_int(lfirst_int(cell))));
	event_window_add_stage(builder, ordered, STAGE_SESSION, blocks)->append_only = false;
}

/*
 * Plans expiry.  Changes are taken as far back as the session before an unexpired one can
 * start, so that what is left of a session at the cutoff does not pass for a new one.
 * Rows are kept for as long again, to cut the sessions around such a change.
 */
static StageExpiry
session_plan_expiry(ExpiryPlan *expiry, const Stage *stage, TimeColumn output)
{
	const SessionStage *session = (const SessionStage *) stage;
	double reach = period_at_most(session->rule.max_length) + period_at_most(session->rule.idle);
	double slack = (double) output.slack + (output.column == session->start_column ? 1 : 2) * reach;
	ExpiringTable *rows;

	if ((output.column != session->start_column && output.column != session->end_column &&
		 output.column != session->time_column) ||
		slack + reach > MAX_SLACK)
		return (StageExpiry){.output = output};
	rows = expiry_add_table(
		expiry, session->ordered.table,
		(TimeColumn){.column = session->time_column, .slack = (int64) (slack + reach)});
	rows->session = session;
	rows->change_slack = (int64) slack;
	expiry->cuts_sessions = true;
	return (StageExpiry){.input = {.column = session->time_column, .slack = rows->change_slack},
						 .output = output};
}

/* Appends to the signature the keys, and the rule that ends a session. */
static void
session_sign(const Stage *stage, StringInfo line)
{
	const SessionRule *rule = &((const SessionStage *) stage)->rule;

	event_stage_sign((const EventStage *) stage, line);
	appendStringInfo(line, " idle(" INT64_FORMAT " %s) max_length(" INT64_FORMAT " %s)",
					 rule->idle.length, unit_names[rule->idle.unit], rule->max_length.length,
					 unit_names[rule->max_length.unit]);
}
