/*
 * checkpoint.c
 *	  Keeps the states of running calls at some rows, so that they can be resumed there.
 *
 * A Divergence feeds two sets of accumulators: with a partition's rows as they were, and as they
 * are.  From where their states are the same again, a change has no further effect.  Up to there it
 * replaces the checkpoints.
 *
 * Checkpoints are only a cache.  A serialized state, and the order of ties, can mean something else
 * on another server, so those that were written elsewhere are dropped.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/xlog.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "operators/state.h"
#include "operators/window/window.h"
#include "row/sort.h"

/* Checkpoints with a large state are spaced so as to take no more than this for each row. */
#define STATE_BYTES_PER_ROW 32

struct Divergence
{
	const Window *window;
	TupleDesc desc; /* of a checkpoint */
	RowKey *states; /* its columns that follow the stamp */
	MemoryContext scratch;
	List *before; /* Accumulators */
	List *after;
	bool may_differ;
	int64 position; /* among the stored rows, of the first that has not been fed */
	int64 unsaved;	/* how many rows "after" has had since a checkpoint */
	int64 spacing;
};

static int stamp_column(const Window *window);
static void feed_stored(Divergence *divergence, int64 limit);
static void feed(Divergence *divergence, Row row, int64 old_copies, int64 new_copies);
static void add_copies(Divergence *divergence, List *accumulators, Row row, int64 copies);
static void write_checkpoint(Divergence *divergence, Row row);
static Row make_checkpoint(const Divergence *divergence, List *accumulators, Row row);

/* Opens a window's checkpoints, and drops them if they were written to another table. */
void
checkpoints_open(Window *window, OperatorContext *context)
{
	const StateTable *table = window->stage->checkpoints;
	uint64 place[] = {GetSystemIdentifier(), MyDatabaseId, context->tables[table->number]};
	MultisetCursor *cursor;

	window->stamp = (int64) hash_bytes_extended((unsigned char *) place, sizeof(place), 0);
	window->checkpoints = state_open_packed(context, table);
	window->checkpoint = cursor = multiset_cursor(window->checkpoints);

	multiset_seek_before(cursor, (Row){0}, 0);
	if (multiset_next(cursor) && row_int64(cursor->row, stamp_column(window)) != window->stamp)
	{
		multiset_remove_range(cursor, (Row){0}, 0);
		multiset_flush(window->checkpoints);
	}
}

/*
 * Looks for the last checkpoint before a row in its partition.  If that covers more than the rows
 * before the position "after", it becomes the row of window->checkpoint, and the position that
 * follows it is returned.  Otherwise "after" is.
 */
int64
checkpoint_find(const Window *window, Row row, int64 after)
{
	MultisetCursor *cursor = window->checkpoint;
	int64 position;

	multiset_seek_before(cursor, row, row_order_length(sequence_order(window->sequence)));
	if (!multiset_previous_within(cursor, row, window_partition_keys(window->stage)))
		return after;
	position = sequence_find(window->sequence, cursor->row).end;
	return Max(position, after);
}

/* A Divergence for a window that has running calls, under the current memory context. */
Divergence *
divergence_create(const Window *window)
{
	const RowOrder *order = sequence_order(window->sequence);
	TupleDesc desc = window->stage->checkpoints->desc;
	List *states = list_copy_tail(first_columns(desc->natts), stamp_column(window));
	Divergence *divergence = palloc(sizeof(Divergence));
	ListCell *cell;

	*divergence = (Divergence){.window = window,
							   .desc = desc,
							   .states = row_key_create(desc, states, MATCH_IMAGE),
							   .scratch = scratch_create()};
	foreach(cell, window->stage->calls)
	{
		const WindowCall *call = lfirst(cell);

		if (call->state_column == 0)
			continue;
		divergence->before =
			lappend(divergence->before, accumulator_create(window->stage, call, order));
		divergence->after =
			lappend(divergence->after, accumulator_create(window->stage, call, order));
	}
	return divergence;
}

/* Begins the partition that starts at this position. */
void
divergence_restart(Divergence *divergence, int64 position)
{
	ListCell *before;
	ListCell *after;

	forboth(before, divergence->before, after, divergence->after)
	{
		accumulator_reset(lfirst(before));
		accumulator_reset(lfirst(after));
	}
	divergence->may_differ = false;
	divergence->position = position;
	divergence->unsaved = 0;
	divergence->spacing = CHECKPOINT_SPACING;
}

/* Takes a change, given where its stored copies are.  divergence_follow() has gone up to there. */
void
divergence_take_change(Divergence *divergence, WeightedRow change, Span stored)
{
	const Window *window = divergence->window;
	int64 resumed = divergence->position;
	ListCell *before;
	ListCell *after;

	if (stored.start > resumed)
		resumed = checkpoint_find(window, change.row, resumed);
	if (resumed > divergence->position)
	{
		divergence_restart(divergence, resumed);
		forboth(before, divergence->before, after, divergence->after)
		{
			accumulator_load(lfirst(before), window->checkpoint->row);
			accumulator_load(lfirst(after), window->checkpoint->row);
		}
	}
	while (divergence->position < stored.start)
		feed_stored(divergence, stored.start);

	feed(divergence, change.row, stored.end - stored.start,
		 stored.end - stored.start + change.weight);
	divergence->may_differ = true;
}

