/*
 * partition.c
 *	  Routes rows to the partitions of a target, and creates those that are missing.
 *
 * Call these as the stream's owner.  Users cannot add, remove or alter a stream's
 * partitions, so each has the columns of its parent, in the same order.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "nodes/makefuncs.h"
#include "commands/tablespace.h"
#include "partitioning/partbounds.h"
#include "partitioning/partdesc.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/partcache.h"

#include "capture/capture.h"
#include "catalog/ddl.h"
#include "catalog/streams.h"
#include "catalog/target_storage.h"
#include "compat/compat.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "table/partition.h"
#include "util/lock_table.h"

/* Finds the partitions that added rows need. */
typedef struct Provider
{
	RowSink sink;
	const Stream *stream;
	Relation parent;
	MemoryContext context;
	int nranged;		   /* how many partitions there are, besides a default one */
	PartitionRange *range; /* NULL until it is needed */
	List *missing;		   /* the numbers of ranges, in the order of their first rows */
	Bitmapset *is_missing; /* the same, plus MAX_PARTITIONS */
	bool needs_default;
} Provider;

static void provide_for_row(RowSink *sink, Row row, int64 weight);
static PartitionRange *range_of(const Stream *stream);
static int last_suffix(const Stream *stream, int nranged);
static int ranged_partition_index(Relation parent, Row row);
static void create_ranged(const Stream *stream, const PartitionRange *range, List *numbers,
						  int first_suffix);
static void check_lock_table(const Stream *stream, int npartitions);
static Oid create_partition(const Stream *stream, PartitionBoundSpec *bound, const char *suffix);
static void capture_partitions(const Stream *stream, List *partitions);

/* Creates the partitions from START to END. */
void
partition_create_declared(const Stream *stream)
{
	PartitionRange *range = range_of(stream);
	List *numbers = NIL;

	for (int number = 0; number < partition_range_count(range); number++)
		numbers = lappend_int(numbers, number);
	create_ranged(stream, range, numbers, 1);
}

/* Creates the partitions that added rows need.  The target must not be open. */
void
partition_provide(const Stream *stream, Delta *delta)
{
	Provider provider = {.sink.put = provide_for_row,
						 .stream = stream,
						 .parent = table_open(stream->target, NoLock),
						 .context = CurrentMemoryContext};
	PartitionDesc partitions = RelationGetPartitionDesc(provider.parent, true);
	bool has_default = OidIsValid(get_default_oid_from_partdesc(partitions));

	provider.nranged = partitions->nparts - has_default;
	delta_replay(delta, &provider.sink);
	table_close(provider.parent, NoLock);

	if (provider.missing != NIL)
		create_ranged(stream, provider.range, provider.missing,
					  last_suffix(stream, provider.nranged) + 1);
	if (provider.needs_default && !has_default)
	{
		PartitionBoundSpec *bound = makeNode(PartitionBoundSpec);

		bound->is_default = true;
		capture_partitions(stream, list_make1_oid(create_partition(stream, bound, "default")));
	}
}

/* The partition that a row belongs in, or InvalidOid. */
Oid
partition_for_row(Relation parent, Row row)
{
	int index = ranged_partition_index(parent, row);
	PartitionDesc partitions = RelationGetPartitionDesc(parent, true);

	return index >= 0 ? partitions->oids[index] : get_default_oid_from_partdesc(partitions);
}

/* A RowSink that notes the partition for a row, unless it exists. */
static void
provide_for_row(RowSink *sink, Row row, int64 weight)
{
	Provider *provider = (Provider *) sink;
	int position = RelationGetPartitionKey(provider->parent)->partattrs[0] - 1;
	MemoryContext previous;
	int number;

	if (weight < 0 || ranged_partition_index(provider->parent, row) >= 0)
		return;
	if (provider->range == NULL)
	{
		previous = MemoryContextSwitchTo(provider->context);
		provider->range = range_of(provider->stream);
		MemoryContextSwitchTo(previous);
	}

	if (row.nulls[position] ||
		!partition_range_locate(provider->range, row.values[position], &number))
	{
		provider->needs_default = true;
		return;
	}
	if (bms_is_member(number + MAX_PARTITIONS, provider->is_missing))
		return;
	if (provider->nranged + list_length(provider->missing) >= MAX_PARTITIONS)
	{
		provider->needs_default = true;
		return;
	}

	previous = MemoryContextSwitchTo(provider->context);
	provider->missing = lappend_int(provider->missing, number);
	provider->is_missing = bms_add_member(provider->is_missing, number + MAX_PARTITIONS);
	MemoryContextSwitchTo(previous);
}

/* The declared range of a stream. */
static PartitionRange *
range_of(const Stream *stream)
{
	Relation parent = table_open(stream->target, NoLock);
	PartitionKey key = RelationGetPartitionKey(parent);
	PartitionRange *range =
		partition_range_read(stream->partitioning, key->parttypid[0], key->parttypmod[0]);

	table_close(parent, NoLock);
	return range;
}

/* The greatest number in a partition's name.  After retention, that exceeds how many there are. */
static int
last_suffix(const Stream *stream, int nranged)
{
	int last = nranged;
	ListCell *cell;

	foreach(cell, find_inheritance_children(stream->target, NoLock))
	{
		const char *tail = strrchr(get_rel_name(lfirst_oid(cell)), '_');

		if (tail != NULL && strlen(tail) < 10)
			last = Max(last, (int) strtol(tail + 1, NULL, 10));
	}
	return last;
}

