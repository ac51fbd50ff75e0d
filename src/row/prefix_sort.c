/*
 * prefix_sort.c
 *	  Sorts rows in memory, mostly without reading them.
 *
 * Items are dealt into buckets by the highest bits in which their prefixes differ, and so on for
 * each bucket.  Quicksort takes the buckets that are small, or in which all prefixes are alike.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "row/prefix_sort.h"
#include "row/row_order.h"

/* Fewer items than this are not worth dealing. */
#define MIN_DEALT_ITEMS 12

#define MAX_BUCKET_BITS 10

typedef struct PrefixSort
{
	const RowOrder *order;
	int ncolumns;
	SortItem *spare; /* room for all items */
} PrefixSort;

/* Which bits of a prefix pick its bucket */
typedef struct Dealing
{
	bool by_second;
	uint64 least;
	int shift;
	int nbuckets;
} Dealing;

static void sort_by_dealing(PrefixSort *sort, SortItem *items, int count);
static Dealing plan_dealing(const SortItem *items, int count);
static inline int bucket_of(const Dealing *dealing, const SortItem *item);
static inline int compare_items(const SortItem *a, const SortItem *b, const PrefixSort *sort);

#define ST_SORT sort_by_comparing
#define ST_ELEMENT_TYPE SortItem
#define ST_COMPARE(a, b, sort) compare_items(a, b, sort)
#define ST_COMPARE_ARG_TYPE PrefixSort
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

/*
 * Sorts items, leaves one for each row whose weights do not cancel, and returns how many that is.
 */
int
prefix_sort_and_consolidate(const RowOrder *order, SortItem *items, int count)
{
	PrefixSort sort = {.order = order,
					   .ncolumns = row_order_desc(order)->natts,
					   .spare = palloc(count * sizeof(SortItem))};
	int kept = 0;

	sort_by_dealing(&sort, items, count);
	pfree(sort.spare);
	for (int next = 0; next < count;)
	{
		SortItem item = items[next++];

		while (next < count && compare_items(&item, &items[next], &sort) == 0)
			item.weight += items[next++].weight;
		if (item.weight != 0)
			items[kept++] = item;
	}
	return kept;
}

/* Sorts some items.  Each level of recursion uses up at least three bits of the prefixes. */
static void
sort_by_dealing(PrefixSort *sort, SortItem *items, int count)
{
	Dealing dealing = count >= MIN_DEALT_ITEMS ? plan_dealing(items, count) : (Dealing){0};
	int ends[1 << MAX_BUCKET_BITS];
	int start = 0;

	if (dealing.nbuckets < 2)
	{
		sort_by_comparing(items, count, sort);
		return;
	}

	CHECK_FOR_INTERRUPTS();
	check_stack_depth();
	memset(ends, 0, dealing.nbuckets * sizeof(int));
	for (int i = 0; i < count; i++)
		ends[bucket_of(&dealing, &items[i])]++;

	/* Each bucket's end starts at its beginning, and moves as the bucket fills. */
	for (int bucket = 0; bucket < dealing.nbuckets; bucket++)
	{
		int size = ends[bucket];

		ends[bucket] = start;
		start += size;
	}
	for (int i = 0; i < count; i++)
		sort->spare[ends[bucket_of(&dealing, &items[i])]++] = items[i];
	memcpy(items, sort->spare, count * sizeof(SortItem));

	start = 0;
	for (int bucket = 0; bucket < dealing.nbuckets; bucket++)
	{
		if (ends[bucket] - start > 1)
			sort_by_dealing(sort, items + start, ends[bucket] - start);
		start = ends[bucket];
	}
}

/* Chooses about as many buckets as there are items; only one if all prefixes are alike. */
static Dealing
plan_dealing(const SortItem *items, int count)
{
	int bits = Min(pg_leftmost_one_pos32(count) + 1, MAX_BUCKET_BITS);
	OrderPrefix least = items[0].prefix;
	OrderPrefix greatest = items[0].prefix;
	Dealing dealing = {0};
	uint64 range;

	for (int i = 1; i < count; i++)
	{
		least.first = Min(least.first, items[i].prefix.first);
		least.second = Min(least.second, items[i].prefix.second);
		greatest.first = Max(greatest.first, items[i].prefix.first);
		greatest.second = Max(greatest.second, items[i].prefix.second);
	}
	dealing.by_second = least.first == greatest.first;
	dealing.least = dealing.by_second ? least.second : least.first;
	range = (dealing.by_second ? greatest.second : greatest.first) - dealing.least;
	if (range >> bits != 0)
		dealing.shift = pg_leftmost_one_pos64(range) + 1 - bits;
	dealing.nbuckets = (int) (range >> dealing.shift) + 1;
	return dealing;
}

/* The bucket of an item. */
static inline int
bucket_of(const Dealing *dealing, const SortItem *item)
{
	uint64 word = dealing->by_second ? item->prefix.second : item->prefix.first;

	return (int) ((word - dealing->least) >> dealing->shift);
}

/* Compares the rows of two items. */
static inline int
compare_items(const SortItem *a, const SortItem *b, const PrefixSort *sort)
{
	int result = order_prefix_compare(a->prefix, b->prefix);

	if (result != 0)
		return result;
	return row_order_compare(sort->order, sort_item_row(a, sort->ncolumns),
							 sort_item_row(b, sort->ncolumns));
}
