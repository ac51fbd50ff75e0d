/*
 * ordered_pick.c
 *	  The aggregates earliest(x ORDER BY ...) and latest(x ORDER BY ...).
 *
 * PostgreSQL sorts their input, and they keep the first or the last value that is not NULL.  That
 * alone would leave rows which tie in the order in which they happen to be read.  So each call
 * gets its value as a last sort key when it is planned, in a stream or in any other query.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/planner.h"
#include "parser/parse_clause.h"
#include "utils/typcache.h"

#include "compat/compat.h"
#include "functions/ordered_pick.h"
#include "functions/own.h"

PG_FUNCTION_INFO_V1(streamext_keep_last_value);

static planner_hook_type next_planner;

static PlannedStmt *on_planner(Query *query, const char *text, int options, ParamListInfo params);
static bool break_all_ties(Node *node, void *context);
static bool can_sort(Node *value);

/* The transition function of latest(), which is strict. */
Datum
streamext_keep_last_value(PG_FUNCTION_ARGS)
{
	PG_RETURN_DATUM(PG_GETARG_DATUM(1));
}

/* Installs the planner hook. */
void
ordered_pick_init(void)
{
	next_planner = planner_hook != NULL ? planner_hook : standard_planner;
	planner_hook = on_planner;
}

/* Which of the two aggregates a call is of, if any. */
OrderedPick
ordered_pick_of(const Aggref *call)
{
	if (is_catalog_function(call->aggfnoid, "earliest"))
		return PICK_EARLIEST;
	return is_catalog_function(call->aggfnoid, "latest") ? PICK_LATEST : PICK_NONE;
}

/*
 * Has a call sort last by its value, or if that cannot be sorted by its hash.  Doing so again
 * changes nothing.  Raises if the call has no ORDER BY.
 */
void
ordered_pick_break_ties(Aggref *call)
{
	TargetEntry *key = linitial(call->args);
	SortBy ascending = {.type = T_SortBy, .node = (Node *) key->expr, .location = -1};

	if (call->aggorder == NIL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("%s() needs ORDER BY here", get_func_name(call->aggfnoid)),
				errdetail("Only a stream's own query knows the order in which rows arrive."),
				errhint("Write %s(value ORDER BY time).", get_func_name(call->aggfnoid)));

	/* With DISTINCT, the value is the only sort key. */
	if (call->aggdistinct != NIL)
		return;
	if (!can_sort((Node *) key->expr))
	{
		Expr *hash = (Expr *) makeFuncExpr(own_function_oid(OWN_IMAGE_HASH), INT8OID,
										   list_make1(copyObject(key->expr)), InvalidOid,
										   InvalidOid, COERCE_EXPLICIT_CALL);

		/* A volatile value must be evaluated only once. */
		if (equal(llast_node(TargetEntry, call->args)->expr, hash) ||
			contain_volatile_functions((Node *) key->expr))
			return;
		key = makeTargetEntry(hash, (AttrNumber) (list_length(call->args) + 1), NULL, true);
		call->args = lappend(call->args, key);
	}
	call->aggorder =
		addTargetToSortList(make_parsestate(NULL), key, call->aggorder, call->args, &ascending);
}

/* planner_hook */
static pg_attribute_hot PlannedStmt *
on_planner(Query *query, const char *text, int options, ParamListInfo params)
{
	(void) break_all_ties((Node *) query, NULL);
	return next_planner(query, text, options, params);
}

/* A tree walker that completes each call.  Every query pays for it, so it skips what it can. */
static pg_attribute_hot bool
break_all_ties(Node *node, void *context)
{
	Query *query = (Query *) node;
	ListCell *cell;

	if (node == NULL)
		return false;
	if (!IsA(node, Query))
	{
		(void) expression_tree_walker(node, break_all_ties, context);
		if (IsA(node, Aggref) && ordered_pick_of((Aggref *) node) != PICK_NONE)
			ordered_pick_break_ties((Aggref *) node);
		return false;
	}

	if (query->hasAggs || query->hasSubLinks || query->cteList != NIL)
		return query_tree_walker(query, break_all_ties, context, 0);
	check_stack_depth();
	foreach(cell, query->rtable)
		(void) break_all_ties((Node *) lfirst_node(RangeTblEntry, cell)->subquery, context);
	return false;
}

/*
 * Whether the values of an expression can be sorted.
 * An anonymous row's fields may not allow it.
 */
static bool
can_sort(Node *value)
{
	Oid type = exprType(value);

	return get_typtype(type) != TYPTYPE_PSEUDO &&
		   OidIsValid(lookup_type_cache(type, TYPECACHE_LT_OPR)->lt_opr) &&
		   (!type_is_collatable(type) || OidIsValid(exprCollation(value)));
}