/* The index of the partition whose range holds a row, or -1. */
static int
ranged_partition_index(Relation parent, Row row)
{
	PartitionKey key = RelationGetPartitionKey(parent);
	PartitionBoundInfo bounds = RelationGetPartitionDesc(parent, true)->boundinfo;
	int position = key->partattrs[0] - 1;
	bool is_equal;

	if (bounds == NULL || row.nulls[position])
		return -1;
	return bounds
		->indexes[1 + partition_range_datum_bsearch(key->partsupfunc, key->partcollation, bounds, 1,
													&row.values[position], &is_equal)];
}

/*
 * Creates the partitions for the ranges with these numbers.
 *
 * To check for overlaps, ATTACH reads and sorts the bounds of all partitions, so attaching many
 * takes quadratic time.  These ranges cannot overlap one another.  So each new partition is hidden
 * from the following ones, by taking its row out of pg_inherits until all have been attached.
 */
static void
create_ranged(const Stream *stream, const PartitionRange *range, List *numbers, int first_suffix)
{
	MemoryContext scratch = scratch_create();
	List *partitions = NIL;
	ListCell *cell;

	check_lock_table(stream, list_length(numbers));
	foreach(cell, numbers)
	{
		MemoryContext previous = MemoryContextSwitchTo(scratch);
		PartitionBoundSpec *bound = makeNode(PartitionBoundSpec);
		Oid partition;

		bound->strategy = PARTITION_STRATEGY_RANGE;
		bound->lowerdatums = list_make1(partition_range_bound(range, lfirst_int(cell)));
		bound->upperdatums = list_make1(partition_range_bound(range, lfirst_int(cell) + 1));
		partition = create_partition(stream, bound,
									 psprintf("%d", first_suffix + foreach_current_index(cell)));
		(void) DeleteInheritsTuple(partition, stream->target, false, NULL);
		CacheInvalidateRelcacheByRelid(stream->target);
		CommandCounterIncrement();
		MemoryContextSwitchTo(previous);
		MemoryContextReset(scratch);
		partitions = lappend_oid(partitions, partition);
	}
	MemoryContextDelete(scratch);

	foreach(cell, partitions)
	{
		StoreSingleInheritance(lfirst_oid(cell), stream->target, 1);
		CacheInvalidateRelcacheByRelid(lfirst_oid(cell));
	}
	CacheInvalidateRelcacheByRelid(stream->target);
	CommandCounterIncrement();
	capture_partitions(stream, partitions);
}

/* Raises unless one transaction can lock this many new partitions, with all their relations. */
static void
check_lock_table(const Stream *stream, int npartitions)
{
	Relation parent = table_open(stream->target, NoLock);
	TupleDesc desc = RelationGetDescr(parent);
	bool has_toast = stream_uses_mars3(stream);

	/* A new stream has yet to get the index by which its rows are found. */
	int nindexes = Max(list_length(RelationGetIndexList(parent)), 1);

	for (int i = 0; i < desc->natts; i++)
		has_toast |= TupleDescAttr(desc, i)->attstorage != TYPSTORAGE_PLAIN;
	table_close(parent, NoLock);

	/* A TOAST table has an index too. */
	lock_table_require(npartitions * (1 + nindexes + (has_toast ? 2 : 0)),
					   psprintf("%d partitions", npartitions), "Use a larger step");
}

/*
 * Creates a table and attaches it, which unlike CREATE TABLE ... PARTITION OF
 * does not lock out the stream's readers.  Returns the table.
 */
static Oid
create_partition(const Stream *stream, PartitionBoundSpec *bound, const char *suffix)
{
	Oid schema = get_rel_namespace(stream->target);
	Oid tablespace = get_rel_tablespace(stream->target);
	CreateStmt *create = makeNode(CreateStmt);
	TableLikeClause *like = makeNode(TableLikeClause);
	PartitionCmd *attach = makeNode(PartitionCmd);
	Relation parent = table_open(stream->target, NoLock);
	Oid partition;

	like->relation = ddl_relation_name(stream->target);
	like->options =
		CREATE_TABLE_LIKE_CONSTRAINTS | CREATE_TABLE_LIKE_STORAGE | CREATE_TABLE_LIKE_COMPRESSION;
	create->relation = makeRangeVar(get_namespace_name(schema),
									ChooseRelationName(get_rel_name(stream->target), NULL,
													   psprintf("1_prt_%s", suffix), schema, false),
									-1);
	create->tableElts = list_make1(like);
	stream_describe_storage(stream, ddl_column_definitions(RelationGetDescr(parent)), create);
	table_close(parent, NoLock);
	create->tablespacename = OidIsValid(tablespace) ? get_tablespace_name(tablespace) : NULL;
	partition = ddl_create_table(create);
	ddl_protect_target(partition);
	if (has_row_security(stream->target))
		ddl_alter_table(partition, AT_EnableRowSecurity, NULL);

	bound->location = -1;
	attach->name = ddl_relation_name(partition);
	attach->bound = bound;
	ddl_alter_table(stream->target, AT_AttachPartition, (Node *) attach);
	return partition;
}

/* Captures the changes to new partitions, given by OID, if another stream reads this one. */
static void
capture_partitions(const Stream *stream, List *partitions)
{
	List *readers = catalog_readers_of(stream->target);
	ListCell *cell;

	if (readers == NIL)
		return;
	foreach(cell, partitions)
		capture_add_partition(stream->target, ((StreamSource *) linitial(readers))->log_id,
							  lfirst_oid(cell));
}
