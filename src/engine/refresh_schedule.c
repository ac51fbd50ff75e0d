/*
 * refresh_schedule.c
 *	  Decides whether a batch refreshes its stream, and asks for the next one that will.
 *
 * The time of the last refresh is stored with the frontier, so the schedule survives a restart.
 */
#include "postgres.h"

#include "catalog/options.h"
#include "engine/refresh.h"
#include "engine/refresh_schedule.h"

/* How soon a refresh is tried again if one of its tables is locked */
#define LOCK_RETRY_USECS 100000

/*
 * Sets batch->refreshes if a refresh is due, given the stream's stored progress.  Call it when the
 * batch has its clock and its backlog.
 */
void
refresh_schedule_batch(Batch *batch, const Progress *progress, const BatchResult *result)
{
	const Stream *stream = batch->runtime->stream;
	TimestampTz last = progress->refreshed_at;
	TimestampTz now = batch->context.now;
	int64 interval;

	if (!result->may_refresh || !refresh_is_needed(batch->runtime->plan))
		return;
	interval = stream_refresh_interval(stream);
	if (interval == REFRESH_OFF)
		return;
	interval = Max(interval, result->refresh_spacing);

	/* If the system's clock has been set back, the wait would be longer than the interval. */
	if (last <= now && last > now - interval)
		operator_request_batch(&batch->context, last + interval);
	else if (batch->runtime->lacks_polled)
		operator_request_batch(&batch->context, now + LOCK_RETRY_USECS);
	else if (batch->context.terms.consolidate_first && batch->rows_in > 0 &&
			 stream_skips_errors(stream))
	{
		/* The search for bad rows would blame them for an error in the refresh. */
		operator_request_batch(&batch->context, now);
	}
	else
	{
		batch->refreshes = batch->context.refreshes = true;
		operator_request_batch(&batch->context, now + interval);
	}
}
