/*
 * references.c
 *	  Limits the number of a query's streaming references.
 *
 * Planning takes more than linear time and memory in the length of a chain of joins or of nested
 * queries.  Subqueries that stand side by side in expressions are planned one at a time.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "plan/plan.h"
#include "plan/prepare/prepare.h"

static int count_chained(Query *query);
static bool find_largest_subquery(Node *node, int *most);
static void check_limit(int references, int limit);

/* Raises an error if a prepared query has too many streaming references. */
void
check_reference_limits(Query *query)
{
	check_limit(count_chained(query), MAX_STREAMING_REFERENCES);
	check_limit(list_length(streaming_entries(query)), MAX_REFERENCES_WITH_SUBQUERIES);
}

/*
 * The streaming references in a query's FROM clause, and in its largest subquery in an expression.
 */
static int
count_chained(Query *query)
{
	int count = 0;
	ListCell *cell;

	check_stack_depth();
	query_tree_walker(query, find_largest_subquery, &count, QTW_IGNORE_RT_SUBQUERIES);
	foreach(cell, query->rtable)
	{
		RangeTblEntry *rte = lfirst(cell);

		if (rte->rtekind == RTE_SUBQUERY)
			count += count_chained(rte->subquery);
		else if (is_input(rte))
			count++;
	}
	return count;
}

/* A tree walker that raises *most to count_chained() of each subquery. */
static bool
find_largest_subquery(Node *node, int *most)
{
	int count;

	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, find_largest_subquery, most);
	count = count_chained((Query *) node);
	*most = Max(*most, count);
	return false;
}

/* Raises an error if a number of streaming references exceeds its limit. */
static void
check_limit(int references, int limit)
{
	if (references > limit)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("query exceeds the limit of %d streaming references", limit),
				errhint("Split it into several streams that feed each other."));
}
