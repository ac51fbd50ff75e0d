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
	int32 reader_id; /* the record under which its first frontier is stored */
	Oid table;
	int32 log_id;
	TupleDesc desc; /* the table's first columns */
	int64 batch;	/* the number of the rows now going to the sink; 0 for the present ones */
	MemoryContext context; /* lasts as long as the feed */
	Frontier frontier;
} Feed;

/* The caller has locked the table, and made a snapshot active. */
extern void feed_start(Feed *feed, RowSink *sink);
extern void feed_advance(Feed *feed, RowSink *sink);

#endif
