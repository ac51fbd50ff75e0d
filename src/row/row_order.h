/*
 * row_order.h
 *	  A total order of rows, in which only identical rows tie.
 */
#ifndef STREAMEXT_ROW_ROW_ORDER_H
#define STREAMEXT_ROW_ROW_ORDER_H

#include "row/row_key.h"

typedef enum OrderKind
{
	/* As ORDER BY sorts the column, with its type's default operator class. */
	ORDER_BY_VALUE,

	/*
	 * In any order that keeps together what GROUP BY does.  A type that cannot be sorted goes by
	 * its hash, so different groups of it can tie.
	 */
	ORDER_BY_GROUP,

	/* As streamext.image_hash() of the first "column" columns sorts. */
	ORDER_BY_HASH
} OrderKind;

typedef struct OrderKey
{
	OrderKind kind;
	int column; /* from 1 */
	bool descending;
	bool nulls_first;
} OrderKey;

/* The leading part of a row's place in an order.  If two differ, the rows compare as they do. */
typedef struct OrderPrefix
{
	uint64 first;
	uint64 second;
} OrderPrefix;

/*
 * The OrderKeys that an order is made with are followed by hidden ones, which compare the images
 * of the columns.  Stored state is in such an order, so how keys compare must never change.
 */
typedef struct RowOrder RowOrder;

extern OrderKey *order_key(OrderKind kind, int column);
extern RowOrder *row_order_create(TupleDesc desc, List *keys);
extern TupleDesc row_order_desc(const RowOrder *order);
extern int row_order_length(const RowOrder *order);
extern int row_order_compare(const RowOrder *order, Row a, Row b);
extern int row_order_compare_first(const RowOrder *order, int nkeys, Row a, Row b);
extern int row_order_common_keys(const RowOrder *order, Row a, Row b);
extern bool row_order_reads_column(const RowOrder *order, int nkeys, int column);
extern OrderPrefix row_order_prefix(const RowOrder *order, Row row);

#endif
