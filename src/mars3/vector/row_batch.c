/*
 * row_batch.c
 *	  Collects rows into a batch.
 *
 * This is how the row tier, and partitions that are not mars3, reach the vectorized aggregates.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "mars3/vector/row_batch.h"

#define BATCH_ROWS 1024
#define FULL_BATCH_BYTES ((Size) 1024 * 1024)

static Vector collected_column(Batch *batch, int index);

/* Creates an empty batch for rows of this kind, in the current memory context. */
RowBatch *
row_batch_create(TupleDesc desc)
{
	RowBatch *rows = palloc0(sizeof(RowBatch));

	rows->batch.column = collected_column;
	rows->desc = desc;
	rows->context =
		AllocSetContextCreate(CurrentMemoryContext, "mars3 row batch", ALLOCSET_DEFAULT_SIZES);
	rows->values = palloc((Size) desc->natts * BATCH_ROWS * sizeof(Datum));
	rows->nulls = palloc((Size) desc->natts * BATCH_ROWS * sizeof(bool));
	return rows;
}

/* Copies a row into a batch that is not full, and returns whether it is full now. */
bool
row_batch_add(RowBatch *rows, TupleTableSlot *slot)
{
	MemoryContext previous = MemoryContextSwitchTo(rows->context);
	int place = rows->batch.nrows++;

	slot_getsomeattrs(slot, rows->desc->natts);
	for (int i = 0; i < rows->desc->natts; i++, place += BATCH_ROWS)
	{
		Form_pg_attribute attr = TupleDescAttr(rows->desc, i);
		Datum value = slot->tts_values[i];

		rows->nulls[place] = slot->tts_isnull[i];
		if (slot->tts_isnull[i])
			rows->values[place] = 0;
		else if (attr->attbyval)
			rows->values[place] = vector_extend(value, attr->attlen);
		else
		{
			rows->values[place] = datumCopy(value, false, attr->attlen);
			rows->bytes += attr->attlen == -1 ? toast_raw_datum_size(value) : 0;
		}
	}
	MemoryContextSwitchTo(previous);
	return rows->batch.nrows == BATCH_ROWS || rows->bytes >= FULL_BATCH_BYTES;
}

/* Empties a batch. */
void
row_batch_clear(RowBatch *rows)
{
	MemoryContextReset(rows->context);
	rows->batch.nrows = 0;
	rows->bytes = 0;
}

/* A column of the collected rows. */
static Vector
collected_column(Batch *batch, int index)
{
	RowBatch *rows = (RowBatch *) batch;
	const bool *nulls = &rows->nulls[index * BATCH_ROWS];

	return (Vector){.values = &rows->values[index * BATCH_ROWS],
					.nulls = memchr(nulls, true, batch->nrows) != NULL ? nulls : NULL};
}
