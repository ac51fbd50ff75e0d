/*
 * written_query.h
 *	  Analyzes a stream's query from the text that the user wrote.
 */
#ifndef STREAMEXT_DDL_RETYPE_WRITTEN_QUERY_H
#define STREAMEXT_DDL_RETYPE_WRITTEN_QUERY_H

#include "catalog/streams.h"
#include "nodes/parsenodes.h"

/* Call these as the stream's owner. */
extern bool written_query_is_current(const Stream *stream);
extern bool written_query_ignores_columns(const Stream *stream, List *names);
extern Query *written_query_analyze(const Stream *stream);

#endif
