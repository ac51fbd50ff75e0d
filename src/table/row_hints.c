/*
 * row_hints.c
 *	  A cache of where recently updated rows are, by hash of their keys.
 */
#include "postgres.h"

#include "storage/bufmgr.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "table/table.h"

#define MIN_HINTS 64
#define MAX_HINTS (256 * 1024)
#define HINT_PLACES 8 /* in which a hint may be */

/* A page is scanned in about the time that this many rows are found through an index. */
#define MISSES_PER_PAGE 2
#define MAX_SCANNED_PAGES 4096
#define MAX_DOUBLINGS 16

typedef struct RowHint
{
	uint32 hash;
	ItemPointerData tid;
} RowHint;

struct RowHints
{
	uint32 size; /* a power of two */
	uint32 used;
	RowHint *hints;
	bool wants_all;
	uint64 misses; /* since the last scan */
	int scans;
};

static RowHint *place_for_hint(const RowHints *hints, uint32 hash);
static void grow_hints(RowHints *hints);

/*
 * An empty cache of hints, in the current memory context.  wants_all is for a table
 * of groups, any of which is likely to be updated soon.
 */
RowHints *
row_hints_create(bool wants_all)
{
	RowHints *hints = palloc0(sizeof(RowHints));

	hints->wants_all = wants_all;
	hints->size = MIN_HINTS;
	hints->hints = palloc0(hints->size * sizeof(RowHint));
	return hints;
}

/* Replaces a cache's hints by those of another. */
void
row_hints_copy(RowHints *hints, const RowHints *source)
{
	Size bytes = source->size * sizeof(RowHint);

	hints->hints = memcpy(repalloc(hints->hints, bytes), source->hints, bytes);
	hints->size = source->size;
	hints->used = source->used;
}

/* Whether a table is small enough for each of its rows to have a hint. */
bool
row_hints_can_cover(Relation rel)
{
	return rel->rd_rel->reltuples <= MAX_HINTS / 2.0 &&
		   RelationGetNumberOfBlocks(rel) <= MAX_SCANNED_PAGES;
}

/* Notes where a row now is.  Once the cache has its full size, rows push each other out. */
void
row_hints_remember(RowHints *hints, uint32 hash, ItemPointer tid)
{
	RowHint *hint;

	if (hints->used > hints->size / 2 && hints->size < MAX_HINTS)
		grow_hints(hints);
	hint = place_for_hint(hints, hash);
	hints->used += !ItemPointerIsValid(&hint->tid);
	*hint = (RowHint){.hash = hash, .tid = *tid};
}

/* Where a row with this hash was last seen, or NULL. */
ItemPointer
row_hints_recall(const RowHints *hints, uint32 hash)
{
	RowHint *hint = place_for_hint(hints, hash);

	return ItemPointerIsValid(&hint->tid) && hint->hash == hash ? &hint->tid : NULL;
}

/*
 * Counts a row that had no hint, and returns whether to learn where all rows are.
 * That is due once such rows have cost as much as the scan will.  If they keep
 * coming, they are new rows, which a scan does little for; so each waits longer.
 */
bool
row_hints_note_miss(RowHints *hints, BlockNumber pages)
{
	if (!hints->wants_all || hints->used >= MAX_HINTS / 2 || pages > MAX_SCANNED_PAGES ||
		++hints->misses >> hints->scans < (uint64) pages * MISSES_PER_PAGE)
		return false;
	hints->misses = 0;
	hints->scans = Min(hints->scans + 1, MAX_DOUBLINGS);
	return true;
}

/* The hint that has this hash, or else a free place for it, or else one that may be replaced. */
static RowHint *
place_for_hint(const RowHints *hints, uint32 hash)
{
	for (uint32 i = 0; i < HINT_PLACES; i++)
	{
		RowHint *hint = &hints->hints[(hash + i) & (hints->size - 1)];

		if (hint->hash == hash || !ItemPointerIsValid(&hint->tid))
			return hint;
	}
	return &hints->hints[hash & (hints->size - 1)];
}

/* Doubles the cache. */
static void
grow_hints(RowHints *hints)
{
	RowHints larger = *hints;

	larger.size *= 2;
	larger.hints =
		MemoryContextAllocZero(GetMemoryChunkContext(hints), sizeof(RowHint) * larger.size);
	for (RowHint *hint = hints->hints; hint < hints->hints + hints->size; hint++)
	{
		if (ItemPointerIsValid(&hint->tid))
			*place_for_hint(&larger, hint->hash) = *hint;
	}
	pfree(hints->hints);
	*hints = larger;
}
