/*
 * finality.c
 *	  Applies the backlog of a stream with final_after, judging each change as of its commit.
 *
 * One cutoff for a whole backlog would not do.  By its first commit, a partition that was dropped
 * days later could still empty final rows.  By its last, corrections that were on time would be
 * lost.  So the backlog is tried under its first commit's cutoff, in a subtransaction.  If it
 * touches a row that became final before its last commit, it is halved by time.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "engine/batch.h"
#include "engine/retention/expiry.h"
#include "engine/source.h"
#include "functions/period.h"
#include "util/subtransaction.h"

/*
 * A join cancels a row against its later delete before any stage sees its time.  So one step covers
 * at most this fraction of final_after.
 */
#define STEPS_PER_PERIOD 64

/* Part of a backlog */
typedef struct Step
{
	Batch *batch;
	const Frontier *after;
	CommitRange commits;
	Timestamp cutoff;
	Timestamp undecided_before;
} Step;

static void apply_commits(Step step);
static void set_cutoffs(Step *step, CommitSpan span);
static void run_step(void *arg);

/*
 * Sets the cutoff for a batch's backlog, if its stream has final rows.  Where one cutoff may not
 * do, it applies the backlog here, and leaves the batch no commits to read.
 */
void
finality_apply_backlog(Batch *batch, const Frontier *after)
{
	Step step = {.batch = batch, .after = after};
	CommitSpan span;

	if (batch->expiry == NULL || batch->expiry->kind != EXPIRY_OF_STATE)
		return;
	step.commits = commit_range_of_all(batch->runtime);
	span = commit_span(&step.commits, after);
	if (span.first == span.last)
	{
		set_cutoffs(&step, span);
		batch->expiry->cutoff = step.cutoff;
		return;
	}

	if (span.first < span.last)
	{
		apply_commits(step);
		batch->commits = palloc(sizeof(CommitRange));
		*batch->commits =
			(CommitRange){.logs = step.commits.logs, .first = DT_NOEND, .last = DT_NOEND};
	}
	batch->expiry->cutoff = finality_cutoff(batch, batch->context.now);
}

/* The most microseconds of commits that one step covers, in a stream that has a period. */
int64
finality_step(const Expiry *expiry)
{
	return interval_microseconds(expiry->period, "a period") / STEPS_PER_PERIOD;
}

/* Applies the transactions in a step's range, of which there is at least one. */
static void
apply_commits(Step step)
{
	CommitSpan span = commit_span(&step.commits, step.after);
	TimestampTz middle = span.first + (span.last - span.first) / 2;
	Step later = step;

	check_stack_depth();
	set_cutoffs(&step, span);
	if (span.first == span.last || step.undecided_before <= step.cutoff ||
		span.last - span.first <= finality_step(step.batch->expiry))
	{
		ErrorData *error = subtransaction_run(run_step, &step, SUBTRANSACTION_FREE_MEMORY);

		if (error == NULL)
			return;
		if (error->sqlerrcode != ERRCODE_ROW_MAY_BE_FINAL || span.first == span.last)
			ReThrowError(error);
	}

	step.commits.last = middle;
	later.commits.first = middle + 1;
	apply_commits(step);
	apply_commits(later);
}

/* Sets the cutoff for a step's first commit, and that for its last. */
static void
set_cutoffs(Step *step, CommitSpan span)
{
	Batch *batch = step->batch;
	TimestampTz first = span.first;

	/* What a stream above has written is as old as the backlog that it was made from. */
	if (span.has_batch)
		first = Min(first, batch->expiry->backlog_start);
	step->cutoff = finality_cutoff(batch, first);
	step->undecided_before =
		span.first < span.last ? finality_cutoff(batch, span.last_of_writer) : DT_NOBEGIN;
}

/* Applies a Step as a batch of its own, and passes the outcome to its parent. */
static void
run_step(void *arg)
{
	Step *step = arg;
	Batch *batch = step->batch;
	Batch part = batch_copy(batch);
	CommitRange rest = {.logs = step->commits.logs, .last = DT_NOEND};
	bool found_chunks = false;
	ListCell *cell;

	part.commits = &step->commits;
	part.refreshes = false;
	part.context.leaves_backlog = true;
	part.expiry->cutoff = step->cutoff;
	part.expiry->undecided_before = step->undecided_before;

	/* The tables that it joins have the later changes too. */
	part.later_changes = palloc0(list_length(batch->runtime->plan->sources) * sizeof(Delta *));
	foreach(cell, step->commits.last != DT_NOEND ? batch->runtime->plan->sources : NIL)
	{
		const Source *source = lfirst(cell);
		int position = foreach_current_index(cell);

		rest.first = step->commits.last + 1;
		if (source->table_is_joined)
			part.later_changes[position] = source_read(source, batch->runtime->logs[position],
													   step->after, &rest, &found_chunks);
	}

	batch_apply_backlog(&part, step->after);
	for (int i = 0; i < list_length(batch->runtime->plan->sources); i++)
		delta_destroy(part.later_changes[i]);
	part.expiry->undecided_before = DT_NOBEGIN;
	batch_take_over(batch, &part);
}
