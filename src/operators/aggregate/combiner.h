/*
 * combiner.h
 *	  Adds up the weights of identical rows on their way to a sorter.
 */
#ifndef STREAMEXT_OPERATORS_AGGREGATE_COMBINER_H
#define STREAMEXT_OPERATORS_AGGREGATE_COMBINER_H

#include "row/delta.h"
#include "row/row_key.h"

typedef struct Combiner
{
	RowSink *output;

	/* private to combiner.c */
	MemoryContext memory;
	TupleDesc desc;
	RowKey *key;
	RowMap *weights; /* NULL if it has no rows */
	int64 rows;		 /* that have gone into the map */
	int64 entries;
	bool is_bypassed;
} Combiner;

extern Combiner *combiner_create(TupleDesc desc, RowSink *output);
extern void combiner_add(Combiner *combiner, Row row, int64 weight);
extern void combiner_flush(Combiner *combiner);

#endif
