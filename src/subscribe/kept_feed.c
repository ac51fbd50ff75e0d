/*
 * kept_feed.c
 *	  SUBSCRIBE to a stream that keeps its changes.
 *
 * The subscriber's position is only a batch number in its own memory.  It reads in short
 * transactions, and waits, for changes or for the client, in ones that hold no snapshot and
 * no lock.
 */
#include "postgres.h"

#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "build/build.h"
#include "subscribe/access.h"
#include "subscribe/kept.h"
#include "subscribe/kept_feed.h"
#include "util/revocations.h"
#include "worker/worker.h"

/* A long history is collected and sent in pieces of about this size. */
#define BYTES_PER_READ ((int64) 1024 * 1024)

static const Stream *begin_read(const Stream *named);

/* Sends a stream's rows unless the statement has SINCE, and then its batches until an error. */
void
kept_feed_run(const StreamStmt *stmt, const Stream *stream, Feed *feed, CopyOut *output)
{
	MemoryContext lasting = CurrentMemoryContext;
	uint64 seen = workers_change_count(stream->id);
	const Stream *current = begin_read(stream);
	Relation rel = table_open(stream->target, NoLock);
	bool has_more = false;

	MemoryContextSwitchTo(lasting);
	feed->table = stream->target;
	feed->desc = CreateTupleDescCopy(RelationGetDescr(rel));
	table_close(rel, NoLock);
	copy_out_init(output, feed);

	/* A number that is of no use is refused before the COPY begins. */
	feed->batch = stmt->has_since ? stmt->since : kept_last_batch(current);
	if (stmt->has_since)
		has_more = kept_send_batches(current, feed, &output->sink, BYTES_PER_READ);
	else
	{
		follower_check_unbroken(current);
		feed_send_rows(feed, &output->sink);
	}
	next_transaction();
	copy_out_begin(output);

	for (;;)
	{
		copy_out_send(output);
		if (!has_more)
			kept_await_batch(stream->id, seen, DT_NOEND);
		seen = workers_change_count(stream->id);
		has_more = kept_send_batches(begin_read(stream), feed, &output->sink, BYTES_PER_READ);
		MemoryContextSwitchTo(lasting);
		next_transaction();
	}
}

/*
 * Locks a stream's table, makes a new snapshot active, and returns the stream's present record if
 * the user may still follow it.  The current memory context becomes the transaction's.
 */
static const Stream *
begin_read(const Stream *named)
{
	const Stream *stream;

	MemoryContextSwitchTo(TopTransactionContext);
	LockRelationOid(named->target, AccessShareLock);
	PushActiveSnapshot(GetTransactionSnapshot());

	/* If the user may still read now, the snapshot sees nothing written after a REVOKE. */
	revocations_accept();
	stream = catalog_stream_by_id(named->id);
	if (stream == NULL || stream->name == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("stream \"%s\" was dropped", named->name));
	follower_check_privileges(stream);
	return stream;
}
