/*
 * fill.c
 *	  Writes the difference between a stream's recomputed rows and those that its table has.
 *
 * The table may hold the rows of another query.  Then the plan's key need not tell
 * them apart, so they are found by scanning, once for each memoryful of changes.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/options.h"
#include "compat/compat.h"
#include "engine/batch.h"
#include "engine/rebuild_slice.h"
#include "engine/reject/rejects.h"
#include "engine/retention/expiry.h"
#include "engine/runtime.h"
#include "plan/plan.h"
#include "plan/prepare/appended.h"
#include "plan/state.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "table/fill_progress.h"
#include "table/scan.h"
#include "table/table.h"
#include "util/broken.h"
#include "util/snapshot.h"

/* A new row that waits for a stored one which agrees with it in the former columns. */
typedef struct PendingRow
{
	struct PendingRow *next;
	Row row;
	int64 copies;
} PendingRow;

typedef struct Widening
{
	RowSink sink;
	Batch *batch;
	TupleDesc desc;
	int nformer;
	RowKey *key; /* on the former columns */
	MemoryContext context;
	RowMap *waiting; /* lists of PendingRows */
	Delta *undone;	 /* the reverse of the updates that have been made */
} Widening;

static List *former_widths(const Batch *batch);
static void write_by_key(Batch *batch, Delta **changes);
static bool has_unique_index(const Runtime *runtime);
static void write_copy(void *arg);
static Delta *widen_rows(Batch *batch, Delta *changes, int nformer);
static void add_pending_row(RowSink *sink, Row row, int64 weight);
static void widen_pending_rows(Widening *widening);
static void widen_in_table(Widening *widening, KeyedTable *table);
static bool is_narrow(const Widening *widening, Row row);

/* Makes the stream's table hold what the stages of a fill have computed. */
void
fill_write_target(Batch *batch)
{
	const StreamPlan *plan = batch->runtime->plan;
	Delta **result = batch_delta(batch, plan->result);
	Locator by_scanning = {.columns = first_columns(plan->result->desc->natts)};
	bool is_indexed = batch->former.is_found_by_key || !plan->result->keyed;
	bool is_by_key = is_indexed && plan->result->keyed && !plan->result->append_only;
	List *widths = is_by_key && plan->result->unique ? NIL : former_widths(batch);
	int guc_level = NewGUCNestLevel();
	ListCell *cell;

	if (stream_is_log_only(batch->runtime->stream))
		report_broken("it would have to be computed again, and has not kept its rows");
	if ((widths != NIL || !is_indexed) && maintenance_work_mem > work_mem)
		set_config_option("work_mem", psprintf("%d", maintenance_work_mem), PGC_USERSET,
						  PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);

	fill_progress_phase(FILL_COMPARING);
	(*result)->form = DELTA_RAW;
	push_batch_snapshot();
	scan_table(batch->runtime->stream->target, plan->result->attnums,
			   fill_progress_counter(slice_guard_result(batch, &(*result)->sink)), -1);
	PopActiveSnapshot();
	*result = expiry_filter_result(batch, *result);

	fill_progress_phase(FILL_WRITING);
	foreach(cell, widths)
		*result = widen_rows(batch, *result, lfirst_int(cell));
	if (is_by_key)
		write_by_key(batch, result);
	else
		batch_write_target(batch, is_indexed ? &plan->target : &by_scanning, false, result);
	AtEOXact_GUC(false, guc_level);
}

/* The numbers of columns beyond which stored rows may lack values, the greatest first. */
static List *
former_widths(const Batch *batch)
{
	List *widths = NIL;
	ListCell *cell;

	/* A fill of only some rows has left the stream's record as it was. */
	foreach(cell, list_concat_unique_int(appended_widths(batch->runtime->stream->choices),
										 batch->former.widths))
		widths = lcons_int(lfirst_int(cell), widths);
	if (batch->former.ncolumns < batch->runtime->plan->result->desc->natts)
		widths = lcons_int(batch->former.ncolumns, widths);
	return widths;
}

/*
 * Writes a fill's changes as updates.  If that violates a unique index, as when two rows swap
 * values, it writes them as deletes and inserts.
 */
static void
write_by_key(Batch *batch, Delta **changes)
{
	if ((*changes)->retractions > 0 && has_unique_index(batch->runtime))
	{
		if (step_catch_data_error(write_copy, batch) == NULL)
			return;
		fill_progress_phase(FILL_WRITING);
		batch->context.terms.consolidate_first = true;
	}
	batch_write_target(batch, &batch->runtime->plan->target, true, changes);
}

/* Whether an index of the stream's table, or of a partition, can reject a row for another. */
static bool
has_unique_index(const Runtime *runtime)
{
	ListCell *cell;

	foreach(cell, find_all_inheritors(runtime->stream->target, RowExclusiveLock, NULL))
	{
		KeyedTable *table = keyed_open(lfirst_oid(cell), &runtime->plan->target, NULL, NULL);
		bool found = keyed_has_unique_index(table);

		keyed_close(table);
		if (found)
			return true;
	}
	return false;
}

