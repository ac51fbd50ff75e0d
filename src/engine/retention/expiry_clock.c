/*
 * expiry_clock.c
 *	  Finds how far backlogs let a stream's horizon move.
 *
 * A change that was on time when it committed must reach the streams below, however late it is
 * applied.  So the horizon stands still from the oldest commit in the backlog until that has
 * been applied.  What a stream above writes is as old as the backlog that it was made from.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "catalog/graph.h"
#include "catalog/names.h"
#include "catalog/options.h"
#include "catalog/streams.h"
#include "engine/retention/expiry.h"
#include "log/frontier.h"
#include "log/log.h"
#include "log/progress.h"

static TimestampTz oldest_commit(const StreamSource *source, const Frontier *after,
								 Snapshot snapshot);

/*
 * A time before which no change committed that a stream has yet to apply, or DT_NOBEGIN if that
 * is not known.  The snapshot is the group's, which sees nothing that its batch has written.
 * "now" precedes it, so the horizon never overtakes a change that the snapshot misses.
 */
TimestampTz
expiry_backlog_start(const Stream *stream, Snapshot snapshot, TimestampTz now)
{
	TimestampTz start = now;
	ListCell *member;
	ListCell *cell;

	foreach(member, catalog_with_streams_above(stream))
	{
		const Stream *reader = lfirst(member);
		Progress progress = {.stream_id = reader->id};

		if (!progress_read(&progress, snapshot))
			return DT_NOBEGIN;
		foreach(cell, reader->sources)
		{
			const StreamSource *source = lfirst(cell);
			TimestampTz oldest = oldest_commit(source, &progress.frontier, snapshot);

			if (TIMESTAMP_IS_NOBEGIN(oldest))
				return oldest;
			start = Min(start, oldest);
		}
	}
	return start;
}

/*
 * The latest moment to whose horizon a stream may purge without capture.  A stream below with a
 * retention of its own may join its rows, and needs them for its backlog if it is to pass that on.
 * So does one whose rows become final.
 */
TimestampTz
expiry_latest_moment(const Stream *stream, Snapshot snapshot, TimestampTz now)
{
	TimestampTz moment = now;
	ListCell *cell;

	foreach(cell, catalog_readers_of(stream->target))
	{
		const StreamSource *source = lfirst(cell);
		const Stream *below = catalog_stream_by_id(source->stream_id);
		TimestampTz start;
		TimestampTz further;

		if (below == NULL || below->broken != NULL || (source->needs & NEEDS_ROWS) == 0)
			continue;
		if (stream_final_after(below) == NULL &&
			(stream_retention(below) == NULL || catalog_readers_of(below->target) == NIL))
			continue;
		if (below->paused)
			return DT_NOBEGIN;
		start = expiry_backlog_start(below, snapshot, now);
		further = expiry_latest_moment(below, snapshot, now);
		moment = Min(moment, Min(start, further));
	}
	return moment;
}

/*
 * A time before which none of a source's changes beyond a frontier committed; DT_NOEND if it has
 * none.  A stream's log does not say how old the backlog behind a batch was, which gives
 * DT_NOBEGIN.
 */
static TimestampTz
oldest_commit(const StreamSource *source, const Frontier *after, Snapshot snapshot)
{
	Oid log = internal_relid(log_table_name(source->log_id));
	bool is_stream = catalog_stream_by_target(source->relid) != NULL;
	TimestampTz oldest = DT_NOEND;
	LogScan *scan;
	LogEntry entry;

	if (!OidIsValid(log))
		return oldest;
	scan = log_scan_begin(log, after, snapshot);
	while (!TIMESTAMP_IS_NOBEGIN(oldest) && log_scan_next(scan, &entry))
		oldest = is_stream ? DT_NOBEGIN : Min(oldest, entry.stamp);
	log_scan_end(scan);
	return oldest;
}
