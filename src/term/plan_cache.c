/*
 * plan_cache.c
 *	  Keeps the plans of a stream's terms from batch to batch.
 *
 * A plan serves the same forms of its inputs, with deltas from a quarter to four times the size
 * that it was made for, until a table's size changes by about as much.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"

#include "compat/compat.h"
#include "plan/plan.h"
#include "plan/term.h"
#include "term/context.h"
#include "term/term.h"

/* A stream keeps this many plans, and some more for each of its blocks. */
#define CACHED_TERMS 256
#define CACHED_TERMS_PER_BLOCK 2

#define SIZE_TOLERANCE 4

typedef struct CachedTerm
{
	dlist_node in_block;
	dlist_node by_use;
	MemoryContext context; /* holds this struct too */
	PlannedStmt *statement;
	TermInput inputs[FLEXIBLE_ARRAY_MEMBER];
} CachedTerm;

static bool plan_serves(const TermCache *cache, const SelectBlock *block, const CachedTerm *term,
						const TermInput *inputs);
static void evict_plan(TermCache *cache);
static int size_class(uint64 size);

/* Makes a cache empty, under the current memory context.  The engine has set its first fields. */
void
term_cache_init(TermCache *cache)
{
	cache->context = CurrentMemoryContext;
	cache->term_context =
		AllocSetContextCreate(cache->context, "streamext terms", ALLOCSET_SMALL_SIZES);
	cache->terms = palloc(cache->plan->nblocks * sizeof(dlist_head));
	for (int i = 0; i < cache->plan->nblocks; i++)
		dlist_init(&cache->terms[i]);
	dlist_init(&cache->by_use);
	cache->query_texts = palloc0(cache->plan->nblocks * sizeof(char *));
}

/* Forgets the cached plans if a table has grown or shrunk much since they were made. */
void
term_check_sizes(TermCache *cache)
{
	uint64 sizes = 0;
	ListCell *cell;

	foreach(cell, cache->tables_read)
	{
		Relation rel = try_table_open(lfirst_oid(cell), AccessShareLock);

		if (rel == NULL)
			continue;
		if (RELKIND_HAS_STORAGE(rel->rd_rel->relkind))
			sizes = sizes * 31 + size_class(RelationGetNumberOfBlocks(rel));
		table_close(rel, NoLock);
	}
	while (sizes != cache->table_sizes && cache->nterms > 0)
		evict_plan(cache);
	cache->table_sizes = sizes;
}

/* A cached plan for a term, with its relations locked, or NULL. */
PlannedStmt *
term_cache_find(TermCache *cache, const SelectBlock *block, const TermInput *inputs)
{
	dlist_iter iterator;
	ListCell *relation;

	if (cache->dependencies->stale)
		return NULL;
	dlist_foreach(iterator, &cache->terms[block->id])
	{
		CachedTerm *term = dlist_container(CachedTerm, in_block, iterator.cur);

		if (!plan_serves(cache, block, term, inputs))
			continue;
		dlist_move_head(&cache->by_use, &term->by_use);

		/* Planning may have added tables, by inlining functions. */
		foreach(relation, term->statement->relationOids)
			LockRelationOid(lfirst_oid(relation), AccessShareLock);
		return cache->dependencies->stale ? NULL : term->statement;
	}
	return NULL;
}

/* Keeps a copy of a term's plan, if need be in place of the one that has been unused longest. */
void
term_cache_add(TermCache *cache, const SelectBlock *block, const TermInput *inputs,
			   PlannedStmt *statement)
{
	Size size = list_length(block->inputs) * sizeof(TermInput);
	MemoryContext previous = MemoryContextSwitchTo(cache->context);
	CachedTerm *term;

	cache->dependencies->relations =
		list_concat_unique_oid(cache->dependencies->relations, statement->relationOids);
	if (cache->nterms >= CACHED_TERMS + CACHED_TERMS_PER_BLOCK * cache->plan->nblocks)
		evict_plan(cache);

	MemoryContextSwitchTo(
		AllocSetContextCreate(cache->term_context, "streamext term", ALLOCSET_SMALL_SIZES));
	term = palloc(offsetof(CachedTerm, inputs) + size);
	term->context = CurrentMemoryContext;
	term->statement = copyObject(statement);
	memcpy(term->inputs, inputs, size);
	dlist_push_head(&cache->terms[block->id], &term->in_block);
	dlist_push_head(&cache->by_use, &term->by_use);
	cache->nterms++;
	MemoryContextSwitchTo(previous);
}

/* Whether a cached plan of a block is good for a term with these inputs. */
static bool
plan_serves(const TermCache *cache, const SelectBlock *block, const CachedTerm *term,
			const TermInput *inputs)
{
	int ninputs = list_length(block->inputs);
	bool size_matters = ninputs > 1 || cache->tables_read != NIL || block->is_unweighted;

	for (int i = 0; i < ninputs; i++)
	{
		const TermInput *planned = &term->inputs[i];

		if (planned->form != inputs[i].form || planned->withheld != inputs[i].withheld)
			return false;
		if (size_matters && Max(planned->delta_rows, inputs[i].delta_rows) >
								Min(planned->delta_rows, inputs[i].delta_rows) * SIZE_TOLERANCE)
			return false;
	}
	return true;
}

/* Drops the plan that has been unused longest.  None is running, since sinks run no terms. */
static void
evict_plan(TermCache *cache)
{
	CachedTerm *term = dlist_tail_element(CachedTerm, by_use, &cache->by_use);

	dlist_delete(&term->in_block);
	dlist_delete(&term->by_use);
	cache->nterms--;
	MemoryContextDelete(term->context);
}

/* The class of a size.  Sizes in one class are within a factor of four. */
static int
size_class(uint64 size)
{
	return size == 0 ? 0 : 1 + pg_leftmost_one_pos64(size) / 2;
}
