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

#include "access/sysattr.h"
#include "access/xact.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_rewrite.h"
#include "miscadmin.h"
#include "rewrite/rewriteSupport.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"

#include "build/build.h"
#include "build/options.h"
#include "build/retention_joins.h"
#include "capture/capture.h"
#include "capture/logical/slot.h"
#include "catalog/graph.h"
#include "catalog/names.h"
#include "catalog/streams.h"
#include "catalog/temporary.h"
#include "compat/compat.h"
#include "engine/build_tables.h"
#include "engine/engine.h"
#include "engine/owner/owner.h"
#include "engine/reliance/reliance.h"
#include "log/frontier.h"
#include "log/log.h"
#include "log/progress.h"
#include "plan/plan.h"
#include "plan/stages/events.h"
#include "plan/state.h"
#include "table/fill_progress.h"
#include "table/index_spec.h"
#include "util/relation.h"
#include "worker/worker.h"

static Query *begin_build(Stream *stream, List **relations);
static void replan_captured_stream(Stream *stream);
static bool needs_more_logged(const Stream *stream, const Stream *former);
static List *lock_connected_streams(const Stream *stream, List *tables);
static void check_relations(List *relations);
static void lock_source(Oid relid, LOCKMODE lockmode);
static void take_snapshot(const Stream *stream, List *relations, List *connected);
static StreamSource *describe_source(Oid relid, bool has_uncounted_rows);
static void check_plan(const Stream *stream, const StreamPlan *plan);
static void note_needs(Stream *stream, const StreamPlan *plan);
static void protect_key(const Stream *stream, Oid relid);
static void provide_join_indexes(const Stream *stream, const StreamPlan *plan, bool may_refuse);
static bool may_index(const JoinNeed *need);
static void give_notices(const Stream *stream, const StreamPlan *plan);

void (*build_check_relations_hook)(List *relations) = NULL;
void (*build_follow_change_hook)(Stream *stream, const char *rebuild, bool replaces_view) = NULL;
Oid (*build_table_of_shard_hook)(Oid relid) = NULL;

bool join_skip_index_check = false;
bool domino_skip_index_check = false;

/*
 * Builds a stream whose table and view exist, in place of whatever it had.  The table's
 * rows have values for its first nformer columns.
 */
void
build_stream(Stream *stream, BuildKind kind, int nformer)
{
	OwnerContext owner = engine_become_owner(stream);
	List *former_sources = stream->sources;
	List *relations;
	Query *definition = begin_build(stream, &relations);
	List *tables = plan_streamed_tables(definition);
	List *connected = lock_connected_streams(stream, tables);
	StreamPlan *plan;
	ListCell *cell;

	foreach(cell, tables)
		lock_source(lfirst_oid(cell), ShareRowExclusiveLock);
	check_relations(relations);
	take_snapshot(stream, relations, connected);

	stream->sources = NIL;
	foreach(cell, tables)
		stream->sources =
			lappend(stream->sources,
					describe_source(lfirst_oid(cell),
									!stream->with_data && relation_has_rows(lfirst_oid(cell), 1)));
	plan = engine_compile(stream, definition);
	check_plan(stream, plan);
	if (kind != BUILD_REFRESH)
		retention_check_new_joins(stream, plan);
	provide_join_indexes(stream, plan, kind != BUILD_REFRESH);
	note_needs(stream, plan);
	capture_start(stream);
	if (kind != BUILD_REFRESH)
		prepare_target(stream, plan, kind);
	fill_stream(stream, plan, kind, nformer);

	engine_leave_owner(owner);
	release_sources(former_sources);
	if (kind != BUILD_REFRESH)
		give_notices(stream, plan);
}

/* The first half of a concurrent build: starts capture, and records the stream as broken. */
void
announce_stream(Stream *stream, BuildKind kind)
{
	OwnerContext owner = engine_become_owner(stream);
	List *former_sources = stream->sources;
	List *relations;
	Query *definition = begin_build(stream, &relations);
	List *tables = plan_streamed_tables(definition);
	StreamPlan *plan;
	ListCell *cell;

	(void) lock_connected_streams(stream, tables);
	stream->sources = NIL;
	foreach(cell, tables)
	{
		lock_source(lfirst_oid(cell), ShareUpdateExclusiveLock);

		/* Even an empty table may have rows by the time of the snapshot. */
		stream->sources =
			lappend(stream->sources, describe_source(lfirst_oid(cell), !stream->with_data));
	}
	check_relations(relations);
	plan = engine_compile(stream, definition);
	check_plan(stream, plan);
	retention_check_new_joins(stream, plan);
	provide_join_indexes(stream, plan, true);
	note_needs(stream, plan);
	capture_start(stream);
	prepare_target(stream, plan, kind);

	drop_state_tables(stream);
	progress_delete(stream->id);
	stream->broken = "its concurrent build has not finished";
	catalog_store_stream(stream);
	engine_leave_owner(owner);
	release_sources(former_sources);
	give_notices(stream, plan);
}

