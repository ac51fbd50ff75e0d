/*
 * runtime.h
 *	  Compiled streams.
 */
#ifndef STREAMEXT_ENGINE_RUNTIME_H
#define STREAMEXT_ENGINE_RUNTIME_H

#include "storage/itemptr.h"

#include "catalog/streams.h"
#include "engine/catalog_watch.h"
#include "engine/deferred_frontier.h"
#include "plan/expiry.h"
#include "plan/plan.h"
#include "table/table.h"
#include "term/context.h"

/* A stream, compiled.  It is cached from batch to batch until something that it uses changes. */
typedef struct Runtime
{
	MemoryContext context;
	PlanDependencies dependencies;
	CatalogWatch *watch;	  /* what it depends on besides relations; NULL if it is not cached */
	bool has_unchecked_roles; /* some role has changed, perhaps one that concerns it */
	uint64 locked_at;		  /* the count of invalidations when runtime_lock() last began */
	Stream *stream;
	StreamPlan *plan;
	uint64 plan_id;		/* see profile_plan_id() */
	ExpiryPlan *expiry; /* NULL if it has no time column */
	Oid *logs;			/* parallel to plan->sources */
	Oid *tables;		/* the target, then the state tables by number */
	RowHints **hints;	/* parallel to tables */
	List *polled_only;	/* OIDs of the tables that only a refresh or a fill reads */
	bool lacks_polled;	/* runtime_lock() has found one of those locked, and gone on without it */
	TermCache terms;
	ItemPointerData progress_tid;
	DeferredFrontier deferred;
} Runtime;

extern Runtime *runtime_find(const Stream *stream);
extern Runtime *runtime_get(const Stream *stream);
extern Runtime *runtime_create(const Stream *stream);
extern bool runtime_is_plan_mismatch(const ErrorData *error);
extern bool runtime_lock(Runtime *runtime, bool wait);
extern bool runtime_lock_source_partitions(const Runtime *runtime);

#endif
