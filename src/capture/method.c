/*
 * method.c
 *	  Decides whether a source is captured by its row triggers or by decoding.
 *
 * A source has one log.  It is decoded if all its streams ask for that; otherwise
 * the triggers serve them all.  A source that is itself a stream always has
 * triggers, because a batch reads what it has just written there.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "storage/bufmgr.h"

#include "capture/capture.h"
#include "capture/install.h"
#include "capture/leaf.h"
#include "capture/logical/decoder_shmem.h"
#include "capture/logical/slot.h"
#include "capture/method.h"
#include "catalog/ddl.h"
#include "catalog/inputs.h"
#include "catalog/options.h"
#include "catalog/streams.h"
#include "catalog/temporary.h"
#include "compat/compat.h"
#include "util/relation.h"

typedef enum Obstacle
{
	OBSTACLE_NONE,
	OBSTACLE_IDENTITY,
	OBSTACLE_ACCESS_METHOD
} Obstacle;

static void start_temporary(Stream *stream);
static bool can_be_logical(const Stream *stream);
static bool others_are_logical(Oid source, int32 stream_id);
static List *logical_readers_of(Oid source);
static bool has_leaf(const StreamSource *source, LeafCapture capture);
static Obstacle find_obstacle(List *readers, Oid *leaf);
static Obstacle obstacle_in(Oid leaf, List *readers);
static bool needs_old_rows(const StreamSource *reader);
static void report_obstacle(Obstacle obstacle, Oid leaf);

/*
 * Starts capture on a stream's sources, whether or not the stream is recorded yet.  A source that
 * has row triggers keeps them.
 */
void
capture_start(Stream *stream)
{
	ListCell *cell;

	if (stream_is_temporary(stream))
	{
		start_temporary(stream);
		return;
	}
	if (stream_is_logical(stream) && !can_be_logical(stream))
		stream->decoded_since = InvalidXLogRecPtr;
	foreach(cell, stream->sources)
	{
		const StreamSource *source = lfirst(cell);

		capture_install_as(source->relid, source->log_id,
						   stream_is_logical(stream) &&
							   others_are_logical(source->relid, stream->id) &&
							   !has_leaf(source, LEAF_TRIGGERED));
	}
}

/* Takes the row triggers off a source, if none of its streams needs them. */
void
capture_prefer_decoding(Oid source)
{
	List *readers = catalog_readers_of(source);
	Oid leaf;

	if (readers != NIL && others_are_logical(source, 0) &&
		has_leaf(linitial(readers), LEAF_TRIGGERED) &&
		find_obstacle(readers, &leaf) == OBSTACLE_NONE)
		capture_install_as(source, ((StreamSource *) linitial(readers))->log_id, true);
}

/*
 * Returns the StreamSource of a stream with logical capture for which this table cannot be
 * decoded, or NULL.
 */
StreamSource *
capture_undecodable_reader(Oid source)
{
	ListCell *cell;
	Oid leaf;

	foreach(cell, logical_readers_of(source))
	{
		if (find_obstacle(list_make1(lfirst(cell)), &leaf) != OBSTACLE_NONE)
			return lfirst(cell);
	}
	return NULL;
}

/*
 * Checks a leaf that joins a source, and returns whether it is to be decoded.  One
 * that has never had a row is given its replica identity, as CREATE TABLE cannot.
 */
bool
capture_prepare_new_leaf(Oid source, Oid leaf)
{
	Obstacle obstacle = obstacle_in(leaf, logical_readers_of(source));
	Relation rel = table_open(leaf, NoLock);
	bool is_empty = obstacle == OBSTACLE_IDENTITY && RelationGetNumberOfBlocks(rel) == 0;

	table_close(rel, NoLock);
	if (is_empty)
	{
		ReplicaIdentityStmt *identity = makeNode(ReplicaIdentityStmt);

		identity->identity_type = REPLICA_IDENTITY_FULL;
		ddl_alter_table(leaf, AT_ReplicaIdentity, (Node *) identity);
	}
	else
		report_obstacle(obstacle, leaf);
	return others_are_logical(source, 0) &&
		   obstacle_in(leaf, catalog_readers_of(source)) == OBSTACLE_NONE;
}

/*
 * Starts capture for the stream of a SUBSCRIBE.  Each source keeps its method, as switching would
 * block writers.
 */
static void
start_temporary(Stream *stream)
{
	ListCell *cell;

	foreach(cell, stream->sources)
	{
		StreamSource *source = lfirst(cell);
		Oid leaf;
		bool decoded = has_leaf(source, LEAF_DECODED) && decoder_slot_is_usable() &&
					   find_obstacle(list_make1(source), &leaf) == OBSTACLE_NONE;

		if (decoded)
			stream->decoded_since = decoder_wal_end();
		capture_install_as(source->relid, source->log_id, decoded);
	}
}

