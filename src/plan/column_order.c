/*
 * column_order.c
 *	  Finds the result columns that depend on an order which the query does not state.
 *
 * An aggregate like string_agg() without ORDER BY has many right results, and a stream
 * need not have the one that PostgreSQL would give.  verify() allows for that.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"

#include "compat/compat.h"
#include "plan/column_order.h"
#include "plan/prepare/prepare.h"
#include "plan/stages/stages.h"
#include "querytree/querytree.h"

/* The bytes between the elements of a json aggregate, and around them. */
#define JSON_SEPARATORS "[]{}, \n"

/* One level of a query, with the ColumnOrders of the subqueries in its range table so far. */
typedef struct Level
{
	Query *query;
	List *entries;
	struct Level *outer;
} Level;

/* Gathers the dependence of an expression's parts. */
typedef struct Parts
{
	Level *level;
	ColumnOrder order;
} Parts;

static List *query_orders(Query *query, Level *outer);
static ColumnOrder expression_order(Node *node, Level *level);
static ColumnOrder column_order(const Var *var, Level *level);
static ColumnOrder sublink_order(const SubLink *sublink, Level *level);
static ColumnOrder aggregate_order(Oid function, Oid type, List *arguments);
static bool add_part(Node *node, Parts *parts);
static ColumnOrder either(ColumnOrder a, ColumnOrder b);
static bool only_counts(const Node *node);

/* A ColumnOrder for each result column of a query. */
List *
plan_column_orders(Query *prepared)
{
	Query *query = forget_nulling(prepared);

	simplify_subqueries(query);
	return query_orders(query, NULL);
}

/* The ColumnOrders of a query at any level; NIL for a subquery that does not stream. */
static List *
query_orders(Query *query, Level *outer)
{
	Level level = {.query = query, .outer = outer};
	List *orders = NIL;
	ListCell *cell;

	check_stack_depth();
	if (query == NULL || (outer != NULL && !is_streaming((Node *) query)))
		return NIL;
	foreach(cell, query->rtable)
		level.entries = lappend(level.entries,
								query_orders(lfirst_node(RangeTblEntry, cell)->subquery, &level));

	foreach(cell, query_outputs(query))
	{
		ColumnOrder *order = palloc(sizeof(ColumnOrder));
		ListCell *branch;

		*order = expression_order(lfirst(cell), &level);
		orders = lappend(orders, order);
		if (query->setOperations == NULL)
			continue;
		foreach(branch, level.entries)
		{
			if (lfirst(branch) != NIL)
				*order = either(
					*order, *(ColumnOrder *) list_nth(lfirst(branch), foreach_current_index(cell)));
		}
	}
	return orders;
}

/* How an expression depends on unstated orders. */
static ColumnOrder
expression_order(Node *node, Level *level)
{
	Aggref *aggregate = (Aggref *) node;
	WindowFunc *call = (WindowFunc *) node;
	Parts parts = {.level = level};

	if (node == NULL || only_counts(node))
		return parts.order;
	if (IsA(node, Var))
		return column_order((Var *) node, level);
	if (IsA(node, SubLink))
		return sublink_order((SubLink *) node, level);

	expression_tree_walker(node, add_part, &parts);
	if (IsA(node, CoalesceExpr) || IsA(node, RelabelType) || IsA(node, CollateExpr) ||
		IsA(node, CaseExpr) || IsA(node, List))
		return parts.order;
	if (parts.order.dependence != ORDER_IRRELEVANT)
		return (ColumnOrder){.dependence = ORDER_DECIDES};

	if (IsA(node, Aggref) && aggregate->aggkind == AGGKIND_NORMAL && aggregate->aggorder == NIL &&
		aggregate->aggdistinct == NIL && !aggregate_can_fold(aggregate))
		return aggregate_order(aggregate->aggfnoid, aggregate->aggtype,
							   get_tlist_exprs(aggregate->args, false));
	if (IsA(node, WindowFunc) && call->winagg && call->args != NIL &&
		list_nth_node(WindowClause, level->query->windowClause, (int) call->winref - 1)
				->orderClause == NIL &&
		!aggregate_can_fold(aggregate_call(call->winfnoid, call->wintype, linitial(call->args))))
		return aggregate_order(call->winfnoid, call->wintype, call->args);
	return parts.order;
}

