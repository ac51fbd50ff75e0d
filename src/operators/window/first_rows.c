/*
 * first_rows.c
 *	  Maintains a window of which only the rows up to some rank are wanted.
 *
 * The changes to a partition are merged with its stored rows, and ranked twice: as they were, and
 * as they are.  The merge ends when both rankings are past the limit.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"

#include "operators/window/window.h"
#include "row/delta.h"
#include "util/broken.h"

/* How far one ranking of a partition has got. */
typedef struct Ranking
{
	int64 rows;
	int64 rows_before_peers; /* of the present row */
	int64 groups_before_peers;
} Ranking;

typedef struct Merge
{
	const BoundedWindowStage *stage;
	const RowOrder *order;
	Multiset *set;
	bool is_filling;
	Delta *output;
	Row result;

	/* the present partition */
	MemoryContext partition_memory;
	Row partition; /* its values are NULL before the first */
	MultisetCursor *stored;
	bool has_stored; /* the cursor's row is yet to be ranked */
	MemoryContext peer_memory;
	Row peer; /* of the last row that was ranked; its values are NULL if there is none */
	Ranking before;
	Ranking after;
	bool is_done; /* both are past the limit */
} Merge;

static void take_change(Merge *merge, WeightedRow change);
static void store_run(Merge *merge, Run run);
static void enter_partition(Merge *merge, Row row);
static void leave_partition(Merge *merge);
static void rank_stored(Merge *merge, int64 weight);
static void next_stored(Merge *merge);
static void rank_row(Merge *merge, Row row, int64 old_copies, int64 new_copies);
static int64 number_copies(Merge *merge, Row row, int64 old_copies, int64 new_copies);
static int64 rank_copies(Merge *merge, Row row, int64 old_copies, int64 new_copies);
static void start_peers(Ranking *ranking);
static bool is_past_limit(const Merge *merge, const Ranking *ranking);
static void output_row(Merge *merge, Row row, int64 rank, int64 dense_rank, int64 weight);
static Row keep_row(const Merge *merge, MemoryContext memory, Row row);

/* Outputs what changes do to a window's first rows.  Its multiset is left to be flushed. */
void
window_first_rows(const BoundedWindowStage *stage, Multiset *rows, bool is_filling,
				  RowSorter *changes, Delta *output)
{
	Merge merge = {.stage = stage,
				   .order = multiset_order(rows),
				   .set = rows,
				   .is_filling = is_filling,
				   .output = output,
				   .result = row_create(output->desc->natts),
				   .partition_memory = scratch_create(),
				   .stored = multiset_cursor(rows),
				   .peer_memory = scratch_create()};
	MemoryContext scratch = scratch_create();
	MemoryContext previous = MemoryContextSwitchTo(scratch);
	Run run;

	while (row_sorter_read(changes, &run))
	{
		for (int i = 0; i < run.count; i++)
		{
			take_change(&merge, run.rows[i]);
			MemoryContextReset(scratch);
		}
		if (!stage->keeps_output_only)
			store_run(&merge, run);
	}
	leave_partition(&merge);
	MemoryContextSwitchTo(previous);
}

/* Ranks a change, and the stored rows before it. */
static void
take_change(Merge *merge, WeightedRow change)
{
	int result = 1;

	if (merge->partition.values == NULL ||
		row_order_compare_first(merge->order, window_partition_keys(merge->stage), merge->partition,
								change.row) != 0)
	{
		leave_partition(merge);
		enter_partition(merge, change.row);
	}
	while (!merge->is_done && merge->has_stored &&
		   (result = row_order_compare(merge->order, merge->stored->row, change.row)) < 0)
		rank_stored(merge, 0);

	if (merge->is_done)
		return;
	if (result == 0)
		rank_stored(merge, change.weight);
	else
		rank_row(merge, change.row, 0, change.weight);
}

/* Stores changes that have been ranked.  The merge goes on with the stored rows after them. */
static void
store_run(Merge *merge, Run run)
{
	multiset_apply_run(merge->set, run);
	if (merge->is_done || !merge->has_stored)
		return;
	multiset_seek_after(merge->stored, run.rows[run.count - 1].row, row_order_length(merge->order));
	next_stored(merge);
}

/* Begins the partition of a changed row. */
static void
enter_partition(Merge *merge, Row row)
{
	merge->partition = keep_row(merge, merge->partition_memory, row);
	merge->peer = (Row){0};
	merge->before = merge->after = (Ranking){0};
	merge->is_done = false;
	if (merge->is_filling)
		return;
	multiset_seek_before(merge->stored, row, window_partition_keys(merge->stage));
	next_stored(merge);
}

/* Ranks the stored rows after a partition's last change, unless they keep their ranks. */
static void
leave_partition(Merge *merge)
{
	while (!merge->is_done && merge->has_stored &&
		   memcmp(&merge->before, &merge->after, sizeof(Ranking)) != 0)
		rank_stored(merge, 0);
}

