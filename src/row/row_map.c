/*
 * row_map.c
 *	  A hash table of rows, which keeps their order of arrival.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "row/delta.h"
#include "row/row_key.h"
#include "util/assertions.h"

typedef struct RowTableSlot
{
	RowMapEntry *entry;
	uint32 hash;
	char status;
} RowTableSlot;

#define SH_PREFIX row_table
#define SH_ELEMENT_TYPE RowTableSlot
#define SH_KEY_TYPE RowMapEntry *
#define SH_KEY entry
#define SH_HASH_KEY(table, entry) ((uint32) (entry)->hash)
#define SH_EQUAL(table, a, b) row_key_equal((table)->private_data, (a)->row, (b)->row)
#define SH_STORE_HASH
#define SH_GET_HASH(table, slot) (slot)->hash
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

#define INITIAL_SIZE 64

#define CACHE_LINE_BYTES 64

/* Of an entry's extra bytes, row_map_prefetch() fetches no more than these. */
#define MAX_PREFETCHED_BYTES 256

/*
 * An empty map, under the current memory context.  An entry has a copy of the
 * row's first columns, which must cover the key, and extra_size more bytes.
 */
RowMap *
row_map_create(TupleDesc desc, int ncolumns, const RowKey *key, Size extra_size)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "streamext row map", ALLOCSET_DEFAULT_MINSIZE,
							  ALLOCSET_DEFAULT_INITSIZE, (Size) 256 * 1024);
	RowMap *map = MemoryContextAllocZero(context, sizeof(RowMap));

	map->context = context;
	map->desc = desc;
	map->ncolumns = ncolumns;
	map->key = key;
	map->extra_size = extra_size;
	map->table = row_table_create(context, INITIAL_SIZE, unconstify(RowKey *, key));
	return map;
}

/* Frees a map and its entries. */
void
row_map_destroy(RowMap *map)
{
	MemoryContextDelete(map->context);
}

/* The entry with this row's key, which has this hash, or NULL. */
RowMapEntry *
row_map_find(RowMap *map, Row row, uint64 hash)
{
	RowMapEntry probe = {.row = row, .hash = hash};
	RowTableSlot *slot = row_table_lookup(map->table, &probe);

	return slot != NULL ? slot->entry : NULL;
}

/*
 * Has the CPU fetch the entries with these hashes.  In a large map, each search waits for memory
 * two or three times, and this lets those of many searches overlap.
 */
void
row_map_prefetch(const RowMap *map, const uint64 *hashes, int count)
{
	const row_table_hash *table = map->table;
	Size row_offset = offsetof(RowMapEntry, extra) + map->extra_size;

	for (int i = 0; i < count; i++)
		__builtin_prefetch(&table->data[hashes[i] & table->sizemask]);
	for (int i = 0; i < count; i++)
	{
		uint32 position = hashes[i] & table->sizemask;
		const char *entry;

		while (table->data[position].status == row_table_SH_IN_USE &&
			   table->data[position].hash != (uint32) hashes[i])
			position = (position + 1) & table->sizemask;
		if (table->data[position].status != row_table_SH_IN_USE)
			continue;
		entry = (const char *) table->data[position].entry;
		for (Size offset = 0; offset < Min(row_offset, MAX_PREFETCHED_BYTES);
			 offset += CACHE_LINE_BYTES)
			__builtin_prefetch(entry + offset);
		__builtin_prefetch(entry + row_offset);
		__builtin_prefetch(entry + row_offset + map->ncolumns * sizeof(Datum));
	}
}

/* Adds an entry for a key that has none. */
RowMapEntry *
row_map_add(RowMap *map, Row row, uint64 hash)
{
	MemoryContext previous = MemoryContextSwitchTo(map->context);
	Size row_offset = MAXALIGN(offsetof(RowMapEntry, extra) + map->extra_size);
	RowMapEntry *entry = palloc0(row_offset + map->ncolumns * (sizeof(Datum) + sizeof(bool)));
	bool found;

	/* In one piece with its row, an entry costs fewer cache misses to find. */
	entry->row.values = (Datum *) ((char *) entry + row_offset);
	entry->row.nulls = (bool *) (entry->row.values + map->ncolumns);
	row_copy_into(entry->row, map->desc, map->ncolumns, row);
	entry->hash = hash;
	MemoryContextSwitchTo(previous);

	row_table_insert(map->table, entry, &found);
	StreamAssert(!found);
	if (map->last != NULL)
		map->last->next = entry;
	else
		map->first = entry;
	map->last = entry;
	return entry;
}

/* The entry with this row's key, which is added if need be. */
RowMapEntry *
row_map_enter(RowMap *map, Row row)
{
	uint64 hash = row_key_hash(map->key, row);
	RowMapEntry *entry = row_map_find(map, row, hash);

	return entry != NULL ? entry : row_map_add(map, row, hash);
}

/* Whether the map has used up the memory that a hash table may have. */
bool
row_map_is_full(const RowMap *map)
{
	return MemoryContextMemAllocated(map->context, false) > get_hash_memory_limit();
}
