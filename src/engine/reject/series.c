/*
 * series.c
 *	  Has a fill that takes several steps write the stream's table once.
 *
 * The first step of a fill deletes the rows that it lacks, and later steps insert them again.
 * Triggers and streams below must not see that.  Yet the steps have to write the table, since its
 * constraints decide what is rejected, and they cannot be repeated, since a volatile function may
 * then fail elsewhere.  So they are rehearsed, and what they leave in the stream's tables is copied
 * out before it is rolled back.  That is then stored as the result of a fill in one step would be.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "engine/batch.h"
#include "engine/refill.h"
#include "engine/reject/rejects.h"
#include "engine/retention/expiry.h"
#include "multiset/multiset.h"
#include "operators/state.h"
#include "row/delta.h"
#include "table/scan.h"
#include "util/snapshot.h"

typedef struct Series
{
	Batch *batch;
	void (*take_steps)(void *);
	void *arg;
	Delta **contents; /* after the last step: of the target, then of the state tables by number */
} Series;

static void rehearse_series(void *arg);
static void store_state(Batch *batch, const StateTable *table, Delta *rows);
static void store_result(Batch *batch, Delta *rows);

/*
 * Calls a function that applies a batch in any number of steps.  If the batch is a fill, the
 * stream's table gets only their net change, after the last.
 */
void
series_run(Batch *batch, void (*take_steps)(void *), void *arg)
{
	Series series = {.batch = batch, .take_steps = take_steps, .arg = arg};
	KeptPosition kept = batch->kept;
	int64 rows_out = batch->rows_out;
	ListCell *cell;

	if (!batch_is_filling(batch))
	{
		take_steps(arg);
		return;
	}

	step_rehearse(rehearse_series, &series);
	batch->kept = kept;
	batch->rows_out = rows_out;
	foreach(cell, batch->runtime->plan->tables)
	{
		const StateTable *table = lfirst(cell);

		store_state(batch, table, series.contents[table->number]);
	}
	store_result(batch, series.contents[0]);
}

/* Takes the steps of a Series, and copies what the stream's tables then hold. */
static void
rehearse_series(void *arg)
{
	Series *series = arg;
	const Runtime *runtime = series->batch->runtime;
	const StreamPlan *plan = runtime->plan;
	ListCell *cell;

	series->take_steps(series->arg);

	push_batch_snapshot();
	series->contents = palloc((list_length(plan->tables) + 1) * sizeof(Delta *));
	series->contents[0] = delta_create(plan->result->desc);
	scan_table(runtime->tables[0], plan->result->attnums, &series->contents[0]->sink, 1);
	foreach(cell, plan->tables)
	{
		const StateTable *table = lfirst(cell);

		series->contents[table->number] = delta_create(table->desc);
		state_scan_table(runtime->tables[table->number], table,
						 &series->contents[table->number]->sink);
	}
	PopActiveSnapshot();
}

/* Makes a state table hold just these rows, and consumes them. */
static void
store_state(Batch *batch, const StateTable *table, Delta *rows)
{
	refill_empty_table(batch->runtime->tables[table->number]);
	if (table->is_packed)
	{
		Multiset *set = state_open_packed(&batch->context, table);

		delta_replay(rows, multiset_sink(set));
		multiset_close(set);
	}
	else
		state_apply(&batch->context, table, false, &rows);
	delta_destroy(rows);
}

/* Makes the stream's table hold these rows, which the batch takes over. */
static void
store_result(Batch *batch, Delta *rows)
{
	Delta **result = batch_delta(batch, batch->runtime->plan->result);
	int64 rows_dropped = batch->expiry != NULL ? batch->expiry->rows_dropped : 0;

	delta_destroy(*result);
	*result = rows;
	batch->context.terms.filling = true;
	fill_write_target(batch);
	batch->context.terms.filling = false;

	/* The steps have counted the rows that are too old.  Any among these only await their purge. */
	if (batch->expiry != NULL)
		batch->expiry->rows_dropped = rows_dropped;
}
