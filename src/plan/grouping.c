/*
 * grouping.c
 *	  Compiles GROUP BY, grouping sets and aggregates.
 *
 * Each grouping set gets a stage that yields its keys and aggregates: one that
 * folds, if all aggregates allow, and otherwise one that recomputes.  Over rows that
 * are never retracted, more aggregates allow it.  HAVING and the select list become
 * a block on top.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_agg.h"
#include "parser/parsetree.h"
#include "utils/typcache.h"

#include "compat/compat.h"
#include "functions/own.h"
#include "plan/choices.h"
#include "plan/closing/closing.h"
#include "plan/equality.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "plan/prepare/appended.h"
#include "plan/prepare/prepare.h"
#include "plan/prepare/whole_rows.h"
#include "plan/rewrite/rewrite.h"
#include "plan/stages/recompute.h"
#include "plan/stages/stages.h"
#include "plan/tags.h"
#include "querytree/querytree.h"
#include "row/row_key.h"
#include "util/refusal.h"

typedef struct Grouping
{
	const Query *query;
	List *set;		 /* the sort references of this set's keys */
	List *keys;		 /* expressions */
	List *custom;	 /* the SortGroupClauses of keys that have a custom equality */
	List *absent;	 /* those of other sets, which are NULL in this one */
	List *calls;	 /* aggregates, and columns of which a group shows the greatest */
	bool only_folds; /* its aggregates are all folded, without DISTINCT */
	int depth;
} Grouping;

typedef struct Hoisting
{
	List *keys;
	Index varno; /* of the subquery to be */
	List *columns;
} Hoisting;

static void share_input(Planner *planner, Query *query);
static Node *hoist_volatile(Node *node, Hoisting *hoisting);
static List *compile_grouping_set(Planner *planner, Query *query, List *set);
static List *name_keys(const Query *query, List *keys);
static Node *refer_to_stage(Node *node, Grouping *grouping);
static Node *stage_column(Grouping *grouping, Node *expr);
static Node *null_absent_keys(Node *node, Grouping *grouping);
static bool can_be_key(const Grouping *grouping, const Var *column);
static Node *grouping_mask(const Grouping *grouping, const GroupingFunc *call);
static Query *compile_general_groups(Planner *planner, Query *query, const Grouping *grouping);
static bool folds_as_events(Planner *planner, List *blocks, List *calls);
static void group_recomputed(RecomputeStage *stage, const Grouping *grouping, List *columns);
static Expr *stored_argument(List **inputs, const Aggref *call, Expr *argument);
static Expr *guarded_argument(const Aggref *call, Expr *argument);
static Expr *input_column(List **inputs, Expr *expr);

/* The blocks of a grouped query.  The query is consumed. */
List *
compile_aggregate(Planner *planner, Query *query)
{
	List *blocks = NIL;
	List *all = NIL;
	ListCell *cell;

	store_input_of_latest(planner, query);
	foreach(cell, query->groupClause)
		all = lappend_int(all, (int) lfirst_node(SortGroupClause, cell)->tleSortGroupRef);
	if (query->groupingSets == NIL)
		return compile_grouping_set(planner, query, all);

	if (plan_contains_volatile((Node *) query) ||
		expression_returns_set(
			(Node *) get_sortgrouplist_exprs(query->groupClause, query->targetList)))
		share_input(planner, query);
	foreach(cell, expand_grouping_sets(query->groupingSets, query->groupDistinct, -1))
		blocks =
			list_concat(blocks, compile_grouping_set(planner, copyObject(query), lfirst(cell)));
	return blocks;
}

/* Moves FROM, WHERE, and what is volatile or a key that returns sets, into one shared subquery. */
static void
share_input(Planner *planner, Query *query)
{
	Hoisting hoisting = {.keys = get_sortgrouplist_exprs(query->groupClause, query->targetList),
						 .varno = list_length(query->rtable) + 1};
	RangeTblEntry *rte;

	query->targetList = (List *) hoist_volatile((Node *) query->targetList, &hoisting);
	query->havingQual = hoist_volatile(query->havingQual, &hoisting);
	query->jointree = makeFromExpr(list_make1(query->jointree), NULL);
	rte = wrap_item(query, (Node **) &linitial(query->jointree->fromlist), hoisting.columns);

	/* It is shared as a volatile CTE is, under a number beyond those that CTEs have. */
	query_set_shared_id(rte->subquery, (int64) PG_UINT32_MAX + 1 + list_length(planner->compiled));
}

