/*
 * threshold_bounds.c
 *	  The bounds of a threshold stage, and where a key stands against them.
 *
 * The bounds are stored beside the parameters that they were computed from, so a row is retracted
 * by the very values that it was added by.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "executor/executor.h"
#include "utils/datum.h"

#include "operators/state.h"
#include "operators/threshold_bounds.h"
#include "row/delta.h"

/* The argument of reaches_value(). */
typedef struct Cut
{
	Bound *bound;
	Datum value;
	int least; /* 0 to find the first key at or above the value, 1 for the first above it */
} Cut;

static void init_bound(Bound *bound, const ThresholdStage *stage, const ThresholdTest *test);
static ExprState *compile(Bounds *bounds, Expr *expr);
static NullableDatum evaluate(Bounds *bounds, ExprState *expr, int number);
static int compare_with(Bound *bound, Row row, Datum value);
static void find_cuts(Bound *bound, MultisetCursor *rows, Datum value, int64 *cuts);
static bool reaches_value(Row row, void *cut);
static int compare_ranks(const void *a, const void *b);

/* Reads a stage's bounds as the last batch left them, into the current memory context. */
Bounds *
bounds_read(OperatorContext *context, const ThresholdStage *stage)
{
	Bounds *bounds = palloc(sizeof(Bounds));
	TupleDesc desc = stage->bounds->desc;
	int nparameters = stage->parameters->natts;
	State *state = state_open(context, stage->bounds, NULL);
	Row row = row_create(desc->natts);
	const Row *stored = state_get(state, row);

	if (stored != NULL)
		row_copy_into(row, desc, desc->natts, *stored);
	else
		memset(row.nulls, true, desc->natts * sizeof(bool));
	state_close(state);

	*bounds = (Bounds){
		.stage = stage,
		.each = palloc0(list_length(stage->tests) * sizeof(Bound)),
		.count = list_length(stage->tests),
		.have_floors = true,
		.parameters = row,
		.were_evaluated = DatumGetBool(row.values[desc->natts - 2]),
		.settled = {.value = row.values[desc->natts - 1], .isnull = row.nulls[desc->natts - 1]},
		.memory = CurrentMemoryContext};
	for (int i = 0; i < bounds->count; i++)
	{
		Bound *bound = &bounds->each[i];

		init_bound(bound, stage, list_nth(stage->tests, i));
		bound->old = (NullableDatum){.value = row.values[nparameters + i],
									 .isnull = row.nulls[nparameters + i]};
		bounds->have_floors &= bound->test->floor != NULL;
	}
	return bounds;
}

/* Stores the parameters, and the bounds if those have been evaluated. */
void
bounds_write(OperatorContext *context, const Bounds *bounds)
{
	const ThresholdStage *stage = bounds->stage;
	int ncolumns = stage->bounds->desc->natts;
	int nparameters = stage->parameters->natts;
	State *state = state_open(context, stage->bounds, NULL);
	Row row = row_create(ncolumns);

	row_copy_into(row, stage->parameters, nparameters, bounds->parameters);
	for (int i = 0; i < bounds->count; i++)
	{
		row.values[nparameters + i] = bounds->each[i].value.value;
		row.nulls[nparameters + i] = !bounds->are_evaluated || bounds->each[i].value.isnull;
	}
	row_set(row, ncolumns - 1, BoolGetDatum(bounds->are_evaluated));
	row.values[ncolumns - 1] = bounds->settled.value;
	row.nulls[ncolumns - 1] = bounds->settled.isnull;
	state_put(state, row);
	state_close(state);
}

/* Frees what evaluating the bounds has needed. */
void
bounds_free(Bounds *bounds)
{
	if (bounds->executor == NULL)
		return;
	ExecDropSingleTupleTableSlot(bounds->slot);
	FreeExecutorState(bounds->executor);
}

