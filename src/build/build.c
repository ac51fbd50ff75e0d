/*
 * build.c
 *	  Builds all that follows from a stream's definition: capture, state, indexes
 *	  and contents.  CREATE, OR REPLACE and REFRESH all end here.
 *
 * The order is: the locks of the streams connected to it; a lock against writers
 * on its sources; one snapshot.  Under that snapshot the streams above catch up
 * and this one is filled, so all show the same moment.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "build/build.h"
#include "build/notices.h"
#include "build/cluster.h"
#include "build/join_indexes.h"
#include "build/options.h"
#include "build/retention_joins.h"
#include "build/sources.h"
#include "capture/capture.h"
#include "capture/logical/slot.h"
#include "catalog/graph.h"
#include "catalog/names.h"
#include "catalog/streams.h"
#include "compat/compat.h"
#include "engine/build_tables.h"
#include "engine/engine.h"
#include "engine/owner/owner.h"
#include "engine/reliance/reliance.h"
#include "log/log.h"
#include "log/progress.h"
#include "plan/plan.h"
#include "plan/prepare/appended.h"
#include "plan/prepare/prepare.h"
#include "table/fill_progress.h"
#include "util/lock_table.h"
#include "util/relation.h"
#include "worker/await.h"
#include "worker/status.h"
#include "worker/worker.h"

#define MAX_STATE_TABLES 512

/* REFRESH drops a table with its indexes, types, trigger and TOAST table, and creates another. */
#define LOCKS_PER_STATE_TABLE 12

/* A build between begin_build() and its end, during which it runs as the stream's owner. */
typedef struct Build
{
	Stream *stream;
	Stream former; /* the record as it was */
	OwnerContext owner;
	Query *definition;
	List *relations; /* OIDs of all that the query reads */
	List *tables;	 /* OIDs of those that it streams */
	List *connected; /* the Streams in the groups of those tables, all locked */
} Build;

static Build begin_build(Stream *stream);
static void replan_captured_stream(Stream *stream);
static StreamPlan *plan_stream(Stream *stream, Query *definition, BuildKind kind);
static void lock_sources(const Build *build, LOCKMODE lockmode);
static void take_snapshot(const Build *build);
static List *lock_connected_streams(const Stream *stream, List *tables);
static void check_plan(const Stream *stream, const StreamPlan *plan);
static void check_state_tables(const StreamPlan *plan);
static bool reads_expanded_tables(const Stream *stream);

/*
 * Builds a stream whose table and view exist, in place of whatever it had.  The table's
 * rows have values for its first nformer columns.
 */
void
build_stream(Stream *stream, BuildKind kind, int nformer)
{
	List *widths = appended_widths(stream->choices);
	Build build = begin_build(stream);
	StreamPlan *plan;
	ListCell *cell;

	lock_sources(&build, ShareRowExclusiveLock);
	take_snapshot(&build);

	stream->sources = NIL;
	foreach(cell, build.tables)
	{
		bool has_uncounted_rows = !stream->with_data && relation_has_rows(lfirst_oid(cell), 1);

		stream->sources =
			lappend(stream->sources, source_describe(lfirst_oid(cell), has_uncounted_rows));
	}
	plan = plan_stream(stream, build.definition, kind);
	capture_start(stream);
	if (kind != BUILD_REFRESH)
		prepare_target(stream, plan, kind);
	fill_stream(stream, plan, kind, nformer, widths);

	engine_leave_owner(build.owner);
	release_sources(build.former.sources);
	if (kind != BUILD_REFRESH)
		give_creation_notices(stream, plan);
}

