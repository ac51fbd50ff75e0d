/*
 * probe_split.c
 *	  Splits a block with many probes into the join of its other inputs, and the probes.
 *
 * A term for each changed probe would join all other probes, which is quadratic in their number.
 * With the split, term/probes.c finds the rows that any change concerns, and probes only those.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"

#include "compat/compat.h"
#include "plan/plan.h"
#include "plan/planner.h"
#include "plan/rewrite/rewrite.h"
#include "plan/stages/stages.h"
#include "querytree/querytree.h"

static SelectBlock *finder_block(Planner *planner, Query *query, const Query *outer, Index probe);

/* Gives a finished block a ProbeSplit, if it has more than MAX_PROBE_TERMS probes. */
void
block_split_probes(Planner *planner, SelectBlock *block)
{
	Bitmapset *others = item_varnos((Node *) block->query->jointree);
	Query *probed = block->query;
	List *probes = NIL;
	ProbeSplit *split;
	Query *outer;
	ListCell *cell;

	foreach(cell, block->inputs)
	{
		const BlockInput *input = lfirst(cell);

		if (!input->collection->is_probe)
			continue;
		probes = lappend_int(probes, (int) input->varno);
		others = bms_del_member(others, (int) input->varno);
	}
	if (list_length(probes) <= MAX_PROBE_TERMS)
		return;

	outer = block_extract(&probed, others, block_conditions_within(probed, others), NIL);
	block->probe_split = split = palloc0(sizeof(ProbeSplit));
	split->outer = block_finish(planner, outer);
	split->rows = collection_create(planner, desc_of_exprs(query_outputs(outer)));
	block_bind_extracted(probed, split->rows);
	split->probed = block_finish(planner, probed);
	foreach(cell, probes)
		split->finders =
			lappend(split->finders, finder_block(planner, block->query, outer, lfirst_int(cell)));
}

/*
 * The block that joins the outer rows of a query to one of its probes, and to the earlier ones
 * that the probe's key is computed from.  It yields only the columns of the outer rows.
 */
static SelectBlock *
finder_block(Planner *planner, Query *query, const Query *outer, Index probe)
{
	Bitmapset *varnos = block_items_needed_for(
		query, bms_add_member(item_varnos((Node *) outer->jointree), (int) probe));
	Query finder = *query;
	ListCell *cell;

	finder.targetList = outer->targetList;
	finder.hasTargetSRFs = false;
	finder.jointree = makeFromExpr(NIL, outer->jointree->quals);
	foreach(cell, query->jointree->fromlist)
	{
		if (bms_is_subset(item_varnos(lfirst(cell)), varnos))
			finder.jointree->fromlist = lappend(finder.jointree->fromlist, lfirst(cell));
	}
	query = copyObject(&finder);
	query_clear_unused_entries(query);
	return block_finish(planner, query);
}
