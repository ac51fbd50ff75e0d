/*
 * verify.c
 *	  streamext.verify(): compares a stream with its query.
 *
 * Under one snapshot the target is as of the stream's frontier, while the sources
 * have moved on by the backlog.  So the query runs over each source with its
 * backlog taken out again.  That needs no lock beyond a reader's, and uses none
 * of the stream's stages or state.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "tcop/tcopprot.h"
#include "utils/snapmgr.h"

#include "api/methods.h"
#include "api/verify_order.h"
#include "api/verify_tolerance.h"
#include "capture/capture.h"
#include "catalog/names.h"
#include "catalog/retention_state.h"
#include "catalog/streams.h"
#include "catalog/version.h"
#include "compat/compat.h"
#include "engine/clock.h"
#include "engine/engine.h"
#include "engine/owner/owner.h"
#include "engine/reject/rejects.h"
#include "engine/retention/expiry.h"
#include "engine/source.h"
#include "log/frontier.h"
#include "log/progress.h"
#include "plan/clock.h"
#include "plan/column_order.h"
#include "plan/plan.h"
#include "plan/prepare/appended.h"
#include "plan/stages/methods.h"
#include "plan/term.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "table/scan.h"
#include "term/scans.h"
#include "term/term.h"
#include "util/broken.h"

/* Passes rows on with their weights negated, or as that many single copies. */
typedef struct Reweigher
{
	RowSink sink;
	Delta *output;
} Reweigher;

PG_FUNCTION_INFO_V1(streamext_verify);

static void check_verifiable(const Stream *stream, const StreamPlan *plan);
static Delta *find_differences(const Stream *stream, const StreamPlan *plan, Query *query);
static Query *query_at_clock(Query *query, const Progress *progress);
static Delta *rewind_source(const Stream *stream, const StreamPlan *plan, const Source *source,
							const Frontier *frontier);
static void put_negated(RowSink *sink, Row row, int64 weight);
static void put_singly(RowSink *sink, Row row, int64 weight);
static bool has_aggregates(const StreamPlan *plan);

/* streamext.verify(stream): the rows that the stream lacks, plus those it should not have. */
Datum
streamext_verify(PG_FUNCTION_ARGS)
{
	Stream *stream = catalog_require_stream(PG_GETARG_OID(0));
	OwnerContext owner;
	List *relations;
	Query *query;
	StreamPlan *plan;

	stream_check_owner(stream);
	stream_check_format(stream);
	find_all_inheritors(stream->target, AccessShareLock, NULL);
	LockRelationOid(internal_relid(definition_name(stream->id)), AccessShareLock);
	stream = catalog_require_stream(stream->target);

	delta_scan_init();
	owner = engine_become_owner(stream);
	query = engine_definition(stream, &relations);
	plan = engine_compile(stream, query);
	check_verifiable(stream, plan);
	engine_leave_owner(owner);
	PG_RETURN_INT64(monitor_methods(stream)->verify(stream, query, plan));
}

/* MonitorMethods.verify for a local stream. */
int64
local_verify(const Stream *stream, Query *query, const StreamPlan *plan)
{
	OwnerContext owner = engine_become_owner(stream);
	List *orders;
	Delta *differences;
	int64 count;
	ListCell *cell;

	foreach(cell, plan_streamed_tables(query))
		find_all_inheritors(lfirst_oid(cell), AccessShareLock, NULL);

	orders = plan_column_orders(query);
	capture_push_snapshot(stream);
	differences = expiry_filter_stored(stream, plan, find_differences(stream, plan, query));
	differences = verify_disregard_order(differences, orders);
	count = differences->rows > 0 && has_aggregates(plan)
				? verify_count_beyond_tolerance(differences)
				: differences->magnitude;
	delta_destroy(differences);
	capture_pop_snapshot(stream);
	engine_leave_owner(owner);
	return count;
}

/* Raises unless the stream's rows follow from the present rows of its sources. */
static void
check_verifiable(const Stream *stream, const StreamPlan *plan)
{
	const char *reason = NULL;
	ListCell *cell;

	if (plan->lookups != NIL)
		reason = "It reads lookups, which may have changed since.";
	else if (plan->repeatability == REPEATABLE_NEVER)
		reason = "It calls functions that may not give the same result again.";
	else if (stream_has_final_rows(stream))
		reason = "Its final rows no longer follow their sources.";
	else if (stream_outlives_sources(stream))
		reason = "It keeps what it derived from rows that retention has removed.";
	else if (appended_widths(stream->choices) != NIL)
		reason = "Its older rows lack the columns that were appended to it.";
	foreach(cell, plan->sources)
	{
		const Source *source = lfirst(cell);

		if (source->mode != SOURCE_ALL)
			reason = "It reads events, which its sources do not keep.";
		else if (source->facts.has_uncounted_rows)
			reason = "It was created WITH NO DATA on a table that had rows.";
	}
	if (reason != NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("stream \"%s\" cannot be verified", get_rel_name(stream->target)),
				errdetail_internal("%s", reason),
				errhint("Only a stream that follows from its sources' present rows can be."));
	check_table_columns(stream->target, plan->result->desc);
}

