/*
 * session.c
 *	  The stage of session(), which cuts the rows of each key into sessions by time.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/typcache.h"

#include "compat/compat.h"
#include "functions/own.h"
#include "functions/period.h"
#include "functions/session.h"
#include "plan/choices.h"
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
#include "row/row_order.h"
#include "util/refusal.h"

static void session_finish(Planner *planner, Stage *stage);
static bool is_read_later(Planner *planner, const Stage *stage, int column);
static StageExpiry session_plan_expiry(ExpiryPlan *expiry, const Stage *stage, TimeColumn output);
static void session_sign(const Stage *stage, StringInfo line);

static const char *const unit_names[] = {
	[PERIOD_MICROSECONDS] = "us",
	[PERIOD_DAYS] = "days",
	[PERIOD_MONTHS] = "months",
};

static const char *const end_carrier_words[] = {
	[END_IN_EACH_MEMBER] = "",
	[END_IN_LAST_MEMBER] = " end_in_last",
	[END_IN_NO_MEMBER] = " no_end",
};

const StageMethods session_stage_methods = {
	.name = "session",
	.cost = "the touched sessions",
	.stores_own_output = false,
	.keeps_join_order = false,
	.may_round_differently = false,
	.finish = session_finish,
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
	List *blocks;
	ListCell *cell;

	if (!equal(builder->order, list_make2(time, list_nth(call->args, SESSION_RANK))))
		event_window_refuse_call(call);
	session_check_partition(builder->inputs);

	stage->rule = session_call_rule(call);
	stage->has_closers = session_call_has_closers(call);
	stage->time_column = event_window_add_input(builder, time);
	stage->rank_column = event_window_add_input(builder, list_nth(call->args, SESSION_RANK));
	stage->start_column = event_window_add_input(builder, null_like(time));
	stage->end_column = event_window_add_input(builder, null_like(time));
	foreach(cell, builder->calls)
	{
		WindowFunc *bound = lfirst(cell);
		bool is_start = is_own_function(bound->winfnoid, OWN_SESSION_START);

		event_window_read_column(builder, bound,
								 is_start ? stage->start_column : stage->end_column);
		if (bound->winstar)
			stage->end_carrier = END_IN_LAST_MEMBER;
	}

	blocks = make_blocks_retractable(builder->planner, event_window_take_input(builder, ordered));
	ordered->order = list_concat(first_columns(ordered->nkeys),
								 list_make2_int(stage->time_column, stage->rank_column));
	ordered->table = packed_table_create(
		builder->planner, "input rows", desc_of_exprs(query_outputs(linitial(blocks))),
		session_row_order(ordered->nkeys, stage->time_column, stage->rank_column));
	ordered->stage.tables = list_make1(ordered->table);
	event_window_add_stage(builder, ordered, STAGE_SESSION, blocks)->append_only = false;
}

/* Refuses the expressions of a session's PARTITION BY unless rows can be kept in their order. */
void
session_check_partition(List *keys)
{
	ListCell *cell;

	foreach(cell, keys)
	{
		if (!OidIsValid(lookup_type_cache(exprType(lfirst(cell)), TYPECACHE_LT_OPR)->lt_opr))
			refuse_construct("PARTITION BY on a type that has no order",
							 "Cast the column in a subquery.");
	}
}

/* The OrderKeys in which rows that start with their partition's keys are cut into sessions. */
List *
session_row_order(int nkeys, int time_column, int rank_column)
{
	List *order = NIL;

	for (int column = 1; column <= nkeys; column++)
		order = lappend(order, order_key(ORDER_BY_GROUP, column));
	order = lappend(order, order_key(ORDER_BY_VALUE, time_column));
	return lappend(order, order_key(ORDER_BY_VALUE, rank_column));
}

