/*
 * versions.h
 *	  An object's rows in a system catalog, before a statement and now.
 */
#ifndef STREAMEXT_DDL_MEANING_VERSIONS_H
#define STREAMEXT_DDL_MEANING_VERSIONS_H

#include "access/htup.h"
#include "access/tupdesc.h"
#include "nodes/pg_list.h"
#include "utils/snapshot.h"

/* A catalog, one of its OID columns, and the index that leads with that column, if any. */
typedef struct CatalogIndex
{
	Oid catalog;
	Oid index;
	AttrNumber column;
} CatalogIndex;

/* An object's rows in one catalog, before a statement and now. */
typedef struct Versions
{
	TupleDesc desc;
	List *before; /* HeapTuples, in the order of the index */
	List *now;
} Versions;

extern Versions versions_read(const CatalogIndex *index, Oid object, Snapshot before);
extern bool versions_differ(const Versions *versions, List *columns);
extern HeapTuple versions_any_row(const Versions *versions);
extern bool versions_trees_equal(Node *a, Node *b);

#endif
