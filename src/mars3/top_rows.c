/*
 * top_rows.c
 *	  Lets a scan below ORDER BY ... LIMIT leave out the rows and groups that come too late.
 *
 * The scan reads the groups in the order of their bounds on the first ORDER BY column, and
 * remembers the best n values among the rows that it has returned.  A row or a group that is worse
 * than all of those cannot be in the result.  Ties are kept, and the Sort above puts what is left
 * in order.  So this needs no promise about how the groups were sorted, and keeps only n values.
 * If those outgrow work_mem, it takes no more, and what it has ruled out by then stays so.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_collation.h"
#include "executor/executor.h"
#include "lib/binaryheap.h"
#include "miscadmin.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "mars3/top_rows.h"

/* With a greater LIMIT, all rows are returned. */
#define MAX_TOP_ROWS 100000

struct TopRows
{
	AttrNumber attnum;
	BoundOrder bound_order;
	SortSupportData sort;
	ExprState *count;
	ExprState *offset; /* may be NULL */

	MemoryContext context; /* of one scan */
	int limit;
	binaryheap *best;	  /* of pointers to NullableDatums, the worst first; NULL for no limit */
	NullableDatum *worst; /* the first of those once there are enough, and NULL until then */
	Size bytes;			  /* that those point to */
};

static bool is_only_sorted_and_limited(PlannerInfo *root, RelOptInfo *rel);
static bool is_too_late(TopRows *top, Datum value, bool is_null);
static Size referenced_bytes(const TopRows *top, const NullableDatum *entry);
static int compare_values(Datum a, Datum b, void *top);
static int compare_groups(const void *a, const void *b, void *top);

/* Finds the column by whose bounds a table's scan can leave out rows, if there is one. */
bool
top_order_find(PlannerInfo *root, RelOptInfo *rel, TopOrder *order)
{
	PathKey *key;
	ListCell *cell;

	if (!is_only_sorted_and_limited(root, rel))
		return false;
	key = linitial(root->sort_pathkeys);
	foreach(cell, rel->reltarget->exprs)
	{
		Var *column = lfirst(cell);
		BoundOrder bounds;

		if (!IsA(column, Var) || column->varno != (int) rel->relid || column->varattno <= 0 ||
			find_ec_member_matching_expr(key->pk_eclass, (Expr *) column, rel->relids) == NULL)
			continue;
		bounds = bound_order_of(column->vartype);
		*order = (TopOrder){.attnum = column->varattno,
							.is_descending = mars3_pathkey_descends(key),
							.nulls_first = key->pk_nulls_first};
		return OidIsValid(bounds.type) && bounds.family == key->pk_opfamily &&
			   (!OidIsValid(key->pk_eclass->ec_collation) ||
				mars3_collates_bytewise(key->pk_eclass->ec_collation));
	}
	return false;
}

/* Prepares for scans with this order, LIMIT and OFFSET, which may be NULL. */
TopRows *
top_rows_create(TopOrder order, Expr *count, Expr *offset, ScanState *parent)
{
	TopRows *top = palloc0(sizeof(TopRows));
	TupleDesc desc = RelationGetDescr(parent->ss_currentRelation);

	top->attnum = order.attnum;
	top->bound_order = bound_order_of(TupleDescAttr(desc, order.attnum - 1)->atttypid);
	bound_order_prepare(&top->bound_order, &top->sort);
	top->sort.ssup_reverse = order.is_descending;
	top->sort.ssup_nulls_first = order.nulls_first;
	top->count = ExecInitExpr(count, &parent->ps);
	top->offset = ExecInitExpr(offset, &parent->ps);
	top->context =
		AllocSetContextCreate(CurrentMemoryContext, "mars3 top rows", ALLOCSET_DEFAULT_SIZES);
	return top;
}

/* Starts a scan, with the present values of any parameters. */
void
top_rows_begin(TopRows *top, ExprContext *context)
{
	bool has_no_count;
	bool has_no_offset = true;
	int64 count = DatumGetInt64(ExecEvalExprSwitchContext(top->count, context, &has_no_count));
	int64 offset = 0;
	MemoryContext previous;

	if (top->offset != NULL)
		offset = DatumGetInt64(ExecEvalExprSwitchContext(top->offset, context, &has_no_offset));
	if (has_no_offset)
		offset = 0;
	MemoryContextReset(top->context);
	top->best = NULL;
	top->worst = NULL;
	top->bytes = 0;
	if (has_no_count || count <= 0 || offset < 0 || count > MAX_TOP_ROWS - offset)
		return;

	previous = MemoryContextSwitchTo(top->context);
	top->limit = (int) (count + offset);
	top->best = binaryheap_allocate(top->limit, compare_values, top);
	MemoryContextSwitchTo(previous);
}

/* Notes the best value that a group can have, if its checked directory record tells. */
void
top_rows_rank_group(TopRows *top, ListedGroup *listed, const char *directory)
{
	BoundSpace space[2];
	Datum bounds[2];
	Summary summary;

	if (top->best == NULL || !directory_summary(directory, top->attnum, &summary))
		return;
	if (summary.header.nnulls == listed->group.header.nrows ||
		(summary.header.nnulls > 0 && top->sort.ssup_nulls_first))
	{
		listed->best = (NullableDatum){.value = 0, .isnull = true};
		listed->has_best = true;
	}
	else if (summary_bounds(&summary, &top->bound_order, bounds, space))
	{
		MemoryContext previous = MemoryContextSwitchTo(top->context);

		listed->best.value = datumCopy(bounds[top->sort.ssup_reverse], top->bound_order.by_value,
									   top->bound_order.width);
		listed->best.isnull = false;
		listed->has_best = true;
		MemoryContextSwitchTo(previous);
	}
}

