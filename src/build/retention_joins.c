/*
 * retention_joins.c
 *	  Refuses joins that could not revise their results once rows have expired.
 *
 * A join finds the partners of a changed row in the other input's table.  If that is a stream
 * whose rows expire unseen, the results made from them would stay as they were for ever.  That
 * is harmless only if the joining stream's own retention has removed those results by then,
 * or they are final.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "build/retention_joins.h"
#include "catalog/names.h"
#include "catalog/options.h"
#include "catalog/retention_state.h"
#include "catalog/streams.h"
#include "compat/compat.h"
#include "engine/engine.h"
#include "engine/owner/owner.h"
#include "engine/retention/retention.h"
#include "plan/expiry.h"
#include "plan/plan.h"

/* The offsets of two time zones differ by no more than this. */
#define MOST_HOURS_BETWEEN_ZONES 26

#define FEWEST_DAYS_PER_MONTH 28
#define FEWEST_DAYS_PER_YEAR 365

/* One side of a join between two streams. */
typedef struct Side
{
	const Stream *stream;
	const StreamPlan *plan;
	const ExpiryPlan *expiry; /* NULL if it has no time column */
} Side;

static void check_both_ways(Side own, const Stream *before);
static Side describe_side(const Stream *stream, const StreamPlan *plan);
static Side lock_other_side(int32 stream_id);
static bool joins_table(const StreamPlan *plan, Oid relid);
static bool outlasts(Side joiner, Side joined);
static Interval longest_stay(Side joiner, Side joined);
static bool is_no_longer(const Interval *a, const Interval *b, int64 margin);
static void name_compiled_stream(void *name);
pg_noreturn static void refuse_join(Side joiner, Side joined);

/* Checks a stream that is being created or replaced against the streams above and below it. */
void
retention_check_new_joins(const Stream *stream, const StreamPlan *plan)
{
	check_both_ways(describe_side(stream, plan), NULL);
}

/*
 * Checks the joins by and to a stream whose options these DefElems have changed.  Its new
 * options have not been stored yet.
 */
void
retention_check_altered_joins(const Stream *stream, List *changes)
{
	bool names_period = false;
	bool names_column = false;
	ListCell *cell;

	foreach(cell, changes)
	{
		names_period |= strcmp(lfirst_node(DefElem, cell)->defname, "retention") == 0 ||
						strcmp(lfirst_node(DefElem, cell)->defname, "final_after") == 0;
		names_column |= strcmp(lfirst_node(DefElem, cell)->defname, "time_column") == 0;
	}

	/* The stored options say how the stream was only if its time column is the same. */
	if (names_column)
		check_both_ways(describe_side(stream, NULL), NULL);
	else if (names_period)
		check_both_ways(describe_side(stream, NULL), catalog_stream_by_id(stream->id));
}

/* Refuses the joins by and to a stream that are unsafe, unless they were so with "before" too. */
static void
check_both_ways(Side own, const Stream *before)
{
	Side former = {.stream = before, .plan = own.plan, .expiry = own.expiry};
	ListCell *cell;

	foreach(cell, own.stream->sources)
	{
		Stream *above = catalog_stream_by_target(((StreamSource *) lfirst(cell))->relid);
		Side joined;

		if (above == NULL || !joins_table(own.plan, above->target))
			continue;
		engine_lock_stream(above, true);
		if (retention_state_read(above->id, NULL) == NULL)
			continue;
		joined = lock_other_side(above->id);
		if (joined.plan != NULL && outlasts(own, joined) &&
			(before == NULL || !outlasts(former, joined)))
			refuse_join(own, joined);
	}

	if (stream_retention(own.stream) == NULL)
		return;
	foreach(cell, catalog_readers_of(own.stream->target))
	{
		const StreamSource *reader = lfirst(cell);
		Side joiner;

		if ((reader->needs & NEEDS_ROWS) == 0)
			continue;
		joiner = lock_other_side(reader->stream_id);
		if (joiner.plan != NULL && joins_table(joiner.plan, own.stream->target) &&
			outlasts(joiner, own) && (before == NULL || !outlasts(joiner, former)))
			refuse_join(joiner, own);
	}
}

/* Describes a stream, which is compiled as its owner if the plan is NULL. */
static Side
describe_side(const Stream *stream, const StreamPlan *plan)
{
	if (plan == NULL)
	{
		OwnerContext owner = engine_become_owner(stream);
		ErrorContextCallback context = {
			.previous = error_context_stack, .callback = name_compiled_stream, .arg = stream->name};
		List *relations;

		error_context_stack = &context;
		plan = engine_compile(stream, engine_definition(stream, &relations));
		error_context_stack = context.previous;
		engine_leave_owner(owner);
	}
	return (Side){.stream = stream, .plan = plan, .expiry = expiry_compile(stream, plan)};
}

