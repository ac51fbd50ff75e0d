/*
 * events.c
 *	  Hands an operator its events one at a time, in the order of their arrival.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"
#include "utils/typcache.h"

#include "operators/events.h"
#include "operators/operator.h"
#include "plan/stages/events.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "row/sort.h"
#include "util/broken.h"

/* A RowSink that passes each copy of a row on by itself */
typedef struct Splitter
{
	RowSink sink;
	RowSink *next;
} Splitter;

/* A RowSink that adds a hash of some columns, as one more */
typedef struct Hasher
{
	RowSink sink;
	RowKey *key;
	Delta *output;
} Hasher;

static void hash_row(RowSink *sink, Row row, int64 weight);
static Delta *sort_with_hash(Delta *delta, const EventStage *stage);
static void split_row(RowSink *sink, Row row, int64 weight);

/* The net changes that an EventStage's operator has collected, in the stage's order. */
Delta *
events_in_order(Operator *self)
{
	return events_sort((const EventStage *) self->stage, collector_input(self));
}

/* Replaces a stage's input by its net changes, in the stage's order. */
Delta *
events_sort(const EventStage *stage, Delta *input)
{
	if (input->retractions > 0)
		input = delta_consolidate(input, NULL);
	return stage->hashed != NIL ? sort_with_hash(input, stage) : delta_sort(input, stage->order);
}

/* Sends events to a sink, each with a weight of 1, and destroys their delta. */
void
events_replay(Delta *delta, RowSink *sink)
{
	Splitter splitter = {.sink.put = split_row, .next = sink};

	if (delta->retractions > 0)
		report_broken("a row was retracted from a stage that only takes additions");
	delta_replay(delta, &splitter.sink);
	delta_destroy(delta);
}

/* Replaces a delta by one sorted in a stage's order, and then by a hash of its hashed columns. */
static Delta *
sort_with_hash(Delta *delta, const EventStage *stage)
{
	Delta *sorted = delta_create(delta->desc);
	Hasher hasher = {.sink.put = hash_row,
					 .key = row_key_create(delta->desc, stage->hashed, MATCH_IMAGE),
					 .output = delta_create(desc_with_bigints(delta->desc, 1))};

	delta_replay(delta, &hasher.sink);
	delta_destroy(delta);
	delta =
		delta_sort(hasher.output, lappend_int(list_copy(stage->order), hasher.output->desc->natts));
	delta_replay(delta, &sorted->sink);
	delta_destroy(delta);
	return sorted;
}

/* A RowSink that passes on each copy of a row by itself, with a weight of 1. */
static void
split_row(RowSink *sink, Row row, int64 weight)
{
	RowSink *next = ((Splitter *) sink)->next;

	for (int64 i = 0; i < weight; i++)
		next->put(next, row, 1);
}

/* A RowSink that passes on a row with the hash of its key as a further column. */
static void
hash_row(RowSink *sink, Row row, int64 weight)
{
	Hasher *hasher = (Hasher *) sink;
	int ncolumns = hasher->output->desc->natts;
	Row hashed = row_alias(row, ncolumns - 1, ncolumns);

	row_set(hashed, ncolumns, Int64GetDatum((int64) row_key_hash(hasher->key, row)));
	delta_add(hasher->output, hashed, weight);
}
