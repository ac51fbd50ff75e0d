/*
 * batch.c
 *	  Runs one stream for one batch, or fills it.
 *
 * The caller is the stream's owner, holds its locks, and has made the batch's
 * snapshot the active one.  Every read of the batch uses that snapshot, with the
 * command ID moved on so that it sees the transaction's own writes.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "capture/capture.h"
#include "catalog/options.h"
#include "catalog/streams.h"
#include "engine/batch.h"
#include "engine/changes/log_only.h"
#include "engine/clock.h"
#include "engine/engine.h"
#include "engine/profile.h"
#include "engine/rebuild_slice.h"
#include "engine/recursion.h"
#include "engine/refill.h"
#include "engine/refresh_schedule.h"
#include "engine/reject/culprit.h"
#include "engine/reject/rejects.h"
#include "engine/retention/expiry.h"
#include "engine/runtime.h"
#include "engine/source.h"
#include "log/frontier.h"
#include "log/progress.h"
#include "operators/operator.h"
#include "operators/state.h"
#include "plan/plan.h"
#include "plan/prepare/appended.h"
#include "plan/stages/methods.h"
#include "plan/state.h"
#include "row/delta.h"
#include "table/fill_progress.h"
#include "table/store.h"
#include "term/context.h"
#include "term/term.h"
#include "util/assertions.h"
#include "util/broken.h"
#include "util/relation.h"
#include "util/snapshot.h"

static bool read_backlog(Batch *batch, const Frontier *after);
static bool can_defer(const Batch *batch, CommandId first_command);
static void apply_with_error_policy(Batch *batch);
static void apply_or_suggest_skipping(Batch *batch);
static Delta *run_stage(Batch *batch, const Stage *stage);
static bool has_rationed_work(const Batch *batch, const Stage *stage);
static bool has_changed_input(const Batch *batch, const Stage *stage);
static void write_result(Batch *batch);

/* Applies the stream's backlog.  Returns BATCH_IDLE, BATCH_DEFERRED or BATCH_APPLIED. */
BatchOutcome
batch_run(Runtime *runtime, bool consolidate_first, BatchResult *result)
{
	Batch batch = batch_begin(runtime);
	Progress progress = {.stream_id = runtime->stream->id, .tid = runtime->progress_tid};
	DeferredFrontier *deferred = &runtime->deferred;
	Snapshot before = GetActiveSnapshot();
	BatchOutcome outcome = BATCH_IDLE;
	CommandId first_command;
	const Frontier *after;
	Frontier reached;
	bool is_resumed;
	bool found_chunks;
	bool has_ticked;
	bool runs_stages;

	capture_flush();
	push_batch_snapshot();
	first_command = GetCurrentCommandId(false);
	if (!progress_read(&progress, GetActiveSnapshot()))
		report_broken("its position in the change log is gone");
	result->profile = profile_create(result->memory, runtime->plan, runtime->plan_id);
	batch.context.profile = result->profile;
	batch.context.terms.consolidate_first = consolidate_first;
	batch.context.next_serial = progress.next_serial;
	clock_begin(&batch, &progress);
	expiry_begin(&batch, before);

	/* What triggers on the target write from here on belongs to the next batch. */
	reached = frontier_without_new_xid(GetActiveSnapshot());
	batch.reached = &reached;
	is_resumed = deferred_frontier_is_valid(deferred, &progress.frontier);
	after = is_resumed ? &deferred->reached : &progress.frontier;
	finality_apply_backlog(&batch, after);
	found_chunks = read_backlog(&batch, after);
	result->rows_in = batch.rows_in + (is_resumed ? deferred->rows_in : 0);

	refresh_schedule_batch(&batch, &progress, result);
	has_ticked = !found_chunks && !batch.refreshes && tick_has_effect(&batch, result->looks_ahead);
	runs_stages = found_chunks || has_ticked || batch.refreshes || runtime->plan->is_timed;
	if (runs_stages)
	{
		tick_request_next(&batch);
		if (refill_is_cheaper(&batch))
			refill_begin(&batch);
		result->profile->batches = 1;
		result->profile->refills = batch_is_filling(&batch);
		rejects_absorb(&batch);
		arrivals_apply(&batch, apply_with_error_policy);
	}

	if ((found_chunks || is_resumed) && result->may_defer && can_defer(&batch, first_command))
	{
		deferred_frontier_set(deferred, runtime->context, &progress.frontier, &reached,
							  result->rows_in);
		outcome = BATCH_DEFERRED;
	}
	else if (runs_stages || is_resumed)
	{
		/* An ID that is assigned after the snapshot is beyond next_xid, so it can be named now. */
		reached.own_xid = wide_xid_current();
		progress.frontier = reached;
		progress.next_serial = batch.context.next_serial;
		clock_record(&batch, &progress);
		progress_store(&progress);
		deferred_frontier_clear(deferred);
		outcome = found_chunks || is_resumed || has_ticked || batch.refreshes ? BATCH_APPLIED
																			  : BATCH_IDLE;
	}
	expiry_finish(&batch);
	runtime->progress_tid = progress.tid;
	result->rows_out = batch.rows_out;
	result->has_refreshed = batch.context.refreshes;
	result->due_at = clock_to_system_time(&batch, batch.context.due_at);
	batch_end(&batch);
	PopActiveSnapshot();
	return batch.rows_out > 0 ? BATCH_APPLIED : outcome;
}

