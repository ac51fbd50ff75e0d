/*
 * expiry.c
 *	  Keeps changes to expired rows out of a batch, and decides when to purge.
 *
 * A batch applies its changes under one cutoff, the horizon as it stood when the first of
 * them committed.  Additions and retractions before it are both dropped, so nothing looks
 * for a row that has been purged.  Only then does the cutoff move up to the present, for the
 * purge.  A cutoff that has had any effect is stored, and no later one is earlier, whatever
 * happens to the clock or the retention.
 *
 * With final_after, that cutoff is the one for final rows, and only the state is purged by it.  A
 * retention then has a second horizon, for the stream's table alone.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/options.h"
#include "catalog/retention_state.h"
#include "catalog/streams.h"
#include "engine/batch.h"
#include "engine/clock.h"
#include "engine/retention/expiry.h"
#include "engine/retention/retention.h"
#include "engine/runtime.h"
#include "operators/context.h"
#include "plan/choices.h"
#include "plan/expiry.h"
#include "plan/plan.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "util/broken.h"

/* An idle stream is purged at most this often, and looks at the clock at least this often. */
#define SHORTEST_WAIT USECS_PER_SEC
#define LONGEST_WAIT USECS_PER_HOUR

/* A RowSink that passes on the rows that have not expired. */
typedef struct Filter
{
	RowSink sink;
	Expiry *expiry;
	TimeColumn time;
	RowSink *output; /* NULL to only look */
	bool found_expired;
	int stored_flag; /* see StageExpiry */
} Filter;

static bool filters_stages(const Batch *batch);
static TimestampTz changes_moment(const Batch *batch, Snapshot before);
static void begin_finality(Batch *batch, Snapshot before);
static Expiry expiry_of_rows(const Batch *batch);
static void advance_horizon(Batch *batch, Expiry *expiry, TimestampTz moment);
static Timestamp cutoff_for(const Batch *batch, const Expiry *expiry, Timestamp clock,
							Timestamp *step);
static Timestamp joined_horizon(const Expiry *expiry);
static Timestamp clock_less(const Expiry *expiry, TimestampTz moment);
static Delta *filter_delta(Expiry *expiry, TimeColumn time, Delta *delta);
static void filter_row(RowSink *sink, Row row, int64 weight);
static void track_row(RowSink *sink, Row row, int64 weight);

/* The expiry plan of a stream; NULL if it has no time column. */
ExpiryPlan *
expiry_compile(const Stream *stream, const StreamPlan *plan)
{
	RetentionState *horizon = retention_state_read(stream->id, NULL);
	ExpiryPlan *expiry;
	List *outer_choices;

	if (horizon == NULL)
		return NULL;
	expiry = plan_expiry(plan, horizon->column);
	expiry->is_captured = plan_key_omits_time(plan, horizon->column);
	outer_choices = plan_set_choices(stream->choices);
	expiry->is_captured &= !plan_follows_choice(CHOICE_UNCAPTURED_EXPIRY);
	plan_set_choices(outer_choices);
	return expiry;
}

/* Fixes the cutoff for a batch's changes.  "before" sees nothing that the group's batch wrote. */
void
expiry_begin(Batch *batch, Snapshot before)
{
	const Runtime *runtime = batch->runtime;
	RetentionState *stored;
	Expiry *expiry;
	Timestamp clock;
	Timestamp reached;
	Timestamp step;

	if (runtime->expiry == NULL)
		return;
	stored = retention_state_read(runtime->stream->id, NULL);
	if (stored == NULL)
		report_broken("its record of expired rows is gone");

	/* A fill gives all rows their state again. */
	if (batch_is_filling(batch) && !TIMESTAMP_IS_NOBEGIN(stored->final_before))
	{
		stored->final_before = DT_NOBEGIN;
		retention_state_store(stored);
	}

	batch->expiry = expiry = palloc(sizeof(Expiry));
	*expiry =
		(Expiry){.plan = runtime->expiry,
				 .kind = EXPIRY_OF_ALL,
				 .period = stream_change_period(runtime->stream),
				 .stored = *stored,
				 .horizon = {.expired_before = stored->expired_before, .oldest = stored->oldest},
				 .undecided_before = DT_NOBEGIN};
	expiry->moment = expiry->plan->is_captured
						 ? batch->context.now
						 : expiry_latest_moment(runtime->stream, before, batch->context.now);
	if (stream_final_after(runtime->stream) != NULL || !TIMESTAMP_IS_NOBEGIN(stored->final_before))
	{
		begin_finality(batch, before);
		return;
	}

	/* The horizon has not passed a row that is still stored, whatever the clock said. */
	clock = clock_less(expiry, changes_moment(batch, before));
	if (!batch_is_filling(batch))
		clock = open_windows_limit(batch, Min(clock, stored->oldest));
	expiry->cutoff = cutoff_for(batch, expiry, clock, &step);
	expiry->cutoff = Max(expiry->cutoff, joined_horizon(expiry));
	reached = cutoff_for(batch, expiry, clock_less(expiry, expiry->moment), &step);
	expiry->cutoff = Min(expiry->cutoff, reached);
	expiry->cutoff = Max(expiry->cutoff, stored->expired_before);
	if (batch_is_filling(batch))
		expiry->horizon.oldest = DT_NOBEGIN;
}

