/*
 * bounded_window.c
 *	  Builds the stage for a window that need not be recomputed: one whose frames
 *	  have offsets or end at the current row, or of which only the first rows are
 *	  wanted.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/typcache.h"

#include "compat/compat.h"
#include "plan/choices.h"
#include "plan/equality.h"
#include "plan/expiry.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "plan/stages/bounded_window.h"
#include "plan/stages/methods.h"
#include "plan/stages/recompute.h"
#include "plan/stages/stages.h"
#include "plan/stages/window_call.h"
#include "plan/state.h"
#include "querytree/querytree.h"
#include "row/row_order.h"

/* Under CHOICE_RECOMPUTED_WINDOWS, a window that looks further than this is recomputed. */
#define NEAR_ROWS 1000

static bool can_store_in_order(const Query *query, int ninputs);
static bool find_ranking(BoundedWindowStage *stage, List *calls, const RankLimit *limit);
static bool find_calls(BoundedWindowStage *stage, List *calls);
static bool is_near(const WindowCall *call);
static List *stored_order(BoundedWindowStage *stage);
static void create_checkpoints(Planner *planner, BoundedWindowStage *stage);
static BlockKey output_key(Planner *planner, const BoundedWindowStage *stage, List *blocks);
static int sorted_column(const Query *query, SortGroupClause *clause);
static void bounded_window_finish(Planner *planner, Stage *stage);
static const SelectBlock *bounded_window_operator_block(const Stage *stage);
static StageExpiry bounded_window_plan_expiry(ExpiryPlan *expiry, const Stage *stage,
											  TimeColumn output);
static bool newest_ranks_first(const BoundedWindowStage *stage, int time_column);
static ColumnOrigin bounded_window_trace_column(const Stage *stage, int column,
												const Bitmapset *filtered);
static void bounded_window_sign(const Stage *stage, StringInfo line);

static const char *const tie_names[] = {
	[TIES_BROKEN] = "row_number",
	[TIES_COUNT_EACH] = "rank",
	[TIES_COUNT_ONCE] = "dense_rank",
};

const StageMethods bounded_window_stage_methods = {
	.name = "bounded_window",
	.cost = "its neighbours",
	.stores_own_output = false,
	.keeps_join_order = false,
	.may_round_differently = true,
	.finish = bounded_window_finish,
	.operator_block = bounded_window_operator_block,
	.keeps_appending = stage_may_retract,
	.plan_expiry = bounded_window_plan_expiry,
	.trace_column = bounded_window_trace_column,
	.unsearched_by_fill = stage_no_tables,
	.sign = bounded_window_sign,
};

/*
 * Adds a bounded window stage over these blocks, and returns the block that reads it; or NULL
 * if the window is not bounded.  It takes the place of a recomputing stage that has been
 * begun, whose windows differ only in their frames.  "limit" may be NULL; its call is one of
 * that stage's.
 */
Query *
bounded_window_try(Planner *planner, const RecomputeStage *recomputation, List *blocks,
				   const RankLimit *limit)
{
	BoundedWindowStage *stage = palloc0(sizeof(BoundedWindowStage));
	Query *query = recomputation->query;
	int ninputs = recomputation->rows->desc->natts;
	List *calls = list_copy_tail(query_outputs(query), ninputs);
	Collection *output;
	ListCell *cell;

	stage->stage.input_desc = recomputation->rows->desc;
	stage->query = query;
	stage->partition = recomputation->input_key;
	if (!can_store_in_order(query, ninputs) ||
		!((limit != NULL && find_ranking(stage, calls, limit)) || find_calls(stage, calls)))
		return NULL;

	output = collection_create(planner, desc_of_exprs(query_outputs(query)));
	blocks = make_blocks_retractable(planner, blocks);
	stage->keeps_output_only = stage->limit_column != 0;
	foreach(cell, blocks)
		stage->keeps_output_only &= block_is_append_only(planner, lfirst(cell));
	stage->table = packed_table_create(
		planner, stage->keeps_output_only ? "the first rows, in order" : "rows in order",
		stage->stage.input_desc, stored_order(stage));
	stage->stage.tables = list_make1(stage->table);
	if (stage->limit_column == 0)
		create_checkpoints(planner, stage);

	collection_set_key(output, output_key(planner, stage, blocks));
	stage_add(planner, &stage->stage, STAGE_BOUNDED_WINDOW, blocks, output);
	return block_over(output, output->desc->natts);
}

