/*
 * kept_feed.h
 *	  SUBSCRIBE to a stream that keeps its changes.
 */
#ifndef STREAMEXT_SUBSCRIBE_KEPT_FEED_H
#define STREAMEXT_SUBSCRIBE_KEPT_FEED_H

#include "catalog/streams.h"
#include "compat/compat.h"
#include "subscribe/copy_out.h"
#include "subscribe/feed.h"
#include "syntax/syntax.h"

pg_noreturn extern void kept_feed_run(const StreamStmt *stmt, const Stream *stream, Feed *feed,
									  CopyOut *output);

#endif
