/*
 * update.c
 *	  Applies sorted changes to a multiset's tree.
 *
 * Changes enter the root.  A block that has children keeps them until it is full, and then passes
 * on those of the children that have the most.  So however scattered the changes are, a block is
 * rewritten only for many of them.  Blocks split when they overflow and go when they are empty;
 * like the pages of a btree, they never merge.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "multiset/block.h"
#include "multiset/multiset.h"
#include "multiset/tree.h"
#include "row/delta.h"
#include "row/row_order.h"
#include "row/row_sorter.h"

/*
 * Sizes are estimates in bytes, in which a value that is passed by value counts as VALUE_SIZE.
 * One that is passed by reference adds its bytes, unless it repeats that of the row before.
 * A block may reach BLOCK_SIZE, or more where that is too little for MIN_BLOCK_ROWS.
 */
#define VALUE_SIZE 4
#define BLOCK_SIZE 3072
#define MIN_BLOCK_ROWS 16

/* A seek for one row decodes a whole leaf, so leaves are smaller, unless their rows are wide. */
#define LEAF_SIZE 1280
#define WIDE_LEAF_SIZE 3840

/* Every batch rewrites the root, so it holds back only this part of a block's worth of changes. */
#define ROOT_SHARE 4

/* A block has at most MAX_CHILDREN.  Wide fences make it fewer, but not less than MIN_CHILDREN. */
#define MAX_CHILDREN 32
#define MIN_CHILDREN 4

typedef struct TreeUpdate
{
	Multiset *set;
	const BlockLayout *layout;
	MultisetExpiry *expiry; /* or NULL */
	int expiry_time;		/* the number of its column among the layout's times */
	int64 next_id;
	Size row_size; /* without the values that are passed by reference */
	bool has_references;
	Size block_size;
	Size leaf_size;
} TreeUpdate;

/* The changes that a block has for one child. */
typedef struct Share
{
	Run rows;
	Size size;
	bool is_passed_on;
} Share;

static void absorb_only_child(TreeUpdate *update, TreeBlock *root);
static List *update_subtree(TreeUpdate *update, const BlockChild *self, Run changes);
static void update_block(TreeUpdate *update, TreeBlock *block, Run changes, Size room);
static Run drop_expired(const TreeUpdate *update, Run run);
static void pass_on_changes(TreeUpdate *update, TreeBlock *block, Size room);
static bool must_visit(const TreeUpdate *update, const BlockChild *child, Run share);
static void choose_largest_shares(Share *shares, int count, Size room);
static List *cut_block(const TreeUpdate *update, const TreeBlock *block);
static List *write_pieces(TreeUpdate *update, StoredBlock *stored, List *cuts,
						  const BlockChild *self, MemoryContext memory);
static void set_fence(const TreeUpdate *update, BlockChild *child, Row row, int nkeys);
static void summarize(const TreeUpdate *update, const TreeBlock *block, BlockChild *child);
static Size item_size(const TreeUpdate *update, const TreeBlock *block, int item);
static Size run_size(const TreeUpdate *update, Run run);
static inline Size row_size(const TreeUpdate *update, Row row, const Row *previous);

/* Adds a run of changes to a multiset, and removes its expired rows unless "expiry" is NULL. */
void
tree_update(Multiset *set, Run changes, MultisetExpiry *expiry)
{
	MemoryContext scratch = scratch_create();
	MemoryContext previous = MemoryContextSwitchTo(scratch);
	StoredBlock root = multiset_read_root(set);
	TreeUpdate update = {.set = set,
						 .layout = &set->layout,
						 .expiry = expiry,
						 .next_id = root.block.next_id,
						 .row_size = (Size) Max(set->layout.ncolumns, 1) * VALUE_SIZE};
	List *cuts;

	update.block_size = Max(BLOCK_SIZE, MIN_BLOCK_ROWS * update.row_size);
	update.leaf_size = Max(LEAF_SIZE, MIN_BLOCK_ROWS * update.row_size);
	for (int i = 0; i < set->layout.ncolumns; i++)
		update.has_references |= set->layout.columns[i].storage != STORED_BY_VALUE;
	if (expiry != NULL)
		update.expiry_time = tree_time_number(&set->layout, expiry->column);

	absorb_only_child(&update, &root.block);
	update_block(&update, &root.block, changes, update.block_size / ROOT_SHARE);

	/* The root keeps its ID, so it grows by moving its contents down. */
	while (list_length(cuts = cut_block(&update, &root.block)) > 1)
	{
		StoredBlock moved = {.block = root.block, .id = update.next_id++};
		BlockChild self = {.fence = row_create(set->layout.ncolumns)};

		root.block = (TreeBlock){.children = write_pieces(&update, &moved, cuts, &self, scratch)};
	}

	root.block.next_id = update.next_id;
	if (cuts == NIL)
		block_table_delete(set, &root);
	else
		block_table_write(set, &root);
	block_table_close(set);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
}

