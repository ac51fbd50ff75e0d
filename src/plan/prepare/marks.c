/*
 * marks.c
 *	  Turns the calls of streamext.streaming() in a definition into the modes of its tables.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"

#include "catalog/inputs.h"
#include "compat/compat.h"
#include "functions/mark.h"
#include "functions/own.h"
#include "plan/event_sources.h"
#include "plan/plan.h"
#include "plan/prepare/prepare.h"
#include "plan/tags.h"
#include "querytree/querytree.h"
#include "util/refusal.h"

/* The tables whose rows windows are made of */
typedef struct WindowSearch
{
	Query *query;
	List *entries;
} WindowSearch;

typedef struct MarkCheck
{
	ParseState *pstate;
	Query *query; /* the level that is being walked */
} MarkCheck;

static const char *const mode_names[] = {
	[SOURCE_ALL] = MODE_ALL,	 [SOURCE_INSERTS] = "insert",	[SOURCE_UPDATES] = "update",
	[SOURCE_DELETES] = "delete", [SOURCE_LEDGER] = MODE_LEDGER,
};

static bool check_input_marks(Node *node, MarkCheck *check);
static const char *mode_of_input(ParseState *pstate, int location, Oid relid, const char *mode);
static const char *mode_of_call(Node *node);
static Node *function_of_item(Query *query, Node *item);
static bool has_mark(Node *node, void *context);
static bool find_windows(Node *node, WindowSearch *search);

/* Replaces each join of a table with a mark by the table, and gives its entry the mark's word. */
Node *
resolve_marks(Query *query, Node *item)
{
	ListCell *cell;

	if (IsA(item, FromExpr))
	{
		foreach(cell, ((FromExpr *) item)->fromlist)
			lfirst(cell) = resolve_marks(query, lfirst(cell));
	}
	else if (IsA(item, JoinExpr))
	{
		JoinExpr *join = (JoinExpr *) item;
		const char *mode = mode_of_call(function_of_item(query, join->rarg));

		if (mode != NULL && join->jointype == JOIN_INNER && join->quals == NULL &&
			IsA(join->larg, RangeTblRef))
		{
			RangeTblEntry *rte = rt_fetch(((RangeTblRef *) join->larg)->rtindex, query->rtable);

			/* A recursion's working table streams just if the recursion does. */
			if (rte->rtekind == RTE_CTE && rte->self_reference)
				return join->larg;
			if (rte->rtekind != RTE_RELATION && rte->rtekind != RTE_SUBQUERY)
				refuse_construct("STREAMING on anything but a table, stream, view or CTE",
								 "Write STREAMING directly before a table's name.");
			rte_set_mode_word(rte, pstrdup(mode));
			return join->larg;
		}
		join->larg = resolve_marks(query, join->larg);
		join->rarg = resolve_marks(query, join->rarg);
	}
	return item;
}

/* The mode of a table, or of those under a subquery, given that of the marks above; or NULL. */
const char *
rte_effective_mode_word(const RangeTblEntry *rte, const char *inherited)
{
	const char *mode = rte_mode_word(rte);

	if (mode == NULL || (inherited != NULL && strcmp(inherited, MODE_NONE) == 0))
		mode = inherited;
	else if (strcmp(mode, MODE_IMPLIED) == 0)
		mode = inherited != NULL || has_mark((Node *) rte->subquery, NULL) ? inherited : MODE_BARE;
	if (rte->rtekind != RTE_RELATION || mode == NULL)
		return mode;
	if (strcmp(mode, MODE_NONE) == 0)
		return NULL;
	return is_input_stream(rte->relid) ? mode_of_input(NULL, -1, rte->relid, mode) : mode;
}

/* Refuses the marks in an analyzed query that ask an input stream for more than its inserts. */
void
plan_check_input_marks(ParseState *pstate, Query *query)
{
	(void) check_input_marks((Node *) query, &(MarkCheck){.pstate = pstate, .query = query});
}

/* The tree walker of plan_check_input_marks(). */
static bool
check_input_marks(Node *node, MarkCheck *check)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, check_input_marks,
								 &((MarkCheck){.pstate = check->pstate, .query = (Query *) node}),
								 0);
	if (IsA(node, JoinExpr) && IsA(((JoinExpr *) node)->larg, RangeTblRef))
	{
		const JoinExpr *join = (JoinExpr *) node;
		Node *call = function_of_item(check->query, join->rarg);
		const char *mode = mode_of_call(call);
		Oid relid = rt_fetch(((RangeTblRef *) join->larg)->rtindex, check->query->rtable)->relid;

		if (mode != NULL && strcmp(mode, MODE_NONE) != 0 && strcmp(mode, MODE_IMPLIED) != 0 &&
			is_input_stream(relid))
			(void) mode_of_input(check->pstate, exprLocation(call), relid, mode);
	}
	return expression_tree_walker(node, check_input_marks, check);
}

