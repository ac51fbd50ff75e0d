/*
 * arrivals.c
 *	  Gives the events of a batch their numbers and times of arrival.
 *
 * The events of all sources that need them are merged by their places: transactions by
 * the stamp that they took as they committed, then commands, then rows.  One that
 * took its stamp before another but showed only after that was read gets the other's
 * time, so that times never decrease.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "engine/batch.h"
#include "engine/runtime.h"
#include "engine/source.h"
#include "log/frontier.h"
#include "operators/state.h"
#include "plan/plan.h"
#include "plan/stages/events.h"
#include "plan/state.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "row/sort.h"
#include "table/scan.h"

/* The events of one source, in order */
typedef struct Queue
{
	const Source *source;
	int ncolumns; /* of the table, which the place follows */
	Delta *placed;
	DeltaCursor cursor;
	bool has_event;
	Row row; /* in the source's layout */
} Queue;

static Queue begin_queue(Batch *batch, const Source *source);
static int compare_places(const Queue *a, const Queue *b);
static void add_event(Batch *batch, Queue *queue, Row row, TimestampTz time, int sign);
static void fill_source(Batch *batch, const Source *source, TimestampTz time);
static TimestampTz advance_clock(Batch *batch, TimestampTz time);

/*
 * Reads the changes of the sources that need the order of arrival into a batch.  For the
 * arguments, see source_read().
 */
void
arrivals_read(Batch *batch, const Frontier *after, bool *found_chunks)
{
	const Runtime *runtime = batch->runtime;
	List *positions = NIL;
	List *logs = NIL;
	Queue *queues;
	TimestampTz time;
	ListCell *cell;

	foreach(cell, runtime->plan->sources)
	{
		if (!source_needs_arrival(lfirst(cell)))
			continue;
		positions = lappend_int(positions, foreach_current_index(cell));
		logs = list_append_unique_oid(logs, runtime->logs[foreach_current_index(cell)]);
	}
	if (positions == NIL)
		return;

	queues = palloc(list_length(positions) * sizeof(Queue));
	foreach(cell, positions)
	{
		Queue *queue = &queues[foreach_current_index(cell)];

		*queue = begin_queue(batch, list_nth(runtime->plan->sources, lfirst_int(cell)));
		queue->placed = source_read_placed(queue->source, runtime->logs[lfirst_int(cell)], logs,
										   after, batch->commits, found_chunks);
		delta_rewind(&queue->cursor, queue->placed);
		queue->has_event = delta_next(&queue->cursor);
	}

	time = advance_clock(batch, DT_NOBEGIN);
	for (;;)
	{
		Queue *next = NULL;
		Row row;

		for (Queue *queue = queues; queue < queues + list_length(positions); queue++)
		{
			if (queue->has_event && (next == NULL || compare_places(queue, next) < 0))
				next = queue;
		}
		if (next == NULL)
			break;

		row = next->cursor.row;
		time = Max(time, row_int64(row, next->ncolumns + PLACE_STAMP + 1));
		add_event(batch, next, row, time, (int) row_int64(row, next->ncolumns + PLACE_SIGN + 1));
		next->has_event = delta_next(&next->cursor);
	}
	advance_clock(batch, time);
	for (int i = 0; i < list_length(positions); i++)
		delta_destroy(queues[i].placed);
}

/*
 * For a fill, reads the tables of the sources that need the order of arrival and have no delta
 * yet.  All their rows arrive now.
 */
void
arrivals_fill(Batch *batch)
{
	TimestampTz now = advance_clock(batch, batch->context.now);
	ListCell *cell;

	for (int round = 0; round < 2; round++)
	{
		foreach(cell, batch->runtime->plan->sources)
		{
			const Source *source = lfirst(cell);

			if (source_needs_arrival(source) && *batch_delta(batch, source->changes) == NULL &&
				(round > 0 || source->arrives_first))
				fill_source(batch, source, now);
		}
	}
}

/* A queue without events yet, for a source that is given an empty delta. */
static Queue
begin_queue(Batch *batch, const Source *source)
{
	TupleDesc desc = source->changes->desc;

	*batch_delta(batch, source->changes) = delta_create(desc);
	return (Queue){.source = source,
				   .ncolumns = bms_num_members(source_table_columns(source)),
				   .row = row_create(desc->natts)};
}

