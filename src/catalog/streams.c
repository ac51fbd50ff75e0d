/*
 * streams.c
 *	  Reads and writes the rows of the "stream" and "source" catalog tables.
 *
 * Whoever changes a stream's rows holds the stream's lock.  Every change
 * invalidates the relcache entry of the "stream" table, which is how other
 * processes learn that what they have cached is out of date.
 *
 * A new version only appends columns.  So writers and DDL can use the catalog of another
 * version, as they must between a restart and ALTER EXTENSION UPDATE.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/partition.h"
#include "catalog/pg_type.h"
#include "commands/sequence.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/arrays.h"
#include "catalog/history.h"
#include "catalog/inputs.h"
#include "catalog/manifest.h"
#include "catalog/names.h"
#include "catalog/stream_fields.h"
#include "catalog/streams.h"
#include "catalog/version.h"
#include "compat/compat.h"
#include "util/relation.h"
#include "util/relcache_watch.h"

/* The indexed columns of "stream", counted from 0.  stream_fields[] describes all of them. */
#define STREAM_ID 0
#define STREAM_TARGET 2

enum SourceColumn
{
	SOURCE_STREAM_ID,
	SOURCE_RELID,
	SOURCE_LOG_ID,
	SOURCE_NEEDS,
	SOURCE_READ_COLUMNS,
	SOURCE_KEY_COLUMNS,
	SOURCE_KEY_IS_UNIQUE,
	SOURCE_HAS_UNCOUNTED_ROWS,
	SOURCE_NATTS
};

/* A way to find rows: one column of a table, and the index on it. */
typedef struct CatalogKey
{
	const char *table;
	const char *index;
	int column;
	RegProcedure equal;
} CatalogKey;

static const CatalogKey stream_by_id = {
	.table = "stream", .index = "stream_pkey", .column = STREAM_ID, .equal = F_INT4EQ};
static const CatalogKey stream_by_target = {
	.table = "stream", .index = "stream_target_key", .column = STREAM_TARGET, .equal = F_OIDEQ};
static const CatalogKey source_by_stream = {
	.table = "source", .index = "source_pkey", .column = SOURCE_STREAM_ID, .equal = F_INT4EQ};
static const CatalogKey source_by_relid = {
	.table = "source", .index = "source_source_idx", .column = SOURCE_RELID, .equal = F_OIDEQ};
static const CatalogKey progress_by_stream = {
	.table = "progress", .index = "progress_pkey", .column = 0, .equal = F_INT4EQ};

typedef void *(*RowReader)(Relation rel, HeapTuple tuple, Snapshot snapshot);

static uint64 generation = 0;
static Oid watched_relid = InvalidOid;

static List *read_streams(bool distributed);
static List *read_rows(const CatalogKey *key, const Datum *value, Snapshot snapshot,
					   RowReader reader);
static void *read_stream(Relation rel, HeapTuple tuple, Snapshot snapshot);
static void *read_source(Relation rel, HeapTuple tuple, Snapshot snapshot);
static void *note_row(Relation rel, HeapTuple tuple, Snapshot snapshot);
static void *delete_row(Relation rel, HeapTuple tuple, Snapshot snapshot);
static void deform_row(Relation rel, HeapTuple tuple, Datum *values, bool *nulls, int count);
static void insert_row(const char *table, Datum *values, bool *nulls, int count);
static void insert_source(int32 stream_id, const StreamSource *source);
static void note_invalidation(Datum arg, Oid relid);

/* All streams that are maintained in this database, oldest first. */
List *
catalog_all_streams(void)
{
	return read_streams(false);
}

/*
 * Returns the distributed streams.  The coordinator only records these; their shards are
 * maintained on the nodes.
 */
List *
catalog_distributed_streams(void)
{
	return read_streams(true);
}

/* The stream with this number, or NULL. */
Stream *
catalog_stream_by_id(int32 id)
{
	return catalog_stream_as_of(id, NULL);
}

/* Returns the stream with this number as a snapshot sees it, or NULL. */
Stream *
catalog_stream_as_of(int32 id, Snapshot snapshot)
{
	Datum value = Int32GetDatum(id);
	List *rows = read_rows(&stream_by_id, &value, snapshot, read_stream);

	return rows != NIL ? linitial(rows) : NULL;
}