/* How a column of a FROM item depends on unstated orders. */
static ColumnOrder
column_order(const Var *var, Level *level)
{
	ColumnOrder order = {0};
	List *columns = NIL;
	ListCell *cell;

	for (Index up = 0; up < var->varlevelsup && level != NULL; up++)
		level = level->outer;
	if (level == NULL)
		elog(ERROR, "bogus varlevelsup: %u", var->varlevelsup);
	if (level->entries != NIL && var->varno <= list_length(level->entries))
		columns = list_nth(level->entries, var->varno - 1);
	if (columns != NIL && var->varattno > 0)
		return *(ColumnOrder *) list_nth(columns, var->varattno - 1);

	foreach(cell, columns)
	{
		if (((ColumnOrder *) lfirst(cell))->dependence != ORDER_IRRELEVANT)
			order.dependence = ORDER_DECIDES;
	}
	return order;
}

/* How the value of a subquery depends on unstated orders. */
static ColumnOrder
sublink_order(const SubLink *sublink, Level *level)
{
	Query *subquery = (Query *) sublink->subselect;
	ColumnOrder order = {0};

	if (!is_streaming((Node *) subquery) ||
		(sublink->subLinkType != EXPR_SUBLINK && sublink->subLinkType != ARRAY_SUBLINK))
		return order;
	order = *(ColumnOrder *) linitial(query_orders(subquery, level));
	if (sublink->subLinkType == EXPR_SUBLINK)
		return order;

	if (order.dependence != ORDER_IRRELEVANT)
		order.dependence = ORDER_DECIDES;
	else if (subquery->sortClause == NIL)
		order.dependence = ORDER_PERMUTES;
	return order;
}

/* How an aggregate depends on the order of its input: one that returns a collection does. */
static ColumnOrder
aggregate_order(Oid function, Oid type, List *arguments)
{
	ColumnOrder order = {.dependence = ORDER_PERMUTES};

	if (function == F_STRING_AGG_TEXT_TEXT || function == F_STRING_AGG_BYTEA_BYTEA)
	{
		Const *delimiter = (Const *) eval_const_expressions(NULL, lsecond(arguments));

		/* The first row's delimiter is left out. */
		if (!IsA(delimiter, Const))
			order.dependence = ORDER_DECIDES;
		else if (type == TEXTOID && !delimiter->constisnull)
			order.separators = TextDatumGetCString(delimiter->constvalue);
		if (order.separators != NULL && order.separators[0] == '\0')
			order.separators = NULL;
	}
	else if (type == JSONOID)
		order.separators = JSON_SEPARATORS;
	else if (type != JSONBOID && type != TEXTOID && type != XMLOID && !type_is_array(type))
		order.dependence = ORDER_IRRELEVANT;
	return order;
}

/* A tree walker that adds the dependence of a node's children to Parts. */
static bool
add_part(Node *node, Parts *parts)
{
	parts->order = either(parts->order, expression_order(node, parts->level));
	return false;
}

/* The dependence of a value that is one of two. */
static ColumnOrder
either(ColumnOrder a, ColumnOrder b)
{
	if (a.dependence != b.dependence)
		return a.dependence > b.dependence ? a : b;
	if (a.separators == NULL || b.separators == NULL)
		a.separators = NULL;
	else if (strcmp(a.separators, b.separators) != 0)
		a.separators = psprintf("%s%s", a.separators, b.separators);
	return a;
}

/* Whether an expression looks only at the presence or the size of its argument. */
static bool
only_counts(const Node *node)
{
	Oid function = IsA(node, FuncExpr) ? ((const FuncExpr *) node)->funcid : InvalidOid;

	return IsA(node, NullTest) || function == F_CARDINALITY || function == F_ARRAY_LENGTH ||
		   function == F_LENGTH_TEXT || function == F_JSON_ARRAY_LENGTH ||
		   function == F_JSONB_ARRAY_LENGTH ||
		   (IsA(node, Aggref) && ((const Aggref *) node)->aggfnoid == F_COUNT_ANY &&
			((const Aggref *) node)->aggdistinct == NIL);
}
