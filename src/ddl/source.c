/*
 * source.c
 *	  Keeps capture whole while a source is altered.
 *
 * Columns and names need nothing from us: the definition is a view.  What is left
 * is partitions that come and go, and whatever would silence a trigger or take
 * old rows out of the WAL.
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/lmgr.h"

#include "capture/capture.h"
#include "catalog/streams.h"
#include "compat/compat.h"
#include "ddl/tables.h"
#include "engine/engine.h"
#include "worker/worker.h"

static List *sources_covering(Oid relid);
static bool is_below(Oid relid, Oid ancestor);
static void check_column_unread(Oid relid, const char *name);
static void check_sources(Oid relid);
static void check_still_decodable(Oid relid, const char *action);
static void refuse_on_source(const StreamSource *source, const char *action, const char *hint);
static void break_stream(const Stream *stream, const char *reason);

/* Refuses a subcommand of ALTER TABLE, or prepares for it.  The table is locked. */
void
source_before_alter(Oid relid, const AlterTableCmd *command)
{
	List *sources = sources_covering(relid);
	const PartitionCmd *partition = (const PartitionCmd *) command->def;

	if (compat_recomputes_column(command))
		check_column_unread(relid, command->name);
	if (sources == NIL)
		return;

	switch (command->subtype)
	{
		case AT_AttachPartition:
			/*
			 * A batch that saw the new rows under a snapshot without their chunk would count
			 * them twice.
			 */
			LockRelationOid(relid, AccessExclusiveLock);
			break;
		case AT_DetachPartition:
			if (partition->concurrent)
				refuse_on_source(linitial(sources), "detach a partition concurrently from",
								 "Leave out CONCURRENTLY.");
			break;
		case AT_DisableTrig:
		case AT_EnableTrig:
		case AT_EnableReplicaTrig:
			source_protect_trigger(relid, command->name);
			break;
		case AT_DisableTrigAll:
		case AT_DisableTrigUser:
			if (get_rel_relkind(relid) == RELKIND_RELATION)
				refuse_on_source(linitial(sources), "disable all triggers of",
								 "Disable your own triggers by name.");
			break;
		default:
			break;
	}
}

/* Reacts to a subcommand of ALTER TABLE that has run. */
void
source_after_alter(Oid relid, const AlterTableCmd *command)
{
	ListCell *cell;

	if (command->subtype == AT_SetUnLogged)
		check_sources(relid);
	else if (command->subtype == AT_ReplicaIdentity)
		check_still_decodable(relid, "weaken the replica identity of");
	else if (command->subtype == AT_SetAccessMethod)
		check_still_decodable(relid, "change the access method of");
	else if ((command->subtype == AT_EnableTrigAll || command->subtype == AT_EnableTrigUser) &&
			 get_rel_relkind(relid) == RELKIND_RELATION)
	{
		/* The capture triggers must go on firing in every replication role. */
		foreach(cell, sources_covering(relid))
			capture_restore_triggers(relid, ((StreamSource *) lfirst(cell))->log_id);
	}
}

/* Follows a table that has gained or lost this parent.  Doing so again changes nothing. */
void
source_follow_link(Oid child, Oid parent)
{
	bool is_attached = get_rel_relispartition(child) && get_partition_parent(child, true) == parent;
	ListCell *cell;

	if (get_rel_relkind(parent) != RELKIND_PARTITIONED_TABLE)
	{
		check_sources(parent);
		return;
	}
	foreach(cell, sources_covering(parent))
	{
		const StreamSource *source = lfirst(cell);

		if (is_attached)
			capture_add_partition(source->relid, source->log_id, child);
		else if (!is_below(child, source->relid))
			capture_remove_partition(source->relid, source->log_id, child);
	}
}

/*
 * Logs the rows of the partitions among these locked tables, which are about to be dropped, for
 * the sources that stay.  Returns the leaves.
 */
List *
source_before_drop(List *tables)
{
	List *sources = NIL;
	List *leaves = NIL;
	ListCell *table;
	ListCell *cell;

	foreach(table, tables)
	{
		foreach(cell, sources_covering(lfirst_oid(table)))
			sources = list_append_unique_oid(sources, ((StreamSource *) lfirst(cell))->relid);
	}
	foreach(cell, list_difference_oid(sources, tables))
	{
		const StreamSource *source = linitial(catalog_readers_of(lfirst_oid(cell)));
		List *partitions = NIL;

		foreach(table, tables)
		{
			if (is_below(lfirst_oid(table), source->relid))
				partitions = lappend_oid(partitions, lfirst_oid(table));
		}
		leaves =
			list_concat(leaves, capture_drop_partitions(source->relid, source->log_id, partitions));
	}
	return leaves;
}

