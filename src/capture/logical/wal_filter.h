/*
 * wal_filter.h
 *	  Keeps the WAL of tables that no log takes out of the reorder buffer.
 */
#ifndef STREAMEXT_CAPTURE_LOGICAL_WAL_FILTER_H
#define STREAMEXT_CAPTURE_LOGICAL_WAL_FILTER_H

#include "replication/logical.h"
#include "replication/reorderbuffer.h"

extern bool wal_filter_skips_record(LogicalDecodingContext *context);
extern void wal_filter_add_table(Relation rel, const ReorderBufferTXN *txn);
extern bool wal_filter_needs_catalog(void);
extern void wal_filter_look_up_files(void);

#endif
