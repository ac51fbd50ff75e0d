/*
 * install.c
 *	  Puts the capture triggers on the leaves of a source, and takes them off.
 *
 * The triggers are on leaves only, and each source has its own, so a leaf that
 * is read through two of its ancestors has two sets.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/catalog.h"
#include "catalog/pg_inherits.h"
#include "storage/lmgr.h"

#include "capture/capture.h"
#include "capture/install.h"
#include "capture/leaf.h"
#include "capture/logical/claim.h"
#include "capture/logical/decoder_shmem.h"
#include "capture/method.h"
#include "capture/spec.h"
#include "capture/trigger.h"
#include "catalog/capturable.h"
#include "catalog/ddl.h"
#include "catalog/names.h"
#include "catalog/streams.h"
#include "compat/compat.h"
#include "log/chunk.h"
#include "log/log.h"

static void check_table(Oid source, Oid relid);
static void check_unused(Oid leaf);
static void check_none_detaching(Oid parent);
static void log_leaf(Oid source, Oid leaf, int32 log_id, ChangeKind kind);

/* Raises an error unless triggers can see every change to this table, and locks its partitions. */
void
capture_check_source(Oid source, LOCKMODE lockmode)
{
	ListCell *cell;

	foreach(cell, find_all_inheritors(source, lockmode, NULL))
		check_table(source, lfirst_oid(cell));
}

/*
 * Raises an error if a statement of this session may have changed a source without its
 * triggers having fired yet, as it has while its own triggers and functions run.
 * The same goes for a TRUNCATE, whose trigger fires before the rows go.
 */
void
capture_check_not_writing(Oid source)
{
	ListCell *cell;

	LockRelationOid(source, AccessShareLock);
	foreach(cell, find_all_inheritors(source, AccessShareLock, NULL))
	{
		Relation rel = table_open(lfirst_oid(cell), NoLock);

		if (rel->rd_refcnt > 1 && (compat_holds_lock(lfirst_oid(cell), RowExclusiveLock) ||
								   compat_holds_lock(lfirst_oid(cell), AccessExclusiveLock)))
			ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
					errmsg("cannot compute a stream while this session is writing to \"%s\"",
						   RelationGetRelationName(rel)),
					errhint("Run it as a statement of its own."));
		table_close(rel, NoLock);
	}
}

/* Makes sure that a source has its log and that its leaves have working row triggers. */
void
capture_install(Oid source, int32 log_id)
{
	capture_install_as(source, log_id, false);
}

/*
 * Makes sure that a source has its log, and that its leaves are captured by triggers or by
 * decoding.  Switching locks writers out, since the decoder must agree with each of them on
 * whether the trigger has fired.
 */
void
capture_install_as(Oid source, int32 log_id, bool decoded)
{
	LeafCapture wanted = decoded ? LEAF_DECODED : LEAF_TRIGGERED;
	LeafCapture other = decoded ? LEAF_TRIGGERED : LEAF_DECODED;
	List *leaves = capture_leaves(source, NoLock);
	bool switches = false;
	bool has_cut = false;
	ListCell *cell;

	if (!OidIsValid(internal_relid(log_table_name(log_id))))
		log_create(log_id, source);
	foreach(cell, leaves)
		switches |= leaf_capture(lfirst_oid(cell), log_id, false) == other;
	if (switches)
	{
		LOCKMODE lockmode = decoded ? AccessExclusiveLock : ShareRowExclusiveLock;

		LockRelationOid(source, lockmode);
		leaves = capture_leaves(source, lockmode);
		capture_check_not_writing(source);
	}

	capture_claim(source, log_id);
	foreach(cell, leaves)
	{
		if (leaf_capture(lfirst_oid(cell), log_id, true) == wanted)
			continue;
		leaf_install_triggers(lfirst_oid(cell), log_id, decoded);
		has_cut = decoded;
	}
	if (has_cut)
		capture_check_cut(source);
}

/* Gives the row triggers of a source their condition where they lack it, blocking no writer. */
void
capture_add_conditions(Oid source, int32 log_id)
{
	ListCell *cell;

	LockRelationOid(source, ShareUpdateExclusiveLock);
	foreach(cell, capture_leaves(source, ShareUpdateExclusiveLock))
		leaf_add_condition(lfirst_oid(cell), log_id);
}

/* Removes the triggers and the log of a source that no stream reads any more. */
void
capture_uninstall(Oid source, int32 log_id, LOCKMODE lockmode)
{
	Oid log = internal_relid(log_table_name(log_id));
	bool was_decoded = false;
	ListCell *cell;

	LockRelationOid(source, lockmode);
	foreach(cell, capture_leaves(source, lockmode))
	{
		was_decoded |= leaf_capture(lfirst_oid(cell), log_id, false) == LEAF_DECODED;
		leaf_remove_triggers(lfirst_oid(cell), log_id);
	}

	/* With chunks still to store in the log, the decoder would wait for this transaction. */
	if (was_decoded)
		decoder_await_briefly();
	if (OidIsValid(log))
		ddl_drop(RelationRelationId, log);
}

