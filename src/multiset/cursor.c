/*
 * cursor.c
 *	  Reads a multiset in order, from a key or a rank.
 *
 * A cursor holds the blocks on the way from the root to one leaf.  Each block's rows are added to
 * the changes that the blocks above it hold for its range, so at the leaf they are the multiset's
 * own.  A seek reads only the blocks that the cursor does not hold yet, so seeks in order read
 * each block once.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "multiset/block.h"
#include "multiset/multiset.h"
#include "multiset/tree.h"
#include "row/row_order.h"
#include "row/row_sorter.h"
#include "util/assertions.h"
#include "util/broken.h"

/* Each block has several children, so a deeper path must be a cycle. */
#define MAX_DEPTH 100

typedef struct CursorLevel
{
	MemoryContext memory;
	Run rows; /* the block's own, plus those that it inherits */
	List *children;
	int child;	 /* that the next level holds; -1 if there is no next level */
	int64 rank;	 /* how many rows come before the block's range */
	int64 total; /* how many are in it; not set for the root */
} CursorLevel;

static void seek(MultisetCursor *cursor, Row key, int nkeys, bool after);
static int child_for_key(const RowOrder *order, List *children, Row key, int nkeys, bool after);
static int child_for_test(List *children, MultisetTest test, void *arg);
static int child_for_rank(const MultisetCursor *cursor, int depth, int64 rank);
static bool step_to_neighbor(MultisetCursor *cursor, int direction);
static CursorLevel *enter_root(MultisetCursor *cursor);
static CursorLevel *enter_child(MultisetCursor *cursor, int depth, int child);
static CursorLevel *clear_level(MultisetCursor *cursor, int depth);
static void show_row(MultisetCursor *cursor, int position);

/* A new cursor, which must seek before it moves.  It lasts until the multiset is closed. */
MultisetCursor *
multiset_cursor(Multiset *set)
{
	MultisetCursor *cursor = MemoryContextAlloc(set->memory, sizeof(MultisetCursor));

	*cursor = (MultisetCursor){.set = set, .memory = set->memory};
	return cursor;
}

/*
 * Puts a cursor before the rows that have these first keys, or where they would be.  With no keys,
 * that is the start.  The key must not be the cursor's own row.
 */
void
multiset_seek_before(MultisetCursor *cursor, Row key, int nkeys)
{
	seek(cursor, key, nkeys, false);
}

/*
 * Puts a cursor after the rows that have these first keys, or where they would be.  With no keys,
 * that is the end.  The key must not be the cursor's own row.
 */
void
multiset_seek_after(MultisetCursor *cursor, Row key, int nkeys)
{
	seek(cursor, key, nkeys, true);
}

/*
 * Puts a cursor before the first row that passes a test, or at the end.  Every later key must pass
 * it too.  The test may be shown keys that the multiset no longer has.
 */
void
multiset_seek_first(MultisetCursor *cursor, MultisetTest test, void *arg)
{
	CursorLevel *level = enter_root(cursor);
	int low = 0;
	int high;

	for (int depth = 0; level->children != NIL; depth++)
		level = enter_child(cursor, depth, child_for_test(level->children, test, arg));

	high = level->rows.count;
	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (test(level->rows.rows[middle].row, arg))
			high = middle;
		else
			low = middle + 1;
	}
	cursor->leaf = level->rows;
	cursor->position = low;
}

/* Puts a cursor before the row of which one copy has this many rows before it, or at the end. */
void
multiset_seek_rank(MultisetCursor *cursor, int64 rank)
{
	CursorLevel *level = enter_root(cursor);
	int64 reached;

	for (int depth = 0; level->children != NIL; depth++)
		level = enter_child(cursor, depth, child_for_rank(cursor, depth, rank));

	cursor->leaf = level->rows;
	reached = level->rank;
	for (cursor->position = 0; cursor->position < level->rows.count; cursor->position++)
	{
		reached += level->rows.rows[cursor->position].weight;
		if (reached > rank)
			break;
	}
}

/* Whether a multiset has no rows.  This reads only the root; the cursor must seek afterwards. */
bool
multiset_is_empty(MultisetCursor *cursor)
{
	const CursorLevel *root = enter_root(cursor);
	int64 total = run_total(root->rows);
	ListCell *cell;

	foreach(cell, root->children)
		total += ((const BlockChild *) lfirst(cell))->total;
	return total == 0;
}

