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
#include "utils/sortsupport.h"
#include "utils/typcache.h"

#include "compat/compat.h"
#include "operators/aggregate/aggregate.h"
#include "operators/aggregate/extremes.h"
#include "operators/aggregate/value_counts.h"
#include "operators/context.h"
#include "operators/state.h"
#include "plan/stages/aggregate.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "table/table.h"
#include "util/assertions.h"
#include "util/broken.h"

/* What the extremes of all groups share */
typedef struct OrderedValues
{
	ValueCounts *counts; /* NULL if there is no values table */
	SortSupportData order;
} OrderedValues;

static void extremes_begin(Aggregate *aggregate, OperatorContext *context);
static void extremes_add(const Aggregate *aggregate, void *state, Datum value, int64 weight);
static void extremes_flush(const Aggregate *aggregate);
static void extremes_resolve(const Aggregate *aggregate, void *state);
static inline void fold_extreme(const Aggregate *aggregate, Extreme *extreme, bool is_max,
								Datum value, int64 weight, MemoryContext memory);
static void find_extreme(const Aggregate *aggregate, Extreme *extreme, bool is_max);
static void save_extreme(const Extreme *extreme, Row stored, int column);
static void load_extreme(const Aggregate *aggregate, Extreme *extreme, Row stored, int column);
static Row values_row(const Aggregate *aggregate, Datum value);

const AggregateMethods extremes_aggregate = {
	.results = FOLD_BIT(FOLD_MIN) | FOLD_BIT(FOLD_MAX),
	.size = sizeof(Extremes),
	.add = extremes_add,
	.save = extremes_save,
	.load = extremes_load,
	.result = extremes_result,
	.begin = extremes_begin,
	.flush = extremes_flush,
	.resolve = extremes_resolve,
};

/* Makes an extreme a copy of a value, in this memory context, and frees its former value. */
void
extreme_replace(const Aggregate *aggregate, Extreme *extreme, Datum value, MemoryContext memory)
{
	Form_pg_attribute attr = aggregate->attr;
	MemoryContext previous = MemoryContextSwitchTo(memory);

	if (extreme->present && !attr->attbyval)
		pfree(DatumGetPointer(extreme->value));
	*extreme = (Extreme){.value = value_copy(value, attr->attbyval, attr->attlen), .present = true};
	MemoryContextSwitchTo(previous);
}

/* Puts a group's extremes into their columns of the groups table. */
void
extremes_save(const Aggregate *aggregate, void *state, StoredGroup *stored)
{
	save_extreme(&((Extremes *) state)->min, stored->row, aggregate->argument->min_column);
	save_extreme(&((Extremes *) state)->max, stored->row, aggregate->argument->max_column);
}

/* Reads what extremes_save() wrote. */
void
extremes_load(const Aggregate *aggregate, void *state, StoredGroup *stored)
{
	load_extreme(aggregate, &((Extremes *) state)->min, stored->row,
				 aggregate->argument->min_column);
	load_extreme(aggregate, &((Extremes *) state)->max, stored->row,
				 aggregate->argument->max_column);
}

/* One extreme of a group that has values. */
Datum
extremes_result(const Aggregate *aggregate, void *state, int64 count, FoldKind kind, bool *isnull)
{
	const Extreme *extreme =
		kind == FOLD_MIN ? &((Extremes *) state)->min : &((Extremes *) state)->max;

	StreamAssert(!extreme->in_doubt);
	if (!extreme->present)
		report_broken("a group's values are missing from the stream's state");
	return extreme->value;
}

/* Prepares to compare an argument's values, and to count them if they can be retracted. */
static void
extremes_begin(Aggregate *aggregate, OperatorContext *context)
{
	OrderedValues *values = palloc0(sizeof(OrderedValues));
	Form_pg_attribute attr = aggregate->attr;

	values->order.ssup_cxt = CurrentMemoryContext;
	values->order.ssup_collation = attr->attcollation;
	PrepareSortSupportFromOrderingOp(lookup_type_cache(attr->atttypid, TYPECACHE_LT_OPR)->lt_opr,
									 &values->order);
	if (aggregate->argument->values != NULL)
		values->counts = value_counts_begin(context, aggregate->argument->values);
	aggregate->shared = values;
}