/* Puts ranked groups in the order in which to read them. */
void
top_rows_sort_groups(TopRows *top, ListedGroup *groups, int count)
{
	qsort_arg(groups, count, sizeof(ListedGroup), compare_groups, top);
}

/* Whether a ranked group may still have a row of the result. */
bool
top_rows_wants_group(TopRows *top, const ListedGroup *listed)
{
	return !listed->has_best || !is_too_late(top, listed->best.value, listed->best.isnull);
}

/* Whether the last of some selected rows is better than the first, given the ORDER BY column. */
bool
top_rows_prefers_backward(TopRows *top, Vector column, Selection selection)
{
	int first = selection_row(selection, 0);
	int last = selection_row(selection, selection.count - 1);

	return ApplySortComparator(column.values[last], vector_is_null(column, last),
							   column.values[first], vector_is_null(column, first), &top->sort) < 0;
}

/* Whether a row of a group may still be in the result, given the ORDER BY column. */
bool
top_rows_wants_sealed(TopRows *top, Vector column, int row)
{
	return !is_too_late(top, column.values[row], vector_is_null(column, row));
}

/* Notes a row that has passed all conditions, and returns whether the scan must return it. */
bool
top_rows_offer(TopRows *top, TupleTableSlot *slot)
{
	bool is_null;
	Datum value = slot_getattr(slot, top->attnum, &is_null);
	NullableDatum *entry = top->worst;
	MemoryContext previous;

	if (top->best == NULL)
		return true;
	if (is_too_late(top, value, is_null))
		return false;
	if (top->bytes > work_mem * (Size) 1024)
		return true;

	previous = MemoryContextSwitchTo(top->context);
	if (entry == NULL)
		entry = palloc(sizeof(NullableDatum));
	else if (!entry->isnull && !top->bound_order.by_value)
	{
		top->bytes -= referenced_bytes(top, entry);
		pfree(DatumGetPointer(entry->value));
	}
	entry->isnull = is_null;
	entry->value =
		is_null ? 0 : datumCopy(value, top->bound_order.by_value, top->bound_order.width);
	top->bytes += referenced_bytes(top, entry);
	MemoryContextSwitchTo(previous);

	if (top->worst != NULL)
		binaryheap_replace_first(top->best, PointerGetDatum(entry));
	else
		binaryheap_add(top->best, PointerGetDatum(entry));
	if (top->best->bh_size == top->limit)
		top->worst = (NullableDatum *) DatumGetPointer(binaryheap_first(top->best));
	return true;
}

/*
 * Whether a query only sorts the rows of this table, with those of its other partitions, and keeps
 * the first so many.  No join, lock or function may drop or add rows on the way to the LIMIT.
 */
static bool
is_only_sorted_and_limited(PlannerInfo *root, RelOptInfo *rel)
{
	Query *query = root->parse;
	Node *limits = (Node *) list_make2(query->limitCount, query->limitOffset);

	return query->commandType == CMD_SELECT && query->limitCount != NULL &&
		   root->sort_pathkeys != NIL && bms_membership(root->all_baserels) == BMS_SINGLETON &&
		   root->rowMarks == NIL && query->groupClause == NIL && query->groupingSets == NIL &&
		   query->distinctClause == NIL && !query->hasAggs && !query->hasWindowFuncs &&
		   !query->hasTargetSRFs && !root->hasHavingQual && !contain_volatile_functions(limits) &&
		   !contain_subplans(limits) && (!rel->consider_parallel || is_parallel_safe(root, limits));
}

/* Whether enough rows with better values have been returned. */
static bool
is_too_late(TopRows *top, Datum value, bool is_null)
{
	return top->worst != NULL && ApplySortComparator(value, is_null, top->worst->value,
													 top->worst->isnull, &top->sort) > 0;
}

/* The size of what one of the best values points to, if anything. */
static Size
referenced_bytes(const TopRows *top, const NullableDatum *entry)
{
	if (entry->isnull || top->bound_order.by_value)
		return 0;
	return datumGetSize(entry->value, false, top->bound_order.width);
}

/* Compares two entries of the heap of best values. */
static int
compare_values(Datum a, Datum b, void *top)
{
	const NullableDatum *first = (NullableDatum *) DatumGetPointer(a);
	const NullableDatum *second = (NullableDatum *) DatumGetPointer(b);

	return ApplySortComparator(first->value, first->isnull, second->value, second->isnull,
							   &((TopRows *) top)->sort);
}

/* Orders ListedGroups by their best values.  Those that have none must be read, and come first. */
static int
compare_groups(const void *a, const void *b, void *top)
{
	const ListedGroup *first = a;
	const ListedGroup *second = b;
	int order = (int) first->has_best - (int) second->has_best;

	if (first->has_best && second->has_best)
		order = compare_values(PointerGetDatum(&first->best), PointerGetDatum(&second->best), top);
	return order != 0 ? order : (int) first->group.number - (int) second->group.number;
}
