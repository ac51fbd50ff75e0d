/*
 * privileges.c
 *	  Checks USAGE on the schemas of the tables that a stream's query names.
 *
 * PostgreSQL checks that when it resolves names, which for a view is once.  But revoking
 * it is a usual way to cut a role off, so it must stop that role's streams too.
 */
#include "postgres.h"

#include "catalog/objectaddress.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_rewrite.h"
#include "rewrite/rewriteSupport.h"

#include "catalog/ddl.h"
#include "compat.h"
#include "engine/privileges.h"

/* Raises unless the current user could still name the relations in a definition view's query. */
void
check_schemas_under(Oid view)
{
	Oid schema = closed_schema_under(view, GetUserId());

	if (OidIsValid(schema))
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("permission denied for schema %s", get_namespace_name(schema)),
			errhint("A stream's owner needs USAGE on the schemas of the tables that it reads."));
}

/* The schema of a relation in a definition view's query that a role may not use, or InvalidOid. */
Oid
closed_schema_under(Oid view, Oid role)
{
	ListCell *cell;

	foreach(cell,
			ddl_dependencies(RewriteRelationId, get_rewrite_oid(view, ViewSelectRuleName, true)))
	{
		const ObjectAddress *object = lfirst(cell);
		Oid schema;

		if (object->classId != RelationRelationId || object->objectId == view ||
			!is_readable_kind(get_rel_relkind(object->objectId)))
			continue;
		schema = get_rel_namespace(object->objectId);
		if (OidIsValid(schema) && pg_namespace_aclcheck(schema, role, ACL_USAGE) != ACLCHECK_OK)
			return schema;
	}
	return InvalidOid;
}

/* Whether relations of a kind are what queries select from, unlike sequences and row types. */
bool
is_readable_kind(char relkind)
{
	return relkind == RELKIND_RELATION || relkind == RELKIND_PARTITIONED_TABLE ||
		   relkind == RELKIND_VIEW || relkind == RELKIND_MATVIEW ||
		   relkind == RELKIND_FOREIGN_TABLE;
}
