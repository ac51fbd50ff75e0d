/*
 * internal_schema.c
 *	  Keeps the DDL of ordinary roles out of the internal schema.
 *
 * A database's owner may look names up there, in order to dump it, and may also own
 * state tables.  Guard triggers stop writes to those.  Here the schema is hidden
 * from every other statement that could change them, and from search_path.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_namespace.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"

#include "capture/capture.h"
#include "catalog/ddl.h"
#include "catalog/names.h"
#include "ddl/access/access.h"

static ProcessUtility_hook_type next_utility_hook;
static object_access_hook_type next_access_hook;

/* How many DDL statements this process is within. */
static int ddl_depth = 0;

static void on_utility(PlannedStmt *planned, const char *text, bool read_only,
					   ProcessUtilityContext context, ParamListInfo params,
					   QueryEnvironment *environment, DestReceiver *dest,
					   QueryCompletion *completion);
static void on_object(ObjectAccessType access, Oid classid, Oid objid, int subid, void *arg);

/* Installs the hooks. */
void
internal_schema_init(void)
{
	next_utility_hook = ProcessUtility_hook != NULL ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = on_utility;
	next_access_hook = object_access_hook;
	object_access_hook = on_object;
}

/* Whether a relation is in the internal schema.  Every table of every query is asked about. */
pg_attribute_hot bool
is_internal_relation(Oid relid)
{
	Oid schema = get_rel_namespace(relid);

	return schema >= FirstNormalObjectId && schema == get_namespace_oid(INTERNAL_SCHEMA, true);
}

/*
 * Refuses a trigger on an internal table, even to a superuser.  Most writes to those fire no
 * trigger, so a tool that copies a table and follows its changes by one would lose them.
 */
void
refuse_trigger_on_internal(const CreateTrigStmt *stmt)
{
	Oid relid = RangeVarGetRelid(stmt->relation, NoLock, true);
	bool is_restored =
		strcmp(stmt->trigname, GUARD_TRIGGER) == 0 || capture_trigger_log_id(stmt->trigname) != 0;

	if (is_internal_relation(relid) && !is_restored)
		ereport(
			ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("cannot create a trigger on \"%s\", which is part of a stream",
				   get_rel_name(relid)),
			errdetail("Changes to it fire no triggers."),
			errhint("Leave out schema %s.  VACUUM FULL can compact its tables.", INTERNAL_SCHEMA));
}

/* ProcessUtility_hook */
static pg_attribute_hot void
on_utility(PlannedStmt *planned, const char *text, bool read_only, ProcessUtilityContext context,
		   ParamListInfo params, QueryEnvironment *environment, DestReceiver *dest,
		   QueryCompletion *completion)
{
	if (GetCommandLogLevel(planned->utilityStmt) != LOGSTMT_DDL)
	{
		next_utility_hook(planned, text, read_only, context, params, environment, dest, completion);
		return;
	}
	ddl_depth++;
	PG_TRY();
	{
		next_utility_hook(planned, text, read_only, context, params, environment, dest, completion);
	}
	PG_FINALLY();
	{
		ddl_depth--;
	}
	PG_END_TRY();
}

/* object_access_hook.  A search that raises no error is one for search_path. */
static pg_attribute_hot void
on_object(ObjectAccessType access, Oid classid, Oid objid, int subid, void *arg)
{
	ObjectAccessNamespaceSearch *search = arg;
	const char *name;

	if (next_access_hook != NULL)
		next_access_hook(access, classid, objid, subid, arg);
	if (access != OAT_NAMESPACE_SEARCH || (search->ereport_on_violation && ddl_depth == 0))
		return;
	name = get_namespace_name(objid);
	if (name == NULL || strcmp(name, INTERNAL_SCHEMA) != 0 || superuser())
		return;
	search->result = false;
	if (search->ereport_on_violation)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for schema %s", name),
				errhint("Its relations are parts of streams.  Use ALTER STREAM or DROP STREAM."));
}
