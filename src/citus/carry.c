/*
 * carry.c
 *	  A node's part in carrying a stream's shard, with its state, to another node.
 *
 * Citus has copied the sources and the stream's table, and keeps writers out of them.  The old
 * node applies the backlog and puts into a parcel what a dump would hold: the manifest, the
 * progress, the horizon, and the rows of the table and the state as text.  The new node loads
 * that, and starts its frontier at the present.  No change falls between the two, since both
 * nodes also lock writers out of the reference tables among the sources, until they commit.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "build/build.h"
#include "build/join_indexes.h"
#include "build/lookup.h"
#include "build/portability.h"
#include "build/sources.h"
#include "catalog/ddl.h"
#include "catalog/locale.h"
#include "catalog/manifest.h"
#include "catalog/names.h"
#include "catalog/retention_state.h"
#include "catalog/streams.h"
#include "citus/internal.h"
#include "citus/parcel.h"
#include "compat/compat.h"
#include "engine/build_tables.h"
#include "engine/engine.h"
#include "engine/owner/owner.h"
#include "engine/reliance/reliance.h"
#include "log/progress.h"
#include "plan/state.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "table/scan.h"
#include "table/store.h"
#include "util/relation.h"
#include "worker/worker.h"

/* What precedes each row of a table in a parcel, and what follows the last. */
#define ROW_FOLLOWS 1
#define END_OF_TABLE 0

/* A RowSink that puts rows into a parcel. */
typedef struct RowExport
{
	RowSink sink;
	Parcel *parcel;
	int ncolumns;
	FmgrInfo *outputs;
} RowExport;

static Stream *lock_departing_shard(const char *shard);
static void apply_backlogs(List *streams);
static void export_stream(const Stream *stream, const char *shard);
static void export_progress(Parcel *parcel, const Stream *stream);
static void export_table(Parcel *parcel, Oid relid);
static void export_row(RowSink *sink, Row row, int64 weight);
static void import_stream(Stream *stream, Parcel *parcel);
static StreamPlan *plan_arrived_stream(Stream *stream);
static void import_progress(Parcel *parcel, const Stream *stream);
static void import_table(Parcel *parcel, const Stream *stream, Oid relid);
static Delta *import_rows(Parcel *parcel, TupleDesc desc);
static TupleDesc columns_of(Oid relid);
static Bitmapset *all_attnums(TupleDesc desc);
pg_noreturn static void refuse_move(const Stream *stream, const char *reason, const char *hint);

/* ORDER_EXPORT: on the node that they leave, makes a parcel of each of some streams' shards. */
void
export_local_shards(Oid table, List *arguments)
{
	List *shards = unpack_strings(linitial(arguments));
	List *streams = NIL;
	ListCell *shard;
	ListCell *stream;

	if (strcmp(lsecond(arguments), local_group()) != 0)
		return;
	check_may_change_streams("SECURITY LABEL");
	foreach(shard, shards)
		streams = lappend(streams, lock_departing_shard(lfirst(shard)));
	apply_backlogs(streams);
	forboth(shard, shards, stream, streams)
		export_stream(lfirst(stream), lfirst(shard));
}

/* ORDER_IMPORT: on the node that now has it, makes a stream of a shard, from its parcel. */
void
import_local_shard(Oid table, List *arguments)
{
	const char *shard = lthird(arguments);
	Parcel *parcel = parcel_open(shard, lfourth(arguments));
	Manifest *manifest;
	Stream *stream;
	const char *trouble;

	if (strcmp(group_with_shard(shard), local_group()) != 0)
		return;
	workers_require();
	check_may_change_streams("SECURITY LABEL");
	manifest = manifest_read(parcel_get(parcel));
	stream = &manifest->stream;
	if (stream->target != shard_relation(table, name_of_shard(shard)))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("shard %s of stream \"%s\" has come without the tables that it reads", shard,
					   get_rel_name(table)),
				errhint("A stream and the tables that it reads must be colocated."));
	stream_check_owner(stream);

	stream->query_text = linitial(arguments);
	define_shard(stream, unpack_strings(lsecond(arguments)), shard);
	import_stream(stream, parcel);

	trouble = why_state_is_not_portable(stream, strcmp(manifest->locale, database_locale()) != 0);
	if (trouble != NULL)
		refuse_move(stream, trouble, HINT_GIVE_UP_HISTORY);
	workers_wake_at_commit();
}

/* Returns the user's stream in a shard, with its group and its reference tables locked. */
static Stream *
lock_departing_shard(const char *shard)
{
	Oid table = table_with_shard(pg_strtoint64(shard));
	Oid relid = shard_relation(table, name_of_shard(shard));
	Stream *stream;
	ListCell *cell;

	require_running(table, relid);
	stream = lock_stream_to_refill(ddl_relation_name(relid));
	foreach(cell, stream->sources)
	{
		Oid source = ((StreamSource *) lfirst(cell))->relid;

		/* A writer that Citus holds back may have locked a moving shard already, in planning. */
		if (citus_distribution_of(citus_table_of_shard(source)).kind == TABLE_REFERENCE)
			source_lock(source, ShareRowExclusiveLock);
	}
	return stream;
}

