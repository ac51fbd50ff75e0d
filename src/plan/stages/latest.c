/*
 * latest.c
 *	  Decides how latest() and earliest() are maintained.
 *
 * Over rows that are never retracted they fold, keeping one value for each group.
 * Otherwise they are aggregates like any other, and their groups are recomputed.
 */
#include "postgres.h"

#include "compat/compat.h"
#include "functions/own.h"
#include "plan/planner.h"
#include "plan/prepare/prepare.h"
#include "plan/stages/stages.h"
#include "querytree/querytree.h"

/* Whether an aggregate is latest() or earliest(). */
bool
is_arrival_aggregate(const Aggref *call)
{
	return is_own_function(call->aggfnoid, OWN_LATEST) ||
		   is_own_function(call->aggfnoid, OWN_EARLIEST);
}

/*
 * Makes a query that calls latest() or earliest() read its rows from a stage, whose output
 * says whether they can be retracted.
 */
void
store_input_of_latest(Planner *planner, Query *query)
{
	ListCell *cell;

	foreach(cell, aggregates_in((Node *) list_make2(query->targetList, query->havingQual)))
	{
		RangeTblEntry *rte;

		if (!is_arrival_aggregate(lfirst(cell)))
			continue;
		rte = wrap_from_clause(query, NIL);
		*rte = *collection_entry(collect_blocks(planner, compile_query(planner, rte->subquery)));
		return;
	}
}

/* Whether a call is latest() or earliest(), and can be folded beside the query's other calls. */
bool
folds_by_arrival(Planner *planner, const Query *query, List *calls, const Aggref *call)
{
	return is_arrival_aggregate(call) &&
		   llast_node(RangeTblEntry, query->rtable)->rtekind == RTE_NAMEDTUPLESTORE &&
		   block_is_append_only(planner, query) && !is_streaming((Node *) query->targetList) &&
		   !is_streaming((Node *) calls);
}
