/*
 * subquery.c
 *	  The operator for a subquery's result, which has at most one row for each key.
 *
 * Blocks left-join its table, so to them a key without a row has a row of NULLs.
 * Its changes say so too: a row that comes takes the place of that one.  Terms rely
 * on exactly one retraction and one addition for each key that has changed.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "compat/compat.h"
#include "operators/operator.h"
#include "operators/state.h"
#include "plan/plan.h"
#include "row/delta.h"
#include "row/row_key.h"

static Delta *subquery_finish(Operator *self, DeltaForm form);
static void complete_changes(const Collection *probe, Delta *changes, const RowKey *key,
							 Delta *output);

const OperatorMethods subquery_operator = {
	.begin = collector_begin,
	.finish = subquery_finish,
	.is_portable = operator_is_always_portable,
};

/* Stores the subquery's rows, and returns their changes as a left join sees them. */
static Delta *
subquery_finish(Operator *self, DeltaForm form)
{
	const Collection *probe = self->stage->output;
	Delta *input = collector_input(self);
	Delta *output = delta_create(probe->desc);

	input->form = DELTA_RAW;
	state_apply(self->context, probe->table, true, &input);
	if (!self->context->terms.filling)
	{
		/* A key may come back as 1.00 after it went as 1.0. */
		RowKey *key = row_key_create(probe->desc, probe->key, MATCH_EQUALITY);

		input = delta_consolidate(input, key);
		complete_changes(probe, input, key, output);
	}
	delta_destroy(input);
	output->form = DELTA_NET;
	return output;
}

/*
 * Outputs paired changes as a retraction and an addition for each key, with a row of NULLs for the
 * one that is missing.  Keys whose values stay the same are left out.
 */
static void
complete_changes(const Collection *probe, Delta *changes, const RowKey *key, Delta *output)
{
	int nvalues = probe->desc->natts - list_length(probe->key);
	RowKey *values = row_key_create(probe->desc, first_columns(nvalues), MATCH_IMAGE);
	Row absent = row_create(probe->desc->natts);
	MemoryContext scratch = scratch_create();
	MemoryContext previous;
	DeltaCursor cursor = {0};
	bool has_row;

	delta_rewind(&cursor, changes);
	previous = MemoryContextSwitchTo(scratch);
	has_row = delta_next(&cursor);
	while (has_row)
	{
		Row row = cursor.row;
		int64 weight = cursor.weight;
		Row opposite = absent;
		bool is_pair;

		has_row = delta_next(&cursor);
		is_pair = has_row && weight < 0 && row_key_equal(key, row, cursor.row);
		if (is_pair)
			opposite = cursor.row;
		for (int i = 0; i < probe->desc->natts; i++)
		{
			absent.values[i] = row.values[i];
			absent.nulls[i] = row.nulls[i] || i < nvalues;
		}
		if (!row_key_equal(values, row, opposite))
		{
			delta_add(output, row, weight);
			delta_add(output, opposite, -weight);
		}
		if (is_pair)
			has_row = delta_next(&cursor);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
}
