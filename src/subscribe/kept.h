/*
 * kept.h
 *	  Reads the numbered batches of a stream with "keep_changes", and waits for further ones.
 */
#ifndef STREAMEXT_SUBSCRIBE_KEPT_H
#define STREAMEXT_SUBSCRIBE_KEPT_H

#include "catalog/streams.h"
#include "subscribe/feed.h"

extern int64 kept_last_batch(const Stream *stream);
extern void kept_check_not_rewritten(const Stream *stream);
extern bool kept_send_batches(const Stream *stream, Feed *feed, RowSink *sink, int64 enough_bytes);
extern void kept_await_batch(int32 stream_id, uint64 seen, TimestampTz deadline);

#endif
