/*
 * distinct.c
 *	  Keeps the sets of values that aggregates with DISTINCT read.
 *
 * A set counts the rows of each group by their value and by the filters that they pass.  The rows
 * of a group that have equal values are "peers"; they may be spelled differently, as 1.0 and 1.00
 * are.  An aggregate gets the value of the first peer that passes its filter.  So changes are
 * sorted, and merged with their stored peers to see which was first before and which is now.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "multiset/multiset.h"
#include "operators/aggregate/combiner.h"
#include "operators/aggregate/distinct.h"
#include "operators/aggregate/group.h"
#include "operators/context.h"
#include "operators/state.h"
#include "plan/stages/aggregate.h"
#include "row/delta.h"
#include "row/row_order.h"
#include "row/row_sorter.h"
#include "util/broken.h"

/* Peers agree in this many keys of the set's order: the group and the value. */
#define PEER_KEYS 2

/* Changes reach the multiset in order, so flushing this many at a time saves it a second spill. */
#define FLUSH_ROWS 16384

struct DistinctValues
{
	const DistinctSet *spec;
	const GroupLayout *layout;
	List *arguments; /* the indexes of those that read the set */
	MemoryContext memory;
	Multiset *set;
	const RowOrder *order;
	MultisetCursor *stored;
	RowSorter *changes; /* of the present pass, or NULL */
	Combiner *combiner; /* on the way to that */

	/* while changes are applied */
	Run run;
	int position;	 /* of the next change in the run */
	int64 unflushed; /* rows added to the multiset */
};

/* The peers of one value, while changes are merged with them. */
typedef struct Peers
{
	TouchedGroup *group;
	Row key;
	uint64 passed_before; /* the filters that the peers so far passed before the changes */
	uint64 passed_now;
} Peers;

static void merge_peers(DistinctValues *values, Peers *peers);
static void add_new_peers(DistinctValues *values, Peers *peers);
static void visit_peer(DistinctValues *values, Peers *peers, Row row, int64 before, int64 change);
static void fold_value(const DistinctValues *values, TouchedGroup *group, Row row, uint64 filters,
					   int64 weight);
static bool seek_stored_peers(DistinctValues *values, const Peers *peers);
static inline const WeightedRow *next_change(DistinctValues *values);
static inline const WeightedRow *next_changed_peer(DistinctValues *values, const Peers *peers);
static inline uint64 filters_of(const DistinctValues *values, Row row);

/* Opens a set, in the current memory context. */
DistinctValues *
distinct_begin(OperatorContext *context, const GroupLayout *layout, const DistinctSet *spec)
{
	DistinctValues *values = palloc(sizeof(DistinctValues));
	Multiset *set = state_open_packed(context, spec->table);
	ListCell *cell;

	*values = (DistinctValues){.spec = spec,
							   .layout = layout,
							   .memory = CurrentMemoryContext,
							   .set = set,
							   .order = multiset_order(set),
							   .stored = multiset_cursor(set),
							   .combiner = combiner_create(spec->table->desc, NULL)};
	foreach(cell, layout->stage->arguments)
	{
		if (((const FoldArgument *) lfirst(cell))->set == spec)
			values->arguments = lappend_int(values->arguments, foreach_current_index(cell));
	}
	return values;
}

/* Notes the value of an input row, which reaches its group's aggregates in distinct_apply(). */
void
distinct_add(DistinctValues *values, const TouchedGroup *group, Row row, int64 weight)
{
	const DistinctSet *spec = values->spec;
	Datum columns[VALUES_FILTERS] = {Int64GetDatum(group->serial), row.values[spec->column - 1]};
	bool nulls[VALUES_FILTERS] = {false};
	uint64 filters = 0;
	ListCell *cell;

	if (linitial_int(values->arguments) >= group_arguments(values->layout, group))
		return;
	foreach(cell, spec->filter_columns)
	{
		int column = lfirst_int(cell);

		if (column == 0 || (!row.nulls[column - 1] && DatumGetBool(row.values[column - 1])))
			filters |= UINT64CONST(1) << foreach_current_index(cell);
	}
	if (row.nulls[spec->column - 1] || (spec->filter_columns != NIL && filters == 0))
		return;
	columns[VALUES_FILTERS - 1] = UInt64GetDatum(filters);

	if (values->changes == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(values->memory);

		values->changes = row_sorter_create(values->order);
		values->combiner->output = row_sorter_sink(values->changes);
		MemoryContextSwitchTo(previous);
	}
	combiner_add(values->combiner, (Row){.values = columns, .nulls = nulls}, weight);
}

/*
 * Applies the values that have been noted to the set and to the aggregates.  "groups" has all
 * their groups, in the order of serial numbers, and those must have had all their rows.
 */
