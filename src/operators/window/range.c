/*
 * range.c
 *	  Applies the offset of a RANGE frame.
 */
#include "postgres.h"

#include "operators/window/window.h"

/* A test for the start or the end of a frame; NULL unless that is a RANGE offset. */
RangeTest *
range_test_create(const Window *window, const FrameBound *bound, bool is_end)
{
	const StateTable *table = window->stage->table;
	RangeTest *test;

	if (bound->unit != BOUND_RANGE)
		return NULL;
	test = palloc(sizeof(RangeTest));
	*test = (RangeTest){.window = window,
						.bound = bound,
						.is_end = is_end,
						.key = list_nth(table->order, window_partition_keys(window->stage))};
	test->collation = TupleDescAttr(table->desc, test->key->column - 1)->attcollation;
	fmgr_info(bound->in_range, &test->in_range);
	return test;
}

/* Whether another row of its partition comes before the start, or the end, of a row's frame. */
bool
range_test_precedes(RangeTest *test, Row current, Row other)
{
	int position = test->key->column - 1;
	bool descending = test->key->descending;
	bool is_inside;

	/* The frame of a null has all nulls, and no other frame has any. */
	if (current.nulls[position] || other.nulls[position])
	{
		int result = row_order_compare_first(sequence_order(test->window->sequence),
											 window_peer_keys(test->window->stage), other, current);

		return test->is_end ? result <= 0 : result < 0;
	}
	is_inside = DatumGetBool(FunctionCall5Coll(
		&test->in_range, test->collation, other.values[position], current.values[position],
		test->bound->range, BoolGetDatum((test->bound->offset < 0) != descending),
		BoolGetDatum(test->is_end != descending)));
	return is_inside == test->is_end;
}
