/*
 * term.c
 *	  Plans and runs one term of a block.
 *
 * A plan is kept for each combination of the inputs' forms and the sizes of
 * their deltas, to a factor of four, until a table's size changes as much.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "port/pg_bitutils.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "compat/compat.h"
#include "plan/plan.h"
#include "plan/term.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "term/context.h"
#include "term/scans.h"
#include "term/term.h"
#include "util/assertions.h"
#include "util/snapshot.h"

#define MAX_CACHED_TERMS 256
#define CACHED_PAGE_COST 0.25 /* of seq_page_cost */
#define LEAST_PLANNED_ROWS 4  /* or a join of many small deltas would keep meeting new sizes */
#define TERM_TEXT "stream maintenance"

typedef struct CachedTerm
{
	PlannedStmt *statement;
	uint16 shape[FLEXIBLE_ARRAY_MEMBER]; /* for each input, its form and size class */
} CachedTerm;

typedef struct SinkReceiver
{
	DestReceiver receiver;
	RowSink *sink;
	int sign; /* 0 if the rows have no weight column */
	MemoryContext scratch;
} SinkReceiver;

static void bind_withheld(const TermContext *context, QueryEnvironment *environment,
						  TermInput *input);
static PlannedStmt *get_plan(TermCache *cache, const SelectBlock *block, const TermInput *inputs,
							 const RowSink *sink);
static PlannedStmt *make_plan(Query *query);
static PlannedStmt *find_cached(TermCache *cache, const SelectBlock *block, const uint16 *shape);
static void cache_plan(TermCache *cache, const SelectBlock *block, const uint16 *shape,
					   PlannedStmt *statement);
static void forget_plans(TermCache *cache);
static int size_class(uint64 size);
static bool receive_row(TupleTableSlot *slot, DestReceiver *self);
static void receiver_start(DestReceiver *self, int operation, TupleDesc desc);
static void receiver_stop(DestReceiver *self);

/* Makes a cache empty, under the current memory context.  The engine has set its first fields. */
void
term_cache_init(TermCache *cache)
{
	cache->context = CurrentMemoryContext;
	cache->term_context =
		AllocSetContextCreate(cache->context, "streamext terms", ALLOCSET_START_SMALL_SIZES);
	cache->terms = palloc0(cache->plan->nblocks * sizeof(List *));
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
	if (sizes != cache->table_sizes)
		forget_plans(cache);
	cache->table_sizes = sizes;
}

/* Sends the rows of a term to a sink, with their weights multiplied by the sign. */
void
term_run(TermContext *context, const SelectBlock *block, const InputForm *forms, int sign,
		 RowSink *sink)
{
	TermCache *cache = context->cache;
	MemoryContext scratch = scratch_create();
	MemoryContext previous = MemoryContextSwitchTo(scratch);
	TermInput *inputs = palloc0(list_length(block->inputs) * sizeof(TermInput));
	QueryEnvironment *environment = create_queryEnv();
	ListCell *cell;

	foreach(cell, block->inputs)
	{
		const Collection *collection = ((BlockInput *) lfirst(cell))->collection;
		TermInput *input = &inputs[foreach_current_index(cell)];

		input->form = forms[foreach_current_index(cell)];
		if (collection->source != NULL)
			input->table = collection->source->facts.relid;
		else if (collection->table != NULL)
			input->table = cache->tables[collection->table->number];
		if (collection->source != NULL && input->form != FORM_DELTA && context->withheld[0] != NULL)
			bind_withheld(context, environment, input);
		else if (input->form != FORM_NEW)
		{
			input->delta_rows =
				(double) Max(context->deltas[collection->id]->rows, LEAST_PLANNED_ROWS);
			term_bind_delta(environment, collection->id, context->deltas[collection->id]);
		}
	}

	term_execute(get_plan(cache, block, inputs, sink), environment, block->is_unweighted ? 0 : sign,
				 sink);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
}

/* Runs an unweighted block over these rows, whose weights are all 1. */
void
term_run_over(TermContext *context, const SelectBlock *block, Delta *rows, RowSink *sink)
{
	Delta **input = &context->deltas[((BlockInput *) linitial(block->inputs))->collection->id];
	InputForm form = FORM_DELTA;

	StreamAssert(block->is_unweighted && list_length(block->inputs) == 1);
	StreamAssert(rows->retractions == 0 && rows->magnitude == rows->rows);
	*input = rows;
	term_run(context, block, &form, 1, sink);
	*input = NULL;
}

/* Makes a delta what scans of a collection's changes read. */
void
term_bind_delta(QueryEnvironment *environment, int collection_id, Delta *delta)
{
	EphemeralNamedRelation relation = palloc0(sizeof(EphemeralNamedRelationData));

	relation->md.name = delta_scan_name(collection_id);
	relation->reldata = delta;
	if (get_ENR(environment, relation->md.name) == NULL)
		register_ENR(environment, relation);
}

/* Runs a plan into a sink.  Its last column is the weight, unless the sign is 0. */
void
term_execute(PlannedStmt *statement, QueryEnvironment *environment, int sign, RowSink *sink)
{
	SinkReceiver receiver = {.receiver = {.receiveSlot = receive_row,
										  .rStartup = receiver_start,
										  .rShutdown = receiver_stop,
										  .rDestroy = receiver_stop,
										  .mydest = DestNone},
							 .sink = sink,
							 .sign = sign,
							 .scratch = scratch_create()};
	QueryDesc *query;

	push_batch_snapshot();
	query = CreateQueryDesc(statement, TERM_TEXT, GetActiveSnapshot(), InvalidSnapshot,
							&receiver.receiver, NULL, environment, 0);
	ExecutorStart(query, 0);
	compat_run_executor(query);
	ExecutorFinish(query);
	ExecutorEnd(query);
	FreeQueryDesc(query);
	PopActiveSnapshot();
	MemoryContextDelete(receiver.scratch);
}

