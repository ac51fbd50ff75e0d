/*
 * calls.c
 *	  Decides what becomes of each call of a user's function that may read tables or the clock.
 *
 * Those are the functions in SQL or a procedural language that are not IMMUTABLE.  A call is
 *
 *	- expanded, if it is under STREAMING or names the clock, and its body can stand in its place;
 *	- refreshed, if it would have been expanded but cannot be, or refresh_interval is given;
 *	- otherwise a lookup.
 *
 * The last two are noted on the call; see tags.c.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/regproc.h"
#include "utils/syscache.h"

#include "compat/compat.h"
#include "functions/mark.h"
#include "functions/own.h"
#include "plan/choices.h"
#include "plan/prepare/prepare.h"
#include "plan/prepare/sql_body.h"
#include "plan/refresh.h"
#include "plan/tags.h"
#include "querytree/querytree.h"

/* A body may use each argument, and call each function, many times.  These bound the growth. */
#define MAX_ARGUMENT_NODES 1000
#define MAX_EXPANSIONS 256

/* What is known at one query level. */
typedef struct CallResolution
{
	RefreshRules *rules;
	bool is_followed; /* it is under STREAMING */
	List *enclosing;  /* the OIDs of the functions in whose bodies it is */
	Query *query;
	List *grouped; /* its GROUP BY expressions, other than columns */
} CallResolution;

typedef struct CallSearch
{
	CallKind kind;
	List *functions;
} CallSearch;

static void resolve_level(Query *query, CallResolution resolution);
static bool resolve_levels(Node *node, CallResolution *resolution);
static bool has_open_call(Node *node, void *context);
static bool is_open_call(Node *node);
static Node *resolve_expression(Node *node, CallResolution *resolution);
static void expand_from_item(RangeTblEntry *rte, CallResolution *resolution);
static Node *try_expanding(FuncExpr *call, const RangeTblFunction *item, bool can_move_arguments,
						   const CallResolution *resolution);
static bool may_expand(const FuncExpr *call, const CallResolution *resolution);
static bool can_copy_arguments(List *args);
static bool exceeds_size(Node *node, int *nodes);
static bool has_placeholder(Node *node, void *context);
static bool belongs_to_query(Node *node, CallResolution *resolution);
static Node *without_group_references(const Query *query, Node *node);
static CallKind unexpanded_kind(Oid function, const CallResolution *resolution);
static bool mark_tables(Node *node, void *context);
static bool find_calls(Node *node, CallSearch *search);

/* Resolves the calls of one query level, which may add subqueries to it. */
void
resolve_calls(Query *query, bool is_followed, RefreshRules *rules)
{
	resolve_level(query, (CallResolution){.rules = rules, .is_followed = is_followed});
}

/* Whether an expression or query has a call that is evaluated again at each refresh. */
bool
contains_refreshed_call(Node *node)
{
	return refreshed_functions(node) != NIL;
}

/* The OIDs of the functions that an expression or query calls again at each refresh. */
List *
refreshed_functions(Node *node)
{
	CallSearch search = {.kind = CALL_REFRESHED};

	find_calls(node, &search);
	return search.functions;
}

/* The OIDs of the users' functions that an expression or query calls as lookups. */
List *
lookup_functions(Node *node)
{
	CallSearch search = {.kind = CALL_LOOKUP};

	find_calls(node, &search);
	return search.functions;
}

/* Whether an expression uses a value that a CASE, cast or ANY around it supplies. */
bool
contains_placeholder(Node *node)
{
	return has_placeholder(node, NULL);
}

/* Resolves the calls of a query, leaving its subqueries aside. */
static void
resolve_level(Query *query, CallResolution resolution)
{
	int flags = QTW_IGNORE_RC_SUBQUERIES | QTW_IGNORE_JOINALIASES;
	ListCell *cell;

	if (!query_tree_walker(query, has_open_call, NULL, flags))
		return;

	resolution.query = query;
	resolution.grouped = NIL;
	foreach(cell, get_sortgrouplist_exprs(query->groupClause, query->targetList))
	{
		Node *key = without_group_references(query, lfirst(cell));

		if (!IsA(key, Var) && !IsA(key, Const))
			resolution.grouped = lappend(resolution.grouped, key);
	}
	foreach(cell, query->rtable)
		expand_from_item(lfirst(cell), &resolution);
	query_tree_mutator(query, resolve_expression, &resolution, flags | QTW_DONT_COPY_QUERY);
}

/* A tree walker that resolves the calls at all levels of a function's body. */
static bool
resolve_levels(Node *node, CallResolution *resolution)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, resolve_levels, resolution);
	resolve_level((Query *) node, *resolution);
	return query_tree_walker((Query *) node, resolve_levels, resolution, 0);
}

