/*
 * purge.c
 *	  Deletes the expired rows of a stream's table and state.
 *
 * Unless a row's key can come back, this is not captured, so the streams below keep
 * what they derived.  Rows are found through an index on their time, starting from the
 * oldest that the horizon allows, so the cost is that of the rows which go.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "partitioning/partbounds.h"
#include "partitioning/partdesc.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/partcache.h"
#include "utils/timestamp.h"

#include "capture/capture.h"
#include "catalog/ddl.h"
#include "catalog/streams.h"
#include "engine/batch.h"
#include "engine/retention/expiry.h"
#include "engine/retention/retention.h"
#include "engine/runtime.h"
#include "multiset/multiset.h"
#include "operators/closing/watermark.h"
#include "operators/state.h"
#include "plan/expiry.h"
#include "plan/state.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "table/index_spec.h"
#include "table/table.h"

typedef struct Purge
{
	Batch *batch;
	Expiry *expiry;
	Timestamp oldest; /* as the horizon had it before */
} Purge;

typedef struct PackedPurge
{
	MultisetExpiry rows;
	const Purge *purge;
	const ExpiringTable *spec;
} PackedPurge;

static bool expires_on_closing(const Batch *batch, const CloseStage *close);
static void purge_state(const Purge *purge);
static void purge_partitions(const Purge *purge);
static int count_bounds(PartitionBoundInfo bounds);
static bool try_drop_partition(Oid parent, Oid partition);
static void purge_packed(const Purge *purge, const ExpiringTable *spec);
static bool time_has_expired(MultisetExpiry *self, Datum time);
static void purge_table(const Purge *purge, Oid relid, const ExpiringTable *spec);
static void purge_rows(const Purge *purge, KeyedTable *table, const ExpiringTable *spec);
static void start_search(const Purge *purge, KeyedTable *table, TimeColumn time);
static bool is_last_expired(const Purge *purge, State *in_order, const ExpiringTable *spec,
							Row row);
static bool find_neighbor(State *in_order, const ExpiringTable *spec, Row row,
						  ScanDirection direction);
static Timestamp search_start(const Purge *purge, TimeColumn time);
static Datum column_value(const Purge *purge, Timestamp time);
static void delete_values(MultisetCursor *values, Row group, int serial_column);
static void silence_capture(KeyedTable *table);

/*
 * Finds the bounds of the partition that holds a timestamp.  Returns false if none does, or if
 * the stream is not partitioned by its time column.
 */
bool
purge_range_around(const Runtime *runtime, const Expiry *expiry, Timestamp time, Timestamp *lower,
				   Timestamp *upper)
{
	Relation parent;
	PartitionBoundInfo bounds;
	bool found = false;

	if (!purge_goes_by_partitions(runtime->stream, expiry->plan))
		return false;
	parent = table_open(runtime->tables[0], NoLock);
	bounds = RelationGetPartitionDesc(parent, true)->boundinfo;

	/* The ranges before it are about to be dropped, so there are few. */
	for (int i = 0; i < count_bounds(bounds); i++)
	{
		*upper = expiry_time(expiry, bounds->datums[i][0], 0);
		found = *upper > time && bounds->indexes[i] >= 0;
		if (*upper > time)
			break;
		*lower = *upper;
	}
	table_close(parent, NoLock);
	return found;
}

/* Deletes all that is before a cutoff, and finds the oldest time that is left. */
void
purge_expired(Batch *batch, Expiry *expiry)
{
	const Runtime *runtime = batch->runtime;
	Purge purge = {.batch = batch, .expiry = expiry, .oldest = expiry->horizon.oldest};

	expiry->horizon.oldest = DT_NOEND;
	if (expiry->kind != EXPIRY_OF_ROWS)
		purge_state(&purge);
	if (expiry->kind == EXPIRY_OF_STATE)
		return;
	if (purge_goes_by_partitions(runtime->stream, expiry->plan))
		purge_partitions(&purge);
	else
		purge_table(&purge, runtime->tables[0], &(ExpiringTable){.time = expiry->plan->result});
}

