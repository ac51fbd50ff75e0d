/*
 * hinted_scan.c
 *	  The custom scan through which a join finds the one row of a unique key.
 *
 * Most of an index probe is the descent, which misses the processor's caches
 * once the index is large.  So where each key was found is kept from batch to
 * batch.  A hint is only a guess: it counts if it leads to a visible row with the
 * key, which is then the only one.  Otherwise the index is asked.
 *
 * Changes come in runs of one key, such as an order's lines or the two halves of an
 * update.  So the answer to the last search is kept too, even for a large table.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "catalog/pg_am.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "nodes/extensible.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "storage/bufmgr.h"
#include "utils/datum.h"

#include "compat/compat.h"
#include "plan/plan.h"
#include "row/delta.h"
#include "table/index_spec.h"
#include "table/table.h"
#include "term/context.h"
#include "term/scan_support.h"
#include "term/scans.h"

#define SCAN_NAME "StreamProbe"

/* Where an index's rows were last found.  It lasts as long as the TermCache, and so its plans. */
typedef struct HintedIndex
{
	Oid index;
	RowHints *hints;
} HintedIndex;

typedef struct HintedScanState
{
	CustomScanState scan;
	RowHints *hints; /* NULL if the table is too large */
	Relation index;
	IndexScanDesc index_scan;
	IndexFetchTableData *fetch;
	BlockNumber nblocks;
	int nkeys;
	ScanKeyData keys[INDEX_MAX_KEYS];
	ExprState *arguments[INDEX_MAX_KEYS];
	bool is_done;
	bool has_searched;			/* "keys" are those of the last search */
	ItemPointerData last_found; /* where that found its row's chain of versions; invalid if not */
} HintedScanState;

static void replace_probe(TermCache *cache, const PlannedStmt *statement, Plan **place);
static bool is_unique(const TermCache *cache, Relation index);
static bool searches_whole_key(const IndexScan *plan, Relation rel, Relation index);
static HintedIndex *hinted_index(TermCache *cache, Oid index);
static void begin_scan(CustomScanState *node, EState *estate, int flags);
static TupleTableSlot *next_row(ScanState *node);
static bool fetch_row(HintedScanState *state, ItemPointerData tid, TupleTableSlot *slot);
static bool follow_hint(HintedScanState *state, uint32 hash, TupleTableSlot *slot);
static bool search_index(HintedScanState *state, uint32 hash, TupleTableSlot *slot);
static void learn_hints(HintedScanState *state);
static uint32 add_to_hash(const HintedScanState *state, uint32 hash, int key, Datum value);
static Form_pg_attribute key_attribute(const HintedScanState *state, int key);
static AttrNumber key_column(Relation index, int key);
static void rescan(CustomScanState *node);
static void end_scan(CustomScanState *node);

static const TermScanMethods scan_methods = {
	.scan = {.CustomName = SCAN_NAME, .CreateCustomScanState = term_scan_create_state},
	.exec = {.CustomName = SCAN_NAME,
			 .BeginCustomScan = begin_scan,
			 .ExecCustomScan = term_scan_exec,
			 .EndCustomScan = end_scan,
			 .ReScanCustomScan = rescan},
	.state_size = sizeof(HintedScanState),
	.next_row = next_row,
};

/* Puts hinted scans in place of those index scans of a finished plan that they speed up. */
void
hinted_scan_replace_probes(TermCache *cache, const PlannedStmt *statement, Plan *plan)
{
	if (plan == NULL)
		return;
	check_stack_depth();
	hinted_scan_replace_probes(cache, statement, outerPlan(plan));
	hinted_scan_replace_probes(cache, statement, innerPlan(plan));
	if (IsA(plan, NestLoop))
		replace_probe(cache, statement,
					  IsA(innerPlan(plan), Memoize) ? &outerPlan(innerPlan(plan))
													: &innerPlan(plan));
}