/* Locks and describes a stream.  The result is empty if it is gone, or only a subscriber. */
static Side
lock_other_side(int32 stream_id)
{
	Stream *stream = catalog_stream_by_id(stream_id);

	if (stream != NULL)
		engine_lock_stream(stream, true);
	stream = catalog_stream_by_id(stream_id);
	if (stream == NULL || !OidIsValid(internal_relid(definition_name(stream_id))))
		return (Side){0};
	return describe_side(stream, NULL);
}

/* Whether a plan's joins read the rows of this table from the table itself. */
static bool
joins_table(const StreamPlan *plan, Oid relid)
{
	ListCell *cell;

	foreach(cell, plan->sources)
	{
		const Source *source = lfirst(cell);

		if (source->facts.relid == relid && source->table_is_joined)
			return true;
	}
	return false;
}

/* Whether a stream can keep results after the rows that it joined for them have expired unseen. */
static bool
outlasts(Side joiner, Side joined)
{
	Interval stay;
	ListCell *cell;

	if (joined.expiry == NULL || joined.expiry->is_captured ||
		stream_retention(joined.stream) == NULL)
		return false;
	if (joiner.expiry == NULL || stream_change_period(joiner.stream) == NULL)
		return true;
	stay = longest_stay(joiner, joined);
	foreach(cell, joiner.expiry->joined_tables)
	{
		const JoinedTable *table = lfirst(cell);

		if (table->relid == joined.stream->target &&
			(table->time.column != joined.expiry->result.column ||
			 !is_no_longer(&stay, stream_retention(joined.stream), table->time.slack)))
			return true;
	}
	return false;
}

/* How long the joiner's rows change, plus all by which its horizon can trail that of the stream it
 * joins. */
static Interval
longest_stay(Side joiner, Side joined)
{
	const char *zone = stream_option(&(Stream){.options = joiner.stream->settings}, "TimeZone");
	const char *other = stream_option(&(Stream){.options = joined.stream->settings}, "TimeZone");
	Datum stay = IntervalPGetDatum(stream_change_period(joiner.stream));

	if (stream_final_after(joiner.stream) == NULL &&
		purge_goes_by_partitions(joiner.stream, joiner.expiry))
	{
		Datum every =
			DirectFunctionCall3(interval_in, CStringGetDatum(llast(joiner.stream->partitioning)),
								ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));

		stay = DirectFunctionCall2(interval_pl, stay, every);
	}
	if (joiner.expiry->type != TIMESTAMPTZOID && strcmp(zone, other) != 0)
		DatumGetIntervalP(stay)->time += MOST_HOURS_BETWEEN_ZONES * USECS_PER_HOUR;
	return *DatumGetIntervalP(stay);
}

/* Whether period a plus a margin of microseconds is at most period b, whenever they end. */
static bool
is_no_longer(const Interval *a, const Interval *b, int64 margin)
{
	int64 months = (int64) b->month - a->month;
	int64 days = (int64) b->day - a->day;

	/* A day can be an hour shorter or longer. */
	if (months != 0 || days != 0)
		margin += USECS_PER_HOUR;
	if (months < 0)
		days += months * MOST_DAYS_PER_MONTH;
	else
		days += months / MONTHS_PER_YEAR * FEWEST_DAYS_PER_YEAR +
				months % MONTHS_PER_YEAR * FEWEST_DAYS_PER_MONTH;
	return (double) days * USECS_PER_DAY + (double) (b->time - a->time) >= (double) margin;
}

/* An error context for compiling the stream of this name. */
static void
name_compiled_stream(void *name)
{
	errcontext("looking for joins to a stream with retention in stream \"%s\"", (char *) name);
}

/* Raises the error for a join of which outlasts() is true. */
static void
refuse_join(Side joiner, Side joined)
{
	ereport(
		ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		errmsg("stream \"%s\" cannot join stream \"%s\" and outlast its retention",
			   joiner.stream->name, joined.stream->name),
		errdetail("It could not revise the results of rows that have expired."),
		errhint(
			"Read the other input as a lookup, without STREAMING; or give \"%s\" a "
			"retention of its own, shorter than that of \"%s\" and by a time that comes "
			"from its column \"%s\"; or keep recent rows by a condition on the clock instead of a "
			"retention.",
			joiner.stream->name, joined.stream->name,
			get_attname(joined.stream->target, (AttrNumber) joined.expiry->result.column, false)));
}
