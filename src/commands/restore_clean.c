/*
 * restore_clean.c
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

#include "capture/capture.h"
#include "catalog/ddl.h"
#include "commands/internal.h"
#include "commands/restore.h"
#include "engine/engine.h"

static void dissolve_stream(Stream *stream);
static bool is_captured(Oid relid);

/*
 * Prepares for a DROP statement of a restore.  Returns true if it is to be skipped: a capture
 * trigger stays until the last stream on its table has gone.
 */
bool
restore_takes_over_drop(const DropStmt *statement)
{
	List *name = linitial(statement->objects);
	const char *trigger;
	Stream *stream;
	Oid relid;

	if (statement->removeType != OBJECT_TRIGGER || !in_restore_session() || !superuser() ||
		!catalog_is_installed())
		return false;
	trigger = strVal(llast(name));
	relid =
		RangeVarGetRelid(makeRangeVarFromNameList(list_delete_last(list_copy(name))), NoLock, true);
	if (capture_trigger_log_id(trigger) != 0)
		return is_captured(relid);

	stream = strcmp(trigger, GUARD_TRIGGER) == 0 ? catalog_stream_holding(relid) : NULL;
	if (stream != NULL && !stream_is_temporary(stream))
		dissolve_stream(stream);
	return false;
}

/* Drops all of a stream but its table, which can then be written and dropped like any other. */
static void
dissolve_stream(Stream *stream)
{
	engine_lock_stream(stream, true);
	LockRelationOid(stream->target, AccessExclusiveLock);
	ddl_drop(RelationRelationId, internal_relid(definition_name(stream->id)));
	drop_state_tables(stream);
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
