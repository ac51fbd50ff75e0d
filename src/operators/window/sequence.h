/*
 * sequence.h
 *	  Reads the rows of a multiset by position.  Each copy of a row has its own, counted from 0.
 */
#ifndef STREAMEXT_OPERATORS_WINDOW_SEQUENCE_H
#define STREAMEXT_OPERATORS_WINDOW_SEQUENCE_H

#include "multiset/multiset.h"

typedef struct Sequence Sequence;

/* The positions from "start" up to, but without, "end". */
typedef struct Span
{
	int64 start;
	int64 end;
} Span;

extern Sequence *sequence_create(Multiset *set);
extern void sequence_forget(Sequence *sequence);
extern const RowOrder *sequence_order(const Sequence *sequence);
extern Row sequence_row(Sequence *sequence, int64 position);
extern Span sequence_find(Sequence *sequence, Row row);
extern int64 sequence_before(Sequence *sequence, Row key, int nkeys);
extern int64 sequence_after(Sequence *sequence, Row key, int nkeys);
extern int64 sequence_group_start(Sequence *sequence, int64 position, int nkeys, int64 limit);
extern int64 sequence_group_end(Sequence *sequence, int64 position, int nkeys, int64 limit);

#endif
