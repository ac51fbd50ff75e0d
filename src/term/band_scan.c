/*
 * band_scan.c
 *	  The custom scan that finds the rows of a delta between two bounds.
 *
 * A join on date_diff_within() or BETWEEN has no equality to hash, so its term that joins
 * two deltas would compare every pair of rows.  This scan sorts one of them into short
 * runs, which stay in memory up to work_mem, and finds the first run that it needs by
 * bisection.  If the join has equalities too, rows are sorted by their hash first, so
 * that the scan is no worse than a hash join however wide the bounds are.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "commands/tablespace.h"
#include "nodes/extensible.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/pathnode.h"
#include "parser/parsetree.h"
#include "utils/typcache.h"

#include "plan/term.h"
#include "row/delta.h"
#include "row/row_format.h"
#include "row/row_key.h"
#include "row/sort.h"
#include "term/scan_support.h"
#include "term/scans.h"

#define SCAN_NAME "StreamBand"
#define RUN_ROWS 16

/* A path's custom_private has two conditions, each with the column on its left. */
enum Bound
{
	BOUND_LOWER,
	BOUND_UPPER,
	BOUNDS
};

/* The fields of a plan's custom_private; custom_exprs has the bounds, then what the keys need. */
enum BandPrivate
{
	PRIVATE_NAME,
	PRIVATE_COLUMN,
	PRIVATE_OPERATORS,
	PRIVATE_KEYS
};

/* Where a row belongs in the order. */
typedef struct Place
{
	uint32 hash;
	Datum value;
} Place;

/* Rows in order, each its hash and then its packed columns, of which the last is the weight */
typedef struct Run
{
	Place last;
	char *data; /* NULL if they are in the file */
	int length;
	int file;
	off_t offset;
} Run;

typedef struct BandScanState
{
	CustomScanState scan;
	Delta *delta;
	int position; /* of the column, whose type is passed by value */
	FmgrInfo meets[BOUNDS];
	ExprState *bound_exprs[BOUNDS];
	DeltaKeys *keys;
	PackedColumn *columns;

	Run *runs; /* NULL until the first search */
	int64 nruns;
	BufFile *file;
	StringInfoData buffer;

	/* the present search */
	bool is_searching;
	uint32 hash;
	Datum bounds[BOUNDS];
	int64 next_run;
	const char *next;
	const char *end;
} BandScanState;

static List *find_bounds(const RelOptInfo *rel, List *clauses);
static OpExpr *as_bound(const RelOptInfo *rel, const RestrictInfo *clause, enum Bound bound);
static Plan *make_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist,
					   List *clauses, List *children);
static void begin_scan(CustomScanState *node, EState *estate, int flags);
static TupleTableSlot *next_row(ScanState *node);
static void start_search(BandScanState *state);
static bool meets(BandScanState *state, enum Bound bound, Place place);
static void make_runs(BandScanState *state);
static Delta *sort_rows(BandScanState *state);
static void end_run(BandScanState *state, Place last, int64 *memory_left);
static void read_run(BandScanState *state, const Run *run);
static void rescan(CustomScanState *node);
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
	.state_size = sizeof(BandScanState),
	.next_row = next_row,
};

/*
 * Gives a delta a path for each other delta whose rows bound one of its columns.  A table
 * gets none, or the planner might scan it rather than probe its index.
 */
void
band_scan_offer_paths(PlannerInfo *root, RelOptInfo *rel)
{
	if (rel->joininfo == NIL)
		return;
	for (int other = 1; other < root->simple_rel_array_size; other++)
	{
		RelOptInfo *outer = root->simple_rel_array[other];
		CustomPath *path;

		if (outer == NULL || outer == rel || outer->reloptkind != RELOPT_BASEREL ||
			!is_delta_scan(planner_rt_fetch(other, root)) || rel->lateral_relids != NULL)
			continue;
		path = term_scan_make_path(root, rel, outer->relids, &path_methods);
		path->custom_private = find_bounds(rel, term_scan_join_clauses(&path->path));
		if (path->custom_private == NIL)
			continue;
		path->path.total_cost = (path->path.rows + RUN_ROWS) * cpu_tuple_cost;
		add_path(rel, &path->path);
	}
}

/* A lower and an upper bound on one column among these join clauses, or NIL. */
static List *
find_bounds(const RelOptInfo *rel, List *clauses)
{
	ListCell *first;
	ListCell *second;

	foreach(first, clauses)
	{
		OpExpr *lower = as_bound(rel, lfirst(first), BOUND_LOWER);

		if (lower == NULL)
			continue;
		foreach(second, clauses)
		{
			OpExpr *upper = as_bound(rel, lfirst(second), BOUND_UPPER);

			if (upper != NULL && equal(linitial(lower->args), linitial(upper->args)))
				return list_make2(lower, upper);
		}
	}
	return NIL;
}

