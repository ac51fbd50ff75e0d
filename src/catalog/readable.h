/*
 * readable.h
 *	  Whether the user may read what a stream reads, and so may be shown its rows and errors.
 */
#ifndef STREAMEXT_CATALOG_READABLE_H
#define STREAMEXT_CATALOG_READABLE_H

#include "catalog/streams.h"

extern bool may_read_source(const StreamSource *source);
extern bool may_read_sources(const Stream *stream);
extern bool may_read_inputs(const Stream *stream);

#endif
