/*
 * rebuild.h
 *	  Recomputes a stream in place of its next batch.  Call these as the stream's owner.
 */
#ifndef STREAMEXT_ENGINE_REBUILD_H
#define STREAMEXT_ENGINE_REBUILD_H

#include "catalog/streams.h"

extern bool rebuild_prepare(const Stream *stream, bool wait);
extern void rebuild_run(const Stream *stream);

#endif
