/*
 * percentile.c
 *	  Finds percentile_cont and percentile_disc by rank, in the multiset of an argument's values.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "compat/compat.h"
#include "multiset/multiset.h"
#include "operators/aggregate/aggregate.h"
#include "plan/stages/aggregate.h"
#include "row/delta.h"
#include "util/broken.h"

/* The values of the group that is being resolved. */
typedef struct RankedValues
{
	const Aggregate *aggregate;
	int64 start; /* the rank of the least in the multiset */
	int64 count;
} RankedValues;

static void percentile_add(const Aggregate *aggregate, void *state, Datum value, int64 weight);
static void percentile_resolve(const Aggregate *aggregate, void *state, int64 count);
static Datum percentiles_at(const RankedValues *values, ArrayType *fractions);
static Datum percentile_at(const RankedValues *values, float8 fraction);
static Datum interpolate(Oid type, Datum from, Datum to, float8 share);
static Datum value_at(const RankedValues *values, int64 position);

const AggregateMethods percentile_aggregate = {
	.results = FOLD_BIT(FOLD_PERCENTILE_CONT) | FOLD_BIT(FOLD_PERCENTILE_DISC),
	.size = sizeof(CallResult),
	.add = percentile_add,
	.save = call_result_save,
	.load = call_result_load,
	.result = call_result_get,
	.resolve = percentile_resolve,
};

/* Notes that a group's values have changed.  The operator puts them in the multiset. */
static void
percentile_add(const Aggregate *aggregate, void *state, Datum value, int64 weight)
{
	((CallResult *) state)->is_current = false;
}

/* Finds a group's percentile again if its values have changed. */
static void
percentile_resolve(const Aggregate *aggregate, void *state, int64 count)
{
	CallResult *result = state;
	const Const *fraction = aggregate->call->fraction;
	RankedValues values = {.aggregate = aggregate, .count = count};
	Datum group = Int64GetDatum(aggregate->position->group);
	bool group_null = false;

	if (result->is_current || count == 0)
		return;
	multiset_seek_before(aggregate->values, (Row){.values = &group, .nulls = &group_null}, 1);
	values.start = multiset_rank(aggregate->values);
	*result = (CallResult){.is_current = true};
	if (fraction->consttype == FLOAT8OID)
		result->value = percentile_at(&values, DatumGetFloat8(fraction->constvalue));
	else
		result->value = percentiles_at(&values, DatumGetArrayTypeP(fraction->constvalue));
}

/* An array of the same shape as one of fractions, with their percentiles. */
static Datum
percentiles_at(const RankedValues *values, ArrayType *fractions)
{
	Form_pg_attribute attr = values->aggregate->attr;
	Oid type = get_element_type(values->aggregate->call->aggref->aggtype);
	Datum *elements;
	bool *nulls;
	int count;

	deconstruct_array(fractions, FLOAT8OID, sizeof(float8), FLOAT8PASSBYVAL, TYPALIGN_DOUBLE,
					  &elements, &nulls, &count);
	for (int i = 0; i < count; i++)
	{
		if (!nulls[i])
			elements[i] = percentile_at(values, DatumGetFloat8(elements[i]));
	}
	return PointerGetDatum(construct_md_array(elements, nulls, ARR_NDIM(fractions),
											  ARR_DIMS(fractions), ARR_LBOUND(fractions), type,
											  attr->attlen, attr->attbyval, attr->attalign));
}

/* The percentile for one fraction. */
static Datum
percentile_at(const RankedValues *values, float8 fraction)
{
	float8 place;
	Datum before;

	if (values->aggregate->call->kind == FOLD_PERCENTILE_DISC)
		return value_at(values, Max((int64) ceil(fraction * (float8) values->count) - 1, 0));

	place = fraction * (float8) (values->count - 1);
	before = value_at(values, (int64) floor(place));
	if (floor(place) == place)
		return before;
	return interpolate(values->aggregate->argument->type, before,
					   value_at(values, (int64) ceil(place)), place - floor(place));
}

/*
 * The float8 or interval that lies a share of the way between two.  It rounds as PostgreSQL does.
 */
static Datum
interpolate(Oid type, Datum from, Datum to, float8 share)
{
	Datum distance;

	if (type == FLOAT8OID)
		return Float8GetDatum(DatumGetFloat8(from) +
							  share * (DatumGetFloat8(to) - DatumGetFloat8(from)));
	distance = DirectFunctionCall2(interval_mi, to, from);
	return DirectFunctionCall2(
		interval_pl, DirectFunctionCall2(interval_mul, distance, Float8GetDatum(share)), from);
}

/* A copy of the value that has this many of its group's before it, in the call's order. */
static Datum
value_at(const RankedValues *values, int64 position)
{
	const Aggregate *aggregate = values->aggregate;
	MultisetCursor *cursor = aggregate->values;

	if (aggregate->call->descending)
		position = values->count - 1 - position;
	multiset_seek_rank(cursor, values->start + position);
	if (!multiset_next(cursor) ||
		row_int64(cursor->row, VALUES_GROUP) != aggregate->position->group)
		report_broken("a group's values are missing from the stream's state");
	return value_copy(cursor->row.values[VALUES_VALUE - 1], aggregate->attr->attbyval,
					  aggregate->attr->attlen);
}
