/*
 * time_origin.c
 *	  Finds the columns of a block's inputs that bound a time in its output.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "compat/compat.h"
#include "functions/own.h"
#include "functions/period.h"
#include "plan/bounds.h"
#include "plan/expiry.h"
#include "plan/plan.h"
#include "plan/rewrite/rewrite.h"
#include "querytree/querytree.h"

/* The columns of tumble() and hop() */
#define WINDOW_START_COLUMN 1
#define WINDOW_END_COLUMN 2

static void follow_bounds(const SelectBlock *block, TimeColumn *origins);
static TimeColumn *origin_of(const SelectBlock *block, TimeColumn *origins, const Var *var,
							 int *column);
static List *probe_keys(const SelectBlock *block, List *times);
static bool is_equality(Node *condition);
static Var *bounding_column(Query *query, Node *time, int64 *slack);
static Var *windowed_column(Query *query, const Var *bound, int64 *slack);

/* For each input, the column by which its rows expire if the block's do by this one. */
TimeColumn *
time_origins(const SelectBlock *block, TimeColumn output)
{
	TimeColumn *origins = palloc0(list_length(block->inputs) * sizeof(TimeColumn));
	List *times;
	List *keys;
	ListCell *time;
	ListCell *cell;

	if (output.column == 0)
		return origins;
	times =
		time_equivalents(block->query, list_nth(query_outputs(block->query), output.column - 1));
	keys = probe_keys(block, times);

	foreach(time, list_concat_copy(times, keys))
	{
		int64 slack = output.slack;
		Var *var = bounding_column(block->query, lfirst(time), &slack);

		if (var == NULL)
			continue;
		foreach(cell, block->inputs)
		{
			const BlockInput *input = lfirst(cell);
			TimeColumn *origin = &origins[foreach_current_index(cell)];

			/* Without its row in a probe, a time from there would be NULL, and never expire. */
			if (input->varno == (Index) var->varno && origin->column == 0 &&
				(!input->collection->is_probe || list_member_ptr(keys, var)))
				*origin = (TimeColumn){
					.column = bms_member_index(input->collection->attnums, var->varattno) + 1,
					.slack = slack};
		}
	}
	follow_bounds(block, origins);
	return origins;
}

/* The most microseconds in a period.  A change of a time zone's offset can add up to a day. */
double
period_at_most(Period period)
{
	double length = (double) period.length;

	if (period.unit == PERIOD_MICROSECONDS)
		return length;
	return ((period.unit == PERIOD_MONTHS ? length * MOST_DAYS_PER_MONTH : length) + 1) *
		   USECS_PER_DAY;
}

/* An expression, and all that the WHERE clause makes equal to it. */
List *
time_equivalents(Query *query, Node *time)
{
	List *times = list_make1(time);

	for (int i = 0; i < list_length(times); i++)
	{
		ListCell *cell;

		foreach(cell, conjuncts(query->jointree->quals))
		{
			if (is_equality(lfirst(cell)) &&
				list_member(lfirst_node(OpExpr, cell)->args, list_nth(times, i)))
				times = list_concat_unique(times, lfirst_node(OpExpr, cell)->args);
		}
	}
	return times;
}

/* Gives an origin to each input with a column that bounds the origin of another from above. */
static void
follow_bounds(const SelectBlock *block, TimeColumn *origins)
{
	List *bounds = column_bounds(block->query);
	bool has_spread = true;
	ListCell *cell;

	while (has_spread)
	{
		has_spread = false;
		foreach(cell, bounds)
		{
			const ColumnBound *bound = lfirst(cell);
			int low_column;
			int high_column;
			const TimeColumn *low = origin_of(block, origins, bound->low, &low_column);
			TimeColumn *high = origin_of(block, origins, bound->high, &high_column);

			if (low == NULL || high == NULL || low->column != low_column || high->column != 0 ||
				(double) (low->slack + bound->offset) > MAX_SLACK)
				continue;
			*high =
				(TimeColumn){.column = high_column, .slack = Max(low->slack + bound->offset, 0)};
			has_spread = true;
		}
	}
}

/*
 * The origin of the input that a Var belongs to, and in *column, the Var's position there.  NULL
 * for a probe, or for a FROM item that is no input.
 */
