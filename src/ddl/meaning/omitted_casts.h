/*
 * omitted_casts.h
 *	  Finds the casts that a stream's text has and its stored query lacks.
 */
#ifndef STREAMEXT_DDL_MEANING_OMITTED_CASTS_H
#define STREAMEXT_DDL_MEANING_OMITTED_CASTS_H

#include "catalog/streams.h"
#include "nodes/parsenodes.h"

/* Call these as the stream's owner.  A cast is given as a null Const of its type. */
extern List *omitted_casts_find(const Stream *stream);
extern char *omitted_casts_append(const char *text, List *casts);
extern void omitted_casts_check(List *casts, Query *former, Query *query);

#endif
