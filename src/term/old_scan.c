/*
 * old_scan.c
 *	  The custom scan that consolidates an input in its old form.
 *
 * That form is the table and the reversed changes, so an updated row comes three times: as it is,
 * the same retracted, and as it was.  A join of n such inputs would yield 3^n rows for one.  This
 * scan sits on top of the union, and cancels the first two before the next join sees them.
 *
 * The changes are read first, and their retractions are held.  A row that meets its retraction is
 * dropped, and any other passes at once.  So a probe that finds no changes costs almost nothing.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/extensible.h"
#include "optimizer/pathnode.h"

#include "row/delta.h"
#include "row/row_key.h"
#include "term/scan_support.h"
#include "term/scans.h"

#define SCAN_NAME "StreamOld"

typedef struct OldScanState
{
	CustomScanState scan;
	PlanState *input;
	int weight_column; /* from 1 */
	RowKey *key;	   /* on the other columns */

	/* the present search */
	bool is_exhausted; /* the input has no more rows */
	RowMap *held;	   /* retractions with their weights, or NULL */
	RowMapEntry *next_held;
	Delta *spilled; /* all that is left to return, if the retractions did not fit in memory */
	DeltaCursor cursor;
} OldScanState;

static void estimate_like_table(PlannerInfo *root, RelOptInfo *rel);
static Plan *make_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist,
					   List *clauses, List *children);
static void begin_scan(CustomScanState *node, EState *estate, int flags);
static TupleTableSlot *next_row(ScanState *node);
static bool fetch_input(OldScanState *state, Row *row);
static int64 cancel_row(OldScanState *state, Row row);
static void spill_rest(OldScanState *state);
static void spill_row(OldScanState *state, Row row, int64 weight);
static TupleTableSlot *store_row(OldScanState *state, Row row, int64 weight);
static void rescan(CustomScanState *node);
static void end_search(OldScanState *state);
static void end_scan(CustomScanState *node);

static const CustomPathMethods path_methods = {.CustomName = SCAN_NAME,
											   .PlanCustomPath = make_plan};
static const TermScanMethods scan_methods = {
	.scan = {.CustomName = SCAN_NAME, .CreateCustomScanState = term_scan_create_state},
	.exec = {.CustomName = SCAN_NAME,
			 .BeginCustomScan = begin_scan,
			 .ExecCustomScan = term_scan_exec,
			 .EndCustomScan = end_scan,
			 .ReScanCustomScan = rescan},
	.state_size = sizeof(OldScanState),
	.next_row = next_row,
};

/* Puts this scan on top of each path of an input in its old form. */
void
old_scan_wrap_paths(PlannerInfo *root, RelOptInfo *rel, const RangeTblEntry *rte)
{
	int weight_column = 0;
	ListCell *cell;

	foreach(cell, rel->reltarget->exprs)
	{
		const Var *var = lfirst(cell);

		if (IsA(var, Var) && var->varattno == list_length(rte->eref->colnames))
			weight_column = foreach_current_index(cell) + 1;
	}
	if (weight_column == 0)
		return;

	estimate_like_table(root, rel);
	foreach(cell, rel->pathlist)
	{
		Path *input = lfirst(cell);
		CustomPath *path = makeNode(CustomPath);

		path->path = (Path){.type = T_CustomPath,
							.pathtype = T_CustomScan,
							.parent = rel,
							.pathtarget = rel->reltarget,
							.param_info = input->param_info,
							.rows = Min(input->rows, rel->rows),
							.startup_cost = input->startup_cost,
							.total_cost = input->total_cost};
		path->custom_paths = list_make1(input);
		path->custom_private = list_make1(makeInteger(weight_column));
		path->methods = &path_methods;
		lfirst(cell) = path;

		/* The changes are the union's last member. */
		if (IsA(input, AppendPath))
		{
			AppendPath *members = (AppendPath *) input;
			Path *changes = llast(members->subpaths);

			members->subpaths = lcons(changes, list_delete_last(list_copy(members->subpaths)));
			input->pathkeys = NIL;
		}
	}
}

/* Gives an input in its old form the size of its table, which is the union's first member. */
static void
estimate_like_table(PlannerInfo *root, RelOptInfo *rel)
{
	ListCell *cell;

	foreach(cell, root->append_rel_list)
	{
		const AppendRelInfo *member = lfirst(cell);
		const RelOptInfo *table;

		if (member->parent_relid != rel->relid)
			continue;
		table = find_base_rel(root, (int) member->child_relid);

		/* A table that has lost most of its rows had many more. */
		if (table->rows * 3 >= rel->rows)
		{
			rel->rows = table->rows;
			rel->tuples = Max(table->tuples, table->rows);
		}
		return;
	}
}

/* Turns a path into a plan.  The members of the union have checked the clauses. */
static Plan *
make_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist, List *clauses,
		  List *children)
{
	CustomScan *plan = makeNode(CustomScan);

	plan->methods = &scan_methods.scan;
	plan->scan.plan.targetlist = tlist;
	plan->custom_plans = children;
	plan->custom_scan_tlist = copyObject(((Plan *) linitial(children))->targetlist);
	plan->custom_private = path->custom_private;
	return &plan->scan.plan;
}

/* Starts the union. */
static void
begin_scan(CustomScanState *node, EState *estate, int flags)
{
	OldScanState *state = (OldScanState *) node;
	CustomScan *plan = (CustomScan *) node->ss.ps.plan;
	TupleDesc desc = node->ss.ss_ScanTupleSlot->tts_tupleDescriptor;

	state->input = ExecInitNode(linitial(plan->custom_plans), estate, flags);
	node->custom_ps = list_make1(state->input);
	state->weight_column = intVal(linitial(plan->custom_private));
	state->key = row_key_create(
		desc, list_delete_int(first_columns(desc->natts), state->weight_column), MATCH_IMAGE);
}

