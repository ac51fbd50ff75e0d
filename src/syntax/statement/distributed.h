/*
 * distributed.h
 *	  The DISTRIBUTED BY clause of CREATE TABLE.
 */
#ifndef STREAMEXT_SYNTAX_STATEMENT_DISTRIBUTED_H
#define STREAMEXT_SYNTAX_STATEMENT_DISTRIBUTED_H

#include "parser/parse_node.h"

#include "syntax/intercept/span.h"

typedef struct DistributedTable DistributedTable;

/* Distributes a new table by a column, or returns false on a server that is no coordinator. */
extern bool (*distribute_table_hook)(Oid relid, const char *column);

extern DistributedTable *distributed_before_create(ParseState *pstate, const Span *span,
												   const Node *stmt);
extern void distributed_after_create(const DistributedTable *table);

#endif
