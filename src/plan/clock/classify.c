/*
 * classify.c
 *	  Replaces the clock calls of a query that are not stamps by parameters.
 *
 * The planner and verify() both start from that form, so they agree on what each call means.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "plan/choices.h"
#include "plan/clock/internal.h"
#include "plan/prepare/prepare.h"
#include "plan/recursion/recursion.h"

static bool flatten_levels(Node *node, void *context);
static Node *replace_calls(Node *node, Verdicts *verdicts);
static void note_refreshed(ClockUses *uses, char *name);

/*
 * A query in which a clock_parameter() stands for each call that is not a stamp.  It is the
 * prepared query itself if that has only stamps.
 */
Query *
clock_classify(Query *prepared, ClockUses *uses)
{
	Verdicts verdicts = {.uses = uses};
	Query *query;

	*uses = (ClockUses){0};
	if (plan_follows_choice(CHOICE_STAMPED_CLOCK) || clock_calls_in((Node *) prepared) == NIL)
		return prepared;

	query = copyObject(prepared);
	recursions_tag_working_tables(query);
	flatten_levels((Node *) query, NULL);
	clock_pull_up(query, &verdicts.calls[CLOCK_REFRESHED]);
	clock_trace(query, &verdicts);
	query = (Query *) replace_calls((Node *) query, &verdicts);
	return uses->is_input || clock_calls_in((Node *) query) == NIL ? query : prepared;
}

/* A tree walker that lets no column of a query with a clock be named by way of a join or group. */
static bool
flatten_levels(Node *node, void *context)
{
	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, flatten_levels, context);
	if (!is_streaming(node) && (clock_calls_in(node) == NIL || reads_lookup(node)))
		return false;
	query_flatten_references((Query *) node);
	return query_tree_walker((Query *) node, flatten_levels, context, 0);
}

/* A mutator that spells the calls which are not stamps over a clock_parameter(). */
static Node *
replace_calls(Node *node, Verdicts *verdicts)
{
	bool is_followed = list_member_ptr(verdicts->calls[CLOCK_FOLLOWED], node);
	Node *copy;

	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, replace_calls, verdicts, 0);
	copy = expression_tree_mutator(node, replace_calls, verdicts);
	if (!is_followed && !list_member_ptr(verdicts->calls[CLOCK_REFRESHED], node))
		return copy;

	verdicts->uses->is_input = true;
	if (!is_followed)
		note_refreshed(verdicts->uses, clock_call_name(node));
	return clock_call_at(copy, clock_parameter(is_followed ? CLOCK_FOLLOWED : CLOCK_REFRESHED));
}

/* Adds a name to those of the refreshed calls, unless it is there. */
static void
note_refreshed(ClockUses *uses, char *name)
{
	ListCell *cell;

	foreach(cell, uses->refreshed)
	{
		if (strcmp(lfirst(cell), name) == 0)
			return;
	}
	uses->refreshed = lappend(uses->refreshed, name);
}
