/*
 * rows.c
 *	  Tells what kind of rows a part of a query has, on which the meaning of its clock depends.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_class.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "functions/own.h"
#include "plan/choices.h"
#include "plan/clock/internal.h"
#include "plan/prepare/prepare.h"
#include "querytree/querytree.h"

/* What an expression has bound on the way down to one of its nodes. */
typedef struct Bindings
{
	int depth; /* of subqueries */
	bool has_case_value;
	bool has_subquery_columns;
} Bindings;

static bool refers_outside(Node *node, const Bindings *bindings);
static bool lookup_walker(Node *node, void *context);
static bool query_yields_events(Query *query);
static bool is_union_all(Node *operation);
static bool has_revising_window(Node *node, void *context);

/*
 * Whether an expression or subquery can differ from one row of its query to the next, or reads a
 * source.
 */
bool
depends_on_row(Node *node)
{
	return refers_outside(node, &(Bindings){0}) || is_streaming(node) ||
		   plan_contains_volatile(node);
}

/*
 * Whether a part of a query reads a table, or calls a user's function that may return one's
 * rows.
 */
bool
reads_lookup(Node *node)
{
	return lookup_walker(node, NULL);
}

/* Whether the rows of a subquery or function follow from constants and the clock alone. */
bool
is_constant_table(Node *node)
{
	return !depends_on_row(node) && !reads_lookup(node);
}

/* The subquery or the expressions that make the rows of a FROM item; NULL if it has none. */
Node *
entry_contents(const RangeTblEntry *rte)
{
	switch (rte->rtekind)
	{
		case RTE_SUBQUERY:
			return (Node *) rte->subquery;
		case RTE_FUNCTION:
			return (Node *) rte->functions;
		case RTE_TABLEFUNC:
			return (Node *) rte->tablefunc;
		case RTE_VALUES:
			return (Node *) rte->values_lists;
		default:
			return NULL;
	}
}

/* Whether a query has sources in its FROM clause, and all of those give it events. */
bool
query_reads_events(Query *query)
{
	bool found = false;
	ListCell *cell;

	check_stack_depth();
	foreach(cell, query->rtable)
	{
		RangeTblEntry *rte = lfirst(cell);

		if (rte->rtekind == RTE_CTE)
			return false;
		if (!is_input(rte) && !is_streaming((Node *) rte->subquery))
			continue;
		if (rte->rtekind == RTE_SUBQUERY
				? !query_yields_events(rte->subquery)
				: rte->rtekind != RTE_RELATION || rte_source_mode(rte) == SOURCE_ALL)
			return false;
		found = true;
	}
	return found;
}

/* Whether a query neither groups its rows nor chooses among them, by DISTINCT or LIMIT. */
bool
query_keeps_rows(Query *query)
{
	return !is_grouped(query) && query->distinctClause == NIL && query->limitCount == NULL &&
		   query->limitOffset == NULL;
}

/* Whether a join is an outer one to a lookup, whose ON clause is then part of reading that. */
bool
attaches_lookup(Query *query, const JoinExpr *join)
{
	Bitmapset *varnos = item_varnos(join->jointype == JOIN_LEFT ? join->rarg : join->larg);
	bool found = false;
	int varno = -1;

	if ((join->jointype != JOIN_LEFT && join->jointype != JOIN_RIGHT) || is_streaming(join->quals))
		return false;
	while ((varno = bms_next_member(varnos, varno)) >= 0)
	{
		RangeTblEntry *rte = rt_fetch(varno, query->rtable);

		if (is_input(rte) || is_streaming(entry_contents(rte)))
			return false;
		found |= rte->rtekind == RTE_RELATION || reads_lookup(entry_contents(rte));
	}
	return found;
}

