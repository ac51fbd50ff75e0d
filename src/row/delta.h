/*
 * delta.h
 *	  Rows with signed weights: the changes to a collection in one batch.
 */
#ifndef STREAMEXT_ROW_DELTA_H
#define STREAMEXT_ROW_DELTA_H

#include "storage/buffile.h"

#include "row/row_key.h"
#include "row/row_format.h"

/*
 * Something that takes weighted rows.  The row, and what "put" allocates in the
 * current memory context, last only for the call.
 */
typedef struct RowSink
{
	void (*put)(struct RowSink *sink, Row row, int64 weight);
	bool ignores_order; /* of the rows, even as to how they are stored */
} RowSink;

/* Each form promises what those before it do. */
typedef enum DeltaForm
{
	/* May hold rows that never existed, with weights that add up to zero. */
	DELTA_RAW,

	/* What it retracts existed before the batch, and what it adds exists now. */
	DELTA_NET,

	/* No row is retracted in two places, and an addition follows the retraction of its key. */
	DELTA_PAIRED
} DeltaForm;

typedef struct Delta
{
	RowSink sink;
	TupleDesc desc;
	DeltaForm form;
	int64 rows;
	int64 retractions; /* rows with a negative weight */
	int64 magnitude;   /* the sum of the absolute weights */
	int64 bytes;

	/* private to delta.c */
	MemoryContext context;
	PackedColumn *columns;
	Size memory_left;
	List *blocks; /* full ones that are in memory; later ones are in the file */
	BufFile *file;
	int file_blocks;
	int end_file;
	off_t end_offset;
	StringInfoData tail;
} Delta;

/* A position in a delta.  A row stays valid until the second call of delta_next() after it. */
typedef struct DeltaCursor
{
	Row row;
	int64 weight;

	/* private to delta.c */
	Delta *delta;
	Row spare_row;
	int next_block;
	const char *position;
	const char *end;
	int file;
	off_t offset;
	StringInfoData buffers[2];
} DeltaCursor;

/* Deltas among which rows are divided by hash, when they do not fit in memory together. */
#define SPILL_BITS 5
#define SPILL_PARTS (1 << SPILL_BITS)
#define SPILL_MAX_DEPTH (32 / SPILL_BITS)

typedef struct Spill
{
	TupleDesc desc;
	int depth; /* how many times these rows have been divided before */
	MemoryContext context;
	Delta *parts[SPILL_PARTS]; /* NULL where empty */
} Spill;

/* Sets a column, numbered from 1, to a value that is not NULL. */
static inline void
row_set(Row row, int column, Datum value)
{
	row.values[column - 1] = value;
	row.nulls[column - 1] = false;
}

/* A column, numbered from 1, that holds a bigint or a timestamp. */
static inline int64
row_int64(Row row, int column)
{
	return DatumGetInt64(row.values[column - 1]);
}

/* delta.c */
extern Delta *delta_copy(Delta *delta, TupleDesc desc);
extern Delta *delta_create(TupleDesc desc);
extern Delta *delta_create_in_file(TupleDesc desc);
extern void delta_destroy(Delta *delta);
extern void delta_add(Delta *delta, Row row, int64 weight);
extern void delta_rewind(DeltaCursor *cursor, Delta *delta);
extern bool delta_next(DeltaCursor *cursor);
extern void delta_replay(Delta *delta, RowSink *sink);
extern void spill_add(Spill *spill, uint64 hash, Row row, int64 weight);
extern Row row_create(int ncolumns);
extern Row row_copy(TupleDesc desc, int ncolumns, Row row);
extern void row_copy_into(Row copy, TupleDesc desc, int ncolumns, Row row);
extern Datum value_copy(Datum value, bool byval, int16 length);
extern TupleDesc desc_with_bigints(TupleDesc desc, int count);
extern MemoryContext scratch_create(void);

/* consolidate.c */
extern Delta *delta_consolidate(Delta *delta, const RowKey *key);
extern Delta *delta_net_in_order(Delta *delta);

/*
 * row_map.c: a hash table of rows, which keeps their order of arrival
 */

typedef struct RowMapEntry
{
	struct RowMapEntry *next;
	Row row;
	uint64 hash;
	int64 extra[FLEXIBLE_ARRAY_MEMBER]; /* the caller's, zeroed */
} RowMapEntry;

typedef struct RowMap
{
	MemoryContext context; /* callers may put what belongs to entries here */
	const RowKey *key;
	RowMapEntry *first;

	/* private to row_map.c */
	RowMapEntry *last;
	TupleDesc desc;
	int ncolumns;
	Size extra_size;
	struct row_table_hash *table;
} RowMap;

extern RowMap *row_map_create(TupleDesc desc, int ncolumns, const RowKey *key, Size extra_size);
extern void row_map_destroy(RowMap *map);
extern RowMapEntry *row_map_find(RowMap *map, Row row, uint64 hash);
extern void row_map_prefetch(const RowMap *map, const uint64 *hashes, int count);
extern RowMapEntry *row_map_add(RowMap *map, Row row, uint64 hash);
extern RowMapEntry *row_map_enter(RowMap *map, Row row);
extern bool row_map_is_full(const RowMap *map);

#endif