/*
 * A mutator that replaces volatile or set-returning keys, and such aggregates' arguments, by
 * columns.
 */
static Node *
hoist_volatile(Node *node, Hoisting *hoisting)
{
	Aggref *call = (Aggref *) node;
	ListCell *cell;

	if (node == NULL || !(plan_contains_volatile(node) || expression_returns_set(node)))
		return node;
	if (list_member(hoisting->keys, node))
		return (Node *) column_like(hoisting->varno, position_in(&hoisting->columns, node), node);
	if (!IsA(node, Aggref))
		return expression_tree_mutator(node, hoist_volatile, hoisting);

	foreach(cell, call->args)
	{
		TargetEntry *entry = lfirst(cell);
		Expr *value = guarded_argument(call, entry->expr);

		entry->expr = (Expr *) column_like(hoisting->varno, position_in(&hoisting->columns, value),
										   (Node *) value);
	}
	if (call->aggfilter != NULL)
		call->aggfilter =
			(Expr *) column_like(hoisting->varno, position_in(&hoisting->columns, call->aggfilter),
								 (Node *) call->aggfilter);
	return node;
}

/* The blocks for one grouping set of a query, which is consumed. */
static List *
compile_grouping_set(Planner *planner, Query *query, List *set)
{
	Grouping grouping = {.query = query, .set = set};
	bool folds;
	bool spreads = false;
	List *outputs;
	Node *having;
	List *key_names;
	Query *result;
	ListCell *cell;

	foreach(cell, query->groupClause)
	{
		TargetEntry *entry = get_sortgroupclause_tle(lfirst(cell), query->targetList);

		if (list_member_int(set, (int) entry->ressortgroupref))
		{
			grouping.keys = list_append_unique(grouping.keys, entry->expr);
			if (has_custom_equality(lfirst(cell), query->targetList))
				grouping.custom = lappend(grouping.custom, lfirst(cell));
		}
		else
		{
			grouping.absent = lappend(grouping.absent, entry->expr);
			entry->expr = IsA(entry->expr, Const) ? null_like((Node *) entry->expr) : entry->expr;
		}
	}

	folds = grouping.only_folds = grouping.custom == NIL;
	foreach(cell, aggregates_in((Node *) list_make2(query->targetList, query->havingQual)))
		grouping.only_folds &= aggregate_can_fold(lfirst(cell)) && !is_distinct_call(lfirst(cell));

	/* The calls' columns follow the keys', and the first pass may find more keys. */
	(void) refer_to_stage((Node *) lappend(query_outputs(query), query->havingQual), &grouping);
	grouping.calls = appended_sort_calls(grouping.calls);
	outputs = (List *) refer_to_stage((Node *) query_outputs(query), &grouping);
	having = refer_to_stage(query->havingQual, &grouping);
	key_names = name_keys(query, grouping.keys);

	foreach(cell, grouping.calls)
		spreads |= needs_inner_grouping(lfirst(cell));
	foreach(cell, grouping.calls)
		folds &= !IsA(lfirst(cell), Aggref) || aggregate_can_fold(lfirst(cell)) ||
				 (!spreads &&
				  (percentile_call(lfirst(cell)) != NULL || pick_call(lfirst(cell)) != NULL ||
				   folds_by_arrival(planner, query, grouping.calls, lfirst(cell))));
	if (folds && spreads)
		query = spread_distinct_calls(planner, query, grouping.keys, grouping.calls);
	if (folds)
		result = fold_groups(planner, query, grouping.keys, grouping.calls, NULL);
	else
		result = compile_general_groups(planner, query, &grouping);
	result = close_windows(planner, result, key_names, &having);
	query_set_outputs(result, outputs);
	query_add_condition(result, having);
	return compile_select(planner, result);
}

/* A String for each of a query's keys, by which a user can know it. */
static List *
name_keys(const Query *query, List *keys)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, keys)
	{
		const Var *var = lfirst(cell);
		List *columns = IsA(var, Var) && var->varlevelsup == 0 && var->varattno > 0
							? rt_fetch(var->varno, query->rtable)->eref->colnames
							: NIL;

		names = lappend(names, columns != NIL && var->varattno <= list_length(columns)
								   ? list_nth(columns, var->varattno - 1)
								   : makeString(psprintf("key %d", list_length(names) + 1)));
	}
	return names;
}

