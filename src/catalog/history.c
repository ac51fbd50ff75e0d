/*
 * history.c
 *	  Whether a stream's rows could be computed again from its sources.
 */
#include "postgres.h"

#include "catalog/history.h"
#include "catalog/options.h"
#include "catalog/retention_state.h"
#include "catalog/streams.h"
#include "util/relation.h"

static bool is_below_retention(const Stream *stream);

/*
 * Whether a stream's rows follow from the present rows of its sources alone, and it has its former
 * rows to compare those with.
 */
bool
stream_is_recomputable(const Stream *stream)
{
	return stream->is_repeatable && !stream_holds_history(stream) && !stream_is_log_only(stream);
}

/* Whether a stream holds, or is meant to hold, rows that its sources cannot produce again. */
bool
stream_holds_history(const Stream *stream)
{
	return !stream->with_data || stream_reads_events(stream) || stream_has_final_rows(stream) ||
		   is_below_retention(stream);
}

/* A sentence that says why a stream holds history. */
const char *
stream_history_detail(const Stream *stream)
{
	if (stream_has_final_rows(stream))
		return "Its final rows outlive the rows that they came from.";
	if (is_below_retention(stream))
		return "It keeps what it derives from rows that retention removes.";
	return "It reads events or was created WITH NO DATA, so it holds what its sources cannot give "
		   "again.";
}

/* Adds to a report the statement that mends a broken stream, and keeps any history that it can. */
int
errhint_broken_stream(const Stream *stream)
{
	const char *name = qualified_relation_name(stream->target);

	if (!stream_holds_history(stream))
		return errhint("Run: REFRESH STREAM %s;", name);
	if (stream_is_distributed(stream))
		return errhint("To recompute it, which discards its history, run: REFRESH STREAM %s FORCE;",
					   name);
	return errhint("To keep its contents and accept a gap, run: ALTER STREAM %s RESUME FORCE;",
				   name);
}

/*
 * Whether a stream reads another stream that has retention or final_after, or has lost rows to it.
 */
static bool
is_below_retention(const Stream *stream)
{
	ListCell *cell;

	foreach(cell, stream->sources)
	{
		Stream *above = catalog_stream_by_target(((StreamSource *) lfirst(cell))->relid);

		if (above != NULL && stream_change_period(above) != NULL)
			return true;
	}
	return stream_outlives_sources(stream);
}
