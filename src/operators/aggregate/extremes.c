/*
 * extremes.c
 *	  Keeps min and max of one argument.
 *
 * A group's extremes are stored with the group.  When one may have been
 * retracted, the next is read from the multiset that has each group's values in
 * order.  If rows are never retracted, there need be no such multiset.
 */
#include "postgres.h"

#include "utils/sortsupport.h"
#include "utils/typcache.h"

#include "compat/compat.h"
#include "multiset/multiset.h"
#include "operators/aggregate/aggregate.h"
#include "operators/aggregate/extremes.h"
#include "plan/stages/aggregate.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "util/assertions.h"
#include "util/broken.h"

static void extremes_begin(Aggregate *aggregate);
static void extremes_add(const Aggregate *aggregate, void *state, Datum value, int64 weight);
static void extremes_resolve(const Aggregate *aggregate, void *state, int64 count);
static inline void fold_extreme(const Aggregate *aggregate, Extreme *extreme, bool is_max,
								Datum value, int64 weight);
static void find_extreme(const Aggregate *aggregate, Extreme *extreme, bool is_max);
static void save_extreme(const Extreme *extreme, Row stored, int column);
static void load_extreme(const Aggregate *aggregate, Extreme *extreme, Row stored, int column);

const AggregateMethods extremes_aggregate = {
	.results = FOLD_BIT(FOLD_MIN) | FOLD_BIT(FOLD_MAX),
	.size = sizeof(Extremes),
	.add = extremes_add,
	.save = extremes_save,
	.load = extremes_load,
	.result = extremes_result,
	.begin = extremes_begin,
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

/* Prepares the SortSupport that compares an argument's values. */
static void
extremes_begin(Aggregate *aggregate)
{
	SortSupport order = palloc0(sizeof(SortSupportData));
	Form_pg_attribute attr = aggregate->attr;

	order->ssup_cxt = CurrentMemoryContext;
	order->ssup_collation = attr->attcollation;
	PrepareSortSupportFromOrderingOp(lookup_type_cache(attr->atttypid, TYPECACHE_LT_OPR)->lt_opr,
									 order);
	aggregate->shared = order;
}

/* Updates a group's extremes for a value that is added or retracted. */
static void
extremes_add(const Aggregate *aggregate, void *state, Datum value, int64 weight)
{
	Extremes *extremes = state;

	if (aggregate->argument->min_column != 0)
		fold_extreme(aggregate, &extremes->min, false, value, weight);
	if (aggregate->argument->max_column != 0)
		fold_extreme(aggregate, &extremes->max, true, value, weight);
}

/* Finds a group's extremes again where they may have been retracted. */
static void
extremes_resolve(const Aggregate *aggregate, void *state, int64 count)
{
	Extremes *extremes = state;

	if (extremes->min.in_doubt)
		find_extreme(aggregate, &extremes->min, false);
	if (extremes->max.in_doubt)
		find_extreme(aggregate, &extremes->max, true);
}

/* Updates one extreme for a value that is added or retracted. */
static inline void
fold_extreme(const Aggregate *aggregate, Extreme *extreme, bool is_max, Datum value, int64 weight)
{
	if (extreme->in_doubt)
		return;
	if (extreme->present)
	{
		int order = ApplySortComparator(value, false, extreme->value, false, aggregate->shared);
		bool matters = order == 0 ? weight < 0 : (order > 0) == is_max;

		if (!matters)
			return;
	}
	if (weight < 0)
		extreme->in_doubt = true;
	else
		extreme_replace(aggregate, extreme, value, aggregate->position->memory);
}

/* Reads one extreme of the present group from its values, into the current memory context. */
static void
find_extreme(const Aggregate *aggregate, Extreme *extreme, bool is_max)
{
	MultisetCursor *cursor = aggregate->values;
	Datum group = Int64GetDatum(aggregate->position->group);
	bool group_null = false;
	Row key = {.values = &group, .nulls = &group_null};
	bool found;

	if (cursor == NULL)
		report_broken("a row was retracted from a stage that only takes additions");

	if (is_max)
	{
		multiset_seek_after(cursor, key, 1);
		found = multiset_previous_within(cursor, key, 1);
	}
	else
	{
		multiset_seek_before(cursor, key, 1);
		found = multiset_next_within(cursor, key, 1);
	}
	*extreme = (Extreme){0};
	if (found)
		extreme_replace(aggregate, extreme, cursor->row.values[VALUES_VALUE - 1],
						CurrentMemoryContext);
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
