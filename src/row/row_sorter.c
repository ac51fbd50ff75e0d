/*
 * row_sorter.c
 *	  Sorts and consolidates weighted rows, within work_mem.
 *
 * Unlike tuplesort, it forms no tuples, compares two leading keys without reading a row, and adds
 * up identical rows as early as it can.  Each memoryful is sorted and written to a temporary file,
 * called a tape here, and the tapes are merged.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "compat/compat.h"
#include "row/delta.h"
#include "row/prefix_sort.h"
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

/* Sorted rows are scattered in memory, so each is fetched this many rows before it is written. */
#define PREFETCH_ROWS 16

/* Rows are allocated this many at a time. */
#define SLAB_ROWS 32

typedef struct Tape
{
	Delta *rows;
	int generation; /* how often its rows have been merged */
	DeltaCursor cursor;
} Tape;

typedef struct MergeEntry
{
	OrderPrefix prefix; /* of the cursor's row */
	DeltaCursor *cursor;
} MergeEntry;

/* The tapes that have rows left.  This is no binaryheap, so that comparisons can be inlined. */
typedef struct Merge
{
	const RowOrder *order;
	int count;
	MergeEntry heap[FLEXIBLE_ARRAY_MEMBER];
} Merge;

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
	Row last;	   /* that was copied; its values are NULL if there is none */
	SortItem *items;
	int nitems;
	int capacity;

	List *tapes;

	/* reading */
	bool is_read;
	int next_item;
	Merge *merge; /* NULL if all rows fitted in memory */
	WeightedRow *output;
};

static void put_in_sorter(RowSink *sink, Row row, int64 weight);
static inline Row copy_row(RowSorter *sorter, Row row);
static inline bool is_same_varlena(Datum value, Datum copied);
static void forget_rows(RowSorter *sorter);
static inline bool is_full(const RowSorter *sorter);
static void sort_in_memory(RowSorter *sorter);
static void write_tape(RowSorter *sorter);
static Tape *add_tape(RowSorter *sorter, int generation);
static void merge_last_tapes(RowSorter *sorter);
static Merge *begin_merge(RowSorter *sorter, List *tapes);
static bool next_merged(Merge *merge, WeightedRow *next);
static void advance_first_tape(Merge *merge);
static inline bool goes_before(const Merge *merge, const MergeEntry *a, const MergeEntry *b);
static void sift_down(Merge *merge, int position);
static void begin_reading(RowSorter *sorter);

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

			run->rows[run->count++] = (WeightedRow){.row = sort_item_row(item, sorter->desc->natts),
													.weight = item->weight};
		}
		return run->count > 0;
	}

	forget_rows(sorter);
	while (run->count < MAX_RUN_ROWS && !is_full(sorter) && next_merged(sorter->merge, &next))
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

/*
 * A detoasted copy of a row, which lasts until forget_rows().  It shares the values of variable
 * length that repeat those of the row before, as one side's do in the rows of a join.
 */
static inline Row
copy_row(RowSorter *sorter, Row row)
{
	int ncolumns = sorter->desc->natts;
	Size size = MAXALIGN(ncolumns * (sizeof(Datum) + sizeof(bool)));
	MemoryContext previous = MemoryContextSwitchTo(sorter->row_context);
	Row last = sorter->last;
	Row copy;

	if (sorter->slab_rows == 0)
	{
		sorter->slab = palloc0(size * SLAB_ROWS);
		sorter->slab_rows = SLAB_ROWS;
	}
	copy.values = (Datum *) (sorter->slab + size * --sorter->slab_rows);
	copy.nulls = (bool *) (copy.values + ncolumns);
	for (int i = 0; i < ncolumns; i++)
	{
		Form_pg_attribute attr = TupleDescAttr(sorter->desc, i);

		copy.nulls[i] = row.nulls[i];
		if (row.nulls[i])
			continue;
		if (attr->attbyval)
			copy.values[i] = row.values[i];
		else if (attr->attlen == -1 && last.values != NULL && !last.nulls[i] &&
				 is_same_varlena(row.values[i], last.values[i]))
			copy.values[i] = last.values[i];
		else
			copy.values[i] = value_copy(row.values[i], false, attr->attlen);
	}
	MemoryContextSwitchTo(previous);
	sorter->last = copy;
	return copy;
}

/* Whether a value is not toasted, and has the bytes of a copy that value_copy() has made. */
static inline bool
is_same_varlena(Datum value, Datum copied)
{
	const char *a = DatumGetPointer(value);
	const char *b = DatumGetPointer(copied);

	return !VARATT_IS_EXTERNAL(a) && !VARATT_IS_COMPRESSED(a) &&
		   VARSIZE_ANY_EXHDR(a) == VARSIZE(b) - VARHDRSZ &&
		   memcmp(VARDATA_ANY(a), VARDATA(b), VARSIZE(b) - VARHDRSZ) == 0;
}

/* Frees the rows that are in memory. */
static void
forget_rows(RowSorter *sorter)
{
	MemoryContextReset(sorter->row_context);
	sorter->slab_rows = 0;
	sorter->last = (Row){0};
	sorter->nitems = 0;
}

/* Whether the rows in memory take all that they may. */
static inline bool
is_full(const RowSorter *sorter)
{
	/* Sorting takes a second array of items. */
	Size item_bytes = 2 * sizeof(SortItem) * sorter->nitems;

	return item_bytes + sorter->row_context->mem_allocated >
			   Max((Size) work_mem * 1024, MIN_MEMORY) ||
		   item_bytes > MaxAllocSize;
}

