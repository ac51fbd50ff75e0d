/*
 * spellings.c
 *	  Keeps a group's key as one of its rows spells it.
 *
 * Equal values can look different, as 1.0 and 1.00 do.  A multiset counts each
 * combination of such keys in a group.  The group shows the one that it is stored with
 * for as long as some row has that, and then another.
 */
#include "postgres.h"

#include "multiset/multiset.h"
#include "operators/aggregate/group.h"
#include "plan/stages/aggregate.h"
#include "row/delta.h"
#include "row/row_key.h"

static Row spelling_row(const AggregateStage *stage, int64 group, Row key);

/* Counts the spelling of an input row in or out of a group, if the group may show that row. */
void
spellings_count(GroupValues *spellings, const AggregateStage *stage, int64 group, Row row,
				int64 weight)
{
	if (stage->shown_column == 0 || DatumGetBool(row.values[stage->shown_column - 1]))
		combiner_add(spellings->changes, spelling_row(stage, group, row), weight);
}

/*
 * The key that a group is to show, given the one it has shown, in the current memory context.
 * The key stays if the group has no row that may be shown.  The counts must have been flushed.
 */
Row
spellings_choose(MultisetCursor *spellings, const AggregateStage *stage, int64 group, Row key)
{
	Row spelling = spelling_row(stage, group, key);
	ListCell *cell;

	if (multiset_count(spellings, spelling) > 0)
		return key;
	multiset_seek_before(spellings, spelling, 1);
	if (!multiset_next_within(spellings, spelling, 1))
		return key;

	spelling = row_copy(stage->spellings->desc, stage->spellings->desc->natts, spellings->row);
	key = row_copy(stage->groups->desc, stage->nkeys, key);
	foreach(cell, stage->ambiguous_keys)
		key.values[lfirst_int(cell) - 1] =
			spelling.values[VALUES_VALUE - 1 + foreach_current_index(cell)];
	return key;
}

/* The row that counts a key in the multiset of spellings. */
static Row
spelling_row(const AggregateStage *stage, int64 group, Row key)
{
	Row row = row_create(stage->spellings->desc->natts);
	ListCell *cell;

	row.values[VALUES_GROUP - 1] = Int64GetDatum(group);
	foreach(cell, stage->ambiguous_keys)
	{
		int to = VALUES_VALUE - 1 + foreach_current_index(cell);

		row.values[to] = key.values[lfirst_int(cell) - 1];
		row.nulls[to] = key.nulls[lfirst_int(cell) - 1];
	}
	return row;
}