/* A tree walker that finds a call which is yet to be resolved, outside subqueries. */
static bool
has_open_call(Node *node, void *context)
{
	if (node == NULL || IsA(node, Query))
		return false;
	return is_open_call(node) || expression_tree_walker(node, has_open_call, context);
}

/* Whether a node is a call that this file must resolve, and has not. */
static bool
is_open_call(Node *node)
{
	Oid function = called_function(node);
	Oid language;

	if (function < FirstNormalObjectId || call_kind(node) != CALL_PLAIN ||
		is_extension_function(function) || plan_volatility(function) == PROVOLATILE_IMMUTABLE)
		return false;
	language = GetSysCacheOid1(PROCOID, Anum_pg_proc_prolang, ObjectIdGetDatum(function));
	return language != ClanguageId && language != INTERNALlanguageId;
}

/* A mutator that resolves the calls in an expression, starting with the innermost. */
static Node *
resolve_expression(Node *node, CallResolution *resolution)
{
	bool can_move_arguments;
	Node *expansion = NULL;

	if (node == NULL || IsA(node, Query))
		return node;
	if (!is_open_call(node))
		return expression_tree_mutator(node, resolve_expression, resolution);

	can_move_arguments = !expression_tree_walker(without_group_references(resolution->query, node),
												 belongs_to_query, resolution);
	node = expression_tree_mutator(node, resolve_expression, resolution);
	if (IsA(node, FuncExpr))
		expansion = try_expanding((FuncExpr *) node, NULL, can_move_arguments, resolution);
	else if (IsA(node, OpExpr) && !((OpExpr *) node)->opretset)
	{
		OpExpr *op = (OpExpr *) node;

		expansion = try_expanding(makeFuncExpr(called_function(node), op->opresulttype, op->args,
											   op->opcollid, op->inputcollid, COERCE_EXPLICIT_CALL),
								  NULL, can_move_arguments, resolution);
	}

	if (expansion == NULL)
	{
		call_set_kind(node, unexpanded_kind(called_function(node), resolution));
		return node;
	}
	resolution->query->hasSubLinks |= checkExprHasSubLink(expansion);
	return expansion;
}

/* Turns a FROM item that is one call of a set-returning function into a subquery, if it can. */
static void
expand_from_item(RangeTblEntry *rte, CallResolution *resolution)
{
	RangeTblFunction *item;
	FuncExpr *call;
	Node *expansion;

	if (rte->rtekind != RTE_FUNCTION || list_length(rte->functions) != 1 || rte->funcordinality)
		return;
	item = linitial(rte->functions);
	call = (FuncExpr *) item->funcexpr;
	if (!IsA(call, FuncExpr) || !call->funcretset || !is_open_call((Node *) call))
		return;

	call->args = (List *) resolve_expression((Node *) call->args, resolution);
	expansion = try_expanding(call, item, true, resolution);
	if (expansion == NULL)
		return;
	rte->rtekind = RTE_SUBQUERY;
	rte->subquery = (Query *) expansion;
	rte->functions = NIL;
}

/*
 * What is to stand in place of a call: a Query if it is a FROM item, and otherwise an expression.
 * NULL if the call stays.  Unless can_move_arguments, its arguments must stay out of subqueries.
 */
static Node *
try_expanding(FuncExpr *call, const RangeTblFunction *item, bool can_move_arguments,
			  const CallResolution *resolution)
{
	SqlBody *body = may_expand(call, resolution) ? sql_body_of_call(call, item) : NULL;
	RefreshRules *rules = resolution->rules;
	CallResolution inner = *resolution;

	if (body == NULL || !can_copy_arguments(body->args) ||
		plan_contains_volatile((Node *) body->query))
		return NULL;

	/* A call in the body may itself become a subquery. */
	if (!can_move_arguments &&
		(!sql_body_is_expression(body) || has_open_call((Node *) body->query->targetList, NULL)))
		return NULL;
	if (lookup_tables(body->query) != NIL)
	{
		bool is_wanted = resolution->is_followed || rules->option != REFRESH_OPTION_GIVEN;

		if (!is_wanted || !rules->expands_tables ||
			plan_volatility(call->funcid) == PROVOLATILE_VOLATILE)
			return NULL;
	}
	if (resolution->is_followed && !can_be_followed(sql_body_as_table(body), rules))
		return NULL;

	rules->bodies = lappend(rules->bodies, copyObject(body->query));
	rules->expanded = list_append_unique_oid(rules->expanded, call->funcid);
	if (resolution->is_followed)
		mark_tables((Node *) body->query, NULL);
	inner.enclosing = lappend_oid(list_copy(resolution->enclosing), call->funcid);
	resolve_levels((Node *) body->query, &inner);
	return item != NULL ? (Node *) sql_body_as_table(body) : (Node *) sql_body_as_value(body);
}