/* Returns the stream whose target is this table, or NULL. */
Stream *
catalog_stream_by_target(Oid relid)
{
	Datum value = ObjectIdGetDatum(relid);
	List *rows = read_rows(&stream_by_target, &value, NULL, read_stream);

	return rows != NIL ? linitial(rows) : NULL;
}

/* Returns the stream whose target is this table, or raises an error. */
Stream *
catalog_require_stream(Oid relid)
{
	Stream *stream = catalog_stream_by_target(relid);
	const char *name = get_rel_name(relid);

	if (name == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", relid));
	if (stream == NULL && is_input_stream(relid))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("input stream \"%s\" has no query", name),
				errhint("Name one of the streams that read it."));
	if (stream == NULL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE), errmsg("\"%s\" is not a stream", name),
				errhint("The view streamext.streams lists the streams of this database."));
	return stream;
}

/* Returns the stream whose target is this table or its parent, or NULL. */
Stream *
catalog_stream_holding(Oid relid)
{
	if (get_rel_relispartition(relid))
		relid = get_partition_parent(relid, true);
	return catalog_stream_by_target(relid);
}

/* The StreamSources of all streams that read this table's log. */
List *
catalog_readers_of(Oid relid)
{
	Datum value = ObjectIdGetDatum(relid);
	List *readers = read_rows(&source_by_relid, &value, NULL, read_source);

	/* A table's readers are all distributed, or none is. */
	return readers != NIL && ((StreamSource *) linitial(readers))->log_id != NO_LOG ? readers : NIL;
}

/* A number for a new stream or log.  A partial restore may have left parts with any number. */
int32
catalog_next_id(void)
{
	for (;;)
	{
		int32 id = (int32) nextval_internal(internal_relid("next_id"), false);
		Datum value = Int32GetDatum(id);

		if (!OidIsValid(internal_relid(definition_name(id))) &&
			!OidIsValid(internal_relid(state_table_name(id, 1))) &&
			!OidIsValid(internal_relid(kept_table_name(id))) &&
			!OidIsValid(internal_relid(log_table_name(id))) &&
			read_rows(&progress_by_stream, &value, NULL, note_row) == NIL)
			return id;
	}
}

/* Records a stream and its sources, in place of any earlier record. */
void
catalog_store_stream(const Stream *stream)
{
	Datum *values = palloc(stream_field_count * sizeof(Datum));
	bool *nulls = palloc(stream_field_count * sizeof(bool));
	ListCell *cell;

	catalog_delete_stream(stream->id);

	for (int i = 0; i < stream_field_count; i++)
		values[i] = stream_field_get_datum(stream, &stream_fields[i], &nulls[i]);
	insert_row("stream", values, nulls, stream_field_count);

	foreach(cell, stream->sources)
		insert_source(stream->id, lfirst(cell));
	CommandCounterIncrement();
	manifest_attach(stream->id);
}

/* Removes the record of a stream. */
void
catalog_delete_stream(int32 id)
{
	Datum value = Int32GetDatum(id);

	LockRelationOid(internal_relid("stream"), RowExclusiveLock);
	LockRelationOid(internal_relid("source"), RowExclusiveLock);
	read_rows(&stream_by_id, &value, NULL, delete_row);
	read_rows(&source_by_stream, &value, NULL, delete_row);
	catalog_announce_change(id);
}

/*
 * Tells every process that what is recorded of a stream has changed.  That advances
 * catalog_generation(), and invalidates the stream's view and so what was compiled from it.
 */
void
catalog_announce_change(int32 id)
{
	Oid view = internal_relid(definition_name(id));

	CacheInvalidateRelcacheByRelid(internal_relid("stream"));
	if (OidIsValid(view))
		CacheInvalidateRelcacheByRelid(view);
	CommandCounterIncrement();
}

/* Records that a stream may have missed changes, and warns.  An earlier reason is kept. */
void
catalog_mark_broken(int32 id, const char *reason)
{
	Stream *stream = catalog_stream_by_id(id);

	if (stream == NULL || stream->broken != NULL)
		return;
	stream->broken = pstrdup(reason);
	catalog_store_stream(stream);
	ereport(WARNING, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("stream \"%s\" is broken: %s", stream->name, reason),
			errhint_broken_stream(stream));
}

