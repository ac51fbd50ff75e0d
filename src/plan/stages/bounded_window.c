/*
 * bounded_window.c
 *	  Builds the stage for a window in which a change concerns few rows: one whose
 *	  functions look a fixed number of rows away, or of which only the first rows
 *	  are wanted.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/typcache.h"

#include "compat/compat.h"
#include "plan/expiry.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "plan/stages/bounded_window.h"
#include "plan/stages/methods.h"
#include "plan/stages/recompute.h"
#include "plan/stages/stages.h"
#include "plan/state.h"
#include "querytree/querytree.h"
#include "row/row_key.h"

/* A window that looks further than this is recomputed by partition. */
#define MAX_REACH 1000

static bool can_index(const Query *query, const WindowClause *window, int ninputs);
static bool find_ranking(BoundedWindowStage *stage, List *calls, const RankLimit *limit);
static bool find_reach(BoundedWindowStage *stage, List *calls, List *windows);
static void create_table(Planner *planner, BoundedWindowStage *stage, const WindowClause *window);
static int sorted_column(const Query *query, SortGroupClause *clause);
static void bounded_window_finish(Planner *planner, Stage *stage);
static const SelectBlock *bounded_window_operator_block(const Stage *stage);
static StageExpiry bounded_window_plan_expiry(ExpiryPlan *expiry, const Stage *stage,
											  TimeColumn output);
static bool newest_ranks_first(const BoundedWindowStage *stage, int time_column);
static ColumnOrigin bounded_window_trace_column(const Stage *stage, int column,
												const Bitmapset *filtered);
static List *bounded_window_unsearched_by_fill(const Stage *stage);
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
	.may_round_differently = false,
	.finish = bounded_window_finish,
	.operator_block = bounded_window_operator_block,
	.keeps_appending = stage_may_retract,
	.plan_expiry = bounded_window_plan_expiry,
	.trace_column = bounded_window_trace_column,
	.unsearched_by_fill = bounded_window_unsearched_by_fill,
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
	WindowClause *window = linitial(query->windowClause);
	int ninputs = recomputation->rows->desc->natts;
	List *calls = list_copy_tail(query_outputs(query), ninputs);
	Collection *output;
	ListCell *cell;

	stage->rows = recomputation->rows;
	if (!can_index(query, window, ninputs) ||
		!((limit != NULL && find_ranking(stage, calls, limit)) ||
		  find_reach(stage, calls, query->windowClause)))
		return NULL;

	stage->stage.input_desc = recomputation->rows->desc;

	stage->query = query;
	stage->partition = recomputation->input_key;
	output = collection_create(planner, desc_of_exprs(query_outputs(query)));
	blocks = make_blocks_retractable(planner, blocks);
	stage->keeps_output_only = stage->limit_column != 0;
	foreach(cell, blocks)
		stage->keeps_output_only &= block_is_append_only(planner, lfirst(cell));
	create_table(planner, stage, window);

	if (stage->ties == TIES_BROKEN)
		break_ties_by_hash(query, ninputs);
	if (stage->limit_column != 0 && stage->ties == TIES_BROKEN)
		collection_set_key(output,
						   (BlockKey){.known = true,
									  .unique = true,
									  .columns = stage->limit == 1
													 ? stage->partition
													 : lappend_int(list_copy(stage->partition),
																   stage->limit_column)});
	stage_add(planner, &stage->stage, STAGE_BOUNDED_WINDOW, blocks, output);
	return block_over(output, output->desc->natts);
}

/* Whether an index can have the rows in the window's order, and then in that of their hashes. */
static bool
can_index(const Query *query, const WindowClause *window, int ninputs)
{
	ListCell *cell;

	foreach(cell, window->orderClause)
	{
		SortGroupClause *clause = lfirst(cell);
		Oid type = exprType(get_sortgroupclause_expr(clause, query->targetList));
		TypeCacheEntry *entry = lookup_type_cache(type, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);

		if ((clause->sortop != entry->lt_opr && clause->sortop != entry->gt_opr) ||
			(get_typlen(type) != -1 && !fits_btree(type, -1)))
			return false;
	}
	return ninputs > 0 && ninputs <= FUNC_MAX_ARGS &&
		   list_length(window->orderClause) <= INDEX_MAX_KEYS / 2;
}

/* Whether the calls can be evaluated on the first rows alone.  If so, notes how. */
static bool
find_ranking(BoundedWindowStage *stage, List *calls, const RankLimit *limit)
{
	bool numbers = limit->call->winfnoid == F_ROW_NUMBER;

	if (!ranks_alike(calls, limit->call))
		return false;
	stage->limit = limit->count;
	stage->limit_column = stage->rows->desc->natts + position_in(&calls, limit->call);
	stage->ties = numbers							 ? TIES_BROKEN
				  : limit->call->winfnoid == F_RANK_ ? TIES_COUNT_EACH
													 : TIES_COUNT_ONCE;
	return true;
}