/* Deletes the state of the windows that have left their stages in this run of a batch. */
void
purge_closed_windows(Batch *batch)
{
	const StreamPlan *plan = batch->runtime->plan;
	const Rationing *rationing = batch->context.rationing;
	ListCell *cell;

	if (rationing != NULL && rationing->has_more)
		return;
	foreach(cell, plan->closes)
	{
		const CloseStage *close = lfirst(cell);
		Expiry expiry = {.kind = EXPIRY_OF_STATE};
		Purge purge = {.batch = batch, .expiry = &expiry, .oldest = DT_NOBEGIN};

		/* The output starts with the oldest group, unless that was rejected or has expired. */
		if (rationing == NULL && !expires_on_closing(batch, close))
		{
			DeltaCursor cursor = {0};

			delta_rewind(&cursor, *batch_delta(batch, close->stage.output));
			if (!delta_next(&cursor))
				continue;
			(void) time_from_datum(cursor.row.values[close->end_column - 1], close->watermark->type,
								   &purge.oldest);
		}
		expiry.plan = plan_closing_expiry(plan, close);
		expiry.cutoff = watermark_reached(&batch->context, close->watermark) + 1;
		purge_state(&purge);
	}
}

/* Whether the stream's partition column is its time column. */
bool
purge_goes_by_partitions(const Stream *stream, const ExpiryPlan *plan)
{
	Relation parent;
	AttrNumber column;

	if (stream->partitioning == NIL)
		return false;
	parent = table_open(stream->target, AccessShareLock);
	column = RelationGetPartitionKey(parent)->partattrs[0];
	table_close(parent, NoLock);
	return column == plan->result.column;
}

/* Whether a stage drops expired groups from its output, while retention leaves their state. */
static bool
expires_on_closing(const Batch *batch, const CloseStage *close)
{
	const StageExpiry *own;

	if (batch->expiry == NULL)
		return false;
	own = &batch->expiry->plan->stages[close->stage.output->id];
	return own->output.column != 0 && own->input.column == 0;
}

/* Purges the state tables whose rows expire. */
static void
purge_state(const Purge *purge)
{
	ListCell *cell;

	foreach(cell, purge->expiry->plan->expiring_tables)
	{
		const ExpiringTable *spec = lfirst(cell);

		if (spec->table->is_packed)
			purge_packed(purge, spec);
		else
			purge_table(purge, purge->batch->runtime->tables[spec->table->number], spec);
	}
}

/* Drops the partitions that have expired whole, and purges the default one by rows. */
static void
purge_partitions(const Purge *purge)
{
	Expiry *expiry = purge->expiry;
	Oid target = purge->batch->runtime->tables[0];
	Relation parent = table_open(target, NoLock);
	PartitionDesc partitions = RelationGetPartitionDesc(parent, true);
	PartitionBoundInfo bounds = partitions->boundinfo;
	Oid rest = get_default_oid_from_partdesc(partitions);
	List *expired = NIL;
	ListCell *cell;

	for (int i = 0; i < count_bounds(bounds); i++)
	{
		if (bounds->indexes[i] < 0)
			continue;
		if (!expiry_test_and_track(expiry, expiry_time(expiry, bounds->datums[i][0], 0) - 1))
			break;
		expired = lappend_oid(expired, partitions->oids[bounds->indexes[i]]);
	}
	table_close(parent, NoLock);

	if (OidIsValid(rest))
		purge_table(purge, rest, &(ExpiringTable){.time = expiry->plan->result});
	foreach(cell, expired)
	{
		/* The horizon knows the bounds of partitions, and not their oldest rows. */
		Purge whole = {.batch = purge->batch, .expiry = expiry, .oldest = DT_NOBEGIN};

		if (expiry->plan->is_captured)
			purge_table(&whole, lfirst_oid(cell), &(ExpiringTable){.time = expiry->plan->result});
		if (!try_drop_partition(target, lfirst_oid(cell)))
			expiry->horizon.oldest = Min(expiry->horizon.oldest, expiry->cutoff - 1);
	}
}