/* A sink that passes a stage's input on to this one, without the rows that have expired. */
RowSink *
expiry_guard_input(Batch *batch, const Stage *stage, RowSink *sink)
{
	const StageExpiry *own;
	Filter *filter;

	if (!filters_stages(batch))
		return sink;
	own = &batch->expiry->plan->stages[stage->output->id];
	if (own->input.column == 0 && own->stored.column == 0)
		return sink;
	filter = palloc(sizeof(Filter));
	*filter = (Filter){.sink.put = own->input.column != 0 ? filter_row : track_row,
					   .expiry = batch->expiry,
					   .time = own->input.column != 0 ? own->input : own->stored,
					   .output = sink,
					   .stored_flag = own->stored_flag};
	return &filter->sink;
}

/* A stage's changes without those to expired rows.  The delta is consumed. */
Delta *
expiry_filter_output(Batch *batch, const Stage *stage, Delta *delta)
{
	if (!filters_stages(batch))
		return delta;
	return filter_delta(batch->expiry, batch->expiry->plan->stages[stage->output->id].output,
						delta);
}

/* The changes to the stream's table without those to expired rows.  The delta is consumed. */
Delta *
expiry_filter_result(Batch *batch, Delta *delta)
{
	Expiry rows;

	if (batch->expiry == NULL)
		return delta;
	if (batch->expiry->kind == EXPIRY_OF_STATE && batch_is_filling(batch))
	{
		rows = expiry_of_rows(batch);
		return filter_delta(&rows, rows.plan->result, delta);
	}
	return filter_delta(batch->expiry, batch->expiry->plan->result, delta);
}

/* Purges if anything stored has expired, stores the horizon, and asks for the next purge. */
void
expiry_finish(Batch *batch)
{
	Expiry *expiry = batch->expiry;
	const RetentionState *stored;
	RetentionState record;
	Expiry rows;

	if (expiry == NULL)
		return;
	stored = &expiry->stored;
	record = *stored;
	rows = expiry->kind == EXPIRY_OF_STATE ? expiry_of_rows(batch) : *expiry;
	if (expiry->kind == EXPIRY_OF_STATE)
	{
		advance_horizon(batch, expiry, batch->context.now);
		record.final_before = expiry->horizon.expired_before;

		/* Rows with no state become final unseen, and must stay so if the option changes. */
		if (expiry->period != NULL && record.final_before < expiry->cutoff - finality_step(expiry))
			record.final_before = expiry->cutoff;
		record.oldest_open = expiry->horizon.oldest;
	}
	if (rows.kind == EXPIRY_OF_ALL || rows.period != NULL)
	{
		advance_horizon(batch, &rows, expiry->moment);
		record.expired_before = rows.horizon.expired_before;
		record.oldest = rows.horizon.oldest;
	}

	record.rows_dropped += expiry->rows_dropped;
	if (record.expired_before != stored->expired_before || record.oldest != stored->oldest ||
		record.final_before != stored->final_before || record.oldest_open != stored->oldest_open ||
		expiry->rows_dropped > 0)
		retention_state_store(&record);
}

/* Rows like a stream's, less those that had expired as of the active snapshot.  Consumes them. */
Delta *
expiry_filter_stored(const Stream *stream, const StreamPlan *plan, Delta *delta)
{
	RetentionState *horizon = retention_state_read(stream->id, GetActiveSnapshot());
	Expiry expiry = {.undecided_before = DT_NOBEGIN};

	if (horizon == NULL)
		return delta;
	expiry.plan = plan_expiry(plan, horizon->column);
	expiry.cutoff = horizon->expired_before;
	if (expiry.plan->cuts_sessions && !TIMESTAMP_IS_NOBEGIN(expiry.cutoff))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("stream \"%s\" cannot be verified", stream->name),
				errdetail("Its sessions may depend on rows that retention has dropped."),
				errhint("Only a stream that follows from its sources' present rows can be."));
	return filter_delta(&expiry, expiry.plan->result, delta);
}

