/*
 * catalog_filter.c
 *	  Leaves the internal relations out of PostgreSQL's own lists, where they would do harm.
 *
 * The statistics of a state table quote its rows, and pg_stats knows only of the table's
 * own row security.  A publication FOR ALL TABLES lists the internal tables, although none
 * of their changes is decoded, and a subscriber would fail on one that it lacks.  So the
 * scans behind those lists get one more condition.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_statistic.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "replication/walsender.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/syscache.h"

#include "catalog/names.h"
#include "compat/compat.h"
#include "ddl/access/access.h"

PG_FUNCTION_INFO_V1(streamext_is_internal);

static set_rel_pathlist_hook_type next_pathlist_hook;

static void on_pathlist(PlannerInfo *root, RelOptInfo *rel, Index varno, RangeTblEntry *rte);
static bool lists_published_tables(const RangeTblEntry *rte);
static void exclude_internal(PlannerInfo *root, RelOptInfo *rel, AttrNumber column);

/* Installs the hook. */
void
catalog_filter_init(void)
{
	next_pathlist_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = on_pathlist;
}

/* streamext_internal.is_internal(relation) */
Datum
streamext_is_internal(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(is_internal_relation(PG_GETARG_OID(0)));
}

/* set_rel_pathlist_hook */
static pg_attribute_hot void
on_pathlist(PlannerInfo *root, RelOptInfo *rel, Index varno, RangeTblEntry *rte)
{
	if (rte->rtekind == RTE_RELATION && rte->relid == StatisticRelationId)
	{
		root->glob->dependsOnRole = true;
		if (!superuser())
			exclude_internal(root, rel, Anum_pg_statistic_starelid);
	}
	else if (rte->rtekind == RTE_FUNCTION && lists_published_tables(rte))
		exclude_internal(root, rel, COMPAT_PUBLISHED_RELID_COLUMN);

	/* A subscriber asks a WAL sender for its tables, joined to pg_class by OID. */
	if (rte->rtekind == RTE_RELATION && rte->relid == RelationRelationId && am_db_walsender &&
		!bms_is_empty(rel->attr_needed[Anum_pg_class_oid - rel->min_attr]))
		exclude_internal(root, rel, Anum_pg_class_oid);

	if (next_pathlist_hook != NULL)
		next_pathlist_hook(root, rel, varno, rte);
}

/* Whether a function scan is the one behind the view pg_publication_tables. */
static bool
lists_published_tables(const RangeTblEntry *rte)
{
	const Node *call = linitial_node(RangeTblFunction, rte->functions)->funcexpr;

	return IsA(call, FuncExpr) && ((const FuncExpr *) call)->funcid == F_PG_GET_PUBLICATION_TABLES;
}

/* Makes a scan skip the rows in which a column has the OID of an internal relation. */
static void
exclude_internal(PlannerInfo *root, RelOptInfo *rel, AttrNumber column)
{
	Oid argtype = OIDOID;
	Oid function =
		GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum("is_internal"),
						PointerGetDatum(buildoidvector(&argtype, 1)),
						ObjectIdGetDatum(get_namespace_oid(INTERNAL_SCHEMA, true)));
	Var *relid = makeVar((int) rel->relid, column, OIDOID, -1, InvalidOid, 0);
	RestrictInfo *condition;
	ListCell *cell;

	if (!OidIsValid(function))
		return;
	condition = make_simple_restrictinfo(
		root, make_notclause((Expr *) makeFuncExpr(function, BOOLOID, list_make1(relid), InvalidOid,
												   InvalidOid, COERCE_EXPLICIT_CALL)));

	/* An index scan takes its conditions from a list that its index may share with the table. */
	rel->baserestrictinfo = lappend(list_copy(rel->baserestrictinfo), condition);
	foreach(cell, rel->indexlist)
	{
		IndexOptInfo *index = lfirst(cell);

		index->indrestrictinfo = lappend(list_copy(index->indrestrictinfo), condition);
	}
}
