/*
 * version.h
 *	  Tells whether what a database has stored is of this library's version.
 */
#ifndef STREAMEXT_CATALOG_VERSION_H
#define STREAMEXT_CATALOG_VERSION_H

#include "catalog/streams.h"

/* A stream's stored data does not suit this library.  It waits, and keeps its whole backlog. */
#define ERRCODE_STREAM_FORMAT_MISMATCH MAKE_SQLSTATE('5', '5', 'S', '0', '1')

extern void catalog_require_current(void);
extern const char *stream_format_problem(const Stream *stream);
extern void stream_check_format(const Stream *stream);

#endif