/*
 * Whether a row with this timestamp has expired.  The caller must drop the row if so and keep it
 * if not, since the horizon is updated on that assumption.
 */
bool
expiry_test_and_track(Expiry *expiry, Timestamp time)
{
	if (time >= expiry->cutoff)
	{
		expiry->horizon.oldest = Min(expiry->horizon.oldest, time);
		return false;
	}
	expiry->horizon.expired_before = expiry->cutoff;
	return true;
}

/* A value of a time column, plus its slack.  What is too late for a timestamp is infinite. */
Timestamp
expiry_time(const Expiry *expiry, Datum value, int64 slack)
{
	int overflow = 0;
	Timestamp time = expiry->plan->type == DATEOID
						 ? date2timestamp_opt_overflow(DatumGetDateADT(value), &overflow)
						 : DatumGetTimestamp(value);

	if (TIMESTAMP_NOT_FINITE(time))
		return time;
	return time < END_TIMESTAMP - slack ? time + slack : DT_NOEND;
}

/* The cutoff for final rows by which a change that committed at this time is judged. */
Timestamp
finality_cutoff(Batch *batch, TimestampTz commit)
{
	const Expiry *expiry = batch->expiry;
	Timestamp cutoff = commit >= expiry->stored.final_since
						   ? clock_less(expiry, Min(commit, batch->context.now))
						   : DT_NOBEGIN;

	cutoff = open_windows_limit(batch, cutoff);
	return Max(cutoff, expiry->cutoff);
}

/* Makes a batch's expiry that of final rows.  finality.c moves the cutoff with the backlog. */
static void
begin_finality(Batch *batch, Snapshot before)
{
	Expiry *expiry = batch->expiry;
	const RetentionState *stored = &expiry->stored;

	expiry->kind = EXPIRY_OF_STATE;
	expiry->horizon =
		(Horizon){.expired_before = stored->final_before,
				  .oldest = batch_is_filling(batch) ? DT_NOBEGIN : stored->oldest_open};
	expiry->backlog_start = changes_moment(batch, before);
	expiry->cutoff = joined_horizon(expiry);
	expiry->cutoff = Max(expiry->cutoff, Max(stored->final_before, stored->expired_before));
}

/* The retention of a stream with final rows, once a batch has applied its changes. */
static Expiry
expiry_of_rows(const Batch *batch)
{
	const Expiry *state = batch->expiry;

	return (Expiry){.plan = state->plan,
					.kind = EXPIRY_OF_ROWS,
					.period = stream_retention(batch->runtime->stream),
					.horizon = {.expired_before = state->stored.expired_before,
								.oldest = Min(state->stored.oldest, state->horizon.oldest)},
					.cutoff = state->stored.expired_before,
					.undecided_before = DT_NOBEGIN};
}

/* Moves a cutoff up to a moment, purges if anything stored has expired, and asks for the next. */
static void
advance_horizon(Batch *batch, Expiry *expiry, TimestampTz moment)
{
	const Horizon *horizon = &expiry->horizon;
	Timestamp clock = clock_less(expiry, batch->context.now);
	Timestamp due = clock_less(expiry, moment);
	Timestamp allowed = open_windows_limit(batch, due);
	Timestamp step;
	Timestamp reached = cutoff_for(batch, expiry, allowed, &step);
	Timestamp next;

	expiry->cutoff = Max(expiry->cutoff, reached);
	if (horizon->oldest < expiry->cutoff)
		purge_expired(batch, expiry);

	/*
	 * What has expired and is still there is a partition that could not be locked.  The wait for
	 * the next try counts from the end of this batch, however long that took.  An open window
	 * that holds the horizon back needs no wait, since it takes a batch to close it.
	 */
	next = horizon->oldest < expiry->cutoff ? DT_NOBEGIN : Max(horizon->oldest, step);
	if (TIMESTAMP_IS_NOBEGIN(next))
		operator_request_batch(&batch->context, clock_with_elapsed_time(batch) + SHORTEST_WAIT);
	else if (allowed == due && !TIMESTAMP_IS_NOEND(next) && !TIMESTAMP_IS_NOBEGIN(clock))
		operator_request_batch(&batch->context,
							   batch->context.now +
								   Max(Min(next, clock + LONGEST_WAIT) - clock, SHORTEST_WAIT));
}

/*
 * Whether a batch drops expired rows before they reach its result.  A fill of sessions takes
 * all rows, since the oldest can decide where every later session starts, and purges afterwards.
 * So does a fill of final rows.
 */