/* Fetches the next row that has not been cancelled. */
static TupleTableSlot *
next_row(ScanState *node)
{
	OldScanState *state = (OldScanState *) node;
	Row row;

	while (fetch_input(state, &row))
	{
		int64 weight = cancel_row(state, row);

		if (weight != 0)
			return store_row(state, row, weight);
		if (state->held != NULL && row_int64(row, state->weight_column) < 0 &&
			row_map_is_full(state->held))
			spill_rest(state);
	}

	if (state->spilled != NULL && delta_next(&state->cursor))
		return store_row(state, state->cursor.row, state->cursor.weight);
	while (state->next_held != NULL)
	{
		RowMapEntry *entry = state->next_held;

		state->next_held = entry->next;
		if (*entry->extra != 0)
			return store_row(state, entry->row, *entry->extra);
	}
	return ExecClearTuple(node->ss_ScanTupleSlot);
}

/* Fetches a row of the union.  At its end, turns to the held rows, and returns false. */
static bool
fetch_input(OldScanState *state, Row *row)
{
	TupleTableSlot *slot;

	if (state->is_exhausted)
		return false;
	slot = ExecProcNode(state->input);
	if (TupIsNull(slot))
	{
		state->is_exhausted = true;
		state->next_held = state->held != NULL ? state->held->first : NULL;
		return false;
	}
	slot_getallattrs(slot);
	*row = (Row){.values = slot->tts_values, .nulls = slot->tts_isnull};
	return true;
}

/* Holds a retraction, or sets an addition off against a held one.  Returns the weight left. */
static int64
cancel_row(OldScanState *state, Row row)
{
	ExprContext *context = state->scan.ss.ps.ps_ExprContext;
	TupleDesc desc = state->scan.ss.ss_ScanTupleSlot->tts_tupleDescriptor;
	int64 weight = row_int64(row, state->weight_column);
	MemoryContext previous;
	RowMapEntry *entry;

	if (state->held == NULL && weight > 0)
		return weight;
	if (state->held == NULL)
		state->held = row_map_create(desc, desc->natts, state->key, sizeof(int64));

	previous = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
	entry = weight < 0 ? row_map_enter(state->held, row)
					   : row_map_find(state->held, row, row_key_hash(state->key, row));
	MemoryContextSwitchTo(previous);
	ResetExprContext(context);
	if (entry == NULL)
		return weight;
	weight += *entry->extra;
	*entry->extra = Min(weight, 0);
	return Max(weight, 0);
}

/* Consolidates the held rows and the rest of the input in a delta, which may use files. */
static void
spill_rest(OldScanState *state)
{
	Row row;

	state->spilled = delta_create(state->scan.ss.ss_ScanTupleSlot->tts_tupleDescriptor);
	for (RowMapEntry *entry = state->held->first; entry != NULL; entry = entry->next)
		spill_row(state, entry->row, *entry->extra);
	row_map_destroy(state->held);
	state->held = NULL;
	while (fetch_input(state, &row))
		spill_row(state, row, row_int64(row, state->weight_column));
	state->spilled = delta_consolidate(state->spilled, NULL);
	state->cursor = (DeltaCursor){0};
	delta_rewind(&state->cursor, state->spilled);
}

/* Adds a row to the spilled ones, with a weight column that does not tell it from its like. */
static void
spill_row(OldScanState *state, Row row, int64 weight)
{
	ExprContext *context = state->scan.ss.ps.ps_ExprContext;
	TupleTableSlot *slot = store_row(state, row, 0);
	MemoryContext previous = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);

	delta_add(state->spilled, (Row){.values = slot->tts_values, .nulls = slot->tts_isnull}, weight);
	MemoryContextSwitchTo(previous);
	ResetExprContext(context);
}

/* Puts a row in the scan's slot, with this weight. */
static TupleTableSlot *
store_row(OldScanState *state, Row row, int64 weight)
{
	TupleTableSlot *slot = ExecClearTuple(state->scan.ss.ss_ScanTupleSlot);

	for (int i = 0; i < slot->tts_tupleDescriptor->natts; i++)
	{
		slot->tts_values[i] = row.values[i];
		slot->tts_isnull[i] = row.nulls[i];
	}
	slot->tts_values[state->weight_column - 1] = Int64GetDatum(weight);
	return ExecStoreVirtualTuple(slot);
}

/* Starts the scan again, perhaps with other parameters. */
static void
rescan(CustomScanState *node)
{
	OldScanState *state = (OldScanState *) node;

	end_search(state);
	if (node->ss.ps.chgParam != NULL)
		UpdateChangedParamSet(state->input, node->ss.ps.chgParam);
	if (state->input->chgParam == NULL)
		ExecReScan(state->input);
	ExecScanReScan(&node->ss);
}

/* Frees the rows that a search has held or spilled. */
static void
end_search(OldScanState *state)
{
	if (state->held != NULL)
		row_map_destroy(state->held);
	delta_destroy(state->spilled);
	state->held = NULL;
	state->next_held = NULL;
	state->spilled = NULL;
	state->is_exhausted = false;
}

/* Ends the scan and its union. */
static void
end_scan(CustomScanState *node)
{
	OldScanState *state = (OldScanState *) node;

	end_search(state);
	ExecEndNode(state->input);
}