/*
 * The second half, for when all transactions that write to the sources are being captured.
 * Returns false, having announced the stream again, if DDL has made it need more logged.
 */
bool
fill_announced_stream(Stream *stream, BuildKind kind, int nformer)
{
	OwnerContext owner;
	List *relations;
	Query *definition;
	List *connected;
	ListCell *cell;

	stream->awaits_writers = false;
	replan_captured_stream(stream);
	if (stream->awaits_writers)
		return false;

	owner = engine_become_owner(stream);
	definition = engine_definition(stream, &relations);
	connected = lock_connected_streams(stream, plan_streamed_tables(definition));
	foreach(cell, stream->sources)
		log_prevent_trimming(
			internal_relid(log_table_name(((StreamSource *) lfirst(cell))->log_id)));
	take_snapshot(stream, relations, connected);
	fill_stream(stream, engine_compile(stream, definition), kind, nformer);
	engine_leave_owner(owner);
	return true;
}

/* Plans a locked stream anew and leaves the fill to its next batch; see engine/rebuild.c. */
void
schedule_rebuild(Stream *stream, const char *reason)
{
	stream->rebuild = pstrdup(reason);
	replan_captured_stream(stream);
	status_clear_error(stream->target);
	workers_wake_at_commit();
}

/*
 * Plans anew and records a locked stream whose sources are being captured.  Writers are neither
 * locked out nor waited for.  If they must log more than before, it sets awaits_writers.
 */
static void
replan_captured_stream(Stream *stream)
{
	OwnerContext owner = engine_become_owner(stream);
	Stream former = *stream;
	List *relations;
	Query *definition = begin_build(stream, &relations);
	List *tables = plan_streamed_tables(definition);
	List *released = NIL;
	StreamPlan *plan;
	ListCell *cell;

	(void) lock_connected_streams(stream, tables);
	stream->sources = NIL;
	foreach(cell, tables)
	{
		bool is_captured = stream_source(&former, lfirst_oid(cell)) != NULL;

		lock_source(lfirst_oid(cell), is_captured ? AccessShareLock : ShareUpdateExclusiveLock);
		stream->sources =
			lappend(stream->sources, describe_source(lfirst_oid(cell), !stream->with_data));
	}
	check_relations(relations);
	plan = engine_compile(stream, definition);
	check_plan(stream, plan);
	provide_join_indexes(stream, plan, false);
	note_needs(stream, plan);

	if (needs_more_logged(stream, &former))
	{
		foreach(cell, tables)
			lock_source(lfirst_oid(cell), ShareUpdateExclusiveLock);
		capture_start(stream);
		stream->awaits_writers = true;
	}
	note_plan(stream, plan);
	catalog_store_stream(stream);
	engine_leave_owner(owner);

	foreach(cell, former.sources)
	{
		if (stream_source(stream, ((StreamSource *) lfirst(cell))->relid) == NULL)
			released = lappend(released, lfirst(cell));
	}
	if (released != NIL && stream_is_logical(&former))
		(void) decoder_slot_hold();
	release_sources(released);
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
		lock_source(lfirst_oid(cell),
					kind == BUILD_REBUILD ? AccessShareLock : ShareRowExclusiveLock);
		stream->sources = lappend(stream->sources, describe_source(lfirst_oid(cell), false));
		((StreamSource *) llast(stream->sources))->log_id = NO_LOG;
	}
	plan = engine_compile(stream, definition);
	check_plan(stream, plan);
	provide_join_indexes(stream, plan, kind == BUILD_CREATE);
	note_needs(stream, plan);
	stream->key_columns = plan->result->keyed ? plan->result->key : NIL;
	stream->broken = NULL;
	note_plan(stream, plan);
	catalog_store_stream(stream);
	if (kind == BUILD_CREATE)
		give_notices(stream, plan);
}

