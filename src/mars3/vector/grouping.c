/*
 * grouping.c
 *	  Numbers the distinct keys of a GROUP BY, from 0 in order of appearance.
 *
 * Keys are the same only if their bytes are.  That can tell apart values that SQL calls equal, such
 * as 1.0 and 1.00, or two spellings under a nondeterministic collation.  The final aggregate above
 * puts those together, so no operator class or collation matters here.
 */
#include "postgres.h"

#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "mars3/simd.h"
#include "mars3/vector/grouping.h"

#define FIRST_CAPACITY 32
#define MEMO_BITS 11

/* Aggregating by runs pays if they are this long on average. */
#define LEAST_RUN_ROWS 8

typedef struct Bucket
{
	uint32 hash;
	uint32 occupant; /* a key's number plus 1, or 0 */
} Bucket;

struct KeyTable
{
	MemoryContext context;
	int ncolumns;
	int16 *widths;
	bool *by_value;
	bool has_references;

	uint32 count;
	uint32 capacity;	 /* a power of two */
	NullableDatum *keys; /* ncolumns for each */
	Bucket *buckets;	 /* twice the capacity, probed linearly */
};

static void number_runs(KeyTable *table, const Vector *keys, const uint16 *starts, int nruns,
						uint32 *numbers);
static uint32 add_key(KeyTable *table, const Vector *keys, int row, uint32 hash);
static void set_capacity(KeyTable *table, uint32 capacity);
static void place_bucket(KeyTable *table, Bucket bucket);

/* Flags the rows after the first in which a vector's value changes.  Keeps the other flags. */
SIMD_FUNCTION(void, flag_changes, (uint8 *restrict flags, Vector vector, int count),
			  (flags, vector, count))
{
	for (int i = 1; i < count; i++)
		flags[i] |= vector.values[i] != vector.values[i - 1];
	if (vector.nulls == NULL)
		return;
	for (int i = 1; i < count; i++)
		flags[i] |= vector.nulls[i] != vector.nulls[i - 1];
}

/* Creates a table for keys of these types, if any.  It lives in the current memory context. */
KeyTable *
key_table_create(List *types)
{
	KeyTable *table = palloc0(sizeof(KeyTable));

	table->context = CurrentMemoryContext;
	table->ncolumns = list_length(types);
	table->widths = palloc(table->ncolumns * sizeof(int16));
	table->by_value = palloc(table->ncolumns * sizeof(bool));
	for (int i = 0; i < table->ncolumns; i++)
	{
		get_typlenbyval(list_nth_oid(types, i), &table->widths[i], &table->by_value[i]);
		table->has_references |= !table->by_value[i];
	}
	table->keys = palloc(0);
	set_capacity(table, FIRST_CAPACITY);
	return table;
}

/* Finds or adds the key of each row.  The result is in the current memory context. */
KeyNumbers
key_table_assign(KeyTable *table, const Vector *keys, int count)
{
	uint16 *starts = palloc(((table->ncolumns > 0 ? count : 1) + 1) * sizeof(uint16));
	uint32 *numbers;
	uint8 *flags = NULL;
	int nruns = 1;

	starts[0] = 0;
	if (table->ncolumns > 0)
	{
		flags = palloc0(count + sizeof(uint64));
		for (int i = 0; i < table->ncolumns; i++)
			flag_changes(flags, keys[i], count);
		for (int first = 0; first < count; first += sizeof(uint64))
		{
			if (*(uint64 *) &flags[first] == 0)
				continue;
			for (int i = first; i < first + (int) sizeof(uint64); i++)
			{
				starts[nruns] = i;
				nruns += flags[i];
			}
		}
	}
	starts[nruns] = count;

	if (nruns == 1 || nruns * LEAST_RUN_ROWS <= count)
	{
		numbers = palloc(nruns * sizeof(uint32));
		number_runs(table, keys, starts, nruns, numbers);
		return (KeyNumbers){.nruns = nruns, .ends = starts + 1, .numbers = numbers};
	}

	/* The runs' numbers are spread over their rows in place, from the back. */
	numbers = palloc(count * sizeof(uint32));
	number_runs(table, keys, starts, nruns, numbers);
	for (int i = count - 1, run = nruns - 1; run < i; run -= flags[i--])
		numbers[i] = numbers[run];
	return (KeyNumbers){.nruns = 0, .ends = NULL, .numbers = numbers};
}

/* How many keys a table has. */
uint32
key_table_count(const KeyTable *table)
{
	return table->count;
}

/* The columns of a key. */
const NullableDatum *
key_table_key(const KeyTable *table, uint32 number)
{
	return &table->keys[(Size) number * table->ncolumns];
}

/* The key numbers of the selected rows.  A run may come out empty. */
KeyNumbers
key_numbers_gather(KeyNumbers all, Selection selection)
{
	uint16 *ends;
	int position = 0;

	if (selection.rows == NULL)
		return all;
	if (all.nruns == 0)
	{
		uint32 *numbers = palloc(selection.count * sizeof(uint32));

		for (int i = 0; i < selection.count; i++)
			numbers[i] = all.numbers[selection.rows[i]];
		return (KeyNumbers){.nruns = 0, .ends = NULL, .numbers = numbers};
	}

	ends = palloc(all.nruns * sizeof(uint16));
	for (int run = 0; run < all.nruns - 1; run++)
	{
		while (position < selection.count && selection.rows[position] < all.ends[run])
			position++;
		ends[run] = position;
	}
	ends[all.nruns - 1] = selection.count;
	return (KeyNumbers){.nruns = all.nruns, .ends = ends, .numbers = all.numbers};
}