/* The least value of one of the layout's times in a block and below it, or NO_TIME. */
int64
tree_earliest(const BlockLayout *layout, const TreeBlock *block, int time)
{
	int position = layout->times[time];
	int64 earliest = NO_TIME;
	ListCell *cell;

	for (int i = 0; i < block->rows.count; i++)
	{
		Row row = block->rows.rows[i].row;
		int64 value;

		if (row.nulls[position])
			continue;
		value = block_value_integer(&layout->columns[position], row.values[position]);
		earliest = Min(earliest, value);
	}
	foreach(cell, block->children)
		earliest = Min(earliest, ((BlockChild *) lfirst(cell))->earliest[time]);
	return earliest;
}

/* The number of a column among the layout's times. */
int
tree_time_number(const BlockLayout *layout, int column)
{
	for (int time = 0; time < layout->ntimes; time++)
	{
		if (layout->times[time] == column - 1)
			return time;
	}
	elog(ERROR, "column %d of a multiset is not a time", column);
	pg_unreachable();
}

/* Lowers a tree whose root has been left with one child. */
static void
absorb_only_child(TreeUpdate *update, TreeBlock *root)
{
	while (list_length(root->children) == 1)
	{
		StoredBlock child =
			block_table_read(update->set, ((BlockChild *) linitial(root->children))->id);

		CHECK_FOR_INTERRUPTS();
		root->rows = run_merge(update->set->order, root->rows, child.block.rows);
		root->children = child.block.children;
		block_table_delete(update->set, &child);
	}
}

/* Applies changes to a child's subtree, and returns the children that take its place. */
static List *
update_subtree(TreeUpdate *update, const BlockChild *self, Run changes)
{
	MemoryContext scratch = scratch_create();
	MemoryContext previous = MemoryContextSwitchTo(scratch);
	StoredBlock stored = block_table_read(update->set, self->id);
	List *cuts;
	List *pieces;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	update_block(update, &stored.block, changes, update->block_size);
	cuts = cut_block(update, &stored.block);
	if (cuts == NIL)
		block_table_delete(update->set, &stored);
	pieces = write_pieces(update, &stored, cuts, self, previous);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
	return pieces;
}

/*
 * Applies changes to a block in memory.  If it has children, it keeps no more than fit in "room".
 */
static void
update_block(TreeUpdate *update, TreeBlock *block, Run changes, Size room)
{
	block->rows = run_merge(update->set->order, block->rows, changes);
	if (update->expiry != NULL)
		block->rows = drop_expired(update, block->rows);
	if (block->children != NIL)
		pass_on_changes(update, block, room);
	if (block->children == NIL)
		run_check_positive(block->rows);
}

/* A run without its expired rows.  Their retractions go too, since every level does the same. */
static Run
drop_expired(const TreeUpdate *update, Run run)
{
	MultisetExpiry *expiry = update->expiry;
	Run kept = {.rows = palloc(run.count * sizeof(WeightedRow))};

	for (int i = 0; i < run.count; i++)
	{
		Row row = run.rows[i].row;

		if (row.nulls[expiry->column - 1] ||
			!expiry->has_expired(expiry, row.values[expiry->column - 1]) ||
			(expiry->keeps != NULL && expiry->keeps(expiry, row)))
			kept.rows[kept.count++] = run.rows[i];
	}
	return kept;
}