/* The number of distinct bounds of a table's partitions.  Without partitions, "bounds" is NULL. */
static int
count_bounds(PartitionBoundInfo bounds)
{
	return bounds != NULL ? bounds->ndatums : 0;
}

/* Drops a partition, unless that would mean making the stream's readers queue. */
static bool
try_drop_partition(Oid parent, Oid partition)
{
	/* The same batch may have written to it, and a user's trigger may be deferred. */
	if (AfterTriggerPendingOnRel(partition))
		return false;
	if (!ConditionalLockRelationOid(partition, AccessExclusiveLock))
		return false;
	if (!ConditionalLockRelationOid(parent, AccessExclusiveLock))
	{
		UnlockRelationOid(partition, AccessExclusiveLock);
		return false;
	}
	ddl_drop(RelationRelationId, partition);
	return true;
}

/* Purges a packed state, which knows the earliest time in each of its blocks. */
static void
purge_packed(const Purge *purge, const ExpiringTable *spec)
{
	PackedPurge packed = {.rows = {.column = spec->time.column, .has_expired = time_has_expired},
						  .purge = purge,
						  .spec = spec};
	Multiset *set = state_open_packed(&purge->batch->context, spec->table);
	Expiry *expiry = purge->expiry;
	Datum earliest;

	if (multiset_earliest(set, spec->time.column, &earliest) &&
		expiry_test_and_track(expiry, expiry_time(expiry, earliest, spec->time.slack)))
	{
		multiset_expire(set, &packed.rows);
		if (multiset_earliest(set, spec->time.column, &earliest))
			expiry->horizon.oldest =
				Min(expiry->horizon.oldest, expiry_time(expiry, earliest, spec->time.slack));
	}
	multiset_close(set);
}

/* Whether the rows of a PackedPurge's state that have this time have expired. */
static bool
time_has_expired(MultisetExpiry *self, Datum time)
{
	const PackedPurge *packed = (const PackedPurge *) self;
	const Expiry *expiry = packed->purge->expiry;

	return expiry_time(expiry, time, packed->spec->time.slack) < expiry->cutoff;
}

/* Purges a table, or each of its partitions, by rows.  The first purge creates the index. */
static void
purge_table(const Purge *purge, Oid relid, const ExpiringTable *spec)
{
	IndexKey key = {.kind = INDEX_KEY_VALUE, .columns = list_make1_int(spec->time.column)};
	IndexSpec index = {.keys = list_make1(&key)};
	Locator locator = {.columns = key.columns, .index = &index};
	RowSink *observer = NULL;
	KeyedTable *root;
	ListCell *cell;

	(void) index_spec_ensure(relid, &index);
	if (spec->table == NULL && purge->expiry->plan->is_captured)
		observer = recorder_begin(purge->batch->runtime->stream, &purge->batch->kept);
	root = keyed_open(relid, &locator, NULL, NULL);
	root->observer = observer;
	if (root->rel->rd_rel->relkind != RELKIND_PARTITIONED_TABLE)
		purge_rows(purge, root, spec);
	foreach(cell, find_inheritance_children(relid, RowExclusiveLock))
	{
		KeyedTable *partition = keyed_open(lfirst_oid(cell), &locator, NULL, root);

		purge_rows(purge, partition, spec);
		keyed_close(partition);
	}
	keyed_close(root);
	recorder_end(observer);
}

/* Deletes the expired rows of an open table, with their values if they are groups. */
static void
purge_rows(const Purge *purge, KeyedTable *table, const ExpiringTable *spec)
{
	List *value_cursors = NIL;
	State *in_order =
		spec->keeps_last ? state_open(&purge->batch->context, spec->table, NULL) : NULL;
	MemoryContext scratch = scratch_create();
	MemoryContext previous;
	ListCell *cell;

	foreach(cell, spec->value_tables)
		value_cursors =
			lappend(value_cursors,
					multiset_cursor(state_open_packed(&purge->batch->context, lfirst(cell))));
	if (!purge->expiry->plan->is_captured)
		silence_capture(table);

	previous = MemoryContextSwitchTo(scratch);
	start_search(purge, table, spec->time);
	while (keyed_next(table) &&
		   expiry_test_and_track(
			   purge->expiry, expiry_time(purge->expiry, table->found.values[spec->time.column - 1],
										  spec->time.slack)))
	{
		foreach(cell, value_cursors)
			delete_values(lfirst(cell), table->found, spec->serial_column);
		if (!spec->keeps_last || !is_last_expired(purge, in_order, spec, table->found))
			keyed_delete(table, &table->found_tid);
		MemoryContextReset(scratch);
	}
	keyed_end_search(table);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);

	foreach(cell, value_cursors)
		multiset_close(((MultisetCursor *) lfirst(cell))->set);
	if (in_order != NULL)
		state_close(in_order);
}

