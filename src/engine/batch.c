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
#include "engine/expiry.h"

static Operator *(*const begin_operator[STAGE_KINDS])(Batch *batch, const Stage *stage) = {
	[STAGE_COLLECT] = collect_begin,	 [STAGE_ADMIT] = admit_begin,
	[STAGE_REMEMBER] = remember_begin,	 [STAGE_AGGREGATE] = aggregate_begin,
	[STAGE_PROBE] = probe_begin,		 [STAGE_RECOMPUTE] = recompute_operator_begin,
	[STAGE_NEIGHBORS] = neighbors_begin, [STAGE_SESSION] = session_begin,
	[STAGE_DEDUP] = dedup_begin,		 [STAGE_LAG] = lag_begin,
	[STAGE_CHANGELOG] = changelog_begin, [STAGE_ASOF] = asof_begin,
	[STAGE_VERSION] = version_begin,
};

static Batch begin_batch(Runtime *runtime);
static void run_stages(Batch *batch);
static Delta *run_stage(Batch *batch, const Stage *stage);
static bool has_changed_input(const Batch *batch, const Stage *stage);
static void write_target(Batch *batch);
static void end_batch(Batch *batch);

/* Applies the stream's backlog, and returns false if it had none. */
bool
batch_run(Runtime *runtime, bool careful, BatchResult *result)
{
	Batch batch = begin_batch(runtime);
	Progress progress = {.stream_id = runtime->stream->id, .tid = runtime->progress_tid};
	Frontier reached;
	bool found_chunks = false;
	ListCell *cell;

	capture_flush();
	push_batch_snapshot();
	if (!progress_read(&progress, GetActiveSnapshot()))
		report_broken("its position in the change log is gone");
	batch.careful = careful;
	batch.next_serial = progress.next_serial;
	expiry_begin(&batch);

	arrivals_read(&batch, &progress.frontier, &found_chunks);
	foreach(cell, runtime->plan->sources)
	{
		const Source *source = lfirst(cell);
		Delta **delta = &batch.deltas[source->changes->id];

		if (*delta == NULL)
			*delta = source_read(source, runtime->logs[foreach_current_index(cell)],
								 &progress.frontier, &found_chunks);
		batch.rows_in += (*delta)->magnitude;
	}

	if (found_chunks || runtime->plan->is_timed)
	{
		/* What triggers on the target write from here on belongs to the next batch. */
		reached = frontier_from_snapshot(GetActiveSnapshot());
		run_stages(&batch);
		write_target(&batch);
		progress.frontier = reached;
		progress.next_serial = batch.next_serial;
		progress_store(&progress);
	}
	expiry_finish(&batch);
	runtime->progress_tid = progress.tid;
	result->rows_in = batch.rows_in;
	result->rows_out = batch.rows_out;
	result->due_at = batch.due_at;
	end_batch(&batch);
	PopActiveSnapshot();
	return found_chunks || batch.rows_out > 0;
}

/*
 * Computes a stream whose state tables are empty from its sources as they are,
 * writes the difference to the target, and starts its progress.
 */
void
engine_fill(const Stream *stream)
{
	MemoryContext context = scratch_create();
	MemoryContext previous = MemoryContextSwitchTo(context);
	Batch batch = begin_batch(runtime_create(stream));
	const StreamPlan *plan = batch.runtime->plan;
	Progress progress = {.stream_id = stream->id};
	Delta *result;
	ListCell *cell;

	capture_flush();
	push_batch_snapshot();
	progress.frontier = frontier_from_snapshot(GetActiveSnapshot());
	batch.filling = true;
	expiry_begin(&batch);

	/* A source without a delta is read from its table. */
	foreach(cell, plan->sources)
	{
		const Source *source = lfirst(cell);

		if (source->facts.has_uncounted_rows || source->mode == SOURCE_UPDATES ||
			source->mode == SOURCE_DELETES)
			batch.deltas[source->changes->id] = delta_create(source->changes->desc);
	}
	arrivals_fill(&batch);
	run_stages(&batch);

	result = batch.deltas[plan->result->id];
	result->form = DELTA_RAW;
	scan_table(stream->target, plan->result->attnums, &result->sink, -1);
	write_target(&batch);
	expiry_finish(&batch);

	progress.next_serial = batch.next_serial;
	progress_delete(stream->id);
	progress_store(&progress);
	end_batch(&batch);
	PopActiveSnapshot();
	CommandCounterIncrement();
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);
}

