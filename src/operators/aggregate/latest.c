/*
 * latest.c
 *	  Folds latest() and earliest() over rows that are never retracted.
 *
 * A group stores only the values.  Every row of a batch arrived after all that
 * earlier batches saw, so numbers need comparing only within the batch.
 */
#include "postgres.h"

#include "functions/latest.h"
#include "operators/aggregate/aggregate.h"
#include "plan/stages/fold.h"
#include "row/delta.h"
#include "row/row_key.h"

static bool comes_before(const FoldArgument *argument, Form_pg_attribute attr, Datum value,
						 int64 arrival, const Extreme *extreme);
static void replace(Extreme *extreme, Form_pg_attribute attr, Datum value, int64 arrival,
					MemoryContext context);

/* Takes in a row whose argument is not NULL.  The values are in the context. */
void
latest_fold(const FoldArgument *argument, TupleDesc input, Row row, Extreme *earliest,
			Extreme *latest, MemoryContext context)
{
	Form_pg_attribute attr = TupleDescAttr(input, argument->column - 1);
	Datum value = row.values[argument->column - 1];
	int64 arrival = row_int64(row, argument->arrival_column);

	if (argument->min_column != 0 &&
		(!earliest->present || comes_before(argument, attr, value, arrival, earliest)))
		replace(earliest, attr, value, arrival, context);
	if (argument->max_column != 0 &&
		(!latest->present || !comes_before(argument, attr, value, arrival, latest)))
		replace(latest, attr, value, arrival, context);
}

/* Whether a value comes before one that was taken in earlier. */
static bool
comes_before(const FoldArgument *argument, Form_pg_attribute attr, Datum value, int64 arrival,
			 const Extreme *extreme)
{
	if (arrival != extreme->arrival || !argument->ties_by_value)
		return arrival < extreme->arrival;
	return value_sorts_before(value, extreme->value, attr->atttypid, attr->attcollation);
}

/* Keeps a copy of a value in place of another. */
static void
replace(Extreme *extreme, Form_pg_attribute attr, Datum value, int64 arrival, MemoryContext context)
{
	MemoryContext previous = MemoryContextSwitchTo(context);

	if (extreme->present && !attr->attbyval)
		pfree(DatumGetPointer(extreme->value));
	*extreme = (Extreme){value_copy(value, attr->attbyval, attr->attlen), true, .arrival = arrival};
	MemoryContextSwitchTo(previous);
}