/* Sets a broken stream going again from now, with its contents and state as they are. */
void
resume_after_gap(Stream *stream)
{
	Progress progress = {.stream_id = stream->id};
	Snapshot snapshot;
	ListCell *cell;

	foreach(cell, stream->sources)
		lock_source(((StreamSource *) lfirst(cell))->relid, ShareRowExclusiveLock);
	capture_start(stream);

	capture_flush();
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	if (!progress_read(&progress, snapshot))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream \"%s\" has never been filled", stream->name),
				errhint("Run: REFRESH STREAM %s FORCE;", qualified_relation_name(stream->target)));
	progress.frontier = frontier_from_snapshot(snapshot);
	progress_store(&progress);
	UnregisterSnapshot(snapshot);
	stream->broken = NULL;
}

/*
 * The prepared query of a stream that is to be planned by the present rules, with the OIDs
 * of the relations that it reads.  What it relies on stays as it is until the commit.
 */
static Query *
begin_build(Stream *stream, List **relations)
{
	stream->choices = NIL;
	reliances_lock(stream);
	return engine_definition(stream, relations);
}

/* Whether a stream needs a source, a column or a kind of change that its former self did not. */
static bool
needs_more_logged(const Stream *stream, const Stream *former)
{
	ListCell *cell;

	foreach(cell, stream->sources)
	{
		const StreamSource *source = lfirst(cell);
		const StreamSource *logged = stream_source(former, source->relid);

		if (logged == NULL || (source->needs & ~logged->needs) != 0 ||
			!bms_is_subset(source->read_columns, logged->read_columns))
			return true;
	}
	return false;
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
		foreach(member, list_member_int(ids, source->id) ? NIL : engine_lock_group(source->id))
		{
			connected = lappend(connected, lfirst(member));
			ids = lappend_int(ids, ((Stream *) lfirst(member))->id);
		}
	}
	return connected;
}

/* Lets a higher layer refuse some of the relations, by OID, that a stream would read. */
static void
check_relations(List *relations)
{
	if (build_check_relations_hook != NULL)
		build_check_relations_hook(relations);
}

/* Locks a source and its partitions, and checks that it can be captured. */
static void
lock_source(Oid relid, LOCKMODE lockmode)
{
	capture_check_source(relid, AccessShareLock);
	LockRelationOid(relid, lockmode);
	capture_check_source(relid, lockmode);
	capture_check_not_writing(relid);
}

/* Locks what a stream uses, and makes active a snapshot that the streams above have reached. */
static void
take_snapshot(const Stream *stream, List *relations, List *connected)
{
	lock_for_fill(stream, relations);
	fill_progress_phase(FILL_CATCHING_UP_ABOVE);
	engine_catch_up(connected, stream->target);
	fill_progress_phase(FILL_PREPARING);
}

/* The record of a locked source, with the facts that the plan is to rest on. */
static StreamSource *
describe_source(Oid relid, bool has_uncounted_rows)
{
	StreamSource *source = palloc0(sizeof(StreamSource));
	List *readers = catalog_readers_of(relid);
	Stream *above = catalog_stream_by_target(relid);
	Oid constraint;
	Bitmapset *key = get_primary_key_attnos(relid, false, &constraint);
	int member = -1;

	/* The key of a partitioned table is not enforced until each partition has its index. */
	if (key != NULL && !get_index_isvalid(get_constraint_index(constraint)))
		key = NULL;

	source->relid = relid;
	source->log_id =
		readers != NIL ? ((StreamSource *) linitial(readers))->log_id : catalog_next_id();
	source->has_uncounted_rows = has_uncounted_rows;

	while ((member = bms_next_member(key, member)) >= 0)
		source->key_columns =
			lappend_int(source->key_columns, member + FirstLowInvalidHeapAttributeNumber);
	source->key_is_unique = key != NULL;
	if (key == NULL && above != NULL)
		source->key_columns = above->key_columns;
	return source;
}

/* Refuses what only the plan shows to be wrong. */
static void
check_plan(const Stream *stream, const StreamPlan *plan)
{
	ListCell *cell;

	foreach(cell, plan->lookups)
	{
		Stream *holder = catalog_stream_holding(lfirst_oid(cell));

		if (holder != NULL && holder->id == stream->id)
			ereport(ERROR, errcode(ERRCODE_INVALID_RECURSION),
					errmsg("stream \"%s\" would read itself", stream->name),
					errhint("Its query, or a view under that, has the stream as a lookup."));
	}
	check_error_policy(stream, plan);
}

/* Notes in the stream's sources what the plan needs of them. */
static void
note_needs(Stream *stream, const StreamPlan *plan)
{
	ListCell *cell;

	foreach(cell, plan->sources)
	{
		const Source *source = lfirst(cell);
		StreamSource *record = stream_source(stream, source->facts.relid);

		record->needs |= source_needs(source);
		record->read_columns = bms_add_members(record->read_columns, source_table_columns(source));
		if (source->relies_on_key && record->key_is_unique)
			protect_key(stream, record->relid);
	}
}