/* Ranks the next stored row, of which this many copies are added. */
static void
rank_stored(Merge *merge, int64 weight)
{
	CHECK_FOR_INTERRUPTS();
	rank_row(merge, merge->stored->row, merge->stored->count, merge->stored->count + weight);
	if (!merge->is_done)
		next_stored(merge);
}

/* Moves to the partition's next stored row. */
static void
next_stored(Merge *merge)
{
	merge->has_stored =
		multiset_next_within(merge->stored, merge->partition, window_partition_keys(merge->stage));
}

/* Adds a row to both rankings, and outputs the difference. */
static void
rank_row(Merge *merge, Row row, int64 old_copies, int64 new_copies)
{
	int64 shown;

	if (new_copies < 0)
		report_broken("a row to be retracted is missing from the stream's state");
	if (merge->stage->ties == TIES_BROKEN)
		shown = number_copies(merge, row, old_copies, new_copies);
	else
		shown = rank_copies(merge, row, old_copies, new_copies);
	if (merge->stage->keeps_output_only && shown != old_copies)
		multiset_add(merge->set, row, shown - old_copies);
}

/* Gives each copy of a row its own number.  Returns how many are now within the limit. */
static int64
number_copies(Merge *merge, Row row, int64 old_copies, int64 new_copies)
{
	int64 limit = merge->stage->limit;
	Span was = {.start = merge->before.rows, .end = Min(merge->before.rows + old_copies, limit)};
	Span is = {.start = merge->after.rows, .end = Min(merge->after.rows + new_copies, limit)};

	for (int64 place = was.start; place < was.end; place++)
	{
		if (place < is.start || place >= is.end)
			output_row(merge, row, place + 1, 0, -1);
	}
	for (int64 place = is.start; place < is.end; place++)
	{
		if (place < was.start || place >= was.end)
			output_row(merge, row, place + 1, 0, 1);
	}
	merge->before.rows = was.end;
	merge->after.rows = is.end;
	merge->is_done = was.end == limit && is.end == limit;
	return is.end - is.start;
}

/* Gives the copies of a row the rank of their peers.  Returns how many are now within the limit. */
static int64
rank_copies(Merge *merge, Row row, int64 old_copies, int64 new_copies)
{
	Ranking *before = &merge->before;
	Ranking *after = &merge->after;
	int64 retracted;
	int64 shown;
	int64 unchanged = 0;

	if (merge->peer.values == NULL ||
		row_order_compare_first(merge->order, window_peer_keys(merge->stage), merge->peer, row) !=
			0)
	{
		merge->peer = keep_row(merge, merge->peer_memory, row);
		start_peers(before);
		start_peers(after);
		merge->is_done = is_past_limit(merge, before) && is_past_limit(merge, after);
	}
	retracted = is_past_limit(merge, before) ? 0 : old_copies;
	shown = is_past_limit(merge, after) ? 0 : new_copies;
	if (before->rows_before_peers == after->rows_before_peers &&
		before->groups_before_peers == after->groups_before_peers)
		unchanged = Min(retracted, shown);

	output_row(merge, row, before->rows_before_peers + 1, before->groups_before_peers + 1,
			   unchanged - retracted);
	output_row(merge, row, after->rows_before_peers + 1, after->groups_before_peers + 1,
			   shown - unchanged);
	before->rows += old_copies;
	after->rows += new_copies;
	return shown;
}

/* Has a ranking go on to another group of peers. */
static void
start_peers(Ranking *ranking)
{
	if (ranking->rows > ranking->rows_before_peers)
		ranking->groups_before_peers++;
	ranking->rows_before_peers = ranking->rows;
}

/* Whether the peers that a ranking has got to are beyond the limit. */
static bool
is_past_limit(const Merge *merge, const Ranking *ranking)
{
	return (merge->stage->ties == TIES_COUNT_EACH
				? ranking->rows_before_peers
				: ranking->groups_before_peers) >= merge->stage->limit;
}

/* Outputs a row with its ranks, unless the weight is 0.  "rank" also serves row_number(). */
static void
output_row(Merge *merge, Row row, int64 rank, int64 dense_rank, int64 weight)
{
	int column = merge->stage->table->desc->natts;
	ListCell *cell;

	if (weight == 0)
		return;
	memcpy(merge->result.values, row.values, column * sizeof(Datum));
	memcpy(merge->result.nulls, row.nulls, column * sizeof(bool));
	foreach(cell, merge->stage->calls)
	{
		bool is_dense = lfirst_node(WindowFunc, cell)->winfnoid == F_DENSE_RANK_;

		row_set(merge->result, ++column, Int64GetDatum(is_dense ? dense_rank : rank));
	}
	delta_add(merge->output, merge->result, weight);
}

/* A copy of a row in a memory context, in place of whatever that held. */
static Row
keep_row(const Merge *merge, MemoryContext memory, Row row)
{
	TupleDesc desc = merge->stage->table->desc;
	MemoryContext previous = MemoryContextSwitchTo(memory);

	MemoryContextReset(memory);
	row = row_copy(desc, desc->natts, row);
	MemoryContextSwitchTo(previous);
	return row;
}
