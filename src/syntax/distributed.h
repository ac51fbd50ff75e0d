/*
 * distributed.h
 *	  The DISTRIBUTED BY clause of CREATE TABLE.
 */
#ifndef STREAMEXT_DISTRIBUTED_H
#define STREAMEXT_DISTRIBUTED_H

#include "parser/parse_node.h"

#include "syntax/span.h"

typedef struct DistributedTable DistributedTable;

extern DistributedTable *distributed_before_create(ParseState *pstate, const Span *span,
												   const Node *stmt);
extern void distributed_after_create(const DistributedTable *table);

#endif