/* Whether the log exists and all leaves have working triggers.  Any lock on the source will do. */
bool
capture_is_intact(Oid source, int32 log_id)
{
	ListCell *cell;

	foreach(cell, capture_leaves(source, AccessShareLock))
	{
		if (leaf_capture(lfirst_oid(cell), log_id, true) == LEAF_UNCAPTURED)
			return false;
	}
	return OidIsValid(internal_relid(log_table_name(log_id)));
}

/* Starts capturing a table that has just joined a source, and logs its rows as new, once. */
void
capture_add_partition(Oid source, int32 log_id, Oid partition)
{
	ListCell *cell;

	LockRelationOid(partition, AccessShareLock);
	foreach(cell, find_all_inheritors(partition, AccessShareLock, NULL))
		check_table(source, lfirst_oid(cell));
	foreach(cell, capture_leaves(partition, NoLock))
	{
		if (leaf_capture(lfirst_oid(cell), log_id, true) != LEAF_UNCAPTURED)
			continue;
		check_unused(lfirst_oid(cell));
		leaf_install_triggers(lfirst_oid(cell), log_id,
							  capture_prepare_new_leaf(source, lfirst_oid(cell)));
		log_leaf(source, lfirst_oid(cell), log_id, CHANGE_ATTACHED);
	}
}

/* Logs the rows of a table that has just left a source as gone, and stops capturing it. */
void
capture_remove_partition(Oid source, int32 log_id, Oid partition)
{
	ListCell *cell;

	foreach(cell, capture_leaves(partition, AccessExclusiveLock))
	{
		if (leaf_capture(lfirst_oid(cell), log_id, true) != LEAF_UNCAPTURED)
		{
			check_unused(lfirst_oid(cell));
			log_leaf(source, lfirst_oid(cell), log_id, CHANGE_REMOVED);
		}
		leaf_remove_triggers(lfirst_oid(cell), log_id);
	}
}

/* Logs the rows of a source's partitions that are about to be dropped, and returns their leaves. */
List *
capture_drop_partitions(Oid source, int32 log_id, List *partitions)
{
	List *leaves = NIL;
	ListCell *cell;

	foreach(cell, partitions)
		leaves =
			list_concat_unique_oid(leaves, capture_leaves(lfirst_oid(cell), AccessExclusiveLock));
	foreach(cell, leaves)
	{
		if (leaf_capture(lfirst_oid(cell), log_id, true) != LEAF_UNCAPTURED)
			log_leaf(source, lfirst_oid(cell), log_id, CHANGE_REMOVED);
	}
	return leaves;
}

/* The tables at or below this one that hold rows. */
List *
capture_leaves(Oid relid, LOCKMODE lockmode)
{
	List *tables = find_all_inheritors(relid, lockmode, NULL);
	ListCell *cell;

	foreach(cell, tables)
	{
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_PARTITIONED_TABLE)
			tables = foreach_delete_current(tables, cell);
	}
	return tables;
}

/*
 * Raises an error unless this table, the source or a partition of it, is one that we can capture.
 */
static void
check_table(Oid source, Oid relid)
{
	Uncapturable obstacle = {.kind = uncapturable_kind(relid), .relid = relid};

	if (obstacle.kind != NULL)
		refuse_uncapturable(
			source, obstacle,
			"Only the changes to permanent tables without inheritance children are captured.");
	if (relid == source && get_rel_relispartition(relid) && catalog_stream_holding(relid) != NULL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("partition \"%s\" of a stream cannot be a STREAMING source",
					   get_rel_name(relid)),
				errhint("Read the stream itself, with a condition on its partition column."));
	if (get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE)
		check_none_detaching(relid);
}

/*
 * Raises an error if a statement further out is using a leaf that joins or leaves a source.  It
 * works with the triggers that the leaf had when it began, and some may not have fired yet.
 */
static void
check_unused(Oid leaf)
{
	Relation rel = table_open(leaf, NoLock);

	if (rel->rd_refcnt > 1)
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("cannot attach or detach \"%s\" while this session is using it",
					   RelationGetRelationName(rel)),
				errdetail("A stream would miss changes."),
				errhint("Run it as a statement of its own."));
	table_close(rel, NoLock);
}

/*
 * Raises an error if a partition is half detached: whether a query sees its rows depends on the
 * snapshot.
 */
static void
check_none_detaching(Oid parent)
{
	bool is_detaching = false;

	(void) find_inheritance_children_extended(parent, false, NoLock, &is_detaching, NULL);
	if (is_detaching)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot capture \"%s\" while one of its partitions is being detached",
					   get_rel_name(parent)),
				errhint("Wait for that, or complete it with ALTER TABLE ... DETACH PARTITION ... "
						"FINALIZE."));
}

/* Logs all rows of a locked leaf. */
static void
log_leaf(Oid source, Oid leaf, int32 log_id, ChangeKind kind)
{
	Relation rel;

	if (leaf_capture(leaf, log_id, false) == LEAF_DECODED)
		capture_check_cut(source);
	rel = table_open(leaf, NoLock);
	capture_all_rows(rel, capture_spec_in(source, rel, log_id), kind);
	table_close(rel, NoLock);
}
