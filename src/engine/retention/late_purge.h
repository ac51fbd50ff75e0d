/*
 * late_purge.h
 *	  Purges a stream after those below it have run.
 */
#ifndef STREAMEXT_ENGINE_RETENTION_LATE_PURGE_H
#define STREAMEXT_ENGINE_RETENTION_LATE_PURGE_H

#include "engine/engine.h"
#include "engine/runtime.h"

extern bool late_purge_is_needed(List *group, const BatchResult *results, int position);
extern void late_purge_run(Runtime *runtime);

#endif
