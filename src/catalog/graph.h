/*
 * graph.h
 *	  Which streams feed which.
 */
#ifndef STREAMEXT_CATALOG_GRAPH_H
#define STREAMEXT_CATALOG_GRAPH_H

#include "nodes/pg_list.h"

#include "catalog/streams.h"

extern List *catalog_stream_groups(List *streams);
extern List *catalog_group_of(int32 id);
extern List *catalog_with_streams_above(const Stream *stream);

#endif
