/*
 * closed_groups.c
 *	  on_error = 'skip' in a stream whose windows close.
 *
 * An error in the row of a closed window is not the fault of the event that moved the watermark.
 * So no window leaves while events are sifted.  The closed groups leave afterwards, in steps that
 * halve on an error, and a group that fails by itself is rejected.  A session is aggregated only
 * when it closes, so its events leave their stage in the same way, before any group does.
 */
#include "postgres.h"

#include "engine/batch.h"
#include "engine/reject/rejects.h"
#include "operators/context.h"
#include "row/delta.h"

static void sift_and_close(void *arg);

/* Applies a batch as bisect_apply() does, and also rejects the groups that raise a data error. */
void
bisect_with_closing(Batch *batch)
{
	/* Most fills need no steps.  Any other batch comes here because it has failed as a whole. */
	if (!batch_is_filling(batch) || step_try(batch, *rejects_source_changes(batch), NULL) != NULL)
		series_run(batch, sift_and_close, batch);
}

/* Applies a Batch's events with all windows held open, and then lets the closed groups leave. */
static void
sift_and_close(void *arg)
{
	Batch *batch = arg;
	bool leaves_backlog = batch->context.leaves_backlog;
	Delta *none = delta_create(((Source *) linitial(batch->runtime->plan->sources))->changes->desc);
	Rationing rationing = {.groups = 0, .is_sifting = true};
	int64 groups = ALL_GROUPS;

	batch->context.rationing = &rationing;
	batch->context.leaves_backlog = true;
	bisect_apply(batch);
	batch->context.leaves_backlog = leaves_backlog;

	do
	{
		ErrorData *error;

		rationing = (Rationing){.groups = groups};
		error = step_try(batch, none, NULL);
		if (error == NULL)
			groups = Min(2 * groups, ALL_GROUPS);
		else if (groups > 1)
		{
			groups = Max((groups - Max(rationing.groups, 0)) / 2, 1);
			rationing.has_more = true;
		}
		else
		{
			rationing = (Rationing){.groups = 1, .error = error};
			step_take(batch, none);
		}
	} while (rationing.has_more);
	batch->context.rationing = NULL;
	delta_destroy(none);
}
