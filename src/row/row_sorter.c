/*
 * row_sorter.c
 *	  Sorts and consolidates weighted rows, within work_mem.
 *
 * Unlike tuplesort, it forms no tuples, compares two leading keys without reading a row, and adds
 * up identical rows as early as it can.  Each memoryful is sorted and written to a temporary file,
 * called a tape here, and the tapes are merged.
 */
#include "postgres.h"

#include "lib/binaryheap.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "row/delta.h"
#include "row/row_key.h"
#include "row/row_order.h"
#include "row/row_sorter.h"
#include "util/assertions.h"

/* The most rows that one read returns */
#define MAX_RUN_ROWS 16384

/* A sort may use this much even if work_mem is less, since each tape has buffers anyway. */
#define MIN_MEMORY ((Size) 256 * 1024)

/* This many tapes of one generation are merged into one of the next. */
#define MERGE_WIDTH 48

/* Rows are allocated this many at a time. */
#define SLAB_ROWS 32

typedef struct SortItem
{
	OrderPrefix prefix;
	Datum *values; /* followed by the nulls */
	int64 weight;
} SortItem;

typedef struct Tape
{
	Delta *rows;
	int generation; /* how often its rows have been merged */
	DeltaCursor cursor;
	OrderPrefix prefix; /* of the cursor's row */
} Tape;

struct RowSorter
{
	RowSink sink;
	const RowOrder *order;
	TupleDesc desc;
	MemoryContext context;

	/* the rows in memory */
	MemoryContext row_context;
	char *slab;
	int slab_rows; /* that are free */
	SortItem *items;
	int nitems;
	int capacity;

	List *tapes;

	/* reading */
	bool is_read;
	int next_item;
	binaryheap *merge; /* of the Tapes that have rows left; NULL if all rows fitted in memory */
	WeightedRow *output;
};

static void put_in_sorter(RowSink *sink, Row row, int64 weight);
static inline Row copy_row(RowSorter *sorter, Row row);
static void forget_rows(RowSorter *sorter);
static inline bool is_full(const RowSorter *sorter);
static inline Row item_row(const RowSorter *sorter, const SortItem *item);
static inline int compare_items(const SortItem *a, const SortItem *b, const RowSorter *sorter);
static inline int compare_prefixes(OrderPrefix a, OrderPrefix b);
static void sort_and_consolidate(RowSorter *sorter);
static void write_tape(RowSorter *sorter);
static Tape *add_tape(RowSorter *sorter, int generation);
static void merge_last_tapes(RowSorter *sorter);
static binaryheap *begin_merge(RowSorter *sorter, List *tapes);
static bool next_merged(const RowSorter *sorter, binaryheap *merge, WeightedRow *next);
static inline bool advance_tape(const RowSorter *sorter, Tape *tape);
static int compare_tapes(Datum a, Datum b, void *arg);
static void begin_reading(RowSorter *sorter);

#define ST_SORT sort_items
#define ST_ELEMENT_TYPE SortItem
#define ST_COMPARE(a, b, sorter) compare_items(a, b, sorter)
#define ST_COMPARE_ARG_TYPE RowSorter
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

/* An empty sorter, under the current memory context. */
RowSorter *
row_sorter_create(const RowOrder *order)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "streamext sorter", ALLOCSET_DEFAULT_SIZES);
	RowSorter *sorter = MemoryContextAlloc(context, sizeof(RowSorter));

	*sorter =
		(RowSorter){.sink = {.put = put_in_sorter, .ignores_order = true},
					.order = order,
					.desc = row_order_desc(order),
					.context = context,
					.row_context = AllocSetContextCreate(context, "streamext sorted rows", 0,
														 ALLOCSET_DEFAULT_INITSIZE, MIN_MEMORY / 4),
					.items = MemoryContextAlloc(context, SLAB_ROWS * sizeof(SortItem)),
					.capacity = SLAB_ROWS};
	return sorter;
}

/* Frees a sorter and its files. */
void
row_sorter_destroy(RowSorter *sorter)
{
	ListCell *cell;

	foreach(cell, sorter->tapes)
		delta_destroy(((Tape *) lfirst(cell))->rows);
	MemoryContextDelete(sorter->context);
}

/* The sink that adds rows to a sorter. */
RowSink *
row_sorter_sink(RowSorter *sorter)
{
	return &sorter->sink;
}

/* Adds a copy of a row to a sorter that has not been read yet. */
void
row_sorter_add(RowSorter *sorter, Row row, int64 weight)
{
	StreamAssert(!sorter->is_read);
	if (sorter->nitems == sorter->capacity)
	{
		sorter->capacity += sorter->capacity / 2;
		sorter->items = repalloc(sorter->items, sorter->capacity * sizeof(SortItem));
	}
	sorter->items[sorter->nitems++] = (SortItem){.prefix = row_order_prefix(sorter->order, row),
												 .values = copy_row(sorter, row).values,
												 .weight = weight};
	if (is_full(sorter))
	{
		write_tape(sorter);
		merge_last_tapes(sorter);
	}
}

