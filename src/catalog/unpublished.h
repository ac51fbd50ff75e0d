/*
 * unpublished.h
 *	  Keeps the changes to internal tables out of logical replication.
 */
#ifndef STREAMEXT_CATALOG_UNPUBLISHED_H
#define STREAMEXT_CATALOG_UNPUBLISHED_H

#include "utils/rel.h"

extern void unpublish_table(Oid relid);
extern void unpublish_internal_tables(void);

/* Whether a relation is the transient heap of a rewrite, and not one that is unpublished. */
static inline bool
is_rewrite_heap(Relation rel)
{
	return OidIsValid(rel->rd_rel->relrewrite) && rel->rd_rel->relrewrite != RelationGetRelid(rel);
}

#endif
