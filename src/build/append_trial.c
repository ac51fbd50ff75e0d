/*
 * append_trial.c
 *	  Checks that appended columns can be computed for the rows that a stream may retract.
 *
 * The retraction of a source row evaluates the whole query, also the columns that were appended
 * after the row came.  If one of those fails, as 10 / quantity does for a zero, the very change
 * that corrects the row stops the stream, and nothing but the loss of its history restarts it.
 *
 * A stream over tables is tried by running its query.  That says nothing of one that reads events,
 * which need not be in their table any more.  No event is retracted, but its group's row is, and so
 * is its pair with a table's row.  There the plan's blocks are tried on the stream's state.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "build/append_trial.h"
#include "engine/batch.h"
#include "engine/clock.h"
#include "engine/engine.h"
#include "engine/reject/rejects.h"
#include "operators/aggregate/stored_output.h"
#include "plan/clock.h"
#include "term/scans.h"
#include "term/term.h"
#include "util/subtransaction.h"

/* One run of a stream's query as a plain one */
typedef struct QueryTrial
{
	const Stream *stream;
	Query *query; /* as it is stored */
} QueryTrial;

/* One evaluation of a stream's blocks over the rows that it may retract */
typedef struct StateTrial
{
	const Stream *stream;
	bool reads_tables; /* the stream has counted just the rows that its sources have */
} StateTrial;

static bool retracts_table_rows(const StreamPlan *plan);
static ErrorData *try_query(const Stream *stream, Query *query);
static void run_query(void *arg);
static void run_blocks(void *arg);
static void try_stage(Batch *batch, const Stage *stage);
static bool has_retractable_input(const SelectBlock *block);
static void discard_row(RowSink *sink, Row row, int64 weight);

/*
 * Raises an error if a stream's new query fails on the present rows of its sources, and its former
 * one does not.  Run it as the owner, with writers locked out.
 */
void
append_try_on_sources(const FormerStream *former, const Stream *stream, const StreamPlan *plan)
{
	ErrorData *error;

	if (!retracts_table_rows(plan))
		return;
	error = try_query(stream, engine_stored_query(stream));
	if (error == NULL || try_query(stream, former->query) != NULL)
		return;
	ereport(ERROR, errcode(error->sqlerrcode),
			errmsg("the new columns of stream \"%s\" fail for a row that its sources have",
				   stream->name),
			errdetail("The error is: %s.", error->message),
			errhint("Correct that row first, or guard the expression.  Otherwise a change to the "
					"row would stop the stream."));
}

/*
 * Raises an error if a stream that append_try_on_sources() leaves out fails for a row that it may
 * retract.  Run it as the owner, once the stream has the state of its new plan.
 */
void
append_try_on_state(const FormerStream *former, const Stream *stream, const StreamPlan *plan)
{
	StateTrial trial = {.stream = stream,
						.reads_tables = !former->has_backlog && plan->rejects == NULL};
	ErrorData *error;

	if (retracts_table_rows(plan) || stream->broken != NULL || stream->rebuild != NULL)
		return;
	error = subtransaction_run(run_blocks, &trial,
							   SUBTRANSACTION_ROLL_BACK | SUBTRANSACTION_FREE_MEMORY);
	if (error == NULL)
		return;
	if (!is_data_error(error->sqlerrcode))
		ReThrowError(error);
	ereport(ERROR, errcode(error->sqlerrcode),
			errmsg("the new columns of stream \"%s\" fail for a row that it has", stream->name),
			errdetail("The error is: %s.", error->message),
			errhint("Guard the expression.  Otherwise every change to that row would fail."));
}

/* Whether a plan reads no events, and some source whose rows can be updated or deleted. */
static bool
retracts_table_rows(const StreamPlan *plan)
{
	bool retracts = false;
	ListCell *cell;

	foreach(cell, plan->sources)
	{
		const Source *source = lfirst(cell);

		if (source->mode != SOURCE_ALL)
			return false;
		retracts |= !source->changes->append_only;
	}
	return retracts;
}

