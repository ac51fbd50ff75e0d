/*
 * asof_hold.c
 *	  Holds back the left rows of a join with lag_behind().
 *
 * A row is released when the greatest right time exceeds its own plus the offset, or
 * when the right side has been silent for long enough since the row came.  Silence is
 * measured between times of arrival, so a backlog gives what prompt batches would have.
 * Only the silence after the last event is measured by the clock.  No row's time counts as later
 * than its own arrival, so that one wrong clock cannot end all waiting, or wait for ever.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "functions/period.h"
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

	/* No held row has a lower time, number or time of arrival; DT_NOEND if there is none. */
	int64 least_time;
	int64 least_number;
	TimestampTz least_arrived;
};

static void release_rows(AsofHold *hold, bool by_time, TimestampTz now);
static void write_held_rows(AsofHold *hold);
static int64 arrival_as_time(const AsofHold *hold, Row row);
static bool is_overtaken(const AsofHold *hold, int64 time);
static TimestampTz deadline(const AsofHold *hold, TimestampTz arrived);

/* Starts holding rows for one batch.  They go to the sink as they are released. */
AsofHold *
asof_hold_begin(OperatorContext *context, const AsofStage *stage, RowSink *released)
{
	AsofHold *hold = palloc(sizeof(AsofHold));
	const Row *stored;

	*hold = (AsofHold){
		.context = context, .stage = stage, .released = released, .memory = CurrentMemoryContext};
	hold->progress = state_open(context, stage->right_progress, NULL);
	stored = state_get(hold->progress, row_create(ASOF_LAST_ARRIVED));
	hold->greatest_time = stored != NULL ? row_int64(*stored, ASOF_GREATEST_TIME) : DT_NOBEGIN;
	hold->last_arrived = stored != NULL ? row_int64(*stored, ASOF_LAST_ARRIVED) : DT_NOBEGIN;
	hold->least_time = hold->least_number = hold->least_arrived = DT_NOBEGIN;
	return hold;
}

/* Releases the rows for which the right side has been silent long enough by now. */
void
asof_hold_pass_time(AsofHold *hold, TimestampTz now)
{
	if (deadline(hold, hold->least_arrived) <= now)
		release_rows(hold, false, now);
}

/* Holds a left row, unless the right side is far enough ahead. */
void
asof_hold_take_left(AsofHold *hold, Row row)
{
	int nkeys = hold->stage->ordered.nkeys;
	int64 time = DT_NOEND;

	if (!row.nulls[nkeys + ASOF_TIME - 1])
	{
		time = Min(row_int64(row, nkeys + ASOF_TIME), arrival_as_time(hold, row));
		row_set(row, nkeys + ASOF_TIME, Int64GetDatum(time));
	}
	if (is_overtaken(hold, time))
	{
		hold->released->put(hold->released, row, 1);
		return;
	}

	if (hold->unwritten == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(hold->memory);

		hold->unwritten = delta_create(hold->stage->held->desc);
		MemoryContextSwitchTo(previous);
	}
	delta_add(hold->unwritten, row, 1);
	hold->least_time = Min(hold->least_time, time);
	hold->least_number = Min(hold->least_number, row_int64(row, nkeys + ASOF_NUMBER));
	hold->least_arrived = Min(hold->least_arrived, row_int64(row, nkeys + ASOF_ARRIVED));
}

/* Notes a right row that has been stored, and releases the rows that it overtakes. */
void
asof_hold_take_right(AsofHold *hold, Row row)
{
	int nkeys = hold->stage->ordered.nkeys;

	hold->has_progressed = true;
	hold->last_arrived = Max(hold->last_arrived, row_int64(row, nkeys + ASOF_ARRIVED));
	if (!row.nulls[nkeys + ASOF_TIME - 1])
	{
		int64 time = credible_time(row_int64(row, nkeys + ASOF_TIME), arrival_as_time(hold, row));

		hold->greatest_time = Max(hold->greatest_time, time);
	}
	if (is_overtaken(hold, hold->least_time))
		release_rows(hold, true, 0);
}

/* Stops holding rows for this batch, and asks for another when the first held row is due. */
void
asof_hold_end(AsofHold *hold)
{
	Row progress = row_create(ASOF_LAST_ARRIVED);

	/* The batch's snapshot is later than its clock, and so has every commit of the silence. */
	release_rows(hold, false, hold->context->now);
	if (hold->least_arrived != DT_NOEND)
		operator_request_batch(hold->context, deadline(hold, hold->least_arrived));

	row_set(progress, ASOF_GREATEST_TIME, Int64GetDatum(hold->greatest_time));
	row_set(progress, ASOF_LAST_ARRIVED, Int64GetDatum(hold->last_arrived));
	if (hold->has_progressed)
		state_put(hold->progress, progress);
	state_close(hold->progress);
}

/*
 * Releases rows in the order of their times while they are overtaken, or else in that of
 * their arrival while their deadlines are past.  The search starts at the least value, as
 * the index still has the entries of rows that this batch has released.
 */
static void
release_rows(AsofHold *hold, bool by_time, TimestampTz now)
{
	const AsofStage *stage = hold->stage;
	int column = stage->ordered.nkeys + (by_time ? ASOF_TIME : ASOF_NUMBER);
	int64 *least = by_time ? &hold->least_time : &hold->least_number;
	Row start = row_create(stage->held->desc->natts);
	TimestampTz least_arrived = DT_NOEND;
	MemoryContext scratch = scratch_create();
	MemoryContext previous;
	State *table;

	write_held_rows(hold);
	table = state_open(hold->context, stage->held, by_time ? &stage->held_by_time : NULL);
	row_set(start, column, Int64GetDatum(*least));
	state_range(table, start, 0, RANGE_FROM, ForwardScanDirection);

	previous = MemoryContextSwitchTo(scratch);
	*least = DT_NOEND;
	while (state_next(table))
	{
		TimestampTz arrived = row_int64(table->row, stage->ordered.nkeys + ASOF_ARRIVED);

		if (by_time ? !is_overtaken(hold, row_int64(table->row, column))
					: deadline(hold, arrived) > now)
		{
			*least = row_int64(table->row, column);
			least_arrived = arrived;
			break;
		}
		hold->released->put(hold->released, table->row, 1);
		state_delete(table, table->position);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
	state_close(table);
	if (!by_time)
		hold->least_arrived = least_arrived;
}

/* Puts the rows that have been held since the last call into the table. */
static void
write_held_rows(AsofHold *hold)
{
	if (hold->unwritten == NULL)
		return;
	state_apply(hold->context, hold->stage->held, false, &hold->unwritten);
	delta_destroy(hold->unwritten);
	hold->unwritten = NULL;
}

/* A row's time of arrival, as a value of its time column. */
static int64
arrival_as_time(const AsofHold *hold, Row row)
{
	int nkeys = hold->stage->ordered.nkeys;

	return time_of_moment(row_int64(row, nkeys + ASOF_ARRIVED),
						  TupleDescAttr(hold->stage->held->desc, nkeys + ASOF_TIME - 1)->atttypid);
}

/* Whether the right side has got far enough for a left row of this time. */
static bool
is_overtaken(const AsofHold *hold, int64 time)
{
	return hold->greatest_time != DT_NOBEGIN &&
		   hold->greatest_time > (int128) time + hold->stage->offset;
}

/* When a row with this time of arrival stops waiting, unless a right row comes first. */
static TimestampTz
deadline(const AsofHold *hold, TimestampTz arrived)
{
	if (arrived == DT_NOEND)
		return DT_NOEND;
	return Max(arrived, hold->last_arrived) + hold->stage->silence;
}
