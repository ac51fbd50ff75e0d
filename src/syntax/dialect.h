/*
 * dialect.h
 *	  From a stream's query to a raw parse tree of plain SQL.
 */
#ifndef STREAMEXT_DIALECT_H
#define STREAMEXT_DIALECT_H

#include "syntax/reader.h"

extern Node *dialect_mark_item(Node *item);
extern Node *dialect_parse_query(Reader *reader, Token first, const char *end);

#endif