/*
 * Asks for another batch by this time, even if nothing changes.  The request
 * lasts until the next batch, which may come sooner and must then repeat it.
 */
void
batch_due_by(Batch *batch, TimestampTz when)
{
	if (batch->due_at == 0 || when < batch->due_at)
		batch->due_at = when;
}

/* Opens one of the stream's state tables. */
KeyedTable *
batch_open_table(Batch *batch, const StateTable *table)
{
	return keyed_open(batch->runtime->tables[table->number], &table->locator,
					  batch->runtime->hints[table->number], NULL);
}

/* Pushes a copy of the active snapshot that sees all that this transaction has written. */
void
push_batch_snapshot(void)
{
	CommandCounterIncrement();
	PushCopiedSnapshot(GetActiveSnapshot());
	UpdateActiveSnapshotCommandId();
}

/* A batch with no changes yet. */
static Batch
begin_batch(Runtime *runtime)
{
	return (Batch){.runtime = runtime,
				   .deltas = palloc0(list_length(runtime->plan->collections) * sizeof(Delta *))};
}

/* Runs the stages in order, storing the outputs that later ones join. */
static void
run_stages(Batch *batch)
{
	ListCell *cell;

	term_check_sizes(batch->runtime);
	foreach(cell, batch->runtime->plan->stages)
	{
		const Stage *stage = lfirst(cell);
		const Collection *output = stage->output;
		Delta **delta = &batch->deltas[output->id];

		*delta = batch->filling || stage->is_timed || has_changed_input(batch, stage)
					 ? run_stage(batch, stage)
					 : delta_create(output->desc);

		/* Those who read such a collection count on no retractions; a join's terms have some. */
		if (output->append_only && (*delta)->retractions > 0)
			*delta = delta_consolidate(*delta, NULL);

		/* For these two operators, storing the rows is part of their work. */
		if (output->table != NULL && stage->kind != STAGE_ADMIT && stage->kind != STAGE_PROBE)
			store_changes(batch, output->table->number, &output->table->locator, output->keyed,
						  delta);
	}
}

/* Sends the rows of a stage's blocks through its operator. */
static Delta *
run_stage(Batch *batch, const Stage *stage)
{
	Operator *operator= begin_operator[stage->kind](batch, stage);
	RowSink *sink = expiry_guard_input(batch, stage, &operator->sink);
	DeltaForm form = list_length(stage->blocks) > 1 ? DELTA_SETTLED : DELTA_PAIRED;
	ListCell *cell;

	foreach(cell, stage->blocks)
	{
		DeltaForm own = block_evaluate(batch, lfirst(cell), sink);

		form = Min(form, own);
	}
	return expiry_filter_output(batch, stage, operator->finish(operator, form));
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
			if (batch->deltas[((BlockInput *) lfirst(input))->collection->id]->rows > 0)
				return true;
		}
	}
	return false;
}

/* Applies the result's changes to the stream's table. */
static void
write_target(Batch *batch)
{
	const StreamPlan *plan = batch->runtime->plan;

	batch->deltas[plan->result->id] = expiry_filter_result(batch, batch->deltas[plan->result->id]);
	store_changes(batch, 0, &plan->target, plan->result->keyed && !plan->result->append_only,
				  &batch->deltas[plan->result->id]);
}

/* Closes the batch's temporary files. */
static void
end_batch(Batch *batch)
{
	for (int i = 0; i < list_length(batch->runtime->plan->collections); i++)
		delta_destroy(batch->deltas[i]);
}
