/*
 * row_batch.h
 *	  Collects rows into a batch.
 */
#ifndef STREAMEXT_MARS3_VECTOR_ROW_BATCH_H
#define STREAMEXT_MARS3_VECTOR_ROW_BATCH_H

#include "executor/tuptable.h"

#include "mars3/vector/batch.h"

typedef struct RowBatch
{
	Batch batch; /* may have no rows */
	TupleDesc desc;
	MemoryContext context; /* of the values that are passed by reference */
	Size bytes;			   /* of those, detoasted */
	Datum *values;		   /* a column after the other */
	bool *nulls;
} RowBatch;

extern RowBatch *row_batch_create(TupleDesc desc);
extern bool row_batch_add(RowBatch *rows, TupleTableSlot *slot);
extern void row_batch_clear(RowBatch *rows);

#endif
