/*
 * distinct_calls.c
 *	  Spells aggregates with DISTINCT as plain ones over an inner grouping.
 *
 * That serves a DISTINCT on several values, as in count(DISTINCT (a, b)).  One on a
 * single value needs no rewriting; see stages/distinct_sets.c.
 *
 * The aggregates' input becomes a union with a column for each argument.  One
 * branch has the rows themselves, for the calls without DISTINCT.  Each distinct
 * argument has a branch with one row for each group and value.  A branch is NULL
 * in the others' columns, which their aggregates skip.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"

#include "compat/compat.h"
#include "plan/choices.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "plan/rewrite/rewrite.h"
#include "plan/stages/stages.h"
#include "querytree/querytree.h"

/* A column of the union, after the keys. */
typedef struct Argument
{
	Expr *value;
	bool is_distinct;
	List *fields; /* if rows are counted, what tells them apart; "value" is then a marker */
} Argument;

static Argument call_argument(Expr *call);
static int add_argument(List **arguments, Argument argument);
static Query *branch(const Collection *rows, int nkeys, List *arguments, const Argument *distinct,
					 List *inputs);

/* Whether DISTINCT makes a difference to a call. */
bool
is_distinct_call(const Node *call)
{
	return IsA(call, Aggref) && ((const Aggref *) call)->aggdistinct != NIL &&
		   !aggregate_is_extreme((const Aggref *) call);
}

/* Whether a call has a DISTINCT that takes spread_distinct_calls(). */
bool
needs_inner_grouping(const Node *call)
{
	return is_distinct_call(call) &&
		   (IsA(linitial_node(TargetEntry, ((const Aggref *) call)->args)->expr, RowExpr) ||
			plan_follows_choice(CHOICE_GENERAL_AGGREGATES));
}

/*
 * Returns a query over a union with a branch for each distinct argument.  That reads the FROM
 * and WHERE clauses of this query, which is consumed.  The keys and calls are changed to refer
 * to it.
 */
Query *
spread_distinct_calls(Planner *planner, Query *query, List *keys, List *calls)
{
	int nkeys = list_length(keys);
	List *inputs = list_copy(keys);
	List *arguments = NIL;
	Query *result = NULL;
	bool has_plain = false;
	Collection *rows;
	ListCell *cell;

	foreach(cell, calls)
	{
		Argument argument = call_argument(lfirst(cell));
		Expr *column = (Expr *) column_like(1, nkeys + add_argument(&arguments, argument),
											(Node *) argument.value);
		Aggref *call = lfirst(cell);

		has_plain |= !argument.is_distinct;
		lfirst(cell) = IsA(call, Aggref)
						   ? (Expr *) aggregate_call(call->aggstar ? F_COUNT_ANY : call->aggfnoid,
													 call->aggtype, column)
						   : column;
		if (IsA(call, Aggref))
			lfirst_node(Aggref, cell)->aggcollid = call->aggcollid;
	}
	foreach(cell, keys)
		lfirst(cell) = column_like(1, foreach_current_index(cell) + 1, lfirst(cell));

	foreach(cell, arguments)
		inputs = lappend(inputs, ((Argument *) lfirst(cell))->value);
	foreach(cell, arguments)
		inputs = list_concat_unique(inputs, ((Argument *) lfirst(cell))->fields);
	query_set_outputs(query, inputs);
	rows = collect_blocks(planner, compile_select(planner, query));

	if (has_plain)
		result = branch(rows, nkeys, arguments, NULL, inputs);
	foreach(cell, arguments)
	{
		Query *values;

		if (!((Argument *) lfirst(cell))->is_distinct)
			continue;
		values = branch(rows, nkeys, arguments, lfirst(cell), inputs);

		/* The first branch sees to it that each group has a row. */
		if (result != NULL)
			query_add_condition(values,
								(Node *) null_test(list_nth(query_outputs(values),
															nkeys + foreach_current_index(cell)),
												   IS_NOT_NULL));
		result = result == NULL ? values : query_union_all(result, values);
	}
	return query_select_from(result);
}

/* What a call takes.  An anonymous row cannot be stored, so its fields stand in for it. */
static Argument
call_argument(Expr *call)
{
	Argument argument = {.value = call, .is_distinct = is_distinct_call((Node *) call)};
	Aggref *aggregate = (Aggref *) call;
	ListCell *cell;

	if (!IsA(call, Aggref))
		return argument;
	argument.value = aggregate->aggstar ? NULL : linitial_node(TargetEntry, aggregate->args)->expr;
	if (argument.is_distinct && IsA(argument.value, RowExpr))
	{
		foreach(cell, ((RowExpr *) argument.value)->args)
			argument.fields =
				lappend(argument.fields, filtered_expr(lfirst(cell), aggregate->aggfilter));
		argument.value = NULL;
	}
	argument.value =
		filtered_expr(argument.value != NULL ? argument.value : (Expr *) makeBoolConst(true, false),
					  aggregate->aggfilter);
	return argument;
}

/* The position, from 1, of an argument, which is added if need be. */
static int
add_argument(List **arguments, Argument argument)
{
	ListCell *cell;

	foreach(cell, *arguments)
	{
		const Argument *other = lfirst(cell);

		if (other->is_distinct == argument.is_distinct && equal(other->value, argument.value) &&
			equal(other->fields, argument.fields))
			return foreach_current_index(cell) + 1;
	}
	*arguments = lappend(*arguments, memcpy(palloc(sizeof(Argument)), &argument, sizeof(Argument)));
	return list_length(*arguments);
}

/* The branch for one distinct argument, or if that is NULL, for the plain ones. */
static Query *
branch(const Collection *rows, int nkeys, List *arguments, const Argument *distinct, List *inputs)
{
	Query *query = block_over(rows, list_length(inputs));
	List *columns = query_outputs(query);
	List *outputs = list_truncate(list_copy(columns), nkeys);
	List *grouped = list_copy(outputs);
	ListCell *cell;

	foreach(cell, arguments)
	{
		const Argument *argument = lfirst(cell);
		Node *column = list_nth(columns, nkeys + foreach_current_index(cell));
		bool is_own = distinct != NULL ? argument == distinct : !argument->is_distinct;

		outputs = lappend(outputs, is_own ? (Expr *) column : null_like(column));
		if (is_own)
			grouped = lappend(grouped, column);
	}
	query_set_outputs(query, outputs);
	if (distinct == NULL)
		return query;

	foreach(cell, distinct->fields)
		grouped = lappend(grouped, list_nth(columns, position_in(&inputs, lfirst(cell)) - 1));
	query_group_by(query, grouped);
	return query;
}
