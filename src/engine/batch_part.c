/*
 * batch_part.c
 *	  Lets a copy of a batch apply some of its changes, or try to.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "capture/capture.h"
#include "engine/batch.h"
#include "engine/reject/rejects.h"
#include "engine/retention/expiry.h"
#include "engine/source.h"
#include "log/log.h"
#include "log/shared_scan.h"
#include "row/delta.h"
#include "term/context.h"
#include "util/snapshot.h"

static void add_trigger_writes(const Batch *batch, int position, Delta *changes);

/* A copy of a batch, with no changes yet.  If it fails, the batch is as it was. */
Batch
batch_copy(const Batch *batch)
{
	Batch copy = *batch;

	copy.context.terms.deltas =
		palloc0(list_length(batch->runtime->plan->collections) * sizeof(Delta *));
	copy.context.terms.withheld = NULL;
	if (batch->expiry != NULL)
	{
		copy.expiry = palloc(sizeof(Expiry));
		*copy.expiry = *batch->expiry;
	}
	return copy;
}

/* Ends a copy that has been applied, and tells its batch what the rest of that must know. */
void
batch_take_over(Batch *batch, Batch *copy)
{
	batch_end(copy);
	batch->context.terms.filling = copy->context.terms.filling;
	batch->context.next_serial = copy->context.next_serial;
	batch->context.due_at = copy->context.due_at;
	batch->refreshes |= copy->refreshes;
	batch->rows_in = copy->rows_in;
	batch->rows_out = copy->rows_out;
	batch->kept = copy->kept;
	if (batch->expiry != NULL)
		*batch->expiry = *copy->expiry;
}

/*
 * Works out what a batch's joins must take from the sources' tables to get the rows that count:
 * rejected rows, and changes that are left to a later part or batch.  "unapplied" has more such
 * changes to the only source, or is NULL.
 */
void
batch_withhold(Batch *batch, Delta *unapplied)
{
	const Runtime *runtime = batch->runtime;
	TermContext *terms = &batch->context.terms;
	bool follows_writes = batch->reached != NULL && batch->rows_out > 0;
	ListCell *cell;

	/* A partial fill reads its rows from a delta, except in the later rounds of a recursion. */
	if (batch_is_filling(batch) && unapplied == NULL && batch->later_changes == NULL)
		return;
	if (runtime->plan->rejects == NULL && batch->later_changes == NULL && !follows_writes)
		return;
	foreach(cell, runtime->plan->sources)
	{
		const Collection *changes = ((const Source *) lfirst(cell))->changes;
		Delta *withheld;

		if (!changes->source->table_is_joined)
			continue;
		withheld = delta_create(changes->desc);
		push_batch_snapshot();
		rejects_scan(runtime->stream, runtime->plan, &withheld->sink, 1);
		PopActiveSnapshot();
		if (unapplied != NULL)
			delta_replay(unapplied, &withheld->sink);
		if (batch->later_changes != NULL &&
			batch->later_changes[foreach_current_index(cell)] != NULL)
			delta_replay(batch->later_changes[foreach_current_index(cell)], &withheld->sink);
		if (follows_writes)
			add_trigger_writes(batch, foreach_current_index(cell), withheld);
		if (withheld->retractions > 0)
			withheld = delta_consolidate(withheld, NULL);
		if (withheld->rows == 0)
		{
			delta_destroy(withheld);
			continue;
		}

		if (terms->withheld == NULL)
			terms->withheld =
				palloc0(list_length(runtime->plan->collections) * sizeof(*terms->withheld));
		terms->withheld[changes->id][WITHHELD_FROM_NEW] = withheld;
		withheld = delta_copy(withheld, withheld->desc);
		delta_replay(*batch_delta(batch, changes), &withheld->sink);
		terms->withheld[changes->id][WITHHELD_FROM_OLD] = withheld;
	}
}

/*
 * Adds to a delta what the target's triggers have written to the source at a position, during the
 * earlier parts of a batch.  Its table shows those changes, but they belong to the next batch.
 */
static void
add_trigger_writes(const Batch *batch, int position, Delta *changes)
{
	const Runtime *runtime = batch->runtime;
	bool found_chunks = false;
	Delta *written;

	/* Other transactions' changes are complete already, so there is no position to wait for. */
	(void) capture_complete(runtime->stream, InvalidXLogRecPtr);
	capture_flush();
	if (log_chunks_written() == batch->reached->own_chunks)
		return;

	push_batch_snapshot();
	written = source_read(list_nth(runtime->plan->sources, position), runtime->logs[position],
						  batch->reached, NULL, &found_chunks);
	PopActiveSnapshot();
	delta_replay(written, &changes->sink);
	delta_destroy(written);

	/* Other streams must not get a copy of chunks that may yet be rolled back with this batch. */
	shared_scan_forget(runtime->logs[position]);
}
