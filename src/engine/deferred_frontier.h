/*
 * deferred_frontier.h
 *	  A frontier that a process has reached without storing it.
 */
#ifndef STREAMEXT_ENGINE_DEFERRED_FRONTIER_H
#define STREAMEXT_ENGINE_DEFERRED_FRONTIER_H

#include "log/frontier.h"

typedef struct DeferredFrontier
{
	Frontier reached;
	int64 rows_in;	  /* read since the stored frontier */
	uint64 stored_by; /* the transaction that stored that one; 0 if nothing is deferred */
	uint64 aborts;	  /* this process's count of them when it was reached */
} DeferredFrontier;

extern bool deferred_frontier_is_valid(const DeferredFrontier *deferred, const Frontier *stored);
extern void deferred_frontier_set(DeferredFrontier *deferred, MemoryContext context,
								  const Frontier *stored, const Frontier *reached, int64 rows_in);
extern void deferred_frontier_clear(DeferredFrontier *deferred);

#endif
