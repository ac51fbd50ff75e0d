/*
 * directory.c
 *	  The places of all rows of a table, by hash of their keys.
 *
 * One sequential scan builds it, which is cheaper than an index descent for each of many rows.
 * Unlike a hint, it is complete for its snapshot, so it also tells that a key has no row.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "row/delta.h"
#include "table/directory.h"

#define FIRST_CAPACITY 256
#define NO_ENTRY (-1)

typedef struct DirectoryEntry
{
	uint32 hash;
	int32 next; /* in the same bucket */
	ItemPointerData tid;
} DirectoryEntry;

struct Directory
{
	const RowKey *key;
	DirectoryEntry *entries; /* in the table's order */
	int32 count;
	int32 *buckets; /* the first entry of each */
	uint32 mask;

	/* the present search */
	uint32 hash;
	int32 position;
};

static bool collect_entries(Directory *directory, Relation rel, Snapshot snapshot, int32 limit);
static void link_entries(Directory *directory);

/* The bytes that a directory of this many rows takes. */
Size
directory_size(double rows)
{
	return (Size) rows * (sizeof(DirectoryEntry) + sizeof(int32));
}

/*
 * Builds the directory of the rows that a snapshot sees, in the current memory context, and takes
 * its size off *memory.  Returns NULL if it does not fit in that.
 */
Directory *
directory_build(Relation rel, Snapshot snapshot, const RowKey *key, Size *memory)
{
	Directory *directory = palloc0(sizeof(Directory));

	directory->key = key;
	if (!collect_entries(directory, rel, snapshot,
						 (int32) (Min(*memory, MaxAllocSize) / directory_size(1))))
	{
		pfree(directory->entries);
		pfree(directory);
		return NULL;
	}
	link_entries(directory);
	*memory -= directory_size(directory->count);
	return directory;
}

/* Starts a search that yields, among others, the places of all rows with this one's key. */
void
directory_search(Directory *directory, Row row)
{
	directory->hash = (uint32) row_key_hash(directory->key, row);
	directory->position = directory->buckets[directory->hash & directory->mask];
}

/* The search's next place, or NULL at its end. */
ItemPointer
directory_next(Directory *directory)
{
	while (directory->position != NO_ENTRY)
	{
		DirectoryEntry *entry = &directory->entries[directory->position];

		directory->position = entry->next;
		if (entry->hash == directory->hash)
			return &entry->tid;
	}
	return NULL;
}

/* Makes an entry for each row of a table.  Returns false if it has more rows than the limit. */
static bool
collect_entries(Directory *directory, Relation rel, Snapshot snapshot, int32 limit)
{
	TupleTableSlot *slot = table_slot_create(rel, NULL);
	TableScanDesc scan = table_beginscan(rel, snapshot, 0, NULL);
	Row row = {.values = slot->tts_values, .nulls = slot->tts_isnull};
	MemoryContext scratch = scratch_create();
	int32 capacity = FIRST_CAPACITY;
	bool has_row;

	directory->entries = palloc(capacity * sizeof(DirectoryEntry));
	while ((has_row = table_scan_getnextslot(scan, ForwardScanDirection, slot)) &&
		   directory->count < limit)
	{
		MemoryContext previous = MemoryContextSwitchTo(scratch);

		CHECK_FOR_INTERRUPTS();
		if (directory->count == capacity)
		{
			capacity = Min(2 * capacity, limit);
			directory->entries = repalloc(directory->entries, capacity * sizeof(DirectoryEntry));
		}
		slot_getallattrs(slot);
		directory->entries[directory->count++] = (DirectoryEntry){
			.hash = (uint32) row_key_hash(directory->key, row), .tid = slot->tts_tid};
		MemoryContextSwitchTo(previous);
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	return !has_row;
}

/* Chains the entries into buckets, each in the table's order. */
static void
link_entries(Directory *directory)
{
	uint32 nbuckets = pg_prevpower2_32(Max(directory->count, 1));

	directory->mask = nbuckets - 1;
	directory->buckets = palloc(nbuckets * sizeof(int32));
	for (uint32 i = 0; i < nbuckets; i++)
		directory->buckets[i] = NO_ENTRY;
	for (int32 i = directory->count - 1; i >= 0; i--)
	{
		int32 *bucket = &directory->buckets[directory->entries[i].hash & directory->mask];

		directory->entries[i].next = *bucket;
		*bucket = i;
	}
}
