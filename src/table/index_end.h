/*
 * index_end.h
 *	  The last entry of a btree, beyond which no key has a row.
 */
#ifndef STREAMEXT_TABLE_INDEX_END_H
#define STREAMEXT_TABLE_INDEX_END_H

#include "utils/relcache.h"
#include "utils/snapshot.h"

#include "plan/state.h"
#include "row/row_key.h"

typedef struct IndexEnd IndexEnd;

extern IndexEnd *index_end_read(Relation rel, Relation index, Snapshot snapshot,
								const Locator *locator);
extern bool index_end_precedes(const IndexEnd *end, Row row);

#endif
