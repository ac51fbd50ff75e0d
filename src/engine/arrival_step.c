/*
 * arrival_step.c
 *	  Spreads the numbers of a batch's events as far apart as its ledgers need.
 *
 * A ledger numbers the entries of an event from the event's own number up to the next event's.
 * Through a join, one event can cause any number of entries, and when that shows, earlier stages
 * have stored the batch's numbers.  So such a batch runs in a subtransaction, and is repeated with
 * a wider step if a ledger runs out of numbers.  A wide step for every batch would exhaust them.
 */
#include "postgres.h"

#include "common/int.h"

#include "engine/batch.h"
#include "engine/source.h"
#include "operators/events.h"
#include "plan/plan.h"
#include "plan/stages/events.h"
#include "row/delta.h"
#include "util/subtransaction.h"

/* How many times wider each attempt's step is.  Steps are powers of two. */
#define STEP_GROWTH 32

/* One try at a batch, which leaves the batch's own deltas as they are */
typedef struct Attempt
{
	Batch *batch;
	void (*apply)(Batch *);
	int64 step;
} Attempt;

static bool may_outgrow_step(const StreamPlan *plan);
static bool only_scans_source(const Stage *stage);
static void run_attempt(void *arg);
static int64 least_number(const Batch *batch);
static Delta *spread_numbers(Batch *copy, Delta *events, int column, int64 least, int64 origin);
static int number_column(const Collection *collection);

/* Calls "apply" for a batch whose events have been read, with room for all entries of ledgers. */
void
arrivals_apply(Batch *batch, void (*apply)(Batch *))
{
	Attempt attempt = {.batch = batch, .apply = apply, .step = ARRIVAL_STEP};
	ErrorData *error;

	batch->context.arrival_step = ARRIVAL_STEP;
	if (!may_outgrow_step(batch->runtime->plan))
	{
		apply(batch);
		return;
	}
	while ((error = subtransaction_run(run_attempt, &attempt, SUBTRANSACTION_FREE_MEMORY)) != NULL)
	{
		if (!is_full_event_error(error))
			ReThrowError(error);
		attempt.step *= STEP_GROWTH;
	}
}

/* Whether a plan has a ledger to which one event can bring several rows. */
static bool
may_outgrow_step(const StreamPlan *plan)
{
	ListCell *cell;

	foreach(cell, plan->stages)
	{
		const Stage *stage = lfirst(cell);

		if (stage->kind == STAGE_CHANGELOG && ((const ChangelogStage *) stage)->is_ledger &&
			!only_scans_source(stage))
			return true;
	}
	return false;
}

/* Whether a stage's input has at most one row for each row of one source. */
static bool
only_scans_source(const Stage *stage)
{
	const SelectBlock *block = linitial(stage->blocks);
	const List *items = block->query->jointree->fromlist;

	return list_length(stage->blocks) == 1 && list_length(block->inputs) == 1 &&
		   ((BlockInput *) linitial(block->inputs))->collection->source != NULL &&
		   list_length(items) == 1 && IsA(linitial(items), RangeTblRef) &&
		   linitial_node(RangeTblRef, items)->rtindex ==
			   ((BlockInput *) linitial(block->inputs))->varno &&
		   !block->query->hasTargetSRFs;
}

/* Applies a copy of an Attempt's batch, and passes the outcome to that batch. */
static void
run_attempt(void *arg)
{
	const Attempt *attempt = arg;
	Batch *batch = attempt->batch;
	List *collections = batch->runtime->plan->collections;
	Batch copy = batch_copy(batch);
	int64 least = attempt->step > ARRIVAL_STEP ? least_number(batch) : 0;
	int64 origin = (batch->context.next_serial * ARRIVAL_STEP / attempt->step + 1) * attempt->step;
	ListCell *cell;

	copy.context.arrival_step = attempt->step;
	foreach(cell, collections)
	{
		Delta *delta = *batch_delta(batch, lfirst(cell));
		Delta **own = batch_delta(&copy, lfirst(cell));
		int column = number_column(lfirst(cell));

		if (delta == NULL)
			continue;
		*own = attempt->step > ARRIVAL_STEP && column != 0
				   ? spread_numbers(&copy, delta, column, least, origin)
				   : delta_copy(delta, delta->desc);
		(*own)->form = delta->form;
	}

	attempt->apply(&copy);
	batch_take_over(batch, &copy);
}

/* The number of a batch's first event. */
static int64
least_number(const Batch *batch)
{
	int64 least = PG_INT64_MAX;
	ListCell *cell;

	foreach(cell, batch->runtime->plan->collections)
	{
		Delta *events = *batch_delta(batch, lfirst(cell));
		int column = number_column(lfirst(cell));
		DeltaCursor cursor = {0};

		if (events == NULL || column == 0)
			continue;
		delta_rewind(&cursor, events);
		while (delta_next(&cursor))
			least = Min(least, row_int64(cursor.row, column));
	}
	return least;
}

/*
 * Copies a source's events, and numbers them by the copy's step, so that number "least" becomes
 * "origin".  Later batches get numbers beyond those.
 */
static Delta *
spread_numbers(Batch *copy, Delta *events, int column, int64 least, int64 origin)
{
	int64 step = copy->context.arrival_step;
	Delta *spread = delta_create(events->desc);
	DeltaCursor cursor = {0};

	delta_rewind(&cursor, events);
	while (delta_next(&cursor))
	{
		int64 position = (row_int64(cursor.row, column) - least) / ARRIVAL_STEP;
		int64 end;

		if (pg_mul_s64_overflow(position + 1, step, &end) || pg_add_s64_overflow(end, origin, &end))
			ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
					errmsg("the stream has used up its numbers of arrival"),
					errhint("REFRESH STREAM with FORCE starts afresh."));
		row_set(cursor.row, column, Int64GetDatum(end - step));
		delta_add(spread, cursor.row, cursor.weight);
		copy->context.next_serial = Max(copy->context.next_serial, end / ARRIVAL_STEP);
	}
	return spread;
}

/* The column in which a source's changes have their number of arrival; 0 for other collections. */
static int
number_column(const Collection *collection)
{
	if (collection->source == NULL || !bms_is_member(ARRIVAL_NUMBER_ATTNUM, collection->attnums))
		return 0;
	return bms_member_index(collection->attnums, ARRIVAL_NUMBER_ATTNUM) + 1;
}
