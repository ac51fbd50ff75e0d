/*
 * choices.c
 *	  Makes the planner follow a stream's recorded choices.
 *
 * Which stages a plan has depends on the volatility of the query's functions.  ALTER
 * FUNCTION can change that label under a stream whose state was built for the old one, so
 * the planner asks here and never the catalog.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"

#include "plan/choices.h"

/* A volatility is recorded as this, its letter, a space and the function's qualified signature. */
#define VOLATILITY_PREFIX "volatility="

typedef struct RelabelSearch
{
	bool finds_stable; /* as well as volatile functions */
	bool is_relabelled;
	bool found;
} RelabelSearch;

/* The choices of the stream that is being compiled. */
static List *current_choices = NIL;

static bool contains_label(Node *node, bool finds_stable, bool by_catalog);
static bool search_calls(Node *node, RelabelSearch *search);
static bool search_function(Oid function, void *search);
static char volatility_in(const char *choice, const char *identity);

/* Sets the choices that the planner follows, and returns those to restore, also after an error. */
List *
plan_set_choices(List *choices)
{
	List *previous = current_choices;

	current_choices = choices;
	return previous;
}

/* Whether the stream that is being compiled has recorded the rule of this name. */
bool
plan_follows_choice(const char *name)
{
	ListCell *cell;

	foreach(cell, current_choices)
	{
		if (strcmp(lfirst(cell), name) == 0)
			return true;
	}
	return false;
}

/* The PROVOLATILE_* label that the stream being compiled takes a function to have. */
char
plan_volatility(Oid function)
{
	char recorded = '\0';

	if (current_choices != NIL && function >= FirstNormalObjectId)
		recorded = choices_volatility(current_choices, format_procedure_qualified(function));
	if (recorded != '\0')
		return recorded;
	return func_volatile(function);
}

/* contain_volatile_functions(), by the recorded labels. */
bool
plan_contains_volatile(Node *node)
{
	return contains_label(node, false, contain_volatile_functions(node));
}

/* contain_mutable_functions(), by the recorded labels. */
bool
plan_contains_mutable(Node *node)
{
	return contains_label(node, true, contain_mutable_functions(node));
}

/* The volatility recorded for the function with this qualified signature, or '\0'. */
char
choices_volatility(List *choices, const char *identity)
{
	ListCell *cell;

	foreach(cell, choices)
	{
		char volatility = volatility_in(lfirst(cell), identity);

		if (volatility != '\0')
			return volatility;
	}
	return '\0';
}

/* Records a function's volatility in a list of choices, or forgets it if that is '\0'. */
List *
choices_set_volatility(List *choices, const char *identity, char volatility)
{
	ListCell *cell;

	foreach(cell, choices)
	{
		if (volatility_in(lfirst(cell), identity) != '\0')
			choices = foreach_delete_current(choices, cell);
	}
	if (volatility == '\0')
		return choices;
	return lappend(choices, psprintf(VOLATILITY_PREFIX "%c %s", volatility, identity));
}

/*
 * Whether a tree has a volatile (or stable) call.  by_catalog is the answer unless a label has
 * changed.
 */
static bool
contains_label(Node *node, bool finds_stable, bool by_catalog)
{
	RelabelSearch search = {.finds_stable = finds_stable};

	if (current_choices != NIL)
		search_calls(node, &search);
	return search.is_relabelled ? search.found : by_catalog;
}

/* A tree walker that notes the label of every function in a RelabelSearch. */
static bool
search_calls(Node *node, RelabelSearch *search)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, search_calls, search, 0);
	search->found |= search->finds_stable && IsA(node, SQLValueFunction);
	check_functions_in_node(node, search_function, search);
	return expression_tree_walker(node, search_calls, search);
}

/* Notes the label of one function in a RelabelSearch. */
static bool
search_function(Oid function, void *search)
{
	RelabelSearch *state = search;
	char volatility = plan_volatility(function);

	state->is_relabelled |= volatility != func_volatile(function);
	state->found |= volatility == PROVOLATILE_VOLATILE ||
					(state->finds_stable && volatility == PROVOLATILE_STABLE);
	return false;
}

/* The volatility that one choice records for a function; '\0' if it is about something else. */
static char
volatility_in(const char *choice, const char *identity)
{
	size_t prefix = strlen(VOLATILITY_PREFIX);

	if (strlen(choice) < prefix + 2 || strncmp(choice, VOLATILITY_PREFIX, prefix) != 0 ||
		strcmp(choice + prefix + 2, identity) != 0)
		return '\0';
	return choice[prefix];
}