/* Gets the next rows in order, which last until the next call; false if none are left. */
bool
row_sorter_read(RowSorter *sorter, Run *run)
{
	WeightedRow next;

	if (!sorter->is_read)
		begin_reading(sorter);
	*run = (Run){.rows = sorter->output};

	if (sorter->merge == NULL)
	{
		while (run->count < MAX_RUN_ROWS && sorter->next_item < sorter->nitems)
		{
			const SortItem *item = &sorter->items[sorter->next_item++];

			run->rows[run->count++] =
				(WeightedRow){.row = item_row(sorter, item), .weight = item->weight};
		}
		return run->count > 0;
	}

	forget_rows(sorter);
	while (run->count < MAX_RUN_ROWS && !is_full(sorter) &&
		   next_merged(sorter, sorter->merge, &next))
		run->rows[run->count++] =
			(WeightedRow){.row = copy_row(sorter, next.row), .weight = next.weight};
	return run->count > 0;
}

/* Replaces a delta by its net changes, in an order. */
Delta *
delta_in_order(Delta *delta, const RowOrder *order)
{
	RowSorter *sorter = row_sorter_create(order);
	Delta *sorted = delta_create(delta->desc);
	Run run;

	delta_replay(delta, &sorter->sink);
	delta_destroy(delta);
	while (row_sorter_read(sorter, &run))
	{
		for (int i = 0; i < run.count; i++)
			delta_add(sorted, run.rows[i].row, run.rows[i].weight);
	}
	row_sorter_destroy(sorter);
	sorted->form = DELTA_NET;
	return sorted;
}

/* The RowSink of a RowSorter. */
static void
put_in_sorter(RowSink *sink, Row row, int64 weight)
{
	row_sorter_add((RowSorter *) sink, row, weight);
}

/* A detoasted copy of a row, which lasts until forget_rows(). */
static inline Row
copy_row(RowSorter *sorter, Row row)
{
	int ncolumns = sorter->desc->natts;
	Size size = MAXALIGN(ncolumns * (sizeof(Datum) + sizeof(bool)));
	MemoryContext previous = MemoryContextSwitchTo(sorter->row_context);
	Row copy;

	if (sorter->slab_rows == 0)
	{
		sorter->slab = palloc0(size * SLAB_ROWS);
		sorter->slab_rows = SLAB_ROWS;
	}
	copy.values = (Datum *) (sorter->slab + size * --sorter->slab_rows);
	copy.nulls = (bool *) (copy.values + ncolumns);
	row_copy_into(copy, sorter->desc, ncolumns, row);
	MemoryContextSwitchTo(previous);
	return copy;
}

/* Frees the rows that are in memory. */
static void
forget_rows(RowSorter *sorter)
{
	MemoryContextReset(sorter->row_context);
	sorter->slab_rows = 0;
	sorter->nitems = 0;
}

/* Whether the rows in memory take all that they may. */
static inline bool
is_full(const RowSorter *sorter)
{
	Size item_bytes = sorter->nitems * sizeof(SortItem);

	return item_bytes + sorter->row_context->mem_allocated >
			   Max((Size) work_mem * 1024, MIN_MEMORY) ||
		   item_bytes > MaxAllocSize / 2;
}

/* The row of an item. */
static inline Row
item_row(const RowSorter *sorter, const SortItem *item)
{
	return (Row){.values = item->values, .nulls = (bool *) (item->values + sorter->desc->natts)};
}

/* Compares the rows of two items. */
static inline int
compare_items(const SortItem *a, const SortItem *b, const RowSorter *sorter)
{
	int result = compare_prefixes(a->prefix, b->prefix);

	return result != 0 ? result
					   : row_order_compare(sorter->order, item_row(sorter, a), item_row(sorter, b));
}

/* Compares two prefixes.  Zero leaves the order of their rows open. */
static inline int
compare_prefixes(OrderPrefix a, OrderPrefix b)
{
	if (a.first != b.first)
		return a.first < b.first ? -1 : 1;
	return (a.second > b.second) - (a.second < b.second);
}

/* Sorts the rows in memory, and leaves one item for each whose weights do not cancel. */
static void
sort_and_consolidate(RowSorter *sorter)
{
	SortItem *items = sorter->items;
	int kept = 0;

	sort_items(items, sorter->nitems, sorter);
	for (int next = 0; next < sorter->nitems;)
	{
		SortItem item = items[next++];

		while (next < sorter->nitems && compare_items(&item, &items[next], sorter) == 0)
			item.weight += items[next++].weight;
		if (item.weight != 0)
			items[kept++] = item;
	}
	sorter->nitems = kept;
}

/* Moves the rows in memory to a new tape. */
static void
write_tape(RowSorter *sorter)
{
	Tape *tape = add_tape(sorter, 0);

	sort_and_consolidate(sorter);
	for (const SortItem *item = sorter->items; item < sorter->items + sorter->nitems; item++)
		delta_add(tape->rows, item_row(sorter, item), item->weight);
	forget_rows(sorter);
}

