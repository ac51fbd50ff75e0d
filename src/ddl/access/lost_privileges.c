/*
 * lost_privileges.c
 *	  Warns when a statement takes from a stream's owner what the stream needs.
 *
 * The batch's own checks decide, in engine/definition.c.  The ones here only foresee that
 * from the system catalogs, so a REVOKE locks no stream and runs no code on a stream's behalf.
 */
#include "postgres.h"

#include "catalog/objectaddress.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_rewrite.h"
#include "rewrite/rewriteSupport.h"
#include "utils/rls.h"

#include "catalog/ddl.h"
#include "catalog/names.h"
#include "catalog/streams.h"
#include "catalog/temporary.h"
#include "compat/compat.h"
#include "ddl/access/access.h"
#include "engine/owner/privileges.h"
#include "util/relation.h"

static const char *missing_privilege(const Stream *stream);
static const char *missing_on_object(const ObjectAddress *object, Oid owner);

/* Whether a statement is of a kind that can cost a role a privilege, or subject it to policies. */
bool
may_take_privileges(const Node *statement)
{
	ListCell *cell;

	switch (nodeTag(statement))
	{
		case T_GrantStmt:
			return !((const GrantStmt *) statement)->is_grant;
		case T_AlterObjectSchemaStmt:
		case T_AlterOwnerStmt:
		case T_AlterRoleStmt:
		case T_DropOwnedStmt:
		case T_DropRoleStmt:
		case T_GrantRoleStmt:
		case T_ReassignOwnedStmt:
			return true;
		case T_AlterTableStmt:
			foreach(cell, ((const AlterTableStmt *) statement)->cmds)
			{
				AlterTableType type = lfirst_node(AlterTableCmd, cell)->subtype;

				if (type == AT_EnableRowSecurity || type == AT_ForceRowSecurity ||
					type == AT_ChangeOwner)
					return true;
			}
			return false;
		default:
			return false;
	}
}

/* The numbers of the streams whose owners have all that they need. */
List *
streams_with_privileges(void)
{
	List *ids = NIL;
	ListCell *cell;

	foreach(cell, list_concat(catalog_all_streams(), catalog_distributed_streams()))
	{
		const Stream *stream = lfirst(cell);

		if (stream->name != NULL && stream->broken == NULL && !stream_is_temporary(stream) &&
			missing_privilege(stream) == NULL)
			ids = lappend_int(ids, stream->id);
	}
	return ids;
}

/* Warns of each of these streams whose owner now lacks something. */
void
warn_of_lost_privileges(List *stream_ids)
{
	ListCell *cell;

	foreach(cell, stream_ids)
	{
		const Stream *stream = catalog_stream_by_id(lfirst_int(cell));
		const char *reason =
			stream != NULL && stream->name != NULL ? missing_privilege(stream) : NULL;

		if (reason != NULL)
			ereport(WARNING, errcode(ERRCODE_WARNING),
					errmsg("stream \"%s\" will stop: %s", stream->name, reason),
					errhint("It keeps its backlog, and goes on when this is undone or it is given "
							"another owner."));
	}
}

/* Why a stream's owner may not run it, or NULL. */
static const char *
missing_privilege(const Stream *stream)
{
	Oid owner = relation_owner(stream->target);
	Oid view = internal_relid(definition_name(stream->id));
	Oid schema = closed_schema_under(view, owner);
	ListCell *cell;

	if (OidIsValid(schema))
		return psprintf("its owner lacks USAGE on schema \"%s\"", get_namespace_name(schema));
	foreach(cell, stream->sources)
	{
		Oid source = ((StreamSource *) lfirst(cell))->relid;
		const char *name = get_rel_name(source);
		bool is_missing = false;
		AclResult result = pg_class_aclcheck_ext(source, owner, ACL_TRIGGER, &is_missing);

		if (is_missing)
			continue;
		if (result != ACLCHECK_OK)
			return psprintf("its owner lacks TRIGGER on table \"%s\"", name);
		if (check_enable_rls(source, owner, true) == RLS_ENABLED)
			return psprintf("the row security of table \"%s\" applies to its owner", name);
	}
	foreach(cell,
			ddl_dependencies(RewriteRelationId, get_rewrite_oid(view, ViewSelectRuleName, true)))
	{
		const char *reason = missing_on_object(lfirst(cell), owner);

		if (reason != NULL)
			return reason;
	}
	return NULL;
}

/* What a role lacks in order to read a column or call a function, or NULL. */
static const char *
missing_on_object(const ObjectAddress *object, Oid owner)
{
	Oid oid = object->objectId;
	bool is_missing = false;

	if (object->classId == ProcedureRelationId && get_func_name(oid) != NULL &&
		pg_proc_aclcheck(oid, owner, ACL_EXECUTE) != ACLCHECK_OK)
		return psprintf("its owner lacks EXECUTE on function \"%s\"", get_func_name(oid));
	if (object->classId != RelationRelationId || !is_readable_kind(get_rel_relkind(oid)) ||
		is_internal_relation(oid) ||
		pg_class_aclcheck_ext(oid, owner, ACL_SELECT, &is_missing) == ACLCHECK_OK || is_missing)
		return NULL;

	if (object->objectSubId != 0
			? pg_attribute_aclcheck_ext(oid, (AttrNumber) object->objectSubId, owner, ACL_SELECT,
										&is_missing) == ACLCHECK_OK
			: pg_attribute_aclcheck_all(oid, owner, ACL_SELECT, ACLMASK_ANY) == ACLCHECK_OK)
		return NULL;
	return psprintf("its owner lacks SELECT on \"%s\"", get_rel_name(oid));
}
