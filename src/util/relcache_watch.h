/*
 * relcache_watch.h
 *	  Tells modules when a relation's cache entry is invalidated.
 */
#ifndef STREAMEXT_UTIL_RELCACHE_WATCH_H
#define STREAMEXT_UTIL_RELCACHE_WATCH_H

#include "utils/inval.h"

extern void relcache_watch(RelcacheCallbackFunction callback);

#endif