/* Whether a call is to be expanded if its body allows.  A VOLATILE one is only for its clock. */
static bool
may_expand(const FuncExpr *call, const CallResolution *resolution)
{
	if (list_member_oid(resolution->enclosing, call->funcid) ||
		list_length(resolution->rules->bodies) >= MAX_EXPANSIONS)
		return false;
	return (resolution->is_followed && plan_volatility(call->funcid) == PROVOLATILE_STABLE) ||
		   sql_function_mentions_clock(call->funcid);
}

/* Whether a call's arguments mean the same when they are evaluated wherever its body uses them. */
static bool
can_copy_arguments(List *args)
{
	int nodes = 0;

	return !plan_contains_volatile((Node *) args) && !expression_returns_set((Node *) args) &&
		   !contains_placeholder((Node *) args) && !exceeds_size((Node *) args, &nodes);
}

/* A tree walker that counts nodes, and stops once they are too many for a call's arguments. */
static bool
exceeds_size(Node *node, int *nodes)
{
	if (node == NULL)
		return false;
	if (++*nodes > MAX_ARGUMENT_NODES)
		return true;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, exceeds_size, nodes, 0);
	return expression_tree_walker(node, exceeds_size, nodes);
}

/* A tree walker for contains_placeholder().  It skips the parts whose own node fills theirs. */
static bool
has_placeholder(Node *node, void *context)
{
	if (node == NULL || IsA(node, SubLink))
		return false;
	if (IsA(node, CaseExpr) && ((CaseExpr *) node)->arg != NULL)
		return has_placeholder((Node *) ((CaseExpr *) node)->arg, context);
	if (IsA(node, ArrayCoerceExpr))
		return has_placeholder((Node *) ((ArrayCoerceExpr *) node)->arg, context);
	if (IsA(node, CaseTestExpr) ||
		(IsA(node, Param) && ((Param *) node)->paramkind == PARAM_SUBLINK))
		return true;
	return expression_tree_walker(node, has_placeholder, context);
}

/* A tree walker that finds what means something else, or nothing, inside a subquery. */
static bool
belongs_to_query(Node *node, CallResolution *resolution)
{
	if (node == NULL || IsA(node, Query) || IsA(node, Aggref))
		return false;
	if (IsA(node, WindowFunc) || IsA(node, GroupingFunc) || list_member(resolution->grouped, node))
		return true;
	return expression_tree_walker(node, belongs_to_query, resolution);
}

/* An expression of a query, with the GROUP BY expressions that it refers to spelled out. */
static Node *
without_group_references(const Query *query, Node *node)
{
	Query copy = *query;

	copy.targetList = NIL;
	copy.havingQual = node;
	compat_flatten_group_references(&copy);
	return copy.havingQual;
}

/* What becomes of a call that is not expanded.  Raises if the statement must say. */
static CallKind
unexpanded_kind(Oid function, const CallResolution *resolution)
{
	RefreshOption option = resolution->rules->option;

	if (option != REFRESH_OPTION_ABSENT)
		return option == REFRESH_OPTION_GIVEN ? CALL_REFRESHED : CALL_LOOKUP;
	if (plan_volatility(function) == PROVOLATILE_STABLE)
		return resolution->is_followed || sql_function_mentions_clock(function) ? CALL_REFRESHED
																				: CALL_LOOKUP;
	if (resolution->is_followed)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("volatile function %s cannot be followed under STREAMING",
					   format_procedure(function)),
				errhint("Give WITH (refresh_interval = '1 min') to call it again that often, or "
						"refresh_interval = 'off' to call it once for each row.  If it is STABLE "
						"or IMMUTABLE, say so with ALTER FUNCTION."));
	return CALL_LOOKUP;
}

/* A tree walker that has all changes to a body's tables followed, whatever mode is above it. */
static bool
mark_tables(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
	{
		RangeTblEntry *rte = (RangeTblEntry *) node;

		if (rte->rtekind == RTE_RELATION && rte->relkind != RELKIND_VIEW)
			rte_set_mode_word(rte, MODE_ALL);
		return false;
	}
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, mark_tables, context, QTW_EXAMINE_RTES_BEFORE);
	return expression_tree_walker(node, mark_tables, context);
}

/* A tree walker that collects the functions of the calls of one kind. */
static bool
find_calls(Node *node, CallSearch *search)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, find_calls, search, 0);
	if (call_kind(node) == search->kind)
		search->functions = list_append_unique_oid(search->functions, called_function(node));
	return expression_tree_walker(node, find_calls, search);
}
