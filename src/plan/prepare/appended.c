/*
 * appended.c
 *	  Keeps the columns that were appended to a stream with history NULL in its older groups.
 *
 * Such a group has had rows that the new aggregates never saw.  So the aggregates of each
 * generation get accumulators of their own, after all earlier ones.  An older group lacks those,
 * and each of them gives NULL for it, even count(*).  That tells the select list which groups to
 * leave NULL:
 *
 *	coalesce(sum(v), 0)		becomes		CASE WHEN count(*) IS NOT NULL THEN coalesce(sum(v), 0) END
 *
 * An Aggref has its generation in "aggno", which is otherwise unset until PostgreSQL plans it.
 * equal() compares that field, so calls of different generations are never merged.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"

#include "plan/prepare/appended.h"
#include "plan/stages/aggregate.h"
#include "querytree/querytree.h"

/* A generation is recorded as a choice: this, and the number of columns before it. */
#define APPENDED_PREFIX "appended_after="

typedef struct Tagging
{
	int generation;
	int depth;
} Tagging;

static void mask_query(Query *query, List *widths);
static void mask_entry(Query *query, TargetEntry *entry, int generation);
static bool tag_aggregates(Node *node, Tagging *tagging);

/* Adds to a stream's choices that columns have been appended to this many. */
List *
appended_record(List *choices, int nformer)
{
	return lappend(list_copy(choices), psprintf(APPENDED_PREFIX "%d", nformer));
}

/* How many columns a stream had before each generation, oldest first. */
List *
appended_widths(List *choices)
{
	List *widths = NIL;
	ListCell *cell;

	foreach(cell, choices)
	{
		const char *choice = lfirst(cell);

		if (strncmp(choice, APPENDED_PREFIX, strlen(APPENDED_PREFIX)) == 0)
			widths = lappend_int(widths, (int) strtol(choice + strlen(APPENDED_PREFIX), NULL, 10));
	}
	return widths;
}

/*
 * Does appended_widths() if a plan may retract an older row with values in the appended columns,
 * which the stream's table does not have.  The masked groups of a single stage have none.
 */
List *
appended_unmasked_widths(const StreamPlan *plan, List *choices)
{
	List *widths = appended_widths(choices);
	ListCell *cell;

	if (widths == NIL || list_length(((Stage *) llast(plan->stages))->blocks) > 1)
		return widths;
	foreach(cell, plan->stages)
	{
		const AggregateStage *stage = lfirst(cell);

		if (stage->stage.kind == STAGE_AGGREGATE && stage->arguments != NIL &&
			((FoldArgument *) llast(stage->arguments))->generation > 0)
			return NIL;
	}
	return widths;
}

/* Makes a stream's query give NULL for older groups in its appended columns, and returns it. */
Query *
appended_mask(Query *query, List *choices)
{
	List *widths = appended_widths(choices);

	if (widths != NIL)
		mask_query(query, widths);
	return query;
}

/* The generation of an aggregate, or of a column that stands for one. */
int
appended_generation(const Node *call)
{
	return IsA(call, Aggref) ? Max(((const Aggref *) call)->aggno, 0) : 0;
}

/* Orders the calls of a grouping by generation, and otherwise as they are. */
List *
appended_sort_calls(List *calls)
{
	List *sorted = NIL;
	ListCell *cell;

	for (int generation = 0; list_length(sorted) < list_length(calls); generation++)
	{
		foreach(cell, calls)
		{
			if (appended_generation(lfirst(cell)) == generation)
				sorted = lappend(sorted, lfirst(cell));
		}
	}
	return sorted;
}

/* Masks the appended columns of a grouped query, or of the grouped parts of a UNION ALL. */
static void
mask_query(Query *query, List *widths)
{
	ListCell *cell;
	ListCell *width;

	if (query->setOperations != NULL)
	{
		foreach(cell, query->rtable)
		{
			if (lfirst_node(RangeTblEntry, cell)->rtekind == RTE_SUBQUERY)
				mask_query(lfirst_node(RangeTblEntry, cell)->subquery, widths);
		}
		return;
	}
	if (!is_grouped(query))
		return;

	foreach(cell, query->targetList)
	{
		TargetEntry *entry = lfirst(cell);
		int generation = 0;

		foreach(width, widths)
			generation += entry->resno > lfirst_int(width);
		if (generation > 0 && !entry->resjunk)
			mask_entry(query, entry, generation);
	}
}

/* Masks one column.  If the query also groups or sorts by it, a junk copy serves for that. */
static void
mask_entry(Query *query, TargetEntry *entry, int generation)
{
	Aggref *is_known = aggregate_call(F_COUNT_, INT8OID, NULL);

	if (entry->ressortgroupref != 0)
	{
		TargetEntry *junk = copyObject(entry);

		junk->resno = (AttrNumber) (list_length(query->targetList) + 1);
		junk->resjunk = true;
		query->targetList = lappend(query->targetList, junk);
		entry->ressortgroupref = 0;
	}
	entry->expr = filtered_expr(entry->expr, null_test((Expr *) is_known, IS_NOT_NULL));
	(void) tag_aggregates((Node *) entry->expr, &(Tagging){.generation = generation});
	query->hasAggs = true;
}

/* A tree walker that gives a generation to the aggregates of the outermost query. */
static bool
tag_aggregates(Node *node, Tagging *tagging)
{
	if (node == NULL)
		return false;
	if (IsA(node, Aggref) && (int) ((Aggref *) node)->agglevelsup == tagging->depth)
		((Aggref *) node)->aggno = tagging->generation;
	if (!IsA(node, Query))
		return expression_tree_walker(node, tag_aggregates, tagging);

	tagging->depth++;
	(void) query_tree_walker((Query *) node, tag_aggregates, tagging, 0);
	tagging->depth--;
	return false;
}
