/*
 * relcache_watch.c
 *	  Tells modules when a relation's cache entry is invalidated.
 *
 * A process has room for ten relcache callbacks, and ends if one more is registered.  PostgreSQL
 * takes three or more, and Citus five.  So all our modules share one.
 */
#include "postgres.h"

#include "nodes/pg_list.h"
#include "utils/memutils.h"

#include "util/relcache_watch.h"

/* RelcacheCallbackFunctions, in TopMemoryContext. */
static List *callbacks = NIL;

static void call_all(Datum arg, Oid relid);

/* Use this in place of CacheRegisterRelcacheCallback(), once for each callback. */
void
relcache_watch(RelcacheCallbackFunction callback)
{
	MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);

	callbacks = lappend(callbacks, (void *) callback);
	MemoryContextSwitchTo(previous);
	if (list_length(callbacks) == 1)
		CacheRegisterRelcacheCallback(call_all, (Datum) 0);
}

/* The one relcache callback that PostgreSQL knows of: calls all of ours. */
static void
call_all(Datum arg, Oid relid)
{
	ListCell *cell;

	foreach(cell, callbacks)
	{
		RelcacheCallbackFunction callback = (RelcacheCallbackFunction) lfirst(cell);

		callback(arg, relid);
	}
}
