/*
 * executor.c
 *	  Mars3Scan: a scan that decodes only the columns in use, and skips groups.
 *
 * It filters the sealed rows a group at a time.  Below a Mars3Aggregate it also passes them on so.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/ruleutils.h"

#include "mars3/internal.h"
#include "mars3/top_rows.h"
#include "mars3/vector/batch_scan.h"
#include "mars3/vector/expression.h"
#include "mars3/vector/vector.h"

typedef struct ScanNode
{
	CustomScanState custom;
	bool *wanted; /* by column */
	int nwanted;  /* up to the last that is */
	List *group_clauses;
	GroupFilter *filter;
	TopRows *top; /* may be NULL */
	TopOrder top_order;
	BatchMailbox *mailbox; /* NULL unless the node sends batches */
	BatchScan *batches;	   /* made for the first row */
	bool filters_fully;	   /* whether that applies all conditions */

	Mars3Scan *scan;	 /* begun for the first row */
	Selection selection; /* of the present group's rows */
	int nreturned;		 /* of those */
	bool goes_backward;	 /* through those */
	Vector top_column;	 /* of the present group */
	bool is_loaded;		 /* whether that group's wanted columns are decoded */
	bool is_filtered;	 /* the last row has passed all conditions */
	bool in_row_tier;
	TupleTableSlot *heap_slot;
	ParallelTableScanDesc parallel;
	GroupCounts *counts; /* own_counts, or in shared memory while workers run */
	GroupCounts own_counts;
} ScanNode;

static Node *create_node(CustomScan *plan);
static void begin_node(CustomScanState *custom, EState *estate, int flags);
static TupleTableSlot *next_result(CustomScanState *custom);
static TupleTableSlot *next_to_recheck(ScanState *state);
static bool accept_row(ScanState *state, TupleTableSlot *slot);
static TupleTableSlot *next_row(ScanState *state);
static bool send_batch(ScanNode *node);
static bool next_sealed_row(ScanNode *node, TupleTableSlot *slot);
static bool next_selection(ScanNode *node);
static void begin_scan(ScanNode *node);
static BatchScan *create_batch_scan(ScanNode *node);
static TupleTableSlot *expose_columns(ScanNode *node, TupleTableSlot *row);
static void rescan_node(CustomScanState *custom);
static void end_scan(CustomScanState *custom);
static Size estimate_shared(CustomScanState *custom, ParallelContext *context);
static void initialize_shared(CustomScanState *custom, ParallelContext *context, void *shared);
static void reinitialize_shared(CustomScanState *custom, ParallelContext *context, void *shared);
static void attach_shared(CustomScanState *custom, shm_toc *toc, void *shared);
static void detach_shared(CustomScanState *custom);
static void copy_counts(GroupCounts *to, GroupCounts *from);
static void explain_node(CustomScanState *custom, List *ancestors, ExplainState *explain);

const CustomScanMethods mars3_scan_methods = {.CustomName = "Mars3Scan",
											  .CreateCustomScanState = create_node};

static const CustomExecMethods exec_methods = {
	.CustomName = "Mars3Scan",
	.BeginCustomScan = begin_node,
	.ExecCustomScan = next_result,
	.EndCustomScan = end_scan,
	.ReScanCustomScan = rescan_node,
	.EstimateDSMCustomScan = estimate_shared,
	.InitializeDSMCustomScan = initialize_shared,
	.ReInitializeDSMCustomScan = reinitialize_shared,
	.InitializeWorkerCustomScan = attach_shared,
	.ShutdownCustomScan = detach_shared,
	.ExplainCustomScan = explain_node,
};

/* Has a node send its sealed rows as batches, if it is a Mars3Scan that can compute them so. */
void
mars3_scan_send_batches(PlanState *state, BatchMailbox *mailbox)
{
	if (IsA(state, CustomScanState) && ((CustomScanState *) state)->methods == &exec_methods &&
		vector_expr_is_supported((Node *) state->plan->qual) &&
		vector_expr_is_supported((Node *) state->plan->targetlist))
		((ScanNode *) state)->mailbox = mailbox;
}

/* CreateCustomScanState */
static Node *
create_node(CustomScan *plan)
{
	ScanNode *node = (ScanNode *) newNode(sizeof(ScanNode), T_CustomScanState);

	node->custom.methods = &exec_methods;
	return (Node *) node;
}

