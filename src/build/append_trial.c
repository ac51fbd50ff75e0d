/*
 * append_trial.c
 *	  Checks that appended columns can be computed for the rows that a stream may retract.
 *
 * The retraction of a source row evaluates the whole query, also the columns that were appended
 * after the row came.  If one of those fails, as 10 / quantity does for a zero, the very change
 * that corrects the row stops the stream, and nothing but the loss of its history restarts it.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "build/append_trial.h"
#include "engine/clock.h"
#include "engine/engine.h"
#include "engine/reject/rejects.h"
#include "plan/clock.h"
#include "term/scans.h"
#include "term/term.h"
#include "util/subtransaction.h"

/* One run of a stream's query as a plain one */
typedef struct QueryTrial
{
	const Stream *stream;
	Query *query; /* as it is stored */
} QueryTrial;

static bool retracts_table_rows(const StreamPlan *plan);
static ErrorData *try_query(const Stream *stream, Query *query);
static void run_query(void *arg);
static void discard_row(RowSink *sink, Row row, int64 weight);

/*
 * Raises an error if a stream's new query fails on the present rows of its sources, and its former
 * one does not.  Run it as the owner, with writers locked out.
 */
void
append_try_on_sources(const FormerStream *former, const Stream *stream, const StreamPlan *plan)
{
	ErrorData *error;

	if (!retracts_table_rows(plan))
		return;
	error = try_query(stream, engine_stored_query(stream));
	if (error == NULL || try_query(stream, former->query) != NULL)
		return;
	ereport(ERROR, errcode(error->sqlerrcode),
			errmsg("the new columns of stream \"%s\" fail for a row that its sources have",
				   stream->name),
			errdetail("The error is: %s.", error->message),
			errhint("Correct that row first, or guard the expression.  Otherwise a change to the "
					"row would stop the stream."));
}

/* Whether a plan reads no events, and some source whose rows can be updated or deleted. */
static bool
retracts_table_rows(const StreamPlan *plan)
{
	bool retracts = false;
	ListCell *cell;

	foreach(cell, plan->sources)
	{
		const Source *source = lfirst(cell);

		if (source->mode != SOURCE_ALL)
			return false;
		retracts |= !source->changes->append_only;
	}
	return retracts;
}

/* Runs a stored query and undoes its effects.  Returns its error if a row causes that, or NULL. */
static ErrorData *
try_query(const Stream *stream, Query *query)
{
	Stream unmasked = *stream;
	ErrorData *error;

	unmasked.choices = NIL;
	error = subtransaction_run(run_query, &(QueryTrial){.stream = &unmasked, .query = query},
							   SUBTRANSACTION_ROLL_BACK | SUBTRANSACTION_FREE_MEMORY);
	if (error != NULL && !is_data_error(error->sqlerrcode))
		ReThrowError(error);
	return error;
}

/* The SubtransactionAction that runs a QueryTrial under the latest snapshot. */
static void
run_query(void *arg)
{
	const QueryTrial *trial = arg;
	const char *text = trial->stream->query_text;
	TimestampTz now = clock_present();
	TimestampTz moments[CLOCK_KINDS] = {[CLOCK_FOLLOWED] = now, [CLOCK_REFRESHED] = now};
	RowSink sink = {.put = discard_row};
	List *relations;
	Query *query;

	delta_scan_init();
	PushCopiedSnapshot(GetLatestSnapshot());
	query = engine_prepare(trial->stream, copyObject(trial->query), &relations);
	(void) term_execute(plan_for_snapshot(clock_make_constant(query, moments), text), text,
						create_queryEnv(), 0, &sink);
	PopActiveSnapshot();
}

/* A RowSink that keeps nothing. */
static void
discard_row(RowSink *sink, Row row, int64 weight)
{
}