/* Runs one batch of locked streams, which follow all that feed them.  Raises unless all succeed. */
static void
apply_backlogs(List *streams)
{
	const BatchResult *results = engine_catch_up(streams, InvalidOid);
	ListCell *cell;

	PopActiveSnapshot();
	CommandCounterIncrement();
	foreach(cell, streams)
	{
		const BatchResult *result = &results[foreach_current_index(cell)];

		if (result->outcome == BATCH_APPLIED || result->outcome == BATCH_IDLE)
			continue;
		refuse_move(lfirst(cell),
					result->error != NULL
						? psprintf("its backlog cannot be applied: %s", result->error->message)
						: "it is not running",
					"The view streamext.streams shows its state.  Move the shard once it is "
					"running.");
	}
}

/* Makes the parcel of a locked stream that has no backlog. */
static void
export_stream(const Stream *stream, const char *shard)
{
	OwnerContext owner = engine_become_owner(stream);
	int level = use_portable_settings();
	Parcel *parcel = parcel_create(shard);
	ListCell *cell;

	lock_for_fill(stream, NIL);
	PushCopiedSnapshot(GetLatestSnapshot());
	parcel_put(parcel, manifest_of_stream(stream->id, false));
	export_progress(parcel, stream);
	foreach(cell, lcons_oid(stream->target, stream_state_tables(stream->id)))
		export_table(parcel, lfirst_oid(cell));
	parcel_finish(parcel);
	PopActiveSnapshot();
	AtEOXact_GUC(true, level);
	engine_leave_owner(owner);
}

/* Adds a stream's progress, less its frontier, and its retention state to a parcel. */
static void
export_progress(Parcel *parcel, const Stream *stream)
{
	const RetentionState *retention = retention_state_read(stream->id, NULL);
	Progress progress = {.stream_id = stream->id};

	if (!progress_read(&progress, GetActiveSnapshot()))
		elog(ERROR, "stream \"%s\" has no frontier", stream->name);
	parcel_put_number(parcel, progress.next_serial);
	parcel_put_number(parcel, progress.clock);
	parcel_put_number(parcel, progress.refreshed_at);
	parcel_put_number(parcel, progress.refreshed_clock);

	parcel_put_number(parcel, retention != NULL ? retention->column : InvalidAttrNumber);
	if (retention == NULL)
		return;
	parcel_put_number(parcel, retention->expired_before);
	parcel_put_number(parcel, retention->oldest);
	parcel_put_number(parcel, retention->rows_dropped);
	parcel_put_number(parcel, retention->final_before);
	parcel_put_number(parcel, retention->oldest_open);
	parcel_put_number(parcel, retention->final_since);
}

/* Adds a table's number of columns and its rows to a parcel. */
static void
export_table(Parcel *parcel, Oid relid)
{
	TupleDesc desc = columns_of(relid);
	RowExport export = {.sink.put = export_row,
						.parcel = parcel,
						.ncolumns = desc->natts,
						.outputs = palloc(desc->natts * sizeof(FmgrInfo))};

	for (int i = 0; i < desc->natts; i++)
	{
		Oid function;
		bool is_varlena;

		getTypeOutputInfo(TupleDescAttr(desc, i)->atttypid, &function, &is_varlena);
		fmgr_info(function, &export.outputs[i]);
	}
	parcel_put_number(parcel, desc->natts);
	scan_table(relid, all_attnums(desc), &export.sink, 1);
	parcel_put_number(parcel, END_OF_TABLE);
}

/* The method of a RowExport: adds one row to the parcel. */
static void
export_row(RowSink *sink, Row row, int64 weight)
{
	RowExport *export = (RowExport *) sink;

	parcel_put_number(export->parcel, ROW_FOLLOWS);
	for (int i = 0; i < export->ncolumns; i++)
		parcel_put(export->parcel,
				   row.nulls[i] ? NULL : OutputFunctionCall(&export->outputs[i], row.values[i]));
}

/* Gives a stream that has its record and view all else from its parcel, and starts it. */
static void
import_stream(Stream *stream, Parcel *parcel)
{
	OwnerContext owner = engine_become_owner(stream);
	StreamPlan *plan = plan_arrived_stream(stream);
	ListCell *cell;
	int level;

	prepare_target(stream, plan, BUILD_REPLACE);
	foreach(cell, plan->tables)
		create_state_table(stream, lfirst(cell), false);

	level = use_portable_settings();
	import_progress(parcel, stream);
	foreach(cell, lcons_oid(stream->target, stream_state_tables(stream->id)))
		import_table(parcel, stream, lfirst_oid(cell));
	AtEOXact_GUC(true, level);

	foreach(cell, plan->tables)
		index_state_table(stream, lfirst(cell));
	provide_target_index(stream, plan);
	analyze_joined_state(stream, plan);
	resume_after_gap(stream);
	catalog_store_stream(stream);
	engine_leave_owner(owner);
}

