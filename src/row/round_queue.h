/*
 * round_queue.h
 *	  Holds weighted rows until the round that one of their columns names.
 */
#ifndef STREAMEXT_ROW_ROUND_QUEUE_H
#define STREAMEXT_ROW_ROUND_QUEUE_H

#include "row/delta.h"

/* What round_queue_earliest() returns for an empty queue. */
#define NO_ROUND PG_INT64_MAX

typedef struct RoundQueue RoundQueue;

extern RoundQueue *round_queue_create(TupleDesc desc, int column);
extern RowSink *round_queue_sink(RoundQueue *queue);
extern int64 round_queue_earliest(const RoundQueue *queue);
extern Delta *round_queue_take(RoundQueue *queue, int64 round);

#endif
