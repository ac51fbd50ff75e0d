/*
 * sorted_input.c
 *	  Tells whether a SELECT reads just a sorted subquery, CTE or view.
 *
 * PostgreSQL's own lag() follows that order, so it is not taken for the lag() of arrival.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "parser/parsetree.h"

#include "syntax/lower/lowering.h"

static bool select_is_sorted(const SelectStmt *select, List *scopes);
static bool name_is_sorted(const RangeVar *name, List *scopes);
static bool relation_is_sorted(Oid relid);
static bool query_is_sorted(const Query *query, List *outer);

/* Whether a lowered SELECT has one FROM item, which is sorted.  "scopes" are as in Lowering. */
bool
reads_sorted_input(const SelectStmt *select, List *scopes)
{
	Node *item;

	check_stack_depth();
	if (list_length(select->fromClause) != 1)
		return false;
	item = unmarked_item(linitial(select->fromClause));
	if (IsA(item, RangeSubselect))
		return select_is_sorted(castNode(SelectStmt, ((RangeSubselect *) item)->subquery), scopes);
	return IsA(item, RangeVar) && name_is_sorted((RangeVar *) item, scopes);
}

/* Whether a SELECT sorts its rows, or passes on those of a sorted input. */
static bool
select_is_sorted(const SelectStmt *select, List *scopes)
{
	ListCell *cell;

	if (select->sortClause != NIL)
		return true;

	/* An ordered window, such as that of dedup() or session(), sorts the rows anew. */
	foreach(cell, select->targetList)
	{
		const FuncCall *call = (FuncCall *) lfirst_node(ResTarget, cell)->val;

		if (IsA(call, FuncCall) && call->over != NULL && call->over->orderClause != NIL)
			return false;
	}
	if (select->withClause != NULL)
		scopes = lcons(select->withClause, list_copy(scopes));
	return reads_sorted_input(select, scopes);
}

/* Whether a name in FROM is that of a sorted CTE or view. */
static bool
name_is_sorted(const RangeVar *name, List *scopes)
{
	ListCell *scope;
	ListCell *cell;

	if (name->schemaname != NULL)
		scopes = NIL;
	foreach(scope, scopes)
	{
		List *ctes = lfirst_node(WithClause, scope)->ctes;

		foreach(cell, ctes)
		{
			CommonTableExpr *cte = lfirst(cell);
			WithClause earlier = {.type = T_WithClause};

			if (strcmp(cte->ctename, name->relname) != 0)
				continue;
			earlier.ctes = list_truncate(list_copy(ctes), foreach_current_index(cell));
			return IsA(cte->ctequery, SelectStmt) &&
				   select_is_sorted(
					   (SelectStmt *) cte->ctequery,
					   lcons(&earlier, list_copy_tail(scopes, foreach_current_index(scope) + 1)));
		}
	}
	return relation_is_sorted(RangeVarGetRelid(name, AccessShareLock, true));
}

/* Whether a relation, which need not exist, is a sorted view. */
static bool
relation_is_sorted(Oid relid)
{
	Relation view;
	bool is_sorted;

	if (get_rel_relkind(relid) != RELKIND_VIEW)
		return false;
	view = table_open(relid, AccessShareLock);
	is_sorted = query_is_sorted(get_view_query(view), NIL);
	table_close(view, NoLock);
	return is_sorted;
}

/*
 * Whether a part of a view sorts its rows, or passes on sorted ones.  "outer" has the Queries
 * above it, nearest first.
 */
static bool
query_is_sorted(const Query *query, List *outer)
{
	List *levels = lcons(unconstify(Query *, query), list_copy(outer));
	List *items = query->jointree->fromlist;
	const RangeTblEntry *rte;
	ListCell *cell;

	check_stack_depth();
	if (query->sortClause != NIL)
		return true;
	if (list_length(items) != 1 || !IsA(linitial(items), RangeTblRef))
		return false;

	rte = rt_fetch(linitial_node(RangeTblRef, items)->rtindex, query->rtable);
	if (rte->rtekind == RTE_SUBQUERY)
		return query_is_sorted(rte->subquery, levels);
	if (rte->rtekind != RTE_CTE)
		return rte->rtekind == RTE_RELATION && relation_is_sorted(rte->relid);

	levels = list_copy_tail(levels, (int) rte->ctelevelsup);
	foreach(cell, linitial_node(Query, levels)->cteList)
	{
		const CommonTableExpr *cte = lfirst(cell);

		if (strcmp(cte->ctename, rte->ctename) == 0)
			return query_is_sorted(castNode(Query, cte->ctequery), levels);
	}
	elog(ERROR, "could not find CTE \"%s\"", rte->ctename);
}