/* A join clause with the delta's column on its left, if it is such a bound; otherwise NULL. */
static OpExpr *
as_bound(const RelOptInfo *rel, const RestrictInfo *clause, enum Bound bound)
{
	OpExpr *condition = term_scan_orient_clause(rel, clause);
	Node *column;
	int strategy;

	if (condition == NULL || contain_volatile_functions((Node *) clause->clause))
		return NULL;
	column = linitial(condition->args);
	if (!IsA(column, Var) || !get_typbyval(exprType(column)) ||
		!get_typbyval(exprType(lsecond(condition->args))))
		return NULL;
	strategy = get_op_opfamily_strategy(
		condition->opno, lookup_type_cache(exprType(column), TYPECACHE_BTREE_OPFAMILY)->btree_opf);
	if (strategy == InvalidStrategy || strategy == BTEqualStrategyNumber)
		return NULL;
	return (strategy > BTEqualStrategyNumber) == (bound == BOUND_LOWER) ? condition : NULL;
}

/* Turns a band scan's path into a plan.  All clauses are checked, the bounds too. */
static Plan *
make_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist, List *clauses,
		  List *children)
{
	CustomScan *plan = term_scan_make_plan(root, rel, tlist, clauses, &scan_methods);
	OpExpr *lower = list_nth(path->custom_private, BOUND_LOWER);
	OpExpr *upper = list_nth(path->custom_private, BOUND_UPPER);

	plan->custom_exprs = list_make2(lsecond(lower->args), lsecond(upper->args));
	plan->custom_private =
		list_concat(plan->custom_private,
					list_make3(makeInteger(linitial_node(Var, lower->args)->varattno),
							   list_make2_oid(lower->opno, upper->opno),
							   delta_keys_describe(&path->path, clauses, &plan->custom_exprs)));
	return &plan->scan.plan;
}

/* Finds the delta, and prepares the bounds. */
static void
begin_scan(CustomScanState *node, EState *estate, int flags)
{
	BandScanState *state = (BandScanState *) node;
	CustomScan *plan = (CustomScan *) node->ss.ps.plan;
	List *private = plan->custom_private;
	TupleDesc desc = node->ss.ss_ScanTupleSlot->tts_tupleDescriptor;

	state->delta = term_scan_find_delta(node);
	state->position = intVal(list_nth(private, PRIVATE_COLUMN)) - 1;
	for (int i = 0; i < BOUNDS; i++)
	{
		fmgr_info(get_opcode(list_nth_oid(list_nth(private, PRIVATE_OPERATORS), i)),
				  &state->meets[i]);
		state->bound_exprs[i] = ExecInitExpr(list_nth(plan->custom_exprs, i), &node->ss.ps);
	}
	state->keys = delta_keys_begin(list_nth(private, PRIVATE_KEYS),
								   list_copy_tail(plan->custom_exprs, BOUNDS), &node->ss);
	state->columns = palloc(desc->natts * sizeof(PackedColumn));
	for (int i = 0; i < desc->natts; i++)
		state->columns[i] = packed_column(TupleDescAttr(desc, i));
	initStringInfo(&state->buffer);
}

/* Fetches the next row between the bounds. */
static TupleTableSlot *
next_row(ScanState *node)
{
	BandScanState *state = (BandScanState *) node;
	TupleTableSlot *slot = ExecClearTuple(node->ss_ScanTupleSlot);

	if (state->runs == NULL)
		make_runs(state);
	if (!state->is_searching)
		start_search(state);

	while (state->next != state->end || state->next_run < state->nruns)
	{
		Place place;

		if (state->next == state->end)
			read_run(state, &state->runs[state->next_run++]);
		memcpy(&place.hash, state->next, sizeof(place.hash));
		state->next = row_unpack(state->next + sizeof(place.hash), slot->tts_tupleDescriptor->natts,
								 state->columns, slot->tts_values, slot->tts_isnull);
		place.value = slot->tts_values[state->position];
		if (!meets(state, BOUND_UPPER, place))
			break;
		if (meets(state, BOUND_LOWER, place))
			return ExecStoreVirtualTuple(slot);
	}
	return slot;
}

