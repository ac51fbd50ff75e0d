/*
 * rebuild.c
 *	  Recomputes a stream in place of its next batch, and writes the difference.
 *
 * Whoever asks for a rebuild records in the catalog what the new plan needs logged.  The
 * stream's old frontier goes on holding back the trimming of its logs.  So every change is
 * either visible to the rebuild's snapshot or in a log, and no writer need be locked out.
 * Readers see the old rows until the batch commits.
 *
 * If the plan needs more logged than before, writers that began earlier do not know of
 * that.  The snapshot is then put off until they have ended, as for CREATE INDEX CONCURRENTLY.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/history.h"
#include "catalog/streams.h"
#include "compat/compat.h"
#include "engine/build_tables.h"
#include "engine/engine.h"
#include "engine/rebuild.h"
#include "plan/plan.h"
#include "table/fill_progress.h"
#include "util/broken.h"

/* A transaction that had a source open for writing when this process first looked. */
typedef struct EarlierWriter
{
	int32 stream_id;
	VirtualTransactionId vxid;
} EarlierWriter;

/* In TopMemoryContext, and valid for one generation of the catalog. */
static List *earlier_writers = NIL;
static List *streams_looked_at = NIL;
static uint64 writers_generation = 0;

static List *source_tables(const Stream *stream);
static bool earlier_writers_have_ended(const Stream *stream);
static void note_earlier_writers(const Stream *stream);
static void refill(const Stream *stream);

/*
 * Locks what the rebuild reads and writes.  Returns false if earlier writers must end first
 * and we are not to wait.  A caller that waits may have asked for the rebuild in this very
 * transaction, which no writer has seen, and so it locks writers out.
 */
bool
rebuild_prepare(const Stream *stream, bool wait)
{
	List *relations;
	ListCell *cell;

	if (stream_holds_history(stream))
		report_broken(psprintf("%s, and a rebuild would discard its history", stream->rebuild));

	/* A worker has not taken the batch's snapshot yet, and reading the query may call functions. */
	PushActiveSnapshot(ActiveSnapshotSet() ? GetActiveSnapshot() : GetTransactionSnapshot());
	(void) engine_definition(stream, &relations);
	PopActiveSnapshot();
	lock_for_fill(stream, relations);

	if (!stream->awaits_writers)
		return true;
	if (!wait)
		return earlier_writers_have_ended(stream);
	foreach(cell, source_tables(stream))
		LockRelationOid(lfirst_oid(cell), ShareRowExclusiveLock);
	return true;
}

/* Recomputes a prepared stream under the active snapshot. */
void
rebuild_run(const Stream *stream)
{
	/* A statement that is filling a stream below this one goes on reporting that. */
	if (fill_progress_is_reporting())
	{
		refill(stream);
		return;
	}

	fill_progress_begin(stream, "rebuild");
	PG_TRY();
	{
		refill(stream);
	}
	PG_FINALLY();
	{
		fill_progress_end();
	}
	PG_END_TRY();
}

/* The OIDs of a stream's sources and their partitions. */
static List *
source_tables(const Stream *stream)
{
	List *tables = NIL;
	ListCell *cell;

	foreach(cell, stream->sources)
		tables = list_concat(
			tables, find_all_inheritors(((StreamSource *) lfirst(cell))->relid, NoLock, NULL));
	return tables;
}

/* Whether all have ended that were writing a stream's sources when this process first asked. */
static bool
earlier_writers_have_ended(const Stream *stream)
{
	ListCell *cell;

	if (writers_generation != catalog_generation())
	{
		list_free_deep(earlier_writers);
		list_free(streams_looked_at);
		earlier_writers = streams_looked_at = NIL;
		writers_generation = catalog_generation();
	}
	if (!list_member_int(streams_looked_at, stream->id))
		note_earlier_writers(stream);

	foreach(cell, earlier_writers)
	{
		const EarlierWriter *writer = lfirst(cell);

		if (writer->stream_id == stream->id && !VirtualXactLock(writer->vxid, false))
			return false;
	}
	return true;
}

/* Remembers the transactions that have one of a stream's sources open for writing. */
static void
note_earlier_writers(const Stream *stream)
{
	MemoryContext previous;
	ListCell *cell;

	foreach(cell, source_tables(stream))
	{
		VirtualTransactionId *holders;
		LOCKTAG tag;
		int count;

		SET_LOCKTAG_RELATION(tag, MyDatabaseId, lfirst_oid(cell));
		holders = GetLockConflicts(&tag, ShareLock, &count);

		previous = MemoryContextSwitchTo(TopMemoryContext);
		for (int i = 0; i < count; i++)
		{
			EarlierWriter *writer = palloc(sizeof(EarlierWriter));

			*writer = (EarlierWriter){.stream_id = stream->id, .vxid = holders[i]};
			earlier_writers = lappend(earlier_writers, writer);
		}
		MemoryContextSwitchTo(previous);
	}

	previous = MemoryContextSwitchTo(TopMemoryContext);
	streams_looked_at = lappend_int(streams_looked_at, stream->id);
	MemoryContextSwitchTo(previous);
}

/* Fills a stream anew, by the planner's present rules.  The caller's record stays as it is. */
static void
refill(const Stream *stream)
{
	Stream *record = catalog_stream_by_id(stream->id);
	List *relations;
	StreamPlan *plan;

	record->choices = NIL;
	plan = engine_compile(record, engine_definition(record, &relations));
	PushCopiedSnapshot(GetActiveSnapshot());
	fill_stream(record, plan, BUILD_REBUILD, ALL_COLUMNS, NIL);
}
