/*
 * context.h
 *	  What evaluating a block needs to know of its stream and its batch.
 */
#ifndef STREAMEXT_TERM_CONTEXT_H
#define STREAMEXT_TERM_CONTEXT_H

#include "lib/ilist.h"

#include "plan/plan.h"
#include "row/delta.h"

/* The relations that a compiled stream uses.  The engine watches them for invalidations. */
typedef struct PlanDependencies
{
	List *relations; /* OIDs */
	bool stale;		 /* something that it uses has changed */
} PlanDependencies;

/* The plans of a stream's terms, which are kept from batch to batch. */
typedef struct TermCache
{
	/* set by the engine, which then calls term_cache_init() */
	const StreamPlan *plan;
	const Oid *tables;		  /* the target, then the state tables by number */
	List *tables_read;		  /* OIDs of the tables that terms scan, with their partitions */
	Bitmapset *keyed_sources; /* collections that have all columns of their table's primary key */
	PlanDependencies *dependencies; /* gains the relations that planning adds */

	int64 rows_returned; /* by all terms so far */

	/* private to term/ */
	MemoryContext context;		/* lasts as long as the cache */
	MemoryContext term_context; /* has a child for each plan */
	dlist_head *terms;			/* by block */
	dlist_head by_use;			/* all plans, the last used first */
	int nterms;
	uint64 table_sizes;
	List *hinted_indexes;
	const char **query_texts; /* by block; NULL until term_query_text() is asked */
} TermCache;

/* What is taken from a source's table to give the rows that count; see batch_withhold(). */
enum Withheld
{
	WITHHELD_FROM_NEW,
	WITHHELD_FROM_OLD,
	WITHHELD_KINDS
};

/* The changes of one batch, and how terms are to read them. */
typedef struct TermContext
{
	TermCache *cache;
	bool filling;			/* the state is empty, and sources count with all their rows */
	bool consolidate_first; /* evaluate nothing on rows that never existed */
	Delta **deltas;			/* by collection */

	/* By collection; NULL where a table has just the rows that count, and if all do */
	Delta *(*withheld)[WITHHELD_KINDS];

	struct ExplainState *explain; /* if not NULL, terms print their plans here and do not run */
} TermContext;

#endif
