/*
 * closed_session.c
 *	  The operator that holds events until their session has closed, and then outputs them.
 *
 * An event at or after the watermark is always on time.  One before it is judged by the session
 * that it would be in, which depends only on events before the watermark.  So a batch first stores
 * all those that are on time, then judges the others in order of arrival, each by the watermark
 * that it met, and last closes what is due.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "functions/period.h"
#include "multiset/multiset.h"
#include "operators/closing/session_cut.h"
#include "operators/closing/watermark.h"
#include "operators/events.h"
#include "operators/operator.h"
#include "operators/state.h"
#include "row/delta.h"
#include "row/sort.h"

typedef struct SessionCloser
{
	RowSink sink;
	OperatorContext *context;
	const ClosedSessionStage *stage;
	Watermark watermark;
	HeldEvents held;
	State *partitions;
	Delta *stragglers;	  /* events behind the watermark, with that as a last column */
	RowMap *cuts;		  /* the Partitions of cut_ahead(), by key; or NULL */
	MemoryContext memory; /* lasts as long as the closer */
} SessionCloser;

/* The events that no session can reach any more */
typedef struct Unreachable
{
	MultisetExpiry expiry;
	const SessionCloser *closer;
} Unreachable;

static Delta *closed_session_finish(Operator *self, DeltaForm form);
static void hold_if_on_time(RowSink *sink, Row event, int64 weight);
static void judge_straggler(RowSink *sink, Row event, int64 weight);
static Partition *cut_ahead(SessionCloser *closer, Partition partition, int64 watermark);
static bool advance_due_partitions(SessionCloser *closer);
static bool advance_partition(SessionCloser *closer, Partition *partition);
static void reject_sessions(SessionCloser *closer, Partition *partition, const ErrorData *error);
static bool is_unreachable(MultisetExpiry *self, Datum value);
static Partition find_partition(SessionCloser *closer, Row event);
static Partition partition_from_row(const ClosedSessionStage *stage, Row row);
static Row partition_as_row(const ClosedSessionStage *stage, const Partition *partition);

const OperatorMethods closed_session_operator = {
	.begin = collector_begin,
	.finish = closed_session_finish,
	.is_portable = operator_is_always_portable,
};

/* Takes the batch's events, and returns the members of the sessions that have closed. */
static Delta *
closed_session_finish(Operator *self, DeltaForm form)
{
	const ClosedSessionStage *stage = (const ClosedSessionStage *) self->stage;
	Multiset *set = state_open_packed(self->context, stage->watermark.ordered.table);
	SessionCloser closer = {.sink.put = hold_if_on_time,
							.context = self->context,
							.stage = stage,
							.memory = CurrentMemoryContext,
							.watermark = watermark_read(self->context, &stage->watermark),
							.held = {.stage = stage,
									 .set = set,
									 .cursor = multiset_cursor(set),
									 .output = delta_create(self->stage->output->desc)},
							.stragglers =
								delta_create(desc_with_bigints(self->stage->input_desc, 1))};
	Unreachable unreachable = {
		.expiry = {.column = stage->watermark.time_column, .has_expired = is_unreachable},
		.closer = &closer};
	Datum earliest;
	bool is_complete;

	closer.partitions = state_open(self->context, stage->partitions, NULL);
	events_replay(events_in_order(self), &closer.sink);
	watermark_end_events(&closer.watermark);
	multiset_flush(set);

	closer.sink.put = judge_straggler;
	closer.held.needs_flush = true;
	events_replay(closer.stragglers, &closer.sink);
	if (closer.cuts != NULL)
		row_map_destroy(closer.cuts);
	state_close(closer.partitions);
	multiset_flush(set);

	closer.held.needs_flush = false;
	is_complete = advance_due_partitions(&closer);
	multiset_flush(set);
	if (is_complete && multiset_earliest(set, unreachable.expiry.column, &earliest) &&
		is_unreachable(&unreachable.expiry, earliest))
		multiset_expire(set, &unreachable.expiry);
	multiset_close(set);
	watermark_write(&closer.watermark);
	return closer.held.output;
}