/* A number that changes whenever the catalog may have.  Call it before reading the catalog. */
uint64
catalog_generation(void)
{
	if (generation == 0)
	{
		relcache_watch(note_invalidation);
		generation = 1;
	}
	if (!OidIsValid(watched_relid))
		watched_relid = internal_relid("stream");
	return generation;
}

/*
 * Returns catalog_generation() as of the invalidations that this process has received.  It can be
 * called outside a transaction.
 */
uint64
catalog_generation_seen(void)
{
	return generation;
}

/* Whether the stream reads any table in a mode other than ALL. */
bool
stream_reads_events(const Stream *stream)
{
	ListCell *cell;

	foreach(cell, stream->sources)
	{
		if (((StreamSource *) lfirst(cell))->needs != NEEDS_ROWS)
			return true;
	}
	return false;
}

/* The stream's record of a table that it reads with STREAMING; NULL if it does not. */
StreamSource *
stream_source(const Stream *stream, Oid relid)
{
	ListCell *cell;

	foreach(cell, stream->sources)
	{
		if (((StreamSource *) lfirst(cell))->relid == relid)
			return lfirst(cell);
	}
	return NULL;
}

/* Raises an error unless the current user owns a stream. */
void
stream_check_owner(const Stream *stream)
{
	if (!pg_class_ownercheck(stream->target, GetUserId()))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("must be owner of stream %s", stream->name));
}

/*
 * Relcache callback that advances the generation.  Until the catalog's OID is known, any relation
 * could be the catalog being created.
 */
static void
note_invalidation(Datum arg, Oid relid)
{
	if (!OidIsValid(relid) || !OidIsValid(watched_relid) || relid == watched_relid)
	{
		generation++;
		watched_relid = InvalidOid;
	}
}

/* Returns either the distributed streams or the local ones. */
static List *
read_streams(bool distributed)
{
	List *streams = read_rows(&stream_by_id, NULL, NULL, read_stream);
	ListCell *cell;

	foreach(cell, streams)
	{
		if (stream_is_distributed(lfirst(cell)) != distributed)
			streams = foreach_delete_current(streams, cell);
	}
	return streams;
}

/*
 * Applies the reader to the rows with this key value, or to all rows if value is
 * NULL.  The decoder reads "source" as it once was, which no index can show.
 */
