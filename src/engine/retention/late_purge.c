/*
 * late_purge.c
 *	  Purges a stream after those below it have run.
 *
 * A stream below can need expired rows for its backlog, and a backlog in another stream's log has
 * no known age; see expiry_clock.c.  Where batch_interval makes streams lag, every batch of theirs
 * may start with such a backlog, and so would never purge.  It is gone when the group has run.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "catalog/options.h"
#include "engine/batch.h"
#include "engine/clock.h"
#include "engine/retention/expiry.h"
#include "engine/retention/late_purge.h"
#include "util/snapshot.h"

static bool has_several_intervals(List *group);

/*
 * Whether the stream at this position of a group that has just run was kept from purging by a
 * backlog which may now be gone.  The group's snapshot is the active one.
 */
bool
late_purge_is_needed(List *group, const BatchResult *results, int position)
{
	const Stream *stream = list_nth(group, position);
	bool has_progress_below = false;

	if ((results[position].outcome != BATCH_IDLE && results[position].outcome != BATCH_APPLIED) ||
		stream->rebuild != NULL || stream_retention(stream) == NULL)
		return false;
	for (int i = position + 1; i < list_length(group); i++)
		has_progress_below |=
			results[i].outcome == BATCH_APPLIED || results[i].outcome == BATCH_IDLE;
	return has_progress_below && has_several_intervals(group) &&
		   TIMESTAMP_IS_NOBEGIN(expiry_latest_moment(stream, GetActiveSnapshot(), DT_NOEND));
}

/* Moves a stream's horizon as far as the backlogs allow that its group's batch has left. */
void
late_purge_run(Runtime *runtime)
{
	Batch batch;

	/* A purge that is captured waits for no stream below, and would give them a new backlog. */
	if (runtime->expiry == NULL || runtime->expiry->is_captured)
		return;
	batch = batch_begin(runtime);
	push_batch_snapshot();
	clock_begin(&batch, &(Progress){.clock = DT_NOBEGIN});
	expiry_begin(&batch, GetActiveSnapshot());
	expiry_finish(&batch);
	batch_end(&batch);
	PopActiveSnapshot();
}

/* Whether a group's streams differ in batch_interval, so that some can lag the others. */
static bool
has_several_intervals(List *group)
{
	int64 first = stream_batch_interval(linitial(group));
	ListCell *cell;

	foreach(cell, group)
	{
		if (stream_batch_interval(lfirst(cell)) != first)
			return true;
	}
	return false;
}
