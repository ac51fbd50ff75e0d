/*
 * written.h
 *	  Tells whether a transaction has changed a stream's source.
 */
#ifndef STREAMEXT_CAPTURE_WRITTEN_H
#define STREAMEXT_CAPTURE_WRITTEN_H

#include "catalog/streams.h"

extern List *capture_write_witnesses(const Stream *stream, const StreamSource *source);
extern bool capture_has_written(const List *witnesses);

#endif
