/*
 * subquery.c
 *	  The operator for a subquery's result, which has at most one row for each key.
 *
 * Blocks left-join its table, so to them a key without a row has a row of NULLs.
 * Its changes say so too: a row that comes takes the place of that one.
 */
#include "postgres.h"

#include "compat/compat.h"
#include "operators/operator.h"
#include "operators/state.h"
#include "plan/plan.h"
#include "row/delta.h"
#include "row/row_key.h"

typedef struct Completer
{
	RowSink sink;
	int nvalues; /* the columns before the key */
	Row absent;
	Delta *output;
} Completer;

static Delta *subquery_finish(Operator *self, DeltaForm form);
static void complete_row(RowSink *sink, Row row, int64 weight);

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
	Completer completer = {.sink.put = complete_row,
						   .nvalues = probe->desc->natts - list_length(probe->key),
						   .absent = row_create(probe->desc->natts),
						   .output = delta_create(probe->desc)};

	input->form = DELTA_RAW;
	state_apply(self->context, probe->table, true, &input);
	if (!self->context->terms.filling)
		delta_replay(input, &completer.sink);
	delta_destroy(input);
	return delta_consolidate(completer.output, NULL);
}

/* A RowSink that passes on a change, and the opposite one to the key's row of NULLs. */
static void
complete_row(RowSink *sink, Row row, int64 weight)
{
	Completer *completer = (Completer *) sink;

	for (int i = 0; i < completer->output->desc->natts; i++)
	{
		completer->absent.values[i] = row.values[i];
		completer->absent.nulls[i] = row.nulls[i] || i < completer->nvalues;
	}
	delta_add(completer->output, row, weight);
	delta_add(completer->output, completer->absent, -weight);
}
