/*
 * event_window.c
 *	  Replaces calls of session(), dedup(), changelog(), lag() and lags() by stages.
 *
 * A definition has each of them as a window function, whose PARTITION BY is the key.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"

#include "compat/compat.h"
#include "functions/own.h"
#include "plan/closing/closing.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "plan/stages/event_window.h"
#include "plan/stages/events.h"
#include "plan/stages/stages.h"
#include "querytree/querytree.h"
#include "util/refusal.h"

typedef void (*BuildFunction)(EventWindowBuilder *builder);

static const struct
{
	OwnFunction function;
	BuildFunction build;
} build_functions[] = {
	{.function = OWN_SESSION_START, .build = session_stage_build},
	{.function = OWN_SESSION_END, .build = session_stage_build},
	{.function = OWN_DEDUP, .build = dedup_stage_build},
	{.function = OWN_CHANGELOG, .build = changelog_stage_build},
	{.function = OWN_LAG, .build = lag_stage_build},
	{.function = OWN_LAGS, .build = lag_stage_build},
	{.function = OWN_WATERMARK, .build = fixed_window_stage_build},
	{.function = OWN_CLOSED_SESSION_START, .build = closed_session_stage_build},
	{.function = OWN_CLOSED_SESSION_END, .build = closed_session_stage_build},
};

static void refuse_named_arguments(const WindowFunc *call);
static bool collect_calls(Node *node, List **calls);
static BuildFunction build_function(const WindowFunc *call);
static bool share_stage(const WindowFunc *a, const WindowFunc *b);
static Node *replace_results(Node *node, EventWindowBuilder *builder);

/* Replaces some of a query's streaming window functions by a stage; false if it has none. */
bool
rewrite_event_window(Planner *planner, Query *query)
{
	EventWindowBuilder builder = {.planner = planner, .query = query};
	List *calls = NIL;
	WindowFunc *first = NULL;
	ListCell *cell;

	collect_calls((Node *) query_outputs(query), &calls);
	foreach(cell, calls)
	{
		if (first == NULL && build_function(lfirst(cell)) != NULL)
			first = lfirst(cell);
		if (first != NULL && share_stage(first, lfirst(cell)))
			builder.calls = list_append_unique(builder.calls, lfirst(cell));
	}
	if (first == NULL)
		return false;
	foreach(cell, builder.calls)
		refuse_named_arguments(lfirst(cell));

	foreach(cell, query->windowClause)
	{
		WindowClause *window = lfirst(cell);

		if (window->winref != first->winref)
			continue;
		builder.inputs = get_sortgrouplist_exprs(window->partitionClause, query->targetList);
		builder.order = get_sortgrouplist_exprs(window->orderClause, query->targetList);
	}
	builder.nkeys = list_length(builder.inputs);
	if (is_grouped(query) || builder.order == NIL || exprType(llast(builder.order)) != INT8OID)
		event_window_refuse_call(first);

	build_function(first)(&builder);
	return true;
}

/* Adds an input column, and returns its number. */
int
event_window_add_input(EventWindowBuilder *builder, void *expr)
{
	builder->inputs = lappend(builder->inputs, expr);
	return list_length(builder->inputs);
}

/* Adds the column that gets a call's result, and returns its number. */
int
event_window_add_result(EventWindowBuilder *builder, WindowFunc *call)
{
	return event_window_read_column(builder, call,
									event_window_add_input(builder, null_like((Node *) call)));
}

/* Has the query take an expression from a column of the stage, whose number is returned. */
int
event_window_read_column(EventWindowBuilder *builder, void *expr, int column)
{
	builder->replaced = lappend(builder->replaced, expr);
	builder->replacements = lappend(
		builder->replacements, column_like(list_length(builder->query->rtable) + 1, column, expr));
	return column;
}

/* Moves the query's FROM and WHERE clauses under the stage, and returns their blocks. */
List *
event_window_take_input(EventWindowBuilder *builder, EventStage *stage)
{
	Query *query = builder->query;
	List *others = NIL;

	query->targetList = (List *) replace_results((Node *) query->targetList, builder);
	collect_calls((Node *) query_outputs(query), &others);
	if (others == NIL)
		query_set_outputs(query, query_outputs(query));

	stage->nkeys = builder->nkeys;
	builder->entry = wrap_from_clause(query, builder->inputs);
	return compile_query(builder->planner, builder->entry->subquery);
}

/*
 * Like event_window_take_input(), for a stage that takes events in order of arrival.  The blocks
 * are retractable.
 */
List *
event_window_take_events(EventWindowBuilder *builder, EventStage *stage, const char *name)
{
	Expr *number = llast(builder->order);

	stage->order = list_make1_int(event_window_add_input(builder, number));
	if (!IsA(number, Const))
		event_window_read_column(builder, number, linitial_int(stage->order));
	return event_stage_begin(builder->planner, stage, event_window_take_input(builder, stage),
							 name);
}

/* Adds the stage to the plan, has the query read it, and returns its output. */
Collection *
event_window_add_stage(EventWindowBuilder *builder, EventStage *stage, StageKind kind, List *blocks)
{
	Collection *output =
		collection_create(builder->planner, desc_of_exprs(query_outputs(linitial(blocks))));

	output->append_only = true;
	stage_add(builder->planner, &stage->stage, kind, blocks, output);
	builder->entry->subquery = block_over(output, output->desc->natts);
	return output;
}

/* Refuses a call that no streaming function is lowered to. */
void
event_window_refuse_call(const WindowFunc *call)
{
	refuse_construct(psprintf("this use of streamext.%s()", get_func_name(call->winfnoid)),
					 "Call the streaming function without its schema.");
}

/* Refuses a call that has a named argument, since the stages read arguments by position. */
static void
refuse_named_arguments(const WindowFunc *call)
{
	ListCell *cell;

	foreach(cell, call->args)
	{
		if (IsA(lfirst(cell), NamedArgExpr))
			event_window_refuse_call(call);
	}
}

/* Collects the window functions in an expression. */
static bool
collect_calls(Node *node, List **calls)
{
	if (node == NULL)
		return false;
	if (IsA(node, WindowFunc))
		*calls = lappend(*calls, node);
	return expression_tree_walker(node, collect_calls, calls);
}

/* The function that builds the stage for a call; NULL for an ordinary window function. */
static BuildFunction
build_function(const WindowFunc *call)
{
	for (size_t i = 0; i < lengthof(build_functions); i++)
	{
		if (is_own_function(call->winfnoid, build_functions[i].function))
			return build_functions[i].build;
	}
	return NULL;
}

/* Whether one stage can compute both calls.  Only a lag stage takes several sets of arguments. */
static bool
share_stage(const WindowFunc *a, const WindowFunc *b)
{
	return a->winref == b->winref && build_function(a) == build_function(b) &&
		   (build_function(a) == lag_stage_build || equal(a->args, b->args));
}

/* A mutator that replaces the expressions which the stage provides by its columns. */
static Node *
replace_results(Node *node, EventWindowBuilder *builder)
{
	ListCell *replaced;
	ListCell *replacement;

	if (node == NULL)
		return NULL;
	forboth(replaced, builder->replaced, replacement, builder->replacements)
	{
		if (equal(node, lfirst(replaced)))
			return copyObject(lfirst(replacement));
	}
	return expression_tree_mutator(node, replace_results, builder);
}
