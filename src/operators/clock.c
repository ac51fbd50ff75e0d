/*
 * clock.c
 *	  The operator that passes on the changes to a clock subquery.
 *
 * Its input is not a change, but all rows that the subquery has at the batch's clock.
 */
#include "postgres.h"

#include "operators/clock.h"
#include "operators/state.h"
#include "row/row_key.h"

static Delta *clock_finish(Operator *self, DeltaForm form);

const OperatorMethods clock_operator = {
	.begin = collector_begin,
	.finish = clock_finish,
	.is_portable = operator_is_always_portable,
};

/* The changes from a clock stage's stored rows to these, which are consumed.  Writes nothing. */
Delta *
clock_subtract_stored(OperatorContext *context, const Stage *stage, Delta *rows)
{
	Locator by_scanning = {0};
	State *stored = state_open(context, stage->output->table, &by_scanning);

	state_search(stored, row_create(rows->desc->natts));
	while (state_next(stored))
		delta_add(rows, stored->row, -1);
	state_close(stored);
	rows->form = DELTA_RAW;
	return delta_consolidate(rows, NULL);
}

/* Stores the subquery's present rows, and returns their changes. */
static Delta *
clock_finish(Operator *self, DeltaForm form)
{
	const Collection *output = self->stage->output;
	Delta *changes = clock_subtract_stored(self->context, self->stage, collector_input(self));

	if (changes->rows > 0)
		state_apply(self->context, output->table, output->keyed, &changes);
	if (!output->is_probe || !self->context->terms.filling)
		return changes;

	/* A fill reads a probe from its table. */
	delta_destroy(changes);
	return delta_create(output->desc);
}