/*
 * Computes a stream whose state tables are empty from its sources as they are,
 * writes the difference to the target, and starts its progress.
 */
void
engine_fill(const Stream *stream, FormerRows former)
{
	MemoryContext context = scratch_create();
	MemoryContext previous = MemoryContextSwitchTo(context);
	Batch batch = batch_begin(runtime_create(stream));
	const StreamPlan *plan = batch.runtime->plan;
	Progress progress = {.stream_id = stream->id};
	ListCell *cell;

	capture_flush();
	push_batch_snapshot();
	(void) progress_read(&progress, GetActiveSnapshot());
	clock_begin(&batch, &progress);
	progress = (Progress){.stream_id = stream->id,
						  .frontier = frontier_from_snapshot(GetActiveSnapshot())};
	batch.context.terms.filling = true;
	batch.former = former;
	batch.reached = &progress.frontier;
	expiry_begin(&batch, GetActiveSnapshot());

	/* A source without a delta is read from its table. */
	foreach(cell, plan->sources)
	{
		const Source *source = lfirst(cell);

		if (source->facts.has_uncounted_rows || source->mode == SOURCE_UPDATES ||
			source->mode == SOURCE_DELETES)
			*batch_delta(&batch, source->changes) = delta_create(source->changes->desc);
	}
	arrivals_fill(&batch);
	arrivals_apply(&batch, apply_with_error_policy);
	expiry_finish(&batch);

	progress.next_serial = batch.context.next_serial;
	clock_record(&batch, &progress);
	progress_delete(stream->id);
	progress_store(&progress);
	batch_end(&batch);
	PopActiveSnapshot();
	CommandCounterIncrement();
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);
}

/* Reads and applies the part of a backlog that a copy of a batch is for. */
void
batch_apply_backlog(Batch *batch, const Frontier *after)
{
	(void) read_backlog(batch, after);
	rejects_absorb(batch);
	arrivals_apply(batch, apply_with_error_policy);
}

/* Runs the stages over the changes that a batch has, and writes the result. */
void
batch_apply(Batch *batch)
{
	int64 rows_written = batch->rows_out;
	ProfileTimer timer;

	batch_run_stages(batch);
	purge_closed_windows(batch);
	if (batch->skips_target)
		return;

	timer = profile_start(&batch->context, PROFILE_TARGET,
						  (*batch_delta(batch, batch->runtime->plan->result))->magnitude);
	if (batch_is_filling(batch))
		fill_write_target(batch);
	else
		write_result(batch);
	profile_stop(&timer, batch->rows_out - rows_written);
}

/*
 * Writes changes to the stream's table, whose rows the locator finds.  If keyed, its columns tell
 * rows apart.  *delta may be replaced by its net changes.
 */
