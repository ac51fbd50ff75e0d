/*
 * probe_order.c
 *	  Has a plan probe an index in the order of its keys.
 *
 * Probes of a large index are mostly cache misses, and in order they share them.
 * PostgreSQL's planner does not count that, so we add the sort to its plan.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/typcache.h"

#include "compat/compat.h"
#include "term/scans.h"

#define FEWEST_ROWS 200

/* What the sort takes for a row besides its values, roughly. */
#define SORTED_ROW_OVERHEAD 64

static bool is_worth_sorting(const Plan *outer, const Plan *inner);
static Plan *sorted_by(Plan *input, const Var *key);

/* Sorts the delta that drives a plan's nested loops.  The order of its result changes. */
void
probe_order_sort_outer(Plan *plan)
{
	for (; IsA(plan, NestLoop); plan = outerPlan(plan))
	{
		List *parameters = ((NestLoop *) plan)->nestParams;

		if (list_length(parameters) == 1 && is_worth_sorting(outerPlan(plan), innerPlan(plan)))
		{
			outerPlan(plan) =
				sorted_by(outerPlan(plan), linitial_node(NestLoopParam, parameters)->paramval);
			return;
		}
	}
}

/* Whether a nested loop probes an index for a delta that is neither small nor too large to sort. */
static bool
is_worth_sorting(const Plan *outer, const Plan *inner)
{
	if (IsA(inner, Memoize))
		inner = outerPlan(inner);
	return IsA(outer, CustomScan) && (IsA(inner, IndexScan) || IsA(inner, IndexOnlyScan)) &&
		   outer->plan_rows >= FEWEST_ROWS &&
		   outer->plan_rows * (outer->plan_width + SORTED_ROW_OVERHEAD) < work_mem * 1024.0;
}

/* A sort of a finished plan by one of its columns; the plan itself if that is not cheap. */
static Plan *
sorted_by(Plan *input, const Var *key)
{
	const TypeCacheEntry *type = lookup_type_cache(key->vartype, TYPECACHE_LT_OPR);
	Sort *sort = makeNode(Sort);
	ListCell *cell;

	if (!type->typbyval || !OidIsValid(type->lt_opr))
		return input;

	sort->plan = (Plan){.type = T_Sort,
						.plan_rows = input->plan_rows,
						.plan_width = input->plan_width,
						.lefttree = input,
						.extParam = input->extParam,
						.allParam = input->allParam};
	foreach(cell, input->targetlist)
	{
		TargetEntry *entry = lfirst(cell);

		sort->plan.targetlist =
			lappend(sort->plan.targetlist,
					makeTargetEntry((Expr *) makeVarFromTargetEntry(OUTER_VAR, entry), entry->resno,
									NULL, false));
	}
	sort->numCols = 1;
	sort->sortColIdx = palloc(sizeof(AttrNumber));
	sort->sortOperators = palloc(sizeof(Oid));
	sort->collations = palloc0(sizeof(Oid));
	sort->nullsFirst = palloc0(sizeof(bool));
	*sort->sortColIdx = key->varattno;
	*sort->sortOperators = type->lt_opr;
	return &sort->plan;
}
