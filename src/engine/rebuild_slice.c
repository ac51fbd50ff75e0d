/*
 * rebuild_slice.c
 *	  Recomputes the rows of a stream that meet a condition, and their state.
 *
 * The stream first applies its backlog.  It then shows the sources as of the snapshot, so under
 * that same snapshot a part of it can be filled again without touching the frontier, and writers
 * go on meanwhile.  plan/slice/slice.c says which part of the state that is.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "capture/capture.h"
#include "catalog/options.h"
#include "compat/compat.h"
#include "engine/build_tables.h"
#include "engine/clock.h"
#include "engine/owner/owner.h"
#include "engine/rebuild_slice.h"
#include "engine/refill.h"
#include "engine/reject/rejects.h"
#include "engine/retention/expiry.h"
#include "engine/source.h"
#include "log/progress.h"
#include "multiset/multiset.h"
#include "operators/state.h"
#include "plan/prepare/appended.h"
#include "plan/rejects.h"
#include "plan/slice/slice.h"
#include "table/fill_progress.h"
#include "table/scan.h"
#include "util/broken.h"
#include "util/snapshot.h"

/* A trigger on the stream can write to its source, and so give it a new backlog. */
#define MOST_CATCH_UPS 100

/* A batch's part in recomputing a slice. */
typedef struct SliceRun
{
	const SlicePlan *plan;
	SliceRole running; /* the stages that are being run */
} SliceRun;

/* A RowSink that passes on the rows that meet a condition, with their weights times a sign. */
typedef struct RowFilter
{
	RowSink sink;
	ExprState *condition;
	ExprContext *context;
	RowSink *output;
	int sign;
} RowFilter;

/* A RowSink that drops as many copies of each row as have been rejected. */
typedef struct RejectFilter
{
	RowSink sink;
	RowMap *rejected; /* with their counts */
	Delta *kept;
} RejectFilter;

static void catch_up(const Stream *stream);
static void check_columns(const Runtime *runtime, Node *condition);
static bool is_appended(const Stream *stream, int column);
static SlicePlan *plan_or_refuse(Runtime *runtime, Node *condition);
static Batch begin_fill(Runtime *runtime, const Progress *progress);
static void leave_out_rejected_rows(Batch *batch);
static void count_rejected_row(RowSink *sink, Row row, int64 weight);
static void keep_accepted_row(RowSink *sink, Row row, int64 weight);
static void apply_slice(Batch *batch);
static void fill_shared_stages(void *arg);
static void delete_packed_rows(Batch *batch, const TableSlice *part);
static void delete_rows(Batch *batch, const TableSlice *part);
static RowFilter *filter_create(TupleDesc desc, Node *condition, RowSink *output, int sign);
static bool filter_accepts(RowFilter *filter, Row row);
static void filter_row(RowSink *sink, Row row, int64 weight);

/*
 * Recomputes the slice of a running stream, which is locked with its group.  The condition is over
 * the columns of its table, as range table entry 1.
 */
void
rebuild_slice(const Stream *stream, Node *condition)
{
	OwnerContext owner = engine_become_owner(stream);
	Progress progress = {.stream_id = stream->id};
	SliceRun run = {0};
	Runtime *runtime;
	List *relations;
	Batch batch;

	slice_check_barriers(engine_definition(stream, &relations), condition);
	lock_for_fill(stream, relations);
	runtime = runtime_create(stream);
	(void) runtime_lock(runtime, true);
	check_columns(runtime, condition);
	run.plan = plan_or_refuse(runtime, condition);

	catch_up(stream);
	push_batch_snapshot();
	if (!progress_read(&progress, GetActiveSnapshot()))
		report_broken("its position in the change log is gone");
	batch = begin_fill(runtime, &progress);
	batch.slice = &run;
	leave_out_rejected_rows(&batch);
	arrivals_apply(&batch, apply_slice);

	/* The rows that are too old have been counted when they came. */
	if (batch.expiry != NULL)
		batch.expiry->rows_dropped = 0;
	expiry_finish(&batch);
	progress.next_serial = batch.context.next_serial;
	progress_store(&progress);
	batch_end(&batch);
	PopActiveSnapshot();
	PopActiveSnapshot();
	CommandCounterIncrement();
	MemoryContextDelete(runtime->context);
	engine_leave_owner(owner);
}

