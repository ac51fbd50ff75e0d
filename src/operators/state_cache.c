/*
 * state_cache.c
 *	  Lets an operator read and replace the row of a key any number of times in a batch.
 *
 * A row is read from the table when its key is first asked for, and written back once,
 * at the end or when memory is full.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "operators/events.h"
#include "operators/operator.h"
#include "plan/state.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "table/table.h"
#include "term/batch.h"

typedef struct CachedRow
{
	Row row;			 /* no values if the key has no row */
	ItemPointerData tid; /* invalid if the table has none */
	bool is_changed;
} CachedRow;

struct StateCache
{
	Batch *batch;
	const StateTable *spec;
	MemoryContext context;
	KeyedTable *table;
	RowMap *rows;
};

static CachedRow *cached_row(StateCache *cache, Row key);
static Row keep_row(StateCache *cache, Row row);
static void start_caching(StateCache *cache);

/* Opens a table, in the current memory context. */
StateCache *
state_cache_open(Batch *batch, const StateTable *table)
{
	StateCache *cache = palloc(sizeof(StateCache));

	*cache = (StateCache){batch, table, CurrentMemoryContext};
	start_caching(cache);
	return cache;
}

/* The row with this one's key, or NULL.  It lasts until it is replaced, or the cache relieved. */
const Row *
state_cache_get(StateCache *cache, Row key)
{
	CachedRow *cached = cached_row(cache, key);

	return cached->row.values != NULL ? &cached->row : NULL;
}

/* Makes a copy of a row that of its key. */
void
state_cache_put(StateCache *cache, Row row)
{
	TupleDesc desc = cache->spec->desc;
	CachedRow *cached = cached_row(cache, row);
	Row old = cached->row;

	cached->row = keep_row(cache, row);
	cached->is_changed = true;
	if (old.values == NULL)
		return;
	for (int i = 0; i < desc->natts; i++)
	{
		if (!old.nulls[i] && !TupleDescAttr(desc, i)->attbyval)
			pfree(DatumGetPointer(old.values[i]));
	}
	pfree(old.values);
}

/* Writes the rows back and forgets them, if memory is full. */
void
state_cache_flush_if_full(StateCache *cache)
{
	if (!row_map_is_full(cache->rows))
		return;
	state_cache_close(cache);
	start_caching(cache);
}

/* Writes the rows back, and closes the table. */
void
state_cache_close(StateCache *cache)
{
	MemoryContext scratch = scratch_create();
	MemoryContext previous = MemoryContextSwitchTo(scratch);

	for (RowMapEntry *entry = cache->rows->first; entry != NULL; entry = entry->next)
	{
		CachedRow *cached = (CachedRow *) entry->extra;

		if (cached->is_changed && ItemPointerIsValid(&cached->tid))
			keyed_update(cache->table, &cached->tid, cached->row);
		else if (cached->is_changed)
			keyed_insert(cache->table, cached->row);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
	row_map_destroy(cache->rows);
	keyed_close(cache->table);
}

/* The entry for a key, which is read from the table if need be. */
static CachedRow *
cached_row(StateCache *cache, Row key)
{
	KeyedTable *table = cache->table;
	uint64 hash = row_key_hash(table->key, key);
	RowMapEntry *entry = row_map_find(cache->rows, key, hash);
	CachedRow *cached;

	if (entry != NULL)
		return (CachedRow *) entry->extra;
	cached = (CachedRow *) row_map_add(cache->rows, key, hash)->extra;
	if (keyed_find(table, key, table->key))
		*cached = (CachedRow){keep_row(cache, table->found), table->found_tid};
	return cached;
}

/* A copy of a row in the cache's memory. */
static Row
keep_row(StateCache *cache, Row row)
{
	MemoryContext previous = MemoryContextSwitchTo(cache->rows->context);
	Row copy = row_copy(cache->spec->desc, cache->spec->desc->natts, row);

	MemoryContextSwitchTo(previous);
	return copy;
}

/* Opens the table, with no rows in memory. */
static void
start_caching(StateCache *cache)
{
	MemoryContext previous = MemoryContextSwitchTo(cache->context);

	cache->table = batch_open_table(cache->batch, cache->spec);
	cache->rows = row_map_create(cache->spec->desc, list_length(cache->spec->locator.columns),
								 cache->table->key, sizeof(CachedRow));
	MemoryContextSwitchTo(previous);
}
