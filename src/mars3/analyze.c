/*
 * analyze.c
 *	  Gives ANALYZE a sample of both tiers.
 *
 * ANALYZE visits some pages of the row tier, and scales up the rows that it is told
 * they hold.  So each page is credited with an equal share of the sealed rows, and
 * the first is followed by a sample of them.  Both tiers are thinned to one rate.
 */
#include "postgres.h"

#include "common/pg_prng.h"

#include "mars3/internal.h"

/* ANALYZE keeps this many rows for each unit of the statistics target. */
#define ROWS_PER_TARGET 300

/* We offer it more, for columns that have a higher target of their own. */
#define SURPLUS 4
#define GROUPS_PER_TARGET 10

typedef struct RowSample
{
	double rows_per_page; /* the share of the sealed rows */
	double unsealed_rate;
	double sealed_rate; /* within the groups that are read */
	bool page_is_done;
} RowSample;

static bool next_page(TableScanDesc base, ANALYZE_BLOCK_PARAMS);
static bool next_sampled_row(TableScanDesc base, TransactionId oldest_xmin, double *live,
							 double *dead, TupleTableSlot *slot);
static RowSample *plan_sample(Mars3Scan *scan);
static bool is_drawn(double rate);

/* Sets the access method's callbacks for ANALYZE. */
void
mars3_add_analyze_callbacks(TableAmRoutine *routine)
{
	routine->scan_analyze_next_block = next_page;
	routine->scan_analyze_next_tuple = next_sampled_row;
}

/* scan_analyze_next_block.  Heap leaves the page locked until its rows have been read. */
static bool
next_page(TableScanDesc base, ANALYZE_BLOCK_PARAMS)
{
	Mars3Scan *scan = (Mars3Scan *) base;

	if (scan->sample == NULL)
		scan->sample = plan_sample(scan);
	scan->sample->page_is_done = false;
	return ROW_TIER->scan_analyze_next_block(scan->rows, ANALYZE_BLOCK_ARGS);
}

/* scan_analyze_next_tuple */
static bool
next_sampled_row(TableScanDesc base, TransactionId oldest_xmin, double *live, double *dead,
				 TupleTableSlot *slot)
{
	Mars3Scan *scan = (Mars3Scan *) base;
	RowSample *sample = scan->sample;

	while (!sample->page_is_done)
	{
		if (!ROW_TIER->scan_analyze_next_tuple(scan->rows, oldest_xmin, live, dead, slot))
		{
			sample->page_is_done = true;
			*live += sample->rows_per_page;
		}
		else if (is_drawn(sample->unsealed_rate))
			return true;
	}

	while (mars3_next_sealed(scan, ForwardScanDirection, slot->tts_tupleDescriptor))
	{
		if (scan->row == 0)
			mars3_analyze_delay();
		if (is_drawn(sample->sealed_rate))
		{
			mars3_store_sealed(scan, slot);
			return true;
		}
	}
	ExecClearTuple(slot);
	return false;
}

/* Works out the rates, and leaves the scan with evenly spaced groups to read. */
static RowSample *
plan_sample(Mars3Scan *scan)
{
	RowSample *sample = MemoryContextAllocZero(scan->context, sizeof(RowSample));
	TierTotals totals = tier_totals(scan->base.rs_rd, GetActiveSnapshot());
	double sealed = (double) (totals.rows - totals.deleted);
	double pages = Max(1, RelationGetNumberOfBlocks(scan->base.rs_rd));
	double kept = (double) ROWS_PER_TARGET * default_statistics_target;
	double page_rate = Min(1, kept / pages);
	double rate = Min(page_rate, SURPLUS * kept / Max(1, sealed));
	int ngroups;

	scan->base.rs_snapshot = GetActiveSnapshot();
	mars3_list_groups(scan);
	ngroups = Min(scan->ngroups, GROUPS_PER_TARGET * default_statistics_target);
	for (int i = 0; i < ngroups; i++)
		scan->groups[i] = scan->groups[(int64) i * scan->ngroups / ngroups];

	sample->rows_per_page = sealed / pages;
	sample->unsealed_rate = rate / page_rate;
	sample->sealed_rate = rate * scan->ngroups / Max(1, ngroups);
	scan->ngroups = ngroups;
	return sample;
}

/* True with this probability. */
static bool
is_drawn(double rate)
{
	return pg_prng_double(&pg_global_prng_state) < rate;
}
