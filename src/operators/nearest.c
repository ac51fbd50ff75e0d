/*
 * nearest.c
 *	  The operator that pairs each outer value with the nearest inner values of its key.
 *
 * The stage's order puts inner values before the outer ones that they match.  So a changed inner
 * value concerns only the outer values from there to the next inner value, or to the nth next if n
 * are wanted.  Those lose the matches that they had before the batch, and gain those after it.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "utils/memutils.h"

#include "multiset/multiset.h"
#include "operators/operator.h"
#include "operators/state.h"
#include "plan/stages/nearest.h"
#include "row/delta.h"
#include "row/row_sorter.h"
#include "row/sort.h"

typedef struct NearestOperator
{
	Operator base;
	const NearestStage *stage;
	Delta *inner_changes;
	Delta *outer_changes;
} NearestOperator;

/* A RowSink that takes outer rows, and outputs their matches. */
typedef struct Matcher
{
	RowSink sink;
	const NearestStage *stage;
	const RowOrder *order;
	MultisetCursor *inner;
	int sign;
	Delta *output;
} Matcher;

static Operator *nearest_begin(OperatorContext *context, const Stage *stage);
static void take_row(RowSink *sink, Row row, int64 weight);
static Delta *nearest_finish(Operator *self, DeltaForm form);
static Delta *find_affected(const Matcher *matcher, Multiset *outer_rows, Delta *changes);
static void add_affected(const Matcher *matcher, MultisetCursor *outer, Row change, const Row *next,
						 Delta *affected);
static void output_matches(RowSink *sink, Row row, int64 weight);
static bool step_over_value(const Matcher *matcher, Row key, Row *value, bool is_forward);
static bool is_strict(const NearestStage *stage);

const OperatorMethods nearest_operator = {
	.begin = nearest_begin,
	.finish = nearest_finish,
	.is_portable = operator_is_always_portable,
};

/* Starts collecting the changes of the two sides. */
static Operator *
nearest_begin(OperatorContext *context, const Stage *stage)
{
	NearestOperator *self = palloc(sizeof(NearestOperator));
	const NearestStage *nearest = (const NearestStage *) stage;

	*self = (NearestOperator){.base = {.sink.put = take_row, .context = context, .stage = stage},
							  .stage = nearest,
							  .inner_changes = delta_create(nearest->inner->desc),
							  .outer_changes = delta_create(nearest->outer->desc)};
	return &self->base;
}

/* A RowSink that keeps a row with the others of its side, unless it has a null and cannot match. */
static void
take_row(RowSink *sink, Row row, int64 weight)
{
	NearestOperator *self = (NearestOperator *) sink;
	int nkeys = self->stage->nkeys;

	for (int i = 0; i < nkeys + NEAREST_VALUE; i++)
	{
		if (row.nulls[i])
			return;
	}
	delta_add(row.nulls[nkeys + NEAREST_OUTER - 1] ? self->inner_changes : self->outer_changes, row,
			  weight);
}

/* Stores the changes of both sides, and returns the changes to the matches. */
static Delta *
nearest_finish(Operator *self, DeltaForm form)
{
	NearestOperator *nearest = (NearestOperator *) self;
	Multiset *inner = state_open_packed(self->context, nearest->stage->inner);
	Multiset *outer = state_open_packed(self->context, nearest->stage->outer);
	Matcher matcher = {.sink.put = output_matches,
					   .stage = nearest->stage,
					   .order = multiset_order(inner),
					   .inner = multiset_cursor(inner),
					   .sign = -1,
					   .output = delta_create(self->stage->output->desc)};
	Delta *inner_changes = delta_in_order(nearest->inner_changes, matcher.order);
	Delta *outer_changes = delta_in_order(nearest->outer_changes, matcher.order);
	Delta *affected = find_affected(&matcher, outer, inner_changes);

	delta_replay(affected, &matcher.sink);
	delta_replay(inner_changes, multiset_sink(inner));
	multiset_flush(inner);
	matcher.sign = 1;
	delta_replay(affected, &matcher.sink);
	delta_replay(outer_changes, &matcher.sink);
	delta_replay(outer_changes, multiset_sink(outer));

	delta_destroy(affected);
	delta_destroy(inner_changes);
	delta_destroy(outer_changes);
	multiset_close(inner);
	multiset_close(outer);
	return matcher.output;
}

