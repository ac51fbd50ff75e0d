/*
 * bisect.c
 *	  on_error = 'skip': finds the rows that make a batch fail, and applies the others.
 *
 * Changes that fail together are halved, and each half is tried on top of what has
 * succeeded so far.  A change may fail only for want of a later one, so those that are
 * left are tried again until none gets through.  All that is a rehearsal: the accepted
 * changes are then applied at once, so that triggers and streams below see net changes.
 *
 * Only additions are rejected, since a stream that kept a deleted row would be wrong.
 * The two halves of an update stay together for as long as they can, and its new version
 * never enters before the old has left.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "compat/compat.h"
#include "engine/batch.h"
#include "engine/reject/halves.h"
#include "engine/reject/rejects.h"
#include "engine/retention/expiry.h"
#include "plan/plan.h"
#include "plan/rejects.h"
#include "plan/stages/events.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "table/fill_progress.h"
#include "table/scan.h"

typedef struct ErrorBisection
{
	Batch *batch;
	const Source *source;
	TupleDesc desc;		   /* of the source's changes */
	TupleDesc failed_desc; /* the source's columns, and then the RejectColumns */
	RowKey *key;		   /* that the two halves of an update share; NULL if none is read */
	Delta *all;
	bool is_fill;

	Delta *accepted;
	Delta *failed;	   /* in this round */
	bool needs_retry;  /* something was accepted after the first failure of this round */
	bool is_reporting; /* this is the first round of a fill */
} ErrorBisection;

/* What a RowSink needs that passes rows on in another form. */
typedef struct Relay
{
	RowSink sink;
	Delta *output;
	int ncolumns; /* of the rows that it gets */
	Row row;	  /* in the output's layout */
} Relay;

static ErrorBisection begin_bisection(Batch *batch);
static bool apply_accepted(ErrorBisection *bisection);
static void apply_stepwise(void *arg);
static void bisect_all(void *arg);
static Delta *force_retractions(ErrorBisection *bisection, Delta *changes);
static void bisect_changes(ErrorBisection *bisection, Delta *changes);
static ErrorData *try_changes(ErrorBisection *bisection, Delta *changes);
static void note_failure(ErrorBisection *bisection, Delta *changes, const ErrorData *error);
static void put_negated(RowSink *sink, Row row, int64 weight);
static void put_extended(RowSink *sink, Row row, int64 weight);

/* Applies a batch as batch_apply() does, but rejects the rows that raise a data error. */
void
bisect_apply(Batch *batch)
{
	Batch rehearsal = *batch;
	Delta **changes = rejects_source_changes(batch);
	Expiry expiry;
	ErrorBisection bisection;

	if (*changes != NULL && (*changes)->form == DELTA_RAW && (*changes)->retractions > 0)
		*changes = delta_consolidate(*changes, NULL);
	if (step_try(batch, *changes, NULL) == NULL)
		return;

	if (batch->expiry != NULL)
	{
		expiry = *batch->expiry;
		rehearsal.expiry = &expiry;
	}
	bisection = begin_bisection(&rehearsal);
	step_rehearse(bisect_all, &bisection);
	bisection.batch = batch;

	/* What a volatile function does cannot be rehearsed.  Then the steps themselves count. */
	if (apply_accepted(&bisection))
		rejects_record(batch, bisection.failed);
	else
		series_run(batch, apply_stepwise, &bisection);

	if (bisection.failed->rows > 0)
		ereport(bisection.is_fill ? NOTICE : LOG,
				errmsg_plural("stream \"%s\" has rejected %lld row",
							  "stream \"%s\" has rejected %lld rows", bisection.failed->magnitude,
							  batch->runtime->stream->name,
							  (long long) bisection.failed->magnitude),
				errhint("The view streamext.rejected_rows has them, with their errors."));
	delta_destroy(bisection.all);
	delta_destroy(bisection.accepted);
	delta_destroy(bisection.failed);
}

/* Starts a bisection of all changes of a batch, which it takes over. */
static ErrorBisection
begin_bisection(Batch *batch)
{
	const Source *source = linitial(batch->runtime->plan->sources);
	const Collection *changes = source->changes;
	ErrorBisection bisection = {.batch = batch,
								.source = source,
								.desc = changes->desc,
								.key = changes_update_key(source),
								.failed_desc = desc_with_bigints(changes->desc, REJECT_COLUMNS)};

	describe_reject_columns(bisection.failed_desc);
	bisection.is_fill = batch_is_filling(batch);
	bisection.all = *rejects_source_changes(batch);
	*rejects_source_changes(batch) = NULL;
	if (bisection.all == NULL)
	{
		bisection.all = delta_create(bisection.desc);
		scan_table(source->facts.relid, changes->attnums, &bisection.all->sink, 1);
	}
	bisection.all = changes_pair_updates(bisection.all, bisection.key);
	return bisection;
}

/* Applies in one step what a rehearsal has accepted, and returns whether that worked. */
static bool
apply_accepted(ErrorBisection *bisection)
{
	Delta *rejected = delta_copy(bisection->failed, bisection->desc);
	ErrorData *error;

	bisection->accepted = changes_pair_updates(bisection->accepted, bisection->key);
	error = step_try(bisection->batch, bisection->accepted, rejected);
	delta_destroy(rejected);
	return error == NULL;
}

