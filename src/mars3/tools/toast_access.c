/*
 * toast_access.c
 *	  Lets only superusers query the TOAST relation of a mars3 table.
 *
 * That relation holds every column of every sealed row, deleted ones included, and
 * has no row security or column privileges.  pg_read_all_data may select from any
 * TOAST relation.  PostgreSQL itself refuses to write to one, or to COPY from it.
 */
#include "postgres.h"

#include "catalog/dependency.h"
#include "executor/executor.h"
#include "utils/lsyscache.h"

#include "mars3/internal.h"

static ExecutorStart_hook_type next_start_hook;

static void on_executor_start(QueryDesc *query, int flags);
static void check_toast_is_readable(Oid toast);

/* Installs the executor hook that guards the column tier's TOAST relation. */
void
mars3_toast_access_init(void)
{
	next_start_hook = ExecutorStart_hook != NULL ? ExecutorStart_hook : standard_ExecutorStart;
	ExecutorStart_hook = on_executor_start;
}

/* ExecutorStart_hook.  PostgreSQL's own privilege checks come first. */
static pg_attribute_hot void
on_executor_start(QueryDesc *query, int flags)
{
	ListCell *cell;

	next_start_hook(query, flags);
	foreach(cell, query->plannedstmt->rtable)
	{
		const RangeTblEntry *rte = lfirst(cell);

		if (rte->rtekind == RTE_RELATION && rte->relkind == RELKIND_TOASTVALUE)
			check_toast_is_readable(rte->relid);
	}
}

/* Raises an error if a TOAST relation is a column tier and the user is no superuser. */
static void
check_toast_is_readable(Oid toast)
{
	Oid table;
	int32 column;

	/* Despite its name, sequenceIsOwned() finds the table that any relation depends on. */
	if (!superuser() && sequenceIsOwned(toast, DEPENDENCY_INTERNAL, &table, &column) &&
		is_mars3_oid(table))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for the TOAST relation of mars3 table \"%s\"",
					   get_rel_name(table)),
				errhint("It holds the table's sealed rows.  Query the table instead."));
}
