/*
 * compat.h
 *	  Every difference between PostgreSQL 15, 16, 17 and 18 that concerns us.
 */
#ifndef STREAMEXT_COMPAT_COMPAT_H
#define STREAMEXT_COMPAT_COMPAT_H

#include "access/genam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "commands/defrem.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "lib/dshash.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "parser/parse_relation.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"
#include "storage/lock.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#if PG_VERSION_NUM < 150000 || PG_VERSION_NUM >= 190000
#error "streamext supports PostgreSQL 15 to 18"
#endif

/* Older ones cannot say whether the session's user is a superuser. */
#if PG_VERSION_NUM < 150009 || (PG_VERSION_NUM >= 160000 && PG_VERSION_NUM < 160005) ||            \
	PG_VERSION_NUM == 170000
#error "streamext needs PostgreSQL 15.9, 16.5, 17.1 or a later release"
#endif

#ifndef HAVE_INT128
#error "streamext needs a compiler with 128-bit integers"
#endif

/* A memory context's alloc method takes flags from 17 on. */
#if PG_VERSION_NUM >= 170000
#define ALLOC_METHOD_PARAMS MemoryContext context, Size size, int flags
#define ALLOC_METHOD_ARGS context, size, flags
#else
#define ALLOC_METHOD_PARAMS MemoryContext context, Size size
#define ALLOC_METHOD_ARGS context, size
#endif

/* Goes before the declaration of a function that does not return. */
#if PG_VERSION_NUM < 180000
#define pg_noreturn pg_attribute_noreturn()
#endif

/*
 * Privileges
 */
#if PG_VERSION_NUM >= 160000
#include "varatt.h"

#define pg_class_ownercheck(relid, role) object_ownercheck(RelationRelationId, relid, role)
#define pg_namespace_aclcheck(schema, role, mode)                                                  \
	object_aclcheck(NamespaceRelationId, schema, role, mode)
#define pg_proc_aclcheck(function, role, mode)                                                     \
	object_aclcheck(ProcedureRelationId, function, role, mode)
#endif

/* ExecutorCheckPerms_hook gets a list "permissions" of CompatPermissions. */
#if PG_VERSION_NUM >= 160000
typedef RTEPermissionInfo CompatPermission;

#define PERMISSION_HOOK_PARAMS List *range_table, List *permissions, bool raises
#define PERMISSION_HOOK_ARGS range_table, permissions, raises
#else
typedef RangeTblEntry CompatPermission;

#define PERMISSION_HOOK_PARAMS List *permissions, bool raises
#define PERMISSION_HOOK_ARGS permissions, raises
#endif

/* The column of pg_get_publication_tables() that has the table's OID. */
#if PG_VERSION_NUM >= 160000
#define COMPAT_PUBLISHED_RELID_COLUMN 2
#else
#define COMPAT_PUBLISHED_RELID_COLUMN 1
#endif

/* All settings of this process, and in *count their number. */
#if PG_VERSION_NUM >= 160000
#define compat_all_settings(count) get_guc_variables(count)
#else
#define compat_all_settings(count) (*(count) = GetNumConfigOptions(), get_guc_variables())
#endif

/* Clears from one level of a query the lists of columns on which it needs the SELECT privilege. */
static inline void
compat_forget_selected_columns(Query *query)
{
	ListCell *cell;

#if PG_VERSION_NUM >= 160000
	foreach(cell, query->rteperminfos)
		lfirst_node(RTEPermissionInfo, cell)->selectedCols = NULL;
#else
	foreach(cell, query->rtable)
		lfirst_node(RangeTblEntry, cell)->selectedCols = NULL;
#endif
}

/* Raises unless the current user may read the relations of this one query level. */
static inline void
compat_check_permissions(Query *query)
{
#if PG_VERSION_NUM >= 160000
	ExecCheckPermissions(query->rtable, query->rteperminfos, true);
#else
	ExecCheckRTPerms(query->rtable, true);
#endif
}

