/*
 * sequence.c
 *	  Reads the rows of a multiset by position.
 *
 * A window reads in several places at once, and reads the rows of a frame many times.  So rows are
 * cached, in pages of consecutive positions.  When the cache is full, it starts afresh in the other
 * of two memory contexts, which leaves the rows that were last returned intact.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "multiset/multiset.h"
#include "operators/window/sequence.h"
#include "row/delta.h"
#include "util/broken.h"

#define PAGE_ROWS 16
#define BUCKETS 512

/* The cache may hold this many pages even if they take more than its share of work_mem. */
#define MIN_PAGES 8

/* The end of a group is looked for among this many rows, and then by a seek. */
#define SCANNED_ROWS 8

typedef struct RowPage
{
	struct RowPage *next; /* in its bucket */
	int64 start;
	int count;
	Row rows[PAGE_ROWS];
} RowPage;

struct Sequence
{
	const RowOrder *order;
	MultisetCursor *cursor;
	Span passed; /* of the row that the cursor has just moved over; empty after a seek */
	MemoryContext memory;
	MemoryContext spare_memory;
	int npages;
	RowPage *buckets[BUCKETS];
};

static RowPage *read_page(Sequence *sequence, int64 start);
static void clear_cache(Sequence *sequence);

/* A sequence of the rows that a multiset has as of its last flush, under the current context. */
Sequence *
sequence_create(Multiset *set)
{
	Sequence *sequence = palloc0(sizeof(Sequence));

	sequence->order = multiset_order(set);
	sequence->cursor = multiset_cursor(set);
	sequence->memory = scratch_create();
	sequence->spare_memory = scratch_create();
	return sequence;
}

/* Has a sequence read its multiset anew.  Call it after a flush. */
void
sequence_forget(Sequence *sequence)
{
	clear_cache(sequence);
	sequence->passed = (Span){0};
}

/* The order of a sequence's rows. */
const RowOrder *
sequence_order(const Sequence *sequence)
{
	return sequence->order;
}

/* The row at a position, which must have one.  It outlasts the next MIN_PAGES - 1 calls. */
Row
sequence_row(Sequence *sequence, int64 position)
{
	int64 start = position - position % PAGE_ROWS;
	RowPage *page = sequence->buckets[position / PAGE_ROWS % BUCKETS];

	while (page != NULL && page->start != start)
		page = page->next;
	if (page == NULL)
		page = read_page(sequence, start);
	if (position - start >= page->count)
		report_broken("a row is missing from the stream's state");
	return page->rows[position - start];
}

/*
 * The positions of a row's copies.  If there are none, the span is empty and where they would be.
 */
Span
sequence_find(Sequence *sequence, Row row)
{
	int64 copies = multiset_count(sequence->cursor, row);
	int64 end = multiset_rank(sequence->cursor);

	sequence->passed = (Span){0};
	return (Span){.start = end - copies, .end = end};
}

/* The position at which the rows with these first keys start, or would. */
int64
sequence_before(Sequence *sequence, Row key, int nkeys)
{
	sequence->passed = (Span){0};
	multiset_seek_before(sequence->cursor, key, nkeys);
	return multiset_rank(sequence->cursor);
}

/* The position that follows the rows with these first keys, or would. */
int64
sequence_after(Sequence *sequence, Row key, int nkeys)
{
	sequence->passed = (Span){0};
	multiset_seek_after(sequence->cursor, key, nkeys);
	return multiset_rank(sequence->cursor);
}

/*
 * Where the rows start that share some first keys with one.  That is known not to precede "limit".
 */
int64
sequence_group_start(Sequence *sequence, int64 position, int nkeys, int64 limit)
{
	Row row = sequence_row(sequence, position);

	for (int64 start = position; start > position - SCANNED_ROWS; start--)
	{
		if (start == limit || row_order_compare_first(sequence->order, nkeys, row,
													  sequence_row(sequence, start - 1)) != 0)
			return start;
	}
	return sequence_before(sequence, row, nkeys);
}

/*
 * Where the rows end that share some first keys with one.  That is known not to be after "limit".
 */
int64
sequence_group_end(Sequence *sequence, int64 position, int nkeys, int64 limit)
{
	Row row = sequence_row(sequence, position);

	for (int64 end = position + 1; end <= position + SCANNED_ROWS; end++)
	{
		if (end == limit ||
			row_order_compare_first(sequence->order, nkeys, row, sequence_row(sequence, end)) != 0)
			return end;
	}
	return sequence_after(sequence, row, nkeys);
}

/* Reads the page that starts at a position into the cache. */
static RowPage *
read_page(Sequence *sequence, int64 start)
{
	TupleDesc desc = row_order_desc(sequence->order);
	MultisetCursor *cursor = sequence->cursor;
	Span *passed = &sequence->passed;
	RowPage **bucket = &sequence->buckets[start / PAGE_ROWS % BUCKETS];
	MemoryContext previous;
	RowPage *page;

	CHECK_FOR_INTERRUPTS();
	if (sequence->npages >= MIN_PAGES && sequence->memory->mem_allocated > (Size) work_mem * 512)
		clear_cache(sequence);
	if (passed->start == passed->end || start < passed->start || start > passed->end)
	{
		multiset_seek_rank(cursor, start);
		passed->start = passed->end = multiset_rank(cursor);
	}

	page = MemoryContextAlloc(sequence->memory, sizeof(RowPage));
	page->start = start;
	for (page->count = 0; page->count < PAGE_ROWS; page->count++)
	{
		int64 position = start + page->count;

		if (position >= passed->end)
		{
			if (!multiset_next(cursor))
			{
				*passed = (Span){0};
				break;
			}
			*passed = (Span){.start = passed->end, .end = passed->end + cursor->count};
		}
		previous = MemoryContextSwitchTo(sequence->memory);
		page->rows[page->count] = page->count > 0 && position > passed->start
									  ? page->rows[page->count - 1]
									  : row_copy(desc, desc->natts, cursor->row);
		MemoryContextSwitchTo(previous);
	}
	page->next = *bucket;
	*bucket = page;
	sequence->npages++;
	return page;
}

/* Empties the cache.  Its rows are freed only the next time. */
static void
clear_cache(Sequence *sequence)
{
	MemoryContext full = sequence->memory;

	sequence->memory = sequence->spare_memory;
	sequence->spare_memory = full;
	MemoryContextReset(sequence->memory);
	memset(sequence->buckets, 0, sizeof(sequence->buckets));
	sequence->npages = 0;
}
