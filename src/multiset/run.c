/*
 * run.c
 *	  Searches and merges the sorted rows of blocks.
 */
#include "postgres.h"

#include "multiset/block.h"
#include "multiset/tree.h"
#include "row/row_order.h"
#include "row/row_sorter.h"
#include "util/broken.h"

static int gallop(const RowOrder *order, Run run, int start, Row row);

/* The sum of two runs.  It shares their rows, and may be one of them. */
Run
run_merge(const RowOrder *order, Run a, Run b)
{
	Run longer = a.count >= b.count ? a : b;
	Run shorter = a.count >= b.count ? b : a;
	Run sum = {0};
	int taken = 0;

	if (shorter.count == 0)
		return longer;
	sum.rows = palloc((a.count + b.count) * sizeof(WeightedRow));
	for (int i = 0; i < shorter.count; i++)
	{
		WeightedRow next = shorter.rows[i];
		int end = gallop(order, longer, taken, next.row);

		while (taken < end)
			sum.rows[sum.count++] = longer.rows[taken++];
		if (taken < longer.count && row_order_compare(order, longer.rows[taken].row, next.row) == 0)
			next.weight += longer.rows[taken++].weight;
		if (next.weight != 0)
			sum.rows[sum.count++] = next;
	}
	while (taken < longer.count)
		sum.rows[sum.count++] = longer.rows[taken++];
	return sum;
}

/* The number of rows before a key, with those that tie with it in the first keys if "after". */
int
run_search(const RowOrder *order, Run run, Row key, int nkeys, bool after)
{
	int low = 0;
	int high = run.count;

	while (low < high)
	{
		int middle = low + (high - low) / 2;
		int result = row_order_compare_first(order, nkeys, run.rows[middle].row, key);

		if (result < 0 || (result == 0 && after))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* The number of rows that belong to the children before this one, which may be past the last. */
int
run_child_start(const RowOrder *order, Run run, List *children, int child)
{
	const BlockChild *bound;

	if (child == 0)
		return 0;
	if (child == list_length(children))
		return run.count;
	bound = list_nth(children, child);
	return run_search(order, run, bound->fence, bound->fence_keys, false);
}

/* The rows of a run from one position up to another. */
Run
run_slice(Run run, int start, int end)
{
	return (Run){.rows = start < end ? run.rows + start : NULL, .count = Max(end - start, 0)};
}

/* The sum of a run's weights. */
int64
run_total(Run run)
{
	int64 total = 0;

	for (int i = 0; i < run.count; i++)
		total += run.rows[i].weight;
	return total;
}

/* Reports the stream as broken if the rows of a leaf include a retraction, which found no row. */
void
run_check_positive(Run run)
{
	for (int i = 0; i < run.count; i++)
	{
		if (run.rows[i].weight < 0)
			report_broken("a row to be retracted is missing from the stream's state");
	}
}

/* The first position from "start" on whose row is not before this one.  It is quick if near. */
static int
gallop(const RowOrder *order, Run run, int start, Row row)
{
	int step = 1;

	while (start + step <= run.count &&
		   row_order_compare(order, run.rows[start + step - 1].row, row) < 0)
	{
		start += step;
		step *= 2;
	}
	return start + run_search(order, run_slice(run, start, Min(start + step - 1, run.count)), row,
							  row_order_length(order), false);
}
