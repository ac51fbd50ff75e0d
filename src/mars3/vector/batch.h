/*
 * batch.h
 *	  Rows as columns: what the vectorized code works on.
 */
#ifndef STREAMEXT_MARS3_VECTOR_BATCH_H
#define STREAMEXT_MARS3_VECTOR_BATCH_H

#include "mars3/format.h"

#define MAX_BATCH_ROWS MAX_GROUP_ROWS

/*
 * One value for each of some rows.  A null's value is 0, and a value narrower than a Datum is
 * sign-extended, so equal Datums are equal values, and integers of all widths compare as int64.
 */
typedef struct Vector
{
	const Datum *values;
	const bool *nulls; /* may be NULL if there is none */
} Vector;

/* Numerics as integers over ten to one power. */
typedef struct Decimals
{
	Vector vector;
	int scale;
} Decimals;

/* Some of a batch's rows, in order. */
typedef struct Selection
{
	int count;
	const uint16 *rows; /* NULL for all */
} Selection;

/* What a group's directory record says of a column. */
typedef struct ColumnFacts
{
	int nvalues;	 /* that are not null */
	bool has_bounds; /* only for types that compare as int64 */
	Oid type;		 /* by whose order */
	Datum bounds[2];
} ColumnFacts;

/* From 1 to MAX_BATCH_ROWS rows.  A column is decoded or computed when it is first asked for. */
typedef struct Batch
{
	int nrows;
	Vector (*column)(struct Batch *batch, int index);

	/* Gives a column of numerics as decimals, if it has them so.  May be NULL. */
	bool (*decimals)(struct Batch *batch, int index, Decimals *decimals);

	/* Describes a column without decoding it, if that is possible.  May be NULL. */
	bool (*describe)(struct Batch *batch, int index, ColumnFacts *facts);
} Batch;

/* These allocate in the current memory context, and may return their input. */
extern Vector vector_repeat(Datum value, bool is_null, int count);
extern Vector vector_gather(Vector vector, Selection selection);
extern Vector vector_of_strict_results(Datum *values, Vector left, Vector right, int count);
extern Selection selection_slice(Selection selection, int first, int count);
extern Selection selection_where_true(Selection selection, Vector condition);
extern Selection selection_where_not_null(Selection selection, Vector vector);

extern MemoryContext vector_context_create(MemoryContext parent);
extern bool type_compares_as_int64(Oid type);

/* The selection of all rows of a batch. */
static inline Selection
selection_of_all(const Batch *batch)
{
	return (Selection){.count = batch->nrows, .rows = NULL};
}

/* The row at a position in a selection. */
static inline int
selection_row(Selection selection, int position)
{
	return selection.rows != NULL ? selection.rows[position] : position;
}

/* Whether a vector's value at a position is null. */
static inline bool
vector_is_null(Vector vector, int position)
{
	return vector.nulls != NULL && vector.nulls[position];
}

/* A quick hash of a Datum itself, not of what it may point to.  Its high bits are the good ones. */
static inline uint64
hash_datum_bits(uint64 bits)
{
	return (bits ^ (bits >> 32)) * UINT64CONST(0x9E3779B97F4A7C15);
}

/* A value that is passed by value, in the form in which vectors hold it. */
static inline Datum
vector_extend(Datum value, int width)
{
	return width == 1	? CharGetDatum(DatumGetChar(value))
		   : width == 2 ? Int16GetDatum(DatumGetInt16(value))
		   : width == 4 ? Int32GetDatum(DatumGetInt32(value))
						: value;
}

#endif
