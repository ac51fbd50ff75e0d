/*
 * reanalyze.h
 *	  Takes a stream's query out of its view, and analyzes it again for other column types.
 */
#ifndef STREAMEXT_DDL_RETYPE_REANALYZE_H
#define STREAMEXT_DDL_RETYPE_REANALYZE_H

#include "catalog/streams.h"
#include "nodes/parsenodes.h"

/* Call these as the stream's owner. */
extern char *definition_take_out(const Stream *stream);
extern Query *definition_reanalyze(const char *text);
extern void definition_put_back(const Stream *stream, Query *query);
extern char *deparse_exactly(Query *query);

#endif