/* Counts a value in or out of a group, and updates the group's extremes. */
static void
extremes_add(const Aggregate *aggregate, void *state, Datum value, int64 weight)
{
	const OrderedValues *values = aggregate->shared;
	Extremes *extremes = state;

	if (values->counts != NULL)
		value_counts_add(values->counts, values_row(aggregate, value), weight);
	if (aggregate->argument->min_column != 0)
		fold_extreme(aggregate, &extremes->min, false, value, weight, aggregate->position->memory);
	if (aggregate->argument->max_column != 0)
		fold_extreme(aggregate, &extremes->max, true, value, weight, aggregate->position->memory);
}

/* Writes the pending counts to the values table, and closes it. */
static void
extremes_flush(const Aggregate *aggregate)
{
	value_counts_flush(((OrderedValues *) aggregate->shared)->counts);
}

/* Finds a group's extremes again where they may have been retracted. */
static void
extremes_resolve(const Aggregate *aggregate, void *state)
{
	Extremes *extremes = state;

	if (extremes->min.in_doubt)
		find_extreme(aggregate, &extremes->min, false);
	if (extremes->max.in_doubt)
		find_extreme(aggregate, &extremes->max, true);
}

/* Updates one extreme for a value that is added or retracted.  A new extreme goes in "memory". */
static inline void
fold_extreme(const Aggregate *aggregate, Extreme *extreme, bool is_max, Datum value, int64 weight,
			 MemoryContext memory)
{
	if (extreme->in_doubt)
		return;
	if (extreme->present)
	{
		int order = ApplySortComparator(value, false, extreme->value, false,
										&((OrderedValues *) aggregate->shared)->order);
		bool matters = order == 0 ? weight < 0 : (order > 0) == is_max;

		if (!matters)
			return;
	}
	if (weight < 0)
		extreme->in_doubt = true;
	else
		extreme_replace(aggregate, extreme, value, memory);
}

/* Reads one extreme of the present group from the values table, into the current memory context. */
static void
find_extreme(const Aggregate *aggregate, Extreme *extreme, bool is_max)
{
	ValueCounts *counts = ((OrderedValues *) aggregate->shared)->counts;
	MemoryContext scratch = CurrentMemoryContext;
	Datum group = Int64GetDatum(aggregate->position->group);
	bool group_null = false;
	Row key = {.values = &group, .nulls = &group_null};
	State *table;

	if (counts == NULL)
		report_broken("a row was retracted from a stage that only takes additions");

	table = value_counts_table(counts);
	*extreme = (Extreme){0};
	state_range(table, key, 1, RANGE_NOT_NULL,
				is_max ? BackwardScanDirection : ForwardScanDirection);
	if (state_next(table))
		fold_extreme(aggregate, extreme, is_max, table->row.values[VALUES_NARROW - 1], 1, scratch);

	if (aggregate->attr->attlen > 0)
		return;
	state_range(table, key, 1, RANGE_NULL, ForwardScanDirection);
	while (state_next(table))
		fold_extreme(aggregate, extreme, is_max, table->row.values[VALUES_WIDE - 1], 1, scratch);
}

/* Puts an extreme into a column of a stored group.  Column 0 stands for none. */
static void
save_extreme(const Extreme *extreme, Row stored, int column)
{
	if (column != 0 && extreme->present)
		row_set(stored, column, extreme->value);
}

/* Reads an extreme from a column of a stored group.  Column 0 stands for none. */
static void
load_extreme(const Aggregate *aggregate, Extreme *extreme, Row stored, int column)
{
	if (column != 0 && !stored.nulls[column - 1])
		extreme_replace(aggregate, extreme, stored.values[column - 1], aggregate->position->memory);
}

/* The row of the values table for a value of the present group, without its count. */
static Row
values_row(const Aggregate *aggregate, Datum value)
{
	Row row = row_create(VALUES_WIDE);
	bool is_wide = aggregate->attr->attlen == -1 && toast_raw_datum_size(value) > MAX_NARROW_BYTES;

	row.values[VALUES_GROUP - 1] = Int64GetDatum(aggregate->position->group);
	row.values[(is_wide ? VALUES_WIDE : VALUES_NARROW) - 1] = value;
	row.nulls[(is_wide ? VALUES_NARROW : VALUES_WIDE) - 1] = true;
	return row;
}