/* Whether a function places rows in windows of time.  As that time, the clock is a stamp. */
bool
is_window_time(Oid function)
{
	return is_own_function(function, OWN_TUMBLE) || is_own_function(function, OWN_HOP) ||
		   is_own_function(function, OWN_SESSION_START) ||
		   is_own_function(function, OWN_SESSION_END);
}

/* A tree walker that finds a value which the query around an expression gives it. */
static bool
refers_outside(Node *node, const Bindings *bindings)
{
	Bindings inner = *bindings;

	if (node == NULL)
		return false;
	switch (nodeTag(node))
	{
		case T_Var:
			return (int) ((Var *) node)->varlevelsup >= bindings->depth;
		case T_Aggref:
			if ((int) ((Aggref *) node)->agglevelsup >= bindings->depth)
				return true;
			break;
		case T_GroupingFunc:
			return (int) ((GroupingFunc *) node)->agglevelsup >= bindings->depth;
		case T_WindowFunc:
			if (bindings->depth == 0)
				return true;
			break;
		case T_CaseTestExpr:
			return !bindings->has_case_value;
		case T_Param:
			return ((Param *) node)->paramkind == PARAM_SUBLINK && !bindings->has_subquery_columns;
		case T_CaseExpr:
			if (refers_outside((Node *) ((CaseExpr *) node)->arg, bindings))
				return true;
			inner.has_case_value |= ((CaseExpr *) node)->arg != NULL;
			break;
		case T_ArrayCoerceExpr:
			return refers_outside((Node *) ((ArrayCoerceExpr *) node)->arg, bindings);
		case T_SubLink:
			inner.has_subquery_columns = true;
			break;
		case T_RangeTblEntry:
			return ((RangeTblEntry *) node)->rtekind == RTE_CTE &&
				   (int) ((RangeTblEntry *) node)->ctelevelsup >= bindings->depth;
		case T_Query:
			inner.depth++;
			return query_tree_walker((Query *) node, refers_outside, &inner,
									 QTW_EXAMINE_RTES_BEFORE);
		default:
			break;
	}
	return expression_tree_walker(node, refers_outside, &inner);
}

/* The tree walker behind reads_lookup(). */
static bool
lookup_walker(Node *node, void *context)
{
	FuncExpr *call = (FuncExpr *) node;

	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
		return ((RangeTblEntry *) node)->rtekind == RTE_RELATION &&
			   ((RangeTblEntry *) node)->relkind != RELKIND_VIEW;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, lookup_walker, context, QTW_EXAMINE_RTES_BEFORE);
	if (IsA(node, FuncExpr) && call->funcretset && call->funcid >= FirstNormalObjectId &&
		!is_extension_function(call->funcid) &&
		plan_volatility(call->funcid) != PROVOLATILE_IMMUTABLE)
		return true;
	return expression_tree_walker(node, lookup_walker, context);
}

/* Whether the rows of a streaming subquery are events to the query around it. */
static bool
query_yields_events(Query *query)
{
	return query_keeps_rows(query) && is_union_all(query->setOperations) &&
		   !has_revising_window((Node *) query->targetList, NULL) && query_reads_events(query);
}

/* Whether a tree of set operations, which may be NULL, has only UNION ALL. */
static bool
is_union_all(Node *operation)
{
	SetOperationStmt *set = (SetOperationStmt *) operation;

	if (operation == NULL || !IsA(operation, SetOperationStmt))
		return true;
	return set->op == SETOP_UNION && set->all && is_union_all(set->larg) && is_union_all(set->rarg);
}

/* A tree walker that finds a window function whose result a later event can change. */
static bool
has_revising_window(Node *node, void *context)
{
	Oid function;

	if (node == NULL)
		return false;
	if (!IsA(node, WindowFunc))
		return expression_tree_walker(node, has_revising_window, context);
	function = ((WindowFunc *) node)->winfnoid;
	return !is_own_function(function, OWN_LAG) && !is_own_function(function, OWN_LAGS) &&
		   !is_own_function(function, OWN_DEDUP);
}
