/*
 * late_constraint.c
 *	  Keeps PostgreSQL's planner from relying on a constraint that is newer than the snapshot.
 *
 * The planner reads the latest catalog.  Most DDL waits for a batch, which locks its tables before
 * it takes its snapshot, but CREATE UNIQUE INDEX, VALIDATE CONSTRAINT and the ATTACH PARTITION
 * of a lookup do not.  The batch may then still see the rows that were changed to make way for
 * them.  Foreign keys need nothing: the planner uses them only for estimates.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "optimizer/cost.h"
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "tcop/tcopprot.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"

#include "compat/compat.h"
#include "term/scans.h"

static get_relation_info_hook_type next_info_hook;
static bool is_planning = false;

static void on_relation_info(PlannerInfo *root, Oid relid, bool is_parent, RelOptInfo *rel);
static void distrust_late_indexes(PlannerInfo *root, RelOptInfo *rel);
static bool is_late_partition(const PlannerInfo *root, Oid relid, const RelOptInfo *rel);
static bool is_late(HeapTuple catalog_row);

/* Plans a query for the active snapshot.  The plan is transient if a later one would do better. */
PlannedStmt *
plan_for_snapshot(Query *query, const char *text)
{
	static bool installed = false;
	bool was_planning = is_planning;
	int exclusion = constraint_exclusion;
	PlannedStmt *statement;

	if (!installed)
	{
		next_info_hook = get_relation_info_hook;
		get_relation_info_hook = on_relation_info;
		installed = true;
	}

	/* This turns off proofs from CHECK and NOT NULL constraints, but not partition pruning. */
	constraint_exclusion = CONSTRAINT_EXCLUSION_OFF;
	is_planning = true;
	PG_TRY();
	{
		statement = pg_plan_query(query, text, 0, NULL);
	}
	PG_FINALLY();
	{
		is_planning = was_planning;
		constraint_exclusion = exclusion;
	}
	PG_END_TRY();
	return statement;
}

/* Whether an index may have come after the active snapshot. */
bool
index_is_late(Relation index)
{
	return is_late(index->rd_indextuple);
}

/* The get_relation_info_hook, which hides from a term's planner what the snapshot may not obey. */
static void
on_relation_info(PlannerInfo *root, Oid relid, bool is_parent, RelOptInfo *rel)
{
	if (next_info_hook != NULL)
		next_info_hook(root, relid, is_parent, rel);
	if (!is_planning)
		return;
	compat_distrust_not_null(rel);
	distrust_late_indexes(root, rel);
	if (is_late_partition(root, relid, rel))
	{
		mark_dummy_rel(rel);
		root->glob->transientPlan = true;
	}
}

/* Takes the uniqueness from late indexes: a join that stopped at the first match would miss one. */
static void
distrust_late_indexes(PlannerInfo *root, RelOptInfo *rel)
{
	ListCell *cell;

	foreach(cell, rel->indexlist)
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

/* Whether a table is read by way of a parent to which it was attached after the snapshot. */
static bool
is_late_partition(const PlannerInfo *root, Oid relid, const RelOptInfo *rel)
{
	Relation inherits;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	bool result;

	if (rel->reloptkind != RELOPT_OTHER_MEMBER_REL ||
		get_rel_relkind(root->append_rel_array[rel->relid]->parent_reloid) !=
			RELKIND_PARTITIONED_TABLE)
		return false;
	inherits = table_open(InheritsRelationId, AccessShareLock);
	ScanKeyInit(&key, Anum_pg_inherits_inhrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relid));
	scan = systable_beginscan(inherits, InheritsRelidSeqnoIndexId, true, NULL, 1, &key);
	tuple = systable_getnext(scan);

	/* DETACH CONCURRENTLY updates the row, and the planner itself goes by the snapshot then. */
	result =
		tuple != NULL && !((Form_pg_inherits) GETSTRUCT(tuple))->inhdetachpending && is_late(tuple);
	systable_endscan(scan);
	table_close(inherits, AccessShareLock);
	return result;
}

/* Whether a catalog row was written by a transaction that the active snapshot does not see. */
static bool
is_late(HeapTuple catalog_row)
{
	TransactionId writer = HeapTupleHeaderGetXmin(catalog_row->t_data);

	return !TransactionIdIsCurrentTransactionId(writer) &&
		   XidInMVCCSnapshot(writer, GetActiveSnapshot());
}
