/*
 * combiner.c
 *	  Adds up the weights of identical rows on their way to a sorter.
 *
 * A group often has few different values, as under bool_and(), or only one, as when min() picks
 * the spelling of its key.  Hashing those is far cheaper than sorting all their copies.  If the
 * first rows or a memoryful have few copies, the remaining rows are passed on as they come.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "operators/aggregate/combiner.h"
#include "row/delta.h"
#include "row/row_key.h"

/* Hashing goes on if the first so many different rows came with at least so many more copies. */
#define SAMPLE_ENTRIES 4096
#define SAMPLE_COPIES 128

/* Hashing goes on if the rows of a memoryful came at least this often on average. */
#define WORTHWHILE_COPIES 2

/* An empty combiner, in the current memory context. */
Combiner *
combiner_create(TupleDesc desc, RowSink *output)
{
	Combiner *combiner = palloc(sizeof(Combiner));

	*combiner = (Combiner){
		.output = output, .memory = CurrentMemoryContext, .desc = desc, .key = row_key_whole(desc)};
	return combiner;
}

/* Takes a row, which reaches the output by the next flush. */
void
combiner_add(Combiner *combiner, Row row, int64 weight)
{
	RowMapEntry *entry;
	uint64 hash;

	if (combiner->is_bypassed)
	{
		combiner->output->put(combiner->output, row, weight);
		return;
	}
	if (combiner->weights == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(combiner->memory);

		combiner->weights =
			row_map_create(combiner->desc, combiner->desc->natts, combiner->key, sizeof(int64));
		MemoryContextSwitchTo(previous);
	}

	combiner->rows++;
	hash = row_key_hash(combiner->key, row);
	entry = row_map_find(combiner->weights, row, hash);
	if (entry != NULL)
	{
		*entry->extra += weight;
		return;
	}
	*row_map_add(combiner->weights, row, hash)->extra = weight;
	combiner->entries++;
	if (row_map_is_full(combiner->weights) ||
		(combiner->entries == SAMPLE_ENTRIES && combiner->rows < SAMPLE_ENTRIES + SAMPLE_COPIES))
	{
		combiner->is_bypassed = combiner->rows < WORTHWHILE_COPIES * combiner->entries;
		combiner_flush(combiner);
	}
}

/* Sends the rows that a combiner holds to its output. */
void
combiner_flush(Combiner *combiner)
{
	MemoryContext scratch;
	MemoryContext previous;

	if (combiner->weights == NULL)
		return;
	scratch = scratch_create();
	previous = MemoryContextSwitchTo(scratch);
	for (RowMapEntry *entry = combiner->weights->first; entry != NULL; entry = entry->next)
	{
		CHECK_FOR_INTERRUPTS();
		if (*entry->extra != 0)
			combiner->output->put(combiner->output, entry->row, *entry->extra);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
	row_map_destroy(combiner->weights);
	combiner->weights = NULL;
	combiner->rows = 0;
	combiner->entries = 0;
}