/* BeginCustomScan */
static void
begin_node(CustomScanState *custom, EState *estate, int flags)
{
	ScanNode *node = (ScanNode *) custom;
	CustomScan *plan = (CustomScan *) custom->ss.ps.plan;
	Relation table = custom->ss.ss_currentRelation;
	Bitmapset *used = NULL;

	pull_varattnos((Node *) plan->scan.plan.targetlist, plan->scan.scanrelid, &used);
	pull_varattnos((Node *) plan->scan.plan.qual, plan->scan.scanrelid, &used);
	node->group_clauses = plan->custom_exprs;
	if (plan->custom_private != NIL)
	{
		int nclauses = list_length(plan->custom_exprs) - 2;

		node->top_order = (TopOrder){.attnum = (AttrNumber) linitial_int(plan->custom_private),
									 .is_descending = lsecond_int(plan->custom_private),
									 .nulls_first = lthird_int(plan->custom_private)};
		node->top = top_rows_create(node->top_order, list_nth(plan->custom_exprs, nclauses),
									llast(plan->custom_exprs), &custom->ss);
		node->group_clauses = list_truncate(list_copy(plan->custom_exprs), nclauses);
		used = bms_add_member(used, node->top_order.attnum - FirstLowInvalidHeapAttributeNumber);
	}
	node->wanted = palloc0(RelationGetNumberOfAttributes(table) * sizeof(bool));
	for (int i = 0; i < RelationGetNumberOfAttributes(table); i++)
	{
		node->wanted[i] = !TupleDescAttr(RelationGetDescr(table), i)->attisdropped &&
						  (bms_is_member(i + 1 - FirstLowInvalidHeapAttributeNumber, used) ||
						   bms_is_member(-FirstLowInvalidHeapAttributeNumber, used));
		if (node->wanted[i])
			node->nwanted = i + 1;
	}

	node->filter = group_filter_create(node->group_clauses, &custom->ss.ps);
	node->heap_slot = table_slot_create(table, &estate->es_tupleTable);
	node->counts = &node->own_counts;
	pg_atomic_init_u64(&node->counts->read, 0);
	pg_atomic_init_u64(&node->counts->skipped, 0);
}

/* ExecCustomScan */
static TupleTableSlot *
next_result(CustomScanState *custom)
{
	ScanNode *node = (ScanNode *) custom;
	PlanState *state = &custom->ss.ps;
	bool is_recheck = state->state->es_epq_active != NULL;

	if (node->mailbox != NULL && !is_recheck && send_batch(node))
		return ExecStoreAllNullTuple(state->ps_ResultTupleSlot);
	for (;;)
	{
		TupleTableSlot *slot;
		MemoryContext previous;
		bool is_wanted = true;

		CHECK_FOR_INTERRUPTS();
		ResetExprContext(state->ps_ExprContext);
		node->is_filtered = false;
		slot = is_recheck ? next_to_recheck(&custom->ss) : next_row(&custom->ss);
		if (TupIsNull(slot))
			return NULL;
		state->ps_ExprContext->ecxt_scantuple = slot;
		if (!node->is_filtered && !ExecQual(state->qual, state->ps_ExprContext))
		{
			InstrCountFiltered1(state, 1);
			continue;
		}
		if (node->top != NULL && !is_recheck)
		{
			previous = MemoryContextSwitchTo(state->ps_ExprContext->ecxt_per_tuple_memory);
			is_wanted = top_rows_offer(node->top, slot);
			MemoryContextSwitchTo(previous);
		}
		if (is_wanted)
			return state->ps_ProjInfo != NULL ? ExecProject(state->ps_ProjInfo) : slot;
	}
}

/*
 * The next row in a recheck after a concurrent update.  ExecScan() knows where to
 * get it, but in a kind of slot that our expressions were not compiled for.
 */
static TupleTableSlot *
next_to_recheck(ScanState *state)
{
	ExprState *qual = state->ps.qual;
	ProjectionInfo *projection = state->ps.ps_ProjInfo;
	TupleTableSlot *own = state->ss_ScanTupleSlot;
	Index relid = ((Scan *) state->ps.plan)->scanrelid;
	TupleTableSlot *slot;

	/* A row that is not locked is fetched into the scan's slot, which must be the table's kind. */
	if (state->ps.state->es_epq_active->relsubs_rowmark[relid - 1] != NULL)
		state->ss_ScanTupleSlot = ((ScanNode *) state)->heap_slot;
	state->ps.qual = NULL;
	state->ps.ps_ProjInfo = NULL;
	slot = ExecScan(state, next_row, accept_row);
	state->ss_ScanTupleSlot = own;
	state->ps.qual = qual;
	state->ps.ps_ProjInfo = projection;
	if (TupIsNull(slot) || slot == state->ss_ScanTupleSlot)
		return slot;
	return expose_columns((ScanNode *) state, slot);
}

/* An ExecScanRecheckMtd.  All conditions are among the node's own. */
static bool
accept_row(ScanState *state, TupleTableSlot *slot)
{
	return true;
}