/*
 * Goes over the unchanged rows before "limit" until the states agree, and returns where it stops.
 */
int64
divergence_follow(Divergence *divergence, int64 limit)
{
	/* A comparison can cost more than a row, so there are ever fewer. */
	for (int64 rows = 1; divergence->may_differ && divergence->position < limit; rows *= 2)
	{
		int64 stop = Min(divergence->position + rows, limit);
		MemoryContext previous;
		Row any;

		while (divergence->position < stop)
			feed_stored(divergence, limit);

		previous = MemoryContextSwitchTo(divergence->scratch);
		any = row_create(divergence->desc->natts);
		divergence->may_differ =
			!row_key_equal(divergence->states, make_checkpoint(divergence, divergence->before, any),
						   make_checkpoint(divergence, divergence->after, any));
		MemoryContextSwitchTo(previous);
		MemoryContextReset(divergence->scratch);
	}
	return divergence->position;
}

/* The column of a checkpoint that says where it was written. */
static int
stamp_column(const Window *window)
{
	return window->stage->table->desc->natts + 1;
}

/* Feeds both sides with the copies of the next stored row, which do not go beyond "limit". */
static void
feed_stored(Divergence *divergence, int64 limit)
{
	Sequence *sequence = divergence->window->sequence;
	int64 start = divergence->position;
	int64 copies =
		sequence_group_end(sequence, start, row_order_length(sequence_order(sequence)), limit) -
		start;

	feed(divergence, sequence_row(sequence, start), copies, copies);
}

/* Feeds each side with its copies of a row, and replaces the row's checkpoint. */
static void
feed(Divergence *divergence, Row row, int64 old_copies, int64 new_copies)
{
	const Window *window = divergence->window;
	MemoryContext previous = MemoryContextSwitchTo(divergence->scratch);

	add_copies(divergence, divergence->before, row, old_copies);
	add_copies(divergence, divergence->after, row, new_copies);
	divergence->position += old_copies;
	divergence->unsaved += new_copies;

	/* A row that had a checkpoint gets one again, or the gap to the next could keep growing. */
	if (old_copies > 0)
	{
		int nkeys = row_order_length(sequence_order(window->sequence));

		multiset_seek_before(window->checkpoint, row, nkeys);
		if (multiset_next_within(window->checkpoint, row, nkeys))
		{
			multiset_add(window->checkpoints, window->checkpoint->row, -1);
			divergence->spacing = CHECKPOINT_SPACING / 2;
		}
	}
	if (new_copies > 0 && divergence->unsaved >= divergence->spacing)
		write_checkpoint(divergence, row);
	MemoryContextSwitchTo(previous);
	MemoryContextReset(divergence->scratch);
}

/* Adds copies of a row to some accumulators.  The current memory context is the scratch one. */
static void
add_copies(Divergence *divergence, List *accumulators, Row row, int64 copies)
{
	ListCell *cell;

	for (int64 i = 0; i < copies; i++)
	{
		CHECK_FOR_INTERRUPTS();
		foreach(cell, accumulators)
			accumulator_add(lfirst(cell), row);
		MemoryContextReset(divergence->scratch);
	}
}

/* Stores the new states with a row, unless they are too large for the rows since the last time. */
static void
write_checkpoint(Divergence *divergence, Row row)
{
	const Window *window = divergence->window;
	Row checkpoint = make_checkpoint(divergence, divergence->after, row);
	int64 bytes = 0;

	for (int i = stamp_column(window); i < divergence->desc->natts; i++)
	{
		if (TupleDescAttr(divergence->desc, i)->attlen == -1 && !checkpoint.nulls[i])
			bytes += (int64) toast_raw_datum_size(checkpoint.values[i]);
	}
	if (bytes > divergence->unsaved * STATE_BYTES_PER_ROW)
	{
		divergence->spacing = divergence->unsaved * 2;
		return;
	}
	multiset_add(window->checkpoints, checkpoint, 1);
	divergence->unsaved = 0;
	divergence->spacing = CHECKPOINT_SPACING;
}

/* A checkpoint with a row and the states of some accumulators, in the current memory context. */
static Row
make_checkpoint(const Divergence *divergence, List *accumulators, Row row)
{
	int column = stamp_column(divergence->window);
	Row checkpoint = row_alias(row, column - 1, divergence->desc->natts);
	ListCell *cell;

	row_set(checkpoint, column, Int64GetDatum(divergence->window->stamp));
	foreach(cell, accumulators)
		accumulator_save(lfirst(cell), checkpoint);
	return checkpoint;
}
