/*
 * subscriptions.h
 *	  Keeps logical replication from writing to a subscriber's streams.
 */
#ifndef STREAMEXT_DDL_SUBSCRIPTIONS_H
#define STREAMEXT_DDL_SUBSCRIPTIONS_H

#include "nodes/nodes.h"

extern void subscriptions_after_statement(const Node *statement);

#endif
