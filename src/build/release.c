/*
 * release.c
 *	  Lets go of what a stream held, once it is dropped or reads other tables.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "build/build.h"
#include "build/cluster.h"
#include "capture/capture.h"
#include "capture/logical/slot.h"
#include "catalog/named_settings.h"
#include "catalog/retention_state.h"
#include "catalog/streams.h"
#include "compat/compat.h"
#include "log/progress.h"
#include "worker/worker.h"

/* Removes the records of a stream whose table is gone, and capture that only it needed. */
void
forget_dropped_stream(Stream *stream)
{
	cluster_methods()->check_drop(stream);
	if (stream_is_logical(stream))
		(void) decoder_slot_hold();
	catalog_delete_stream(stream->id);
	progress_delete(stream->id);
	retention_state_delete(stream->id);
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
