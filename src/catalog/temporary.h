/*
 * temporary.h
 *	  The streams that last only as long as a SUBSCRIBE statement.
 */
#ifndef STREAMEXT_CATALOG_TEMPORARY_H
#define STREAMEXT_CATALOG_TEMPORARY_H

#include "catalog/streams.h"

extern bool stream_is_temporary(const Stream *stream);
extern void stream_claim(const Stream *stream);
extern bool stream_is_abandoned(const Stream *stream);

#endif
