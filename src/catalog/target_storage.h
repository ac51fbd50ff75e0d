/*
 * target_storage.h
 *	  How the tables that hold a stream's rows are stored.
 */
#ifndef STREAMEXT_CATALOG_TARGET_STORAGE_H
#define STREAMEXT_CATALOG_TARGET_STORAGE_H

#include "nodes/parsenodes.h"

#include "catalog/streams.h"

/* Where a stream's options record USING.  A partitioned table has no place for it before 17. */
#define ACCESS_METHOD_OPTION "access_method"

extern bool stream_uses_mars3(const Stream *stream);
extern void stream_describe_storage(const Stream *stream, List *columns, CreateStmt *create);

#endif
