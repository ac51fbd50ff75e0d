/*
 * sql_clock.c
 *	  Finds the SQL functions that may read the clock.
 *
 * A body that is stored as text is only split into tokens.  Analyzing it could fail, and most
 * functions that a query calls directly need no analysis.  A false match costs an expansion.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/syscache.h"

#include "functions/own.h"
#include "plan/choices.h"
#include "plan/clock.h"
#include "plan/prepare/sql_body.h"
#include "syntax/intercept/token.h"

static const char *const clock_functions[] = {
	"age", "now", "now64", "statement_timestamp", "transaction_timestamp",
};

static const char *const clock_keywords[] = {
	"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp", NULL,
};

static bool function_mentions_clock(Oid function, void *visited);
static bool tree_mentions_clock(Node *node, List **visited);
static bool text_mentions_clock(const char *text, List **visited);
static bool name_mentions_clock(const char *name, List **visited);

/* Whether a user's function is in SQL and names the clock, or another such function. */
bool
sql_function_mentions_clock(Oid function)
{
	List *visited = NIL;

	return function_mentions_clock(function, &visited);
}

/* Whether a function is the clock, or leads to it.  A check_function_callback. */
static bool
function_mentions_clock(Oid function, void *visited)
{
	List **seen = visited;
	HeapTuple tuple;
	Form_pg_proc form;
	Datum body;
	bool isnull;

	check_stack_depth();
	if (list_member_oid(*seen, function) || plan_volatility(function) == PROVOLATILE_IMMUTABLE)
		return false;
	*seen = lappend_oid(*seen, function);
	tuple = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(function));
	form = (Form_pg_proc) GETSTRUCT(tuple);
	if (function < FirstNormalObjectId || is_extension_function(function))
	{
		for (size_t i = 0; i < lengthof(clock_functions); i++)
		{
			if (strcmp(NameStr(form->proname), clock_functions[i]) == 0)
				return true;
		}
		return false;
	}
	if (form->prolang != SQLlanguageId)
		return false;

	body = SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosqlbody, &isnull);
	if (!isnull)
		return tree_mentions_clock(stringToNode(TextDatumGetCString(body)), seen);
	body = SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosrc, &isnull);
	return text_mentions_clock(TextDatumGetCString(body), seen);
}

/* A tree walker that finds the clock in a body that is stored as a tree. */
static bool
tree_mentions_clock(Node *node, List **visited)
{
	if (node == NULL)
		return false;
	if (is_clock_call(node))
		return true;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, tree_mentions_clock, visited, 0);
	return check_functions_in_node(node, function_mentions_clock, visited) ||
		   expression_tree_walker(node, tree_mentions_clock, visited);
}

/* Whether a body that is stored as text has a keyword or a call that leads to the clock. */
static bool
text_mentions_clock(const char *text, List **visited)
{
	for (Token token = token_at(text); token.kind != TOKEN_END; token = token_after(token))
	{
		int length = (int) (token.end - token.start);
		char *name;

		if (token_is_any(token, clock_keywords))
			return true;
		if (!token_is(token_after(token), "("))
			continue;
		if (token.kind == TOKEN_WORD)
			name = downcase_truncate_identifier(token.start, length, false);
		else if (token.kind == TOKEN_QUOTED_NAME)
			name = pnstrdup(token.start + 1, Min(length - 2, NAMEDATALEN - 1));
		else
			continue;
		if (name_mentions_clock(name, visited))
			return true;
	}
	return false;
}

/* Whether any function of this name, in any schema, leads to the clock. */
static bool
name_mentions_clock(const char *name, List **visited)
{
	CatCList *candidates = SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum(name));
	bool found = false;

	for (int i = 0; i < candidates->n_members && !found; i++)
		found = function_mentions_clock(
			((Form_pg_proc) GETSTRUCT(&candidates->members[i]->tuple))->oid, visited);
	ReleaseSysCacheList(candidates);
	return found;
}
