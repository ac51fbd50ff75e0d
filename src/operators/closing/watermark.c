/*
 * watermark.c
 *	  Moves a watermark with the events of a batch, and records those that are late.
 *
 * The watermark moves only between transactions, and silence is measured between their commits.
 * So it is a function of the events, however they fall into batches.  Only the silence after the
 * last event is measured by the clock.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "catalog/streams.h"
#include "functions/period.h"
#include "operators/closing/watermark.h"
#include "operators/state.h"
#include "plan/rejects.h"
#include "row/row_json.h"

static void end_transaction(Watermark *watermark);
static void pass_silence(Watermark *watermark, TimestampTz until);
static bool reads_batches(const OperatorContext *context);

/* The watermark as the last batch, or an earlier stage of this one, has left it. */
Watermark
watermark_read(OperatorContext *context, const WatermarkStage *stage)
{
	Watermark watermark = {.context = context,
						   .stage = stage,
						   .reached = DT_NOBEGIN,
						   .at_last_event = DT_NOBEGIN,
						   .last_commit = DT_NOBEGIN,
						   .records = delta_create(stage->late->desc)};
	State *progress = state_open(context, stage->progress, NULL);
	const Row *stored = state_get(progress, row_create(WATERMARK_COLUMNS));

	if (stored != NULL)
	{
		watermark.reached = row_int64(*stored, WATERMARK_REACHED);
		watermark.at_last_event = row_int64(*stored, WATERMARK_AT_LAST_EVENT);
		watermark.last_commit = row_int64(*stored, WATERMARK_LAST_COMMIT);
		watermark.late_events = row_int64(*stored, WATERMARK_LATE_EVENTS);
	}
	state_close(progress);
	return watermark;
}

/* The time that a stored watermark has reached. */
int64
watermark_reached(OperatorContext *context, const WatermarkStage *stage)
{
	Watermark watermark = watermark_read(context, stage);

	delta_destroy(watermark.records);
	return watermark.reached;
}

/*
 * Takes the next event in order of arrival, and leaves "reached" at what that is to be judged by.
 * Returns false for one whose time is null or infinite, which is rejected.
 */
bool
watermark_take_event(Watermark *watermark, Row event, int64 *time)
{
	const WatermarkStage *stage = watermark->stage;
	TimestampTz commit = row_int64(event, stage->commit_column);
	int128 delayed;

	if (!watermark->is_in_transaction || commit > watermark->last_commit)
	{
		if (commit > watermark->last_commit)
			end_transaction(watermark);
		if (stage->timeout > 0 && watermark->last_commit <= commit - stage->timeout &&
			!reads_batches(watermark->context))
			pass_silence(watermark, commit);
		watermark->is_in_transaction = watermark->has_changed = true;
		watermark->last_commit = Max(watermark->last_commit, commit);
		watermark->commit_time = time_of_moment(commit, stage->type);
		watermark->at_last_event = Max(watermark->at_last_event, watermark->reached);
	}

	if (event.nulls[stage->time_column - 1] ||
		!time_from_datum(event.values[stage->time_column - 1], stage->type, time))
	{
		watermark_reject_event(watermark, event);
		return false;
	}
	delayed = (int128) credible_time(*time, watermark->commit_time) - stage->delay;
	if (delayed >= MIN_TIMESTAMP && delayed > watermark->at_last_event)
		watermark->at_last_event = (int64) delayed;
	return true;
}

/*
 * Moves the watermark past the batch's last transaction, and past any silence since.  While bad
 * events are being sifted out, a step can end in the middle of a transaction, so that stays open.
 */
void
watermark_end_events(Watermark *watermark)
{
	const Rationing *rationing = watermark->context->rationing;

	if (rationing != NULL && rationing->is_sifting)
		return;
	end_transaction(watermark);
	if (!watermark->context->leaves_backlog)
		pass_silence(watermark, watermark->context->now);
}