/* Replaces the inner side of a nested loop by a hinted scan, if it looks up a unique key. */
static void
replace_probe(TermCache *cache, const PlannedStmt *statement, Plan **place)
{
	IndexScan *plan = (IndexScan *) *place;
	Relation rel;
	Relation index;

	/* An input in its old form has its table's scan in a union. */
	if (IsA(plan, CustomScan) && ((CustomScan *) plan)->custom_plans != NIL)
	{
		Append *members = linitial(((CustomScan *) plan)->custom_plans);

		if (IsA(members, Append))
			replace_probe(cache, statement, (Plan **) &llast(members->appendplans));
	}
	if (!IsA(plan, IndexScan))
		return;
	rel = table_open(rt_fetch(plan->scan.scanrelid, statement->rtable)->relid, NoLock);
	index = index_open(plan->indexid, NoLock);
	if (rel->rd_tableam == GetHeapamTableAmRoutine() && is_unique(cache, index) &&
		searches_whole_key(plan, rel, index))
	{
		CustomScan *custom = makeNode(CustomScan);
		RowHints *hints =
			row_hints_can_cover(rel) ? hinted_index(cache, plan->indexid)->hints : NULL;

		custom->scan = plan->scan;
		NodeSetTag(custom, T_CustomScan);
		custom->methods = &scan_methods.scan;
		custom->custom_relids = bms_make_singleton((int) plan->scan.scanrelid);
		custom->custom_private = list_make3(makeConst(INTERNALOID, -1, InvalidOid, sizeof(Pointer),
													  PointerGetDatum(hints), false, true),
											plan->indexqual, list_make1_oid(plan->indexid));
		*place = &custom->scan.plan;
	}
	index_close(index, NoLock);
	table_close(rel, NoLock);
}

/* Whether an index's keys are unique: by a constraint, or as those of groups or of a subquery. */
static bool
is_unique(const TermCache *cache, Relation index)
{
	ListCell *cell;

	if (index->rd_rel->relam != BTREE_AM_OID || RelationGetIndexPredicate(index) != NIL)
		return false;
	if (index->rd_index->indisunique)
		return index->rd_index->indimmediate && !index_is_late(index);

	foreach(cell, cache->plan->collections)
	{
		const Collection *rows = lfirst(cell);

		if ((rows->is_probe || rows->is_folded) && rows->table != NULL &&
			cache->tables[rows->table->number] == index->rd_index->indrelid &&
			rows->table->locator.index != NULL)
		{
			Relation rel = table_open(index->rd_index->indrelid, NoLock);
			Oid by_key = index_spec_find(rel, rows->table->locator.index);

			table_close(rel, NoLock);
			return by_key == RelationGetRelid(index);
		}
	}
	return false;
}

/* Whether a scan's conditions equate each key, a plain column, with a value stored like it. */
static bool
searches_whole_key(const IndexScan *plan, Relation rel, Relation index)
{
	ListCell *cell;

	if (list_length(plan->indexqual) != IndexRelationGetNumberOfKeyAttributes(index))
		return false;
	foreach(cell, plan->indexqual)
	{
		int key = foreach_current_index(cell);
		OpExpr *condition = lfirst(cell);
		Form_pg_attribute column;
		int16 length;
		bool byval;

		if (!IsA(condition, OpExpr) || key_column(index, key) <= 0 ||
			!IsA(linitial(condition->args), Var) ||
			linitial_node(Var, condition->args)->varattno != key + 1 ||
			get_op_opfamily_strategy(condition->opno, index->rd_opfamily[key]) !=
				BTEqualStrategyNumber)
			return false;

		column = TupleDescAttr(RelationGetDescr(rel), key_column(index, key) - 1);
		get_typlenbyval(exprType(lsecond(condition->args)), &length, &byval);
		if (byval != column->attbyval || (!byval && length != column->attlen))
			return false;
	}
	return true;
}

/* The hints that all of a stream's plans share for an index. */
static HintedIndex *
hinted_index(TermCache *cache, Oid index)
{
	MemoryContext previous;
	HintedIndex *hinted;
	ListCell *cell;

	foreach(cell, cache->hinted_indexes)
	{
		if (((HintedIndex *) lfirst(cell))->index == index)
			return lfirst(cell);
	}
	previous = MemoryContextSwitchTo(cache->context);
	hinted = palloc(sizeof(HintedIndex));
	*hinted = (HintedIndex){.index = index, .hints = row_hints_create(true)};
	cache->hinted_indexes = lappend(cache->hinted_indexes, hinted);
	MemoryContextSwitchTo(previous);
	return hinted;
}

