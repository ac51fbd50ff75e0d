/*
 * threshold.c
 *	  The operator that compares the keys of rows with bounds, and revises the rows that a bound
 *	  passes when it moves.
 *
 * A batch first retracts rows by the old bounds.  It then moves the bounds over the rows that
 * remain, and adds rows by the new ones.  So no row meets a bound that it never coexisted with, and
 * a bound is not evaluated once the last row that needs it has gone.
 *
 * A row is not stored if its results cannot change: if its key is null, or is *settled*, which
 * means below all that the bounds can yet become.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "multiset/multiset.h"
#include "operators/operator.h"
#include "operators/state.h"
#include "operators/threshold_bounds.h"
#include "plan/stages/threshold.h"
#include "row/delta.h"
#include "row/row_sorter.h"
#include "util/assertions.h"
#include "util/broken.h"

typedef struct ThresholdOperator
{
	Operator base;
	const ThresholdStage *stage;
	MemoryContext memory;
	Bounds *bounds;
	Multiset *rows;
	const RowOrder *order;
	Delta *parameter_changes; /* NULL once they are applied */
	Delta *row_changes;		  /* a fill has none, since it takes rows as they come */
	Delta *output;
	Row results[2]; /* of one row, by RowVersion; each is a row of the output */
	Row settled;	/* has the greatest settled key */
} ThresholdOperator;

typedef enum RowVersion
{
	BY_OLD_BOUNDS,
	BY_NEW_BOUNDS
} RowVersion;

static Operator *threshold_begin(OperatorContext *context, const Stage *stage);
static void take_row(RowSink *sink, Row row, int64 weight);
static Delta *threshold_finish(Operator *base, DeltaForm form);
static void apply_parameters(ThresholdOperator *self);
static void apply_changes(ThresholdOperator *self, Delta *changes, RowVersion version);
static void retract_row(ThresholdOperator *self, Row row, int64 weight);
static void add_row(ThresholdOperator *self, Row row, int64 weight);
static void move_bounds(ThresholdOperator *self);
static void revise_rows(ThresholdOperator *self, MultisetCursor *cursor, RankRange range);
static void drop_settled_rows(ThresholdOperator *self, MultisetCursor *cursor);
static bool is_settled(ThresholdOperator *self, Row row);
static bool test_row(ThresholdOperator *self, Row row, RowVersion version, bool is_below);
static int compare_ranges(const void *a, const void *b);
static int threshold_count_unmoved(OperatorContext *context, const Stage *stage,
								   const Collection *probe, const NullableDatum *values,
								   int nvalues);
static bool would_cross(Bounds *bounds, MultisetCursor *cursor, const Collection *probe,
						NullableDatum value);

const OperatorMethods threshold_operator = {
	.begin = threshold_begin,
	.finish = threshold_finish,
	.is_portable = operator_is_always_portable,
	.count_unmoved = threshold_count_unmoved,
};

/* Reads the stage's bounds, and opens its rows. */
static Operator *
threshold_begin(OperatorContext *context, const Stage *stage)
{
	ThresholdOperator *self = palloc(sizeof(ThresholdOperator));
	const ThresholdStage *threshold = (const ThresholdStage *) stage;
	int ncolumns = stage->output->desc->natts;

	*self = (ThresholdOperator){.base = {.sink.put = take_row, .context = context, .stage = stage},
								.stage = threshold,
								.memory = CurrentMemoryContext,
								.bounds = bounds_read(context, threshold),
								.rows = state_open_packed(context, threshold->rows),
								.parameter_changes = delta_create(threshold->parameters),
								.row_changes = delta_create(threshold->rows->desc),
								.output = delta_create(stage->output->desc),
								.results = {row_create(ncolumns), row_create(ncolumns)},
								.settled = row_create(threshold->rows->desc->natts)};
	self->order = multiset_order(self->rows);
	return &self->base;
}

/* The operator's RowSink.  All changes to the parameters come before the first row. */
static void
take_row(RowSink *sink, Row row, int64 weight)
{
	ThresholdOperator *self = (ThresholdOperator *) sink;
	int ncolumns = self->stage->rows->desc->natts;

	if (!row.nulls[self->base.stage->input_desc->natts - 1])
		delta_add(self->parameter_changes,
				  (Row){.values = row.values + ncolumns, .nulls = row.nulls + ncolumns}, weight);
	else if (!self->base.context->terms.filling || weight < 0)
		delta_add(self->row_changes, row, weight);
	else
	{
		apply_parameters(self);
		add_row(self, row, weight);
	}
}