/* The next row of the table that is not skipped, in the node's slot. */
static TupleTableSlot *
next_row(ScanState *state)
{
	ScanNode *node = (ScanNode *) state;
	TupleTableSlot *slot = state->ss_ScanTupleSlot;

	if (next_sealed_row(node, slot))
	{
		slot->tts_tableOid = RelationGetRelid(state->ss_currentRelation);
		node->is_filtered = node->filters_fully;
		return slot;
	}
	if (!heap_getnextslot(node->scan->rows, ForwardScanDirection, node->heap_slot))
		return ExecClearTuple(slot);
	return expose_columns(node, node->heap_slot);
}

/* Leaves the next sealed rows in the mailbox; returns false if there are no more groups. */
static bool
send_batch(ScanNode *node)
{
	Batch *batch = node->selection.count > 0 ? batch_scan_next_output(node->batches) : NULL;

	if (batch == NULL)
	{
		if (!next_selection(node))
			return false;
		batch = batch_scan_next_output(node->batches);
	}
	*node->mailbox = (BatchMailbox){.batch = batch, .sender = &node->custom.ss.ps};
	return true;
}

/* Makes a slot point to the next selected row of a group; returns false after the last group. */
static bool
next_sealed_row(ScanNode *node, TupleTableSlot *slot)
{
	int row;

	do
	{
		int position;

		if (node->nreturned == node->selection.count)
		{
			if (!next_selection(node))
				return false;
			node->is_loaded = false;
			if (node->top != NULL)
			{
				node->top_column = batch_scan_column(node->batches, node->top_order.attnum - 1);
				node->goes_backward =
					top_rows_prefers_backward(node->top, node->top_column, node->selection);
			}
		}
		position = node->nreturned++;
		row = selection_row(node->selection,
							node->goes_backward ? node->selection.count - 1 - position : position);
	} while (node->top != NULL && !top_rows_wants_sealed(node->top, node->top_column, row));

	if (!node->is_loaded)
		node->is_loaded = mars3_load_group(node->scan, slot->tts_tupleDescriptor);
	sealed_row_values(&node->scan->group, row, slot);
	return true;
}

/* Moves to the next group that has rows to return; returns false if only the row tier is left. */
static bool
next_selection(ScanNode *node)
{
	if (node->scan == NULL)
		begin_scan(node);
	if (node->in_row_tier)
		return false;
	node->selection = batch_scan_next(node->batches, node->scan);
	node->nreturned = 0;
	node->in_row_tier = node->selection.count == 0;
	return !node->in_row_tier;
}

/* Begins the scan of the table, with the present values of any parameters. */
static void
begin_scan(ScanNode *node)
{
	ScanState *state = &node->custom.ss;
	Relation table = state->ss_currentRelation;

	if (node->batches == NULL)
		node->batches = create_batch_scan(node);
	group_filter_evaluate(node->filter, state->ps.ps_ExprContext);
	if (node->top != NULL)
		top_rows_begin(node->top, state->ps.ps_ExprContext);
	node->scan =
		(Mars3Scan *) (node->parallel != NULL
						   ? table_beginscan_parallel(table, node->parallel)
						   : table_beginscan(table, state->ps.state->es_snapshot, 0, NULL));
	node->scan->wanted = node->wanted;
	node->scan->filter = node->filter;
	node->scan->top = node->top;
	node->scan->counts = node->counts;
}

/*
 * Prepares the work on whole groups.  A node that returns rows may be stopped early, by a LIMIT, so
 * it applies to whole groups only its first conditions that cannot fail for a later row.
 */
static BatchScan *
create_batch_scan(ScanNode *node)
{
	Plan *plan = node->custom.ss.ps.plan;
	List *conditions = NIL;
	ListCell *cell;

	foreach(cell, plan->qual)
	{
		if (node->mailbox == NULL &&
			(!vectors_are_enabled || !batch_scan_can_apply_early(lfirst(cell))))
			break;
		conditions = lappend(conditions, lfirst(cell));
	}
	node->filters_fully = list_length(conditions) == list_length(plan->qual);
	return batch_scan_create(&node->custom.ss, node->filter, conditions,
							 node->mailbox != NULL ? plan->targetlist : NIL);
}

