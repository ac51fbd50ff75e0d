/*
 * refresh_share.c
 *	  Keeps refreshes to a tenth of a worker's time.
 *
 * A stream asks for the duration of its last refresh, divided by its interval.  It may have an
 * equal part of the tenth, or all that the others do not ask for.  Either way the parts add up to
 * no more than the tenth, and a slow refresh does not hold up a quick one.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "catalog/options.h"
#include "worker/refresh_share.h"

#define REFRESH_SHARE 0.1

typedef struct RefreshDemand
{
	int32 stream_id;
	double share;		   /* of this worker's time */
	TimestampTz lapses_at; /* if there has been no further refresh, as when the stream is gone */
} RefreshDemand;

/* In TopMemoryContext */
static List *demands = NIL;

/* Notes the microseconds that a refresh took.  Returns the least time from it to the next. */
int64
refresh_share_record(const Stream *stream, int64 duration)
{
	int64 interval = Max(stream_refresh_interval(stream), 1);
	TimestampTz now = GetCurrentTimestamp();
	MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);
	RefreshDemand *own = palloc(sizeof(RefreshDemand));
	double left = REFRESH_SHARE;
	int64 spacing;
	ListCell *cell;

	foreach(cell, demands)
	{
		RefreshDemand *other = lfirst(cell);

		if (other->stream_id != stream->id && now < other->lapses_at)
		{
			left -= other->share;
			continue;
		}
		demands = foreach_delete_current(demands, cell);
		pfree(other);
	}
	spacing = (int64) ((double) duration / Max(left, REFRESH_SHARE / (list_length(demands) + 1)));

	*own = (RefreshDemand){.stream_id = stream->id,
						   .share = (double) duration / (double) interval,
						   .lapses_at = now + 2 * Max(interval, spacing)};
	demands = lappend(demands, own);
	MemoryContextSwitchTo(previous);
	return spacing;
}
