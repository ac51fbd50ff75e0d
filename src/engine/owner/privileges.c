/*
 * privileges.c
 *	  Checks USAGE on the schemas of the tables and functions that a stream's query names.
 *
 * PostgreSQL checks that when it resolves names, which for a view is once.  But revoking
 * it is a usual way to cut a role off, so it must stop that role's streams too.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_cast.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_rewrite.h"
#include "rewrite/rewriteSupport.h"
#include "utils/syscache.h"

#include "catalog/ddl.h"
#include "compat/compat.h"
#include "engine/owner/privileges.h"

static Oid schema_of_named(const ObjectAddress *object, Oid view);
static bool implements_cast(const FormData_pg_proc *function);

/* Raises unless the current user could still name the objects in a definition view's query. */
void
check_schemas_under(Oid view)
{
	Oid schema = closed_schema_under(view, GetUserId());

	if (OidIsValid(schema))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for schema %s", get_namespace_name(schema)),
				errhint("A stream's owner needs USAGE on the schemas that its query names."));
}

/* The schema of an object in a definition view's query that a role may not use, or InvalidOid. */
Oid
closed_schema_under(Oid view, Oid role)
{
	ListCell *cell;

	foreach(cell,
			ddl_dependencies(RewriteRelationId, get_rewrite_oid(view, ViewSelectRuleName, true)))
	{
		Oid schema = schema_of_named(lfirst(cell), view);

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

/* The schema of a dependency of a view, if the view's query reads or calls it by name. */
static Oid
schema_of_named(const ObjectAddress *object, Oid view)
{
	Oid oid = object->objectId;
	HeapTuple tuple;

	if (object->classId == RelationRelationId && oid != view &&
		is_readable_kind(get_rel_relkind(oid)))
		return get_rel_namespace(oid);
	if (object->classId != ProcedureRelationId)
		return InvalidOid;
	tuple = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(oid));
	if (!HeapTupleIsValid(tuple) || implements_cast((Form_pg_proc) GETSTRUCT(tuple)))
		return InvalidOid;
	return ((Form_pg_proc) GETSTRUCT(tuple))->pronamespace;
}

/* Whether a function implements a cast, through which a query calls it without naming it. */
static bool
implements_cast(const FormData_pg_proc *function)
{
	HeapTuple cast;

	if (function->pronargs == 0)
		return false;
	cast = SearchSysCacheCopy2(CASTSOURCETARGET, ObjectIdGetDatum(function->proargtypes.values[0]),
							   ObjectIdGetDatum(function->prorettype));
	return HeapTupleIsValid(cast) && ((Form_pg_cast) GETSTRUCT(cast))->castfunc == function->oid;
}
