/*
 * parts.c
 *	  Divides the changes of all sources of a batch, for the search for a failing row.
 */
#include "postgres.h"

#include "engine/reject/halves.h"
#include "engine/reject/parts.h"
#include "plan/plan.h"
#include "plan/stages/events.h"
#include "util/relation.h"

static bool divide_by_arrival(List *sources, Delta **part, Delta **halves[2]);
static int arrival_column(const Source *source);

/* A part with no changes. */
Delta **
part_create(List *sources)
{
	Delta **part = palloc(list_length(sources) * sizeof(Delta *));

	for (int i = 0; i < list_length(sources); i++)
		part[i] = delta_create(((Source *) list_nth(sources, i))->changes->desc);
	return part;
}

/* Frees a part, and closes its temporary files. */
void
part_destroy(List *sources, Delta **part)
{
	for (int i = 0; i < list_length(sources); i++)
		delta_destroy(part[i]);
	pfree(part);
}

/*
 * Copies a part into two; false if it is one change.  A pair of joined rows fails when its second
 * row comes, so the largest table goes last: its row has the fewest matches, and says the most.
 */
bool
part_divide(List *sources, Delta **part, Delta **halves[2])
{
	int nchanged = 0;
	int last = -1;
	double most_rows = -1;
	Delta *divided[2];

	halves[0] = part_create(sources);
	halves[1] = part_create(sources);
	for (int i = 0; i < list_length(sources); i++)
	{
		const Source *source = list_nth(sources, i);
		double rows;

		if (part[i]->rows == 0)
			continue;
		nchanged++;
		rows = Max(relation_estimate_rows(source->facts.relid), (double) part[i]->magnitude);
		if (rows > most_rows)
		{
			last = i;
			most_rows = rows;
		}
	}

	if (nchanged > 1)
	{
		if (divide_by_arrival(sources, part, halves))
			return true;
		for (int i = 0; i < list_length(sources); i++)
			delta_replay(part[i], &halves[i == last][i]->sink);
		return true;
	}
	if (nchanged == 0 ||
		!changes_halve(part[last], changes_update_key(list_nth(sources, last)), divided))
		return false;
	for (int side = 0; side < 2; side++)
	{
		delta_destroy(halves[side][last]);
		halves[side][last] = divided[side];
	}
	return true;
}

/*
 * Copies a part into two empty ones, which get its earlier and its later events.  Changes that are
 * not numbered count as earlier.  Returns false unless its events have different numbers.
 */
static bool
divide_by_arrival(List *sources, Delta **part, Delta **halves[2])
{
	int64 first = PG_INT64_MAX;
	int64 last = 0;

	for (int i = 0; i < list_length(sources); i++)
	{
		int column = arrival_column(list_nth(sources, i));
		DeltaCursor cursor = {0};

		delta_rewind(&cursor, part[i]);
		while (column != 0 && delta_next(&cursor))
		{
			first = Min(first, row_int64(cursor.row, column));
			last = Max(last, row_int64(cursor.row, column));
		}
	}
	if (first >= last)
		return false;

	for (int i = 0; i < list_length(sources); i++)
	{
		int column = arrival_column(list_nth(sources, i));
		DeltaCursor cursor = {0};

		delta_rewind(&cursor, part[i]);
		while (delta_next(&cursor))
		{
			bool is_later =
				column != 0 && row_int64(cursor.row, column) > first + (last - first) / 2;

			delta_add(halves[is_later][i], cursor.row, cursor.weight);
		}
	}
	return true;
}

/* The column in which a source's changes have their number of arrival, or 0. */
static int
arrival_column(const Source *source)
{
	return bms_member_index(source->changes->attnums, ARRIVAL_NUMBER_ATTNUM) + 1;
}