/* A mutator that replaces keys and aggregates by columns of the stage's output. */
static Node *
refer_to_stage(Node *node, Grouping *grouping)
{
	if (node == NULL)
		return NULL;
	if (belongs_to_level(node, grouping->depth) ||
		(grouping->depth == 0 && !IsA(node, Const) &&
		 (list_member(grouping->keys, node) || list_member(grouping->absent, node))))
	{
		node = copyObject(node);
		IncrementVarSublevelsUp(node, -grouping->depth, grouping->depth);
		node = stage_column(grouping, node);
		IncrementVarSublevelsUp(node, grouping->depth, 0);
		return node;
	}
	if (IsA(node, Query))
	{
		grouping->depth++;
		node = (Node *) query_tree_mutator((Query *) node, refer_to_stage, grouping, 0);
		grouping->depth--;
		return node;
	}
	return expression_tree_mutator(node, refer_to_stage, grouping);
}

/* What stands for a key, aggregate or column above the stage.  A new one is added to the stage. */
static Node *
stage_column(Grouping *grouping, Node *expr)
{
	if (IsA(expr, GroupingFunc))
		return grouping_mask(grouping, (GroupingFunc *) expr);
	if (IsA(expr, Aggref))
		((Aggref *) expr)->aggdirectargs =
			(List *) null_absent_keys((Node *) ((Aggref *) expr)->aggdirectargs, grouping);
	if (!list_member(grouping->keys, expr) && list_member(grouping->absent, expr))
		return (Node *) null_like(expr);
	if (list_member(grouping->keys, expr) || (IsA(expr, Var) && can_be_key(grouping, (Var *) expr)))
		return (Node *) column_like(1, position_in(&grouping->keys, expr), expr);
	if (IsA(expr, Var) && !grouping->only_folds)
		expr = (Node *) aggregate_call(own_function_oid(OWN_SOME_VALUE), exprType(expr),
									   (Expr *) expr);
	return (Node *) column_like(
		1, list_length(grouping->keys) + position_in(&grouping->calls, expr), expr);
}

/* A mutator that makes NULL of the keys which this set lacks. */
static Node *
null_absent_keys(Node *node, Grouping *grouping)
{
	if (node == NULL || IsA(node, Const) || list_member(grouping->keys, node))
		return node;
	return list_member(grouping->absent, node)
			   ? (Node *) null_like(node)
			   : expression_tree_mutator(node, null_absent_keys, grouping);
}

/*
 * A column need not be grouped by if its table's primary key is.  If the stream
 * holds that table's present rows, the column can be a key too.  Otherwise a group
 * may have seen several values, and shows the greatest if it is folded, else any.
 */
static bool
can_be_key(const Grouping *grouping, const Var *column)
{
	RangeTblEntry *rte = rt_fetch(column->varno, grouping->query->rtable);

	if (rte->rtekind == RTE_RELATION && is_input(rte) && rte_source_mode(rte) == SOURCE_ALL)
		return grouping->only_folds ||
			   OidIsValid(lookup_type_cache(column->vartype, TYPECACHE_EQ_OPR)->eq_opr);
	if (grouping->only_folds &&
		!OidIsValid(lookup_type_cache(column->vartype, TYPECACHE_LT_OPR)->lt_opr))
		refuse_construct(psprintf("selecting ungrouped column \"%s\" of a lookup or an event",
								  get_rte_attribute_name(rte, column->varattno)),
						 "Join to its table when you select from the stream.");
	return false;
}

/* The value of GROUPING() in this set. */
static Node *
grouping_mask(const Grouping *grouping, const GroupingFunc *call)
{
	int32 mask = 0;
	ListCell *cell;

	foreach(cell, call->refs)
		mask = mask << 1 | !list_member_int(grouping->set, lfirst_int(cell));
	return (Node *) makeConst(INT4OID, -1, InvalidOid, sizeof(int32), Int32GetDatum(mask), false,
							  true);
}

/*
 * Adds a stage for any aggregates and equality, and returns its block.  It recomputes groups,
 * unless their rows turn out never to be retracted, and the aggregates can be folded over such.
 */