/* The first half of a concurrent build: starts capture, and records the stream as broken. */
void
announce_stream(Stream *stream, BuildKind kind)
{
	Build build = begin_build(stream);
	StreamPlan *plan;
	ListCell *cell;

	lock_sources(&build, ShareUpdateExclusiveLock);

	/* Even an empty table may have rows by the time of the snapshot. */
	stream->sources = NIL;
	foreach(cell, build.tables)
		stream->sources =
			lappend(stream->sources, source_describe(lfirst_oid(cell), !stream->with_data));
	plan = plan_stream(stream, build.definition, kind);
	capture_start(stream);
	prepare_target(stream, plan, kind);

	drop_state_tables(stream);
	progress_delete(stream->id);
	stream->broken = "its concurrent build has not finished";
	catalog_store_stream(stream);
	engine_leave_owner(build.owner);
	release_sources(build.former.sources);
	give_creation_notices(stream, plan);
}

/*
 * The second half of a concurrent build, for when all transactions that write to the sources are
 * being captured.  Returns false, having announced the stream again, if DDL has made it need more
 * logged.
 */
bool
fill_announced_stream(Stream *stream, BuildKind kind, int nformer)
{
	List *widths = appended_widths(stream->choices);
	Build build;
	ListCell *cell;

	stream->awaits_writers = false;
	replan_captured_stream(stream);
	if (stream->awaits_writers)
		return false;

	build = begin_build(stream);
	foreach(cell, stream->sources)
		log_prevent_trimming(
			internal_relid(log_table_name(((StreamSource *) lfirst(cell))->log_id)));
	take_snapshot(&build);
	fill_stream(stream, engine_compile(stream, build.definition), kind, nformer, widths);
	engine_leave_owner(build.owner);
	return true;
}

/*
 * Mends a locked stream's capture, and adds to it what a refresh will need.  The stream keeps its
 * plan.  Returns whether there may be writers that do not log all that.  Unless is_first, the
 * caller has waited for those since its last call.
 */
bool
extend_capture(Stream *stream, bool is_first)
{
	Stream fresh = *stream;
	Build build;
	bool has_changed;
	ListCell *cell;

	if (is_first && stream->broken == NULL)
		stream->broken = unconstify(char *, capture_known_gap(stream));
	if (is_first && stream->broken != NULL)
		renew_capture(stream);

	fresh.with_data = true;
	build = begin_build(&fresh);
	lock_sources(&build, AccessShareLock);
	fresh.sources = NIL;
	foreach(cell, build.tables)
		fresh.sources = lappend(fresh.sources, source_describe(lfirst_oid(cell), false));
	sources_note_needs(&fresh, compile_or_suggest_refresh(&fresh, build.definition));

	has_changed = sources_need_more_logged(&fresh, stream) ||
				  (is_first && (stream->broken != NULL || stream->awaits_writers));
	foreach(cell, stream->sources)
	{
		const StreamSource *source = lfirst(cell);

		if (capture_is_intact(source->relid, source->log_id))
			continue;

		/* Should the refresh fail, the mended capture must not hide what it has missed. */
		has_changed = true;
		if (stream->broken == NULL)
			stream->broken =
				psprintf("changes to \"%s\" were not captured", get_rel_name(source->relid));
	}
	if (has_changed)
	{
		lock_sources(&build, ShareUpdateExclusiveLock);
		sources_add_needs(stream, &fresh);
		sources_remove_damaged_triggers(stream);
		capture_start(stream);
		stream->awaits_writers = true;
		catalog_store_stream(stream);
	}
	engine_leave_owner(build.owner);
	return has_changed;
}

/* Plans a locked stream anew and leaves the fill to its next batch; see engine/rebuild.c. */
void
schedule_rebuild(Stream *stream, const char *reason)
{
	stream->rebuild = pstrdup(reason);
	replan_captured_stream(stream);
	status_clear_error(stream->target);
	status_reset_profile(stream->target);
	workers_wake_at_commit();
}

/*
 * Plans the changed query of a locked stream by the choices and facts that shaped its state, and
 * notes what that needs logged.  Returns NULL if it streams another table.  Run as owner.
 */
StreamPlan *
replan_over_state(Stream *stream)
{
	List *relations;
	Query *definition;
	List *tables;
	ListCell *cell;

	reliances_lock(stream);
	definition = engine_definition(stream, &relations);
	cluster_methods()->check_relations(relations);
	tables = plan_streamed_tables(definition);
	foreach(cell, tables)
	{
		if (stream_source(stream, lfirst_oid(cell)) == NULL)
			return NULL;
	}
	return plan_stream(stream, definition, BUILD_REFRESH);
}