/* A RowSink that stores an event which is not behind the watermark, and sets any other aside. */
static void
hold_if_on_time(RowSink *sink, Row event, int64 weight)
{
	SessionCloser *closer = (SessionCloser *) sink;
	int ncolumns = closer->stragglers->desc->natts;
	Partition partition;
	int64 time;

	if (!watermark_take_event(&closer->watermark, event, &time))
		return;
	if (time < closer->watermark.reached)
	{
		Row straggler = row_alias(event, ncolumns - 1, ncolumns);

		row_set(straggler, ncolumns, Int64GetDatum(closer->watermark.reached));
		delta_add(closer->stragglers, straggler, 1);
		return;
	}

	multiset_add(closer->held.set, event, 1);
	partition = find_partition(closer, event);
	if (time + 1 < partition.due && (closer->stage->has_closers || !partition.session.is_open))
	{
		partition.due = time + 1;
		state_put(closer->partitions, partition_as_row(closer->stage, &partition));
	}
	state_flush_if_full(closer->partitions);
}

/* A RowSink that stores or rejects an event that was set aside. */
static void
judge_straggler(RowSink *sink, Row event, int64 weight)
{
	SessionCloser *closer = (SessionCloser *) sink;
	int64 watermark = row_int64(event, closer->stragglers->desc->natts);
	Partition partition = find_partition(closer, event);
	Partition *ahead = NULL;

	/*
	 * A rationed session leaves in a later step, or its error would be blamed on this event.  The
	 * stored cut then stays before that session's end, and so before any event that is admitted.
	 */
	if (closer->context->rationing != NULL)
		ahead = cut_ahead(closer, partition, watermark);
	if (ahead != NULL)
	{
		if (!partition_admit(&closer->held, ahead, event, watermark))
			watermark_reject_event(&closer->watermark, event);
	}
	else
	{
		partition_advance(&closer->held, &partition, watermark);
		if (!partition_admit(&closer->held, &partition, event, watermark))
			watermark_reject_event(&closer->watermark, event);
		state_put(closer->partitions, partition_as_row(closer->stage, &partition));
	}
	state_flush_if_full(closer->partitions);
}

/*
 * A partition as it would be at the watermark, or NULL if none of its sessions has ended by then.
 * The result is kept while memory allows, so that the next straggler need not read all events
 * again.
 */
static Partition *
cut_ahead(SessionCloser *closer, Partition partition, int64 watermark)
{
	const StateTable *table = closer->stage->partitions;
	Row key = partition.key;
	RowMapEntry *entry;

	if (closer->cuts == NULL || row_map_is_full(closer->cuts))
	{
		MemoryContext previous = MemoryContextSwitchTo(closer->memory);

		/* The stored cuts are before the events that the forgotten ones have admitted. */
		multiset_flush(closer->held.set);
		if (closer->cuts != NULL)
			row_map_destroy(closer->cuts);
		closer->cuts = row_map_create(
			table->desc, list_length(table->locator.columns),
			row_key_create(table->desc, table->locator.columns,
						   table->locator.by_equality ? MATCH_EQUALITY : MATCH_IMAGE),
			sizeof(Partition));
		MemoryContextSwitchTo(previous);
	}
	entry = row_map_find(closer->cuts, key, row_key_hash(closer->cuts->key, key));
	if (entry != NULL)
		partition = *(Partition *) entry->extra;
	partition.key = key;
	if (!partition_look_ahead(&closer->held, &partition, watermark) && entry == NULL)
		return NULL;
	entry = row_map_enter(closer->cuts, key);
	*(Partition *) entry->extra = partition;
	return (Partition *) entry->extra;
}

/*
 * Advances each partition that is due, deletes those left with nothing, and asks for the next.
 * Returns false if some must wait for a later step.
 */