/* Returns the mode in which an input stream is read under a mark, or refuses the mark. */
static const char *
mode_of_input(ParseState *pstate, int location, Oid relid, const char *mode)
{
	if (strcmp(mode, MODE_BARE) != 0 && strcmp(mode, mode_names[SOURCE_INSERTS]) != 0)
		refuse_at(pstate, location,
				  psprintf("input stream \"%s\" has only inserts to follow", get_rel_name(relid)),
				  "Its rows are events, and deleting one only purges it.  Write STREAMING without "
				  "a mode.");
	return mode_names[SOURCE_INSERTS];
}

/* The mode of a STREAMING table. */
SourceMode
rte_source_mode(const RangeTblEntry *rte)
{
	if (strcmp(rte_mode_word(rte), MODE_BARE) == 0)
		return SOURCE_ALL;
	for (int mode = 0; mode < (int) lengthof(mode_names); mode++)
	{
		if (strcmp(rte_mode_word(rte), mode_names[mode]) == 0)
			return (SourceMode) mode;
	}
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("unrecognized STREAMING mode \"%s\"", rte_mode_word(rte)),
			errhint("The modes are ALL, INSERT, UPDATE and DELETE."));
}

/* The OIDs of the tables that a query streams in this mode. */
List *
plan_tables_in_mode(Query *prepared, SourceMode mode)
{
	List *tables = NIL;
	ListCell *cell;

	foreach(cell, streaming_entries(prepared))
	{
		const RangeTblEntry *rte = lfirst(cell);

		if (rte_source_mode(rte) == mode)
			tables = list_append_unique_oid(tables, rte->relid);
	}
	return tables;
}

/* The OIDs of the tables that have no mode of their own, and whose deletes will reach windows. */
List *
plan_windowed_tables(Query *prepared)
{
	WindowSearch search = {.query = prepared};
	List *tables = NIL;
	ListCell *cell;

	find_windows((Node *) prepared, &search);
	foreach(cell, search.entries)
	{
		const RangeTblEntry *rte = lfirst(cell);

		if (strcmp(rte_mode_word(rte), MODE_BARE) == 0)
			tables = list_append_unique_oid(tables, rte->relid);
	}
	return tables;
}

/* The mode, if a node is a call of streamext.streaming(); otherwise NULL. */
static const char *
mode_of_call(Node *node)
{
	FuncExpr *call = own_call_of(node, OWN_STREAMING);
	Const *mode = call != NULL && list_length(call->args) == 1 ? linitial(call->args) : NULL;

	if (mode == NULL || !IsA(mode, Const) || mode->consttype != TEXTOID || mode->constisnull)
		return NULL;
	return TextDatumGetCString(mode->constvalue);
}

/* The expression, if a FROM item is one function; otherwise NULL. */
static Node *
function_of_item(Query *query, Node *item)
{
	RangeTblEntry *rte;

	if (!IsA(item, RangeTblRef))
		return NULL;
	rte = rt_fetch(((RangeTblRef *) item)->rtindex, query->rtable);
	if (rte->rtekind != RTE_FUNCTION || list_length(rte->functions) != 1 || rte->funcordinality)
		return NULL;
	return linitial_node(RangeTblFunction, rte->functions)->funcexpr;
}

/* Whether a query that is not yet prepared has a mark other than that of table(). */
static bool
has_mark(Node *node, void *context)
{
	const char *mode = mode_of_call(node);

	if (node == NULL)
		return false;
	if (mode != NULL)
		return strcmp(mode, MODE_NONE) != 0;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, has_mark, context, 0);
	return expression_tree_walker(node, has_mark, context);
}

/* Collects the STREAMING tables under tumble(), hop() and session(). */
static bool
find_windows(Node *node, WindowSearch *search)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		Query *outer = search->query;

		search->query = (Query *) node;
		query_tree_walker(search->query, find_windows, search, 0);
		search->query = outer;
		return false;
	}

	if (IsA(node, WindowFunc) &&
		is_own_function(((WindowFunc *) node)->winfnoid, OWN_SESSION_START))
		search->entries = list_concat(search->entries, streaming_entries(search->query));
	else if (IsA(node, JoinExpr))
	{
		JoinExpr *join = (JoinExpr *) node;
		Node *call = function_of_item(search->query, join->rarg);

		if (own_call_of(call, OWN_TUMBLE) != NULL || own_call_of(call, OWN_HOP) != NULL)
			search->entries = list_concat(
				search->entries,
				streaming_entries(subquery_over_item(search->query, join->larg, NULL, NIL)));
	}
	return expression_tree_walker(node, find_windows, search);
}
