/*
 * refill.c
 *	  Turns a batch into a fill when that is cheaper.
 *
 * When most of a source has been updated or deleted, it is less work to compute the stream from
 * what is there than to take each old row out again.  The batch then deletes the stream's state,
 * fills it under its own snapshot, and writes the difference to the target.  Unlike a rebuild, that
 * keeps the plan and the state tables, and so takes no lock that a dump or a standby's query would
 * notice.
 *
 * The choice compares the rows that each block would handle either way.  A join is taken to yield
 * as many rows as its largest input, and to change by the sum of the shares by which its inputs
 * have.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "utils/snapmgr.h"

#include "catalog/history.h"
#include "compat/compat.h"
#include "engine/build_tables.h"
#include "engine/refill.h"
#include "table/scan.h"
#include "util/relation.h"
#include "util/snapshot.h"

/* With fewer retractions than this, either way is quick. */
#define LEAST_RETRACTIONS 1000

/* The work for a changed row in a batch, and for an old row in a refill, where a new row's is 1. */
#define CHANGED_ROW_COST 2.0
#define OLD_ROW_COST 0.5

/* A table is counted if its estimate, which can include dead rows, is within this many changes. */
#define COUNTING_FACTOR 16

/* Blocks that have changed by less than a share may have only this many rows for each change. */
#define SMALL_SHARE 0.125
#define UNCHANGED_ROWS_PER_CHANGE 4

/* The size of a collection or of a block's output, in rows. */
typedef struct Volume
{
	double present;
	double larger; /* of the old and the present size */
	double changes;
} Volume;

typedef struct RowCounter
{
	RowSink sink;
	int64 rows;
} RowCounter;

static bool can_be_cheaper(const Batch *batch);
static bool is_cheaper_by_volume(Batch *batch, bool is_exact);
static Volume source_volume(Batch *batch, const Source *source, bool is_exact);
static Volume block_volume(const SelectBlock *block, const Volume *volumes);
static void count_row(RowSink *sink, Row row, int64 weight);

/*
 * Whether a batch that has read its backlog should recompute its stream instead of applying that.
 */
bool
refill_is_cheaper(Batch *batch)
{
	return !batch->runtime->lacks_polled && can_be_cheaper(batch) &&
		   stream_is_recomputable(batch->runtime->stream) &&
		   runtime_lock_source_partitions(batch->runtime) && is_cheaper_by_volume(batch, false) &&
		   is_cheaper_by_volume(batch, true);
}

/* Discards a batch's changes and its stream's state, and makes the batch a fill. */
void
refill_begin(Batch *batch)
{
	const Runtime *runtime = batch->runtime;
	ListCell *cell;

	foreach(cell, runtime->plan->sources)
	{
		Delta **delta = batch_delta(batch, ((Source *) lfirst(cell))->changes);

		delta_destroy(*delta);
		*delta = NULL;
	}
	for (int number = 1; number <= list_length(runtime->plan->tables); number++)
		refill_empty_table(runtime->tables[number]);
	batch->context.terms.filling = true;
	batch->former = (FormerRows){.ncolumns = ALL_COLUMNS, .is_found_by_key = true};
}

/*
 * Whether the plan and the number of retractions leave room for a refill.  A fill would start the
 * records of rejected and expired rows afresh.  A second attempt never refills, in case the first
 * has failed in doing so.
 */
static bool
can_be_cheaper(const Batch *batch)
{
	const StreamPlan *plan = batch->runtime->plan;
	bool keeps_rows = false;
	int64 retractions = 0;
	ListCell *cell;

	foreach(cell, plan->sources)
	{
		const Source *source = lfirst(cell);

		retractions += (*batch_delta(batch, source->changes))->retractions;
		keeps_rows |= source->table_is_joined;
	}
	if (retractions < LEAST_RETRACTIONS || batch->context.terms.consolidate_first ||
		plan->rejects != NULL || batch->runtime->expiry != NULL || plan->is_timed)
		return false;

	/* A filter, a projection or a sum takes a row out as cheaply as a fill puts one in. */
	foreach(cell, plan->tables)
		keeps_rows |= !((StateTable *) lfirst(cell))->is_folded;
	return keeps_rows;
}