/* Whether a batch is to run a stage now. */
bool
slice_runs_stage(const Batch *batch, const Stage *stage)
{
	return batch->slice == NULL ||
		   batch->slice->plan->stages[stage->output->id].role == batch->slice->running;
}

/* A sink that passes a stage's input on to this one, as far as it belongs to the slice. */
RowSink *
slice_guard_input(const Batch *batch, const Stage *stage, RowSink *sink)
{
	Node *condition;

	if (batch->slice == NULL || batch->slice->running != SLICE_DIVIDED)
		return sink;
	condition = batch->slice->plan->stages[stage->output->id].input;
	return &filter_create(stage->input_desc, condition, sink, 1)->sink;
}

/* A sink that passes rows like the stream's on to this one, as far as they belong to the slice. */
RowSink *
slice_guard_result(const Batch *batch, RowSink *sink)
{
	TupleDesc desc = batch->runtime->plan->result->desc;

	if (batch->slice == NULL)
		return sink;
	return &filter_create(desc, batch->slice->plan->result, sink, 1)->sink;
}

/*
 * Brings a stream and its group up to a new snapshot, and leaves that active.  The stream runs even
 * if one above it does not, and any error of its own is raised.
 */
static void
catch_up(const Stream *stream)
{
	List *alone = list_make1(unconstify(Stream *, stream));

	fill_progress_phase(FILL_CATCHING_UP_ABOVE);
	(void) engine_catch_up(engine_lock_group(stream->id), stream->target);
	for (int i = 0; i < MOST_CATCH_UPS; i++)
	{
		BatchResult result = {
			.outcome = BATCH_IDLE, .is_unprotected = true, .skips_first_attempt = true};

		engine_run_group(alone, &result, capture_wal_position(alone));
		if (result.rows_out == 0)
			return;
	}
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("stream \"%s\" keeps changing its own sources", stream->name),
			errhint("Disable the trigger on it that does so, until it has been refreshed."));
}

/* Refuses a condition on a column that recomputing a row can change, as it does a sum. */
static void
check_columns(const Runtime *runtime, Node *condition)
{
	const StreamPlan *plan = runtime->plan;
	ListCell *cell;

	foreach(cell, pull_var_clause(condition, 0))
	{
		AttrNumber column = lfirst_node(Var, cell)->varattno;

		if (is_appended(runtime->stream, column))
			ereport(ERROR, errcode(ERRCODE_INVALID_COLUMN_REFERENCE),
					errmsg("column \"%s\" was appended to stream \"%s\"",
						   get_attname(runtime->stream->target, column, false),
						   runtime->stream->name),
					errhint("It is null in the older rows.  Choose them by other columns."));
		if ((plan->result->keyed && list_member_int(plan->result->key, column)) ||
			(runtime->expiry != NULL && runtime->expiry->result.column == column) ||
			!plan_key_omits_time(plan, column))
			continue;
		ereport(ERROR, errcode(ERRCODE_INVALID_COLUMN_REFERENCE),
				errmsg("column \"%s\" is neither a group key nor the time column of stream \"%s\"",
					   get_attname(runtime->stream->target, column, false), runtime->stream->name),
				errhint("Choose the rows by columns that recomputing them cannot change."));
	}
}

/* Whether a column has been appended to a stream since that was last filled as a whole. */
static bool
is_appended(const Stream *stream, int column)
{
	List *widths = appended_widths(stream->choices);

	return widths != NIL && column > linitial_int(widths);
}

/* Plans the slice of a condition, or raises an error if that cannot be recomputed by itself. */
static SlicePlan *
plan_or_refuse(Runtime *runtime, Node *condition)
{
	const Stream *stream = runtime->stream;
	SliceFacts facts = {.expiry = runtime->expiry,
						.has_final_rows = runtime->expiry != NULL && stream_has_final_rows(stream)};
	SlicePlan *slice;
	int number = 0;
	ListCell *cell;

	foreach(cell, stream->sources)
	{
		Stream *above = catalog_stream_by_target(((StreamSource *) lfirst(cell))->relid);

		if (above != NULL && (stream_retention(above) != NULL || stream_outlives_sources(stream)))
			facts.expiring_sources = lappend_oid(facts.expiring_sources, above->target);
	}
	slice = plan_slice(runtime->plan, condition, &facts);
	if (slice->obstacle == NULL)
		return slice;

	while (list_nth(runtime->plan->stages, number++) != slice->obstacle)
		continue;
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("these rows of stream \"%s\" cannot be recomputed by themselves", stream->name),
			errdetail("They share state with other rows in stage %d, which EXPLAIN STREAM shows, "
					  "and the sources cannot give that state again.",
					  number),
			errhint("Name only columns by which that stage keeps its rows apart, or leave out "
					"WHERE."));
}

