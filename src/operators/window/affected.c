/*
 * affected.c
 *	  Finds the rows of a window whose results some changes can alter.
 *
 * The changes come in the window's order, and between each two lies a gap of unchanged rows.  The
 * change before a gap affects its first rows, and the change after it its last.  Changes further
 * away reach no further into it, so no row is looked at again for each change.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "operators/window/window.h"
#include "row/delta.h"
#include "util/broken.h"

/* How far one call's frame lets a change reach in one direction. */
typedef struct Reach
{
	BoundUnit unit;
	int64 distance; /* in rows or groups */
	RangeTest *range;
} Reach;

typedef struct Sweep
{
	Window *window;
	List *forward; /* Reaches */
	List *backward;
	bool counts_rows; /* some call is row_number() or rank() */
	int64 leading_rows;
	Divergence *divergence; /* NULL if no call is running */

	/* The partition of the last change.  Positions are those of the stored rows. */
	Row last; /* its values are NULL before the first change */
	Span partition;
	int64 growth;		/* the sum of the weights so far in it */
	bool start_changed; /* among its leading rows */

	Span span;		  /* of affected rows, which ends with the last change */
	int64 span_shift; /* the sum of the weights before that */
	int64 shift;	  /* the sum of all weights so far */
	Delta *affected;
} Sweep;

static void note_call(Sweep *sweep, const WindowCall *call);
static List *add_reach(const Sweep *sweep, List *reaches, const FrameBound *bound, bool is_end);
static void take_change(Sweep *sweep, WeightedRow change);
static Span find_copies(const Sweep *sweep, Row row, int64 position);
static void enter_partition(Sweep *sweep, Row row);
static void extend_span(Sweep *sweep, int64 limit);
static int64 reach_forward(const Sweep *sweep, const Reach *reach, Span gap);
static int64 reach_backward(const Sweep *sweep, const Reach *reach, Row change, Span gap);
static bool is_peer(const Sweep *sweep, Row row, int64 position);
static void list_span(Sweep *sweep);

/*
 * Passes changes on to a window's rows and checkpoints, which are left to be flushed.  Returns the
 * affected rows, in order, as a delta with the columns of AffectedColumn.
 */
Delta *
window_take_changes(Window *window, RowSorter *changes)
{
	TupleDesc desc = window->stage->table->desc;
	Sweep sweep = {
		.window = window,
		.affected = delta_create(desc_with_bigints(CreateTemplateTupleDesc(0), AFFECTED_NEW_END))};
	MemoryContext last_memory = scratch_create();
	MemoryContext scratch = scratch_create();
	MemoryContext previous;
	Run run;
	ListCell *cell;

	foreach(cell, window->stage->calls)
		note_call(&sweep, lfirst(cell));
	if (window->checkpoints != NULL)
		sweep.divergence = divergence_create(window);

	previous = MemoryContextSwitchTo(scratch);
	while (row_sorter_read(changes, &run))
	{
		for (int i = 0; i < run.count; i++)
		{
			CHECK_FOR_INTERRUPTS();
			take_change(&sweep, run.rows[i]);
			if (!window->is_filling)
				multiset_add(window->rows, run.rows[i].row, run.rows[i].weight);
			MemoryContextReset(scratch);
		}
		if (window->is_filling)
			multiset_apply_run(window->rows, run);

		MemoryContextReset(last_memory);
		MemoryContextSwitchTo(last_memory);
		sweep.last = row_copy(desc, desc->natts, sweep.last);
		MemoryContextSwitchTo(scratch);
	}
	extend_span(&sweep, sweep.partition.end);
	list_span(&sweep);
	MemoryContextSwitchTo(previous);
	return sweep.affected;
}

/* Notes which rows a change affects by way of one call. */
static void
note_call(Sweep *sweep, const WindowCall *call)
{
	sweep->forward = add_reach(sweep, sweep->forward, &call->start, false);
	sweep->backward = add_reach(sweep, sweep->backward, &call->end, true);
	sweep->counts_rows |= call->kind == CALL_ROW_NUMBER || call->kind == CALL_RANK;
	sweep->leading_rows = Max(sweep->leading_rows, call->leading_rows);
}

/* Appends the Reach of a frame's start or end to a list, if the frame extends to that side. */
static List *
add_reach(const Sweep *sweep, List *reaches, const FrameBound *bound, bool is_end)
{
	int64 distance = is_end ? bound->offset : -bound->offset;
	Reach *reach;

	/* A range on the other side may be zero, and then has the row's peers. */
	if (bound->unit == BOUND_PARTITION || (distance < 0 && bound->unit != BOUND_RANGE))
		return reaches;
	reach = palloc(sizeof(Reach));
	*reach = (Reach){.unit = bound->unit,
					 .distance = distance,
					 .range = range_test_create(sweep->window, bound, is_end)};
	return lappend(reaches, reach);
}

