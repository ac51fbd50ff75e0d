/*
 * clock.c
 *	  Gives each batch its one reading of the clock, and stores that with the frontier.
 *
 * The clock is read before the snapshot is taken, so a batch sees all that had committed by its
 * time.  Streams that run under that snapshot share the reading.  If a stream has stored a later
 * time, because the system's clock has been set back, its group uses that one.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_db_role_setting.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/setting_defaults.h"
#include "engine/clock.h"
#include "engine/refresh.h"
#include "plan/clock.h"
#include "util/relcache_watch.h"

#define TEST_CLOCK "streamext.test_clock"

typedef struct ClockReading
{
	TimestampTz system_time;
	TimestampTz time;		/* the same, unless a test has set the clock */
	TimestampTz group_time; /* the latest that a stream of the running group has stored */
} ClockReading;

static ClockReading reading = {.system_time = DT_NOBEGIN};

/* Unused: what counts is the value that is stored for the database, not a process's own. */
static char *test_clock = NULL;

/* The database has no such value.  Looking that up would be 7% of a small batch. */
static bool lacks_test_clock = false;

static void read_as_of(TimestampTz system_time);
static TimestampTz time_at(TimestampTz system_time);
static void note_invalidation(Datum arg, Oid relid);
static bool check_test_clock(char **value, void **extra, GucSource source);
static TimestampTz parse_time(const char *text);

/* Defines streamext.test_clock. */
void
clock_define(void)
{
	DefineCustomStringVariable(
		TEST_CLOCK, "For tests: the time at which the clock of streams stands.",
		"Only ALTER DATABASE ... SET has an effect, as soon as it commits.", &test_clock, "",
		PGC_SUSET, GUC_NOT_IN_SAMPLE | GUC_SUPERUSER_ONLY, check_test_clock, NULL, NULL);
	relcache_watch(note_invalidation);
}

/* The time that a batch would read if it began at once. */
TimestampTz
clock_present(void)
{
	return time_at(GetCurrentTimestamp());
}

/* Reads the clock for the batches and fills that will run under the next snapshot. */
void
clock_read(void)
{
	read_as_of(GetCurrentTimestamp());
}

/* Keeps the clock of a prepared group from being earlier than that of any of its streams. */
void
clock_share(List *group, const BatchResult *results)
{
	ListCell *cell;

	reading.group_time = DT_NOBEGIN;
	if (list_length(group) == 1)
		return;
	foreach(cell, group)
	{
		const Runtime *runtime = results[foreach_current_index(cell)].outcome == BATCH_IDLE
									 ? runtime_find(lfirst(cell))
									 : NULL;
		Progress progress;

		if (runtime == NULL || !plan_reads_clock(runtime->plan))
			continue;
		progress = (Progress){.stream_id = runtime->stream->id, .tid = runtime->progress_tid};
		if (progress_read(&progress, GetActiveSnapshot()))
			reading.group_time = Max(reading.group_time, progress.clock);
	}
}

/* Sets the clocks of a batch, given its stream's stored progress. */
void
clock_begin(Batch *batch, const Progress *progress)
{
	/*
	 * A fill that has had no group to catch up goes by its statement, which precedes its snapshot.
	 */
	if (reading.system_time < GetCurrentStatementStartTimestamp())
		read_as_of(GetCurrentStatementStartTimestamp());

	batch->context.now = reading.time;
	if (plan_reads_clock(batch->runtime->plan))
		batch->context.now = Max(reading.time, Max(reading.group_time, progress->clock));
}

/*
 * Gives the plan's clocks their row, before its stages run.  A second attempt moves the refreshed
 * one too, since a row that is newer than that may have raised an error that the query would not.
 */
void
clock_bind(Batch *batch)
{
	const StreamPlan *plan = batch->runtime->plan;
	Datum now = TimestampTzGetDatum(batch->context.now);
	bool is_null = false;

	batch->refreshes |=
		plan->clocks[CLOCK_REFRESHED] != NULL && batch->context.terms.consolidate_first;
	for (ClockKind kind = 0; kind < CLOCK_KINDS; kind++)
	{
		Delta **delta;

		if (plan->clocks[kind] == NULL)
			continue;
		delta = batch_delta(batch, plan->clocks[kind]);
		*delta = delta_create(plan->clocks[kind]->desc);
		if (kind == CLOCK_FOLLOWED || batch->refreshes || batch_is_filling(batch))
			delta_add(*delta, (Row){.values = &now, .nulls = &is_null}, 1);
	}
}

/* Puts the clocks at which a batch has left its stream into the progress that is to be stored. */
void
clock_record(const Batch *batch, Progress *progress)
{
	const StreamPlan *plan = batch->runtime->plan;

	progress->clock = plan_reads_clock(plan) ? batch->context.now : DT_NOBEGIN;
	if (!refresh_is_needed(plan))
		progress->refreshed_at = progress->refreshed_clock = DT_NOBEGIN;
	else if (batch->refreshes || batch_is_filling(batch))
	{
		progress->refreshed_clock = batch->context.now;

		/* A second attempt that has moved only the clock must not put off the other parts. */
		if (batch->context.refreshes || batch_is_filling(batch) || plan->refresh.parts == NIL)
			progress->refreshed_at = batch->context.now;
	}
}

/* When the system's clock will have moved on as far as a moment lies after a batch's clock. */
TimestampTz
clock_to_system_time(const Batch *batch, TimestampTz moment)
{
	return moment == 0 || TIMESTAMP_NOT_FINITE(moment)
			   ? moment
			   : reading.system_time + (moment - batch->context.now);
}

/* A batch's clock, plus the time that has passed since that was read. */
TimestampTz
clock_with_elapsed_time(const Batch *batch)
{
	return batch->context.now + (GetCurrentTimestamp() - reading.system_time);
}

/* Takes a reading for this time of the system's clock. */
static void
read_as_of(TimestampTz system_time)
{
	reading = (ClockReading){
		.system_time = system_time, .time = time_at(system_time), .group_time = DT_NOBEGIN};
}

/* The time of the streams at this time of the system's clock. */
static TimestampTz
time_at(TimestampTz system_time)
{
	const char *fixed;

	AcceptInvalidationMessages();
	if (lacks_test_clock)
		return system_time;

	/* An invalidation that arrives during the lookup must count. */
	lacks_test_clock = true;
	fixed = setting_stored_default(TEST_CLOCK, MyDatabaseId, InvalidOid);
	if (fixed == NULL || fixed[0] == '\0')
		return system_time;
	lacks_test_clock = false;
	return parse_time(fixed);
}

/* Relcache callback: streamext.test_clock may have been set. */
static void
note_invalidation(Datum arg, Oid relid)
{
	if (!OidIsValid(relid) || relid == DbRoleSettingRelationId)
		lacks_test_clock = false;
}

/* The check hook of streamext.test_clock.  ALTER DATABASE calls it with PGC_S_TEST. */
static bool
check_test_clock(char **value, void **extra, GucSource source)
{
	/* PostgreSQL caches no stored setting, so it announces no change to one. */
	if (source == PGC_S_TEST)
		CacheInvalidateRelcacheByRelid(DbRoleSettingRelationId);
	if (source != PGC_S_TEST || (*value)[0] == '\0' || !TIMESTAMP_NOT_FINITE(parse_time(*value)))
		return true;
	GUC_check_errdetail("The time must be finite.");
	return false;
}

/* Reads a timestamptz, or raises an error. */
static TimestampTz
parse_time(const char *text)
{
	return DatumGetTimestampTz(DirectFunctionCall3(
		timestamptz_in, CStringGetDatum(text), ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
}