/* Writes a copy of a Batch's result by key, so that the result is still there if that fails. */
static void
write_copy(void *arg)
{
	Batch *batch = arg;
	const StreamPlan *plan = batch->runtime->plan;
	Delta *changes = delta_copy(*batch_delta(batch, plan->result), plan->result->desc);

	batch_write_target(batch, &plan->target, true, &changes);
	delta_destroy(changes);
}

/*
 * Updates the stored rows that only lack their values after this many columns.  Were they deleted
 * and inserted, a stream below that reads events would count them again.  Consumes a fill's
 * changes, and returns those that are still to be written.
 */
static Delta *
widen_rows(Batch *batch, Delta *changes, int nformer)
{
	Delta *rows = delta_consolidate(changes, NULL);
	Widening widening = {.sink.put = add_pending_row,
						 .batch = batch,
						 .desc = rows->desc,
						 .nformer = nformer,
						 .undone = delta_create(rows->desc)};

	widening.key = row_key_create(rows->desc, first_columns(widening.nformer), MATCH_IMAGE);
	widening.context = CurrentMemoryContext;
	delta_replay(rows, &widening.sink);
	if (widening.waiting != NULL)
		widen_pending_rows(&widening);

	rows->form = DELTA_RAW;
	delta_replay(widening.undone, &rows->sink);
	delta_destroy(widening.undone);
	return rows;
}

/* A RowSink that keeps a new row pending, and widens all pending rows when memory is full. */
static void
add_pending_row(RowSink *sink, Row row, int64 weight)
{
	Widening *widening = (Widening *) sink;
	MemoryContext previous;
	PendingRow **first;
	PendingRow *pending;

	if (weight <= 0 || is_narrow(widening, row))
		return;
	if (widening->waiting == NULL)
	{
		previous = MemoryContextSwitchTo(widening->context);
		widening->waiting =
			row_map_create(widening->desc, widening->nformer, widening->key, sizeof(PendingRow *));
		MemoryContextSwitchTo(previous);
	}

	first = (PendingRow **) row_map_enter(widening->waiting, row)->extra;
	previous = MemoryContextSwitchTo(widening->waiting->context);
	pending = palloc(sizeof(PendingRow));
	*pending = (PendingRow){.next = *first,
							.row = row_copy(widening->desc, widening->desc->natts, row),
							.copies = weight};
	*first = pending;
	MemoryContextSwitchTo(previous);

	if (row_map_is_full(widening->waiting))
		widen_pending_rows(widening);
}

/* Scans the stream's table to update the stored rows of all pending rows, and forgets those. */
static void
widen_pending_rows(Widening *widening)
{
	Oid target = widening->batch->runtime->stream->target;
	Locator locator = {.columns = first_columns(widening->nformer)};
	RowSink *observer = recorder_begin(widening->batch->runtime->stream, &widening->batch->kept);
	KeyedTable *root = keyed_open(target, &locator, NULL, NULL);
	ListCell *cell;

	root->observer = observer;

	/* The partition column is a former one, so no row moves. */
	foreach(cell, find_inheritance_children(target, RowExclusiveLock))
	{
		KeyedTable *partition = keyed_open(lfirst_oid(cell), &locator, NULL, root);

		widen_in_table(widening, partition);
		keyed_close(partition);
	}
	if (get_rel_relkind(target) != RELKIND_PARTITIONED_TABLE)
		widen_in_table(widening, root);
	keyed_close(root);
	recorder_end(observer);
	row_map_destroy(widening->waiting);
	widening->waiting = NULL;
}

/* Gives the rows of one table or partition their appended columns from the pending rows. */
static void
widen_in_table(Widening *widening, KeyedTable *table)
{
	MemoryContext scratch = scratch_create();
	MemoryContext previous = MemoryContextSwitchTo(scratch);

	keyed_search_all(table);
	while (keyed_next(table))
	{
		RowMapEntry *entry = row_map_find(widening->waiting, table->found,
										  row_key_hash(widening->key, table->found));
		PendingRow **first = entry != NULL ? (PendingRow **) entry->extra : NULL;

		if (first != NULL && *first != NULL && is_narrow(widening, table->found))
		{
			delta_add(widening->undone, table->found, 1);
			delta_add(widening->undone, (*first)->row, -1);
			keyed_update(table, &table->found_tid, (*first)->row);
			widening->batch->rows_out++;
			fill_progress_count(1);
			if (--(*first)->copies == 0)
				*first = (*first)->next;
		}
		MemoryContextReset(scratch);
	}
	keyed_end_search(table);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
}

/* Whether a row has only NULLs in the appended columns. */
static bool
is_narrow(const Widening *widening, Row row)
{
	for (int i = widening->nformer; i < widening->desc->natts; i++)
	{
		if (!row.nulls[i])
			return false;
	}
	return true;
}