/* Makes the stream depend on a table's primary key, as a view that groups by one does. */
static void
protect_key(const Stream *stream, Oid relid)
{
	Oid view = internal_relid(definition_name(stream->id));
	ObjectAddress rule;
	ObjectAddress constraint = {ConstraintRelationId};

	get_primary_key_attnos(relid, false, &constraint.objectId);
	ObjectAddressSet(rule, RewriteRelationId, get_rewrite_oid(view, ViewSelectRuleName, false));
	deleteDependencyRecordsForSpecific(rule.classId, rule.objectId, DEPENDENCY_NORMAL,
									   constraint.classId, constraint.objectId);
	recordDependencyOn(&rule, &constraint, DEPENDENCY_NORMAL);
	CommandCounterIncrement();
}

/* Creates the indexes that joins need on streams, and asks for those on users' tables. */
static void
provide_join_indexes(const Stream *stream, const StreamPlan *plan, bool may_refuse)
{
	ListCell *cell;

	foreach(cell, plan->join_needs)
	{
		const JoinNeed *need = lfirst(cell);
		IndexSpec *spec = join_index_spec(need->exprs);

		if (OidIsValid(join_need_index(need)))
			continue;

		/* Each node indexes its own shards. */
		if (stream_is_distributed(stream) && catalog_stream_by_target(need->relid) != NULL)
			continue;
		if (spec != NULL && catalog_stream_by_target(need->relid) != NULL && may_index(need) &&
			!stream_is_temporary(stream))
			index_spec_ensure(need->relid, spec);
		else if (may_refuse && need->is_optional)
			ereport(NOTICE,
					errmsg("a change to a subquery's result will scan table \"%s\"",
						   get_rel_name(need->relid)),
					errhint("Run: CREATE INDEX ON %s (%s);", qualified_relation_name(need->relid),
							join_need_columns(need)));
		else if (may_refuse && !join_skip_index_check && !domino_skip_index_check)
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("streaming join needs an index on table \"%s\"", get_rel_name(need->relid)),
				errdetail("Without one, every batch would scan the whole table."),
				errhint("Run: CREATE INDEX ON %s (%s);", qualified_relation_name(need->relid),
						join_need_columns(need)));
	}
}

/*
 * Whether the current user may have this index made on a stream.  An index on an
 * expression runs code as the table's owner.
 */
static bool
may_index(const JoinNeed *need)
{
	ListCell *cell;

	foreach(cell, need->exprs)
	{
		if (!IsA(lfirst(cell), Var))
			return relation_owner(need->relid) == GetUserId();
	}
	return true;
}

/* Tells the creator what may come as a surprise. */
static void
give_notices(const Stream *stream, const StreamPlan *plan)
{
	StringInfoData names;
	ListCell *cell;

	initStringInfo(&names);
	foreach(cell, plan->lookups)
		appendStringInfo(&names, "%s%s", names.len > 0 ? ", " : "",
						 qualified_relation_name(lfirst_oid(cell)));
	if (plan->lookups != NIL)
		ereport(NOTICE,
				errmsg_plural("stream \"%s\" reads this table as a lookup: %s",
							  "stream \"%s\" reads these tables as lookups: %s",
							  list_length(plan->lookups), stream->name, names.data),
				errhint("Changes to a lookup revise nothing.  Mark it STREAMING if they should."));
	if (plan->recomputes_all)
		ereport(
			NOTICE,
			errmsg("stream \"%s\" has a stage that is recomputed whole for each batch",
				   stream->name),
			errhint(
				"EXPLAIN STREAM shows which.  GROUP BY or PARTITION BY would confine a change to its group."));
	if (plan->filters_on_clock)
		ereport(WARNING, errcode(ERRCODE_WARNING),
				errmsg("a condition on the current time expires no rows from stream \"%s\"",
					   stream->name),
				errdetail("It is evaluated once for each row, when that row is processed."),
				errhint("Put the condition in the queries that read the stream."));
}

/* Has the streams below one that was filled again take in the difference, before it commits. */
void
finish_refill(const Stream *stream)
{
	status_clear_error(stream->target);
	if (catalog_readers_of(stream->target) == NIL)
		return;
	fill_progress_phase(FILL_CATCHING_UP_BELOW);
	engine_catch_up(engine_lock_group(stream->id), InvalidOid);
	PopActiveSnapshot();
}