/* Makes the node's slot point to the wanted columns of a row in another slot. */
static TupleTableSlot *
expose_columns(ScanNode *node, TupleTableSlot *row)
{
	TupleTableSlot *slot = ExecClearTuple(node->custom.ss.ss_ScanTupleSlot);

	slot_getsomeattrs(row, node->nwanted);
	memset(slot->tts_isnull, true, slot->tts_tupleDescriptor->natts * sizeof(bool));
	memcpy(slot->tts_isnull, row->tts_isnull, node->nwanted * sizeof(bool));
	memcpy(slot->tts_values, row->tts_values, node->nwanted * sizeof(Datum));
	slot->tts_tid = row->tts_tid;
	slot->tts_tableOid = row->tts_tableOid;
	return ExecStoreVirtualTuple(slot);
}

/* ReScanCustomScan */
static void
rescan_node(CustomScanState *custom)
{
	end_scan(custom);
	ExecScanReScan(&custom->ss);
}

/* EndCustomScan */
static void
end_scan(CustomScanState *custom)
{
	ScanNode *node = (ScanNode *) custom;

	ExecClearTuple(node->heap_slot);
	if (node->scan != NULL)
		table_endscan(&node->scan->base);
	node->scan = NULL;
	node->selection.count = node->nreturned = 0;
	node->in_row_tier = false;
}

/* EstimateDSMCustomScan.  The counts come first, then the table's parallel scan. */
static Size
estimate_shared(CustomScanState *custom, ParallelContext *context)
{
	return sizeof(GroupCounts) + table_parallelscan_estimate(custom->ss.ss_currentRelation,
															 custom->ss.ps.state->es_snapshot);
}

/* InitializeDSMCustomScan */
static void
initialize_shared(CustomScanState *custom, ParallelContext *context, void *shared)
{
	ScanNode *node = (ScanNode *) custom;

	copy_counts(shared, &node->own_counts);
	attach_shared(custom, NULL, shared);
	table_parallelscan_initialize(custom->ss.ss_currentRelation, node->parallel,
								  custom->ss.ps.state->es_snapshot);
}

/* ReInitializeDSMCustomScan */
static void
reinitialize_shared(CustomScanState *custom, ParallelContext *context, void *shared)
{
	attach_shared(custom, NULL, shared);
	table_parallelscan_reinitialize(custom->ss.ss_currentRelation, ((ScanNode *) custom)->parallel);
}

/* InitializeWorkerCustomScan */
static void
attach_shared(CustomScanState *custom, shm_toc *toc, void *shared)
{
	ScanNode *node = (ScanNode *) custom;

	node->counts = shared;
	node->parallel = (ParallelTableScanDesc) (node->counts + 1);
}

/* ShutdownCustomScan: keeps the counts for EXPLAIN. */
static void
detach_shared(CustomScanState *custom)
{
	ScanNode *node = (ScanNode *) custom;

	copy_counts(&node->own_counts, node->counts);
	node->counts = &node->own_counts;
}

/* Initializes one GroupCounts from another. */
static void
copy_counts(GroupCounts *to, GroupCounts *from)
{
	pg_atomic_init_u64(&to->read, pg_atomic_read_u64(&from->read));
	pg_atomic_init_u64(&to->skipped, pg_atomic_read_u64(&from->skipped));
}

/* ExplainCustomScan */
static void
explain_node(CustomScanState *custom, List *ancestors, ExplainState *explain)
{
	ScanNode *node = (ScanNode *) custom;
	CustomScan *plan = (CustomScan *) custom->ss.ps.plan;
	TupleDesc desc = RelationGetDescr(custom->ss.ss_currentRelation);
	List *columns = NIL;

	for (int i = 0; i < node->nwanted; i++)
	{
		if (node->wanted[i])
			columns = lappend(
				columns,
				unconstify(char *, quote_identifier(NameStr(TupleDescAttr(desc, i)->attname))));
	}
	if (columns != NIL)
		ExplainPropertyList("Columns", columns, explain);
	if (node->group_clauses != NIL)
		ExplainPropertyText(
			"Group Filter",
			deparse_expression(
				(Node *) make_ands_explicit(node->group_clauses),
				set_deparse_context_plan(explain->deparse_cxt, &plan->scan.plan, ancestors),
				explain->verbose, false),
			explain);
	if (node->top != NULL)
	{
		TopOrder order = node->top_order;

		ExplainPropertyText(
			"Top Rows By",
			psprintf("%s%s",
					 quote_identifier(NameStr(TupleDescAttr(desc, order.attnum - 1)->attname)),
					 order.is_descending ? " DESC" : ""),
			explain);
	}
	if (node->mailbox != NULL)
		ExplainPropertyBool("Vectorized", true, explain);
	if (explain->analyze)
	{
		ExplainPropertyUInteger("Groups Read", NULL, pg_atomic_read_u64(&node->own_counts.read),
								explain);
		ExplainPropertyUInteger("Groups Skipped", NULL,
								pg_atomic_read_u64(&node->own_counts.skipped), explain);
	}
}