/* Deals with the gap before a change, and makes the span end with that change. */
static void
take_change(Sweep *sweep, WeightedRow change)
{
	const Window *window = sweep->window;
	bool continues =
		sweep->last.values != NULL &&
		row_order_compare_first(sequence_order(window->sequence),
								window_partition_keys(window->stage), sweep->last, change.row) == 0;
	Span stored;
	int64 start;
	ListCell *cell;

	if (continues)
	{
		stored = find_copies(sweep, change.row, sweep->span.end);
		extend_span(sweep, stored.start);
	}
	else
	{
		extend_span(sweep, sweep->partition.end);
		enter_partition(sweep, change.row);
		stored = window->is_filling ? (Span){0} : sequence_find(window->sequence, change.row);
	}
	if (stored.end - stored.start + change.weight < 0)
		report_broken("a row to be retracted is missing from the stream's state");

	start = stored.start;
	foreach(cell, sweep->backward)
	{
		Span gap = {.start = Max(sweep->span.end, sweep->partition.start), .end = stored.start};
		int64 reached = reach_backward(sweep, lfirst(cell), change.row, gap);

		start = Min(start, reached);
	}
	if (start > sweep->span.end)
	{
		list_span(sweep);
		sweep->span.start = start;
		sweep->span_shift = sweep->shift;
	}

	sweep->span.end = stored.end;
	sweep->last = change.row;
	sweep->shift += change.weight;
	sweep->growth += change.weight;
	sweep->start_changed |= stored.start - sweep->partition.start < sweep->leading_rows;
	if (sweep->divergence != NULL)
		divergence_take_change(sweep->divergence, change, stored);
}

/* The stored copies of a row, which are not before a position.  In a large batch they are at it. */
static Span
find_copies(const Sweep *sweep, Row row, int64 position)
{
	Sequence *sequence = sweep->window->sequence;
	const RowOrder *order = sequence_order(sequence);
	int result = -1;

	if (position < sweep->partition.end)
		result = row_order_compare(order, row, sequence_row(sequence, position));
	if (result > 0)
		return sequence_find(sequence, row);
	if (result < 0)
		return (Span){.start = position, .end = position};
	return (Span){.start = position,
				  .end = sequence_group_end(sequence, position, row_order_length(order),
											sweep->partition.end)};
}

/* Begins the partition of a changed row. */
static void
enter_partition(Sweep *sweep, Row row)
{
	const Window *window = sweep->window;
	int nkeys = window_partition_keys(window->stage);

	if (!window->is_filling)
	{
		sweep->partition.start = sequence_before(window->sequence, row, nkeys);
		sweep->partition.end = sequence_after(window->sequence, row, nkeys);
	}
	sweep->growth = 0;
	sweep->start_changed = false;
	if (sweep->divergence != NULL)
		divergence_restart(sweep->divergence, sweep->partition.start);
}

/* Extends the span over the rows that the changes so far affect, in the gap up to "limit". */
static void
extend_span(Sweep *sweep, int64 limit)
{
	Span gap = {.start = sweep->span.end, .end = limit};
	ListCell *cell;

	if (gap.start == gap.end)
		return;
	if (sweep->divergence != NULL)
		sweep->span.end = divergence_follow(sweep->divergence, limit);
	if (sweep->start_changed || (sweep->counts_rows && sweep->growth != 0))
		sweep->span.end = limit;
	foreach(cell, sweep->forward)
	{
		int64 reached = reach_forward(sweep, lfirst(cell), gap);

		sweep->span.end = Max(sweep->span.end, reached);
	}
}

/* Where the rows of a gap end whose frames start no later than the change before it. */
static int64
reach_forward(const Sweep *sweep, const Reach *reach, Span gap)
{
	Sequence *sequence = sweep->window->sequence;
	int64 end = gap.start;

	if (reach->unit == BOUND_ROWS)
		return Min(gap.start + reach->distance, gap.end);
	if (reach->unit == BOUND_RANGE)
	{
		while (end < gap.end &&
			   !range_test_precedes(reach->range, sequence_row(sequence, end), sweep->last))
			end++;
		return end;
	}
	for (int64 groups = reach->distance + (is_peer(sweep, sweep->last, end) ? 1 : 0);
		 groups > 0 && end < gap.end; groups--)
		end = sequence_group_end(sequence, end, window_peer_keys(sweep->window->stage), gap.end);
	return Min(end, gap.end);
}

/* Where the rows of a gap start whose frames end no earlier than the change after it. */
static int64
reach_backward(const Sweep *sweep, const Reach *reach, Row change, Span gap)
{
	Sequence *sequence = sweep->window->sequence;
	int64 start = gap.end;

	if (reach->unit == BOUND_ROWS || gap.start == gap.end)
		return Max(gap.end - reach->distance, gap.start);
	if (reach->unit == BOUND_RANGE)
	{
		while (start > gap.start &&
			   range_test_precedes(reach->range, sequence_row(sequence, start - 1), change))
			start--;
		return start;
	}
	for (int64 groups = reach->distance + (is_peer(sweep, change, start - 1) ? 1 : 0);
		 groups > 0 && start > gap.start; groups--)
		start = sequence_group_start(sequence, start - 1, window_peer_keys(sweep->window->stage),
									 gap.start);
	return Max(start, gap.start);
}

/* Whether a row is a peer of the stored one at a position. */
static bool
is_peer(const Sweep *sweep, Row row, int64 position)
{
	Sequence *sequence = sweep->window->sequence;

	return row_order_compare_first(sequence_order(sequence), window_peer_keys(sweep->window->stage),
								   row, sequence_row(sequence, position)) == 0;
}

/* Adds the span, which may be empty, to the affected rows. */
static void
list_span(Sweep *sweep)
{
	Datum values[] = {
		[AFFECTED_OLD_START - 1] = Int64GetDatum(sweep->span.start),
		[AFFECTED_OLD_END - 1] = Int64GetDatum(sweep->span.end),
		[AFFECTED_NEW_START - 1] = Int64GetDatum(sweep->span.start + sweep->span_shift),
		[AFFECTED_NEW_END - 1] = Int64GetDatum(sweep->span.end + sweep->shift),
	};
	bool nulls[lengthof(values)] = {0};

	delta_add(sweep->affected, (Row){.values = values, .nulls = nulls}, 1);
}
