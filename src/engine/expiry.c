/*
 * expiry.c
 *	  Keeps changes to expired rows out of a batch, and decides when to purge.
 *
 * A batch has one cutoff.  Additions and retractions before it are both dropped,
 * so nothing looks for a row that has been purged.  For the same reason a cutoff
 * that has had any effect is stored, and no later one is earlier, whatever happens
 * to the clock or the retention.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "engine/expiry.h"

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
} Filter;

static Timestamp clock_less(const Interval *retention, Oid type);
static Delta *filter_delta(Expiry *expiry, TimeColumn time, Delta *delta);
static void filter_row(RowSink *sink, Row row, int64 weight);

/* The expiry plan of a stream; NULL if it has no time column. */
ExpiryPlan *
expiry_compile(const Stream *stream, const StreamPlan *plan)
{
	Horizon *horizon = horizon_read(stream->id, NULL);

	return horizon != NULL ? plan_expiry(plan, horizon->column) : NULL;
}

/* Fixes the batch's cutoff.  In a stream that is partitioned by time, it moves by whole ranges. */
void
expiry_begin(Batch *batch)
{
	const Runtime *runtime = batch->runtime;
	Horizon *stored;
	Expiry *expiry;

	if (runtime->expiry == NULL)
		return;
	stored = horizon_read(runtime->stream->id, NULL);
	if (stored == NULL)
		report_broken("its record of expired rows is gone");

	batch->expiry = expiry = palloc(sizeof(Expiry));
	*expiry = (Expiry){runtime->expiry, *stored, *stored};
	expiry->clock = clock_less(stream_retention(runtime->stream), expiry->plan->type);
	if (!purge_range_around(runtime, expiry, expiry->clock, &expiry->cutoff, &expiry->step))
		expiry->cutoff = expiry->step = expiry->clock;
	expiry->cutoff = Max(expiry->cutoff, stored->expired_before);
	if (batch->filling)
		expiry->horizon.oldest = DT_NOBEGIN;
}

/* The sink to which a stage's blocks are to send what is meant for this one. */
RowSink *
expiry_guard_input(Batch *batch, const Stage *stage, RowSink *sink)
{
	Filter *filter;

	if (batch->expiry == NULL || batch->expiry->plan->stages[stage->output->id].input.column == 0)
		return sink;
	filter = palloc(sizeof(Filter));
	*filter = (Filter){
		{filter_row}, batch->expiry, batch->expiry->plan->stages[stage->output->id].input, sink};
	return &filter->sink;
}

/* A stage's changes without those to expired rows.  The delta is consumed. */
Delta *
expiry_filter_output(Batch *batch, const Stage *stage, Delta *delta)
{
	if (batch->expiry == NULL)
		return delta;
	return filter_delta(batch->expiry, batch->expiry->plan->stages[stage->output->id].output,
						delta);
}

/* The same for the changes to the stream's table. */
Delta *
expiry_filter_result(Batch *batch, Delta *delta)
{
	if (batch->expiry == NULL)
		return delta;
	return filter_delta(batch->expiry, batch->expiry->plan->result, delta);
}

/* Purges if anything stored has expired, stores the horizon, and asks for the next purge. */
void
expiry_finish(Batch *batch)
{
	Expiry *expiry = batch->expiry;
	Horizon *horizon;
	Timestamp next;

	if (expiry == NULL)
		return;
	horizon = &expiry->horizon;
	if (horizon->oldest < expiry->cutoff)
		purge_expired(batch);
	if (horizon->expired_before != expiry->stored.expired_before ||
		horizon->oldest != expiry->stored.oldest ||
		horizon->rows_dropped != expiry->stored.rows_dropped)
		horizon_store(horizon);

	/* What has expired and is still there is a partition that could not be locked. */
	next = horizon->oldest < expiry->cutoff ? DT_NOBEGIN : Max(horizon->oldest, expiry->step);
	if (TIMESTAMP_IS_NOBEGIN(next))
		batch_due_by(batch, GetCurrentTimestamp() + SHORTEST_WAIT);
	else if (!TIMESTAMP_IS_NOEND(next) && !TIMESTAMP_IS_NOBEGIN(expiry->clock))
		batch_due_by(
			batch, GetCurrentTimestamp() +
					   Max(Min(next, expiry->clock + LONGEST_WAIT) - expiry->clock, SHORTEST_WAIT));
}

/* Rows like a stream's, less those that had expired as of the active snapshot.  Consumes them. */
Delta *
expiry_filter_stored(const Stream *stream, const StreamPlan *plan, Delta *delta)
{
	Horizon *horizon = horizon_read(stream->id, GetActiveSnapshot());
	Expiry expiry = {0};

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

/* Whether what has this time has expired.  The horizon follows: the caller drops it, or keeps it.
 */
bool
expiry_judge(Expiry *expiry, Timestamp time)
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

/* The present less the retention, which may be NULL, as a time of a column of this type. */
static Timestamp
clock_less(const Interval *retention, Oid type)
{
	Datum time = TimestampTzGetDatum(GetCurrentTimestamp());

	if (retention == NULL)
		return DT_NOBEGIN;
	time = DirectFunctionCall2(timestamptz_mi_interval, time, IntervalPGetDatum(retention));
	if (type != TIMESTAMPTZOID)
		time = DirectFunctionCall1(timestamptz_timestamp, time);
	return DatumGetTimestamp(time);
}

/* A delta without its expired rows.  It is copied only if it has any. */
static Delta *
filter_delta(Expiry *expiry, TimeColumn time, Delta *delta)
{
	Filter filter = {{filter_row}, expiry, time};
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

/* The RowSink of a Filter. */
static void
filter_row(RowSink *sink, Row row, int64 weight)
{
	Filter *filter = (Filter *) sink;
	Expiry *expiry = filter->expiry;
	int position = filter->time.column - 1;
	bool has_expired =
		!row.nulls[position] &&
		expiry_judge(expiry, expiry_time(expiry, row.values[position], filter->time.slack));

	filter->found_expired |= has_expired;
	if (filter->output == NULL)
		return;
	if (!has_expired)
		filter->output->put(filter->output, row, weight);
	else if (weight > 0)
		expiry->horizon.rows_dropped += weight;
}
