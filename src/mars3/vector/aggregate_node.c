/*
 * aggregate_node.c
 *	  Mars3Aggregate: a partial aggregate that takes whole batches from the scans below it.
 *
 * The executor passes only rows from node to node.  So a Mars3Scan leaves each batch in this node's
 * mailbox, and returns one row that stands for it, which an Append hands on like any other.  Real
 * rows, from a row tier or a heap, are collected into batches here.
 *
 * When the states outgrow hash_mem they are all sent on, and the node starts afresh.  The final
 * aggregate combines the states of a key, and spills to disk if it must.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "utils/memutils.h"

#include "mars3/vector/accumulator.h"
#include "mars3/vector/batch_scan.h"
#include "mars3/vector/row_batch.h"
#include "mars3/vector/vector.h"

/* Whatever the memory, key numbers stay far from the end of a uint32. */
#define MAX_KEYS ((uint32) 1 << 28)

typedef struct AggregateNode
{
	CustomScanState custom;
	PlanState *child;
	int ninputs; /* the child's columns, with which the scan tuple begins */
	BatchMailbox mailbox;
	RowBatch *rows;
	MemoryContext batch_context;	/* of a batch's keys */
	MemoryContext argument_context; /* of what one aggregate computes for it */

	List *key_exprs; /* VectorExprs */
	List *key_types;
	int naccumulators;
	VectorAccumulator *accumulators;

	MemoryContext state_context;
	KeyTable *keys;	   /* NULL until input is read */
	uint32 next_key;   /* to be returned */
	bool has_read_all; /* of the input */
} AggregateNode;

static Node *create_node(CustomScan *plan);
static void begin_node(CustomScanState *custom, EState *estate, int flags);
static void ask_for_batches(PlanState *state, BatchMailbox *mailbox);
static void prepare_accumulators(AggregateNode *node, List *aggregates, List *inputs);
static bool shares_state(const Aggref *aggregate, List *aggregates);
static TupleTableSlot *next_result(CustomScanState *custom);
static void read_input(AggregateNode *node);
static void add_collected_rows(AggregateNode *node);
static void add_batch(AggregateNode *node, Batch *batch);
static bool count_batch(PlanState *state, const BatchMailbox *mailbox);
static TupleTableSlot *project_key(AggregateNode *node, uint32 number);
static void rescan_node(CustomScanState *custom);
static void end_node(CustomScanState *custom);

const CustomScanMethods mars3_aggregate_methods = {.CustomName = "Mars3Aggregate",
												   .CreateCustomScanState = create_node};

static const CustomExecMethods exec_methods = {
	.CustomName = "Mars3Aggregate",
	.BeginCustomScan = begin_node,
	.ExecCustomScan = next_result,
	.EndCustomScan = end_node,
	.ReScanCustomScan = rescan_node,
};

/* CreateCustomScanState */
static Node *
create_node(CustomScan *plan)
{
	AggregateNode *node = (AggregateNode *) newNode(sizeof(AggregateNode), T_CustomScanState);

	node->custom.methods = &exec_methods;
	return (Node *) node;
}

/* BeginCustomScan */
static void
begin_node(CustomScanState *custom, EState *estate, int flags)
{
	AggregateNode *node = (AggregateNode *) custom;
	CustomScan *plan = (CustomScan *) custom->ss.ps.plan;
	int nkeys = linitial_int(plan->custom_private);
	List *aggregates = NIL;
	ListCell *cell;

	node->child = ExecInitNode(linitial(plan->custom_plans), estate, flags);
	custom->custom_ps = list_make1(node->child);
	ask_for_batches(node->child, &node->mailbox);
	node->ninputs = ExecGetResultType(node->child)->natts;
	node->rows = row_batch_create(ExecGetResultType(node->child));
	node->batch_context = vector_context_create(CurrentMemoryContext);
	node->argument_context = vector_context_create(CurrentMemoryContext);
	node->state_context =
		AllocSetContextCreate(CurrentMemoryContext, "mars3 states", ALLOCSET_DEFAULT_SIZES);

	for (int i = 0; i < nkeys; i++)
	{
		Expr *key = list_nth(plan->custom_exprs, i);

		node->key_exprs = lappend(node->key_exprs, vector_expr_create(key, &custom->ss));
		node->key_types = lappend_oid(node->key_types, exprType((Node *) key));
	}
	for_each_from(cell, plan->custom_scan_tlist, node->ninputs)
		aggregates = lappend(aggregates, lfirst_node(TargetEntry, cell)->expr);
	prepare_accumulators(node, aggregates, list_copy_tail(plan->custom_exprs, nkeys));
}

