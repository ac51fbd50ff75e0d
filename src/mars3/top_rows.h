/*
 * top_rows.h
 *	  Lets a scan below ORDER BY ... LIMIT leave out the rows and groups that come too late.
 */
#ifndef STREAMEXT_MARS3_TOP_ROWS_H
#define STREAMEXT_MARS3_TOP_ROWS_H

#include "nodes/pathnodes.h"

#include "mars3/internal.h"
#include "mars3/vector/batch.h"

/* The first column of an ORDER BY. */
typedef struct TopOrder
{
	AttrNumber attnum;
	bool is_descending;
	bool nulls_first;
} TopOrder;

extern bool top_order_find(PlannerInfo *root, RelOptInfo *rel, TopOrder *order);

extern TopRows *top_rows_create(TopOrder order, Expr *count, Expr *offset, ScanState *parent);
extern void top_rows_begin(TopRows *top, ExprContext *context);
extern void top_rows_rank_group(TopRows *top, ListedGroup *listed, const char *directory);
extern void top_rows_sort_groups(TopRows *top, ListedGroup *groups, int count);
extern bool top_rows_wants_group(TopRows *top, const ListedGroup *listed);
extern bool top_rows_prefers_backward(TopRows *top, Vector column, Selection selection);
extern bool top_rows_wants_sealed(TopRows *top, Vector column, int row);
extern bool top_rows_offer(TopRows *top, TupleTableSlot *slot);

#endif
