/*
 * hooks.c
 *	  The hooks through which queries and DDL reach the rules on access and on restores.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/objectaccess.h"
#include "tcop/utility.h"

#include "build/row_security.h"
#include "compat/compat.h"
#include "ddl/access/access.h"
#include "engine/owner/identity.h"
#include "restore/restore.h"
#include "util/revocations.h"

static ExecutorCheckPerms_hook_type next_permission_hook;
static ProcessUtility_hook_type next_utility_hook;
static object_access_hook_type next_access_hook;

static bool on_permissions(PERMISSION_HOOK_PARAMS);
static void on_utility(PlannedStmt *planned, const char *text, bool read_only,
					   ProcessUtilityContext context, ParamListInfo params,
					   QueryEnvironment *environment, DestReceiver *dest,
					   QueryCompletion *completion);
static void on_object(ObjectAccessType access, Oid classid, Oid objid, int subid, void *arg);

/* Installs the hooks. */
void
access_hooks_init(void)
{
	next_permission_hook = ExecutorCheckPerms_hook;
	ExecutorCheckPerms_hook = on_permissions;
	next_utility_hook = ProcessUtility_hook != NULL ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = on_utility;
	next_access_hook = object_access_hook;
	object_access_hook = on_object;
	internal_schema_init();
	catalog_filter_init();
	identity_init();
}

/* ExecutorCheckPerms_hook, which sees every query and COPY that PostgreSQL's checks have passed. */
static pg_attribute_hot bool
on_permissions(PERMISSION_HOOK_PARAMS)
{
	ListCell *cell;

	foreach(cell, permissions)
	{
		const CompatPermission *entry = lfirst(cell);

		if (entry->requiredPerms == 0 || entry->relid < FirstNormalObjectId)
			continue;
		check_internal_access(entry->relid,
							  OidIsValid(entry->checkAsUser) ? entry->checkAsUser : GetUserId(),
							  entry->requiredPerms, entry->selectedCols);
		if ((entry->requiredPerms & ~ACL_SELECT) == ACL_DELETE)
			restore_note_delete(entry->relid);
		else if (entry->requiredPerms != ACL_SELECT)
			restore_note_write(entry->relid);
	}
	return next_permission_hook == NULL || next_permission_hook(PERMISSION_HOOK_ARGS);
}

/* ProcessUtility_hook */
static pg_attribute_hot void
on_utility(PlannedStmt *planned, const char *text, bool read_only, ProcessUtilityContext context,
		   ParamListInfo params, QueryEnvironment *environment, DestReceiver *dest,
		   QueryCompletion *completion)
{
	Node *statement = planned->utilityStmt;
	List *permitted_streams = NIL;

	if (GetCommandLogLevel(statement) != LOGSTMT_DDL || XactReadOnly || IsInParallelMode())
	{
		next_utility_hook(planned, text, read_only, context, params, environment, dest, completion);
		return;
	}

	if (restore_takes_over(statement))
		return;
	if (IsA(statement, CreateTrigStmt))
		refuse_trigger_on_internal((CreateTrigStmt *) statement);
	if (may_take_privileges(statement))
	{
		revocations_announce();
		permitted_streams = streams_with_privileges();
	}

	next_utility_hook(planned, text, read_only, context, params, environment, dest, completion);

	CommandCounterIncrement();
	warn_of_lost_privileges(permitted_streams);
	record_policy_settings(statement);
	restore_after_statement(statement);
}

/* object_access_hook */
static pg_attribute_hot void
on_object(ObjectAccessType access, Oid classid, Oid objid, int subid, void *arg)
{
	if (next_access_hook != NULL)
		next_access_hook(access, classid, objid, subid, arg);
	if (classid != RelationRelationId || subid != 0)
		return;
	if (access == OAT_TRUNCATE || (access == OAT_DROP && get_rel_relispartition(objid) &&
								   get_rel_relkind(objid) == RELKIND_RELATION))
		restore_note_write(objid);
}