static bool
filters_stages(const Batch *batch)
{
	const Expiry *expiry = batch->expiry;

	return expiry != NULL && !(batch_is_filling(batch) &&
							   (expiry->plan->cuts_sessions || expiry->kind == EXPIRY_OF_STATE));
}

/* The moment by whose horizon a batch's changes are judged; DT_NOBEGIN for the stored horizon. */
static TimestampTz
changes_moment(const Batch *batch, Snapshot before)
{
	const Stream *stream = batch->runtime->stream;

	/* A fill stands in for a backlog of any age, which matters only to the streams below. */
	if (batch_is_filling(batch))
		return catalog_readers_of(stream->target) != NIL ? DT_NOBEGIN : batch->context.now;
	return expiry_backlog_start(stream, before, batch->context.now);
}

/*
 * The cutoff for a result of clock_less().  In a stream that is partitioned by time, it moves by
 * whole ranges, and stays until that result reaches *step.
 */
static Timestamp
cutoff_for(const Batch *batch, const Expiry *expiry, Timestamp clock, Timestamp *step)
{
	Timestamp lower;

	if (expiry->kind != EXPIRY_OF_STATE &&
		purge_range_around(batch->runtime, expiry, clock, &lower, step))
		return lower;
	*step = clock;
	return clock;
}

/* The time before which results may need rows that a joined stream has purged. */
static Timestamp
joined_horizon(const Expiry *expiry)
{
	Timestamp latest = DT_NOBEGIN;
	ListCell *cell;

	foreach(cell, expiry->plan->joined_tables)
	{
		const JoinedTable *table = lfirst(cell);
		Stream *above = catalog_stream_by_target(table->relid);
		RetentionState *horizon = above != NULL ? retention_state_read(above->id, NULL) : NULL;

		if (horizon != NULL && horizon->column == table->time.column &&
			!TIMESTAMP_IS_NOBEGIN(horizon->expired_before))
			latest = Max(latest, horizon->expired_before + table->time.slack);
	}
	return latest;
}

/* A moment less the period, as a value of the time column; DT_NOBEGIN without a period. */
static Timestamp
clock_less(const Expiry *expiry, TimestampTz moment)
{
	Datum time = TimestampTzGetDatum(moment);

	if (expiry->period == NULL)
		return DT_NOBEGIN;
	time = DirectFunctionCall2(timestamptz_mi_interval, time,
							   IntervalPGetDatum(unconstify(Interval *, expiry->period)));
	if (expiry->plan->type != TIMESTAMPTZOID)
		time = DirectFunctionCall1(timestamptz_timestamp, time);
	return DatumGetTimestamp(time);
}

/* A delta without its expired rows.  It is copied only if it has any. */
static Delta *
filter_delta(Expiry *expiry, TimeColumn time, Delta *delta)
{
	Filter filter = {.sink.put = filter_row, .expiry = expiry, .time = time};
	Delta *kept;

	if (time.column != 0)
		delta_replay(delta, &filter.sink);
	if (!filter.found_expired)
		return delta;

	kept = delta_create(delta->desc);
	filter.output = &kept->sink;
	delta_replay(delta, &filter.sink);
	kept->form = delta->form;
	delta_destroy(delta);
	return kept;
}

/* A RowSink that passes on the rows that have not expired, and counts the additions it drops. */
static void
filter_row(RowSink *sink, Row row, int64 weight)
{
	Filter *filter = (Filter *) sink;
	Expiry *expiry = filter->expiry;
	int position = filter->time.column - 1;
	bool has_expired = false;

	if (!row.nulls[position])
	{
		Timestamp time = expiry_time(expiry, row.values[position], filter->time.slack);

		has_expired = expiry_test_and_track(expiry, time);
		if (!has_expired && time < expiry->undecided_before)
			ereport(ERROR, errcode(ERRCODE_ROW_MAY_BE_FINAL),
					errmsg_internal("a row became final during the backlog"));
	}
	filter->found_expired |= has_expired;
	if (filter->output == NULL)
		return;
	if (!has_expired)
		filter->output->put(filter->output, row, weight);
	else if (weight > 0)
		expiry->rows_dropped += weight;
}

/* A RowSink that passes on all rows, and lets the horizon know of those that will be stored. */
static void
track_row(RowSink *sink, Row row, int64 weight)
{
	Filter *filter = (Filter *) sink;
	Horizon *horizon = &filter->expiry->horizon;
	int position = filter->time.column - 1;

	if (DatumGetBool(row.values[filter->stored_flag - 1]) && !row.nulls[position])
	{
		Timestamp time = expiry_time(filter->expiry, row.values[position], filter->time.slack);

		horizon->oldest = Min(horizon->oldest, time);
	}
	filter->output->put(filter->output, row, weight);
}