/* Whether a multiset can have the rows in the window's order, and then in that of their hashes. */
static bool
can_store_in_order(const Query *query, int ninputs)
{
	const WindowClause *window = linitial(query->windowClause);
	bool fits_index = list_length(window->orderClause) <= INDEX_MAX_KEYS / 2;
	ListCell *cell;

	foreach(cell, window->partitionClause)
	{
		if (has_custom_equality(lfirst(cell), query->targetList))
			return false;
	}
	foreach(cell, window->orderClause)
	{
		SortGroupClause *clause = lfirst(cell);
		Oid type = exprType(get_sortgroupclause_expr(clause, query->targetList));
		TypeCacheEntry *entry = lookup_type_cache(type, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);

		if (clause->sortop != entry->lt_opr && clause->sortop != entry->gt_opr)
			return false;
		fits_index &= get_typlen(type) == -1 || fits_btree(type, -1);
	}
	return ninputs > 0 && ninputs <= FUNC_MAX_ARGS &&
		   (fits_index || !plan_follows_choice(CHOICE_RECOMPUTED_WINDOWS));
}

/* Whether the calls can be evaluated on the first rows alone.  If so, notes how. */
static bool
find_ranking(BoundedWindowStage *stage, List *calls, const RankLimit *limit)
{
	if (!ranks_alike(calls, limit->call))
		return false;
	stage->calls = calls;
	stage->limit = limit->count;
	stage->limit_column = stage->stage.input_desc->natts + position_in(&calls, limit->call);
	stage->ignores_ties = limit->call->winfnoid != F_ROW_NUMBER;
	if (stage->ignores_ties)
		stage->ties = limit->call->winfnoid == F_RANK_ ? TIES_COUNT_EACH : TIES_COUNT_ONCE;
	return true;
}

/* Whether the calls can be evaluated on the rows that a change affects.  If so, notes how. */
static bool
find_calls(BoundedWindowStage *stage, List *calls)
{
	ListCell *cell;

	stage->ignores_ties = true;
	foreach(cell, calls)
	{
		WindowFunc *function = lfirst(cell);
		WindowCall *call = window_call_create(
			function, list_nth(stage->query->windowClause, (int) function->winref - 1));

		if (call == NULL || (plan_follows_choice(CHOICE_RECOMPUTED_WINDOWS) && !is_near(call)))
			return false;
		stage->calls = lappend(stage->calls, call);
		stage->ignores_ties &= window_call_ignores_ties(call);
		if (call->start.unit != BOUND_ROWS || is_ranking_call((Node *) function))
			stage->stage.cost = "the rows whose results or frames change";
	}
	return true;
}

/* Whether a call is built in, and looks only at rows within NEAR_ROWS of the current one. */
static bool
is_near(const WindowCall *call)
{
	return call->function->winfnoid < FirstNormalObjectId &&
		   !is_ranking_call((Node *) call->function) && call->start.unit == BOUND_ROWS &&
		   (call->exclusion & ~FRAMEOPTION_EXCLUDE_CURRENT_ROW) == 0 &&
		   Min(call->start.offset, call->end.offset) >= -NEAR_ROWS &&
		   Max(call->start.offset, call->end.offset) <= NEAR_ROWS;
}

/* Notes the columns of the window's order, and returns the OrderKeys of the stored rows. */
static List *
stored_order(BoundedWindowStage *stage)
{
	TupleDesc desc = stage->stage.input_desc;
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, stage->partition)
		keys = lappend(keys, order_key(ORDER_BY_GROUP, lfirst_int(cell)));
	foreach(cell, linitial_node(WindowClause, stage->query->windowClause)->orderClause)
	{
		SortGroupClause *clause = lfirst(cell);
		OrderKey *key = order_key(ORDER_BY_VALUE, sorted_column(stage->query, clause));
		Oid type = TupleDescAttr(desc, key->column - 1)->atttypid;

		key->descending = clause->sortop != lookup_type_cache(type, TYPECACHE_LT_OPR)->lt_opr;
		key->nulls_first = clause->nulls_first;
		keys = lappend(keys, key);
		stage->order = lappend_int(stage->order, key->column);
	}
	return lappend(keys, order_key(ORDER_BY_HASH, desc->natts));
}

