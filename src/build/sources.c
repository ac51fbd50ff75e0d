/*
 * sources.c
 *	  Locks the tables that a stream reads with STREAMING, and records what it needs of them.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/xact.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_rewrite.h"
#include "rewrite/rewriteSupport.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "build/sources.h"
#include "capture/capture.h"
#include "capture/install.h"
#include "capture/leaf.h"
#include "catalog/ddl.h"
#include "catalog/inputs.h"
#include "catalog/names.h"
#include "catalog/streams.h"
#include "compat/compat.h"
#include "engine/engine.h"
#include "log/frontier.h"
#include "log/progress.h"
#include "multiset/multiset.h"
#include "plan/plan.h"
#include "plan/stages/events.h"
#include "util/relation.h"

static void protect_key(const Stream *stream, Oid relid);
static ObjectAddress definition_rule(const Stream *stream);

/* Locks a source and its partitions, and checks that it can be captured. */
void
source_lock(Oid relid, LOCKMODE lockmode)
{
	capture_check_source(relid, AccessShareLock);
	LockRelationOid(relid, lockmode);
	capture_check_source(relid, lockmode);
	capture_check_not_writing(relid);
}

/* The record of a locked source, with the facts that the plan is to rest on. */
StreamSource *
source_describe(Oid relid, bool has_uncounted_rows)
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

/*
 * Makes a stream depend on what the bodies of its expanded functions use, since PostgreSQL records
 * nothing for a body that is text.  Call it as the owner.
 */
void
sources_protect_expanded(const Stream *stream)
{
	ObjectAddress rule = definition_rule(stream);

	recordDependencyOnExpr(&rule, (Node *) engine_expanded_bodies(stream), NIL, DEPENDENCY_NORMAL);
	CommandCounterIncrement();
}

/* Records anew what a stream's query depends on, which drops what former bodies and plans used. */
void
sources_renew_dependencies(const Stream *stream)
{
	ObjectAddress rule = definition_rule(stream);
	Query *query = engine_stored_query(stream);

	deleteDependencyRecordsFor(rule.classId, rule.objectId, true);
	ddl_depend(rule.classId, rule.objectId, internal_relid(definition_name(stream->id)),
			   DEPENDENCY_INTERNAL);
	recordDependencyOnExpr(&rule, (Node *) query, NIL, DEPENDENCY_NORMAL);
	sources_protect_expanded(stream);
}

/* Notes in the stream's sources what the plan needs of them. */
void
sources_note_needs(Stream *stream, const StreamPlan *plan)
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

/* Adds to a stream's sources all that another record of it needs logged. */
void
sources_add_needs(Stream *stream, const Stream *other)
{
	ListCell *cell;

	foreach(cell, other->sources)
	{
		StreamSource *wanted = lfirst(cell);
		StreamSource *own = stream_source(stream, wanted->relid);

		if (own == NULL)
		{
			stream->sources = lappend(stream->sources, wanted);
			continue;
		}
		own->needs |= wanted->needs;
		own->read_columns = bms_union(own->read_columns, wanted->read_columns);
	}
}

/* Removes the capture triggers that do not work.  To replace them would lock out writers. */
void
sources_remove_damaged_triggers(const Stream *stream)
{
	ListCell *cell;
	ListCell *leaf;

	foreach(cell, stream->sources)
	{
		const StreamSource *source = lfirst(cell);

		foreach(leaf, capture_leaves(source->relid, ShareUpdateExclusiveLock))
		{
			if (leaf_capture(lfirst_oid(leaf), source->log_id, true) == LEAF_UNCAPTURED)
				leaf_remove_triggers(lfirst_oid(leaf), source->log_id);
		}
	}
}

/* Whether a stream needs a source, a column or a kind of change that its former self did not. */
bool
sources_need_more_logged(const Stream *stream, const Stream *former)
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

/*
 * Resumes a broken stream from the present moment, with its contents and state as they are.  One
 * whose backlog has been kept, since it has events that are stored nowhere else, starts with that.
 */
void
resume_after_gap(Stream *stream)
{
	Progress progress = {.stream_id = stream->id};
	Snapshot snapshot;
	ListCell *cell;

	foreach(cell, stream->sources)
		source_lock(((StreamSource *) lfirst(cell))->relid, ShareRowExclusiveLock);
	capture_start(stream);

	capture_flush();
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	if (!progress_read(&progress, snapshot))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream \"%s\" has never been filled", stream->name),
				errhint("Run: REFRESH STREAM %s FORCE;", qualified_relation_name(stream->target)));
	if (!stream_reads_unstored_input(stream))
		progress.frontier = frontier_from_snapshot(snapshot);
	progress_store(&progress);
	stream->broken = NULL;

	/* What broke it may have been a change to a collation or a comparison. */
	PushActiveSnapshot(snapshot);
	foreach(cell, stream_state_tables(stream->id))
		multiset_table_distrust_order(lfirst_oid(cell));
	PopActiveSnapshot();
	UnregisterSnapshot(snapshot);
}

/* Makes the stream depend on a table's primary key, as a view that groups by one does. */
static void
protect_key(const Stream *stream, Oid relid)
{
	ObjectAddress rule = definition_rule(stream);
	ObjectAddress constraint = {.classId = ConstraintRelationId};

	get_primary_key_attnos(relid, false, &constraint.objectId);
	deleteDependencyRecordsForSpecific(rule.classId, rule.objectId, DEPENDENCY_NORMAL,
									   constraint.classId, constraint.objectId);
	recordDependencyOn(&rule, &constraint, DEPENDENCY_NORMAL);
	CommandCounterIncrement();
}

/* The rule that holds a stream's query. */
static ObjectAddress
definition_rule(const Stream *stream)
{
	Oid view = internal_relid(definition_name(stream->id));

	return (ObjectAddress){.classId = RewriteRelationId,
						   .objectId = get_rewrite_oid(view, ViewSelectRuleName, false)};
}
