/*
 * retype.c
 *	  Lets ALTER TABLE change the type of a column that streams depend on.  See README.md.
 *
 * Before a table's columns change, the streams that depend on them are "detached": their queries
 * are taken out of their views (detach.c).  Afterwards each is attached again, from the top down
 * (attach.c).  That may change the columns of its own table, and so detach the streams below.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "utils/snapmgr.h"

#include "capture/capture.h"
#include "capture/install.h"
#include "capture/logical/claim.h"
#include "catalog/graph.h"
#include "ddl/retype/attach.h"
#include "ddl/retype/detach.h"
#include "ddl/retype/detached_stream.h"
#include "ddl/retype/retype.h"
#include "ddl/retype/type_change.h"
#include "engine/engine.h"
#include "worker/worker.h"

static DetachedStream *take_topmost(Retyping *retyping);
static void rebuild_group(const Retyping *retyping, int32 stream_id);
static List *sources_at_or_below(Oid relid);

/*
 * Prepares for those of an ALTER TABLE's subcommands that change types, or refuses them.  The table
 * is locked.  Returns NULL if they concern no stream.
 */
Retyping *
retype_begin(Oid relid, List *commands)
{
	List *changes = type_changes_of_commands(relid, commands);
	Retyping *retyping;
	ListCell *cell;

	if (changes == NIL)
		return NULL;
	retyping = palloc0(sizeof(Retyping));
	retyping->relid = relid;
	retyping->added = commands_column_names(commands, AT_AddColumn);
	retyping->dropped = commands_column_names(commands, AT_DropColumn);
	PushActiveSnapshot(GetLatestSnapshot());
	detach_dependents(retyping, relid, changes);

	/* Under logical capture, a rewrite would hide what this transaction has changed so far. */
	if (retyping->first != NULL)
	{
		foreach(cell, sources_at_or_below(relid))
			capture_claim(((StreamSource *) lfirst(cell))->relid,
						  ((StreamSource *) lfirst(cell))->log_id);
	}
	PopActiveSnapshot();
	return retyping->first != NULL ? retyping : NULL;
}

/* Has the streams follow an ALTER TABLE that has run, or raises. */
void
retype_finish(Retyping *retyping)
{
	ListCell *cell;
	ListCell *leaf;

	retyping->dropped = NIL;
	foreach(cell, sources_at_or_below(retyping->relid))
	{
		const StreamSource *source = lfirst(cell);

		foreach(leaf, capture_leaves(source->relid, NoLock))
			capture_cut(lfirst_oid(leaf), source->log_id);
	}

	PushActiveSnapshot(GetLatestSnapshot());
	while (retyping->detached != NIL)
		detached_stream_run(attach_stream, take_topmost(retyping));
	foreach(cell, retyping->refilled)
	{
		const DetachedStream *refilled = lfirst(cell);

		if (refilled->is_own && catalog_stream_by_id(refilled->stream->id)->rebuild != NULL)
			rebuild_group(retyping, refilled->stream->id);
	}
	PopActiveSnapshot();
	workers_wake_at_commit();
}

/* Removes from the DetachedStreams one that is below none of the others, and returns it. */
static DetachedStream *
take_topmost(Retyping *retyping)
{
	DetachedStream *topmost = NULL;
	int fewest = INT_MAX;
	ListCell *cell;

	/* A stream has more streams above it than any of those has. */
	foreach(cell, retyping->detached)
	{
		DetachedStream *detached = lfirst(cell);
		int above = list_length(catalog_with_streams_above(detached->stream));

		if (above < fewest)
		{
			topmost = detached;
			fewest = above;
		}
	}
	retyping->detached = list_delete_ptr(retyping->detached, topmost);
	return topmost;
}

/*
 * Carries out the rebuilds that have been scheduled in the group of a stream, even of paused
 * streams.  Another role's are left to a worker, away from this session's settings.
 */
static void
rebuild_group(const Retyping *retyping, int32 stream_id)
{
	List *group = engine_lock_group(stream_id);
	BatchResult *results;
	ListCell *cell;

	foreach(cell, group)
	{
		Stream *stream = lfirst(cell);

		if (detached_stream_find(retyping->refilled, stream->id) != NULL)
			stream->paused = false;
	}
	results = engine_catch_up(group, InvalidOid);
	PopActiveSnapshot();

	foreach(cell, group)
	{
		const DetachedStream *refilled =
			detached_stream_find(retyping->refilled, ((Stream *) lfirst(cell))->id);

		if (refilled != NULL && results[foreach_current_index(cell)].outcome == BATCH_FAILED)
			detached_stream_refuse_for_error(refilled, results[foreach_current_index(cell)].error);
	}
}

/* One StreamSource for a locked table, and for each of its partitions, that some stream reads. */
static List *
sources_at_or_below(Oid relid)
{
	List *sources = NIL;
	ListCell *cell;

	foreach(cell, find_all_inheritors(relid, NoLock, NULL))
		sources = list_concat(sources, list_truncate(catalog_readers_of(lfirst_oid(cell)), 1));
	return sources;
}