/* A fill that goes on from a stream's progress, and in which the rows that are final stay so. */
static Batch
begin_fill(Runtime *runtime, const Progress *progress)
{
	Batch batch = batch_begin(runtime);
	ListCell *cell;

	clock_begin(&batch, progress);
	expiry_begin(&batch, GetActiveSnapshot());
	if (batch.expiry != NULL)
		batch.expiry->horizon.oldest = DT_NOBEGIN;
	batch.context.terms.filling = true;
	batch.context.next_serial = progress->next_serial;
	batch.former = (FormerRows){.ncolumns = ALL_COLUMNS, .is_found_by_key = true};
	foreach(cell, runtime->plan->result->key)
		batch.former.is_found_by_key &= !is_appended(runtime->stream, lfirst_int(cell));

	/* No table holds past updates and deletes.  Any other source is read from its table. */
	foreach(cell, runtime->plan->sources)
	{
		const Source *source = lfirst(cell);

		if (source->mode == SOURCE_UPDATES || source->mode == SOURCE_DELETES)
			*batch_delta(&batch, source->changes) = delta_create(source->changes->desc);
	}
	arrivals_fill(&batch);
	return batch;
}

/* Gives a batch its source's rows less those that the stream has rejected, if there are any. */
static void
leave_out_rejected_rows(Batch *batch)
{
	const StreamPlan *plan = batch->runtime->plan;
	RejectFilter filter = {.sink.put = count_rejected_row};
	const Source *source;
	Delta **rows;
	int ncolumns;

	if (plan->rejects == NULL)
		return;
	source = linitial(plan->sources);
	ncolumns = plan->rejects->desc->natts - REJECT_COLUMNS;
	filter.rejected = row_map_create(
		plan->rejects->desc, ncolumns,
		row_key_create(plan->rejects->desc, first_columns(ncolumns), MATCH_IMAGE), sizeof(int64));
	rejects_scan(batch->runtime->stream, plan, &filter.sink, 1);

	if (filter.rejected->first != NULL)
	{
		rows = rejects_source_changes(batch);
		filter.sink.put = keep_accepted_row;
		filter.kept = delta_create(source->changes->desc);
		if (*rows != NULL)
			delta_replay(*rows, &filter.sink);
		else
			scan_table(source->facts.relid, source->changes->attnums, &filter.sink, 1);
		delta_destroy(*rows);
		*rows = filter.kept;
	}
	row_map_destroy(filter.rejected);
}

/* A RowSink that counts a rejected row in a RejectFilter. */
static void
count_rejected_row(RowSink *sink, Row row, int64 weight)
{
	row_map_enter(((RejectFilter *) sink)->rejected, row)->extra[0] += weight;
}

/* A RowSink for single source rows, which keeps those that a RejectFilter has not counted. */
static void
keep_accepted_row(RowSink *sink, Row row, int64 weight)
{
	RejectFilter *filter = (RejectFilter *) sink;
	RowMapEntry *entry =
		row_map_find(filter->rejected, row, row_key_hash(filter->rejected->key, row));

	if (entry == NULL || entry->extra[0]-- <= 0)
		delta_add(filter->kept, row, weight);
}

/* Replaces a slice's state, and writes the difference in its rows to the stream's table. */
static void
apply_slice(Batch *batch)
{
	const StreamPlan *plan = batch->runtime->plan;
	const SlicePlan *slice = batch->slice->plan;
	Delta **result = batch_delta(batch, plan->result);
	Delta *chosen = delta_create(plan->result->desc);
	ListCell *stage;
	ListCell *cell;

	if (plan->rejects != NULL)
		batch_withhold(batch, delta_create(((Source *) linitial(plan->sources))->changes->desc));
	if (slice->has_shared_stages)
		step_rehearse(fill_shared_stages, batch);

	foreach(stage, plan->stages)
	{
		foreach(cell, slice->stages[((Stage *) lfirst(stage))->output->id].tables)
		{
			const TableSlice *part = lfirst(cell);

			if (part->table->is_packed)
				delete_packed_rows(batch, part);
			else
				delete_rows(batch, part);
		}
	}
	batch->slice->running = SLICE_DIVIDED;
	batch_run_stages(batch);
	purge_closed_windows(batch);

	/* If the last stage is shared, it has yielded all rows. */
	delta_replay(*result, slice_guard_result(batch, &chosen->sink));
	delta_destroy(*result);
	*result = chosen;
	fill_write_target(batch);
}

