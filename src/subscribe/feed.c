/*
 * feed.c
 *	  A stream's rows and then its changes, batch by batch, for a subscriber.
 *
 * A subscriber reads the log of the stream's table, as a stream below it would,
 * and has a frontier in the same way.  Each transaction in that log is a batch.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "catalog/names.h"
#include "compat/compat.h"
#include "engine/source.h"
#include "log/frontier.h"
#include "log/log.h"
#include "log/progress.h"
#include "plan/plan.h"
#include "row/delta.h"
#include "subscribe/feed.h"
#include "table/scan.h"

typedef struct LoggedBatch
{
	uint64 xid;
	TimestampTz stamp;
} LoggedBatch;

static List *pending_batches(Oid log, const Frontier *after);
static int compare_stamps(const ListCell *a, const ListCell *b);
static void send_batch(const Feed *feed, Oid log, uint64 xid, RowSink *sink);
static Bitmapset *all_columns(const Feed *feed);

/* Sends the present rows. */
void
feed_send_rows(const Feed *feed, RowSink *sink)
{
	scan_table(feed->table, all_columns(feed), sink, 1);
	feed_end_batch(feed, sink);
}

/* Tells a sink that it has all of a batch, if it wants to know. */
void
feed_end_batch(const Feed *feed, RowSink *sink)
{
	if (feed->on_batch_end != NULL)
		feed->on_batch_end(sink);
}

/* Sends the present rows, and stores the frontier from which changes follow. */
void
feed_start(Feed *feed, RowSink *sink)
{
	Progress progress = {.stream_id = feed->reader_id};

	(void) progress_read(&progress, GetActiveSnapshot());
	feed_send_rows(feed, sink);
	progress.frontier = frontier_from_snapshot(GetActiveSnapshot());
	progress_store(&progress);
	feed->frontier = frontier_copy(&progress.frontier, feed->context);
}

/* Sends the batches beyond the frontier, if any, and moves it on in memory. */
void
feed_advance(Feed *feed, RowSink *sink)
{
	Oid log = internal_relid(log_table_name(feed->log_id));
	List *batches = pending_batches(log, &feed->frontier);
	Frontier reached;
	ListCell *cell;

	if (batches == NIL)
		return;

	foreach(cell, batches)
	{
		feed->batch++;
		send_batch(feed, log, ((LoggedBatch *) lfirst(cell))->xid, sink);
		feed_end_batch(feed, sink);
	}
	reached = frontier_without_new_xid(GetActiveSnapshot());
	pfree(feed->frontier.running);
	feed->frontier = frontier_copy(&reached, feed->context);
}

/*
 * The transactions beyond a frontier, in the order in which they held the stream's
 * lock.  Their IDs do not tell that: a REFRESH may have had its ID for long.
 */
static List *
pending_batches(Oid log, const Frontier *after)
{
	LogScan *scan = log_scan_begin(log, after, GetActiveSnapshot());
	LoggedBatch *batch = NULL;
	List *batches = NIL;
	LogEntry entry;

	while (log_scan_next(scan, &entry))
	{
		if (batch != NULL && batch->xid == entry.xid)
			continue;
		batch = palloc(sizeof(LoggedBatch));
		*batch = (LoggedBatch){.xid = entry.xid, .stamp = entry.stamp};
		batches = lappend(batches, batch);
	}
	log_scan_end(scan);
	list_sort(batches, compare_stamps);
	return batches;
}

/* The list_sort() order of LoggedBatches. */
static int
compare_stamps(const ListCell *a, const ListCell *b)
{
	TimestampTz first = ((const LoggedBatch *) lfirst(a))->stamp;
	TimestampTz second = ((const LoggedBatch *) lfirst(b))->stamp;

	return (first > second) - (first < second);
}

/* Sends the changes of one transaction. */
static void
send_batch(const Feed *feed, Oid log, uint64 xid, RowSink *sink)
{
	MemoryContext scratch = scratch_create();
	MemoryContext previous = MemoryContextSwitchTo(scratch);
	Frontier all_others = {.next_xid = PG_UINT64_MAX, .nrunning = 1, .running = &xid};
	Collection changes = {.desc = feed->desc, .attnums = all_columns(feed)};
	Source source = {.facts.relid = feed->table, .mode = SOURCE_ALL, .changes = &changes};
	bool found_chunks = false;
	Delta *delta = source_read(&source, log, &all_others, NULL, &found_chunks);

	delta_replay(delta, sink);
	delta_destroy(delta);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
}

/* The numbers of the columns that are sent. */
static Bitmapset *
all_columns(const Feed *feed)
{
	return bms_add_range(NULL, 1, feed->desc->natts);
}
