/*
 * capturable.c
 *	  Which relations have changes that can be captured.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_inherits.h"

#include "catalog/capturable.h"
#include "catalog/names.h"

/* What to call a relation that cannot be captured, leaving its partitions aside; or NULL. */
const char *
uncapturable_kind(Oid relid)
{
	char relkind = get_rel_relkind(relid);

	if (relkind == RELKIND_MATVIEW)
		return "materialized view";
	if (relkind == RELKIND_FOREIGN_TABLE)
		return "foreign table";
	if (relkind != RELKIND_RELATION && relkind != RELKIND_PARTITIONED_TABLE)
		return "relation";
	if (get_rel_persistence(relid) == RELPERSISTENCE_UNLOGGED)
		return "unlogged table";
	if (get_rel_persistence(relid) == RELPERSISTENCE_TEMP)
		return "temporary table";
	if (relid < FirstNormalObjectId ||
		strcmp(get_namespace_name(get_rel_namespace(relid)), INTERNAL_SCHEMA) == 0)
		return "system table";
	if (relkind == RELKIND_RELATION && find_inheritance_children(relid, NoLock) != NIL)
		return "inheritance parent";
	return NULL;
}

/* What keeps a locked table from being captured.  Its partitions are not locked. */
Uncapturable
find_uncapturable(Oid source)
{
	ListCell *cell;

	foreach(cell, find_all_inheritors(source, NoLock, NULL))
	{
		Oid relid = lfirst_oid(cell);

		/* A partition may just have been dropped. */
		if (get_rel_name(relid) != NULL && uncapturable_kind(relid) != NULL)
			return (Uncapturable){.kind = uncapturable_kind(relid), .relid = relid};
	}
	return (Uncapturable){0};
}

/* Raises the error for a STREAMING table that cannot be captured. */
void
refuse_uncapturable(Oid source, Uncapturable obstacle, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("%s \"%s\" cannot be a STREAMING source", obstacle.kind,
				   get_rel_name(obstacle.relid)),
			obstacle.relid != source
				? errdetail("It is a partition of \"%s\".", get_rel_name(source))
				: 0,
			errhint("%s", hint));
}