void
batch_write_target(Batch *batch, const Locator *locator, bool keyed, Delta **delta)
{
	const Runtime *runtime = batch->runtime;
	StoreRequest request = {
		.relid = runtime->tables[0],
		.locator = locator,
		.keyed = keyed,
		.hints = runtime->hints[0],
		.partitioned = runtime->stream->partitioning != NIL ? runtime->stream : NULL,
		.may_swap_values = batch->context.terms.consolidate_first,
		.former_widths = batch_is_filling(batch)
							 ? NIL
							 : appended_unmasked_widths(runtime->plan, runtime->stream->choices),
		.reports_progress = batch_is_filling(batch)};

	if (stream_is_log_only(runtime->stream))
	{
		batch->rows_out += log_only_write(&request, delta);
		return;
	}
	request.observer = recorder_begin(runtime->stream, &batch->kept);
	batch->rows_out += store_changes(&request, delta);
	recorder_end(request.observer);
}

/* Closes the batch's temporary files. */
void
batch_end(Batch *batch)
{
	StreamAssert(batch->context.open_states == NULL);
	for (int i = 0; i < list_length(batch->runtime->plan->collections); i++)
	{
		delta_destroy(batch->context.terms.deltas[i]);
		for (int kind = 0; batch->context.terms.withheld != NULL && kind < WITHHELD_KINDS; kind++)
			delta_destroy(batch->context.terms.withheld[i][kind]);
	}
}

/* A batch with no changes and no clock yet. */
Batch
batch_begin(Runtime *runtime)
{
	Delta **deltas = palloc0(list_length(runtime->plan->collections) * sizeof(Delta *));

	return (Batch){.runtime = runtime,
				   .context = {.terms = {.cache = &runtime->terms, .deltas = deltas},
							   .tables = runtime->tables,
							   .hints = runtime->hints,
							   .target = &runtime->plan->target}};
}

/* Reads the sources' changes beyond a frontier, and returns whether their logs had any chunks. */
static bool
read_backlog(Batch *batch, const Frontier *after)
{
	const Runtime *runtime = batch->runtime;
	ProfileTimer timer = profile_start(&batch->context, PROFILE_BACKLOG, 0);
	int64 rows_read = batch->rows_in;
	bool found_chunks = false;
	ListCell *cell;

	arrivals_read(batch, after, &found_chunks);
	foreach(cell, runtime->plan->sources)
	{
		const Source *source = lfirst(cell);
		Delta **delta = batch_delta(batch, source->changes);

		if (*delta == NULL)
			*delta = source_read(source, runtime->logs[foreach_current_index(cell)], after,
								 batch->commits, &found_chunks);
		StreamAssert(!source->changes->append_only || (*delta)->retractions == 0);
		batch->rows_in += (*delta)->magnitude;
	}
	profile_stop(&timer, batch->rows_in - rows_read);
	return found_chunks;
}

/*
 * Whether a batch that began at this command has written nothing, and would do the same if it were
 * run again.  Only a write uses up a command ID.
 */
static bool
can_defer(const Batch *batch, CommandId first_command)
{
	const Runtime *runtime = batch->runtime;

	CommandCounterIncrement();
	return GetCurrentCommandId(false) == first_command && batch->rows_out == 0 &&
		   runtime->plan->repeatability != REPEATABLE_NEVER && !runtime->plan->is_timed &&
		   !batch->refreshes && runtime->expiry == NULL;
}

/*
 * Applies a batch.  In a fill or a second attempt, which no other follows, "on_error" says what
 * an error does.
 */
static void
apply_with_error_policy(Batch *batch)
{
	const StreamPlan *plan = batch->runtime->plan;

	if (culprit_search_is_running())
	{
		culprit_search_batch(batch);
		return;
	}
	if ((batch->context.terms.consolidate_first || batch_is_filling(batch)) &&
		plan->rejects != NULL && stream_skips_errors(batch->runtime->stream))
	{
		if (plan->closes != NIL)
			bisect_with_closing(batch);
		else
			bisect_apply(batch);
		return;
	}

	batch_withhold(batch, NULL);
	if (batch->context.terms.consolidate_first && list_length(plan->sources) == 1 &&
		((Source *) linitial(plan->sources))->mode != SOURCE_ALL)
		apply_or_suggest_skipping(batch);
	else
		batch_apply(batch);
}

/*
 * Applies a batch of events.  No later change can undo an event, so a data error gets a hint to
 * skip it.
 */