/* Evaluates the bounds, and moves to the first run that reaches the lower one. */
static void
start_search(BandScanState *state)
{
	int64 low = 0;

	state->is_searching = true;
	state->next = state->end = NULL;
	state->next_run = state->nruns;
	if (!delta_keys_hash_outer(state->keys, &state->hash))
		return;
	for (int i = 0; i < BOUNDS; i++)
	{
		bool isnull;

		state->bounds[i] = ExecEvalExprSwitchContext(state->bound_exprs[i],
													 state->scan.ss.ps.ps_ExprContext, &isnull);
		if (isnull)
			return;
	}

	while (low < state->next_run)
	{
		int64 middle = low + (state->next_run - low) / 2;

		if (meets(state, BOUND_LOWER, state->runs[middle].last))
			state->next_run = middle;
		else
			low = middle + 1;
	}
}

/* Whether a place in the order satisfies one bound of the present search. */
static bool
meets(BandScanState *state, enum Bound bound, Place place)
{
	if (place.hash != state->hash)
		return (place.hash > state->hash) == (bound == BOUND_LOWER);
	return DatumGetBool(FunctionCall2(&state->meets[bound], place.value, state->bounds[bound]));
}

/* Divides the sorted rows into runs. */
static void
make_runs(BandScanState *state)
{
	int ncolumns = state->delta->desc->natts;
	Delta *sorted = sort_rows(state);
	int64 memory_left = (int64) work_mem * 1024;
	int64 count = 0;
	DeltaCursor cursor = {0};

	state->runs =
		MemoryContextAllocHuge(CurrentMemoryContext, (sorted->rows / RUN_ROWS + 1) * sizeof(Run));
	delta_rewind(&cursor, sorted);
	while (delta_next(&cursor))
	{
		Row row = cursor.row;
		Place place = {.hash = (uint32) row_int64(row, ncolumns + 1),
					   .value = row.values[state->position]};

		row_set(row, ncolumns + 1, Int64GetDatum(cursor.weight));
		appendBinaryStringInfoNT(&state->buffer, (char *) &place.hash, sizeof(place.hash));
		row_pack(&state->buffer, ncolumns + 1, state->columns, row.values, row.nulls);
		if (++count % RUN_ROWS == 0 || count == sorted->rows)
			end_run(state, place, &memory_left);
	}
	delta_destroy(sorted);
}

/* The rows that can match anything, in order, each with its hash as one more column. */
static Delta *
sort_rows(BandScanState *state)
{
	int ncolumns = state->delta->desc->natts;
	Delta *hashed = delta_create(desc_with_bigints(state->delta->desc, 1));
	ExprContext *context = state->scan.ss.ps.ps_ExprContext;
	DeltaCursor cursor = {0};
	MemoryContext previous;

	delta_rewind(&cursor, state->delta);
	previous = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
	while (delta_next(&cursor))
	{
		Row row = row_alias(cursor.row, ncolumns, ncolumns + 1);
		uint32 hash;

		if (!row.nulls[state->position] &&
			delta_keys_hash_row(state->keys, row, cursor.weight, &hash))
		{
			row_set(row, ncolumns + 1, Int64GetDatum(hash));
			delta_add(hashed, row, cursor.weight);
		}
		ResetExprContext(context);
	}
	MemoryContextSwitchTo(previous);
	return delta_sort(hashed, list_make2_int(ncolumns + 1, state->position + 1));
}

/* Makes a run of the rows in the buffer. */
static void
end_run(BandScanState *state, Place last, int64 *memory_left)
{
	Run *run = &state->runs[state->nruns++];

	*run = (Run){.last = last, .data = NULL, .length = state->buffer.len};
	*memory_left -= run->length;
	if (*memory_left >= 0)
		run->data = memcpy(palloc(run->length), state->buffer.data, run->length);
	else
	{
		if (state->file == NULL)
		{
			PrepareTempTablespaces();
			state->file = BufFileCreateTemp(false);
		}
		BufFileTell(state->file, &run->file, &run->offset);
		BufFileWrite(state->file, state->buffer.data, run->length);
	}
	resetStringInfo(&state->buffer);
}

/* Moves to the start of a run.  The buffer is long enough, since the run was made in it. */
static void
read_run(BandScanState *state, const Run *run)
{
	if (run->data == NULL &&
		(BufFileSeek(state->file, run->file, run->offset, SEEK_SET) != 0 ||
		 BufFileRead(state->file, state->buffer.data, run->length) != (size_t) run->length))
		ereport(ERROR, errcode_for_file_access(), errmsg("could not read from temporary file"));
	state->next = run->data != NULL ? run->data : state->buffer.data;
	state->end = state->next + run->length;
}

/* Starts the band scan again, perhaps with other bounds. */
static void
rescan(CustomScanState *node)
{
	((BandScanState *) node)->is_searching = false;
	ExecScanReScan(&node->ss);
}

/* Closes the band scan's temporary file, if it has one. */
static void
end_scan(CustomScanState *node)
{
	BandScanState *state = (BandScanState *) node;

	if (state->file != NULL)
		BufFileClose(state->file);
}