/* Gives a stage its table of checkpoints, if it has running calls. */
static void
create_checkpoints(Planner *planner, BoundedWindowStage *stage)
{
	int ninputs = stage->stage.input_desc->natts;
	List *columns = lappend(list_truncate(query_outputs(stage->query), ninputs),
							makeNullConst(INT8OID, -1, InvalidOid));
	ListCell *cell;

	foreach(cell, stage->calls)
	{
		WindowCall *call = lfirst(cell);

		if (!OidIsValid(call->state_type))
			continue;
		columns = lappend(columns,
						  makeNullConst(call->state_type, -1, get_typcollation(call->state_type)));
		call->state_column = list_length(columns);
		columns = lappend(columns, makeBoolConst(false, false));
	}
	if (list_length(columns) == ninputs + 1)
		return;
	stage->checkpoints =
		packed_table_create(planner, "checkpoints", desc_of_exprs(columns), stage->table->order);
	stage->stage.tables = lappend(stage->stage.tables, stage->checkpoints);
}

/* The key of a stage's output: a row's place if that is limited, or else the key of the input. */
static BlockKey
output_key(Planner *planner, const BoundedWindowStage *stage, List *blocks)
{
	BlockKey key = {0};

	if (stage->limit_column != 0 && stage->ties == TIES_BROKEN)
	{
		key = (BlockKey){.known = true, .unique = true, .columns = list_copy(stage->partition)};
		if (stage->limit != 1)
			key.columns = lappend_int(key.columns, stage->limit_column);
	}
	else if (stage->limit_column == 0 && list_length(blocks) == 1 &&
			 !plan_follows_choice(CHOICE_RECOMPUTED_WINDOWS))
	{
		/* It serves to find rows.  No result comes to rely on it. */
		key = block_key(planner, linitial(blocks));
		key.unique = false;
	}
	return key;
}

/* The input column that a sort clause refers to. */
static int
sorted_column(const Query *query, SortGroupClause *clause)
{
	return castNode(Var, get_sortgroupclause_expr(clause, query->targetList))->varattno;
}

/* Finishes the block that states what the operator computes. */
static void
bounded_window_finish(Planner *planner, Stage *stage)
{
	BoundedWindowStage *window = (BoundedWindowStage *) stage;

	window->block = block_finish_unweighted(planner, window->query);
}

/* Returns the block that states what the operator computes. */
static const SelectBlock *
bounded_window_operator_block(const Stage *stage)
{
	return ((const BoundedWindowStage *) stage)->block;
}

/* Plans expiry.  Input expires if the time is a partition column, or the newest rows rank first. */
static StageExpiry
bounded_window_plan_expiry(ExpiryPlan *expiry, const Stage *stage, TimeColumn output)
{
	const BoundedWindowStage *window = (const BoundedWindowStage *) stage;

	if (!list_member_int(window->partition, output.column) &&
		!newest_ranks_first(window, output.column))
		return (StageExpiry){.output = output};
	expiry_add_table(expiry, window->table, output);
	expiry_add_table(expiry, window->checkpoints, output);
	return (StageExpiry){.input = output};
}

/*
 * Whether a limited window ranks rows by descending time, so that no older row moves a newer
 * one.
 */
static bool
newest_ranks_first(const BoundedWindowStage *stage, int time_column)
{
	ListCell *cell;

	if (stage->limit_column == 0)
		return false;
	foreach(cell, stage->order)
	{
		const OrderKey *key = list_nth(stage->table->order,
									   window_partition_keys(stage) + foreach_current_index(cell));

		if (lfirst_int(cell) == time_column && key->descending && key->nulls_first)
			return true;
		if (!list_member_int(stage->partition, lfirst_int(cell)))
			break;
	}
	return false;
}

/* Traces a partition column, or any input column if no rank cuts rows off. */
static ColumnOrigin
bounded_window_trace_column(const Stage *stage, int column, const Bitmapset *filtered)
{
	const BoundedWindowStage *window = (const BoundedWindowStage *) stage;

	if (!list_member_int(window->partition, column) &&
		(column > stage->input_desc->natts || window->limit_column != 0 ||
		 is_cut_by_rank(window->query, filtered)))
		return (ColumnOrigin){.changes_under_key = true};
	return stage_trace_same_column(stage, column, filtered);
}

/* Appends to the signature the window's partition and order, and its limit. */
static void
bounded_window_sign(const Stage *stage, StringInfo line)
{
	const BoundedWindowStage *window = (const BoundedWindowStage *) stage;

	signature_append_columns(line, "partition", window->partition);
	signature_append_columns(line, "order", window->order);
	if (window->limit_column != 0)
		appendStringInfo(line, " %s(" INT64_FORMAT ")", tie_names[window->ties], window->limit);
	if (window->keeps_output_only)
		appendStringInfoString(line, " output_only");
}