/* Takes a copy of new parameters.  The bounds must not have been evaluated in this batch. */
void
bounds_set_parameters(Bounds *bounds, Row parameters)
{
	MemoryContext previous = MemoryContextSwitchTo(bounds->memory);
	TupleDesc desc = bounds->stage->parameters;

	bounds->parameters = row_copy(desc, desc->natts, parameters);
	bounds->are_changed = true;
	MemoryContextSwitchTo(previous);
}

/* Gives each bound its present value and floor, unless it has them.  This can raise an error. */
void
bounds_evaluate(Bounds *bounds)
{
	bool are_stored = bounds->were_evaluated && !bounds->are_changed;

	if (bounds->are_evaluated)
		return;
	for (int i = 0; i < bounds->count; i++)
	{
		Bound *bound = &bounds->each[i];

		bound->value = are_stored ? bound->old : bounds_evaluate_one(bounds, bound);
		bound->floor = bound->value.value;
		if (bounds->have_floors && !equal(bound->test->floor, bound->test->bound))
			bound->floor = evaluate(bounds, compile(bounds, bound->test->floor), i).value;
	}
	bounds->are_evaluated = true;
	bounds->are_changed = !are_stored;
}

/* The value of one bound for the present parameters. */
NullableDatum
bounds_evaluate_one(Bounds *bounds, Bound *bound)
{
	if (bound->compiled == NULL)
		bound->compiled = compile(bounds, bound->test->bound);
	return evaluate(bounds, bound->compiled, (int) (bound - bounds->each));
}

/* Whether no later value of any of the evaluated bounds can change a row's results. */
bool
bounds_are_above_for_good(Bounds *bounds, Row row)
{
	if (!bounds->have_floors)
		return false;
	for (int i = 0; i < bounds->count; i++)
	{
		Bound *bound = &bounds->each[i];
		int side = compare_with(bound, row, bound->floor);

		if (side > 0 || (side == 0 && bound->passes[0] != bound->passes[1]))
			return false;
	}
	return true;
}

/* Notes that the rows up to this one's key are not stored.  The key must exceed the last such. */
void
bounds_settle(Bounds *bounds, Row row)
{
	const ThresholdStage *stage = bounds->stage;
	Form_pg_attribute key = TupleDescAttr(stage->rows->desc, stage->key_column - 1);
	MemoryContext previous = MemoryContextSwitchTo(bounds->memory);

	if (!bounds->settled.isnull && !key->attbyval)
		pfree(DatumGetPointer(bounds->settled.value));
	bounds->settled = (NullableDatum){
		.value = value_copy(row.values[stage->key_column - 1], key->attbyval, key->attlen)};
	bounds->are_changed = true;
	MemoryContextSwitchTo(previous);
}

/* Whether a row, whose key is not null, passes a bound's test against this value. */
bool
bound_is_passed(Bound *bound, Row row, Datum value)
{
	return bound->passes[compare_with(bound, row, value) + 1];
}

/*
 * Finds the stored rows whose result changes if a bound goes from its old value to this one.
 * Returns the number of ranges, none of which is empty unless it ends beyond the last row.
 *
 * A result changes only at a cut, and the rows that change are those with an odd number of the old
 * and new cuts before them.  Null counts as false here, which is all the same to a required test.
 */
int
bound_find_crossed(Bound *bound, MultisetCursor *rows, NullableDatum value, RankRange *ranges)
{
	const NullableDatum ends[] = {bound->old, value};
	int64 cuts[2 * MAX_CROSSED_RANGES] = {0};
	int count = 0;

	if (bound->old.isnull != value.isnull && !bound->test->is_required)
	{
		ranges[0] = (RankRange){.start = 0, .end = PG_INT64_MAX};
		return 1;
	}
	for (size_t i = 0; i < lengthof(ends); i++)
	{
		if (!ends[i].isnull)
			find_cuts(bound, rows, ends[i].value, &cuts[2 * i]);
		else if (bound->test->is_negated)
			cuts[2 * i + 1] = PG_INT64_MAX;
	}

	qsort(cuts, lengthof(cuts), sizeof(int64), compare_ranks);
	for (size_t i = 0; i < lengthof(cuts); i += 2)
	{
		if (cuts[i] < cuts[i + 1])
			ranges[count++] = (RankRange){.start = cuts[i], .end = cuts[i + 1]};
	}
	return count;
}