/* Moves some of a block's changes to its children, so that the others fit in "room". */
static void
pass_on_changes(TreeUpdate *update, TreeBlock *block, Size room)
{
	int count = list_length(block->children);
	Share *shares = palloc(count * sizeof(Share));
	List *children = NIL;
	Run kept = {0};
	int nkept = 0;
	int start = 0;

	for (int i = 0; i < count; i++)
	{
		int end = run_child_start(update->set->order, block->rows, block->children, i + 1);
		Run rows = run_slice(block->rows, start, end);

		shares[i] = (Share){.rows = rows,
							.size = run_size(update, rows),
							.is_passed_on = must_visit(update, list_nth(block->children, i), rows)};
		start = Max(start, end);
	}
	choose_largest_shares(shares, count, room);

	for (int i = 0; i < count; i++)
		nkept += shares[i].is_passed_on ? 0 : shares[i].rows.count;
	kept.rows = palloc(nkept * sizeof(WeightedRow));
	for (int i = 0; i < count; i++)
	{
		BlockChild *child = list_nth(block->children, i);

		if (shares[i].is_passed_on)
			children = list_concat(children, update_subtree(update, child, shares[i].rows));
		else
		{
			children = lappend(children, child);
			for (int j = 0; j < shares[i].rows.count; j++)
				kept.rows[kept.count++] = shares[i].rows.rows[j];
		}
	}
	block->rows = kept;
	block->children = children;
}

/*
 * Whether a child gets its share even if there is room to keep it.  Once half of a subtree is
 * retracted it does, so a cursor skips few rows, and an empty multiset has no blocks.
 */
static bool
must_visit(const TreeUpdate *update, const BlockChild *child, Run share)
{
	int64 retracted = 0;

	if (update->expiry != NULL && child->earliest[update->expiry_time] != NO_TIME &&
		update->expiry->has_expired(update->expiry, (Datum) child->earliest[update->expiry_time]))
		return true;
	for (int i = 0; i < share.count; i++)
		retracted -= Min(share.rows[i].weight, 0);
	return retracted >= child->total - retracted;
}

/*
 * If the shares that stay do not fit in "room", passes on the largest until they take half of it.
 */
static void
choose_largest_shares(Share *shares, int count, Size room)
{
	Size kept = 0;

	for (int i = 0; i < count; i++)
		kept += shares[i].is_passed_on ? 0 : shares[i].size;
	if (kept <= room)
		return;
	while (kept > room / 2)
	{
		int largest = -1;

		for (int i = 0; i < count; i++)
		{
			if (!shares[i].is_passed_on && (largest < 0 || shares[i].size > shares[largest].size))
				largest = i;
		}
		shares[largest].is_passed_on = true;
		kept -= shares[largest].size;
	}
}

/*
 * Decides how a block is split, and returns where each piece ends: at a row of a leaf, or at a
 * child.  The pieces are equally large, with room to grow.  An empty block has none.
 */
static List *
cut_block(const TreeUpdate *update, const TreeBlock *block)
{
	int count = block->children != NIL ? list_length(block->children) : block->rows.count;
	int fewest = block->children != NIL ? MIN_CHILDREN : 1;
	Size limit = block->children != NIL ? update->block_size : update->leaf_size;
	Size total = 0;
	Size reached = 0;
	Size npieces;
	Size wanted;
	int start = 0;
	List *cuts = NIL;

	if (count == 0)
		return NIL;
	for (int i = 0; i < count; i++)
		total += item_size(update, block, i);
	if (block->children == NIL)
		limit = Max(limit, Min(total / count * MIN_BLOCK_ROWS, WIDE_LEAF_SIZE));
	if (total <= limit)
		return list_make1_int(count);

	npieces = total / (limit * 3 / 4) + 1;
	wanted = (total + npieces - 1) / npieces;
	for (int end = 1; end <= count - fewest; end++)
	{
		reached += item_size(update, block, end - 1);
		if (reached >= wanted && end - start >= fewest)
		{
			cuts = lappend_int(cuts, end);
			start = end;
			reached = 0;
		}
	}
	return lappend_int(cuts, count);
}

/*
 * Writes the pieces of a block, and returns them as children, in "memory".  The first takes over
 * the block's tuple, and the fence that "self" has.
 */
