/*
 * dump_snapshot.h
 *	  What a dump's snapshot sees of a table.
 */
#ifndef STREAMEXT_CATALOG_DUMP_SNAPSHOT_H
#define STREAMEXT_CATALOG_DUMP_SNAPSHOT_H

#include "nodes/pg_list.h"
#include "utils/snapshot.h"

extern List *dump_snapshot_leaves(Oid relid, Snapshot snapshot);
extern bool dump_snapshot_is_outdated(Oid relid, Snapshot snapshot);
extern bool dump_snapshot_may_have_rows(Oid relid, Snapshot snapshot);

#endif