static bool
advance_due_partitions(SessionCloser *closer)
{
	const ClosedSessionStage *stage = closer->stage;
	int64 watermark = closer->watermark.reached;
	State *table = state_open(closer->context, stage->partitions, &stage->by_due);
	MemoryContext scratch = scratch_create();
	MemoryContext previous;
	int64 next_due = DT_NOEND;
	bool is_complete = true;

	state_range(table, row_create(stage->partitions->desc->natts), 0, RANGE_NOT_NULL,
				ForwardScanDirection);
	previous = MemoryContextSwitchTo(scratch);
	while (is_complete && state_next(table))
	{
		Partition partition = partition_from_row(stage, table->row);

		if (partition.due > watermark)
		{
			next_due = Min(next_due, partition.due);
			break;
		}
		is_complete = advance_partition(closer, &partition);
		if (!is_complete || partition.due > watermark)
		{
			next_due = Min(next_due, partition.due);
			state_replace(table, table->position, partition_as_row(stage, &partition));
		}
		else
			state_delete(table, table->position);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
	state_close(table);
	if (is_complete && next_due != DT_NOEND)
		watermark_request_batch(&closer->watermark, next_due);
	return is_complete;
}

/*
 * Advances a partition to the watermark.  If sessions are rationed, it goes from one due time to
 * the next, and returns false where the ration runs out.
 */
static bool
advance_partition(SessionCloser *closer, Partition *partition)
{
	Rationing *rationing = closer->context->rationing;
	int64 reached = DT_NOBEGIN;

	if (rationing == NULL || rationing->groups == ALL_GROUPS)
	{
		partition_advance(&closer->held, partition, closer->watermark.reached);
		return true;
	}

	/* The due time stops rising once the partition has nothing left. */
	closer->held.needs_flush = true;
	while (partition->due > reached && partition->due <= closer->watermark.reached)
	{
		if (!rationing_take(rationing))
			return false;
		reached = partition->due;
		if (rationing->error != NULL)
			reject_sessions(closer, partition, rationing->error);
		else
			partition_advance(&closer->held, partition, reached);
	}
	return true;
}

/* Advances a partition to its due time, and rejects the events of the sessions that end by then. */
static void
reject_sessions(SessionCloser *closer, Partition *partition, const ErrorData *error)
{
	HeldEvents held = closer->held;
	DeltaCursor cursor = {0};

	held.output = delta_create(held.output->desc);
	partition_advance(&held, partition, partition->due);
	delta_rewind(&cursor, held.output);
	while (delta_next(&cursor))
		watermark_record_event(&closer->watermark, cursor.row, error);
	delta_destroy(held.output);
}

/* Whether any session that had an event of this time would have ended. */
static bool
is_unreachable(MultisetExpiry *self, Datum value)
{
	const SessionCloser *closer = ((const Unreachable *) self)->closer;
	int64 time;

	(void) time_from_datum(value, closer->stage->rule.type, &time);
	return time + closer->stage->longest <= closer->watermark.reached;
}

/* The partition of an event, which is empty if none is stored. */
static Partition
find_partition(SessionCloser *closer, Row event)
{
	const Row *stored = state_get(closer->partitions, event);
	Partition partition = {.due = DT_NOEND, .closed_until = DT_NOBEGIN, .taken_until = DT_NOBEGIN};

	if (stored != NULL)
		partition = partition_from_row(closer->stage, *stored);
	partition.key = event;
	return partition;
}

/* The partition that a stored row describes.  Its key refers to the row. */
static Partition
partition_from_row(const ClosedSessionStage *stage, Row row)
{
	int nkeys = stage->watermark.ordered.nkeys;
	Partition partition = {.key = row,
						   .due = row_int64(row, nkeys + PARTITION_DUE),
						   .closed_until = row_int64(row, nkeys + PARTITION_CLOSED_UNTIL),
						   .taken_until = row_int64(row, nkeys + PARTITION_TAKEN_UNTIL)};
	Session *session = &partition.session;

	if (row.nulls[nkeys + PARTITION_OPENED - 1])
		return partition;
	session->is_open = true;
	session->opened = row_int64(row, nkeys + PARTITION_OPENED);
	session->end = row_int64(row, nkeys + PARTITION_END);
	session->limit = period_add(stage->rule.max_length, session->opened, stage->rule.type);
	return partition;
}

/* The row in which a partition is stored. */
static Row
partition_as_row(const ClosedSessionStage *stage, const Partition *partition)
{
	int nkeys = stage->watermark.ordered.nkeys;
	Row row = row_alias(partition->key, nkeys, nkeys + PARTITION_COLUMNS);

	row_set(row, nkeys + PARTITION_DUE, Int64GetDatum(partition->due));
	row_set(row, nkeys + PARTITION_CLOSED_UNTIL, Int64GetDatum(partition->closed_until));
	row_set(row, nkeys + PARTITION_TAKEN_UNTIL, Int64GetDatum(partition->taken_until));
	row_set(row, nkeys + PARTITION_OPENED, Int64GetDatum(partition->session.opened));
	row_set(row, nkeys + PARTITION_END, Int64GetDatum(partition->session.end));
	row.nulls[nkeys + PARTITION_OPENED - 1] = !partition->session.is_open;
	row.nulls[nkeys + PARTITION_END - 1] = !partition->session.is_open;
	return row;
}
