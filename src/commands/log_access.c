/*
 * log_access.c
 *	  Lets a query read a change log only if it could read the log's source.
 *
 * Whoever dumps has SELECT on every log, and a chunk's output function checks the
 * rest.  That is enough for COPY.  But a query needs no output function to learn
 * a chunk's bytes: it can hash them, or compare rows by binary image.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_class.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "catalog/ddl.h"
#include "catalog/streams.h"
#include "commands/log_access.h"

static ExecutorStart_hook_type next_start_hook;

static void on_executor_start(QueryDesc *query, int flags);
static bool is_log(Oid relid);
static void check_source_of(Oid log);

/* Installs the hook. */
void
log_access_init(void)
{
	next_start_hook = ExecutorStart_hook != NULL ? ExecutorStart_hook : standard_ExecutorStart;
	ExecutorStart_hook = on_executor_start;
}

/* ExecutorStart_hook.  PostgreSQL's own checks come first. */
static void
on_executor_start(QueryDesc *query, int flags)
{
	ListCell *cell;

	next_start_hook(query, flags);
	foreach(cell, query->plannedstmt->rtable)
	{
		const RangeTblEntry *rte = lfirst(cell);

		if (rte->rtekind == RTE_RELATION && rte->relid >= FirstNormalObjectId && is_log(rte->relid))
			check_source_of(rte->relid);
	}
}

/* Whether a relation is a change log.  Every table of every query is asked about. */
static bool
is_log(Oid relid)
{
	char *name = get_rel_name(relid);

	return name != NULL && strncmp(name, "log_", strlen("log_")) == 0 &&
		   internal_relid(name) == relid;
}

/* Raises unless the user may see every row of the table that a log depends on. */
static void
check_source_of(Oid log)
{
	ListCell *cell;

	foreach(cell, ddl_dependencies(RelationRelationId, log))
	{
		const ObjectAddress *source = lfirst(cell);

		if (source->classId == RelationRelationId &&
			(pg_class_aclcheck(source->objectId, GetUserId(), ACL_SELECT) != ACLCHECK_OK ||
			 check_enable_rls(source->objectId, InvalidOid, true) == RLS_ENABLED))
			ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
					errmsg("permission denied for the change log of table %s",
						   get_rel_name(source->objectId)),
					errhint("Reading it needs SELECT on the table, free of row security."));
	}
}
