/*
 * directory.h
 *	  The places of all rows of a table, by hash of their keys.
 */
#ifndef STREAMEXT_TABLE_DIRECTORY_H
#define STREAMEXT_TABLE_DIRECTORY_H

#include "storage/itemptr.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

#include "row/row_key.h"

typedef struct Directory Directory;

extern Size directory_size(double rows);
extern Directory *directory_build(Relation rel, Snapshot snapshot, const RowKey *key, Size *memory);
extern void directory_search(Directory *directory, Row row);
extern ItemPointer directory_next(Directory *directory);

#endif