/*
 * Locks what a stream from another node reads, and plans it by the choices and the facts about
 * its sources that it has brought.  Raises unless its state fits that plan.  Run as the owner.
 */
static StreamPlan *
plan_arrived_stream(Stream *stream)
{
	List *relations;
	Query *definition;
	StreamPlan *plan;
	ListCell *cell;

	reliances_lock(stream);
	definition = engine_definition(stream, &relations);
	foreach(cell, stream->sources)
	{
		StreamSource *source = lfirst(cell);

		source_lock(source->relid, ShareRowExclusiveLock);
		source->log_id = source_describe(source->relid, false)->log_id;
	}
	lock_for_fill(stream, relations);

	plan = engine_compile(stream, definition);
	if (!engine_plan_fits_state(stream, plan))
		refuse_move(stream, "the other node plans its query differently",
					"Install the same version of streamext on all nodes.");
	join_indexes_provide(stream, plan, false);
	sources_protect_expanded(stream);
	sources_note_needs(stream, plan);
	return plan;
}

/* Stores what export_progress() has put into a parcel, with a frontier at the present. */
static void
import_progress(Parcel *parcel, const Stream *stream)
{
	Progress progress = {.stream_id = stream->id,
						 .frontier = frontier_from_snapshot(GetLatestSnapshot())};
	RetentionState retention = {.stream_id = stream->id};

	progress.next_serial = parcel_get_number(parcel);
	progress.clock = parcel_get_number(parcel);
	progress.refreshed_at = parcel_get_number(parcel);
	progress.refreshed_clock = parcel_get_number(parcel);
	progress_store(&progress);
	CommandCounterIncrement();

	retention.column = (AttrNumber) parcel_get_number(parcel);
	if (retention.column == InvalidAttrNumber)
		return;
	retention.expired_before = parcel_get_number(parcel);
	retention.oldest = parcel_get_number(parcel);
	retention.rows_dropped = parcel_get_number(parcel);
	retention.final_before = parcel_get_number(parcel);
	retention.oldest_open = parcel_get_number(parcel);
	retention.final_since = parcel_get_number(parcel);
	retention_state_store(&retention);
}

/*
 * Makes a table hold the next rows of a parcel, by writing the difference.  The stream's own table
 * has the rows that Citus copied, to which batches have since added.
 */
static void
import_table(Parcel *parcel, const Stream *stream, Oid relid)
{
	TupleDesc desc = columns_of(relid);
	Locator by_scanning = {.columns = first_columns(desc->natts)};
	StoreRequest request = {.relid = relid, .locator = &by_scanning};
	Delta *difference;

	if (parcel_get_number(parcel) != desc->natts)
		refuse_move(stream, "its tables have other columns on the other node",
					"Install the same version of streamext on all nodes.");
	difference = import_rows(parcel, desc);
	difference->form = DELTA_RAW;

	PushCopiedSnapshot(GetLatestSnapshot());
	scan_table(relid, all_attnums(desc), &difference->sink, -1);
	(void) store_changes(&request, &difference);
	PopActiveSnapshot();
	delta_destroy(difference);
	CommandCounterIncrement();
}

/* Reads the rows of one table from a parcel. */
static Delta *
import_rows(Parcel *parcel, TupleDesc desc)
{
	Delta *rows = delta_create(desc);
	Row row = row_create(desc->natts);
	FmgrInfo *inputs = palloc(desc->natts * sizeof(FmgrInfo));
	Oid *parameters = palloc(desc->natts * sizeof(Oid));
	MemoryContext scratch = scratch_create();
	MemoryContext previous;

	for (int i = 0; i < desc->natts; i++)
	{
		Oid function;

		getTypeInputInfo(TupleDescAttr(desc, i)->atttypid, &function, &parameters[i]);
		fmgr_info(function, &inputs[i]);
	}

	previous = MemoryContextSwitchTo(scratch);
	while (parcel_get_number(parcel) == ROW_FOLLOWS)
	{
		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < desc->natts; i++)
		{
			char *text = parcel_get(parcel);

			row.nulls[i] = text == NULL;
			if (text != NULL)
				row.values[i] = InputFunctionCall(&inputs[i], text, parameters[i],
												  TupleDescAttr(desc, i)->atttypmod);
		}
		delta_add(rows, row, 1);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
	return rows;
}

/* Locks a table for reading, and returns its columns. */
static TupleDesc
columns_of(Oid relid)
{
	Relation rel = table_open(relid, AccessShareLock);
	TupleDesc desc = CreateTupleDescCopy(RelationGetDescr(rel));

	table_close(rel, NoLock);
	return desc;
}

/* The numbers of all these columns. */
static Bitmapset *
all_attnums(TupleDesc desc)
{
	return bms_add_range(NULL, 1, desc->natts);
}

/* Refuses the move of a shard that is a stream, in terms of its table. */
static void
refuse_move(const Stream *stream, const char *reason, const char *hint)
{
	refuse_transfer("move", citus_table_of_shard(stream->target), reason, hint);
}