static TimeColumn *
origin_of(const SelectBlock *block, TimeColumn *origins, const Var *var, int *column)
{
	ListCell *cell;

	*column = 0;
	foreach(cell, block->inputs)
	{
		const BlockInput *input = lfirst(cell);

		if (input->varno != (Index) var->varno || input->collection->is_probe)
			continue;
		*column = bms_member_index(input->collection->attnums, var->varattno) + 1;
		return &origins[foreach_current_index(cell)];
	}
	return NULL;
}

/*
 * The key columns of probes that are matched with one of these times.  A source's
 * expired rows are still evaluated, and could raise errors on finding no match, so
 * a block that reads one keeps its probes.
 */
static List *
probe_keys(const SelectBlock *block, List *times)
{
	List *keys = NIL;
	ListCell *item;
	ListCell *cell;

	foreach(cell, block->inputs)
	{
		const Collection *input = ((BlockInput *) lfirst(cell))->collection;

		if (input->source != NULL)
			return NIL;
	}
	foreach(item, block->query->jointree->fromlist)
	{
		if (!is_probe(block->query, lfirst(item)))
			continue;
		foreach(cell, conjuncts(lfirst_node(JoinExpr, item)->quals))
		{
			/* The other alternative of an OR matches NULLs. */
			Node *match = is_orclause(lfirst(cell)) ? linitial(lfirst_node(BoolExpr, cell)->args)
													: lfirst(cell);

			if (is_equality(match) && list_member(times, get_rightop(match)))
				keys = lappend(keys, get_leftop(match));
		}
	}
	return keys;
}

/* Whether a condition is the usual equality of two values of one type. */
static bool
is_equality(Node *condition)
{
	return IsA(condition, OpExpr) && get_rightop(condition) != NULL &&
		   ((OpExpr *) condition)->opno ==
			   lookup_type_cache(exprType(get_leftop(condition)), TYPECACHE_EQ_OPR)->eq_opr;
}

/* The column that a time cannot exceed by more than is added to *slack, or NULL. */
static Var *
bounding_column(Query *query, Node *time, int64 *slack)
{
	FuncExpr *call = (FuncExpr *) time;

	check_stack_depth();
	if (IsA(time, Var) && rt_fetch(((Var *) time)->varno, query->rtable)->rtekind == RTE_FUNCTION)
		return windowed_column(query, (Var *) time, slack);
	if (IsA(time, Var))
		return (Var *) time;
	if (!IsA(time, FuncExpr))
		return NULL;

	/* A midnight that comes twice is read as the later one. */
	if (call->funcid == F_DATE_TRUNC_TEXT_TIMESTAMPTZ ||
		call->funcid == F_DATE_TRUNC_TEXT_TIMESTAMPTZ_TEXT)
		*slack += USECS_PER_HOUR;
	else if (call->funcid != F_DATE_TRUNC_TEXT_TIMESTAMP &&
			 call->funcid != F_DATE_BIN_INTERVAL_TIMESTAMP_TIMESTAMP &&
			 call->funcid != F_DATE_BIN_INTERVAL_TIMESTAMPTZ_TIMESTAMPTZ)
		return NULL;
	return bounding_column(query, lsecond(call->args), slack);
}

/*
 * The column that bounds window_start or window_end of tumble() or hop(), adding to *slack; or
 * NULL.
 */
static Var *
windowed_column(Query *query, const Var *bound, int64 *slack)
{
	RangeTblEntry *rte = rt_fetch(bound->varno, query->rtable);
	FuncExpr *call = (FuncExpr *) linitial_node(RangeTblFunction, rte->functions)->funcexpr;
	double longest = 0;
	ListCell *cell;

	if (!IsA(call, FuncExpr) || bound->varattno > WINDOW_END_COLUMN ||
		(call->funcid != own_function_oid(OWN_TUMBLE) && call->funcid != own_function_oid(OWN_HOP)))
		return NULL;
	if (bound->varattno == WINDOW_START_COLUMN)
		return bounding_column(query, linitial(call->args), slack);

	/* A window lasts for its size, or until the next one starts. */
	for_each_from(cell, call->args, 1)
	{
		const Const *length = (Const *) eval_const_expressions(NULL, lfirst(cell));
		Period period;

		if (!IsA(length, Const) || length->constisnull)
			return NULL;
		period = period_from_interval(DatumGetIntervalP(length->constvalue), "a window's size");
		longest = Max(longest, period_at_most(period));
	}
	if (longest + (double) *slack > MAX_SLACK)
		return NULL;
	*slack += (int64) longest;
	return bounding_column(query, linitial(call->args), slack);
}
