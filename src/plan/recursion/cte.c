/*
 * cte.c
 *	  Brings recursive CTEs into the form in which they are prepared and compiled.
 *
 * Each use of a recursive CTE becomes a subquery of its own, a "recursion":
 *
 *		(WITH RECURSIVE r AS (...) SELECT * FROM r)
 *
 * PostgreSQL can run that as it is, which is all that a recursion over lookups needs.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "compat/compat.h"
#include "plan/prepare/prepare.h"
#include "plan/recursion/recursion.h"
#include "plan/recursion/self_reference.h"
#include "plan/tags.h"
#include "querytree/querytree.h"

/* A walk over the references to one CTE, or to any. */
typedef struct ReferenceWalk
{
	const char *name; /* NULL for the CTEs of all levels from that one up */
	Index depth;	  /* of the present query below the level that has the CTE */
	List *found;	  /* SelfReferences */
} ReferenceWalk;

static bool is_recursion(const Query *query);
static bool find_self_references(Node *node, ReferenceWalk *walk);
static Query *select_from_cte(RangeTblEntry *rte);
static bool tag_working_tables(Node *node, void *context);
static bool mark_recursions(Node *node, void *context);
static bool inline_remaining_ctes(Node *node, void *context);
static bool flatten_streaming_levels(Node *node, void *context);

/*
 * A CTE of a query whose uses can be replaced by copies, or NULL.  One that reads the working table
 * of a recursion around it, and is used twice, must stay: PostgreSQL scans that table only once.
 */
CommonTableExpr *
next_cte_to_inline(Query *query)
{
	ListCell *cell;

	if (is_recursion(query))
		return NULL;
	foreach(cell, query->cteList)
	{
		CommonTableExpr *cte = lfirst(cell);
		ReferenceWalk outer = {.depth = 1};

		query_tree_walker((Query *) cte->ctequery, find_self_references, &outer,
						  QTW_EXAMINE_RTES_BEFORE);
		if (cte->cterefcount <= 1 || outer.found == NIL)
			return cte;
	}
	return NULL;
}

/* Gives a recursive CTE a recursion as its query, so that it no longer refers to itself. */
void
recursion_enclose(CommonTableExpr *cte)
{
	CommonTableExpr *inner = copyObject(cte);
	List *references = self_references(inner);
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	Query *query;
	ListCell *cell;

	IncrementVarSublevelsUp(inner->ctequery, 1, 1);
	foreach(cell, references)
		((SelfReference *) lfirst(cell))->rte->ctelevelsup--;
	inner->cterefcount = 1;

	/* The rewriter has spelled these out in the query. */
	inner->search_clause = NULL;
	inner->cycle_clause = NULL;

	rte->rtekind = RTE_CTE;
	rte->ctename = inner->ctename;
	rte->inFromCl = true;
	rte->eref = makeAlias(inner->ctename, inner->ctecolnames);
	rte->coltypes = inner->ctecoltypes;
	rte->coltypmods = inner->ctecoltypmods;
	rte->colcollations = inner->ctecolcollations;
	rte_set_recursion(rte);

	query = select_from_cte(rte);
	query->cteList = list_make1(inner);
	query->hasRecursive = true;
	cte->ctequery = (Node *) query;
	cte->cterecursive = false;
}

/*
 * Makes is_streaming() hold for the working table of each recursion with a streaming input.
 * PostgreSQL can still run the query.
 */
void
recursions_tag_working_tables(Query *prepared)
{
	tag_working_tables((Node *) prepared, NULL);
}

/*
 * A copy of a prepared query in which each recursion with a streaming input has a working table
 * that streams too.  PostgreSQL can no longer run those.
 */
Query *
recursions_mark_streaming(Query *prepared)
{
	Query *query = copyObject(prepared);

	mark_recursions((Node *) query, NULL);
	return query;
}

/* The SelfReferences in the query of a recursive CTE. */
List *
self_references(CommonTableExpr *cte)
{
	return self_references_in(castNode(Query, cte->ctequery), cte->ctename);
}

/* The SelfReferences, within a query, to the CTE of this name one level above it. */
List *
self_references_in(Query *query, const char *name)
{
	ReferenceWalk walk = {.name = name};

	find_self_references((Node *) query, &walk);
	return walk.found;
}

