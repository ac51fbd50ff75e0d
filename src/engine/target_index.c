/*
 * target_index.c
 *	  The index by which a stream's rows are found.
 *
 * Its dependency on the view marks it for target_before_drop_index().  An internal
 * dependency would make dropping a column's type try to drop the column after the table.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/pg_type.h"
#include "storage/lmgr.h"

#include "catalog/ddl.h"
#include "catalog/names.h"
#include "catalog/streams.h"
#include "compat/compat.h"
#include "engine/build_tables.h"
#include "plan/plan.h"
#include "table/index_spec.h"
#include "util/relation.h"

static void release_index(const Stream *stream, Oid index, Oid view);
static bool is_hash_of_rows(Oid index);
static bool has_hash_key(Oid index);

/* Makes sure of the index that a plan needs, and lets go of one that an earlier plan did. */
void
provide_target_index(const Stream *stream, const StreamPlan *plan)
{
	Oid view = internal_relid(definition_name(stream->id));
	Oid index = InvalidOid;
	ListCell *cell;

	if (plan->target.index != NULL)
	{
		index = index_spec_ensure(stream->target, plan->target.index);
		if (!ddl_depends_on(RelationRelationId, index, view))
			ddl_depend(RelationRelationId, index, view, DEPENDENCY_AUTO);
	}
	foreach(cell, ddl_dependents(view, RelationRelationId))
	{
		if (lfirst_oid(cell) != index && IndexGetRelation(lfirst_oid(cell), true) == stream->target)
			release_index(stream, lfirst_oid(cell), view);
	}
}

/* Drops the index of a stream's table if it holds hashes.  The next fill makes another. */
void
drop_target_hash_index(const Stream *stream)
{
	ListCell *cell;

	foreach(cell, ddl_dependents(internal_relid(definition_name(stream->id)), RelationRelationId))
	{
		Oid index = lfirst_oid(cell);

		if (IndexGetRelation(index, true) != stream->target)
			continue;
		LockRelationOid(stream->target, AccessExclusiveLock);
		if (has_hash_key(index))
			ddl_drop(RelationRelationId, index);
	}
}

/*
 * Leaves an index to the user, who may have made it, or come to count on it.  One that
 * only we can use is dropped, unless that would lock the stream's readers out.
 */
static void
release_index(const Stream *stream, Oid index, Oid view)
{
	deleteDependencyRecordsForSpecific(RelationRelationId, index, DEPENDENCY_AUTO,
									   RelationRelationId, view);
	CommandCounterIncrement();
	if (!is_hash_of_rows(index))
		return;
	if (compat_holds_lock(stream->target, AccessExclusiveLock))
		ddl_drop(RelationRelationId, index);
	else
		ereport(
			NOTICE,
			errmsg("stream \"%s\" no longer needs index \"%s\"", stream->name, get_rel_name(index)),
			errhint("Run: DROP INDEX %s;", qualified_relation_name(index)));
}

/* Whether an index leads with streamext.image_hash(). */
static bool
is_hash_of_rows(Oid index)
{
	Relation rel = index_open(index, AccessShareLock);
	Node *first = rel->rd_index->indkey.values[0] == InvalidAttrNumber
					  ? linitial(RelationGetIndexExpressions(rel))
					  : NULL;

	index_close(rel, NoLock);
	return first != NULL && IsA(first, FuncExpr) &&
		   ((FuncExpr *) first)->funcid == public_function("image_hash", ANYOID);
}

/* Whether an index that a plan asked for has an expression, which can only be a hash. */
static bool
has_hash_key(Oid index)
{
	Relation rel = index_open(index, AccessShareLock);
	bool found = RelationGetIndexExpressions(rel) != NIL;

	index_close(rel, NoLock);
	return found;
}