/* The part of a build that needs no rows, for a stream whose shards do the rest.  Run as owner. */
void
plan_distributed_stream(Stream *stream, Query *definition, BuildKind kind)
{
	StreamPlan *plan;
	ListCell *cell;

	stream->is_distributed = true;
	stream->sources = NIL;
	foreach(cell, plan_streamed_tables(definition))
	{
		source_lock(lfirst_oid(cell),
					kind == BUILD_REBUILD ? AccessShareLock : ShareRowExclusiveLock);
		stream->sources = lappend(stream->sources, source_describe(lfirst_oid(cell), false));
		((StreamSource *) llast(stream->sources))->log_id = NO_LOG;
	}
	plan = plan_stream(stream, definition, kind);
	if (plan->refresh.polls || reads_expanded_tables(stream))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a distributed stream cannot follow tables that are behind a function, or "
					   "that it must read at intervals"),
				errhint("Name the tables in the query, and use only what can be captured."));
	stream->key_columns = plan->result->keyed ? plan->result->key : NIL;
	stream->broken = NULL;
	note_plan(stream, plan);
	catalog_store_stream(stream);
	if (kind == BUILD_CREATE)
		give_creation_notices(stream, plan);
}

/* Has the streams below one that was filled again take in the difference, before it commits. */
void
finish_refill(const Stream *stream)
{
	status_clear_error(stream->target);
	status_reset_profile(stream->target);
	await_request_after_fill(stream);
	if (catalog_readers_of(stream->target) == NIL)
		return;
	fill_progress_phase(FILL_CATCHING_UP_BELOW);
	engine_catch_up(engine_lock_group(stream->id), InvalidOid);
	PopActiveSnapshot();
}

/*
 * Becomes the owner of a stream that is to be planned by the present rules, and locks the streams
 * connected to it.  What its query relies on stays as it is until the commit.
 */
static Build
begin_build(Stream *stream)
{
	Build build = {.stream = stream, .former = *stream};

	build.owner = engine_become_owner(stream);
	stream->choices = NIL;
	reliances_lock(stream);
	build.definition = engine_definition(stream, &build.relations);
	build.tables = plan_streamed_tables(build.definition);
	build.connected = lock_connected_streams(stream, build.tables);
	return build;
}

/*
 * Plans anew and records a locked stream whose sources are being captured.  Writers are neither
 * locked out nor waited for.  If they must log more than before, it sets awaits_writers.
 */
static void
replan_captured_stream(Stream *stream)
{
	Build build = begin_build(stream);
	List *released = NIL;
	StreamPlan *plan;
	ListCell *cell;

	lock_sources(&build, AccessShareLock);
	stream->sources = NIL;
	foreach(cell, build.tables)
	{
		if (stream_source(&build.former, lfirst_oid(cell)) == NULL)
			source_lock(lfirst_oid(cell), ShareUpdateExclusiveLock);
		stream->sources =
			lappend(stream->sources, source_describe(lfirst_oid(cell), !stream->with_data));
	}
	plan = plan_stream(stream, build.definition, BUILD_REBUILD);

	if (sources_need_more_logged(stream, &build.former))
	{
		lock_sources(&build, ShareUpdateExclusiveLock);
		capture_start(stream);
		stream->awaits_writers = true;
	}
	note_plan(stream, plan);
	catalog_store_stream(stream);
	engine_leave_owner(build.owner);

	foreach(cell, build.former.sources)
	{
		if (stream_source(stream, ((StreamSource *) lfirst(cell))->relid) == NULL)
			released = lappend(released, lfirst(cell));
	}
	if (released != NIL && stream_is_logical(&build.former))
		(void) decoder_slot_hold();
	release_sources(released);
}

