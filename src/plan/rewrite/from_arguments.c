/*
 * from_arguments.c
 *	  Moves streaming subqueries out of VALUES lists and the arguments of functions in FROM.
 *
 * They go to select lists, where they become probes.  A VALUES list turns into a UNION ALL, and
 * f((SELECT ...)) into LATERAL (SELECT (SELECT ...)) a, LATERAL f(a.c1).
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "compat/compat.h"
#include "plan/prepare/prepare.h"
#include "plan/rewrite/rewrite.h"
#include "querytree/querytree.h"

/* The subquery that will compute some arguments of a FROM item. */
typedef struct Arguments
{
	Index varno;
	List *exprs;
} Arguments;

static Node *move_sublinks(Query *query, Node *item);
static Query *values_as_union(const RangeTblEntry *rte);
static Query *union_of(List *queries, int first, int count);
static Node *refer_to_arguments(Node *node, Arguments *arguments);
static Query *select_in_subquery(List *exprs);

/* Rewrites the FROM items of a query whose arguments have streaming subqueries, in place. */
void
move_sublinks_out_of_entries(Query *query)
{
	move_sublinks(query, (Node *) query->jointree);
}

/* Returns a FROM item whose functions and VALUES lists have no streaming subqueries. */
static Node *
move_sublinks(Query *query, Node *item)
{
	Arguments arguments = {.varno = list_length(query->rtable) + 1};
	RangeTblEntry *rte;
	ListCell *cell;

	check_stack_depth();
	if (item != NULL && IsA(item, FromExpr))
	{
		foreach(cell, ((FromExpr *) item)->fromlist)
			lfirst(cell) = move_sublinks(query, lfirst(cell));
	}
	else if (item != NULL && IsA(item, JoinExpr))
	{
		((JoinExpr *) item)->larg = move_sublinks(query, ((JoinExpr *) item)->larg);
		((JoinExpr *) item)->rarg = move_sublinks(query, ((JoinExpr *) item)->rarg);
	}
	if (item == NULL || !IsA(item, RangeTblRef))
		return item;

	rte = rt_fetch(((RangeTblRef *) item)->rtindex, query->rtable);
	if (is_streaming((Node *) rte->values_lists))
	{
		Alias *names = rte->eref;

		*rte = *subquery_entry(values_as_union(rte), names->aliasname);
		rte->eref = names;
		rte->lateral = entry_vars(rte) != NIL;
	}
	if (!is_streaming((Node *) rte->functions) && !is_streaming((Node *) rte->tablefunc))
		return item;

	rte->functions = (List *) refer_to_arguments((Node *) rte->functions, &arguments);
	rte->tablefunc = (TableFunc *) refer_to_arguments((Node *) rte->tablefunc, &arguments);
	rte->lateral = true;
	rte = subquery_entry(select_in_subquery(arguments.exprs), "arguments");
	rte->lateral = entry_vars(rte) != NIL;
	return (Node *) makeFromExpr(list_make2(table_reference(query_add_entry(query, rte)), item),
								 NULL);
}

/* The subquery for a VALUES list: a branch for each row that streams, and one for all others. */
static Query *
values_as_union(const RangeTblEntry *rte)
{
	RangeTblEntry *rest = copyObject(unconstify(RangeTblEntry *, rte));
	Query *others = query_create();
	List *branches = NIL;
	ListCell *cell;

	for (int i = 0; i < list_length(rte->coltypes); i++)
		query_add_output(others,
						 (Expr *) makeVar(1, (AttrNumber) (i + 1), list_nth_oid(rte->coltypes, i),
										  list_nth_int(rte->coltypmods, i),
										  list_nth_oid(rte->colcollations, i), 0));
	foreach(cell, rest->values_lists)
	{
		List *row = lfirst(cell);
		ListCell *field;

		if (!is_streaming((Node *) row))
			continue;
		foreach(field, row)
		{
			int i = foreach_current_index(field);

			lfirst(field) = applyRelabelType(
				lfirst(field), list_nth_oid(rte->coltypes, i), list_nth_int(rte->coltypmods, i),
				list_nth_oid(rte->colcollations, i), COERCE_IMPLICIT_CAST, -1, false);
		}
		branches = lappend(branches, select_in_subquery(row));
		rest->values_lists = foreach_delete_current(rest->values_lists, cell);
	}
	if (rest->values_lists != NIL)
	{
		IncrementVarSublevelsUp((Node *) rest->values_lists, 1, 0);
		rest->lateral = false;
		others->hasSubLinks = checkExprHasSubLink((Node *) rest->values_lists);
		others->jointree->fromlist = list_make1(table_reference(query_add_entry(others, rest)));
		branches = lappend(branches, others);
	}
	return union_of(branches, 0, list_length(branches));
}

/* The UNION ALL of some consecutive queries of a list, as a balanced tree. */
static Query *
union_of(List *queries, int first, int count)
{
	if (count == 1)
		return list_nth(queries, first);
	return query_union_all(union_of(queries, first, count / 2),
						   union_of(queries, first + count / 2, count - count / 2));
}

/* A mutator that replaces each streaming subquery, with all that may guard it, by a column. */
static Node *
refer_to_arguments(Node *node, Arguments *arguments)
{
	if (!is_streaming(node))
		return node;
	if (!IsA(node, SubLink) && !IsA(node, CaseExpr) && !IsA(node, CoalesceExpr) &&
		!IsA(node, BoolExpr))
		return expression_tree_mutator(node, refer_to_arguments, arguments);
	arguments->exprs = lappend(arguments->exprs, node);
	return (Node *) column_like(arguments->varno, list_length(arguments->exprs), node);
}

/* A subquery without FROM that selects these expressions of its outer query. */
static Query *
select_in_subquery(List *exprs)
{
	Query *query = query_create();

	exprs = copyObject(exprs);
	IncrementVarSublevelsUp((Node *) exprs, 1, 0);
	query_set_outputs(query, exprs);
	return query;
}