/* Has each Mars3Scan at or below a node send batches, if it can and only Appends are between. */
static void
ask_for_batches(PlanState *state, BatchMailbox *mailbox)
{
	if (!IsA(state, AppendState))
	{
		mars3_scan_send_batches(state, mailbox);
		return;
	}
	for (int i = 0; i < ((AppendState *) state)->as_nplans; i++)
		ask_for_batches(((AppendState *) state)->appendplans[i], mailbox);
}

/* Sets up an accumulator for each Aggref, given the argument and the FILTER of each in turn. */
static void
prepare_accumulators(AggregateNode *node, List *aggregates, List *inputs)
{
	node->naccumulators = list_length(aggregates);
	node->accumulators = palloc0(node->naccumulators * sizeof(VectorAccumulator));
	for (int i = 0; i < node->naccumulators; i++)
	{
		VectorAccumulator *accumulator = &node->accumulators[i];
		Aggref *aggregate = list_nth_node(Aggref, aggregates, i);
		Expr *argument = list_nth(inputs, 2 * i);
		Expr *filter = list_nth(inputs, 2 * i + 1);

		accumulator->kernel = kernel_for(aggregate, shares_state(aggregate, aggregates));
		accumulator->context = node->state_context;
		if (filter != NULL)
			accumulator->filter = vector_expr_create(filter, &node->custom.ss);
		if (argument != NULL)
		{
			accumulator->argument = vector_expr_create(argument, &node->custom.ss);
			accumulator->transition = transition_create(aggregate, node->state_context);
		}
	}
}

/* Whether the final node keeps one state for an aggregate and for another of a list. */
static bool
shares_state(const Aggref *aggregate, List *aggregates)
{
	ListCell *cell;

	foreach(cell, aggregates)
	{
		if (lfirst(cell) != aggregate &&
			lfirst_node(Aggref, cell)->aggtransno == aggregate->aggtransno)
			return true;
	}
	return false;
}

/* ExecCustomScan.  No input gives no row, even without GROUP BY; the final node makes that one. */
static TupleTableSlot *
next_result(CustomScanState *custom)
{
	AggregateNode *node = (AggregateNode *) custom;

	while (node->keys == NULL || node->next_key == key_table_count(node->keys))
	{
		if (node->has_read_all)
			return NULL;
		read_input(node);
	}
	return project_key(node, node->next_key++);
}

/* Drops all states, and aggregates the input until it ends or the new states fill the memory. */
static void
read_input(AggregateNode *node)
{
	MemoryContext previous = MemoryContextSwitchTo(node->state_context);

	MemoryContextReset(node->state_context);
	node->keys = key_table_create(node->key_types);
	node->next_key = 0;
	for (int i = 0; i < node->naccumulators; i++)
		vector_accumulator_forget(&node->accumulators[i]);
	MemoryContextSwitchTo(previous);

	for (;;)
	{
		TupleTableSlot *slot;

		node->mailbox.batch = NULL;
		slot = ExecProcNode(node->child);
		node->has_read_all = TupIsNull(slot);
		if (!node->has_read_all && node->mailbox.batch == NULL && !row_batch_add(node->rows, slot))
			continue;

		add_collected_rows(node);
		if (node->mailbox.batch != NULL)
		{
			if (node->child->instrument != NULL)
				count_batch(node->child, &node->mailbox);
			add_batch(node, node->mailbox.batch);
		}
		if (node->has_read_all || key_table_count(node->keys) >= MAX_KEYS ||
			(key_table_count(node->keys) > 1 &&
			 MemoryContextMemAllocated(node->state_context, true) > get_hash_memory_limit()))
			return;
	}
}