/* Appends an empty tape to a sorter's. */
static Tape *
add_tape(RowSorter *sorter, int generation)
{
	MemoryContext previous = MemoryContextSwitchTo(sorter->context);
	Tape *tape = palloc(sizeof(Tape));

	*tape = (Tape){.rows = delta_create_in_file(sorter->desc), .generation = generation};
	sorter->tapes = lappend(sorter->tapes, tape);
	MemoryContextSwitchTo(previous);
	return tape;
}

/* Merges the tapes of each generation that is full, which keeps their number logarithmic. */
static void
merge_last_tapes(RowSorter *sorter)
{
	for (;;)
	{
		int first = list_length(sorter->tapes) - MERGE_WIDTH;
		int generation = ((Tape *) llast(sorter->tapes))->generation;
		List *merged;
		binaryheap *merge;
		Tape *output;
		WeightedRow next;
		ListCell *cell;

		if (first < 0 || ((Tape *) list_nth(sorter->tapes, first))->generation != generation)
			return;
		merged = list_copy_tail(sorter->tapes, first);
		sorter->tapes = list_truncate(sorter->tapes, first);
		output = add_tape(sorter, generation + 1);
		merge = begin_merge(sorter, merged);
		while (next_merged(sorter, merge, &next))
			delta_add(output->rows, next.row, next.weight);
		binaryheap_free(merge);
		foreach(cell, merged)
			delta_destroy(((Tape *) lfirst(cell))->rows);
		list_free_deep(merged);
	}
}

/* A heap of those tapes that have rows, each on its first. */
static binaryheap *
begin_merge(RowSorter *sorter, List *tapes)
{
	MemoryContext previous = MemoryContextSwitchTo(sorter->context);
	binaryheap *merge = binaryheap_allocate(list_length(tapes), compare_tapes, sorter);
	ListCell *cell;

	foreach(cell, tapes)
	{
		Tape *tape = lfirst(cell);

		/* The cursor's buffers are freed with the tape. */
		MemoryContextSwitchTo(GetMemoryChunkContext(tape->rows));
		delta_rewind(&tape->cursor, tape->rows);
		if (advance_tape(sorter, tape))
			binaryheap_add_unordered(merge, PointerGetDatum(tape));
	}
	MemoryContextSwitchTo(previous);
	binaryheap_build(merge);
	return merge;
}

/*
 * Gets the least row of a merge whose weights do not cancel; false if there is none.  A tape has
 * a row only once, so its cursor moves only once past it, which leaves the row valid.
 */
static bool
next_merged(const RowSorter *sorter, binaryheap *merge, WeightedRow *next)
{
	while (!binaryheap_empty(merge))
	{
		Tape *tape = (Tape *) DatumGetPointer(binaryheap_first(merge));
		OrderPrefix prefix = tape->prefix;

		*next = (WeightedRow){.row = tape->cursor.row};
		do
		{
			next->weight += tape->cursor.weight;
			if (advance_tape(sorter, tape))
				binaryheap_replace_first(merge, PointerGetDatum(tape));
			else
				(void) binaryheap_remove_first(merge);
			if (binaryheap_empty(merge))
				break;
			tape = (Tape *) DatumGetPointer(binaryheap_first(merge));
		} while (compare_prefixes(prefix, tape->prefix) == 0 &&
				 row_order_compare(sorter->order, next->row, tape->cursor.row) == 0);
		if (next->weight != 0)
			return true;
	}
	return false;
}

/* Moves a tape to its next row; false at its end. */
static inline bool
advance_tape(const RowSorter *sorter, Tape *tape)
{
	if (!delta_next(&tape->cursor))
		return false;
	tape->prefix = row_order_prefix(sorter->order, tape->cursor.row);
	return true;
}

/* The comparator of a merge, which puts the tape with the least row on top of the heap. */
static int
compare_tapes(Datum a, Datum b, void *arg)
{
	const Tape *first = (const Tape *) DatumGetPointer(a);
	const Tape *second = (const Tape *) DatumGetPointer(b);
	int result = compare_prefixes(second->prefix, first->prefix);

	return result != 0 ? result
					   : row_order_compare(((RowSorter *) arg)->order, second->cursor.row,
										   first->cursor.row);
}

/* Ends a sorter's input. */
static void
begin_reading(RowSorter *sorter)
{
	int longest = MAX_RUN_ROWS;

	sorter->is_read = true;
	if (sorter->tapes == NIL)
	{
		sort_and_consolidate(sorter);
		longest = Min(longest, sorter->nitems);
	}
	else
	{
		write_tape(sorter);
		sorter->merge = begin_merge(sorter, sorter->tapes);
	}
	sorter->output = MemoryContextAlloc(sorter->context, longest * sizeof(WeightedRow));
}
