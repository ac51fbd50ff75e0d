/*
 * round_queue.c
 *	  Holds weighted rows until the round that one of their columns names.
 *
 * This is a radix heap (Ahuja, Mehlhorn, Orlin and Tarjan, JACM 1990) of deltas.  A row's bucket is
 * the highest bit in which its round differs from the present one.  Moving on to a later round
 * divides one bucket among lower ones, so a row is copied at most once for each bit of its round,
 * and nothing is sorted.  Only two buckets may hold more than a block in memory.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "row/round_queue.h"
#include "util/assertions.h"

#define BUCKETS 64

struct RoundQueue
{
	RowSink sink;
	MemoryContext context;
	TupleDesc desc;
	int column;
	int64 present;
	Delta *buckets[BUCKETS]; /* NULL where empty; the first has the rows that are due */
	int64 earliest[BUCKETS]; /* the least round in each */
};

static void put_in_queue(RowSink *sink, Row row, int64 weight);
static int bucket_of(const RoundQueue *queue, int64 round);

/* An empty queue at round 0, in the current memory context.  The column, from 1, is a bigint. */
RoundQueue *
round_queue_create(TupleDesc desc, int column)
{
	RoundQueue *queue = palloc0(sizeof(RoundQueue));

	queue->sink = (RowSink){.put = put_in_queue};
	queue->context = CurrentMemoryContext;
	queue->desc = desc;
	queue->column = column;
	return queue;
}

/* The sink that adds rows to a queue. */
RowSink *
round_queue_sink(RoundQueue *queue)
{
	return &queue->sink;
}

/* The first round, from the present one on, in which a queue has rows due; or NO_ROUND. */
int64
round_queue_earliest(const RoundQueue *queue)
{
	for (int i = 0; i < BUCKETS; i++)
	{
		if (queue->buckets[i] != NULL)
			return queue->earliest[i];
	}
	return NO_ROUND;
}

/*
 * Moves on to a round, which must not be past the earliest, and removes the rows that are due.
 * Returns their net changes, in the current memory context.
 */
Delta *
round_queue_take(RoundQueue *queue, int64 round)
{
	int bucket = bucket_of(queue, round);
	Delta *rows = queue->buckets[bucket];

	StreamAssert(round >= queue->present && round <= round_queue_earliest(queue));
	queue->present = round;
	if (bucket > 0 && rows != NULL)
	{
		queue->buckets[bucket] = NULL;
		delta_replay(rows, &queue->sink);
		delta_destroy(rows);
	}

	rows = queue->buckets[0];
	queue->buckets[0] = NULL;
	if (rows != NULL && rows->retractions > 0)
		return delta_consolidate(rows, NULL);
	if (rows == NULL)
		rows = delta_create(queue->desc);
	rows->form = DELTA_NET;
	return rows;
}

/* The RowSink of a RoundQueue.  A row of a past round, or of none, is due at once. */
static void
put_in_queue(RowSink *sink, Row row, int64 weight)
{
	RoundQueue *queue = (RoundQueue *) sink;
	int64 round = row.nulls[queue->column - 1] ? queue->present
											   : Max(row_int64(row, queue->column), queue->present);
	int bucket = bucket_of(queue, round);

	if (queue->buckets[bucket] == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(queue->context);

		queue->buckets[bucket] = round - queue->present <= 1 ? delta_create(queue->desc)
															 : delta_create_in_file(queue->desc);
		queue->earliest[bucket] = round;
		MemoryContextSwitchTo(previous);
	}
	queue->earliest[bucket] = Min(queue->earliest[bucket], round);
	delta_add(queue->buckets[bucket], row, weight);
}

/* The bucket for the rows of a round that is not past. */
static int
bucket_of(const RoundQueue *queue, int64 round)
{
	return round == queue->present ? 0 : 1 + pg_leftmost_one_pos64(round ^ queue->present);
}