/* Aggregates the rows that have come one by one, if there are any. */
static void
add_collected_rows(AggregateNode *node)
{
	if (node->rows->batch.nrows == 0)
		return;
	add_batch(node, &node->rows->batch);
	row_batch_clear(node->rows);
}

/* Aggregates a batch of the child's columns. */
static void
add_batch(AggregateNode *node, Batch *batch)
{
	MemoryContext previous = MemoryContextSwitchTo(node->batch_context);
	Vector *keys = palloc(list_length(node->key_exprs) * sizeof(Vector));
	KeyNumbers numbers;

	for (int i = 0; i < list_length(node->key_exprs); i++)
		keys[i] =
			vector_expr_evaluate(list_nth(node->key_exprs, i), batch, selection_of_all(batch));
	numbers = key_table_assign(node->keys, keys, batch->nrows);
	MemoryContextSwitchTo(node->argument_context);
	for (int i = 0; i < node->naccumulators; i++)
	{
		vector_accumulator_add(&node->accumulators[i], batch, numbers, key_table_count(node->keys));
		MemoryContextReset(node->argument_context);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextReset(node->batch_context);
}

/*
 * Makes EXPLAIN ANALYZE count all rows of a batch, in the nodes that it has come through.  Returns
 * whether this is one of those.
 */
static bool
count_batch(PlanState *state, const BatchMailbox *mailbox)
{
	bool has_passed = state == mailbox->sender;

	if (IsA(state, AppendState))
	{
		AppendState *append = (AppendState *) state;

		for (int i = 0; !has_passed && i < append->as_nplans; i++)
			has_passed = count_batch(append->appendplans[i], mailbox);
	}
	if (has_passed && state->instrument != NULL)
		state->instrument->tuplecount += mailbox->batch->nrows - 1;
	return has_passed;
}

/* The result row for a key.  A key that is a constant has no column in the scan tuple. */
static TupleTableSlot *
project_key(AggregateNode *node, uint32 number)
{
	PlanState *state = &node->custom.ss.ps;
	TupleTableSlot *slot = ExecClearTuple(node->custom.ss.ss_ScanTupleSlot);
	const NullableDatum *key = key_table_key(node->keys, number);
	MemoryContext previous;

	CHECK_FOR_INTERRUPTS();
	memset(slot->tts_isnull, true, node->ninputs * sizeof(bool));
	for (int i = 0; i < list_length(node->key_exprs); i++)
	{
		int column = vector_expr_column(list_nth(node->key_exprs, i));

		if (column < 0)
			continue;
		slot->tts_values[column] = key[i].value;
		slot->tts_isnull[column] = key[i].isnull;
	}

	ResetExprContext(state->ps_ExprContext);
	previous = MemoryContextSwitchTo(state->ps_ExprContext->ecxt_per_tuple_memory);
	for (int i = 0; i < node->naccumulators; i++)
	{
		NullableDatum result = vector_accumulator_result(&node->accumulators[i], number);

		slot->tts_values[node->ninputs + i] = result.value;
		slot->tts_isnull[node->ninputs + i] = result.isnull;
	}
	MemoryContextSwitchTo(previous);

	state->ps_ExprContext->ecxt_scantuple = ExecStoreVirtualTuple(slot);
	return state->ps_ProjInfo != NULL ? ExecProject(state->ps_ProjInfo) : slot;
}

/* ReScanCustomScan.  A child whose parameters have changed rescans itself when it is next read. */
static void
rescan_node(CustomScanState *custom)
{
	AggregateNode *node = (AggregateNode *) custom;

	node->keys = NULL;
	node->has_read_all = false;
	if (custom->ss.ps.chgParam != NULL)
		UpdateChangedParamSet(node->child, custom->ss.ps.chgParam);
	if (node->child->chgParam == NULL)
		ExecReScan(node->child);
}

/* EndCustomScan */
static void
end_node(CustomScanState *custom)
{
	ExecEndNode(((AggregateNode *) custom)->child);
}
