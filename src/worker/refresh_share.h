/*
 * refresh_share.h
 *	  Keeps refreshes to a tenth of a worker's time.
 */
#ifndef STREAMEXT_WORKER_REFRESH_SHARE_H
#define STREAMEXT_WORKER_REFRESH_SHARE_H

#include "catalog/streams.h"

extern int64 refresh_share_record(const Stream *stream, int64 duration);

#endif