/* The plan of a term, from the cache if it is there.  A block always feeds the same operator. */
static PlannedStmt *
get_plan(TermCache *cache, const SelectBlock *block, const TermInput *inputs, const RowSink *sink)
{
	int ninputs = list_length(block->inputs);
	bool size_matters = ninputs > 1 || cache->tables_read != NIL || block->is_unweighted;
	uint16 *shape = palloc(ninputs * sizeof(uint16));
	PlannedStmt *statement;

	for (int i = 0; i < ninputs; i++)
		shape[i] = (uint16) (inputs[i].withheld << 8 | inputs[i].form << 6 |
							 (size_matters ? size_class((uint64) inputs[i].delta_rows) : 0));

	statement = find_cached(cache, block, shape);
	if (statement == NULL)
	{
		statement = make_plan(plan_term(block, inputs));
		if (sink->ignores_order && !block->is_unweighted)
			probe_order_sort_outer(statement->planTree);
		hinted_scan_replace_probes(cache, statement, statement->planTree);
		if (!statement->transientPlan)
			cache_plan(cache, block, shape, statement);
	}
	return statement;
}

/*
 * Plans a term.  Batch after batch probes the same indexes, so their pages count as
 * cached; otherwise a few thousand changes would be worth a scan of a large table.
 */
static PlannedStmt *
make_plan(Query *query)
{
	int guc_level = NewGUCNestLevel();
	PlannedStmt *statement;

	set_config_option("random_page_cost",
					  psprintf("%g", Min(random_page_cost, seq_page_cost * CACHED_PAGE_COST)),
					  PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	statement = plan_for_snapshot(query, TERM_TEXT);
	statement->jitFlags = 0;
	AtEOXact_GUC(true, guc_level);
	return statement;
}

/* A cached plan, with its relations locked, or NULL. */
static PlannedStmt *
find_cached(TermCache *cache, const SelectBlock *block, const uint16 *shape)
{
	ListCell *cell;
	ListCell *relation;

	if (cache->dependencies->stale)
		return NULL;
	foreach(cell, cache->terms[block->id])
	{
		CachedTerm *term = lfirst(cell);

		if (memcmp(term->shape, shape, list_length(block->inputs) * sizeof(uint16)) != 0)
			continue;

		/* Planning may have added tables, by inlining functions. */
		foreach(relation, term->statement->relationOids)
			LockRelationOid(lfirst_oid(relation), AccessShareLock);
		return cache->dependencies->stale ? NULL : term->statement;
	}
	return NULL;
}

/* Keeps a copy of a plan. */
static void
cache_plan(TermCache *cache, const SelectBlock *block, const uint16 *shape, PlannedStmt *statement)
{
	MemoryContext previous = MemoryContextSwitchTo(cache->context);
	CachedTerm *term;

	cache->dependencies->relations =
		list_concat_unique_oid(cache->dependencies->relations, statement->relationOids);
	if (cache->nterms >= MAX_CACHED_TERMS)
		forget_plans(cache);

	MemoryContextSwitchTo(cache->term_context);
	term = palloc(offsetof(CachedTerm, shape) + list_length(block->inputs) * sizeof(uint16));
	term->statement = copyObject(statement);
	memcpy(term->shape, shape, list_length(block->inputs) * sizeof(uint16));
	cache->terms[block->id] = lappend(cache->terms[block->id], term);
	cache->nterms++;
	MemoryContextSwitchTo(previous);
}

/* Drops all cached plans.  None is running, since sinks run no terms. */
static void
forget_plans(TermCache *cache)
{
	memset(cache->terms, 0, cache->plan->nblocks * sizeof(List *));
	cache->nterms = 0;
	MemoryContextReset(cache->term_context);
}

/* The class of a size.  Sizes in one class are within a factor of four. */
static int
size_class(uint64 size)
{
	return size == 0 ? 0 : 1 + pg_leftmost_one_pos64(size) / 2;
}

/* Passes a row of the executor's to the sink. */
static bool
receive_row(TupleTableSlot *slot, DestReceiver *self)
{
	SinkReceiver *receiver = (SinkReceiver *) self;
	MemoryContext previous = MemoryContextSwitchTo(receiver->scratch);
	int64 weight = 1;

	slot_getallattrs(slot);
	if (receiver->sign != 0)
		weight = receiver->sign * DatumGetInt64(slot->tts_values[slot->tts_nvalid - 1]);
	receiver->sink->put(receiver->sink,
						(Row){.values = slot->tts_values, .nulls = slot->tts_isnull}, weight);
	MemoryContextSwitchTo(previous);
	MemoryContextReset(receiver->scratch);
	return true;
}

/* The rStartup method of a SinkReceiver, which has nothing to do. */
static void
receiver_start(DestReceiver *self, int operation, TupleDesc desc)
{
}

/* The rShutdown and rDestroy methods of a SinkReceiver, which have nothing to do. */
static void
receiver_stop(DestReceiver *self)
{
}

/* Has a term read the source's table, as it is or was, less the rows that are withheld. */
static void
bind_withheld(const TermContext *context, QueryEnvironment *environment, TermInput *input)
{
	int kind = input->form == FORM_NEW ? WITHHELD_FROM_NEW : WITHHELD_FROM_OLD;

	input->form = FORM_OLD;
	input->withheld = kind + 1;
	input->delta_rows = (double) context->withheld[kind]->rows;
	term_bind_delta(environment, -input->withheld, context->withheld[kind]);
}
