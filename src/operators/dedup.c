/*
 * dedup.c
 *	  The operator for dedup().
 *
 * The rows that pass are numbered, and a key is stored with the number and time of its
 * last.  Keys are forgotten oldest first, whether for their age or for the limit, so
 * those that count are always the last few.  Whether a stored key still counts follows
 * from its own row, and deleting the others can wait for the end of the batch.
 */
#include "postgres.h"

#include "operators/context.h"
#include "operators/events.h"
#include "operators/operator.h"
#include "operators/state.h"
#include "plan/stages/events.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "row/sort.h"
#include "table/table.h"

typedef struct Deduplicator
{
	RowSink sink;
	OperatorContext *context;
	const DedupStage *stage;
	State *keys;
	int64 passed; /* the last number */
	TimestampTz now;
	Delta *output;
} Deduplicator;

static Delta *dedup_finish(Operator *self, DeltaForm form);
static void dedup_row(RowSink *sink, Row row, int64 weight);
static bool is_remembered(const Deduplicator *dedup, Row stored);
static State *search_by_age(const Deduplicator *dedup, int64 from, ScanDirection direction);

const OperatorMethods dedup_operator = {
	.begin = collector_begin,
	.finish = dedup_finish,
	.is_portable = operator_is_always_portable,
};

/* Marks each row as passing or not, in order, and then deletes the keys that are forgotten. */
static Delta *
dedup_finish(Operator *self, DeltaForm form)
{
	const DedupStage *stage = (const DedupStage *) self->stage;
	Deduplicator dedup = {
		.sink.put = dedup_row, .context = self->context, .stage = stage, .now = DT_NOBEGIN};
	int64 deleted = 0; /* the numbers up to this are known to be gone */
	State *table;

	if (stage->by_age.index != NULL)
	{
		table = search_by_age(&dedup, PG_INT64_MAX, BackwardScanDirection);
		if (state_next(table))
			dedup.passed = row_int64(table->row, stage->ordered.nkeys + DEDUP_NUMBER);
		state_close(table);
	}
	if (stage->limit > 0)
		deleted = dedup.passed - stage->limit;

	dedup.output = delta_create(self->stage->output->desc);
	dedup.keys = state_open(self->context, stage->ordered.table, NULL);
	events_replay(events_in_order(self), &dedup.sink);
	state_close(dedup.keys);

	if (stage->by_age.index != NULL)
	{
		table = search_by_age(&dedup, deleted, ForwardScanDirection);
		while (state_next(table) && !is_remembered(&dedup, table->row))
			state_delete(table, table->position);
		state_close(table);
	}
	return dedup.output;
}

/* A RowSink that outputs a row with whether it passes. */
static void
dedup_row(RowSink *sink, Row row, int64 weight)
{
	Deduplicator *dedup = (Deduplicator *) sink;
	const DedupStage *stage = dedup->stage;
	int nkeys = stage->ordered.nkeys;
	const Row *stored = state_get(dedup->keys, row);
	bool passes;

	if (stage->ttl > 0)
		dedup->now = row_int64(row, stage->time_column);
	passes = stored == NULL || !is_remembered(dedup, *stored);
	row_set(row, stage->result_column, BoolGetDatum(passes));
	delta_add(dedup->output, row, 1);

	if (passes)
	{
		Row key = row_alias(row, nkeys, nkeys + DEDUP_TIME);

		row_set(key, nkeys + DEDUP_NUMBER, Int64GetDatum(++dedup->passed));
		row_set(key, nkeys + DEDUP_TIME, TimestampTzGetDatum(dedup->now));
		state_put(dedup->keys, key);
	}
	state_flush_if_full(dedup->keys);
}

/* Whether a stored key is recent enough, by number and by time, to suppress a duplicate. */
static bool
is_remembered(const Deduplicator *dedup, Row stored)
{
	const DedupStage *stage = dedup->stage;
	int nkeys = stage->ordered.nkeys;

	return (stage->limit == 0 ||
			dedup->passed - row_int64(stored, nkeys + DEDUP_NUMBER) < stage->limit) &&
		   (stage->ttl == 0 || dedup->now < row_int64(stored, nkeys + DEDUP_TIME) + stage->ttl);
}

/* Opens the table of keys, and starts a search in the order of their numbers. */
static State *
search_by_age(const Deduplicator *dedup, int64 from, ScanDirection direction)
{
	const DedupStage *stage = dedup->stage;
	State *table = state_open(dedup->context, stage->ordered.table, &stage->by_age);
	Row start = row_create(stage->ordered.table->desc->natts);

	row_set(start, stage->ordered.nkeys + DEDUP_NUMBER, Int64GetDatum(from));
	state_range(table, start, 0, RANGE_BEYOND, direction);
	return table;
}