/* Opens the index, and prepares the keys. */
static void
begin_scan(CustomScanState *node, EState *estate, int flags)
{
	HintedScanState *state = (HintedScanState *) node;
	CustomScan *plan = (CustomScan *) node->ss.ps.plan;
	const Const *hints = linitial_node(Const, plan->custom_private);
	Relation rel = node->ss.ss_currentRelation;
	ListCell *cell;

	/* A custom scan starts with a virtual slot, and with expressions that count on one. */
	ExecInitScanTupleSlot(estate, &node->ss, RelationGetDescr(rel), table_slot_callbacks(rel));
	ExecAssignScanProjectionInfo(&node->ss);
	node->ss.ps.qual = ExecInitQual(plan->scan.plan.qual, &node->ss.ps);

	state->hints = (RowHints *) DatumGetPointer(hints->constvalue);
	state->index = index_open(linitial_oid(lthird(plan->custom_private)), AccessShareLock);
	if (state->hints != NULL)
		state->nblocks = RelationGetNumberOfBlocks(rel);
	foreach(cell, (List *) lsecond(plan->custom_private))
	{
		OpExpr *condition = lfirst(cell);
		int key = state->nkeys++;
		int strategy;
		Oid left_type;
		Oid right_type;

		get_op_opfamily_properties(condition->opno, state->index->rd_opfamily[key], false,
								   &strategy, &left_type, &right_type);
		ScanKeyEntryInitialize(&state->keys[key], 0, (AttrNumber) (key + 1),
							   (StrategyNumber) strategy, right_type, condition->inputcollid,
							   condition->opfuncid, (Datum) 0);
		state->arguments[key] = ExecInitExpr(lsecond(condition->args), &node->ss.ps);
	}
	state->fetch = table_index_fetch_begin(rel);
	state->index_scan =
		compat_index_beginscan(rel, state->index, estate->es_snapshot, state->nkeys);
}

/* Fetches the row of the present parameters, once. */
static TupleTableSlot *
next_row(ScanState *node)
{
	HintedScanState *state = (HintedScanState *) node;
	ExprContext *context = node->ps.ps_ExprContext;
	TupleTableSlot *slot = node->ss_ScanTupleSlot;
	MemoryContext previous;
	bool isnull = false;
	bool is_repeated = state->has_searched;
	uint32 hash = 0;
	bool found;

	if (state->is_done)
		return ExecClearTuple(slot);
	state->is_done = true;

	previous = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
	for (int key = 0; key < state->nkeys; key++)
	{
		Datum value = ExecEvalExpr(state->arguments[key], context, &isnull);

		if (isnull)
			break;
		if (key_attribute(state, key)->attlen == -1)
			value = PointerGetDatum(PG_DETOAST_DATUM(value));
		is_repeated &= key_attribute(state, key)->attbyval && state->keys[key].sk_argument == value;
		state->keys[key].sk_argument = value;
		if (state->hints != NULL)
			hash = add_to_hash(state, hash, key, value);
	}
	state->has_searched = !isnull;
	if (isnull || is_repeated)
	{
		MemoryContextSwitchTo(previous);
		found = !isnull && ItemPointerIsValid(&state->last_found) &&
				fetch_row(state, state->last_found, slot);
		return found ? slot : ExecClearTuple(slot);
	}

	found = state->hints != NULL && follow_hint(state, hash, slot);
	MemoryContextSwitchTo(previous);
	return found || search_index(state, hash, slot) ? slot : ExecClearTuple(slot);
}

/* Fetches the visible version in the chain that starts at a TID; false if there is none. */
static bool
fetch_row(HintedScanState *state, ItemPointerData tid, TupleTableSlot *slot)
{
	bool call_again = false;

	state->last_found = tid;
	return table_index_fetch_tuple(state->fetch, &tid, state->index_scan->xs_snapshot, slot,
								   &call_again, NULL);
}