/* Sorts and consolidates the rows in memory. */
static void
sort_in_memory(RowSorter *sorter)
{
	sorter->nitems = prefix_sort_and_consolidate(sorter->order, sorter->items, sorter->nitems);
}

/* Moves the rows in memory to a new tape. */
static void
write_tape(RowSorter *sorter)
{
	Tape *tape = add_tape(sorter, 0);

	sort_in_memory(sorter);
	for (const SortItem *item = sorter->items; item < sorter->items + sorter->nitems; item++)
	{
		if (item + PREFETCH_ROWS < sorter->items + sorter->nitems)
			__builtin_prefetch(item[PREFETCH_ROWS].values);
		delta_add(tape->rows, sort_item_row(item, sorter->desc->natts), item->weight);
	}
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
		Merge *merge;
		Tape *output;
		WeightedRow next;
		ListCell *cell;

		if (first < 0 || ((Tape *) list_nth(sorter->tapes, first))->generation != generation)
			return;
		merged = list_copy_tail(sorter->tapes, first);
		sorter->tapes = list_truncate(sorter->tapes, first);
		output = add_tape(sorter, generation + 1);
		merge = begin_merge(sorter, merged);
		while (next_merged(merge, &next))
			delta_add(output->rows, next.row, next.weight);
		pfree(merge);
		foreach(cell, merged)
			delta_destroy(((Tape *) lfirst(cell))->rows);
		list_free_deep(merged);
	}
}

/* Starts to merge some tapes.  Free the result with pfree(). */
static Merge *
begin_merge(RowSorter *sorter, List *tapes)
{
	Merge *merge = MemoryContextAlloc(sorter->context, offsetof(Merge, heap) +
														   list_length(tapes) * sizeof(MergeEntry));
	ListCell *cell;

	merge->order = sorter->order;
	merge->count = 0;
	foreach(cell, tapes)
	{
		Tape *tape = lfirst(cell);

		/* The cursor's buffers are freed with the tape. */
		MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(tape->rows));

		delta_rewind(&tape->cursor, tape->rows);
		MemoryContextSwitchTo(previous);
		if (delta_next(&tape->cursor))
			merge->heap[merge->count++] =
				(MergeEntry){.prefix = row_order_prefix(merge->order, tape->cursor.row),
							 .cursor = &tape->cursor};
	}
	for (int position = merge->count / 2 - 1; position >= 0; position--)
		sift_down(merge, position);
	return merge;
}

/*
 * Gets the least row of a merge whose weights do not cancel; false if there is none.  A tape has
 * a row only once, so its cursor moves only once past it, which leaves the row valid.
 */
static bool
next_merged(Merge *merge, WeightedRow *next)
{
	const MergeEntry *first = &merge->heap[0];

	while (merge->count > 0)
	{
		OrderPrefix prefix = first->prefix;

		*next = (WeightedRow){.row = first->cursor->row};
		do
		{
			next->weight += first->cursor->weight;
			advance_first_tape(merge);
		} while (merge->count > 0 && order_prefix_compare(prefix, first->prefix) == 0 &&
				 row_order_compare(merge->order, next->row, first->cursor->row) == 0);
		if (next->weight != 0)
			return true;
	}
	return false;
}

/* Moves the tape that has the least row on to its next, or drops it from the merge. */
static void
advance_first_tape(Merge *merge)
{
	MergeEntry *first = &merge->heap[0];

	if (delta_next(first->cursor))
		first->prefix = row_order_prefix(merge->order, first->cursor->row);
	else
		*first = merge->heap[--merge->count];
	sift_down(merge, 0);
}

/* Whether one tape's row is less than another's. */
static inline bool
goes_before(const Merge *merge, const MergeEntry *a, const MergeEntry *b)
{
	if (unlikely(a->prefix.first == b->prefix.first && a->prefix.second == b->prefix.second))
		return row_order_compare(merge->order, a->cursor->row, b->cursor->row) < 0;

	/* The outcome cannot be predicted, so it is computed without a branch. */
	return (a->prefix.first < b->prefix.first) |
		   ((a->prefix.first == b->prefix.first) & (a->prefix.second < b->prefix.second));
}

/* Moves an entry down a merge's heap to its place. */
static void
sift_down(Merge *merge, int position)
{
	MergeEntry *heap = merge->heap;
	MergeEntry moved = heap[position];

	for (int child = 2 * position + 1; child < merge->count; child = 2 * position + 1)
	{
		if (child + 1 < merge->count)
			child += goes_before(merge, &heap[child + 1], &heap[child]);
		if (!goes_before(merge, &heap[child], &moved))
			break;
		heap[position] = heap[child];
		position = child;
	}
	heap[position] = moved;
}

/* Ends a sorter's input. */
static void
begin_reading(RowSorter *sorter)
{
	int longest = MAX_RUN_ROWS;

	sorter->is_read = true;
	if (sorter->tapes == NIL)
	{
		sort_in_memory(sorter);
		longest = Min(longest, sorter->nitems);
	}
	else
	{
		write_tape(sorter);
		sorter->merge = begin_merge(sorter, sorter->tapes);
	}
	sorter->output = MemoryContextAlloc(sorter->context, longest * sizeof(WeightedRow));
}