/* Whether a query is one that recursion_enclose() has made. */
static bool
is_recursion(const Query *query)
{
	return query->cteList != NIL && query->rtable != NIL &&
		   rte_is_recursion(linitial(query->rtable));
}

/* A tree walker that collects references to working tables; without a name, those not marked. */
static bool
find_self_references(Node *node, ReferenceWalk *walk)
{
	RangeTblEntry *rte = (RangeTblEntry *) node;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		walk->depth++;
		query_tree_walker((Query *) node, find_self_references, walk, QTW_EXAMINE_RTES_BEFORE);
		walk->depth--;
		return false;
	}
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, find_self_references, walk);

	if (rte->rtekind == RTE_CTE && rte->self_reference &&
		(walk->name != NULL
			 ? rte->ctelevelsup == walk->depth && strcmp(rte->ctename, walk->name) == 0
			 : rte->ctelevelsup > walk->depth && !rte_is_working_table(rte)))
	{
		SelfReference *reference = palloc(sizeof(SelfReference));

		*reference = (SelfReference){.rte = rte, .depth = walk->depth};
		walk->found = lappend(walk->found, reference);
	}
	return false;
}

/* SELECT * FROM cte */
static Query *
select_from_cte(RangeTblEntry *rte)
{
	Query *query = query_create();

	query->jointree->fromlist = list_make1(table_reference(query_add_entry(query, rte)));
	for (int i = 0; i < list_length(rte->coltypes); i++)
		query_add_output(query,
						 (Expr *) makeVar(1, (AttrNumber) (i + 1), list_nth_oid(rte->coltypes, i),
										  list_nth_int(rte->coltypmods, i),
										  list_nth_oid(rte->colcollations, i), 0));
	return query;
}

/* A tree walker that tags the working tables of streaming recursions, outer ones first. */
static bool
tag_working_tables(Node *node, void *context)
{
	Query *query = (Query *) node;
	ListCell *cell;

	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, tag_working_tables, context);
	check_stack_depth();
	if (is_recursion(query) && is_streaming(node))
	{
		foreach(cell, self_references(linitial(query->cteList)))
			rte_set_working_table(((SelfReference *) lfirst(cell))->rte);
	}
	return query_tree_walker(query, tag_working_tables, context, 0);
}

/* A tree walker that gives streaming recursions the form that is compiled, outer ones first. */
static bool
mark_recursions(Node *node, void *context)
{
	Query *query = (Query *) node;
	CommonTableExpr *cte;
	ListCell *cell;

	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, mark_recursions, context);
	check_stack_depth();
	if (!is_recursion(query) || !is_streaming(node))
		return query_tree_walker(query, mark_recursions, context, 0);

	/* As a subquery, the working table gets the planner's treatment of whole-row references. */
	cte = linitial(query->cteList);
	foreach(cell, self_references(cte))
	{
		RangeTblEntry *rte = ((SelfReference *) lfirst(cell))->rte;
		RangeTblEntry *inner = copyObject(rte);
		Alias *names = rte->eref;

		inner->ctelevelsup++;
		rte_set_working_table(inner);
		*rte = *subquery_entry(select_from_cte(inner), names->aliasname);
		rte->eref = names;
	}
	inline_remaining_ctes(cte->ctequery, NULL);
	flatten_streaming_levels(cte->ctequery, NULL);
	return query_tree_walker(query, mark_recursions, context, 0);
}

/* A tree walker that inlines the CTEs which had to stay while PostgreSQL might run the query. */
static bool
inline_remaining_ctes(Node *node, void *context)
{
	int copied = 0;

	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, inline_remaining_ctes, context);
	query_inline_ctes((Query *) node, &copied);
	return query_tree_walker((Query *) node, inline_remaining_ctes, context, 0);
}

/* A tree walker that prepares the levels of a query that stream only by way of a working table. */
static bool
flatten_streaming_levels(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, flatten_streaming_levels, context);
	if (!is_streaming(node))
		return false;
	query_flatten_references((Query *) node);
	return query_tree_walker((Query *) node, flatten_streaming_levels, context, 0);
}
