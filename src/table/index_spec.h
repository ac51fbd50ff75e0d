/*
 * index_spec.h
 *	  Finds and creates the indexes that a plan asks for.
 */
#ifndef STREAMEXT_TABLE_INDEX_SPEC_H
#define STREAMEXT_TABLE_INDEX_SPEC_H

#include "utils/relcache.h"

#include "plan/state.h"

extern Oid index_spec_find(Relation rel, const IndexSpec *spec);
extern Oid index_spec_ensure(Oid relid, const IndexSpec *spec);

#endif
