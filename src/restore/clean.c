/*
 * clean.c
 *	  Lets a restore with --clean drop the streams that it is about to replace.
 *
 * Such a restore drops each trigger, index, state table and view singly, which is otherwise
 * refused, under names that the present streams need not have.  But it first drops the guard
 * of each stream in the dump, by the stream's name.  That turns the stream into a plain table,
 * so the statements for its parts find nothing.  Streams that the dump lacks stay whole.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "storage/lmgr.h"

#include "build/build.h"
#include "capture/capture.h"
#include "catalog/ddl.h"
#include "catalog/inputs.h"
#include "catalog/names.h"
#include "catalog/streams.h"
#include "catalog/temporary.h"
#include "compat/compat.h"
#include "engine/engine.h"
#include "restore/restore.h"

static bool empties_definition(const ViewStmt *statement);
static bool take_over_drop(const DropStmt *statement);
static void dissolve_stream(Stream *stream);
static bool is_captured(Oid relid);

/* Prepares for a statement with which a restore cleans, and returns true if it is to be skipped. */
bool
restore_takes_over(const Node *statement)
{
	if (!in_restore_session() || !superuser())
		return false;
	if (IsA(statement, ViewStmt))
		return empties_definition((const ViewStmt *) statement);
	return IsA(statement, DropStmt) && take_over_drop((const DropStmt *) statement);
}

/*
 * Whether a statement replaces a definition view by a row of NULLs.  That is how a dump drops
 * a query that depends on a primary key, even if the view, its schema or its types do not exist.
 */
static bool
empties_definition(const ViewStmt *statement)
{
	const SelectStmt *query = (const SelectStmt *) statement->query;
	const char *schema = statement->view->schemaname;
	ListCell *cell;

	if (!statement->replace || schema == NULL || strcmp(schema, INTERNAL_SCHEMA) != 0 ||
		!IsA(query, SelectStmt) || query->op != SETOP_NONE || query->valuesLists != NIL ||
		query->fromClause != NIL || query->whereClause != NULL)
		return false;
	foreach(cell, query->targetList)
	{
		const Node *value = lfirst_node(ResTarget, cell)->val;

		if (IsA(value, CollateClause))
			value = ((const CollateClause *) value)->arg;
		if (IsA(value, TypeCast))
			value = ((const TypeCast *) value)->arg;
		if (!IsA(value, A_Const) || !((const A_Const *) value)->isnull)
			return false;
	}
	return true;
}

/*
 * Dissolves a stream whose guard is being dropped.  Returns true for a capture trigger,
 * which stays until the last stream on its table has gone, and for the triggers of an
 * input stream, which go with its table.
 */
static bool
take_over_drop(const DropStmt *statement)
{
	List *name = linitial(statement->objects);
	const char *trigger;
	Stream *stream;
	Oid relid;

	if (statement->removeType != OBJECT_TRIGGER || !catalog_is_installed())
		return false;
	trigger = strVal(llast(name));
	relid =
		RangeVarGetRelid(makeRangeVarFromNameList(list_delete_last(list_copy(name))), NoLock, true);
	if (capture_trigger_log_id(trigger) != 0)
		return is_captured(relid);
	if (strcmp(trigger, INPUT_TRIGGER) == 0 || strcmp(trigger, INPUT_RETENTION_TRIGGER) == 0)
		return is_input_stream(relid);

	stream = strcmp(trigger, GUARD_TRIGGER) == 0 ? catalog_stream_holding(relid) : NULL;
	if (stream != NULL && !stream_is_temporary(stream))
		dissolve_stream(stream);
	return false;
}

/* Drops all of a stream but its table, which can then be written and dropped like any other. */
static void
dissolve_stream(Stream *stream)
{
	ListCell *cell;

	engine_lock_stream(stream, true);
	LockRelationOid(stream->target, AccessExclusiveLock);
	ddl_drop(RelationRelationId, internal_relid(definition_name(stream->id)));
	foreach(cell, stream_internal_tables(stream->id))
		ddl_drop(RelationRelationId, lfirst_oid(cell));
	forget_dropped_stream(stream);
}

/* Whether a stream reads a table or one of its ancestors. */
static bool
is_captured(Oid relid)
{
	List *ancestors = get_rel_relispartition(relid) ? get_partition_ancestors(relid) : NIL;
	ListCell *cell;

	foreach(cell, lcons_oid(relid, ancestors))
	{
		if (catalog_readers_of(lfirst_oid(cell)) != NIL)
			return true;
	}
	return false;
}