/* Applies the changes to the rows and the bounds, and returns the changes to the results. */
static Delta *
threshold_finish(Operator *base, DeltaForm form)
{
	ThresholdOperator *self = (ThresholdOperator *) base;
	Delta *changes = delta_in_order(self->row_changes, self->order);
	DeltaCursor cursor = {0};

	apply_parameters(self);
	if (base->context->terms.filling)
	{
		/* The rows that on_error withholds from a table come as retractions. */
		delta_rewind(&cursor, changes);
		while (delta_next(&cursor))
			add_row(self, cursor.row, cursor.weight);
	}
	else
	{
		apply_changes(self, changes, BY_OLD_BOUNDS);
		if (self->bounds->are_changed)
			move_bounds(self);
		apply_changes(self, changes, BY_NEW_BOUNDS);
	}
	if (self->bounds->are_changed)
		bounds_write(base->context, self->bounds);

	self->output->form = base->context->terms.filling && changes->rows > 0 ? DELTA_RAW : DELTA_NET;
	delta_destroy(changes);
	bounds_free(self->bounds);
	multiset_close(self->rows);
	return self->output;
}

/* Gives the bounds the new row of parameters, if there is one and they do not have it yet. */
static void
apply_parameters(ThresholdOperator *self)
{
	MemoryContext previous;
	DeltaCursor cursor = {0};
	Delta *changes;

	if (self->parameter_changes == NULL)
		return;
	previous = MemoryContextSwitchTo(self->memory);
	changes = delta_consolidate(self->parameter_changes, NULL);
	self->parameter_changes = NULL;
	StreamAssert(changes->magnitude - changes->retractions <= 1);
	delta_rewind(&cursor, changes);
	while (delta_next(&cursor))
	{
		if (cursor.weight > 0)
			bounds_set_parameters(self->bounds, cursor.row);
	}
	delta_destroy(changes);
	MemoryContextSwitchTo(previous);
}

