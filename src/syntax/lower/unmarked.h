/*
 * unmarked.h
 *	  The default of SUBSCRIBE for a query that marks no table STREAMING.
 */
#ifndef STREAMEXT_SYNTAX_LOWER_UNMARKED_H
#define STREAMEXT_SYNTAX_LOWER_UNMARKED_H

#include "syntax/statement/reader.h"

extern Node *unmarked_stream_all(const Reader *reader, Node *query);

#endif
