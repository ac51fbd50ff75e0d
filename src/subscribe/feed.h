/*
 * feed.h
 *	  A stream's rows and then its changes, batch by batch, for a subscriber.
 */
#ifndef STREAMEXT_SUBSCRIBE_FEED_H
#define STREAMEXT_SUBSCRIBE_FEED_H

#include "log/frontier.h"
#include "row/delta.h"

typedef struct Feed
{
	Oid table;
	TupleDesc desc;						 /* the table's first columns */
	int64 batch;						 /* the number of the rows now going to the sink */
	void (*on_batch_end)(RowSink *sink); /* also after the present rows; may be NULL */

	/* if it follows the table's change log */
	int32 reader_id; /* the record under which its first frontier is stored */
	int32 log_id;
	MemoryContext context; /* lasts as long as the feed */
	Frontier frontier;
} Feed;

/* The caller has locked the table, and made a snapshot active. */
extern void feed_send_rows(const Feed *feed, RowSink *sink);
extern void feed_end_batch(const Feed *feed, RowSink *sink);
extern void feed_start(Feed *feed, RowSink *sink);
extern void feed_advance(Feed *feed, RowSink *sink);

#endif
