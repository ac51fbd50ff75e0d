/*
 * reliance_cache.c
 *	  Remembers what all streams rely on, so that DDL which concerns none of them stays cheap.
 *
 * A statement that changes what a stream relies on is reacted to, which stores the stream's
 * record and so changes the catalog's generation.  The exceptions are a table's policies and
 * a stream's owner, whose name may be a schema's.  Their own invalidations are heeded.
 */
#include "postgres.h"

#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "catalog/streams.h"
#include "engine/reliance/reliance.h"
#include "util/relcache_watch.h"

static MemoryContext cache_context = NULL;
static List *cached_sets = NIL;
static List *cached_tables = NIL; /* OIDs of the streams, and of the tables that they read */
static uint64 cached_generation = 0;
static bool is_valid = false;

/* While the cache is being filled, it is not known which tables concern it. */
static bool is_filled = false;

static void fill_cache(void);
static void on_relation_change(Datum arg, Oid relid);
static void on_role_change(Datum arg, int cache, uint32 hash);

/* The RelianceSets of all streams, valid until the next call. */
List *
reliances_of_all_streams(void)
{
	uint64 generation = catalog_generation();

	if (cache_context == NULL)
	{
		cache_context =
			AllocSetContextCreate(TopMemoryContext, "streamext reliances", ALLOCSET_SMALL_SIZES);
		relcache_watch(on_relation_change);
		CacheRegisterSyscacheCallback(AUTHOID, on_role_change, (Datum) 0);
	}
	if (!is_filled || !is_valid || cached_generation != generation)
	{
		fill_cache();
		cached_generation = generation;
	}
	return cached_sets;
}

/*
 * Invalidates the cache.  Call it before reacting to a change, since the reaction may raise an
 * error or store nothing.
 */
void
reliances_forget_all(void)
{
	is_valid = false;
}

/* Finds the reliances of all streams anew. */
static void
fill_cache(void)
{
	MemoryContext previous = MemoryContextSwitchTo(cache_context);
	ListCell *cell;

	is_filled = false;
	is_valid = true;
	cached_sets = cached_tables = NIL;
	MemoryContextReset(cache_context);

	foreach(cell, list_concat(catalog_all_streams(), catalog_distributed_streams()))
	{
		const Stream *stream = lfirst(cell);
		RelianceSet *set;

		if (stream->name == NULL)
			continue;
		set = reliances_of_stream(stream);
		cached_sets = lappend(cached_sets, set);
		cached_tables = list_concat(lappend_oid(cached_tables, stream->target), set->tables);
	}
	is_filled = true;
	MemoryContextSwitchTo(previous);
}

/* The relcache callback, which invalidates the cache if the relation concerns a stream. */
static void
on_relation_change(Datum arg, Oid relid)
{
	if (is_valid && (!is_filled || !OidIsValid(relid) || list_member_oid(cached_tables, relid)))
		is_valid = false;
}

/* The syscache callback for pg_authid, which invalidates the cache. */
static void
on_role_change(Datum arg, int cache, uint32 hash)
{
	is_valid = false;
}
