/*
 * fallback.c
 *	  Prepares a query in the most incremental form that the planner accepts.
 *
 * Some constructs are refused only deep in the planner, which alone knows that it needs them.  If
 * one comes from a function's body, the function is called again at each refresh instead.  If it
 * is the query's own and the statement gives refresh_interval, the whole query is polled.  A query
 * that has neither way out is not planned here.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "functions/own.h"
#include "plan/choices.h"
#include "plan/event_sources.h"
#include "plan/plan.h"
#include "plan/prepare/prepare.h"
#include "plan/refresh.h"
#include "plan/tags.h"
#include "util/refusal.h"
#include "util/subtransaction.h"

static CheckedQuery prepare_with(ParseState *pstate, Query *rewritten, RefreshRules *rules,
								 bool expands_tables);
static bool calls_streaming_function(Node *node, void *context);
static bool is_streaming_function(Oid function, void *context);
static bool planner_refuses(Query *prepared);
static void try_compiling(void *prepared);

/* Prepares a copy of a definition whose views are expanded, or refuses it. */
Query *
plan_prepare(Query *rewritten, RefreshRules *rules)
{
	return plan_check(NULL, rewritten, rules).prepared;
}

/* Prepares a new stream's query, with errors that point into its text, which pstate may have. */
CheckedQuery
plan_check(ParseState *pstate, Query *rewritten, RefreshRules *rules)
{
	/* WITH NO DATA would hide the present rows of a function's tables from it. */
	CheckedQuery checked = prepare_with(pstate, rewritten, rules, rules->with_data);

	if (rules->bodies != NIL && planner_refuses(checked.prepared))
		checked = prepare_with(pstate, rewritten, rules, false);
	if (rules->option != REFRESH_OPTION_ABSENT && can_poll_whole(checked.prepared) &&
		planner_refuses(checked.prepared))
		poll_whole_query(checked.prepared);

	if (!rules->with_data && polled_entries(checked.prepared) != NIL)
		refuse_construct(
			psprintf("WITH NO DATA together with %s",
					 rte_polled_part(linitial(polled_entries(checked.prepared)))),
			"That is evaluated whole, with its present rows.  Leave out WITH NO DATA.");
	if (streaming_entries(checked.prepared) == NIL && polled_entries(checked.prepared) == NIL &&
		!contains_refreshed_call((Node *) checked.prepared))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
			errmsg("a stream needs at least one STREAMING source"),
			errhint("Write STREAMING before each table whose changes the stream should follow."));
	query_set_expanded_functions(checked.prepared, rules->expanded);
	return checked;
}

/* Whether a prepared query means the same when PostgreSQL runs it over the present rows. */
bool
can_poll_whole(Query *prepared)
{
	ListCell *cell;

	if (plan_follows_choice(CHOICE_LOOKUP_FUNCTIONS))
		return false;
	foreach(cell, streaming_entries(prepared))
	{
		if (rte_source_mode(lfirst(cell)) != SOURCE_ALL)
			return false;
	}
	return !calls_streaming_function((Node *) prepared, NULL);
}

/* Prepares a copy of a definition, and polls the parts that are known to need it. */
static CheckedQuery
prepare_with(ParseState *pstate, Query *rewritten, RefreshRules *rules, bool expands_tables)
{
	CheckedQuery checked;

	rules->expands_tables = expands_tables;
	rules->bodies = rules->expanded = NIL;
	checked = prepare_definition(pstate, rewritten, rules);
	if (!plan_follows_choice(CHOICE_LOOKUP_FUNCTIONS))
		poll_where_needed(checked.prepared, rules);
	return checked;
}

/* A tree walker that finds a call of one of the extension's functions. */
static bool
calls_streaming_function(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, calls_streaming_function, context, 0);
	return check_functions_in_node(node, is_streaming_function, context) ||
		   expression_tree_walker(node, calls_streaming_function, context);
}

/* The check_function_callback of calls_streaming_function().  A mark does nothing. */
static bool
is_streaming_function(Oid function, void *context)
{
	return is_extension_function(function) && !is_own_function(function, OWN_STREAMING);
}

/* Whether planning a prepared query raises a refusal that polling would avoid. */
static bool
planner_refuses(Query *prepared)
{
	ErrorData *error = subtransaction_try(try_compiling, prepared);

	return error != NULL && error->sqlerrcode == ERRCODE_FEATURE_NOT_SUPPORTED;
}

/* The SubtransactionAction that plans a copy of a prepared query. */
static void
try_compiling(void *prepared)
{
	(void) plan_compile(copyObject((Query *) prepared), NIL, false);
}