/* Applies the retractions among net changes by the old bounds, or the additions by the new. */
static void
apply_changes(ThresholdOperator *self, Delta *changes, RowVersion version)
{
	MemoryContext scratch = scratch_create();
	MemoryContext previous;
	DeltaCursor cursor = {0};

	delta_rewind(&cursor, changes);
	previous = MemoryContextSwitchTo(scratch);
	while (delta_next(&cursor))
	{
		if (cursor.weight < 0 && version == BY_OLD_BOUNDS)
			retract_row(self, cursor.row, cursor.weight);
		else if (cursor.weight > 0 && version == BY_NEW_BOUNDS)
			add_row(self, cursor.row, cursor.weight);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
}

/* Removes copies of a row, and retracts the result that it had. */
static void
retract_row(ThresholdOperator *self, Row row, int64 weight)
{
	bool is_below = false;

	if (!row.nulls[self->stage->key_column - 1])
	{
		is_below = is_settled(self, row);
		if (!is_below && !self->bounds->were_evaluated)
			report_broken("a row to retract is not in the stream's state");
		if (!is_below)
			multiset_add(self->rows, row, weight);
	}
	if (test_row(self, row, BY_OLD_BOUNDS, is_below))
		delta_add(self->output, self->results[BY_OLD_BOUNDS], weight);
}

/* Outputs the result of a new row, and stores the row if that can change. */
static void
add_row(ThresholdOperator *self, Row row, int64 weight)
{
	bool is_below = false;

	if (!row.nulls[self->stage->key_column - 1] && !(is_below = is_settled(self, row)))
	{
		bounds_evaluate(self->bounds);
		is_below = bounds_are_above_for_good(self->bounds, row);
		if (is_below)
			bounds_settle(self->bounds, row);
		else
			multiset_add(self->rows, row, weight);
	}
	if (test_row(self, row, BY_NEW_BOUNDS, is_below))
		delta_add(self->output, self->results[BY_NEW_BOUNDS], weight);
}

/* Revises the stored rows whose results differ under the new parameters. */
static void
move_bounds(ThresholdOperator *self)
{
	Bounds *bounds = self->bounds;
	MultisetCursor *cursor = multiset_cursor(self->rows);
	RankRange *ranges = palloc(bounds->count * MAX_CROSSED_RANGES * sizeof(RankRange));
	int64 reached = 0;
	int count = 0;

	multiset_flush(self->rows);
	if (multiset_is_empty(cursor))
		return;
	bounds_evaluate(bounds);
	for (int i = 0; i < bounds->count; i++)
		count +=
			bound_find_crossed(&bounds->each[i], cursor, bounds->each[i].value, &ranges[count]);

	qsort(ranges, count, sizeof(RankRange), compare_ranges);
	for (int i = 0; i < count; i++)
	{
		if (ranges[i].end <= reached)
			continue;
		ranges[i].start = Max(ranges[i].start, reached);
		revise_rows(self, cursor, ranges[i]);
		reached = ranges[i].end;
	}
	if (bounds->have_floors)
		drop_settled_rows(self, cursor);
}

/* Outputs the changes to the results of a range of stored rows. */
static void
revise_rows(ThresholdOperator *self, MultisetCursor *cursor, RankRange range)
{
	MemoryContext scratch = scratch_create();
	MemoryContext previous = MemoryContextSwitchTo(scratch);

	multiset_seek_rank(cursor, range.start);
	for (int64 rank = range.start; rank < range.end && multiset_next(cursor); rank += cursor->count)
	{
		if (test_row(self, cursor->row, BY_OLD_BOUNDS, false))
			delta_add(self->output, self->results[BY_OLD_BOUNDS], -cursor->count);
		if (test_row(self, cursor->row, BY_NEW_BOUNDS, false))
			delta_add(self->output, self->results[BY_NEW_BOUNDS], cursor->count);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
}

/* Removes the stored rows that the bounds have left behind for good. */
static void
drop_settled_rows(ThresholdOperator *self, MultisetCursor *cursor)
{
	MemoryContext scratch = scratch_create();
	MemoryContext previous = MemoryContextSwitchTo(scratch);

	multiset_seek_rank(cursor, 0);
	while (multiset_next(cursor) && bounds_are_above_for_good(self->bounds, cursor->row))
	{
		bounds_settle(self->bounds, cursor->row);
		multiset_add(self->rows, cursor->row, -cursor->count);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
}

/* Whether a row's key, which is not null, is among those that are no longer stored. */
static bool
is_settled(ThresholdOperator *self, Row row)
{
	if (self->bounds->settled.isnull)
		return false;
	row_set(self->settled, self->stage->key_column, self->bounds->settled.value);
	return row_order_compare_first(self->order, 1, row, self->settled) <= 0;
}

/*
 * Returns whether a row passes all required tests, and if so leaves its row of output in "results".
 * With is_below, the row is settled, and the bounds need no values.
 */
static bool
test_row(ThresholdOperator *self, Row row, RowVersion version, bool is_below)
{
	Row result = self->results[version];
	bool has_key = !row.nulls[self->stage->key_column - 1];
	int column = 0;

	for (int i = 0; i < self->bounds->count; i++)
	{
		Bound *bound = &self->bounds->each[i];
		NullableDatum value = version == BY_OLD_BOUNDS ? bound->old : bound->value;
		bool is_null = !is_below && (!has_key || value.isnull);
		bool passes =
			is_below ? bound->passes[0] : !is_null && bound_is_passed(bound, row, value.value);

		if (bound->test->is_required && !passes)
			return false;
		if (bound->test->is_required)
			continue;
		result.values[column] = BoolGetDatum(passes);
		result.nulls[column++] = is_null;
	}
	for (int i = 0; column < self->output->desc->natts; i++, column++)
	{
		result.values[column] = row.values[i];
		result.nulls[column] = row.nulls[i];
	}
	return true;
}

/* A qsort() comparator that orders RankRanges by their starts. */
static int
compare_ranges(const void *a, const void *b)
{
	int64 left = ((const RankRange *) a)->start;
	int64 right = ((const RankRange *) b)->start;

	return (left > right) - (left < right);
}

/* Counts the leading values of a clock's probe to which it could move with no row crossing. */
static int
threshold_count_unmoved(OperatorContext *context, const Stage *stage, const Collection *probe,
						const NullableDatum *values, int nvalues)
{
	const ThresholdStage *threshold = (const ThresholdStage *) stage;
	Bounds *bounds;
	Multiset *rows;
	MultisetCursor *cursor;
	int count = 0;
	ListCell *cell;

	/* The block of the rows may read the probe too. */
	foreach(cell, ((const SelectBlock *) lsecond(stage->blocks))->inputs)
	{
		if (((const BlockInput *) lfirst(cell))->collection == probe)
			return 0;
	}

	bounds = bounds_read(context, threshold);
	rows = state_open_packed(context, threshold->rows);
	cursor = multiset_cursor(rows);
	if (multiset_is_empty(cursor))
		count = nvalues;
	while (count < nvalues && !would_cross(bounds, cursor, probe, values[count]))
		count++;
	multiset_close(rows);
	bounds_free(bounds);
	return count;
}

/* Whether a stored row may change its results if the one column of a probe takes this value. */
static bool
would_cross(Bounds *bounds, MultisetCursor *cursor, const Collection *probe, NullableDatum value)
{
	Bitmapset *changed = NULL;
	RankRange ranges[MAX_CROSSED_RANGES];
	ListCell *cell;

	foreach(cell, bounds->stage->probes)
	{
		if (lfirst(cell) != probe)
			continue;
		bounds->parameters.values[foreach_current_index(cell)] = value.value;
		bounds->parameters.nulls[foreach_current_index(cell)] = value.isnull;
		changed = bms_add_member(changed, foreach_current_index(cell) + 1);
	}
	for (int i = 0; i < bounds->count; i++)
	{
		Bound *bound = &bounds->each[i];

		if (bms_overlap(bound->test->parameters, changed) &&
			(bound->test->reads_several_clocks ||
			 bound_find_crossed(bound, cursor, bounds_evaluate_one(bounds, bound), ranges) > 0))
			return true;
	}
	return false;
}
