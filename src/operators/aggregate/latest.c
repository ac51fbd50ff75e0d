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
#include "operators/aggregate/extremes.h"
#include "plan/stages/aggregate.h"
#include "row/delta.h"

static void latest_add(const Aggregate *aggregate, void *state, Datum value, int64 weight);
static bool comes_before(const Aggregate *aggregate, Datum value, int64 arrival,
						 const Extreme *extreme);

const AggregateMethods latest_aggregate = {
	.results = FOLD_BIT(FOLD_MIN) | FOLD_BIT(FOLD_MAX),
	.size = sizeof(Extremes),
	.add = latest_add,
	.save = extremes_save,
	.load = extremes_load,
	.result = extremes_result,
};

/* Keeps a value if it is the group's earliest or latest so far. */
static void
latest_add(const Aggregate *aggregate, void *state, Datum value, int64 weight)
{
	const FoldArgument *argument = aggregate->argument;
	Extreme *earliest = &((Extremes *) state)->min;
	Extreme *latest = &((Extremes *) state)->max;
	int64 arrival = row_int64(aggregate->position->row, argument->arrival_column);

	if (argument->min_column != 0 &&
		(!earliest->present || comes_before(aggregate, value, arrival, earliest)))
	{
		extreme_replace(aggregate, earliest, value, aggregate->position->memory);
		earliest->arrival = arrival;
	}
	if (argument->max_column != 0 &&
		(!latest->present || !comes_before(aggregate, value, arrival, latest)))
	{
		extreme_replace(aggregate, latest, value, aggregate->position->memory);
		latest->arrival = arrival;
	}
}

/* Whether a value with this number of arrival comes before one that was added earlier. */
static bool
comes_before(const Aggregate *aggregate, Datum value, int64 arrival, const Extreme *extreme)
{
	if (arrival != extreme->arrival || !aggregate->argument->ties_by_value)
		return arrival < extreme->arrival;
	return value_sorts_before(value, extreme->value, aggregate->attr->atttypid,
							  aggregate->attr->attcollation);
}
