/*
 * extremes.c
 *	  Keeps min and max of one argument.
 *
 * A group's extremes are stored with the group.  When one may have been
 * retracted, the next is read from the values table, which counts each group's
 * values and indexes them in order.  Values too wide for a btree are not in
 * order, and are all read.  If rows are never retracted there is no such table.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "compat/compat.h"
#include "operators/aggregate/aggregate.h"
#include "operators/context.h"
#include "operators/state.h"
#include "plan/stages/fold.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "table/table.h"
#include "util/broken.h"

struct Extremes
{
	ValueCounts *counts; /* NULL if there is no values table */
	int16 length;
	bool byval;
	SortSupportData order;
};

static Row values_row(const Extremes *extremes, int64 group, Datum value);
static bool is_beyond(Extremes *extremes, const Extreme *extreme, bool is_max, Datum value,
					  bool or_equal);

/* Prepares to keep the extremes of an argument. */
Extremes *
extremes_begin(OperatorContext *context, const FoldArgument *argument, TupleDesc input)
{
	Extremes *extremes = palloc0(sizeof(Extremes));
	Form_pg_attribute attr = TupleDescAttr(input, argument->column - 1);

	extremes->length = attr->attlen;
	extremes->byval = attr->attbyval;
	extremes->order.ssup_cxt = CurrentMemoryContext;
	extremes->order.ssup_collation = attr->attcollation;
	PrepareSortSupportFromOrderingOp(lookup_type_cache(attr->atttypid, TYPECACHE_LT_OPR)->lt_opr,
									 &extremes->order);
	if (argument->values != NULL)
		extremes->counts = value_counts_begin(context, argument->values);
	return extremes;
}

/* Counts a value in or out of a group. */
void
extremes_count(Extremes *extremes, int64 group, Datum value, int64 weight)
{
	if (extremes->counts != NULL)
		value_counts_add(extremes->counts, values_row(extremes, group, value), weight);
}

/* Updates one extreme for a value that comes or goes.  The extreme's value is in the context. */
void
extremes_fold(Extremes *extremes, Extreme *extreme, bool is_max, Datum value, int64 weight,
			  MemoryContext context)
{
	MemoryContext previous;

	if (extreme->in_doubt || !is_beyond(extremes, extreme, is_max, value, weight < 0))
		return;
	if (weight < 0)
	{
		extreme->in_doubt = true;
		return;
	}

	if (extreme->present && !extremes->byval)
		pfree(DatumGetPointer(extreme->value));
	previous = MemoryContextSwitchTo(context);
	*extreme = (Extreme){value_copy(value, extremes->byval, extremes->length), true};
	MemoryContextSwitchTo(previous);
}

/*
 * Finds an extreme again if it is in doubt, in the current memory context.  The
 * counts must have been flushed.
 */
void
extremes_resolve(Extremes *extremes, Extreme *extreme, bool is_max, int64 group)
{
	MemoryContext scratch = CurrentMemoryContext;
	Datum group_value = Int64GetDatum(group);
	bool group_null = false;
	Row key = {&group_value, &group_null};
	State *table;

	if (!extreme->in_doubt)
		return;
	if (extremes->counts == NULL)
		report_broken("a row was retracted from a stage that only takes additions");

	table = value_counts_table(extremes->counts);
	*extreme = (Extreme){0};
	state_range(table, key, 1, RANGE_NOT_NULL,
				is_max ? BackwardScanDirection : ForwardScanDirection);
	if (state_next(table))
		extremes_fold(extremes, extreme, is_max, table->row.values[VALUES_NARROW - 1], 1, scratch);

	if (extremes->length > 0)
		return;
	state_range(table, key, 1, RANGE_NULL, ForwardScanDirection);
	while (state_next(table))
		extremes_fold(extremes, extreme, is_max, table->row.values[VALUES_WIDE - 1], 1, scratch);
}

/* Writes the pending counts, and lets go of the table.  "extremes" may be NULL. */
void
extremes_flush(Extremes *extremes)
{
	if (extremes != NULL)
		value_counts_flush(extremes->counts);
}

/* The row of the values table for a value, without its count. */
static Row
values_row(const Extremes *extremes, int64 group, Datum value)
{
	Row row = row_create(VALUES_WIDE);
	bool is_wide = extremes->length == -1 && toast_raw_datum_size(value) > MAX_NARROW_BYTES;

	row.values[VALUES_GROUP - 1] = Int64GetDatum(group);
	row.values[(is_wide ? VALUES_WIDE : VALUES_NARROW) - 1] = value;
	row.nulls[(is_wide ? VALUES_NARROW : VALUES_WIDE) - 1] = true;
	return row;
}

/* Whether a value is further out than the extreme so far. */
static bool
is_beyond(Extremes *extremes, const Extreme *extreme, bool is_max, Datum value, bool or_equal)
{
	int order;

	if (!extreme->present)
		return true;
	order = ApplySortComparator(value, false, extreme->value, false, &extremes->order);
	return order == 0 ? or_equal : (order > 0) == is_max;
}