/* Compares the work of the batch with that of a refill.  See source_volume() for is_exact. */
static bool
is_cheaper_by_volume(Batch *batch, bool is_exact)
{
	const StreamPlan *plan = batch->runtime->plan;
	Volume *volumes = palloc0(list_length(plan->collections) * sizeof(Volume));
	double source_changes = 0;
	double unchanged_rows = 0;
	double batch_work = 0;
	double refill_work = 0;
	ListCell *cell;
	ListCell *block;

	foreach(cell, plan->sources)
	{
		const Source *source = lfirst(cell);

		volumes[source->changes->id] = source_volume(batch, source, is_exact);
		source_changes += volumes[source->changes->id].changes;
	}

	foreach(cell, plan->stages)
	{
		const Stage *stage = lfirst(cell);
		Volume *output = &volumes[stage->output->id];

		foreach(block, stage->blocks)
		{
			Volume own = block_volume(lfirst(block), volumes);

			batch_work += own.changes * CHANGED_ROW_COST;
			refill_work += own.present + own.larger * OLD_ROW_COST;
			if (own.changes < own.larger * SMALL_SHARE)
				unchanged_rows += own.present;
			output->present += own.present;
			output->larger += own.larger;
			output->changes += Min(own.changes, 2 * own.larger);
		}
	}

	/* A join may be far smaller than it is taken to be, so it cannot pay for unchanged blocks. */
	return batch_work > refill_work && unchanged_rows <= source_changes * UNCHANGED_ROWS_PER_CHANGE;
}

/*
 * The volume of a source.  With is_exact, its changes are consolidated and its rows counted, if
 * that costs about as much as reading the changes did.  Without, it is one that favours a refill.
 */
static Volume
source_volume(Batch *batch, const Source *source, bool is_exact)
{
	Delta **delta = batch_delta(batch, source->changes);
	RowCounter counter = {.sink.put = count_row};
	double present = relation_estimate_rows(source->facts.relid);
	double growth;

	/* Many updates of a few rows say nothing of how much of a join has changed. */
	if (is_exact && (*delta)->form == DELTA_RAW && (*delta)->retractions > 0 &&
		(source->table_is_joined || list_length(batch->runtime->plan->sources) > 1))
		*delta = delta_consolidate(*delta, NULL);

	if (present <= (double) (*delta)->magnitude * COUNTING_FACTOR)
	{
		if (is_exact)
			scan_table(source->facts.relid, NULL, &counter.sink, 1);
		present = is_exact ? (double) counter.rows : Min(present, (double) (*delta)->magnitude / 2);
	}
	growth = (double) ((*delta)->rows - 2 * (*delta)->retractions);
	return (Volume){.present = present,
					.larger = Max(present, present - growth),
					.changes = (double) (*delta)->rows};
}

/* The volume of a block, given those of all collections.  A probe adds no rows to it. */
static Volume
block_volume(const SelectBlock *block, const Volume *volumes)
{
	Volume volume = {0};
	double share = 0;
	ListCell *cell;

	foreach(cell, block->inputs)
	{
		const Collection *collection = ((BlockInput *) lfirst(cell))->collection;
		const Volume *input = &volumes[collection->id];

		share += input->changes / Max(input->larger, 1);
		if (collection->is_probe)
			continue;
		volume.present = Max(volume.present, input->present);
		volume.larger = Max(volume.larger, input->larger);
	}
	volume.changes = share * Max(volume.larger, 1);
	return volume;
}

/* The RowSink of a RowCounter. */
static void
count_row(RowSink *sink, Row row, int64 weight)
{
	((RowCounter *) sink)->rows++;
}

/* Deletes the rows of a state table. */
void
refill_empty_table(Oid relid)
{
	Relation rel = table_open(relid, RowExclusiveLock);
	TableScanDesc scan;
	HeapTuple tuple;

	push_batch_snapshot();
	scan = table_beginscan(rel, GetActiveSnapshot(), 0, NULL);
	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
		simple_heap_delete(rel, &tuple->t_self);
	table_endscan(scan);
	PopActiveSnapshot();
	table_close(rel, NoLock);
}