/* How many rows come before a cursor, counting each copy. */
int64
multiset_rank(const MultisetCursor *cursor)
{
	const CursorLevel *leaf = list_nth(cursor->path, cursor->depth - 1);

	StreamAssert(cursor->version == cursor->set->version);
	return leaf->rank + run_total(run_slice(cursor->leaf, 0, cursor->position));
}

/* Moves a cursor over the row that follows it; false at the end. */
bool
multiset_next(MultisetCursor *cursor)
{
	StreamAssert(cursor->depth > 0 && cursor->version == cursor->set->version);
	while (cursor->position == cursor->leaf.count)
	{
		if (!step_to_neighbor(cursor, 1))
			return false;
	}
	show_row(cursor, cursor->position++);
	return true;
}

/* Moves a cursor back over the row that precedes it; false at the start. */
bool
multiset_previous(MultisetCursor *cursor)
{
	StreamAssert(cursor->depth > 0 && cursor->version == cursor->set->version);
	while (cursor->position == 0)
	{
		if (!step_to_neighbor(cursor, -1))
			return false;
	}
	show_row(cursor, --cursor->position);
	return true;
}

/* Moves a cursor over the row that follows it, if that has these first keys. */
bool
multiset_next_within(MultisetCursor *cursor, Row key, int nkeys)
{
	if (!multiset_next(cursor))
		return false;
	if (row_order_compare_first(cursor->set->order, nkeys, cursor->row, key) == 0)
		return true;
	cursor->position--;
	return false;
}

/* Moves a cursor back over the row that precedes it, if that has these first keys. */
bool
multiset_previous_within(MultisetCursor *cursor, Row key, int nkeys)
{
	if (!multiset_previous(cursor))
		return false;
	if (row_order_compare_first(cursor->set->order, nkeys, cursor->row, key) == 0)
		return true;
	cursor->position++;
	return false;
}

/* How many copies of a row a multiset has.  The cursor ends up after them. */
int64
multiset_count(MultisetCursor *cursor, Row row)
{
	int nkeys = row_order_length(cursor->set->order);

	seek(cursor, row, nkeys, false);
	return multiset_next_within(cursor, row, nkeys) ? cursor->count : 0;
}

/* Puts a cursor before or after the rows that have these first keys. */
static void
seek(MultisetCursor *cursor, Row key, int nkeys, bool after)
{
	const RowOrder *order = cursor->set->order;
	CursorLevel *level = enter_root(cursor);

	for (int depth = 0; level->children != NIL; depth++)
		level =
			enter_child(cursor, depth, child_for_key(order, level->children, key, nkeys, after));
	cursor->leaf = level->rows;
	cursor->position = run_search(order, level->rows, key, nkeys, after);
}

/* The last child whose range does not start beyond the place before or after a key's rows. */
static int
child_for_key(const RowOrder *order, List *children, Row key, int nkeys, bool after)
{
	int low = 1;
	int high = list_length(children);

	while (low < high)
	{
		int middle = low + (high - low) / 2;
		const BlockChild *child = list_nth(children, middle);
		int result =
			row_order_compare_first(order, Min(nkeys, child->fence_keys), child->fence, key);

		/* A fence with more keys than are sought lies among the rows that have those. */
		if (result < 0 || (result == 0 && (after || child->fence_keys <= nkeys)))
			low = middle + 1;
		else
			high = middle;
	}
	return low - 1;
}

/* The last child whose fence fails a test, or else the first child. */
static int
child_for_test(List *children, MultisetTest test, void *arg)
{
	int low = 1;
	int high = list_length(children);

	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (test(((const BlockChild *) list_nth(children, middle))->fence, arg))
			high = middle;
		else
			low = middle + 1;
	}
	return low - 1;
}

/* The child of the level at this depth whose range has the row of this rank, or else the last. */
static int
child_for_rank(const MultisetCursor *cursor, int depth, int64 rank)
{
	const RowOrder *order = cursor->set->order;
	const CursorLevel *level = list_nth(cursor->path, depth);
	int last = list_length(level->children) - 1;
	int64 reached = level->rank;
	int start = 0;

	if (level->child >= 0)
	{
		const CursorLevel *held = list_nth(cursor->path, depth + 1);

		if (rank >= held->rank && rank < held->rank + held->total)
			return level->child;
	}
	for (int child = 0; child < last; child++)
	{
		int end = run_child_start(order, level->rows, level->children, child + 1);

		reached += ((BlockChild *) list_nth(level->children, child))->total +
				   run_total(run_slice(level->rows, start, end));
		if (reached > rank)
			return child;
		start = end;
	}
	return last;
}

