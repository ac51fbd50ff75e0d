/*
 * event_sources.c
 *	  Checks that what a new stream reads as events are events.
 *
 * The inserts of a stream that revises its rows, as an aggregate does, are only each
 * row's first version, and which version that is depends on how changes fell into
 * batches.  So such a stream is never read as events unless the query says so.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "build/event_sources.h"
#include "catalog/options.h"
#include "catalog/streams.h"
#include "engine/engine.h"
#include "engine/owner/owner.h"
#include "plan/event_sources.h"
#include "plan/plan.h"

static void check_inferred(ParseState *pstate, const InferredEvents *events);
static void warn_of_first_versions(Query *prepared, List *checked);
static void check_event_readers(const Stream *replaced, Query *prepared, Oid source);
static bool is_revised_stream(Oid relid);
static bool stream_only_appends(const Stream *stream);
static bool only_appends(const StreamPlan *plan);

/* Checks the query of a new stream.  "replaced" is the stream that it replaces, or NULL. */
void
check_event_sources(ParseState *pstate, CheckedQuery query, const Stream *replaced)
{
	List *inferred = NIL;
	ListCell *cell;

	foreach(cell, query.inferred)
	{
		check_inferred(pstate, lfirst(cell));
		inferred = lappend_oid(inferred, ((InferredEvents *) lfirst(cell))->relid);
	}
	warn_of_first_versions(query.prepared, inferred);

	if (replaced != NULL)
		check_event_readers(replaced, query.prepared, replaced->target);
}

/* Refuses a query whose closed windows could change, with errors that point at its EMIT clause. */
void
check_closing(ParseState *pstate, Query *prepared, int location)
{
	ParseCallbackState position;

	setup_parser_errposition_callback(&position, pstate, location);
	if (!only_appends(plan_compile(prepared, NIL, false)))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("the rows of this query could change after their window has closed"),
				errdetail("It ranks, groups or limits closed windows, or combines them with rows "
						  "that can be revised."),
				errhint("Make a stream of the closed windows, and do the rest in a stream below."));
	cancel_parser_errposition_callback(&position);
}

/* Refuses to read a bare STREAMING stream as events if its rows are revised. */
static void
check_inferred(ParseState *pstate, const InferredEvents *events)
{
	const char *name = get_rel_name(events->relid);

	if (is_revised_stream(events->relid))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("what depends on arrival cannot read stream \"%s\", whose rows can be "
					   "revised",
					   name),
				errdetail("It would count only the first version of each row."),
				errhint(REVISED_ROWS_HINT), parser_errposition(pstate, events->location));
	ereport(NOTICE, errmsg("reading \"%s\" as STREAMING INSERT", name),
			errdetail("The query depends on arrival, so updates and deletes revise nothing."));
}

/*
 * Warns of each stream whose rows are revised, and of which a query reads the inserts but
 * not the updates.  The tables in "checked" are known to be none of those.
 */
static void
warn_of_first_versions(Query *prepared, List *checked)
{
	List *exempt = list_concat(plan_tables_in_mode(prepared, SOURCE_UPDATES), checked);
	ListCell *cell;

	foreach(cell, list_difference_oid(plan_tables_in_mode(prepared, SOURCE_INSERTS), exempt))
	{
		if (is_revised_stream(lfirst_oid(cell)))
			ereport(WARNING, errcode(ERRCODE_WARNING),
					errmsg("STREAMING INSERT misses the revisions of rows in stream \"%s\"",
						   get_rel_name(lfirst_oid(cell))),
					errdetail("It sees each row as a batch first wrote it, such as a total that "
							  "is still growing."),
					errhint("To follow the present rows, write STREAMING without a mode."));
	}
}

/*
 * Tells of each table whose deletes will reach a new stream's old windows.  Nobody can purge a
 * stream, and final_after keeps those windows.
 */
void
notice_purged_windows(const Stream *stream, Query *prepared)
{
	ListCell *cell;

	if (stream_final_after(stream) != NULL)
		return;
	foreach(cell, plan_windowed_tables(prepared))
	{
		if (catalog_stream_holding(lfirst_oid(cell)) == NULL)
			ereport(NOTICE,
					errmsg("purging rows from \"%s\" will empty the old windows over it",
						   get_rel_name(lfirst_oid(cell))),
					errhint("To keep them, read it with STREAMING INSERT."));
	}
}

/*
 * Refuses a new query that would make a replaced stream revise its rows, if another reads
 * the inserts of "source", which is that stream or one below it, and so far only appends.
 */
static void
check_event_readers(const Stream *replaced, Query *prepared, Oid source)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, catalog_readers_of(source))
	{
		const StreamSource *record = lfirst(cell);
		const Stream *reader = catalog_stream_by_id(record->stream_id);

		if (reader == NULL)
			continue;
		if (record->needs == NEEDS_INSERT_EVENTS && !is_revised_stream(source) &&
			!only_appends(plan_compile(prepared, NIL, false)))
			ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
					errmsg("the new query of stream \"%s\" would revise rows that stream \"%s\" "
						   "reads as events",
						   replaced->name, reader->name),
					errhint("Give the new query a stream of its own, or drop stream \"%s\" first.",
							reader->name));
		if ((record->needs & NEEDS_ROWS) != 0)
			check_event_readers(replaced, prepared, reader->target);
	}
}

/* Whether a relation is a stream, or a partition of one, that can update or delete rows. */
static bool
is_revised_stream(Oid relid)
{
	const Stream *stream = catalog_stream_holding(relid);

	return stream != NULL && !stream_only_appends(stream);
}

/* Whether a stream's batches only insert. */
static bool
stream_only_appends(const Stream *stream)
{
	OwnerContext owner = engine_become_owner(stream);
	List *relations;
	StreamPlan *plan = engine_compile(stream, engine_definition(stream, &relations));

	engine_leave_owner(owner);
	return only_appends(plan);
}

/* Whether a plan's result only gains rows, given what the streams above it do. */
static bool
only_appends(const StreamPlan *plan)
{
	List *appending = NIL;
	ListCell *cell;

	check_stack_depth();
	if (plan_only_appends(plan, NIL))
		return true;
	foreach(cell, plan->sources)
	{
		const Source *source = lfirst(cell);
		const Stream *above = catalog_stream_holding(source->facts.relid);

		if (above != NULL && source->mode == SOURCE_ALL && stream_only_appends(above))
			appending = lappend_oid(appending, source->facts.relid);
	}
	return plan_only_appends(plan, appending);
}
