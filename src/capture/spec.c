/*
 * spec.c
 *	  Works out, and caches, what must be logged of a table.
 *
 * A stream that needs more than is logged locks writers out until it commits,
 * and a writer that then gets its lock sees the catalog's invalidation.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/partition.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "capture/spec.h"
#include "catalog/names.h"
#include "catalog/streams.h"
#include "row/row_format.h"
#include "util/relcache_watch.h"

typedef struct SpecKey
{
	Oid leaf;
	int32 log_id;
} SpecKey;

typedef struct SpecEntry
{
	SpecKey key;
	CaptureSpec spec;
} SpecEntry;

static HTAB *specs = NULL;

static void build_spec(CaptureSpec *spec, Relation leaf, int32 log_id, List *readers,
					   MemoryContext context);
static List *find_readers(Relation leaf, int32 log_id);
static void forget_leaf(Datum arg, Oid relid);

/*
 * What to log of this table.  The result stays at its address, and is overwritten by a call for the
 * same table and log once it is no longer current.
 */
const CaptureSpec *
capture_spec(Relation leaf, int32 log_id)
{
	SpecKey key = {.leaf = RelationGetRelid(leaf), .log_id = log_id};
	uint64 generation = catalog_generation();
	SpecEntry *entry;
	bool found;

	if (specs == NULL)
	{
		HASHCTL control = {.keysize = sizeof(SpecKey), .entrysize = sizeof(SpecEntry)};

		specs = hash_create("streamext capture", 16, &control, HASH_ELEM | HASH_BLOBS);
		relcache_watch(forget_leaf);
	}

	entry = hash_search(specs, &key, HASH_ENTER, &found);
	if (!found)
		*entry = (SpecEntry){.key = key};
	if (entry->spec.generation != generation)
	{
		build_spec(&entry->spec, leaf, log_id, find_readers(leaf, log_id), CacheMemoryContext);
		entry->spec.generation = generation;
	}
	return &entry->spec;
}

/* What to log of a leaf of this source, even if it has just been detached.  This is not cached. */
const CaptureSpec *
capture_spec_in(Oid source, Relation leaf, int32 log_id)
{
	CaptureSpec *spec = palloc0(sizeof(CaptureSpec));

	build_spec(spec, leaf, log_id, catalog_readers_of(source), CurrentMemoryContext);
	return spec;
}

/* Fills in a spec for these StreamSources. */
static void
build_spec(CaptureSpec *spec, Relation leaf, int32 log_id, List *readers, MemoryContext context)
{
	Bitmapset *columns = NULL;
	Oid source = InvalidOid;
	int column = -1;
	ListCell *cell;

	if (spec->columns != NULL)
		pfree(spec->columns);
	*spec = (CaptureSpec){.log_id = log_id};
	if (readers == NIL)
		return;

	foreach(cell, readers)
	{
		StreamSource *reader = lfirst(cell);

		source = reader->relid;
		spec->needs |= reader->needs;
		columns = bms_add_members(columns, reader->read_columns);
	}

	spec->source = source;
	spec->log = internal_relid(log_table_name(log_id));
	spec->columns = MemoryContextAlloc(context, bms_num_members(columns) *
													(sizeof(PackedColumn) + sizeof(AttrNumber)));
	spec->attnums = (AttrNumber *) (spec->columns + bms_num_members(columns));
	while ((column = bms_next_member(columns, column)) >= 0)
	{
		char *name = get_attname(source, (AttrNumber) column, false);
		AttrNumber attnum = get_attnum(RelationGetRelid(leaf), name);

		/* A stream that has lost a column finds out when it next runs. */
		if (attnum == InvalidAttrNumber)
			continue;
		spec->columns[spec->ncolumns] =
			packed_column(TupleDescAttr(RelationGetDescr(leaf), attnum - 1));
		spec->columns[spec->ncolumns].attnum = column;
		spec->attnums[spec->ncolumns++] = attnum;
		spec->last_attnum = Max(spec->last_attnum, attnum);
	}
}

/* The streams that read this log, if its source is the leaf or one of the leaf's ancestors. */
static List *
find_readers(Relation leaf, int32 log_id)
{
	List *candidates = list_make1_oid(RelationGetRelid(leaf));
	ListCell *cell;

	if (leaf->rd_rel->relispartition)
		candidates = list_concat(candidates, get_partition_ancestors(RelationGetRelid(leaf)));
	foreach(cell, candidates)
	{
		List *readers = catalog_readers_of(lfirst_oid(cell));

		if (readers != NIL && ((StreamSource *) linitial(readers))->log_id == log_id)
			return readers;
	}
	return NIL;
}

/* Relcache callback: the table may have joined or left a source. */
static void
forget_leaf(Datum arg, Oid relid)
{
	HASH_SEQ_STATUS status;
	SpecEntry *entry;

	hash_seq_init(&status, specs);
	while ((entry = hash_seq_search(&status)) != NULL)
	{
		if (entry->key.leaf == relid)
			entry->spec.generation = 0;
	}
}
