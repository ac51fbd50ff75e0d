/*
 * published_partitions.h
 *	  Shows a subscriber the publisher's partitions of a stream as the stream itself.
 */
#ifndef STREAMEXT_DDL_PUBLISHED_PARTITIONS_H
#define STREAMEXT_DDL_PUBLISHED_PARTITIONS_H

#include "nodes/nodes.h"

extern void published_partitions_init(void);
extern void published_partitions_before_statement(const Node *statement);

#endif