void
distinct_apply(DistinctValues *values, RowMapEntry **groups)
{
	MemoryContext scratch;
	MemoryContext previous;
	const WeightedRow *change;

	if (values->changes == NULL)
		return;
	combiner_flush(values->combiner);
	scratch = scratch_create();
	previous = MemoryContextSwitchTo(scratch);
	values->run = (Run){0};
	values->position = 0;
	while ((change = next_change(values)) != NULL)
	{
		Peers peers = {.key = row_copy(values->spec->table->desc, PEER_KEYS, change->row)};

		CHECK_FOR_INTERRUPTS();
		while (((TouchedGroup *) (*groups)->extra)->serial != row_int64(peers.key, VALUES_GROUP))
			groups++;
		peers.group = (TouchedGroup *) (*groups)->extra;
		if (values->spec->only_grows)
			add_new_peers(values, &peers);
		else
			merge_peers(values, &peers);

		if (values->unflushed >= FLUSH_ROWS)
		{
			multiset_flush(values->set);
			values->unflushed = 0;
		}
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
	row_sorter_destroy(values->changes);
	values->changes = NULL;
}

/* Closes a set whose values have all been applied. */
void
distinct_end(DistinctValues *values)
{
	multiset_close(values->set);
}

/* Visits the stored and the changed peers of a value, in order. */
static void
merge_peers(DistinctValues *values, Peers *peers)
{
	MultisetCursor *stored = values->stored;
	bool has_stored = seek_stored_peers(values, peers);
	const WeightedRow *change = next_change(values);

	while (has_stored || change != NULL)
	{
		int order = has_stored ? -1 : 1;

		if (has_stored && change != NULL)
			order = row_order_compare(values->order, stored->row, change->row);
		visit_peer(values, peers, order <= 0 ? stored->row : change->row,
				   order <= 0 ? stored->count : 0, order >= 0 ? change->weight : 0);
		if (order <= 0)
			has_stored = multiset_next_within(stored, peers->key, PEER_KEYS);
		if (order >= 0)
		{
			values->position++;
			change = next_changed_peer(values, peers);
		}
	}
}

/* For a set that only grows: adds just the changed peers that are the first to pass some filter. */
static void
add_new_peers(DistinctValues *values, Peers *peers)
{
	const WeightedRow *change;

	for (bool has_stored = seek_stored_peers(values, peers); has_stored;
		 has_stored = multiset_next_within(values->stored, peers->key, PEER_KEYS))
		peers->passed_now |= filters_of(values, values->stored->row);

	for (change = next_change(values); change != NULL; change = next_changed_peer(values, peers))
	{
		if (change->weight < 0)
			report_broken("a row was retracted from a stage that only takes additions");
		if ((filters_of(values, change->row) & ~peers->passed_now) != 0)
			visit_peer(values, peers, change->row, 0, 1);
		values->position++;
	}
}

/* Changes the count of a peer, and tells the aggregates for which it was or is the first. */
static void
visit_peer(DistinctValues *values, Peers *peers, Row row, int64 before, int64 change)
{
	uint64 filters = filters_of(values, row);
	uint64 was_first = before > 0 ? filters & ~peers->passed_before : 0;
	uint64 is_first = before + change > 0 ? filters & ~peers->passed_now : 0;

	if (before + change < 0)
		report_broken("more rows were retracted from a group than it had");
	peers->passed_before |= was_first;
	peers->passed_now |= is_first;
	fold_value(values, peers->group, row, was_first & ~is_first, -1);
	fold_value(values, peers->group, row, is_first & ~was_first, 1);
	if (change != 0)
	{
		multiset_add(values->set, row, change);
		values->unflushed++;
	}
}

/* Adds a row's value to the arguments that have one of these filters, or takes it out. */
static void
fold_value(const DistinctValues *values, TouchedGroup *group, Row row, uint64 filters, int64 weight)
{
	ListCell *cell;

	if (filters == 0)
		return;
	foreach(cell, values->arguments)
	{
		const FoldArgument *argument = list_nth(values->layout->stage->arguments, lfirst_int(cell));

		if ((filters >> argument->filter & 1) != 0)
			group_add_value(values->layout, group, lfirst_int(cell), row.values[VALUES_VALUE - 1],
							weight);
	}
}

/* Moves the cursor over the first stored peer; false if there is none, as in a new group. */
static bool
seek_stored_peers(DistinctValues *values, const Peers *peers)
{
	if (!state_position_is_valid(peers->group->position))
		return false;
	multiset_seek_before(values->stored, peers->key, PEER_KEYS);
	return multiset_next_within(values->stored, peers->key, PEER_KEYS);
}

/* The first change that has not been applied, or NULL.  Earlier ones may be freed. */
static inline const WeightedRow *
next_change(DistinctValues *values)
{
	if (values->position == values->run.count)
	{
		values->position = 0;
		if (!row_sorter_read(values->changes, &values->run))
			return NULL;
	}
	return &values->run.rows[values->position];
}

/* The first change that has not been applied, if it is one of these peers; otherwise NULL. */
static inline const WeightedRow *
next_changed_peer(DistinctValues *values, const Peers *peers)
{
	const WeightedRow *change = next_change(values);

	if (change == NULL ||
		row_order_compare_first(values->order, PEER_KEYS, change->row, peers->key) != 0)
		return NULL;
	return change;
}

/* The bits of the filters that a row of the set passes. */
static inline uint64
filters_of(const DistinctValues *values, Row row)
{
	return values->spec->filter_columns != NIL ? DatumGetUInt64(row.values[VALUES_FILTERS - 1]) : 1;
}
