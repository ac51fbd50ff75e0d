/*
 * pick.c
 *	  Keeps earliest(x ORDER BY ...) and latest(x ORDER BY ...).
 *
 * A group stores the value that it has picked, with its sort keys.  When that may have been
 * retracted, the next is read from the multiset of all candidates.  If rows are never retracted,
 * there is no such multiset.
 */
#include "postgres.h"

#include "compat/compat.h"
#include "multiset/multiset.h"
#include "operators/aggregate/aggregate.h"
#include "operators/aggregate/group.h"
#include "plan/stages/aggregate.h"
#include "row/delta.h"
#include "row/row_order.h"
#include "util/assertions.h"
#include "util/broken.h"

/* What the states of all groups share */
typedef struct Picker
{
	RowOrder *order;
	Row candidate; /* room for one */
} Picker;

typedef struct Pick
{
	Row row;	   /* a candidate whose group is not set; no values if there is none */
	bool in_doubt; /* it may have been retracted */
} Pick;

static void pick_begin(Aggregate *aggregate);
static void pick_add(const Aggregate *aggregate, void *state, Datum value, int64 weight);
static void pick_save(const Aggregate *aggregate, void *state, StoredGroup *stored);
static void pick_load(const Aggregate *aggregate, void *state, StoredGroup *stored);
static void pick_resolve(const Aggregate *aggregate, void *state, int64 count);
static Datum pick_result(const Aggregate *aggregate, void *state, int64 count, FoldKind kind,
						 bool *isnull);
static void replace_pick(const Aggregate *aggregate, Pick *pick, Row candidate,
						 MemoryContext memory);

const AggregateMethods pick_aggregate = {
	.results = FOLD_BIT(FOLD_EARLIEST) | FOLD_BIT(FOLD_LATEST),
	.size = sizeof(Pick),
	.add = pick_add,
	.save = pick_save,
	.load = pick_load,
	.result = pick_result,
	.begin = pick_begin,
	.resolve = pick_resolve,
};

/* Prepares the order of a call's candidates. */
static void
pick_begin(Aggregate *aggregate)
{
	TupleDesc desc = aggregate->call->candidate_desc;
	Picker *picker = palloc(sizeof(Picker));

	*picker = (Picker){.order = row_order_create(desc, aggregate->call->order),
					   .candidate = row_create(desc->natts)};
	aggregate->shared = picker;
}

/* Adds the present row to a group's candidates, or takes it out. */
static void
pick_add(const Aggregate *aggregate, void *state, Datum value, int64 weight)
{
	const FoldCall *call = aggregate->call;
	const Picker *picker = aggregate->shared;
	Row candidate = picker->candidate;
	Pick *pick = state;
	ListCell *cell;

	row_set(candidate, VALUES_GROUP, Int64GetDatum(aggregate->position->group));
	foreach(cell, call->columns)
	{
		int to = VALUES_GROUP + foreach_current_index(cell);

		candidate.values[to] = aggregate->position->row.values[lfirst_int(cell) - 1];
		candidate.nulls[to] = aggregate->position->row.nulls[lfirst_int(cell) - 1];
	}
	if (call->candidates != NULL && !call->shares_candidates)
		combiner_add(aggregate->candidates->changes, candidate, weight);

	if (pick->in_doubt)
		return;
	if (pick->row.values != NULL)
	{
		int order;

		row_set(pick->row, VALUES_GROUP, candidate.values[VALUES_GROUP - 1]);
		order = row_order_compare(picker->order, candidate, pick->row);
		if (order == 0 ? weight > 0 : (order > 0) != (call->kind == FOLD_LATEST))
			return;
	}
	if (weight < 0)
		pick->in_doubt = true;
	else
		replace_pick(aggregate, pick, candidate, aggregate->position->memory);
}

/* Puts a group's value and sort keys into their columns of the groups table. */
static void
pick_save(const Aggregate *aggregate, void *state, StoredGroup *stored)
{
	const Pick *pick = state;
	int first = aggregate->call->result_column - 1;
	int count = list_length(aggregate->call->columns);

	memcpy(&stored->row.values[first], &pick->row.values[VALUES_GROUP], count * sizeof(Datum));
	memcpy(&stored->row.nulls[first], &pick->row.nulls[VALUES_GROUP], count * sizeof(bool));
}

/* Reads what pick_save() wrote. */
static void
pick_load(const Aggregate *aggregate, void *state, StoredGroup *stored)
{
	Row candidate = ((const Picker *) aggregate->shared)->candidate;
	int first = aggregate->call->result_column - 1;
	int count = list_length(aggregate->call->columns);

	memcpy(&candidate.values[VALUES_GROUP], &stored->row.values[first], count * sizeof(Datum));
	memcpy(&candidate.nulls[VALUES_GROUP], &stored->row.nulls[first], count * sizeof(bool));
	replace_pick(aggregate, state, candidate, aggregate->position->memory);
}

/* Picks again from a group's candidates if its pick may have been retracted. */
static void
pick_resolve(const Aggregate *aggregate, void *state, int64 count)
{
	Pick *pick = state;
	Datum group = Int64GetDatum(aggregate->position->group);
	bool group_null = false;
	Row key = {.values = &group, .nulls = &group_null};
	MultisetCursor *cursor;
	bool found;

	if (!pick->in_doubt)
		return;
	if (aggregate->candidates == NULL)
		report_broken("a row was retracted from a stage that only takes additions");

	cursor = aggregate->candidates->cursor;
	if (aggregate->call->kind == FOLD_LATEST)
	{
		multiset_seek_after(cursor, key, 1);
		found = multiset_previous_within(cursor, key, 1);
	}
	else
	{
		multiset_seek_before(cursor, key, 1);
		found = multiset_next_within(cursor, key, 1);
	}
	*pick = (Pick){0};
	if (found)
		replace_pick(aggregate, pick, cursor->row, CurrentMemoryContext);
}

/* The value that a group with candidates has picked. */
static Datum
pick_result(const Aggregate *aggregate, void *state, int64 count, FoldKind kind, bool *isnull)
{
	const Pick *pick = state;

	StreamAssert(!pick->in_doubt);
	if (pick->row.values == NULL)
		report_broken("a group's values are missing from the stream's state");
	return pick->row.values[VALUES_VALUE - 1];
}

/* Makes a pick a copy of a candidate, in this memory context, and frees its former values. */
static void
replace_pick(const Aggregate *aggregate, Pick *pick, Row candidate, MemoryContext memory)
{
	TupleDesc desc = aggregate->call->candidate_desc;
	MemoryContext previous = MemoryContextSwitchTo(memory);
	bool had_row = pick->row.values != NULL;

	if (!had_row)
		pick->row = row_create(desc->natts);
	for (int i = VALUES_GROUP; i < desc->natts; i++)
	{
		Form_pg_attribute attr = TupleDescAttr(desc, i);

		if (had_row && !attr->attbyval && !pick->row.nulls[i])
			pfree(DatumGetPointer(pick->row.values[i]));
		pick->row.nulls[i] = candidate.nulls[i];
		pick->row.values[i] = candidate.nulls[i]
								  ? (Datum) 0
								  : value_copy(candidate.values[i], attr->attbyval, attr->attlen);
	}
	MemoryContextSwitchTo(previous);
}