/* Whether the calls look a fixed number of rows away.  If so, notes how far. */
static bool
find_reach(BoundedWindowStage *stage, List *calls, List *windows)
{
	int64 lowest = 0;
	int64 highest = 0;
	ListCell *cell;

	foreach(cell, calls)
	{
		WindowFunc *call = lfirst(cell);
		const WindowClause *window = list_nth(windows, (int) call->winref - 1);
		int frame = window->frameOptions;
		const char *name = get_func_name(call->winfnoid);
		int64 offsets[2] = {0, 0};

		if (call->winfnoid >= FirstNormalObjectId)
			return false;
		if (strcmp(name, "lag") == 0 || strcmp(name, "lead") == 0)
		{
			offsets[0] = 1;
			if (list_length(call->args) > 1 && !constant_integer(lsecond(call->args), &offsets[0]))
				return false;
			offsets[0] *= strcmp(name, "lag") == 0 ? -1 : 1;
		}
		else if ((!call->winagg && strstr(name, "_value") == NULL) ||
				 (frame & FRAMEOPTION_ROWS) == 0 ||
				 (frame &
				  (FRAMEOPTION_START_UNBOUNDED_PRECEDING | FRAMEOPTION_END_UNBOUNDED_FOLLOWING |
				   FRAMEOPTION_EXCLUDE_GROUP | FRAMEOPTION_EXCLUDE_TIES)) != 0 ||
				 (window->startOffset != NULL &&
				  !constant_integer(window->startOffset, &offsets[0])) ||
				 (window->endOffset != NULL && !constant_integer(window->endOffset, &offsets[1])) ||
				 offsets[0] < 0 || offsets[1] < 0)
			return false;
		else
		{
			offsets[0] *= (frame & FRAMEOPTION_START_OFFSET_PRECEDING) != 0 ? -1 : 1;
			offsets[1] *= (frame & FRAMEOPTION_END_OFFSET_PRECEDING) != 0 ? -1 : 1;
		}
		lowest = Min(lowest, Min(offsets[0], offsets[1]));
		highest = Max(highest, Max(offsets[0], offsets[1]));
	}
	if (lowest < -MAX_REACH || highest > MAX_REACH)
		return false;
	stage->reach = (int) (highest - lowest);
	return true;
}

/* Lays out the table of input rows; see BoundedWindowStage. */
static void
create_table(Planner *planner, BoundedWindowStage *stage, const WindowClause *window)
{
	TupleDesc desc = stage->rows->desc;
	List *columns = list_truncate(query_outputs(stage->query), desc->natts);
	Locator locator = locator_create(desc, stage->partition, true);
	List *order = NIL;
	ListCell *cell;

	foreach(cell, window->orderClause)
	{
		SortGroupClause *clause = lfirst(cell);
		int column = sorted_column(stage->query, clause);
		Form_pg_attribute attr = TupleDescAttr(desc, column - 1);
		IndexKey *key;

		stage->order = lappend_int(stage->order, column);
		if (attr->attlen == -1)
		{
			stage->copied = lappend_int(stage->copied, column);
			column = list_length(columns = lappend(columns, list_nth(columns, column - 1)));
		}
		key = index_key(INDEX_KEY_VALUE, list_make1_int(column));
		key->descending =
			clause->sortop != lookup_type_cache(attr->atttypid, TYPECACHE_LT_OPR)->lt_opr;
		key->nulls_first = clause->nulls_first;
		order = lappend(order, key);
	}

	if (locator.index == NULL)
		locator.index = palloc0(sizeof(IndexSpec));
	if (stage->copied != NIL)
	{
		columns = lappend(columns, makeBoolConst(false, false));
		locator.index->keys = lappend(
			locator.index->keys, index_key(INDEX_KEY_VALUE, list_make1_int(list_length(columns))));
	}
	stage->unordered_keys = list_length(locator.index->keys);
	locator.index->keys = lappend(list_concat(locator.index->keys, order),
								  index_key(INDEX_KEY_IMAGE_HASH, first_columns(desc->natts)));

	stage->table = state_table_create(
		planner, stage->keeps_output_only ? "the first rows, in order" : "rows in order",
		desc_of_exprs(columns));
	stage->table->locator =
		(Locator){.columns = first_columns(list_length(columns)), .index = locator.index};
	stage->stage.tables = list_make1(stage->table);
}

/* The input column that a sort clause refers to. */
static int
sorted_column(const Query *query, SortGroupClause *clause)
{
	return castNode(Var, get_sortgroupclause_expr(clause, query->targetList))->varattno;
}

/* Finishes the block that evaluates the window on some of the rows. */
static void
bounded_window_finish(Planner *planner, Stage *stage)
{
	BoundedWindowStage *window = (BoundedWindowStage *) stage;

	window->block = block_finish_unweighted(planner, window->query);
}

/* Returns the block that evaluates the window on some of the rows. */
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
		const IndexKey *key = list_nth(stage->table->locator.index->keys,
									   stage->unordered_keys + foreach_current_index(cell));

		if (lfirst_int(cell) == time_column && key->descending && key->nulls_first)
			return true;
		if (!list_member_int(stage->partition, lfirst_int(cell)))
			break;
	}
	return false;
}

/* Traces a partition column, or any input column if no limit cuts rows off. */
static ColumnOrigin
bounded_window_trace_column(const Stage *stage, int column, const Bitmapset *filtered)
{
	const BoundedWindowStage *window = (const BoundedWindowStage *) stage;

	if (!list_member_int(window->partition, column) &&
		(column > stage->input_desc->natts || window->limit_column != 0))
		return (ColumnOrigin){.changes_under_key = true};
	return stage_trace_same_column(stage, column, filtered);
}

/* Returns the table of input rows, to which a fill only appends. */
static List *
bounded_window_unsearched_by_fill(const Stage *stage)
{
	return list_copy(stage->tables);
}

/* Appends to the signature the window's partition and order, and its limit or reach. */
static void
bounded_window_sign(const Stage *stage, StringInfo line)
{
	const BoundedWindowStage *window = (const BoundedWindowStage *) stage;

	signature_append_columns(line, "partition", window->partition);
	signature_append_columns(line, "order", window->order);
	if (window->limit_column != 0)
		appendStringInfo(line, " %s(" INT64_FORMAT ")", tie_names[window->ties], window->limit);
	else
		appendStringInfo(line, " reach(%d)", window->reach);
	if (window->keeps_output_only)
		appendStringInfoString(line, " output_only");
}