/* The order of the next events of two queues. */
static int
compare_places(const Queue *a, const Queue *b)
{
	for (int column = 1; column <= PLACE_POSITION + 1; column++)
	{
		int64 first = row_int64(a->cursor.row, a->ncolumns + column);
		int64 second = row_int64(b->cursor.row, b->ncolumns + column);

		if (first != second)
			return first < second ? -1 : 1;
	}
	return 0;
}

/* Adds an event to its source's delta, with its number, time and sign if the plan reads them. */
static void
add_event(Batch *batch, Queue *queue, Row row, TimestampTz time, int sign)
{
	const Collection *changes = queue->source->changes;
	int column = queue->ncolumns;

	memcpy(queue->row.values, row.values, column * sizeof(Datum));
	memcpy(queue->row.nulls, row.nulls, column * sizeof(bool));
	if (bms_is_member(ARRIVAL_NUMBER_ATTNUM, changes->attnums))
		row_set(queue->row, ++column, Int64GetDatum(++batch->context.next_serial * ARRIVAL_STEP));
	if (bms_is_member(ARRIVAL_TIME_ATTNUM, changes->attnums))
		row_set(queue->row, ++column, TimestampTzGetDatum(time));
	if (bms_is_member(CHANGE_SIGN_ATTNUM, changes->attnums))
		row_set(queue->row, ++column, Int32GetDatum(sign));
	delta_add(*batch_delta(batch, changes), queue->row, 1);
}

/* Has a table's rows arrive, in the order of its primary key if it has one. */
static void
fill_source(Batch *batch, const Source *source, TimestampTz time)
{
	Queue queue = begin_queue(batch, source);
	Oid relid = source->facts.relid;
	Bitmapset *read = source_table_columns(source);
	Bitmapset *scanned = bms_copy(read);
	List *key = primary_key_columns(relid);
	Relation rel = table_open(relid, NoLock);
	Row row = row_create(queue.ncolumns);
	int *positions = palloc(queue.ncolumns * sizeof(int));
	TupleDesc desc;
	ListCell *cell;

	foreach(cell, key)
		scanned = bms_add_member(scanned, lfirst_int(cell));
	foreach(cell, key)
		lfirst_int(cell) = bms_member_index(scanned, lfirst_int(cell)) + 1;
	desc = CreateTemplateTupleDesc(bms_num_members(scanned));
	for (int attnum = -1, i = 0; (attnum = bms_next_member(scanned, attnum)) >= 0; i++)
	{
		TupleDescCopyEntry(desc, (AttrNumber) (i + 1), RelationGetDescr(rel), (AttrNumber) attnum);
		if (bms_is_member(attnum, read))
			positions[bms_member_index(read, attnum)] = i;
	}
	table_close(rel, NoLock);

	queue.placed = delta_create(desc);
	scan_table(relid, scanned, &queue.placed->sink, 1);
	queue.placed = delta_sort(queue.placed, key);
	delta_rewind(&queue.cursor, queue.placed);
	while (delta_next(&queue.cursor))
	{
		for (int i = 0; i < queue.ncolumns; i++)
		{
			row.values[i] = queue.cursor.row.values[positions[i]];
			row.nulls[i] = queue.cursor.row.nulls[positions[i]];
		}
		add_event(batch, &queue, row, time, 1);
	}
	delta_destroy(queue.placed);
}

/*
 * Moves the stored time of the latest arrival on to this one, if it is later, and returns the
 * stored time.
 */
static TimestampTz
advance_clock(Batch *batch, TimestampTz time)
{
	const StateTable *table = batch->runtime->plan->arrival_clock;
	State *clock;
	const Row *stored;
	Row row;

	if (table == NULL)
		return time;
	clock = state_open(&batch->context, table, NULL);
	row = row_create(1);
	row_set(row, 1, TimestampTzGetDatum(time));
	stored = state_get(clock, row);
	if (stored != NULL && row_int64(*stored, 1) >= time)
		time = row_int64(*stored, 1);
	else
		state_put(clock, row);
	state_close(clock);
	return time;
}
