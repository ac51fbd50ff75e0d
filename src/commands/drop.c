/*
 * drop.c
 *	  DROP STREAM, and cleaning up after a stream's table, however it was dropped.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "capture/capture.h"
#include "capture/logical.h"
#include "catalog/ddl.h"
#include "catalog/horizon.h"
#include "catalog/named_settings.h"
#include "citus/citus.h"
#include "commands/internal.h"
#include "log/log.h"
#include "worker/worker.h"

/* DROP STREAM */
void
drop_streams(const StreamStmt *stmt)
{
	DropStmt *drop = makeNode(DropStmt);
	List *targets = NIL;
	bool has_distributed = false;
	ListCell *cell;

	drop->removeType = OBJECT_TABLE;
	drop->behavior = stmt->behavior;
	foreach(cell, stmt->names)
	{
		Stream *stream = find_own_stream(lfirst(cell), stmt->missing_ok);
		RangeVar *name;

		if (stream == NULL)
			continue;
		targets = lappend_oid(targets, stream->target);
		has_distributed |= stream_is_distributed(stream);
		name = ddl_relation_name(stream->target);
		drop->objects = lappend(
			drop->objects, list_make2(makeString(name->schemaname), makeString(name->relname)));
	}
	if (has_distributed)
		citus_drop(targets, stmt->behavior);
	else
		ddl_run((Node *) drop);
	clean_up_after_drops();
}

/* Removes the records of a stream whose table is gone, and capture that only it needed. */
void
forget_dropped_stream(Stream *stream)
{
	citus_check_drop(stream);
	if (stream_is_logical(stream))
		(void) slot_hold();
	catalog_delete_stream(stream->id);
	progress_delete(stream->id);
	horizon_delete(stream->id);
	named_settings_delete(stream->id);
	if (!stream_is_distributed(stream))
		release_sources(stream->sources);
	workers_wake_at_commit();
}

/*
 * Stops capturing those of these StreamSources that no stream reads any more, and
 * takes the row triggers off those that only streams with logical capture read.
 * The lock keeps out a new stream, and another that is being dropped.
 */
void
release_sources(List *sources)
{
	ListCell *cell;

	foreach(cell, sources)
	{
		const StreamSource *source = lfirst(cell);

		LockRelationOid(source->relid, ShareUpdateExclusiveLock);
		if (get_rel_name(source->relid) == NULL)
			continue;
		if (catalog_readers_of(source->relid) == NIL)
			capture_uninstall(source->relid, source->log_id, AccessExclusiveLock);
		else
			capture_prefer_decoding(source->relid);
	}
}
