/*
 * step.c
 *	  Applies some of the changes of a batch's only source, in a way that can be undone.
 *
 * A step is a batch of its own, which consolidates first.  If it succeeds, it passes on to the
 * batch that it is part of what a later step must know.
 */
#include "postgres.h"

#include "compat/compat.h"
#include "engine/batch.h"
#include "engine/reject/rejects.h"
#include "row/delta.h"
#include "util/subtransaction.h"

typedef struct Step
{
	Batch *batch;
	Delta *changes;
	Delta *unapplied;
} Step;

static void run_step(void *arg);

/*
 * Applies changes in a subtransaction, and returns NULL, or the data error that undid it.
 * Others are raised.  With NULL changes, a fill reads the source's table.  For
 * "unapplied", see batch_withhold().  Neither delta is consumed.
 */
ErrorData *
step_try(Batch *batch, Delta *changes, Delta *unapplied)
{
	return step_catch_data_error(
		run_step, &(Step){.batch = batch, .changes = changes, .unapplied = unapplied});
}

/*
 * Runs an action in a subtransaction, and frees its memory.  Returns NULL, or the data error that
 * undid it.  Other errors are raised.
 */
ErrorData *
step_catch_data_error(void (*action)(void *), void *arg)
{
	ErrorData *error = subtransaction_run(action, arg, SUBTRANSACTION_FREE_MEMORY);

	if (error != NULL && !is_data_error(error->sqlerrcode))
		ReThrowError(error);
	return error;
}

/* Applies changes without a subtransaction, so that any error is raised. */
void
step_take(Batch *batch, Delta *changes)
{
	run_step(&(Step){.batch = batch, .changes = changes, .unapplied = NULL});
}

/* Runs an action and undoes what its steps have written.  The deltas that it makes stay. */
void
step_rehearse(void (*action)(void *), void *arg)
{
	ErrorData *error =
		subtransaction_run(action, arg, SUBTRANSACTION_ROLL_BACK | SUBTRANSACTION_KEEP_RESOURCES);

	if (error != NULL)
		ReThrowError(error);
}

/* Whether an error is about the values in rows, rather than the server, a privilege or a lock. */
bool
is_data_error(int sqlerrcode)
{
	int class = ERRCODE_TO_CATEGORY(sqlerrcode);

	return class == ERRCODE_CARDINALITY_VIOLATION || class == ERRCODE_DATA_EXCEPTION ||
		   class == ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION;
}

/* Applies the changes of a Step as a batch of its own, and passes the outcome to its parent. */
static void
run_step(void *arg)
{
	Batch *batch = ((Step *) arg)->batch;
	Delta *changes = ((Step *) arg)->changes;
	Batch step = batch_copy(batch);

	step.context.terms.consolidate_first = !batch_is_filling(batch);
	if (changes != NULL)
	{
		*rejects_source_changes(&step) = delta_copy(changes, changes->desc);
		(*rejects_source_changes(&step))->form = DELTA_NET;
	}

	batch_withhold(&step, ((Step *) arg)->unapplied);
	batch_apply(&step);
	batch_take_over(batch, &step);
	batch->context.terms.filling = false;
}