/* The stored outer rows whose matches these sorted changes to the inner rows can alter. */
static Delta *
find_affected(const Matcher *matcher, Multiset *outer_rows, Delta *changes)
{
	Delta *affected = delta_create(changes->desc);
	MultisetCursor *outer = multiset_cursor(outer_rows);
	MemoryContext scratch = scratch_create();
	MemoryContext previous;
	DeltaCursor cursor = {0};
	bool has_row;

	delta_rewind(&cursor, changes);
	previous = MemoryContextSwitchTo(scratch);
	has_row = delta_next(&cursor);
	while (has_row)
	{
		Row change = cursor.row;

		has_row = delta_next(&cursor);
		add_affected(matcher, outer, change, has_row ? &cursor.row : NULL, affected);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
	return affected;
}

/*
 * Adds the outer rows for which one changed inner row is near enough, and nearer than the next
 * changed one, which may be NULL.  The inner rows in between are the same before and after.
 */
static void
add_affected(const Matcher *matcher, MultisetCursor *outer, Row change, const Row *next,
			 Delta *affected)
{
	const NearestStage *stage = matcher->stage;
	int ncolumns = stage->nkeys + NEAREST_VALUE;
	const Row *end = next;
	Row further = {0};
	int64 passed = 0;

	multiset_seek_after(matcher->inner, change, ncolumns);
	while (step_over_value(matcher, change, &further, true) &&
		   (next == NULL || row_order_compare_first(matcher->order, ncolumns, further, *next) < 0))
	{
		if (++passed < stage->rule.count)
			continue;
		end = &further;
		break;
	}

	if (is_strict(stage))
		multiset_seek_after(outer, change, ncolumns);
	else
		multiset_seek_before(outer, change, ncolumns);
	while (multiset_next_within(outer, change, stage->nkeys))
	{
		int comparison =
			end != NULL ? row_order_compare_first(matcher->order, ncolumns, outer->row, *end) : -1;

		if (comparison > 0 || (comparison == 0 && !is_strict(stage)))
			break;
		delta_add(affected, outer->row, outer->count);
	}
}

/* The RowSink of a Matcher. */
static void
output_matches(RowSink *sink, Row row, int64 weight)
{
	const Matcher *matcher = (const Matcher *) sink;
	const NearestStage *stage = matcher->stage;
	int ncolumns = stage->nkeys + NEAREST_VALUE;
	Row output = row_alias(row, ncolumns, stage->nkeys + NEAREST_MATCH);
	Row match = {0};

	if (is_strict(stage))
		multiset_seek_before(matcher->inner, row, ncolumns);
	else
		multiset_seek_after(matcher->inner, row, ncolumns);
	for (int64 i = 0; i < stage->rule.count && step_over_value(matcher, row, &match, false); i++)
	{
		row_set(output, stage->nkeys + NEAREST_MATCH, match.values[ncolumns - 1]);
		delta_add(matcher->output, output, matcher->sign * weight);
	}
}

/*
 * Moves the inner cursor to the key's next row that differs in value from *value, which has no
 * values at first, and copies the row to there.  Returns false if the key has no more.
 */
static bool
step_over_value(const Matcher *matcher, Row key, Row *value, bool is_forward)
{
	MultisetCursor *cursor = matcher->inner;
	int nkeys = matcher->stage->nkeys;

	while (is_forward ? multiset_next_within(cursor, key, nkeys)
					  : multiset_previous_within(cursor, key, nkeys))
	{
		if (value->values != NULL && row_order_compare_first(matcher->order, nkeys + NEAREST_VALUE,
															 cursor->row, *value) == 0)
			continue;
		*value = row_copy(matcher->stage->inner->desc, nkeys + NEAREST_VALUE, cursor->row);
		return true;
	}
	return false;
}

/* Whether an inner value does not match an equal outer one. */
static bool
is_strict(const NearestStage *stage)
{
	return stage->rule.strategy == BTLessStrategyNumber ||
		   stage->rule.strategy == BTGreaterStrategyNumber;
}