/* Runs a stored query and undoes its effects.  Returns its error if a row causes that, or NULL. */
static ErrorData *
try_query(const Stream *stream, Query *query)
{
	Stream unmasked = *stream;
	ErrorData *error;

	unmasked.choices = NIL;
	error = subtransaction_run(run_query, &(QueryTrial){.stream = &unmasked, .query = query},
							   SUBTRANSACTION_ROLL_BACK | SUBTRANSACTION_FREE_MEMORY);
	if (error != NULL && !is_data_error(error->sqlerrcode))
		ReThrowError(error);
	return error;
}

/* The SubtransactionAction that runs a QueryTrial under the latest snapshot. */
static void
run_query(void *arg)
{
	const QueryTrial *trial = arg;
	const char *text = trial->stream->query_text;
	TimestampTz now = clock_present();
	TimestampTz moments[CLOCK_KINDS] = {[CLOCK_FOLLOWED] = now, [CLOCK_REFRESHED] = now};
	RowSink sink = {.put = discard_row};
	List *relations;
	Query *query;

	delta_scan_init();
	PushCopiedSnapshot(GetLatestSnapshot());
	query = engine_prepare(trial->stream, copyObject(trial->query), &relations);
	(void) term_execute(plan_for_snapshot(clock_make_constant(query, moments), text), text,
						create_queryEnv(), 0, &sink);
	PopActiveSnapshot();
}

/*
 * The SubtransactionAction that runs a StateTrial under the latest snapshot.  As in a fill, a block
 * reads the table of an input that has no delta.
 */
static void
run_blocks(void *arg)
{
	const StateTrial *trial = arg;
	Batch batch = batch_begin(runtime_create(trial->stream));
	const StreamPlan *plan = batch.runtime->plan;
	ListCell *cell;

	(void) runtime_lock(batch.runtime, true);
	PushCopiedSnapshot(GetLatestSnapshot());
	batch.context.terms.filling = true;
	batch.context.now = clock_present();
	clock_bind(&batch);
	foreach(cell, plan->collections)
	{
		const Collection *collection = lfirst(cell);
		bool is_in_table = collection->table != NULL
							   ? collection->table->is_joined
							   : collection->source != NULL &&
									 collection->source->mode == SOURCE_ALL && trial->reads_tables;

		if (!is_in_table && *batch_delta(&batch, collection) == NULL)
			*batch_delta(&batch, collection) = delta_create(collection->desc);
	}
	foreach(cell, plan->stages)
	{
		if (((const Stage *) lfirst(cell))->loop == NULL)
			try_stage(&batch, lfirst(cell));
	}
	batch_end(&batch);
	PopActiveSnapshot();
}

/*
 * Evaluates those blocks of a stage whose input can be retracted.  Later stages get its present
 * output if that is stored, or is a selection or groups.  Any other stays empty.
 */
static void
try_stage(Batch *batch, const Stage *stage)
{
	Delta *output = *batch_delta(batch, stage->output);
	RowSink discarder = {.put = discard_row};
	RowSink *sink = output != NULL && stage->kind == STAGE_SELECT ? &output->sink : &discarder;
	ListCell *cell;

	foreach(cell, stage->blocks)
	{
		if (has_retractable_input(lfirst(cell)))
			(void) term_evaluate_block(&batch->context.terms, lfirst(cell), sink);
	}
	if (output != NULL && stage->kind == STAGE_AGGREGATE && !stage->output->append_only)
		aggregate_scan_output(&batch->context, (const AggregateStage *) stage, &output->sink);
}

/* Whether a block reads a collection that can lose rows. */
static bool
has_retractable_input(const SelectBlock *block)
{
	ListCell *cell;

	foreach(cell, block->inputs)
	{
		if (!((const BlockInput *) lfirst(cell))->collection->append_only)
			return true;
	}
	return false;
}

/* A RowSink that keeps nothing. */
static void
discard_row(RowSink *sink, Row row, int64 weight)
{
}