/* Raises if this is the name of a capture trigger that a stream needs. */
void
source_protect_trigger(Oid relid, const char *name)
{
	ListCell *cell;

	if (capture_trigger_log_id(name) == 0)
		return;
	foreach(cell, sources_covering(relid))
	{
		if (((StreamSource *) lfirst(cell))->log_id == capture_trigger_log_id(name))
			refuse_on_source(lfirst(cell), "change the capture trigger of",
							 "The trigger goes when the last stream on the table is dropped.");
	}
}

/* Breaks the streams on a log, one of whose triggers has been dropped with its partition. */
void
source_lost_trigger(int32 log_id)
{
	ListCell *cell;
	ListCell *entry;

	foreach(cell, catalog_all_streams())
	{
		foreach(entry, ((Stream *) lfirst(cell))->sources)
		{
			const StreamSource *source = lfirst(entry);

			if (source->log_id == log_id && (source->needs & NEEDS_ROWS))
				break_stream(lfirst(cell),
							 psprintf("a partition of \"%s\" was dropped along with something else",
									  get_rel_name(source->relid)));
		}
	}
}

/* One StreamSource for this table and for each of its ancestors that some stream reads. */
static List *
sources_covering(Oid relid)
{
	List *sources = NIL;
	List *ancestors = get_rel_relispartition(relid) ? get_partition_ancestors(relid) : NIL;
	ListCell *cell;

	foreach(cell, lcons_oid(relid, ancestors))
	{
		List *readers = catalog_readers_of(lfirst_oid(cell));

		if (readers != NIL)
			sources = lappend(sources, linitial(readers));
	}
	return sources;
}

/* Whether one table is a partition of another, at any depth. */
static bool
is_below(Oid relid, Oid ancestor)
{
	return get_rel_relispartition(relid) &&
		   list_member_oid(get_partition_ancestors(relid), ancestor);
}

/* Raises if a stream reads this column, through the table or one of its relatives. */
static void
check_column_unread(Oid relid, const char *name)
{
	List *tables = find_all_inheritors(relid, NoLock, NULL);
	ListCell *table;
	ListCell *cell;

	if (get_rel_relispartition(relid))
		tables = list_concat(tables, get_partition_ancestors(relid));
	foreach(table, tables)
	{
		AttrNumber attnum = get_attnum(lfirst_oid(table), name);

		if (attnum <= 0)
			continue;
		foreach(cell, catalog_readers_of(lfirst_oid(table)))
		{
			if (compat_is_virtual(lfirst_oid(table), attnum) ||
				bms_is_member(attnum, ((StreamSource *) lfirst(cell))->read_columns))
				refuse_on_source(lfirst(cell), "recompute a generated column of",
								 "Drop the streams that read the column first.");
		}
	}
}

/* Raises unless the sources at and above a table can still be captured. */
static void
check_sources(Oid relid)
{
	ListCell *cell;

	foreach(cell, sources_covering(relid))
		capture_check_source(((StreamSource *) lfirst(cell))->relid, AccessShareLock);
}

/* Refuses what has just been done to a table, if logical capture can no longer decode it. */
static void
check_still_decodable(Oid relid, const char *action)
{
	ListCell *cell;

	foreach(cell, sources_covering(relid))
	{
		StreamSource *reader = capture_undecodable_reader(((StreamSource *) lfirst(cell))->relid);

		if (reader != NULL)
			refuse_on_source(reader, action, "First give the stream capture = 'trigger'.");
	}
}

/* Refuses something that would hide changes from a stream. */
static void
refuse_on_source(const StreamSource *source, const char *action, const char *hint)
{
	Stream *stream = catalog_stream_by_id(source->stream_id);

	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("cannot %s STREAMING table \"%s\"", action, get_rel_name(source->relid)),
			stream != NULL && stream->name != NULL
				? errdetail("Stream \"%s\" would miss changes.", stream->name)
				: 0,
			errhint("%s", hint));
}

/* Marks a stream as broken, once its batch has ended. */
static void
break_stream(const Stream *stream, const char *reason)
{
	if (stream->name == NULL)
		return;
	engine_lock_stream(stream, true);
	catalog_mark_broken(stream->id, reason);
	workers_wake_at_commit();
}
