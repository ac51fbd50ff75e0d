/*
 * asof_hold.c
 *	  Holds back the left rows of a join with lag_behind().
 *
 * A row is released when the greatest right time exceeds its own plus the offset, or
 * when the right side has been silent for long enough since the row came.  Silence is
 * measured between times of arrival, so a backlog gives what prompt batches would have.
 * Only the silence after the last event is measured by the clock.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "operators/context.h"
#include "operators/events.h"
#include "operators/state.h"
#include "plan/stages/events.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "table/table.h"

struct AsofHold
{
	OperatorContext *context;
	const AsofStage *stage;
	RowSink *released;
	MemoryContext memory;
	Delta *unwritten; /* held rows that are not in the table yet, or NULL */

	/* The right side */
	State *progress;
	bool has_progressed;
	int64 greatest_time;
	TimestampTz last_arrived;

	/* No held row has less than these; DT_NOEND if there is none. */
	int64 least_time;
	int64 least_number;
	TimestampTz least_arrived;
};

static void release_rows(AsofHold *waiting, bool by_time, TimestampTz now);
static void write_held_rows(AsofHold *waiting);
static bool is_overtaken(const AsofHold *waiting, int64 time);
static TimestampTz deadline(const AsofHold *waiting, TimestampTz arrived);

/* Starts a batch.  Rows go to the sink as they are released. */
AsofHold *
asof_hold_begin(OperatorContext *context, const AsofStage *stage, RowSink *released)
{
	AsofHold *waiting = palloc(sizeof(AsofHold));
	const Row *stored;

	*waiting = (AsofHold){context, stage, released, CurrentMemoryContext};
	waiting->progress = state_open(context, stage->right_progress, NULL);
	stored = state_get(waiting->progress, row_create(ASOF_LAST_ARRIVED));
	waiting->greatest_time = stored != NULL ? row_int64(*stored, ASOF_GREATEST_TIME) : DT_NOBEGIN;
	waiting->last_arrived = stored != NULL ? row_int64(*stored, ASOF_LAST_ARRIVED) : DT_NOBEGIN;
	waiting->least_time = waiting->least_number = waiting->least_arrived = DT_NOBEGIN;
	return waiting;
}

/* Releases the rows for which the right side has been silent long enough by now. */
void
asof_hold_pass_time(AsofHold *waiting, TimestampTz now)
{
	if (deadline(waiting, waiting->least_arrived) <= now)
		release_rows(waiting, false, now);
}

/* Holds a left row, unless the right side is far enough ahead. */
void
asof_hold_take_left(AsofHold *waiting, Row row)
{
	int nkeys = waiting->stage->ordered.nkeys;
	int64 time = row.nulls[nkeys + ASOF_TIME - 1] ? DT_NOEND : row_int64(row, nkeys + ASOF_TIME);

	if (is_overtaken(waiting, time))
	{
		waiting->released->put(waiting->released, row, 1);
		return;
	}

	if (waiting->unwritten == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(waiting->memory);

		waiting->unwritten = delta_create(waiting->stage->held->desc);
		MemoryContextSwitchTo(previous);
	}
	delta_add(waiting->unwritten, row, 1);
	waiting->least_time = Min(waiting->least_time, time);
	waiting->least_number = Min(waiting->least_number, row_int64(row, nkeys + ASOF_NUMBER));
	waiting->least_arrived = Min(waiting->least_arrived, row_int64(row, nkeys + ASOF_ARRIVED));
}

/* Notes a right row that has been stored, and releases the rows that it overtakes. */
void
asof_hold_take_right(AsofHold *waiting, Row row)
{
	int nkeys = waiting->stage->ordered.nkeys;

	waiting->has_progressed = true;
	waiting->last_arrived = Max(waiting->last_arrived, row_int64(row, nkeys + ASOF_ARRIVED));
	if (!row.nulls[nkeys + ASOF_TIME - 1])
		waiting->greatest_time = Max(waiting->greatest_time, row_int64(row, nkeys + ASOF_TIME));
	if (is_overtaken(waiting, waiting->least_time))
		release_rows(waiting, true, 0);
}

/* Ends a batch, and asks for another when the first of the remaining rows is due. */
void
asof_hold_end(AsofHold *waiting)
{
	Row progress = row_create(ASOF_LAST_ARRIVED);

	/* The batch's snapshot is later than its clock, and so has every commit of the silence. */
	release_rows(waiting, false, waiting->context->now);
	if (waiting->least_arrived != DT_NOEND)
		operator_request_batch(waiting->context, deadline(waiting, waiting->least_arrived));

	row_set(progress, ASOF_GREATEST_TIME, Int64GetDatum(waiting->greatest_time));
	row_set(progress, ASOF_LAST_ARRIVED, Int64GetDatum(waiting->last_arrived));
	if (waiting->has_progressed)
		state_put(waiting->progress, progress);
	state_close(waiting->progress);
}

/*
 * Releases rows in the order of their times while they are overtaken, or else in that of
 * their arrival while their deadlines are past.  The search starts at the least value, as
 * the index still has the entries of rows that this batch has released.
 */
static void
release_rows(AsofHold *waiting, bool by_time, TimestampTz now)
{
	const AsofStage *stage = waiting->stage;
	int column = stage->ordered.nkeys + (by_time ? ASOF_TIME : ASOF_NUMBER);
	int64 *least = by_time ? &waiting->least_time : &waiting->least_number;
	Row start = row_create(stage->held->desc->natts);
	TimestampTz least_arrived = DT_NOEND;
	MemoryContext scratch = scratch_create();
	MemoryContext previous;
	State *table;

	write_held_rows(waiting);
	table = state_open(waiting->context, stage->held, by_time ? &stage->held_by_time : NULL);
	row_set(start, column, Int64GetDatum(*least));
	state_range(table, start, 0, RANGE_FROM, ForwardScanDirection);

	previous = MemoryContextSwitchTo(scratch);
	*least = DT_NOEND;
	while (state_next(table))
	{
		TimestampTz arrived = row_int64(table->row, stage->ordered.nkeys + ASOF_ARRIVED);

		if (by_time ? !is_overtaken(waiting, row_int64(table->row, column))
					: deadline(waiting, arrived) > now)
		{
			*least = row_int64(table->row, column);
			least_arrived = arrived;
			break;
		}
		waiting->released->put(waiting->released, table->row, 1);
		state_delete(table, table->position);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
	state_close(table);
	if (!by_time)
		waiting->least_arrived = least_arrived;
}

/* Puts the rows that have been held since the last call into the table. */
static void
write_held_rows(AsofHold *waiting)
{
	if (waiting->unwritten == NULL)
		return;
	state_apply(waiting->context, waiting->stage->held, false, &waiting->unwritten);
	delta_destroy(waiting->unwritten);
	waiting->unwritten = NULL;
}

/* Whether the right side has got far enough for a left row of this time. */
static bool
is_overtaken(const AsofHold *waiting, int64 time)
{
	return waiting->greatest_time != DT_NOBEGIN &&
		   waiting->greatest_time > (int128) time + waiting->stage->offset;
}

/* When a row that arrived then stops waiting, unless a right row comes first. */
static TimestampTz
deadline(const AsofHold *waiting, TimestampTz arrived)
{
	if (arrived == DT_NOEND)
		return DT_NOEND;
	return Max(arrived, waiting->last_arrived) + waiting->stage->silence;
}
