/*
 * late_index.c
 *	  Keeps a term from relying on a unique index that is newer than its snapshot.
 *
 * CREATE INDEX does not wait for a batch.  The batch may then still see the
 * duplicates that were deleted to make way for the index, and a join that stopped
 * at the first match would miss one.
 */
#include "postgres.h"

#include "access/xact.h"
#include "optimizer/plancat.h"
#include "tcop/tcopprot.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "engine/internal.h"

static get_relation_info_hook_type next_info_hook;
static bool is_planning = false;

static void distrust_late_indexes(PlannerInfo *root, Oid relid, bool is_parent, RelOptInfo *rel);

/* Plans a query for the active snapshot.  The plan is transient if a later one would do better. */
PlannedStmt *
plan_for_snapshot(Query *query, const char *text)
{
	static bool installed = false;
	bool was_planning = is_planning;
	PlannedStmt *statement;

	if (!installed)
	{
		next_info_hook = get_relation_info_hook;
		get_relation_info_hook = distrust_late_indexes;
		installed = true;
	}

	is_planning = true;
	PG_TRY();
	{
		statement = pg_plan_query(query, text, 0, NULL);
	}
	PG_FINALLY();
	{
		is_planning = was_planning;
	}
	PG_END_TRY();
	return statement;
}

/* Whether an index may have come after the active snapshot. */
bool
index_is_late(Relation index)
{
	TransactionId creator = HeapTupleHeaderGetXmin(index->rd_indextuple->t_data);

	return !TransactionIdIsCurrentTransactionId(creator) &&
		   XidInMVCCSnapshot(creator, GetActiveSnapshot());
}

/* get_relation_info_hook */
static void
distrust_late_indexes(PlannerInfo *root, Oid relid, bool is_parent, RelOptInfo *rel)
{
	ListCell *cell;

	if (next_info_hook != NULL)
		next_info_hook(root, relid, is_parent, rel);
	foreach(cell, is_planning ? rel->indexlist : NIL)
	{
		IndexOptInfo *info = lfirst(cell);
		Relation index;

		if (!info->unique || info->hypothetical)
			continue;
		index = index_open(info->indexoid, NoLock);
		if (index_is_late(index))
		{
			info->unique = false;
			root->glob->transientPlan = true;
		}
		index_close(index, NoLock);
	}
}