/* Whether this transaction holds a lock on a relation, in exactly this mode. */
static inline bool
compat_holds_lock(Oid relid, LOCKMODE lockmode)
{
	LOCKTAG tag;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
#if PG_VERSION_NUM >= 170000
	return LockHeldByMe(&tag, lockmode, false);
#else
	return LockHeldByMe(&tag, lockmode);
#endif
}

/*
 * Query trees
 */

/* Makes a new relation entry of the query require SELECT. */
static inline void
compat_require_select(Query *query, RangeTblEntry *rte)
{
#if PG_VERSION_NUM >= 160000
	addRTEPermissionInfo(&query->rteperminfos, rte)->requiredPerms = ACL_SELECT;
#else
	rte->requiredPerms = ACL_SELECT;
#endif
}

/* Appends a copy of one entry of "from", with its privilege checks, to the range table of "to". */
static inline void
compat_copy_rte(Query *to, const Query *from, const RangeTblEntry *rte)
{
	RangeTblEntry *copy = copyObject(unconstify(RangeTblEntry *, rte));

#if PG_VERSION_NUM >= 160000
	if (copy->perminfoindex != 0)
	{
		to->rteperminfos =
			lappend(to->rteperminfos, copyObject(getRTEPermissionInfo(from->rteperminfos, copy)));
		copy->perminfoindex = list_length(to->rteperminfos);
	}
#endif
	to->rtable = lappend(to->rtable, copy);
}

/* References to all columns of any range table entry, with a null for each dropped one. */
static inline List *
compat_entry_columns(RangeTblEntry *rte, int varno)
{
	List *columns;

#if PG_VERSION_NUM >= 180000
	expandRTE(rte, varno, 0, VAR_RETURNING_DEFAULT, -1, true, NULL, &columns);
#else
	expandRTE(rte, varno, 0, -1, true, NULL, &columns);
#endif
	return columns;
}

/* Replaces the query's references to its GROUP BY expressions by those expressions. */
static inline void
compat_flatten_group_references(Query *query)
{
#if PG_VERSION_NUM >= 180000
	if (query->hasGroupRTE)
	{
		query->targetList = (List *) flatten_group_exprs(NULL, query, (Node *) query->targetList);
		query->havingQual = flatten_group_exprs(NULL, query, query->havingQual);
		query->hasGroupRTE = false;
	}
#endif
}

/* Whether an entry holds the GROUP BY expressions that its query refers to. */
static inline bool
compat_is_group_entry(const Query *query, const RangeTblEntry *rte)
{
#if PG_VERSION_NUM >= 180000
	return query->hasGroupRTE && rte->rtekind == RTE_GROUP;
#else
	return false;
#endif
}

/* Whether an outer join can null a column reference, as far as the reference itself says. */
static inline bool
compat_is_nulled(const Var *var)
{
#if PG_VERSION_NUM >= 160000
	return var->varnullingrels != NULL;
#else
	return false;
#endif
}

/* Records the outer joins that can null a column reference. */
static inline void
compat_set_nulling_joins(Var *var, const Bitmapset *joins)
{
#if PG_VERSION_NUM >= 160000
	var->varnullingrels = bms_copy(joins);
#endif
}

/* Makes an ascending sort clause descend, given the operator for that. */
static inline void
compat_sort_descending(SortGroupClause *clause, Oid greater)
{
	clause->sortop = greater;
	clause->nulls_first = true;
#if PG_VERSION_NUM >= 180000
	clause->reverse_sort = true;
#endif
}

/* Appends a copy of the whole range table of "from" to that of "to". */
static inline void
compat_copy_range_table(Query *to, const Query *from)
{
	ListCell *cell;

	foreach(cell, from->rtable)
		compat_copy_rte(to, from, lfirst(cell));
}