static void
apply_or_suggest_skipping(Batch *batch)
{
	MemoryContext context = CurrentMemoryContext;
	const char *name = qualified_relation_name(batch->runtime->stream->target);

	PG_TRY();
	{
		batch_apply(batch);
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		if (is_data_error(error->sqlerrcode))
			error->hint = psprintf("%s%sTo go on without the events that raise such errors, run: "
								   "ALTER STREAM %s SET (on_error = 'skip');",
								   error->hint != NULL ? error->hint : "",
								   error->hint != NULL ? "  " : "", name);
		ReThrowError(error);
	}
	PG_END_TRY();
}

/* Runs the stages in order, storing the outputs that later ones join. */
void
batch_run_stages(Batch *batch)
{
	ListCell *cell;

	if (!batch->runtime->lacks_polled)
		term_check_sizes(&batch->runtime->terms);
	clock_bind(batch);
	foreach(cell, batch->runtime->plan->stages)
	{
		const Stage *stage = lfirst(cell);
		const Collection *output = stage->output;
		Delta **delta = batch_delta(batch, output);
		ProfileTimer timer;

		if (stage->loop != NULL || !slice_runs_stage(batch, stage))
			continue;
		if (batch_is_filling(batch))
			fill_progress_stage(foreach_current_index(cell) + 1,
								list_length(batch->runtime->plan->stages));
		timer = profile_start_stage(&batch->context, stage);
		if (stage->kind == STAGE_RECURSION)
		{
			*delta = recursion_run(&batch->context, stage);
			profile_stop(&timer, (*delta)->magnitude);
			continue;
		}
		*delta = batch_is_filling(batch) || stage->is_timed ||
						 (stage->is_refreshed && batch->context.refreshes) ||
						 has_rationed_work(batch, stage) || has_changed_input(batch, stage)
					 ? run_stage(batch, stage)
					 : delta_create(output->desc);

		/* Those who read such a collection count on no retractions; a join's terms have some. */
		if (output->append_only && (*delta)->retractions > 0)
			*delta = delta_consolidate(*delta, NULL);

		StreamAssert(!output->append_only || (*delta)->retractions == 0);

		if (output->table != NULL && !stage_methods(stage)->stores_own_output)
			state_apply(&batch->context, output->table, output->keyed, delta);
		profile_stop(&timer, (*delta)->magnitude);
	}
}

/* Sends the rows of a stage's blocks through its operator. */
static Delta *
run_stage(Batch *batch, const Stage *stage)
{
	Operator *running = operator_methods(stage)->begin(&batch->context, stage);
	RowSink *sink = expiry_guard_input(batch, stage, &running->sink);
	DeltaForm form = list_length(stage->blocks) > 1 ? DELTA_NET : DELTA_PAIRED;
	ListCell *cell;

	StreamAssert(running->context == &batch->context && running->stage == stage);
	if (batch_is_filling(batch))
		sink = fill_progress_counter(slice_guard_input(batch, stage, sink));
	foreach(cell, stage->blocks)
	{
		DeltaForm own = term_evaluate_block(&batch->context.terms, lfirst(cell), sink);

		form = Min(form, own);
	}
	return expiry_filter_output(batch, stage, operator_finish(running, form));
}

/* Whether an earlier step may have left a stage a watermark to move, or sessions to close. */
static bool
has_rationed_work(const Batch *batch, const Stage *stage)
{
	return batch->context.rationing != NULL &&
		   (stage->kind == STAGE_WATERMARK || stage->kind == STAGE_CLOSED_SESSION);
}

/* Whether anything that a stage reads has changed. */
static bool
has_changed_input(const Batch *batch, const Stage *stage)
{
	ListCell *block;
	ListCell *input;

	foreach(block, stage->blocks)
	{
		foreach(input, ((SelectBlock *) lfirst(block))->inputs)
		{
			if ((*batch_delta(batch, ((BlockInput *) lfirst(input))->collection))->rows > 0)
				return true;
		}
	}
	return false;
}

/* Applies the result's changes to the stream's table. */
static void
write_result(Batch *batch)
{
	const StreamPlan *plan = batch->runtime->plan;

	*batch_delta(batch, plan->result) =
		expiry_filter_result(batch, *batch_delta(batch, plan->result));
	batch_write_target(batch, &plan->target, plan->result->keyed && !plan->result->append_only,
					   batch_delta(batch, plan->result));
}
