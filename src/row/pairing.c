/*
 * pairing.c
 *	  Recognizes a delta that is paired as it stands.
 *
 * That is what one UPDATE of many rows gives.  Checking it takes only a hash for each key, where
 * consolidating copies each row and, if memory is short, loses their order.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "row/pairing.h"

/* A set of hashes, in which 0 marks a free place. */
typedef struct HashSet
{
	uint64 *hashes;
	uint64 mask;
} HashSet;

static bool is_paired(Delta *delta, const RowKey *key, HashSet *seen);
static bool add_if_new(HashSet *set, uint64 hash);

/* Like delta_consolidate() with a key, but returns the delta itself if there is nothing to do. */
Delta *
delta_pair(Delta *delta, const RowKey *key)
{
	/* A fifth of the places stay free, even if no two rows share a key. */
	uint64 places = pg_nextpower2_64(delta->rows + delta->rows / 4 + 1);
	MemoryContext context;
	MemoryContext previous;
	HashSet seen = {.mask = places - 1};
	bool is_ready;

	if (places * sizeof(uint64) > Min(get_hash_memory_limit(), MaxAllocSize))
		return delta_consolidate(delta, key);

	context = scratch_create();
	previous = MemoryContextSwitchTo(context);
	seen.hashes = palloc0(places * sizeof(uint64));
	is_ready = is_paired(delta, key, &seen);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);

	if (!is_ready)
		return delta_consolidate(delta, key);
	delta->form = DELTA_PAIRED;
	return delta;
}

/*
 * Whether each key has either one row, or a retraction that a different row directly replaces.  As
 * after consolidation, lone retractions must come before the pairs.
 */
static bool
is_paired(Delta *delta, const RowKey *key, HashSet *seen)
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