static List *
write_pieces(TreeUpdate *update, StoredBlock *stored, List *cuts, const BlockChild *self,
			 MemoryContext memory)
{
	const RowOrder *order = update->set->order;
	TreeBlock whole = stored->block;
	List *pieces = NIL;
	int start = 0;
	ListCell *cell;

	foreach(cell, cuts)
	{
		int end = lfirst_int(cell);
		StoredBlock piece = {.id = stored->id, .tid = stored->tid};
		BlockChild bound = *self;
		MemoryContext previous;
		BlockChild *child;

		if (start > 0)
			piece = (StoredBlock){.id = update->next_id++};
		if (whole.children == NIL)
		{
			piece.block.rows = run_slice(whole.rows, start, end);
			if (start > 0)
			{
				bound.fence = whole.rows.rows[start].row;
				bound.fence_keys =
					row_order_common_keys(order, whole.rows.rows[start - 1].row, bound.fence) + 1;
			}
		}
		else
		{
			piece.block.rows =
				run_slice(whole.rows, run_child_start(order, whole.rows, whole.children, start),
						  run_child_start(order, whole.rows, whole.children, end));
			for (int i = start; i < end; i++)
				piece.block.children = lappend(piece.block.children, list_nth(whole.children, i));
			if (start > 0)
				bound = *(BlockChild *) linitial(piece.block.children);
		}
		block_table_write(update->set, &piece);

		previous = MemoryContextSwitchTo(memory);
		child = palloc(sizeof(BlockChild));
		child->id = piece.id;
		set_fence(update, child, bound.fence, Min(bound.fence_keys, row_order_length(order)));
		summarize(update, &piece.block, child);
		pieces = lappend(pieces, child);
		MemoryContextSwitchTo(previous);
		start = end;
	}
	return pieces;
}

/* Gives a child a copy of those columns of a row that the order's first keys read. */
static void
set_fence(const TreeUpdate *update, BlockChild *child, Row row, int nkeys)
{
	child->fence = row_create(update->layout->ncolumns);
	child->fence_keys = nkeys;
	for (int i = 0; i < update->layout->ncolumns; i++)
	{
		const PackedColumn *column = &update->layout->columns[i];

		child->fence.nulls[i] =
			row.nulls[i] || !row_order_reads_column(update->set->order, nkeys, i + 1);
		if (!child->fence.nulls[i])
			child->fence.values[i] =
				value_copy(row.values[i], column->storage == STORED_BY_VALUE, column->length);
	}
}

/* Sets a child's total and earliest times to those of a block. */
static void
summarize(const TreeUpdate *update, const TreeBlock *block, BlockChild *child)
{
	ListCell *cell;

	child->total = run_total(block->rows);
	foreach(cell, block->children)
		child->total += ((BlockChild *) lfirst(cell))->total;
	child->earliest = palloc(update->layout->ntimes * sizeof(int64));
	for (int time = 0; time < update->layout->ntimes; time++)
		child->earliest[time] = tree_earliest(update->layout, block, time);
}

/* The size of a leaf's row, or of another block's child. */
static Size
item_size(const TreeUpdate *update, const TreeBlock *block, int item)
{
	const WeightedRow *rows = block->rows.rows;
	Size fence_size;

	if (block->children == NIL)
		return row_size(update, rows[item].row, item > 0 ? &rows[item - 1].row : NULL);
	fence_size = row_size(update, ((BlockChild *) list_nth(block->children, item))->fence, NULL);
	return Max(update->block_size / MAX_CHILDREN, fence_size);
}

/* The size of a run's rows. */
static Size
run_size(const TreeUpdate *update, Run run)
{
	Size size = 0;

	for (int i = 0; i < run.count; i++)
		size += row_size(update, run.rows[i].row, i > 0 ? &run.rows[i - 1].row : NULL);
	return size;
}

/* The size of a row that is stored after another, or first if that is NULL. */
static inline Size
row_size(const TreeUpdate *update, Row row, const Row *previous)
{
	Size size = update->row_size;

	if (!update->has_references)
		return size;
	for (int i = 0; i < update->layout->ncolumns; i++)
	{
		const PackedColumn *column = &update->layout->columns[i];

		if (column->storage == STORED_BY_VALUE || row.nulls[i])
			continue;
		if (previous == NULL || previous->nulls[i] ||
			!block_value_repeats(column, row.values[i], previous->values[i]))
			size += block_value_size(column, row.values[i]);
	}
	return size;
}
