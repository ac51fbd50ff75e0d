/*
 * select.c
 *	  The operator that passes its rows on.
 */
#include "postgres.h"

#include "compat/compat.h"
#include "operators/operator.h"
#include "row/delta.h"

static Delta *select_finish(Operator *self, DeltaForm form);

const OperatorMethods select_operator = {
	.begin = collector_begin,
	.finish = select_finish,
	.is_portable = operator_is_always_portable,
};

/* Returns the input as it is.  Its pairs are still pairs only if the output has kept the key. */
static Delta *
select_finish(Operator *self, DeltaForm form)
{
	Delta *delta = collector_input(self);

	delta->form = self->stage->output->unique ? form : Min(form, DELTA_NET);
	return delta;
}
