/*
 * history.h
 *	  Whether a stream's rows could be computed again from its sources.
 */
#ifndef STREAMEXT_CATALOG_HISTORY_H
#define STREAMEXT_CATALOG_HISTORY_H

#include "catalog/streams.h"

extern bool stream_is_recomputable(const Stream *stream);
extern bool stream_holds_history(const Stream *stream);
extern const char *stream_history_detail(const Stream *stream);
extern int errhint_broken_stream(const Stream *stream);

#endif
