/*
 * partition.h
 *	  The partitions of a stream's table.
 */
#ifndef STREAMEXT_TABLE_PARTITION_H
#define STREAMEXT_TABLE_PARTITION_H

#include "utils/relcache.h"
#include "nodes/primnodes.h"

#include "catalog/streams.h"
#include "row/delta.h"
#include "row/row_key.h"

#define MAX_PARTITIONS 10000

typedef struct PartitionRange PartitionRange;

/* partition.c */
extern void partition_create_declared(const Stream *stream);
extern void partition_provide(const Stream *stream, Delta *delta);
extern Oid partition_for_row(Relation parent, Row row);

/* partition_bounds.c */
extern List *partition_describe_range(Oid type, int32 typmod, Const *start, Const *end,
									  Const *every);
extern PartitionRange *partition_range_read(List *description, Oid type, int32 typmod);
extern int partition_range_count(const PartitionRange *range);
extern bool partition_range_locate(const PartitionRange *range, Datum value, int *number);
extern Node *partition_range_bound(const PartitionRange *range, int number);

#endif