/* Prepares a Bound to compare keys. */
static void
init_bound(Bound *bound, const ThresholdStage *stage, const ThresholdTest *test)
{
	int strategy = test->strategy;

	bound->test = test;
	bound->key_position = stage->key_column - 1;
	bound->collation = TupleDescAttr(stage->rows->desc, bound->key_position)->attcollation;
	fmgr_info(test->comparator, &bound->comparator);
	bound->passes[0] = (strategy < BTEqualStrategyNumber) != test->is_negated;
	bound->passes[1] = (strategy != BTLessStrategyNumber && strategy != BTGreaterStrategyNumber) !=
					   test->is_negated;
	bound->passes[2] = (strategy > BTEqualStrategyNumber) != test->is_negated;
}

/* Prepares an expression of the parameters for evaluate(). */
static ExprState *
compile(Bounds *bounds, Expr *expr)
{
	if (bounds->executor == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(bounds->memory);

		bounds->executor = CreateExecutorState();
		bounds->slot = MakeSingleTupleTableSlot(bounds->stage->parameters, &TTSOpsVirtual);
		MemoryContextSwitchTo(previous);
	}
	return ExecPrepareExpr(expr, bounds->executor);
}

/*
 * Evaluates an expression of the type of the bound with this number, from 0, and keeps the value.
 */
static NullableDatum
evaluate(Bounds *bounds, ExprState *expr, int number)
{
	int nparameters = bounds->stage->parameters->natts;
	Form_pg_attribute type = TupleDescAttr(bounds->stage->bounds->desc, nparameters + number);
	ExprContext *context = GetPerTupleExprContext(bounds->executor);
	MemoryContext previous = MemoryContextSwitchTo(bounds->memory);
	NullableDatum result;

	ExecClearTuple(bounds->slot);
	memcpy(bounds->slot->tts_values, bounds->parameters.values, nparameters * sizeof(Datum));
	memcpy(bounds->slot->tts_isnull, bounds->parameters.nulls, nparameters * sizeof(bool));
	context->ecxt_scantuple = ExecStoreVirtualTuple(bounds->slot);
	result.value = ExecEvalExprSwitchContext(expr, context, &result.isnull);
	if (!result.isnull)
		result.value = value_copy(result.value, type->attbyval, type->attlen);
	ResetExprContext(context);
	MemoryContextSwitchTo(previous);
	return result;
}

/* -1, 0 or 1 as a row's key is below, at or above a value of a bound's type. */
static int
compare_with(Bound *bound, Row row, Datum value)
{
	int32 result = DatumGetInt32(FunctionCall2Coll(&bound->comparator, bound->collation,
												   row.values[bound->key_position], value));

	return (result > 0) - (result < 0);
}

/* Finds the ranks at which the rows that pass a bound's test start and end; for <>, those that
 * fail. */
static void
find_cuts(Bound *bound, MultisetCursor *rows, Datum value, int64 *cuts)
{
	int count = 0;

	if (bound->passes[0] && !bound->test->is_negated)
		cuts[count++] = 0;
	for (int least = 0; least <= 1; least++)
	{
		Cut cut = {.bound = bound, .value = value, .least = least};

		if (bound->passes[least] == bound->passes[least + 1])
			continue;
		multiset_seek_first(rows, reaches_value, &cut);
		cuts[count++] = multiset_rank(rows);
	}
	if (count == 1)
		cuts[count] = PG_INT64_MAX;
}

/* The MultisetTest that finds a Cut. */
static bool
reaches_value(Row row, void *cut)
{
	const Cut *wanted = cut;

	return compare_with(wanted->bound, row, wanted->value) >= wanted->least;
}

/* A qsort() comparator of int64s. */
static int
compare_ranks(const void *a, const void *b)
{
	int64 left = *(const int64 *) a;
	int64 right = *(const int64 *) b;

	return (left > right) - (left < right);
}