/* Appends to a signature the lengths that end a session. */
void
session_rule_sign(const SessionRule *rule, StringInfo line)
{
	appendStringInfo(line, " idle(" INT64_FORMAT " %s) max_length(" INT64_FORMAT " %s)",
					 rule->idle.length, unit_names[rule->idle.unit], rule->max_length.length,
					 unit_names[rule->max_length.unit]);
}

/* The rule that the arguments of session_start() or session_end() give. */
SessionRule
session_call_rule(const WindowFunc *call)
{
	return session_rule(exprType(list_nth(call->args, SESSION_TIME)),
						streaming_argument_value(list_nth(call->args, SESSION_IDLE)),
						streaming_argument_value(list_nth(call->args, SESSION_MAX_LENGTH)),
						streaming_argument_value(list_nth(call->args, SESSION_BRACKETS)));
}

/* Whether a row could close the sessions of a call of session_start() or session_end(). */
bool
session_call_has_closers(const WindowFunc *call)
{
	const FuncExpr *rank = list_nth(call->args, SESSION_RANK);
	const Const *closes;

	if (!IsA(rank, FuncExpr) || !is_own_function(rank->funcid, OWN_SESSION_RANK))
		return true;
	closes = (const Const *) eval_const_expressions(NULL, lsecond(rank->args));
	return !IsA(closes, Const) || (!closes->constisnull && DatumGetBool(closes->constvalue));
}

/*
 * Makes a call of session_end() null for all but a session's last member.  The mark is the flag for
 * "(*)", which no call with arguments has otherwise.
 */
void
session_call_mark_last_only(WindowFunc *call)
{
	call->winstar = true;
}

/* Leaves the end out of the members if nothing reads it, so that they stay when it moves. */
static void
session_finish(Planner *planner, Stage *stage)
{
	SessionStage *session = (SessionStage *) stage;

	if (!plan_follows_choice(CHOICE_SESSION_END_IN_EACH_ROW) &&
		!is_read_later(planner, stage, session->end_column))
		session->end_carrier = END_IN_NO_MEMBER;
	if (session->end_carrier != END_IN_EACH_MEMBER)
		stage->cost = "the rows that move to another session";
}

/*
 * Whether a column of a stage's output is in the result, or in a block that is yet to be finished.
 */
static bool
is_read_later(Planner *planner, const Stage *stage, int column)
{
	bool is_later = false;
	ListCell *reader;
	ListCell *block;
	ListCell *cell;

	foreach(reader, planner->plan->stages)
	{
		foreach(block, is_later ? ((Stage *) lfirst(reader))->blocks : NIL)
		{
			Query *query = lfirst_node(Query, block);

			foreach(cell, pull_vars_of_level((Node *) query, 0))
			{
				const Var *var = lfirst(cell);

				if ((var->varattno == column || var->varattno == InvalidAttrNumber) &&
					bms_is_member(var->varno, block_inputs(query)) &&
					input_collection(planner, rt_fetch(var->varno, query->rtable)) == stage->output)
					return true;
			}
		}
		is_later |= lfirst(reader) == stage;
	}
	return planner->plan->result == stage->output;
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

	if ((output.column != session->start_column && output.column != session->end_column &&
		 output.column != session->time_column) ||
		slack + reach > MAX_SLACK)
		return (StageExpiry){.output = output};
	expiry_add_table(
		expiry, session->ordered.table,
		(TimeColumn){.column = session->time_column, .slack = (int64) (slack + reach)});
	expiry->cuts_sessions = true;
	return (StageExpiry){.input = {.column = session->time_column, .slack = (int64) slack},
						 .output = output};
}

/* Appends to the signature the keys, the rule that ends a session, and who carries the end. */
static void
session_sign(const Stage *stage, StringInfo line)
{
	event_stage_sign((const EventStage *) stage, line);
	session_rule_sign(&((const SessionStage *) stage)->rule, line);
	appendStringInfoString(line, end_carrier_words[((const SessionStage *) stage)->end_carrier]);
}