static List *
read_rows(const CatalogKey *key, const Datum *value, Snapshot snapshot, RowReader reader)
{
	bool is_historic = HistoricSnapshotActive();
	List *rows = NIL;
	ScanKeyData scan_key;
	Relation rel;
	SysScanDesc scan;
	HeapTuple tuple;

	if (!catalog_is_installed())
		return NIL;
	rel = try_table_open(internal_relid(key->table), AccessShareLock);
	if (rel == NULL)
		return NIL;

	if (value != NULL)
		ScanKeyInit(&scan_key, (AttrNumber) (key->column + 1), BTEqualStrategyNumber, key->equal,
					*value);
	snapshot = RegisterSnapshot(snapshot != NULL || is_historic ? snapshot : GetLatestSnapshot());
	scan = systable_beginscan(rel, internal_relid(key->index), !is_historic, snapshot,
							  value != NULL ? 1 : 0, &scan_key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
		rows = lappend(rows, reader(rel, tuple, snapshot));
	systable_endscan(scan);
	UnregisterSnapshot(snapshot);
	table_close(rel, AccessShareLock);
	return rows;
}

/* Turns a row of "stream" into a Stream, with its sources. */
static void *
read_stream(Relation rel, HeapTuple tuple, Snapshot snapshot)
{
	Stream *stream = palloc0(sizeof(Stream));
	TupleDesc desc = RelationGetDescr(rel);
	Datum id;

	for (int i = 0; i < Min(stream_field_count, desc->natts); i++)
	{
		bool is_null;
		Datum value = heap_getattr(tuple, i + 1, desc, &is_null);

		if (!is_null)
			stream_field_set_datum(stream, &stream_fields[i], value);
	}

	id = Int32GetDatum(stream->id);
	stream->name = get_rel_name(stream->target);
	stream->sources = read_rows(&source_by_stream, &id, snapshot, read_source);
	stream->is_distributed =
		stream->sources != NIL && ((StreamSource *) linitial(stream->sources))->log_id == NO_LOG;
	return stream;
}

/* Turns a row of "source" into a StreamSource. */
static void *
read_source(Relation rel, HeapTuple tuple, Snapshot snapshot)
{
	StreamSource *source = palloc0(sizeof(StreamSource));
	Datum values[SOURCE_NATTS];
	bool nulls[SOURCE_NATTS];
	ListCell *cell;

	deform_row(rel, tuple, values, nulls, SOURCE_NATTS);
	source->stream_id = DatumGetInt32(values[SOURCE_STREAM_ID]);
	source->relid = DatumGetObjectId(values[SOURCE_RELID]);
	source->log_id = DatumGetInt32(values[SOURCE_LOG_ID]);
	source->needs = DatumGetInt32(values[SOURCE_NEEDS]);
	foreach(cell, numbers_from_array(values[SOURCE_READ_COLUMNS]))
		source->read_columns = bms_add_member(source->read_columns, lfirst_int(cell));
	source->key_columns = numbers_from_array(values[SOURCE_KEY_COLUMNS]);
	source->key_is_unique = DatumGetBool(values[SOURCE_KEY_IS_UNIQUE]);
	source->has_uncounted_rows = DatumGetBool(values[SOURCE_HAS_UNCOUNTED_ROWS]);
	return source;
}

/* A RowReader for testing whether a row exists. */
static void *
note_row(Relation rel, HeapTuple tuple, Snapshot snapshot)
{
	return NULL;
}

/* A RowReader that deletes each row. */
static void *
delete_row(Relation rel, HeapTuple tuple, Snapshot snapshot)
{
	CatalogTupleDelete(rel, &tuple->t_self);
	return NULL;
}

/* Adds one row to "source". */
static void
insert_source(int32 stream_id, const StreamSource *source)
{
	Datum values[SOURCE_NATTS];
	bool nulls[SOURCE_NATTS] = {0};
	List *columns = NIL;
	int column = -1;

	while ((column = bms_next_member(source->read_columns, column)) >= 0)
		columns = lappend_int(columns, column);

	values[SOURCE_STREAM_ID] = Int32GetDatum(stream_id);
	values[SOURCE_RELID] = ObjectIdGetDatum(source->relid);
	values[SOURCE_LOG_ID] = Int32GetDatum(source->log_id);
	values[SOURCE_NEEDS] = Int32GetDatum(source->needs);
	values[SOURCE_READ_COLUMNS] = array_from_list(columns, INT2OID);
	values[SOURCE_KEY_COLUMNS] = array_from_list(source->key_columns, INT2OID);
	values[SOURCE_KEY_IS_UNIQUE] = BoolGetDatum(source->key_is_unique);
	values[SOURCE_HAS_UNCOUNTED_ROWS] = BoolGetDatum(source->has_uncounted_rows);
	insert_row("source", values, nulls, SOURCE_NATTS);
}

/* Reads the first count columns of a row.  Those that its table lacks are null and zero. */
static void
deform_row(Relation rel, HeapTuple tuple, Datum *values, bool *nulls, int count)
{
	for (int i = 0; i < count; i++)
	{
		nulls[i] = true;
		values[i] = i < RelationGetNumberOfAttributes(rel)
						? heap_getattr(tuple, i + 1, RelationGetDescr(rel), &nulls[i])
						: (Datum) 0;
	}
}

/* Adds one row to a catalog table, with those of the count values that it has columns for. */
static void
insert_row(const char *table, Datum *values, bool *nulls, int count)
{
	Relation rel = table_open(internal_relid(table), RowExclusiveLock);

	if (RelationGetNumberOfAttributes(rel) > count)
		ereport(ERROR, errcode(ERRCODE_STREAM_FORMAT_MISMATCH),
				errmsg("the stream catalog is of a later version than the streamext library"),
				errhint("Install that version of streamext, and restart the server."));
	CatalogTupleInsert(rel, heap_form_tuple(RelationGetDescr(rel), values, nulls));
	table_close(rel, NoLock);
}