/*
 * Compiles and checks the plan of a stream whose sources are described, and notes in those what it
 * needs.  Some things are refused only in a query that the user has just written.
 */
static StreamPlan *
plan_stream(Stream *stream, Query *definition, BuildKind kind)
{
	bool is_new_query = kind == BUILD_CREATE || kind == BUILD_REPLACE;
	StreamPlan *plan = compile_or_suggest_refresh(stream, definition);

	check_plan(stream, plan);
	if (is_new_query)
	{
		check_state_tables(plan);
		retention_check_new_joins(stream, plan);
	}
	join_indexes_provide(stream, plan, is_new_query);
	if (plan->refresh.expanded != NIL || kind == BUILD_REBUILD)
		sources_renew_dependencies(stream);
	sources_note_needs(stream, plan);
	return plan;
}

/* Locks the tables that a build streams, and checks that it may read all its relations here. */
static void
lock_sources(const Build *build, LOCKMODE lockmode)
{
	ListCell *cell;

	foreach(cell, build->tables)
		source_lock(lfirst_oid(cell), lockmode);
	cluster_methods()->check_relations(build->relations);
}

/* Locks what a build uses, and makes active a snapshot that the streams above have reached. */
static void
take_snapshot(const Build *build)
{
	lock_for_fill(build->stream, build->relations);
	fill_progress_phase(FILL_CATCHING_UP_ABOVE);
	engine_catch_up(build->connected, build->stream->target);
	fill_progress_phase(FILL_PREPARING);
}

/* Locks the groups of those of the tables that are streams, and returns their members. */
static List *
lock_connected_streams(const Stream *stream, List *tables)
{
	List *connected = NIL;
	List *ids = NIL;
	ListCell *cell;
	ListCell *member;

	foreach(cell, tables)
	{
		Stream *source = catalog_stream_by_target(lfirst_oid(cell));

		if (source == NULL)
			continue;
		foreach(member, catalog_with_streams_above(source))
		{
			if (((Stream *) lfirst(member))->id == stream->id)
				ereport(
					ERROR, errcode(ERRCODE_INVALID_RECURSION),
					errmsg("stream \"%s\" would feed itself", stream->name),
					errhint(
						"Its query, or a view under that, streams the stream or one below it."));
		}
		if (list_member_int(ids, source->id))
			continue;
		foreach(member, engine_lock_group(source->id))
		{
			connected = lappend(connected, lfirst(member));
			ids = lappend_int(ids, ((Stream *) lfirst(member))->id);
		}
	}
	return connected;
}

/* Refuses what only the plan shows to be wrong. */
static void
check_plan(const Stream *stream, const StreamPlan *plan)
{
	ListCell *cell;

	foreach(cell, list_union_oid(plan->lookups, plan->refresh.polled_tables))
	{
		Stream *holder = catalog_stream_holding(lfirst_oid(cell));

		if (holder != NULL && holder->id == stream->id)
			ereport(ERROR, errcode(ERRCODE_INVALID_RECURSION),
					errmsg("stream \"%s\" would read itself", stream->name),
					errhint("Its query, or a view under that, has the stream as a lookup."));
	}
	check_error_policy(stream, plan);
}

/* Refuses a plan whose state tables one transaction could not create, or replace. */
static void
check_state_tables(const StreamPlan *plan)
{
	const char *advice = "Divide the grouping sets or aggregates among several streams";
	int count = list_length(plan->tables);

	if (count > MAX_STATE_TABLES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("query exceeds the limit of %d state tables per stream", MAX_STATE_TABLES),
				errdetail("It needs %d.  Each grouping set takes at least one.", count),
				errhint("%s.", advice));
	lock_table_require(count * LOCKS_PER_STATE_TABLE, psprintf("%d state tables", count), advice);
}

/* Whether a function that a stream has expanded reads a table. */
static bool
reads_expanded_tables(const Stream *stream)
{
	ListCell *cell;

	foreach(cell, engine_expanded_bodies(stream))
	{
		if (lookup_tables(lfirst(cell)) != NIL)
			return true;
	}
	return false;
}
