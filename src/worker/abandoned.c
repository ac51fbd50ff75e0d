/*
 * abandoned.c
 *	  Drops the temporary streams whose SUBSCRIBE statement has ended.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "storage/lmgr.h"

#include "capture/capture.h"
#include "catalog/ddl.h"
#include "catalog/streams.h"
#include "log/progress.h"
#include "worker/housekeeping.h"
#include "worker/worker.h"

/*
 * Drops a temporary stream in two steps, neither of which makes a source's writers wait.  The
 * first ends capture for it.  The second can drop a log that no other stream needs only once the
 * writers have released it.  Returns false if it is to be called again.
 */
bool
abandoned_stream_drop(Stream *stream)
{
	bool is_captured = false;
	ListCell *cell;

	if (!housekeeping_lock_stream(stream) || (stream = catalog_stream_by_id(stream->id)) == NULL)
		return false;
	foreach(cell, stream->sources)
	{
		StreamSource *source = lfirst(cell);

		is_captured |= source->needs != 0;
		source->needs = 0;
		source->read_columns = NULL;
	}
	if (is_captured)
	{
		stream->broken = "its SUBSCRIBE statement has ended";
		catalog_store_stream(stream);
		workers_wake_at_commit();
		return false;
	}

	if (catalog_readers_of(stream->target) != NIL)
		return false;
	foreach(cell, stream->sources)
	{
		if (!ConditionalLockRelationOid(((StreamSource *) lfirst(cell))->relid,
										ShareUpdateExclusiveLock))
			return false;
	}
	ddl_drop(RelationRelationId, stream->target);
	catalog_delete_stream(stream->id);
	progress_delete(stream->id);
	foreach(cell, stream->sources)
	{
		const StreamSource *source = lfirst(cell);

		if (catalog_readers_of(source->relid) == NIL)
			capture_uninstall(source->relid, source->log_id, ShareUpdateExclusiveLock);
	}
	workers_wake_at_commit();
	return true;
}