static Query *
compile_general_groups(Planner *planner, Query *query, const Grouping *grouping)
{
	List *inputs = list_copy(grouping->keys);
	List *calls = copyObject(grouping->calls);
	List *blocks;
	List *key_columns;
	RecomputeStage *stage;
	ListCell *cell;
	ListCell *argument;

	foreach(cell, calls)
	{
		Aggref *call = lfirst(cell);

		if (!IsA(call, Aggref))
			call = lfirst(cell) = aggregate_call(own_function_oid(OWN_SOME_VALUE),
												 exprType((Node *) call), (Expr *) call);
		foreach(argument, call->args)
		{
			TargetEntry *entry = lfirst(argument);

			entry->expr = stored_argument(&inputs, call, entry->expr);
		}
		foreach(argument, call->aggdirectargs)
		{
			if (contain_var_clause(lfirst(argument)))
				lfirst(argument) = input_column(&inputs, lfirst(argument));
			else if (checkExprHasSubLink(lfirst(argument)) ||
					 plan_contains_mutable(lfirst(argument)))
				refuse_construct("a direct argument of an aggregate that is not constant",
								 "Use a constant.");
		}
		if (call->aggfilter != NULL)
			call->aggfilter = input_column(&inputs, call->aggfilter);
	}

	/* The keys with a custom equality are yet to be found in the query's own select list. */
	query = copyObject(query);
	query_set_outputs(query, inputs);
	blocks = compile_select(planner, query);
	if (grouping->custom == NIL && folds_as_events(planner, blocks, calls))
	{
		/* A stage of their own cancels the negative weights that the terms of a join have. */
		query = block_over(collect_blocks(planner, blocks), list_length(inputs));
		key_columns = list_truncate(query_outputs(query), list_length(grouping->keys));
		return fold_groups(planner, query, key_columns, calls, NULL);
	}

	stage = recompute_begin(planner, inputs);
	key_columns = list_truncate(query_outputs(stage->query), list_length(grouping->keys));
	query_set_outputs(stage->query, list_concat_copy(key_columns, calls));
	stage->query->hasAggs = true;
	group_recomputed(stage, grouping, key_columns);
	return recompute_add(planner, stage, blocks, grouping->custom == NIL);
}

/* Whether no row of these blocks is ever retracted, and that lets all these calls be folded. */
static bool
folds_as_events(Planner *planner, List *blocks, List *calls)
{
	ListCell *cell;

	if (plan_follows_choice(CHOICE_GENERAL_AGGREGATES))
		return false;
	foreach(cell, blocks)
	{
		if (!block_is_append_only(planner, lfirst(cell)))
			return false;
	}
	foreach(cell, calls)
	{
		Aggref *call = lfirst(cell);

		if (needs_inner_grouping((Node *) call) ||
			!(aggregate_can_fold(call) || is_arrival_aggregate(call) ||
			  percentile_call(call) != NULL || pick_call(call) != NULL ||
			  transition_call(call) != NULL))
			return false;
	}
	return true;
}

/*
 * Groups a stage's query by the columns of the keys.  The stage finds rows by default
 * equality, so it recomputes together all groups that differ only in custom keys.
 */
static void
group_recomputed(RecomputeStage *stage, const Grouping *grouping, List *columns)
{
	List *keys = grouping->keys;
	List *located = first_columns(list_length(keys));
	ListCell *cell;

	foreach(cell, grouping->custom)
	{
		int column =
			position_in(&keys, get_sortgroupclause_expr(lfirst(cell), grouping->query->targetList));

		query_group_like(stage->query, list_nth(columns, column - 1), lfirst(cell));
		located = list_delete_int(located, column);
	}
	foreach(cell, located)
		query_group_by(stage->query, list_make1(list_nth(columns, lfirst_int(cell) - 1)));
	stage->input_key = stage->output_key = located;
}

/* An argument in terms of input columns.  An anonymous row is put together from its fields. */
static Expr *
stored_argument(List **inputs, const Aggref *call, Expr *argument)
{
	CaseWhen *nullable_row = nullable_row_parts(argument);
	ListCell *cell;

	if (IsA(argument, Const))
		return argument;
	if (nullable_row != NULL)
	{
		nullable_row->expr = input_column(inputs, nullable_row->expr);
		nullable_row->result = stored_argument(inputs, call, nullable_row->result);
		return argument;
	}
	if (!IsA(argument, RowExpr))
		return input_column(inputs, guarded_argument(call, argument));
	foreach(cell, ((RowExpr *) argument)->args)
		lfirst(cell) = stored_argument(inputs, call, lfirst(cell));
	return argument;
}

/* An argument, evaluated only for rows that pass the call's filter, if that can be asked twice. */
static Expr *
guarded_argument(const Aggref *call, Expr *argument)
{
	return plan_contains_volatile((Node *) call->aggfilter)
			   ? argument
			   : filtered_expr(argument, call->aggfilter);
}

/* The input column for an expression, which is added if need be. */
static Expr *
input_column(List **inputs, Expr *expr)
{
	return (Expr *) column_like(1, position_in(inputs, expr), (Node *) expr);
}