/*
 * The query's rows less the stream's.  A stream that is stopped or rebuilding
 * is compared with the sources and the clock as they are.
 */
static Delta *
find_differences(const Stream *stream, const StreamPlan *plan, Query *query)
{
	QueryEnvironment *environment = create_queryEnv();
	Progress progress = {.stream_id = stream->id};
	Delta *differences = delta_create(plan->result->desc);
	bool rewinds = !stream_is_stopped(stream) && stream->rebuild == NULL &&
				   progress_read(&progress, GetActiveSnapshot());
	List *rewound = NIL;
	PlannedStmt *statement;
	ListCell *cell;

	if (plan_reads_clock(plan))
		query = query_at_clock(query, rewinds ? &progress : NULL);
	foreach(cell, plan->sources)
	{
		const Source *source = lfirst(cell);
		Delta *rows = rewind_source(stream, plan, source, rewinds ? &progress.frontier : NULL);

		if (rows == NULL)
			continue;
		plan_replace_source(query, source, (double) rows->rows);
		term_bind_delta(environment, source->changes->id, rows);
		rewound = lappend(rewound, rows);
	}

	statement = plan_for_snapshot(query, stream->query_text);
	statement->jitFlags = 0;
	(void) term_execute(statement, stream->query_text, environment, 0, &differences->sink);
	foreach(cell, rewound)
		delta_destroy(lfirst(cell));

	scan_table(stream->target, plan->result->attnums, &differences->sink, -1);
	return delta_consolidate(differences, NULL);
}

/* A query as it is at the clocks of some progress, or at the present time if that is NULL. */
static Query *
query_at_clock(Query *query, const Progress *progress)
{
	TimestampTz now = clock_present();
	TimestampTz moments[CLOCK_KINDS] = {[CLOCK_FOLLOWED] = progress != NULL ? progress->clock : now,
										[CLOCK_REFRESHED] =
											progress != NULL ? progress->refreshed_clock : now};

	return clock_make_constant(query, moments);
}

/*
 * The rows that a source had at a frontier, or has if that is NULL, less the rejected
 * ones, each with weight 1.  NULL if the table has just those.
 */
static Delta *
rewind_source(const Stream *stream, const StreamPlan *plan, const Source *source,
			  const Frontier *frontier)
{
	Reweigher reweigher = {.sink = {.put = put_negated},
						   .output = delta_create(source->changes->desc)};
	Delta *rows;

	if (frontier != NULL)
	{
		int32 log_id = stream_source(stream, source->facts.relid)->log_id;
		bool found_chunks = false;
		Delta *backlog =
			delta_consolidate(source_read(source, internal_relid(log_table_name(log_id)), frontier,
										  NULL, &found_chunks),
							  NULL);

		delta_replay(backlog, &reweigher.sink);
		delta_destroy(backlog);
	}
	rejects_scan(stream, plan, &reweigher.sink, 1);
	if (reweigher.output->rows == 0)
		return NULL;

	scan_table(source->facts.relid, source->changes->attnums, &reweigher.output->sink, 1);
	rows = delta_consolidate(reweigher.output, NULL);
	if (rows->retractions > 0 && frontier != NULL)
		report_broken(psprintf("the change log of \"%s\" adds rows that the table does not have",
							   get_rel_name(source->facts.relid)));

	reweigher = (Reweigher){.sink = {.put = put_singly}, .output = delta_create(rows->desc)};
	delta_replay(rows, &reweigher.sink);
	delta_destroy(rows);
	return reweigher.output;
}

/* A RowSink that undoes changes. */
static void
put_negated(RowSink *sink, Row row, int64 weight)
{
	delta_add(((Reweigher *) sink)->output, row, -weight);
}

/* A RowSink that turns a row of weight N into N rows of weight 1. */
static void
put_singly(RowSink *sink, Row row, int64 weight)
{
	for (int64 i = 0; i < weight; i++)
		delta_add(((Reweigher *) sink)->output, row, 1);
}

/* Whether a plan groups rows, which may round floats differently and swap equal values. */
static bool
has_aggregates(const StreamPlan *plan)
{
	ListCell *cell;

	foreach(cell, plan->stages)
	{
		if (stage_methods(lfirst(cell))->may_round_differently)
			return true;
	}
	return false;
}