/* Counts and records an event that has no open window. */
void
watermark_reject_event(Watermark *watermark, Row event)
{
	const WatermarkStage *stage = watermark->stage;
	int64 time;
	ErrorData error = {.sqlerrcode = ERRCODE_DATA_EXCEPTION,
					   .message = "event is in no open window",
					   .detail = "Its time is null or infinite."};

	if (!event.nulls[stage->time_column - 1] &&
		time_from_datum(event.values[stage->time_column - 1], stage->type, &time))
		error.detail = "The watermark had passed the end of its window.";
	watermark->late_events++;
	watermark_record_event(watermark, event, &error);
}

/* Adds an event to what streamext.rejected_rows shows. */
void
watermark_record_event(Watermark *watermark, Row event, const ErrorData *error)
{
	const WatermarkStage *stage = watermark->stage;

	watermark_record_error(watermark,
						   row_as_json(stage->ordered.stage.input_desc, event, stage->shown_columns,
									   stage->shown_names),
						   error);
}

/* Adds a jsonb object to what streamext.rejected_rows shows. */
void
watermark_record_error(Watermark *watermark, Datum data, const ErrorData *error)
{
	Row record = row_create(watermark->records->desc->natts);

	row_set(record, 1, data);
	set_reject_columns(record, 2, error);
	delta_add(watermark->records, record, 1);
}

/* Asks for a batch at the moment when silence will have brought the watermark to this time. */
void
watermark_request_batch(const Watermark *watermark, int64 time)
{
	int64 timeout = watermark->stage->timeout;

	if (timeout > 0 && watermark->at_last_event != DT_NOBEGIN)
		operator_request_batch(
			watermark->context,
			(TimestampTz) Min(watermark->last_commit +
								  Max((int128) time - watermark->at_last_event, timeout),
							  END_TIMESTAMP));
}

/* Stores the watermark if it has changed, and the records.  It cannot be used afterwards. */
void
watermark_write(Watermark *watermark)
{
	const WatermarkStage *stage = watermark->stage;
	Row row = row_create(WATERMARK_COLUMNS);
	State *progress;

	if (watermark->records->rows > 0)
		state_apply(watermark->context, stage->late, false, &watermark->records);
	delta_destroy(watermark->records);
	if (!watermark->has_changed)
		return;

	row.nulls[WATERMARK_SHOWN - 1] = true;
	if (watermark->reached != DT_NOBEGIN)
		row_set(row, WATERMARK_SHOWN,
				TimestampTzGetDatum(moment_of_time(watermark->reached, stage->type)));
	row_set(row, WATERMARK_LATE_EVENTS, Int64GetDatum(watermark->late_events));
	row_set(row, WATERMARK_REACHED, Int64GetDatum(watermark->reached));
	row_set(row, WATERMARK_AT_LAST_EVENT, Int64GetDatum(watermark->at_last_event));
	row_set(row, WATERMARK_LAST_COMMIT, TimestampTzGetDatum(watermark->last_commit));
	progress = state_open(watermark->context, stage->progress, NULL);
	state_put(progress, row);
	state_close(progress);
}

/* Lets the events of the last transaction move the watermark, unless they already have. */
static void
end_transaction(Watermark *watermark)
{
	watermark->has_changed |= watermark->at_last_event > watermark->reached;
	watermark->reached = Max(watermark->reached, watermark->at_last_event);
	watermark->is_in_transaction = false;
}

/* Moves the watermark on by the time since the last event, if that is at least the timeout. */
static void
pass_silence(Watermark *watermark, TimestampTz until)
{
	int64 timeout = watermark->stage->timeout;
	int64 reached;

	if (timeout == 0 || watermark->at_last_event == DT_NOBEGIN ||
		until - watermark->last_commit < timeout)
		return;
	reached = watermark->at_last_event + (until - watermark->last_commit);
	watermark->has_changed |= reached > watermark->reached;
	watermark->reached = Max(watermark->reached, reached);
}

/*
 * Whether the stream reads another.  A gap between the batches of that one is no proof of silence,
 * since it may have had a backlog.
 */
static bool
reads_batches(const OperatorContext *context)
{
	ListCell *cell;

	foreach(cell, context->terms.cache->plan->sources)
	{
		if (catalog_stream_holding(((const Source *) lfirst(cell))->facts.relid) != NULL)
			return true;
	}
	return false;
}
