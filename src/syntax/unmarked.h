/*
 * unmarked.h
 *	  The default of SUBSCRIBE for a query that marks no table STREAMING.
 */
#ifndef STREAMEXT_UNMARKED_H
#define STREAMEXT_UNMARKED_H

#include "syntax/reader.h"

extern Node *unmarked_stream_all(const Reader *reader, Node *query);

#endif
