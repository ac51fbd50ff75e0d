/*
 * methods.c
 *	  Chooses the aggregates that a plan asks of an argument.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "operators/aggregate/aggregate.h"
#include "plan/stages/aggregate.h"

static const AggregateMethods *sum_methods(Oid type);
static Datum count_result(const Aggregate *aggregate, void *state, int64 count, FoldKind kind,
						  bool *isnull);

/* count() has no state, since the operator counts the values of every argument. */
static const AggregateMethods count_aggregate = {
	.results = FOLD_BIT(FOLD_COUNT),
	.has_empty_result = true,
	.result = count_result,
};

/* The AggregateMethods that an argument's calls share, in the order of their stored states. */
List *
aggregates_of_argument(const FoldArgument *argument)
{
	List *methods = list_make1((void *) &count_aggregate);

	if (argument->summed)
		methods = lappend(methods, (void *) sum_methods(argument->type));
	if (argument->squared)
		methods = lappend(methods, (void *) &variance_aggregate);
	if (argument->arrival_column != 0)
		methods = lappend(methods, (void *) &latest_aggregate);
	else if (argument->min_column != 0 || argument->max_column != 0)
		methods = lappend(methods, (void *) &extremes_aggregate);
	return methods;
}

/* The AggregateMethods of a call that has a state to itself. */
const AggregateMethods *
aggregate_of_call(const FoldCall *call)
{
	if (fold_call_is_pick(call))
		return &pick_aggregate;
	return call->kind == FOLD_TRANSITION ? &transition_aggregate : &percentile_aggregate;
}

/* How values of a type are summed. */
static const AggregateMethods *
sum_methods(Oid type)
{
	switch (type)
	{
		case INT2OID:
			return &sum_int2;
		case INT4OID:
			return &sum_int4;
		case INT8OID:
			return &sum_int8;
		case MONEYOID:
			return &sum_money;
		case INTERVALOID:
			return &sum_interval;
		case FLOAT4OID:
			return &sum_float4;
		case FLOAT8OID:
			return &sum_float8;
		case NUMERICOID:
			return &sum_numeric;
		default:
			elog(ERROR, "cannot sum values of type %u", type);
	}
}

/* The result method of count(). */
static Datum
count_result(const Aggregate *aggregate, void *state, int64 count, FoldKind kind, bool *isnull)
{
	return Int64GetDatum(count);
}
