/*
 * functions.c
 *	  streamext.compact() and streamext.mars3_storage().
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "commands/tablecmds.h"
#include "funcapi.h"
#include "utils/fmgrprotos.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "mars3/internal.h"

PG_FUNCTION_INFO_V1(mars3_compact);
PG_FUNCTION_INFO_V1(mars3_storage);

static void check_exists(Oid relid);
static List *lock_leaves(Oid relid, LOCKMODE lockmode);

/* Seals every row and merges the groups into one run, with writers locked out until commit. */
Datum
mars3_compact(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	SealRules rules = {.thorough = true, .min_rows = 1, .max_rows = PG_INT64_MAX};
	ListCell *cell;

	PreventCommandIfReadOnly("streamext.compact()");
	PreventCommandIfParallelMode("streamext.compact()");
	check_exists(relid);
	if (!mars3_owns_table(relid))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_TABLE, get_rel_name(relid));
	if (IsolationUsesXactSnapshot() || InSecurityRestrictedOperation())
		ereport(ERROR, errcode(ERRCODE_INVALID_TRANSACTION_STATE),
				errmsg("streamext.compact() cannot run under a snapshot that is kept"),
				errhint("Call it directly, in a READ COMMITTED transaction."));

	foreach(cell, lock_leaves(relid, ExclusiveLock))
	{
		Relation table = table_open(lfirst_oid(cell), NoLock);

		CheckTableNotInUse(table, "compact");
		mars3_ensure_toast(table);
		if (mars3_seal(table, rules) > 0)
			CacheInvalidateRelcache(table);
		table_close(table, NoLock);
	}
	PG_RETURN_VOID();
}

/* What a table holds in each tier, and how well it is compressed. */
Datum
mars3_storage(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	TierTotals sum = {0};
	int64 unsealed = 0;
	int64 row_bytes = 0;
	int64 column_bytes = 0;
	Datum values[9];
	bool nulls[9] = {false};
	TupleDesc desc;
	ListCell *cell;

	check_exists(relid);
	if (pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, get_rel_name(relid));
	if (check_enable_rls(relid, InvalidOid, true) == RLS_ENABLED)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for the storage of table \"%s\"", get_rel_name(relid)),
				errdetail("The figures would count rows that row security hides."),
				errhint("Call it as the table's owner, or as a role with BYPASSRLS."));
	foreach(cell, lock_leaves(relid, AccessShareLock))
	{
		Relation table = table_open(lfirst_oid(cell), NoLock);
		TierTotals totals = tier_totals(table, GetActiveSnapshot());
		Oid toast = table->rd_rel->reltoastrelid;

		sum.groups += totals.groups;
		sum.rows += totals.rows;
		sum.deleted += totals.deleted;
		sum.heap_bytes += totals.heap_bytes;
		sum.stored_bytes += totals.stored_bytes;
		unsealed += mars3_count_unsealed(table, GetActiveSnapshot(), PG_INT64_MAX);
		row_bytes += (int64) table_relation_size(table, MAIN_FORKNUM);
		if (OidIsValid(toast))
			column_bytes +=
				DatumGetInt64(DirectFunctionCall1(pg_total_relation_size, ObjectIdGetDatum(toast)));
		table_close(table, NoLock);
	}

	values[0] = Int64GetDatum(unsealed);
	values[1] = Int64GetDatum(sum.rows - sum.deleted);
	values[2] = Int64GetDatum(sum.deleted);
	values[3] = Int64GetDatum(sum.groups);
	values[4] = Int64GetDatum(row_bytes);
	values[5] = Int64GetDatum(column_bytes);
	values[6] = Int64GetDatum(sum.heap_bytes);
	values[7] = Int64GetDatum(sum.stored_bytes);
	values[8] = Float8GetDatum((double) sum.heap_bytes / (double) Max(1, sum.stored_bytes));
	nulls[8] = sum.groups == 0;
	if (get_call_result_type(fcinfo, NULL, &desc) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "return type must be a row type");
	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(desc), values, nulls)));
}

/* Raises an error unless there is a relation with this OID. */
static void
check_exists(Oid relid)
{
	if (get_rel_name(relid) == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", relid));
}

/*
 * Locks a table with its partitions, and returns those that use mars3; raises an error if none
 * does.
 */
static List *
lock_leaves(Oid relid, LOCKMODE lockmode)
{
	Relation rel = relation_open(relid, lockmode);
	List *tables = list_make1_oid(relid);
	List *leaves = NIL;
	ListCell *cell;

	if (RELATION_IS_OTHER_TEMP(rel))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot access temporary tables of other sessions"));
	if (rel->rd_rel->relkind == RELKIND_PARTITIONED_TABLE)
		tables = find_all_inheritors(relid, lockmode, NULL);
	foreach(cell, tables)
	{
		if (is_mars3_oid(lfirst_oid(cell)) &&
			RELKIND_HAS_TABLE_AM(get_rel_relkind(lfirst_oid(cell))))
			leaves = lappend_oid(leaves, lfirst_oid(cell));
	}
	if (leaves == NIL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a mars3 table", RelationGetRelationName(rel)),
				errhint("Give a table that is stored USING mars3, or has such partitions."));
	relation_close(rel, NoLock);
	return leaves;
}
