/*
 * readable.c
 *	  Whether the user may read what a stream reads, and so may be shown its rows and errors.
 */
#include "postgres.h"

#include "catalog/pg_rewrite.h"
#include "rewrite/rewriteSupport.h"
#include "utils/rls.h"

#include "catalog/ddl.h"
#include "catalog/names.h"
#include "catalog/readable.h"
#include "compat/compat.h"

/* Whether the user may read, in all rows of a source, the columns that a stream does. */
bool
may_read_source(const StreamSource *source)
{
	int column = -1;

	if (check_enable_rls(source->relid, InvalidOid, true) == RLS_ENABLED)
		return false;
	if (pg_class_aclcheck(source->relid, GetUserId(), ACL_SELECT) == ACLCHECK_OK)
		return true;
	while ((column = bms_next_member(source->read_columns, column)) >= 0)
	{
		if (pg_attribute_aclcheck(source->relid, (AttrNumber) column, GetUserId(), ACL_SELECT) !=
			ACLCHECK_OK)
			return false;
	}
	return true;
}

/* Whether may_read_source() holds for each source of a stream. */
bool
may_read_sources(const Stream *stream)
{
	ListCell *cell;

	foreach(cell, stream->sources)
	{
		if (!may_read_source(lfirst(cell)))
			return false;
	}
	return true;
}

/* Whether the user may read a stream's sources, and all of the other relations that it names. */
bool
may_read_inputs(const Stream *stream)
{
	Oid view = internal_relid(definition_name(stream->id));
	List *sources = NIL;
	ListCell *cell;

	foreach(cell, stream->sources)
		sources = lappend_oid(sources, ((const StreamSource *) lfirst(cell))->relid);
	foreach(cell,
			ddl_dependencies(RewriteRelationId, get_rewrite_oid(view, ViewSelectRuleName, true)))
	{
		const ObjectAddress *object = lfirst(cell);

		if (object->classId != RelationRelationId || object->objectId == view ||
			list_member_oid(sources, object->objectId) ||
			get_rel_relkind(object->objectId) == RELKIND_COMPOSITE_TYPE)
			continue;
		if (pg_class_aclcheck(object->objectId, GetUserId(), ACL_SELECT) != ACLCHECK_OK ||
			check_enable_rls(object->objectId, InvalidOid, true) == RLS_ENABLED)
			return false;
	}
	return may_read_sources(stream);
}
