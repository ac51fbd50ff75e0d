/*
 * term.c
 *	  Plans and runs one term of a block.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "optimizer/planmain.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "compat/compat.h"
#include "plan/plan.h"
#include "plan/term.h"
#include "row/delta.h"
#include "row/row_key.h"
#include "term/context.h"
#include "term/report.h"
#include "term/scans.h"
#include "term/term.h"
#include "util/assertions.h"
#include "util/snapshot.h"

#define CACHED_PAGE_COST 0.25 /* of seq_page_cost */
#define BATCH_TUPLE_COST 16	  /* times cpu_operator_cost */
#define LEAST_PLANNED_ROWS 4  /* or a join of many small deltas would keep meeting new sizes */

typedef struct SinkReceiver
{
	DestReceiver receiver;
	RowSink *sink;
	int sign; /* 0 if the rows have no weight column */
	MemoryContext scratch;
} SinkReceiver;

static void bind_withheld(const TermContext *context, QueryEnvironment *environment,
						  const Collection *collection, TermInput *input);
static PlannedStmt *get_plan(const TermContext *context, const SelectBlock *block,
							 const TermInput *inputs, const RowSink *sink);
static PlannedStmt *make_plan(Query *query, const char *text, bool is_fill, int ninputs);
static void set_planner_option(const char *name, double value);
static bool receive_row(TupleTableSlot *slot, DestReceiver *self);
static void receiver_start(DestReceiver *self, int operation, TupleDesc desc);
static void receiver_stop(DestReceiver *self);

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
	double most_old_keys = 0;
	PlannedStmt *statement;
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
		if (input->form != FORM_DELTA && context->withheld != NULL &&
			context->withheld[collection->id][WITHHELD_FROM_NEW] != NULL)
			bind_withheld(context, environment, collection, input);
		else if (input->form != FORM_NEW)
		{
			input->delta_rows =
				(double) Max(context->deltas[collection->id]->rows, LEAST_PLANNED_ROWS);
			term_bind_delta(environment, collection->id, context->deltas[collection->id]);
		}
		if (collection->is_probe && input->form == FORM_OLD)
			most_old_keys = Max(most_old_keys, input->delta_rows);
	}

	/* One size for the changes of many probes lets one plan serve whichever of them change. */
	foreach(cell, block->inputs)
	{
		TermInput *input = &inputs[foreach_current_index(cell)];

		if (((BlockInput *) lfirst(cell))->collection->is_probe && input->form == FORM_OLD)
			input->delta_rows = most_old_keys;
	}

	statement = get_plan(context, block, inputs, sink);
	if (context->explain != NULL)
		term_print_plan(context->explain, statement, environment);
	else
		cache->rows_returned += term_execute(statement, term_query_text(cache, block), environment,
											 block->is_unweighted ? 0 : sign, sink);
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

/*
 * Runs a plan into a sink, and returns the number of its rows.  Its last column is the weight,
 * unless the sign is 0.
 */
int64
term_execute(PlannedStmt *statement, const char *text, QueryEnvironment *environment, int sign,
			 RowSink *sink)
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
	int64 rows;

	push_batch_snapshot();
	query = CreateQueryDesc(statement, text, GetActiveSnapshot(), InvalidSnapshot,
							&receiver.receiver, NULL, environment, 0);
	ExecutorStart(query, 0);
	compat_run_executor(query);
	rows = (int64) query->estate->es_processed;
	ExecutorFinish(query);
	ExecutorEnd(query);
	FreeQueryDesc(query);
	PopActiveSnapshot();
	MemoryContextDelete(receiver.scratch);
	return rows;
}

/* The plan of a term, from the cache if it is there.  A block always feeds the same operator. */
static PlannedStmt *
get_plan(const TermContext *context, const SelectBlock *block, const TermInput *inputs,
		 const RowSink *sink)
{
	TermCache *cache = context->cache;
	PlannedStmt *statement = term_cache_find(cache, block, inputs);

	if (statement != NULL)
		return statement;
	statement = make_plan(plan_term(block, inputs), term_query_text(cache, block), context->filling,
						  list_length(block->inputs));
	if (sink->ignores_order && !block->is_unweighted)
		probe_order_sort_outer(statement->planTree);
	hinted_scan_replace_probes(cache, statement, statement->planTree);
	if (!statement->transientPlan)
		term_cache_add(cache, block, inputs, statement);
	return statement;
}

/*
 * Plans a term.  Batch after batch probes the same indexes, so their pages count as
 * cached; otherwise a few thousand changes would be worth a scan of a large table.
 *
 * Outside a fill, each row costs more too.  By default a probe is worth a dozen rows that are
 * scanned and hashed, but takes the time of about three, and a scan grows while its plan is kept.
 *
 * Nor is a long FROM list divided into parts outside a fill.  The planner would join the whole
 * tables of each part that lacks the delta.
 */
static PlannedStmt *
make_plan(Query *query, const char *text, bool is_fill, int ninputs)
{
	int guc_level = NewGUCNestLevel();
	PlannedStmt *statement;

	set_planner_option("random_page_cost", Min(random_page_cost, seq_page_cost * CACHED_PAGE_COST));
	if (!is_fill)
		set_planner_option("cpu_tuple_cost",
						   Max(cpu_tuple_cost, cpu_operator_cost * BATCH_TUPLE_COST));
	if (!is_fill && ninputs > 2)
	{
		set_planner_option("from_collapse_limit",
						   Max(from_collapse_limit, 2 * list_length(query->rtable)));
		set_planner_option("join_collapse_limit",
						   Max(join_collapse_limit, 2 * list_length(query->rtable)));
	}
	query->queryId = term_query_id(text);
	query->stmt_location = -1;
	statement = plan_for_snapshot(query, text);
	statement->jitFlags = 0;
	AtEOXact_GUC(true, guc_level);
	return statement;
}

/* Sets a numeric setting until the present nesting level ends. */
static void
set_planner_option(const char *name, double value)
{
	set_config_option(name, psprintf("%g", value), PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE,
					  true, 0, false);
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
bind_withheld(const TermContext *context, QueryEnvironment *environment,
			  const Collection *collection, TermInput *input)
{
	int kind = input->form == FORM_NEW ? WITHHELD_FROM_NEW : WITHHELD_FROM_OLD;
	Delta *withheld = context->withheld[collection->id][kind];

	input->form = FORM_OLD;
	input->withheld = collection->id * WITHHELD_KINDS + kind + 1;
	input->delta_rows = (double) withheld->rows;
	term_bind_delta(environment, -input->withheld, withheld);
}
