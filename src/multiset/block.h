/*
 * block.h
 *	  A node of a multiset's tree, and the bytes that store it.
 */
#ifndef STREAMEXT_MULTISET_BLOCK_H
#define STREAMEXT_MULTISET_BLOCK_H

#include "row/row_format.h"
#include "row/row_sorter.h"

/* The earliest time of rows that have none */
#define NO_TIME PG_INT64_MAX

/* The columns of a multiset's rows.  A domain counts as its base type. */
typedef struct BlockLayout
{
	int ncolumns;
	PackedColumn *columns;
	int ntimes;
	int *times; /* the positions of the dates and timestamps */
} BlockLayout;

/* What a block knows of one below it, and of that one's whole subtree. */
typedef struct BlockChild
{
	int64 id;
	int64 total; /* of the weights */

	/*
	 * The subtree has the rows from this one on, as the order's first fence_keys keys compare
	 * them, up to the next child's fence.  The fence of a block's first child means nothing.
	 */
	Row fence;
	int fence_keys;

	int64 *earliest; /* for each of the layout's times, a value that no row is before */
} BlockChild;

typedef struct TreeBlock
{
	Run rows;		/* of a leaf; or else changes that are yet to be passed on to the children */
	List *children; /* BlockChilds, in order; NIL in a leaf */
	int64 next_id;	/* in the root, an ID that no block has */
	bool is_loose;	/* the tree may be out of order, as after a restore, and must be built anew */
} TreeBlock;

extern BlockLayout block_layout(int ncolumns, const Oid *types);
extern bytea *block_encode(const BlockLayout *layout, const TreeBlock *block);
extern TreeBlock block_decode(Datum value, BlockLayout *layout);
extern Size block_value_size(const PackedColumn *column, Datum value);
extern bool block_value_repeats(const PackedColumn *column, Datum value, Datum previous);
extern int64 block_value_integer(const PackedColumn *column, Datum value);

#endif