/* Starts a search in the order of time, past the index entries of rows that were purged before. */
static void
start_search(const Purge *purge, KeyedTable *table, TimeColumn time)
{
	Row from = row_create(RelationGetNumberOfAttributes(table->rel));
	Timestamp start = search_start(purge, time);
	bool is_bounded = !TIMESTAMP_IS_NOBEGIN(start);

	if (is_bounded)
		from.values[time.column - 1] = column_value(purge, start);
	keyed_search_range(table, from, 0, is_bounded ? RANGE_FROM : RANGE_NOT_NULL,
					   ForwardScanDirection);
}

/*
 * Whether an expired right row of an as-of join is the last such row of its key.  If the row before
 * it is one that an earlier purge kept for that reason, it is deleted here.
 */
static bool
is_last_expired(const Purge *purge, State *in_order, const ExpiringTable *spec, Row row)
{
	const Expiry *expiry = purge->expiry;
	int position = spec->time.column - 1;

	if (find_neighbor(in_order, spec, row, BackwardScanDirection) &&
		expiry_time(expiry, in_order->row.values[position], 0) < search_start(purge, spec->time))
		state_delete(in_order, in_order->position);
	return !find_neighbor(in_order, spec, row, ForwardScanDirection) ||
		   expiry_time(expiry, in_order->row.values[position], spec->time.slack) >= expiry->cutoff;
}

/* Moves to the next or previous row of a row's key, in an index that ends with value and number. */
static bool
find_neighbor(State *in_order, const ExpiringTable *spec, Row row, ScanDirection direction)
{
	int nkeys = list_length(spec->table->locator.index->keys);

	for (int nequal = nkeys - 1; nequal >= nkeys - 2; nequal--)
	{
		state_range(in_order, row, nequal, RANGE_BEYOND, direction);
		if (state_next_match(in_order, row, in_order->key))
			return true;
	}
	return false;
}

/* The value of a time column from which a purge looks at rows; DT_NOBEGIN for all. */
static Timestamp
search_start(const Purge *purge, TimeColumn time)
{
	if (purge->oldest < MIN_TIMESTAMP + time.slack)
		return DT_NOBEGIN;
	return expiry_time(purge->expiry, column_value(purge, purge->oldest - time.slack), 0);
}

/* The last value of a time column that is not after this time. */
static Datum
column_value(const Purge *purge, Timestamp time)
{
	return purge->expiry->plan->type == DATEOID
			   ? DirectFunctionCall1(timestamp_date, TimestampGetDatum(time))
			   : TimestampGetDatum(time);
}

/* Removes a group's rows from a multiset of values, at its next flush. */
static void
delete_values(MultisetCursor *values, Row group, int serial_column)
{
	Row key = {.values = &group.values[serial_column - 1],
			   .nulls = &group.nulls[serial_column - 1]};

	multiset_remove_range(values, key, 1);
}

/* Turns off the capture triggers in an open table's own copy of its triggers. */
static void
silence_capture(KeyedTable *table)
{
	TriggerDesc *triggers = table->info->ri_TrigDesc;

	if (triggers == NULL)
		return;
	for (int i = 0; i < triggers->numtriggers; i++)
	{
		if (capture_trigger_log_id(triggers->triggers[i].tgname) != 0)
			triggers->triggers[i].tgenabled = TRIGGER_DISABLED;
	}
}