/*
 * Whether decoding can serve a stream.  Returns false only if logical capture is merely the
 * default and a source is not a heap; any other obstacle raises an error.
 */
static bool
can_be_logical(const Stream *stream)
{
	ListCell *cell;

	foreach(cell, stream->sources)
	{
		Oid leaf;
		Obstacle obstacle = find_obstacle(list_make1(lfirst(cell)), &leaf);

		if (obstacle == OBSTACLE_ACCESS_METHOD && stream_option(stream, "capture") == NULL)
			return false;
		report_obstacle(obstacle, leaf);
	}
	return true;
}

/* Whether a source is a table whose streams, other than this one, all have logical capture. */
static bool
others_are_logical(Oid source, int32 stream_id)
{
	ListCell *cell;

	foreach(cell, catalog_readers_of(source))
	{
		Stream *reader = catalog_stream_by_id(((StreamSource *) lfirst(cell))->stream_id);

		if (reader != NULL && reader->id != stream_id && !stream_is_logical(reader))
			return false;
	}
	return catalog_stream_by_target(source) == NULL && !is_unstored_input(source);
}

/* The StreamSources of the streams with logical capture that read a table. */
static List *
logical_readers_of(Oid source)
{
	List *readers = catalog_readers_of(source);
	ListCell *cell;

	foreach(cell, readers)
	{
		Stream *reader = catalog_stream_by_id(((StreamSource *) lfirst(cell))->stream_id);

		if (reader == NULL || !stream_is_logical(reader))
			readers = foreach_delete_current(readers, cell);
	}
	return readers;
}

/* Whether any leaf of a source is captured this way. */
static bool
has_leaf(const StreamSource *source, LeafCapture capture)
{
	ListCell *cell;

	foreach(cell, capture_leaves(source->relid, AccessShareLock))
	{
		if (leaf_capture(lfirst_oid(cell), source->log_id, false) == capture)
			return true;
	}
	return false;
}

/* What keeps decoding from serving these StreamSources of one table, and in which leaf. */
static Obstacle
find_obstacle(List *readers, Oid *leaf)
{
	ListCell *cell;

	*leaf = InvalidOid;
	if (readers == NIL)
		return OBSTACLE_NONE;

	foreach(cell, capture_leaves(((StreamSource *) linitial(readers))->relid, AccessShareLock))
	{
		Obstacle obstacle = obstacle_in(*leaf = lfirst_oid(cell), readers);

		if (obstacle != OBSTACLE_NONE)
			return obstacle;
	}
	return OBSTACLE_NONE;
}

/*
 * Returns what keeps decoding from serving these StreamSources in one locked leaf.  A stream's
 * own table has no obstacle, since it is never decoded.  Nor is a table that stores nothing.
 */
static Obstacle
obstacle_in(Oid leaf, List *readers)
{
	Obstacle obstacle = OBSTACLE_NONE;
	Relation rel;
	ListCell *cell;

	if (readers == NIL || catalog_stream_holding(leaf) != NULL || is_unstored_input(leaf))
		return OBSTACLE_NONE;
	rel = table_open(leaf, NoLock);
	foreach(cell, readers)
	{
		if (rel->rd_rel->relreplident != REPLICA_IDENTITY_FULL && needs_old_rows(lfirst(cell)))
			obstacle = OBSTACLE_IDENTITY;
	}
	if (rel->rd_tableam != GetHeapamTableAmRoutine())
		obstacle = OBSTACLE_ACCESS_METHOD;
	table_close(rel, NoLock);
	return obstacle;
}

/* Whether a stream needs old rows.  Only they have the TOAST values that an update leaves alone. */
static bool
needs_old_rows(const StreamSource *reader)
{
	int column = -1;

	if ((reader->needs & (NEEDS_ROWS | NEEDS_DELETE_EVENTS)) != 0)
		return true;
	if ((reader->needs & NEEDS_UPDATE_EVENTS) == 0)
		return false;

	while ((column = bms_next_member(reader->read_columns, column)) >= 0)
	{
		if (TypeIsToastable(get_atttype(reader->relid, (AttrNumber) column)))
			return true;
	}
	return false;
}

/* Raises the error for an obstacle, unless it is OBSTACLE_NONE. */
static void
report_obstacle(Obstacle obstacle, Oid leaf)
{
	if (obstacle == OBSTACLE_IDENTITY)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("logical capture needs REPLICA IDENTITY FULL on table \"%s\"",
				   get_rel_name(leaf)),
			errdetail("Without it, the WAL lacks the old values of updated and deleted rows."),
			errhint("Run: ALTER TABLE %s REPLICA IDENTITY FULL;", qualified_relation_name(leaf)));
	if (obstacle == OBSTACLE_ACCESS_METHOD)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("logical capture cannot read table \"%s\", which is not a heap table",
					   get_rel_name(leaf)),
				errhint("Give the streams that read it capture = 'trigger'."));
}
