/*
 * pairing.c
 *	  Puts each retraction of a delta next to the addition that has its key.
 *
 * One UPDATE of many rows gives a delta that is paired as it stands.  Checking that takes only a
 * hash for each key, where consolidating copies each row.  A large delta that is not paired is
 * sorted by its key if that is narrow, so that writing it goes through a table's index in order.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "row/pairing.h"
#include "row/row_order.h"
#include "row/row_sorter.h"

/* A delta with fewer rows touches so few pages that their order does not matter. */
#define LEAST_SORTED_ROWS 1024

/* A set of hashes, in which 0 marks a free place. */
typedef struct HashSet
{
	uint64 *hashes;
	uint64 mask;
} HashSet;

static bool is_paired(Delta *delta, const RowKey *key);
static bool check_pairs(Delta *delta, const RowKey *key, HashSet *seen);
static bool add_if_new(HashSet *set, uint64 hash);
static bool is_sortable(TupleDesc desc, List *columns);
static Delta *pair_by_sorting(Delta *delta, List *columns, const RowKey *key);

/* Replaces a delta by its net changes, paired by the images of some columns. */
Delta *
delta_pair(Delta *delta, List *columns)
{
	const RowKey *key = row_key_create(delta->desc, columns, MATCH_IMAGE);

	if (is_paired(delta, key))
	{
		delta->form = DELTA_PAIRED;
		return delta;
	}
	if (delta->rows >= LEAST_SORTED_ROWS && is_sortable(delta->desc, columns))
		return pair_by_sorting(delta, columns, key);
	return delta_consolidate(delta, key);
}

/* Whether a delta is known to be paired as it stands. */
static bool
is_paired(Delta *delta, const RowKey *key)
{
	/* A fifth of the places stay free, even if no two rows share a key. */
	uint64 places = pg_nextpower2_64(delta->rows + delta->rows / 4 + 1);
	MemoryContext context;
	MemoryContext previous;
	HashSet seen = {.mask = places - 1};
	bool is_ready;

	if (places * sizeof(uint64) > Min(get_hash_memory_limit(), MaxAllocSize))
		return false;

	context = scratch_create();
	previous = MemoryContextSwitchTo(context);
	seen.hashes = palloc0(places * sizeof(uint64));
	is_ready = check_pairs(delta, key, &seen);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);
	return is_ready;
}

/*
 * Whether each key has either one row, or a retraction that a different row directly replaces.  As
 * after consolidation, lone retractions must come before the pairs.
 */
static bool
check_pairs(Delta *delta, const RowKey *key, HashSet *seen)
{
	const RowKey *whole = row_key_whole(delta->desc);
	DeltaCursor cursor = {0};
	bool has_pair = false;
	bool more;

	delta_rewind(&cursor, delta);
	MemoryContextSwitchTo(scratch_create());
	more = delta_next(&cursor);
	while (more)
	{
		Row row = cursor.row;
		int64 weight = cursor.weight;

		if (weight == 0 || !add_if_new(seen, row_key_hash(key, row)))
			return false;
		more = delta_next(&cursor);
		if (weight == -1 && more && cursor.weight == 1 && row_key_equal(key, row, cursor.row))
		{
			if (row_key_equal(whole, row, cursor.row))
				return false;
			has_pair = true;
			more = delta_next(&cursor);
		}
		else if (weight < 0 && has_pair)
			return false;
		MemoryContextReset(CurrentMemoryContext);
	}
	return true;
}

/* Adds a hash to a set.  Returns false if that may have it already. */
static bool
add_if_new(HashSet *set, uint64 hash)
{
	uint64 place = (hash >> 1) & set->mask;

	hash |= 1;
	while (set->hashes[place] != 0)
	{
		if (set->hashes[place] == hash)
			return false;
		place = (place + 1) & set->mask;
	}
	set->hashes[place] = hash;
	return true;
}

/* Whether there are some columns, and each is passed by value and equal only to its own image. */
static bool
is_sortable(TupleDesc desc, List *columns)
{
	ListCell *cell;

	foreach(cell, columns)
	{
		Form_pg_attribute attr = TupleDescAttr(desc, lfirst_int(cell) - 1);

		if (!attr->attbyval ||
			!equality_is_image(attr->atttypid, attr->atttypmod, attr->attcollation))
			return false;
	}
	return columns != NIL;
}

/* Replaces a delta by its net changes, paired and in the order of the key's columns. */
static Delta *
pair_by_sorting(Delta *delta, List *columns, const RowKey *key)
{
	Delta *output = delta_create(delta->desc);
	MemoryContext context = scratch_create();
	MemoryContext previous = MemoryContextSwitchTo(context);
	MemoryContext held_memory = scratch_create();
	Delta *pairs = delta_create(output->desc);
	WeightedRow held = {0}; /* the last row, while the next may be its partner */
	List *order = NIL;
	RowSorter *sorter;
	ListCell *cell;
	Run run;

	foreach(cell, columns)
		order = lappend(order, order_key(ORDER_BY_GROUP, lfirst_int(cell)));
	sorter = row_sorter_create(row_order_create(output->desc, order));
	delta_replay(delta, row_sorter_sink(sorter));
	delta_destroy(delta);

	/* Lone retractions go first, so that they make room under unique indexes. */
	while (row_sorter_read(sorter, &run))
	{
		for (const WeightedRow *next = run.rows; next < run.rows + run.count; next++)
		{
			if ((held.weight == 1 || held.weight == -1) && next->weight == -held.weight &&
				row_key_equal(key, held.row, next->row))
			{
				delta_add(pairs, held.weight < 0 ? held.row : next->row, -1);
				delta_add(pairs, held.weight < 0 ? next->row : held.row, 1);
				held.weight = 0;
				continue;
			}
			if (held.weight != 0)
				delta_add(held.weight < 0 ? output : pairs, held.row, held.weight);
			held = *next;
		}

		/* A run's rows last only until the next is read. */
		MemoryContextReset(held_memory);
		MemoryContextSwitchTo(held_memory);
		if (held.weight != 0)
			held.row = row_copy(output->desc, output->desc->natts, held.row);
		MemoryContextSwitchTo(context);
	}
	if (held.weight != 0)
		delta_add(held.weight < 0 ? output : pairs, held.row, held.weight);
	row_sorter_destroy(sorter);

	delta_replay(pairs, &output->sink);
	delta_destroy(pairs);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);
	output->form = DELTA_PAIRED;
	return output;
}