#if PG_VERSION_NUM >= 160000
#define compat_flatten_join_aliases(query, node) flatten_join_alias_vars(NULL, query, node)
#else
#define compat_flatten_join_aliases(query, node) flatten_join_alias_vars(query, node)
#endif

/* The expression of a virtual generated column over range table entry 1, or NULL. */
static inline Node *
compat_virtual_column(Relation rel, AttrNumber attnum)
{
#if PG_VERSION_NUM >= 180000
	if (TupleDescAttr(RelationGetDescr(rel), attnum - 1)->attgenerated ==
		ATTRIBUTE_GENERATED_VIRTUAL)
		return build_generation_expression(rel, attnum);
#endif
	return NULL;
}

/* Whether a column is generated when it is read. */
static inline bool
compat_is_virtual(Oid relid, AttrNumber attnum)
{
#if PG_VERSION_NUM >= 180000
	return get_attgenerated(relid, attnum) == ATTRIBUTE_GENERATED_VIRTUAL;
#else
	return false;
#endif
}

/* Whether a node is SQL/JSON, and if so the expressions that it prints and the types it parses. */
static inline bool
compat_json_conversions(Node *node, List **printed, List **parsed)
{
#if PG_VERSION_NUM >= 170000
	if (IsA(node, JsonExpr))
	{
		*parsed = list_make1_oid(((JsonExpr *) node)->returning->typid);
		return true;
	}
	if (IsA(node, JsonBehavior))
		return true;
#endif
#if PG_VERSION_NUM >= 160000
	if (IsA(node, JsonConstructorExpr))
	{
		*printed = ((JsonConstructorExpr *) node)->args;
		return true;
	}
	return IsA(node, JsonValueExpr) || IsA(node, JsonIsPredicate);
#else
	return false;
#endif
}

#if PG_VERSION_NUM >= 160000
#define COMPAT_RANGE_STRATEGY PARTITION_STRATEGY_RANGE
#else
#define COMPAT_RANGE_STRATEGY "range"
#endif

/* Whether this ALTER TABLE subcommand recomputes a generated column, firing no trigger. */
static inline bool
compat_recomputes_column(const AlterTableCmd *cmd)
{
#if PG_VERSION_NUM >= 170000
	return cmd->subtype == AT_SetExpression;
#else
	return false;
#endif
}

#if PG_VERSION_NUM >= 180000
#define get_op_btree_interpretation(opno) get_op_index_interpretation(opno)
#endif

/* From 18 on, a NOT NULL constraint can become valid while others are reading the table. */
#if PG_VERSION_NUM >= 180000
#define compat_distrust_not_null(rel) ((rel)->notnullattnums = NULL)
#else
#define compat_distrust_not_null(rel) ((void) 0)
#endif

/*
 * Execution
 */
#if PG_VERSION_NUM >= 180000
#define compat_run_executor(desc) ExecutorRun(desc, ForwardScanDirection, 0)
#define compat_index_beginscan(rel, index, snapshot, nkeys)                                        \
	index_beginscan(rel, index, snapshot, NULL, nkeys, 0)
#else
#define compat_run_executor(desc) ExecutorRun(desc, ForwardScanDirection, 0, true)
#define compat_index_beginscan(rel, index, snapshot, nkeys)                                        \
	index_beginscan(rel, index, snapshot, nkeys, 0)
#endif

/* Gives the executor state a range table of one relation, with these columns as updated. */
static inline void
compat_init_range_table(EState *estate, RangeTblEntry *rte, Bitmapset *updated)
{
#if PG_VERSION_NUM >= 160000
	List *perminfos = NIL;

	addRTEPermissionInfo(&perminfos, rte)->updatedCols = updated;
#if PG_VERSION_NUM >= 180000
	ExecInitRangeTable(estate, list_make1(rte), perminfos, bms_make_singleton(1));
#else
	ExecInitRangeTable(estate, list_make1(rte), perminfos);
#endif
#else
	rte->updatedCols = updated;
	ExecInitRangeTable(estate, list_make1(rte));
#endif
}

