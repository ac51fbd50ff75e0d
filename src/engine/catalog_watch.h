/*
 * catalog_watch.h
 *	  Tells whether a change to PostgreSQL's catalogs concerns a compiled stream.
 */
#ifndef STREAMEXT_ENGINE_CATALOG_WATCH_H
#define STREAMEXT_ENGINE_CATALOG_WATCH_H

#include "nodes/parsenodes.h"

#include "catalog/streams.h"

/* In place of the number of a system cache: the relation cache, whose "hash" is an OID. */
#define RELATION_CACHE (-1)

/*
 * What PostgreSQL's invalidation messages name.  A hash of 0 stands for all entries of the cache.
 */
typedef struct CacheEntry
{
	int cache;
	uint32 hash;
} CacheEntry;

typedef struct CatalogWatch CatalogWatch;

extern void catalog_watch_register(void (*callback)(CacheEntry entry));
extern CatalogWatch *catalog_watch_create(const Stream *stream, Query *prepared, List *relations);
extern bool catalog_watch_includes(const CatalogWatch *watch, CacheEntry entry);
extern bool catalog_watch_is_role_entry(CacheEntry entry);
extern bool catalog_watch_roles_have_changed(const CatalogWatch *watch);

#endif
