/*
 * partition.c
 *	  Routes rows to the partitions of a target, and creates those that are missing.
 *
 * Call these as the stream's owner.  Users cannot add, remove or alter a stream's
 * partitions, so each has the columns of its parent, in the same order.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "nodes/makefuncs.h"
#include "commands/tablespace.h"
#include "partitioning/partbounds.h"
#include "partitioning/partdesc.h"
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

typedef struct Provider
{
	RowSink sink;
	const Stream *stream;
	MemoryContext context;
	PartitionRange *range;
} Provider;

static void provide_for_row(RowSink *sink, Row row, int64 weight);
static PartitionRange *range_of(const Stream *stream);
static int last_suffix(const Stream *stream, int nranged);
static int ranged_partition_index(Relation parent, Row row);
static void create_ranged(const Stream *stream, const PartitionRange *range, int number,
						  int suffix);
static void create_partition(const Stream *stream, PartitionBoundSpec *bound, const char *suffix);

/* Creates the partitions from START to END. */
void
partition_create_declared(const Stream *stream)
{
	PartitionRange *range = range_of(stream);
	MemoryContext scratch = scratch_create();
	MemoryContext previous = MemoryContextSwitchTo(scratch);

	for (int number = 0; number < partition_range_count(range); number++)
	{
		create_ranged(stream, range, number, number + 1);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
}

/* Creates the partitions that added rows need.  The target must not be open. */
void
partition_provide(const Stream *stream, Delta *delta)
{
	Provider provider = {
		.sink.put = provide_for_row, .stream = stream, .context = CurrentMemoryContext};

	delta_replay(delta, &provider.sink);
}

/* The partition that a row belongs in, or InvalidOid. */
Oid
partition_for_row(Relation parent, Row row)
{
	int index = ranged_partition_index(parent, row);
	PartitionDesc partitions = RelationGetPartitionDesc(parent, true);

	return index >= 0 ? partitions->oids[index] : get_default_oid_from_partdesc(partitions);
}

/* A RowSink that creates the partition for a row, unless it exists. */
static void
provide_for_row(RowSink *sink, Row row, int64 weight)
{
	Provider *provider = (Provider *) sink;
	Relation parent = table_open(provider->stream->target, NoLock);
	int position = RelationGetPartitionKey(parent)->partattrs[0] - 1;
	bool has_range = weight < 0 || ranged_partition_index(parent, row) >= 0;
	PartitionDesc partitions = RelationGetPartitionDesc(parent, true);
	bool has_default = OidIsValid(get_default_oid_from_partdesc(partitions));
	int nranged = partitions->nparts - has_default;
	int number;

	table_close(parent, NoLock);
	if (has_range)
		return;
	if (provider->range == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(provider->context);

		provider->range = range_of(provider->stream);
		MemoryContextSwitchTo(previous);
	}

	if (!row.nulls[position] && nranged < MAX_PARTITIONS &&
		partition_range_locate(provider->range, row.values[position], &number))
		create_ranged(provider->stream, provider->range, number,
					  last_suffix(provider->stream, nranged) + 1);
	else if (!has_default)
	{
		PartitionBoundSpec *bound = makeNode(PartitionBoundSpec);

		bound->is_default = true;
		create_partition(provider->stream, bound, "default");
	}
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

/* Creates the partition for the range with this number. */
static void
create_ranged(const Stream *stream, const PartitionRange *range, int number, int suffix)
{
	PartitionBoundSpec *bound = makeNode(PartitionBoundSpec);

	bound->strategy = PARTITION_STRATEGY_RANGE;
	bound->lowerdatums = list_make1(partition_range_bound(range, number));
	bound->upperdatums = list_make1(partition_range_bound(range, number + 1));
	create_partition(stream, bound, psprintf("%d", suffix));
}

/*
 * Creates a table and attaches it, which unlike CREATE TABLE ... PARTITION OF
 * does not lock out the stream's readers.
 */
static void
create_partition(const Stream *stream, PartitionBoundSpec *bound, const char *suffix)
{
	Oid schema = get_rel_namespace(stream->target);
	Oid tablespace = get_rel_tablespace(stream->target);
	CreateStmt *create = makeNode(CreateStmt);
	TableLikeClause *like = makeNode(TableLikeClause);
	PartitionCmd *attach = makeNode(PartitionCmd);
	List *readers = catalog_readers_of(stream->target);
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
	if (readers != NIL)
		capture_add_partition(stream->target, ((StreamSource *) linitial(readers))->log_id,
							  partition);
}