/* Adds the index entries of an inserted row; returns the indexes to check again later. */
static inline List *
compat_index_new_row(ResultRelInfo *info, TupleTableSlot *slot, EState *estate)
{
#if PG_VERSION_NUM >= 160000
	return ExecInsertIndexTuples(info, slot, estate, false, false, NULL, NIL, false);
#else
	return ExecInsertIndexTuples(info, slot, estate, false, false, NULL, NIL);
#endif
}

/* Updates a row and its index entries; returns the indexes to check again later. */
static inline List *
compat_update_row(ResultRelInfo *info, ItemPointer tid, TupleTableSlot *slot, EState *estate)
{
#if PG_VERSION_NUM >= 160000
	TU_UpdateIndexes which;

	simple_table_tuple_update(info->ri_RelationDesc, tid, slot, estate->es_snapshot, &which);
	if (which == TU_None || info->ri_NumIndices == 0)
		return NIL;
	return ExecInsertIndexTuples(info, slot, estate, true, false, NULL, NIL,
								 which == TU_Summarizing);
#else
	bool needed;

	simple_table_tuple_update(info->ri_RelationDesc, tid, slot, estate->es_snapshot, &needed);
	if (!needed || info->ri_NumIndices == 0)
		return NIL;
	return ExecInsertIndexTuples(info, slot, estate, true, false, NULL, NIL);
#endif
}

#if PG_VERSION_NUM >= 180000
#define compat_before_update(estate, epq, info, tid, slot)                                         \
	ExecBRUpdateTriggers(estate, epq, info, tid, NULL, slot, NULL, NULL, false)
#define compat_before_delete(estate, epq, info, tid)                                               \
	ExecBRDeleteTriggers(estate, epq, info, tid, NULL, NULL, NULL, NULL, false)
#elif PG_VERSION_NUM >= 160000
#define compat_before_update(estate, epq, info, tid, slot)                                         \
	ExecBRUpdateTriggers(estate, epq, info, tid, NULL, slot, NULL, NULL)
#define compat_before_delete(estate, epq, info, tid)                                               \
	ExecBRDeleteTriggers(estate, epq, info, tid, NULL, NULL, NULL, NULL)
#else
#define compat_before_update(estate, epq, info, tid, slot)                                         \
	ExecBRUpdateTriggers(estate, epq, info, tid, NULL, slot, NULL)
#define compat_before_delete(estate, epq, info, tid)                                               \
	ExecBRDeleteTriggers(estate, epq, info, tid, NULL, NULL)
#endif

#if PG_VERSION_NUM >= 160000
#define compat_epq_init(epq, estate) EvalPlanQualInit(epq, estate, NULL, NIL, -1, NIL)
#define compat_define_index(relid, stmt)                                                           \
	DefineIndex(relid, stmt, InvalidOid, InvalidOid, InvalidOid, -1, false, false, true, false,    \
				true)
#else
#define compat_epq_init(epq, estate) EvalPlanQualInit(epq, estate, NULL, NIL, -1)
#define compat_define_index(relid, stmt)                                                           \
	DefineIndex(relid, stmt, InvalidOid, InvalidOid, InvalidOid, false, false, true, false, true)
#endif

/*
 * Data types and shared memory
 */
#if PG_VERSION_NUM < 170000
/* Intervals are always finite. */
#define INTERVAL_IS_NOBEGIN(interval) false
#define INTERVAL_IS_NOEND(interval) false
#define INTERVAL_NOBEGIN(interval) pg_unreachable()
#define INTERVAL_NOEND(interval) pg_unreachable()

#define COMPAT_DSHASH_FUNCTIONS .compare_function = dshash_memcmp, .hash_function = dshash_memhash
#else
#define COMPAT_DSHASH_FUNCTIONS                                                                    \
	.compare_function = dshash_memcmp, .hash_function = dshash_memhash,                            \
	.copy_function = dshash_memcpy
#endif

#endif