/* Moves to the start of the next leaf, or for -1 to the end of the previous; false if none is. */
static bool
step_to_neighbor(MultisetCursor *cursor, int direction)
{
	for (int depth = cursor->depth - 2; depth >= 0; depth--)
	{
		CursorLevel *level = list_nth(cursor->path, depth);
		int child = level->child + direction;

		if (child < 0 || child >= list_length(level->children))
			continue;
		level = enter_child(cursor, depth, child);
		while (level->children != NIL)
			level =
				enter_child(cursor, ++depth, direction > 0 ? 0 : list_length(level->children) - 1);
		cursor->leaf = level->rows;
		cursor->position = direction > 0 ? 0 : level->rows.count;
		return true;
	}
	return false;
}

/* A cursor's first level, which is read unless the cursor has it as it is. */
static CursorLevel *
enter_root(MultisetCursor *cursor)
{
	CursorLevel *level;
	MemoryContext previous;
	TreeBlock root;

	if (cursor->depth > 0 && cursor->version == cursor->set->version)
		return linitial(cursor->path);

	level = clear_level(cursor, 0);
	previous = MemoryContextSwitchTo(level->memory);
	root = multiset_read_root(cursor->set).block;
	MemoryContextSwitchTo(previous);
	level->rows = root.rows;
	level->children = root.children;
	level->rank = 0;
	cursor->version = cursor->set->version;
	return level;
}

/* The level for a child of the level at this depth, which is read unless the cursor has it. */
static CursorLevel *
enter_child(MultisetCursor *cursor, int depth, int child)
{
	const RowOrder *order = cursor->set->order;
	CursorLevel *parent = list_nth(cursor->path, depth);
	CursorLevel *level;
	MemoryContext previous;
	TreeBlock block;
	int start;
	int end;

	if (parent->child == child)
		return list_nth(cursor->path, depth + 1);

	CHECK_FOR_INTERRUPTS();
	level = clear_level(cursor, depth + 1);
	parent->child = child;
	previous = MemoryContextSwitchTo(level->memory);
	start = run_child_start(order, parent->rows, parent->children, child);
	end = run_child_start(order, parent->rows, parent->children, child + 1);
	block =
		block_table_read(cursor->set, ((BlockChild *) list_nth(parent->children, child))->id).block;
	level->rows = run_merge(order, block.rows, run_slice(parent->rows, start, end));
	level->children = block.children;
	MemoryContextSwitchTo(previous);

	if (level->children == NIL)
		run_check_positive(level->rows);
	level->rank = parent->rank + run_total(run_slice(parent->rows, 0, start));
	for (int i = 0; i < child; i++)
		level->rank += ((BlockChild *) list_nth(parent->children, i))->total;
	level->total = ((BlockChild *) list_nth(parent->children, child))->total +
				   run_total(run_slice(parent->rows, start, end));
	return level;
}

/* Makes an empty level at this depth the last of a cursor's path. */
static CursorLevel *
clear_level(MultisetCursor *cursor, int depth)
{
	CursorLevel *level;

	if (depth >= MAX_DEPTH)
		report_broken("the blocks of the stream's state do not form a tree");
	if (depth == list_length(cursor->path))
	{
		MemoryContext previous = MemoryContextSwitchTo(cursor->memory);

		level = palloc0(sizeof(CursorLevel));
		level->memory = scratch_create();
		cursor->path = lappend(cursor->path, level);
		MemoryContextSwitchTo(previous);
	}
	level = list_nth(cursor->path, depth);
	MemoryContextReset(level->memory);
	level->child = -1;
	cursor->depth = depth + 1;
	return level;
}

/* Shows the caller a row of the cursor's leaf. */
static void
show_row(MultisetCursor *cursor, int position)
{
	cursor->row = cursor->leaf.rows[position].row;
	cursor->count = cursor->leaf.rows[position].weight;
}