/* Empties the state of a Batch's shared stages, and runs them.  The caller rolls that back. */
static void
fill_shared_stages(void *arg)
{
	Batch *batch = arg;
	ListCell *cell;
	ListCell *table;

	batch->slice->running = SLICE_SHARED;
	foreach(cell, batch->runtime->plan->stages)
	{
		const Stage *stage = lfirst(cell);
		List *tables = list_copy(stage->tables);

		if (!slice_runs_stage(batch, stage))
			continue;
		if (stage->output->table != NULL)
			tables = list_append_unique_ptr(tables, stage->output->table);
		foreach(table, tables)
			refill_empty_table(batch->runtime->tables[((StateTable *) lfirst(table))->number]);
	}
	batch_run_stages(batch);
}

/* Deletes a slice's rows from a packed state. */
static void
delete_packed_rows(Batch *batch, const TableSlice *part)
{
	const StateTable *table = part->table;
	Multiset *set = state_open_packed(&batch->context, table);
	RowFilter *filter = filter_create(table->desc, part->condition, multiset_sink(set), -1);

	push_batch_snapshot();
	multiset_scan_table(batch->runtime->tables[table->number], table->desc, &filter->sink);
	PopActiveSnapshot();
	multiset_close(set);
}

/* Deletes a slice's rows from a state that has a tuple for each, with their values if groups. */
static void
delete_rows(Batch *batch, const TableSlice *part)
{
	RowFilter *filter = filter_create(part->table->desc, part->condition, NULL, 1);
	KeyedTable *table =
		keyed_open(batch->runtime->tables[part->table->number], &part->table->locator, NULL, NULL);
	MemoryContext scratch = scratch_create();
	MemoryContext previous;
	List *cursors = NIL;
	ListCell *cell;

	foreach(cell, part->value_tables)
		cursors =
			lappend(cursors, multiset_cursor(state_open_packed(&batch->context, lfirst(cell))));

	previous = MemoryContextSwitchTo(scratch);
	keyed_search_all(table);
	for (; keyed_next(table); MemoryContextReset(scratch))
	{
		if (!filter_accepts(filter, table->found))
			continue;
		foreach(cell, cursors)
			multiset_remove_range(lfirst(cell),
								  (Row){.values = &table->found.values[part->serial_column - 1],
										.nulls = &table->found.nulls[part->serial_column - 1]},
								  1);
		keyed_delete(table, &table->found_tid);
	}
	keyed_end_search(table);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);

	keyed_close(table);
	foreach(cell, cursors)
		multiset_close(((MultisetCursor *) lfirst(cell))->set);
}

/* A new RowFilter for rows with these columns. */
static RowFilter *
filter_create(TupleDesc desc, Node *condition, RowSink *output, int sign)
{
	RowFilter *filter = palloc(sizeof(RowFilter));
	Expr *planned = expression_planner((Expr *) copyObject(condition));

	*filter = (RowFilter){.sink.put = filter_row,
						  .condition = ExecInitQual(list_make1(planned), NULL),
						  .context = CreateStandaloneExprContext(),
						  .output = output,
						  .sign = sign};
	filter->context->ecxt_scantuple = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	return filter;
}

/* Whether a row meets a RowFilter's condition. */
static bool
filter_accepts(RowFilter *filter, Row row)
{
	TupleTableSlot *slot = ExecClearTuple(filter->context->ecxt_scantuple);
	int natts = slot->tts_tupleDescriptor->natts;

	CHECK_FOR_INTERRUPTS();
	memcpy(slot->tts_values, row.values, natts * sizeof(Datum));
	memcpy(slot->tts_isnull, row.nulls, natts * sizeof(bool));
	ExecStoreVirtualTuple(slot);
	return ExecQualAndReset(filter->condition, filter->context);
}

/* The RowSink of a RowFilter. */
static void
filter_row(RowSink *sink, Row row, int64 weight)
{
	RowFilter *filter = (RowFilter *) sink;

	if (filter_accepts(filter, row))
		filter->output->put(filter->output, row, weight * filter->sign);
}
