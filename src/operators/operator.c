/*
 * operator.c
 *	  What a batch offers to all of its operators.
 */
#include "postgres.h"

#include "operators/operator.h"
#include "plan/state.h"
#include "table/table.h"
#include "term/batch.h"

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