/* Repeats an ErrorBisection so that its steps count, and records what it then rejects. */
static void
apply_stepwise(void *arg)
{
	ErrorBisection *bisection = arg;

	delta_destroy(bisection->accepted);
	delta_destroy(bisection->failed);
	bisect_all(bisection);
	rejects_record(bisection->batch, bisection->failed);

	/* If the stream fails with no change at all, no row is to blame. */
	step_take(bisection->batch, delta_create(bisection->desc));
}

/* Sorts all changes into the accepted, which are then applied, and the failed. */
static void
bisect_all(void *arg)
{
	ErrorBisection *bisection = arg;
	Delta *pending = delta_copy(bisection->all, bisection->desc);

	if (bisection->is_fill)
		fill_progress_phase(FILL_SIFTING);
	bisection->accepted = delta_create(bisection->desc);
	for (bisection->is_reporting = bisection->is_fill;; bisection->is_reporting = false)
	{
		bisection->failed = delta_create(bisection->failed_desc);
		bisection->needs_retry = false;
		bisect_changes(bisection, pending);

		/* An event that has a place in the order of arrival cannot come later. */
		if (source_needs_arrival(bisection->source) ||
			(!bisection->needs_retry && bisection->failed->retractions == 0))
			return;

		pending = delta_copy(bisection->failed, bisection->desc);
		pending = bisection->needs_retry ? changes_pair_updates(pending, bisection->key)
										 : force_retractions(bisection, pending);
		delta_destroy(bisection->failed);
	}
}

/* Applies the retractions among some changes, or raises their error.  Returns the additions. */
static Delta *
force_retractions(ErrorBisection *bisection, Delta *changes)
{
	Delta *retractions = delta_create(bisection->desc);
	Delta *additions = delta_create(bisection->desc);
	DeltaCursor cursor = {0};
	ErrorData *error;

	delta_rewind(&cursor, changes);
	while (delta_next(&cursor))
		delta_add(cursor.weight < 0 ? retractions : additions, cursor.row, cursor.weight);
	retractions = changes_pair_updates(retractions, bisection->key);
	error = try_changes(bisection, retractions);
	if (error != NULL)
	{
		error->hint = pstrdup("Removing a row raised this, which on_error = 'skip' cannot skip.  "
							  "Change the rows that remain, or refresh the stream.");
		ReThrowError(error);
	}
	delta_destroy(retractions);
	delta_destroy(changes);
	return additions;
}

/* Applies what can be applied of some changes, in their order, and consumes them. */
static void
bisect_changes(ErrorBisection *bisection, Delta *changes)
{
	MemoryContext scratch = scratch_create();
	MemoryContext previous = MemoryContextSwitchTo(scratch);
	ErrorData *error = try_changes(bisection, changes);
	Delta *halves[2];

	check_stack_depth();
	if (error != NULL && changes_halve(changes, bisection->key, halves))
	{
		bisect_changes(bisection, halves[0]);
		bisect_changes(bisection, halves[1]);
	}
	else
	{
		if (error != NULL)
			note_failure(bisection, changes, error);
		if (bisection->is_reporting)
			fill_progress_count(changes->magnitude);
	}
	delta_destroy(changes);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
}

/* Applies some changes and returns NULL, or returns their data error. */
static ErrorData *
try_changes(ErrorBisection *bisection, Delta *changes)
{
	Relay negation = {.sink.put = put_negated};
	ErrorData *error;

	if (bisection->source->table_is_joined)
	{
		negation.output = delta_copy(bisection->all, bisection->desc);
		delta_replay(bisection->accepted, &negation.sink);
		delta_replay(changes, &negation.sink);
	}
	fill_progress_suspend(true);
	error = step_try(bisection->batch, changes, negation.output);
	fill_progress_suspend(false);
	delta_destroy(negation.output);

	if (error == NULL)
	{
		delta_replay(changes, &bisection->accepted->sink);
		bisection->needs_retry |= bisection->failed->rows > 0;
	}
	return error;
}

/* Adds changes to the failed ones, each with the columns that describe this error. */
static void
note_failure(ErrorBisection *bisection, Delta *changes, const ErrorData *error)
{
	Relay relay = {.sink.put = put_extended,
				   .output = bisection->failed,
				   .ncolumns = bisection->desc->natts,
				   .row = row_create(bisection->failed_desc->natts)};

	set_reject_columns(relay.row, bisection->desc->natts + 1, error);
	delta_replay(changes, &relay.sink);
}

/* A RowSink that undoes changes. */
static void
put_negated(RowSink *sink, Row row, int64 weight)
{
	delta_add(((Relay *) sink)->output, row, -weight);
}

/* A RowSink that gives each row the further columns that are set in the relay's. */
static void
put_extended(RowSink *sink, Row row, int64 weight)
{
	Relay *relay = (Relay *) sink;

	memcpy(relay->row.values, row.values, relay->ncolumns * sizeof(Datum));
	memcpy(relay->row.nulls, row.nulls, relay->ncolumns * sizeof(bool));
	delta_add(relay->output, relay->row, weight);
}