/* The number of a row's key, which is added if it is new. */
static pg_attribute_always_inline uint32
find_key(KeyTable *table, const Vector *keys, int ncolumns, bool has_references, int row)
{
	uint32 mask = 2 * table->capacity - 1;
	uint64 mixed = 0;
	uint32 hash;

	for (int i = 0; i < ncolumns; i++)
	{
		Datum value = keys[i].values[row];

		if (has_references && !table->by_value[i] && !vector_is_null(keys[i], row))
			value = datum_image_hash(value, false, table->widths[i]);
		mixed = hash_datum_bits(mixed ^ value);
	}
	hash = hash_datum_bits(mixed) >> 32;

	for (uint32 place = hash & mask; table->buckets[place].occupant != 0;
		 place = (place + 1) & mask)
	{
		uint32 number = table->buckets[place].occupant - 1;
		const NullableDatum *key = &table->keys[(Size) number * ncolumns];
		bool is_same = table->buckets[place].hash == hash;

		for (int i = 0; is_same && i < ncolumns; i++)
		{
			Datum value = keys[i].values[row];

			is_same = key[i].isnull == vector_is_null(keys[i], row) &&
					  (key[i].value == value ||
					   (has_references && !table->by_value[i] &&
						datum_image_eq(key[i].value, value, false, table->widths[i])));
		}
		if (is_same)
			return number;
	}
	return add_key(table, keys, row, hash);
}

/*
 * Does the work of number_runs().  Equal values in a decoded group share their memory, so a key
 * with references is first looked for among the earlier runs, by its Datums alone.
 */
static pg_attribute_always_inline void
number_runs_of_width(KeyTable *table, const Vector *keys, int ncolumns, const uint16 *starts,
					 int nruns, uint32 *numbers)
{
	uint16 memo[1 << MEMO_BITS]; /* by hash of the Datums, a run that has been numbered */

	if (!table->has_references)
	{
		for (int run = 0; run < nruns; run++)
			numbers[run] = find_key(table, keys, ncolumns, false, starts[run]);
		return;
	}

	memset(memo, 0, sizeof(memo));
	for (int run = 0; run < nruns; run++)
	{
		int row = starts[run];
		bool is_same = run > 0;
		uint64 hash = 0;
		uint16 *known;

		for (int i = 0; i < ncolumns; i++)
			hash = hash_datum_bits(hash ^ keys[i].values[row]);
		known = &memo[hash >> (64 - MEMO_BITS)];
		for (int i = 0; i < ncolumns; i++)
			is_same &= keys[i].values[row] == keys[i].values[starts[*known]] &&
					   vector_is_null(keys[i], row) == vector_is_null(keys[i], starts[*known]);

		if (is_same)
			numbers[run] = numbers[*known];
		else
		{
			numbers[run] = find_key(table, keys, ncolumns, true, row);
			*known = run;
		}
	}
}

/* Finds the number of each run's key.  Keys of one column get loops of their own. */
static void
number_runs(KeyTable *table, const Vector *keys, const uint16 *starts, int nruns, uint32 *numbers)
{
	if (table->ncolumns == 1)
		number_runs_of_width(table, keys, 1, starts, nruns, numbers);
	else
		number_runs_of_width(table, keys, table->ncolumns, starts, nruns, numbers);
}

/* Copies a row's key into the table, and returns its number. */
static uint32
add_key(KeyTable *table, const Vector *keys, int row, uint32 hash)
{
	MemoryContext previous = MemoryContextSwitchTo(table->context);
	NullableDatum *key;

	if (table->count == table->capacity)
		set_capacity(table, 2 * table->capacity);
	key = &table->keys[(Size) table->count * table->ncolumns];
	for (int i = 0; i < table->ncolumns; i++)
	{
		key[i].isnull = vector_is_null(keys[i], row);
		key[i].value = key[i].isnull
						   ? 0
						   : datumCopy(keys[i].values[row], table->by_value[i], table->widths[i]);
	}
	place_bucket(table, (Bucket){.hash = hash, .occupant = ++table->count});
	MemoryContextSwitchTo(previous);
	return table->count - 1;
}

/* Makes room for more keys. */
static void
set_capacity(KeyTable *table, uint32 capacity)
{
	Bucket *old = table->buckets;
	uint32 nold = 2 * table->capacity;

	table->capacity = capacity;
	table->keys =
		repalloc_huge(table->keys, (Size) capacity * table->ncolumns * sizeof(NullableDatum));
	table->buckets = MemoryContextAllocExtended(
		table->context, 2 * (Size) capacity * sizeof(Bucket), MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	if (old == NULL)
		return;
	for (uint32 i = 0; i < nold; i++)
	{
		if (old[i].occupant != 0)
			place_bucket(table, old[i]);
	}
	pfree(old);
}

/* Enters a key in the first free bucket from its hash on. */
static void
place_bucket(KeyTable *table, Bucket bucket)
{
	uint32 mask = 2 * table->capacity - 1;
	uint32 place = bucket.hash & mask;

	while (table->buckets[place].occupant != 0)
		place = (place + 1) & mask;
	table->buckets[place] = bucket;
}
