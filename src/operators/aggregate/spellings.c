/*
 * spellings.c
 *	  Keeps a group's key as one of its rows spells it.
 *
 * Equal values can look different, as 1.0 and 1.00 do.  The spellings table counts each
 * combination of such keys in a group.  The group shows the one that it is stored with
 * for as long as some row has that, and then another.
 */
#include "postgres.h"

#include "operators/aggregate/value_counts.h"
#include "operators/state.h"
#include "plan/stages/aggregate.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "table/table.h"

static Row spelling_row(const AggregateStage *stage, int64 group, Row key);

/* Counts the spelling of an input row in or out of a group, if the group may show that row. */
void
spellings_count(ValueCounts *counts, const AggregateStage *stage, int64 group, Row row,
				int64 weight)
{
	if (stage->shown_column == 0 || DatumGetBool(row.values[stage->shown_column - 1]))
		value_counts_add(counts, spelling_row(stage, group, row), weight);
}

/*
 * The key that a group is to show, given the one it has shown, in the current memory context.
 * The key stays if the group has no row that may be shown.  The counts must have been flushed.
 */
Row
spellings_choose(ValueCounts *counts, const AggregateStage *stage, int64 group, Row key)
{
	State *table = value_counts_table(counts);
	Row spelling = spelling_row(stage, group, key);
	ListCell *cell;

	if (state_find(table, spelling))
		return key;
	state_range(table, spelling, 1, RANGE_ALL, ForwardScanDirection);
	if (!state_next(table))
		return key;

	spelling = row_copy(stage->spellings->desc, stage->spellings->desc->natts, table->row);
	key = row_copy(stage->groups->desc, stage->nkeys, key);
	foreach(cell, stage->ambiguous_keys)
		key.values[lfirst_int(cell) - 1] =
			spelling.values[SPELLINGS_KEYS - 1 + foreach_current_index(cell)];
	return key;
}

/* The row of the spellings table for a key, without its count. */
static Row
spelling_row(const AggregateStage *stage, int64 group, Row key)
{
	Row row = row_create(stage->spellings->desc->natts);
	ListCell *cell;

	row.values[VALUES_GROUP - 1] = Int64GetDatum(group);
	foreach(cell, stage->ambiguous_keys)
	{
		int to = SPELLINGS_KEYS - 1 + foreach_current_index(cell);

		row.values[to] = key.values[lfirst_int(cell) - 1];
		row.nulls[to] = key.nulls[lfirst_int(cell) - 1];
	}
	return row;
}