/* Fetches the visible version of the row that a hint leads to, if that has the keys. */
static bool
follow_hint(HintedScanState *state, uint32 hash, TupleTableSlot *slot)
{
	ItemPointer hint = row_hints_recall(state->hints, hash);

	/* Vacuum may have shortened the table since. */
	if (hint == NULL || ItemPointerGetBlockNumber(hint) >= state->nblocks ||
		!fetch_row(state, *hint, slot))
		return false;

	for (int key = 0; key < state->nkeys; key++)
	{
		ScanKey wanted = &state->keys[key];
		bool isnull;
		Datum value = slot_getattr(slot, key_column(state->index, key), &isnull);

		if (isnull || !DatumGetBool(FunctionCall2Coll(&wanted->sk_func, wanted->sk_collation, value,
													  wanted->sk_argument)))
			return false;
	}
	return true;
}

/* Fetches the row through the index, and notes the start of its chain of versions. */
static bool
search_index(HintedScanState *state, uint32 hash, TupleTableSlot *slot)
{
	ItemPointer entry;

	index_rescan(state->index_scan, state->keys, state->nkeys, NULL, 0);
	while ((entry = index_getnext_tid(state->index_scan, ForwardScanDirection)) != NULL)
	{
		ItemPointerData start = *entry;

		if (index_fetch_heap(state->index_scan, slot))
		{
			state->last_found = start;
			if (state->hints == NULL)
				return true;
			row_hints_remember(state->hints, hash, &start);
			if (row_hints_note_miss(state->hints, state->nblocks))
				learn_hints(state);
			return true;
		}
		CHECK_FOR_INTERRUPTS();
	}
	ItemPointerSetInvalid(&state->last_found);
	return false;
}

/* Gives a hint to each row that has none. */
static void
learn_hints(HintedScanState *state)
{
	MemoryContext context = scratch_create();
	MemoryContext previous = MemoryContextSwitchTo(context);
	MemoryContext scratch = scratch_create();
	Relation rel = state->scan.ss.ss_currentRelation;
	TupleTableSlot *slot = table_slot_create(rel, NULL);
	TableScanDesc scan = table_beginscan(rel, state->index_scan->xs_snapshot, 0, NULL);

	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		bool isnull = false;
		uint32 hash = 0;

		MemoryContextSwitchTo(scratch);
		for (int key = 0; key < state->nkeys && !isnull; key++)
		{
			Datum value = slot_getattr(slot, key_column(state->index, key), &isnull);

			if (!isnull)
				hash = add_to_hash(state, hash, key, value);
		}
		if (!isnull && row_hints_recall(state->hints, hash) == NULL)
			row_hints_remember(state->hints, hash, &slot->tts_tid);
		MemoryContextSwitchTo(context);
		MemoryContextReset(scratch);
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);
}

/* Hashes one more value of a key.  Equal values that differ in their bytes just miss a hint. */
static uint32
add_to_hash(const HintedScanState *state, uint32 hash, int key, Datum value)
{
	Form_pg_attribute column = key_attribute(state, key);

	return hash_combine(hash, datum_image_hash(value, column->attbyval, column->attlen));
}

/* The column of one of the scan's keys. */
static Form_pg_attribute
key_attribute(const HintedScanState *state, int key)
{
	return TupleDescAttr(RelationGetDescr(state->scan.ss.ss_currentRelation),
						 key_column(state->index, key) - 1);
}

/* The table's column that is an index's key, counted from 0; 0 for an expression. */
static AttrNumber
key_column(Relation index, int key)
{
	return index->rd_index->indkey.values[key];
}

/* Starts the hinted scan again, with other parameters. */
static void
rescan(CustomScanState *node)
{
	((HintedScanState *) node)->is_done = false;
	ExecScanReScan(&node->ss);
}

/* Ends the hinted scan's fetches, and closes its index. */
static void
end_scan(CustomScanState *node)
{
	HintedScanState *state = (HintedScanState *) node;

	table_index_fetch_end(state->fetch);
	index_endscan(state->index_scan);
	index_close(state->index, NoLock);
}
