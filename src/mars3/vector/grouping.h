/*
 * grouping.h
 *	  Numbers the distinct keys of a GROUP BY, from 0 in order of appearance.
 */
#ifndef STREAMEXT_MARS3_VECTOR_GROUPING_H
#define STREAMEXT_MARS3_VECTOR_GROUPING_H

#include "nodes/pg_list.h"

#include "mars3/vector/batch.h"

typedef struct KeyTable KeyTable;

/* The key of each row of a batch: by runs of rows with one key if those are long, else by row. */
typedef struct KeyNumbers
{
	int nruns;			/* 0 if the numbers are by row */
	const uint16 *ends; /* of each run, the position after it */
	const uint32 *numbers;
} KeyNumbers;

extern KeyTable *key_table_create(List *types);
extern KeyNumbers key_table_assign(KeyTable *table, const Vector *keys, int count);
extern uint32 key_table_count(const KeyTable *table);
extern const NullableDatum *key_table_key(const KeyTable *table, uint32 number);
extern KeyNumbers key_numbers_gather(KeyNumbers all, Selection selection);

#endif
