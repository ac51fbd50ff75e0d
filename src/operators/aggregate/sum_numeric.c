/*
 * sum_numeric.c
 *	  Exact sums of numerics.
 *
 * PostgreSQL gives a sum the largest scale among its values, so the values of
 * each scale are counted: 1.5 + 2.125 - 2.125 must be 1.5, not 1.500.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/numeric.h"

#include "compat/compat.h"
#include "operators/aggregate/aggregate.h"
#include "operators/aggregate/sum_numeric.h"
#include "plan/stages/aggregate.h"

/* Values that are not finite are counted under these in place of a scale. */
#define SCALE_NAN (-1)
#define SCALE_PLUS_INFINITY (-2)
#define SCALE_MINUS_INFINITY (-3)

typedef struct ScaleCount
{
	int32 scale;
	int64 count;
} ScaleCount;

static int32 scale_of(Numeric value);
static int64 *count_of(NumericSum *sum, int32 scale, MemoryContext context);
static void set_finite(NumericSum *sum, Datum value, MemoryContext context);
static Datum special_value(const char *name);

/* Adds a multiple of a value to a sum, which keeps its memory in the given context. */
void
numeric_sum_add(NumericSum *sum, Datum value, int64 weight, MemoryContext context)
{
	int32 scale;

	value = NumericGetDatum(DatumGetNumeric(value));
	scale = scale_of(DatumGetNumeric(value));
	*count_of(sum, scale, context) += weight;
	if (scale < 0)
		return;

	if (weight != 1 && (weight != -1 || sum->finite == NULL))
	{
		value = DirectFunctionCall2(numeric_mul, value, NumericGetDatum(int64_to_numeric(weight)));
		weight = 1;
	}
	if (sum->finite != NULL)
		value = DirectFunctionCall2(weight == 1 ? numeric_add : numeric_sub,
									NumericGetDatum(sum->finite), value);
	set_finite(sum, value, context);
}

/* Writes the counts that are not zero, a zero count to end them, and the finite part. */
void
numeric_sum_save(const NumericSum *sum, StringInfo buffer)
{
	Numeric finite = sum->finite != NULL ? sum->finite : int64_to_numeric(0);
	bytea *sent = DatumGetByteaP(DirectFunctionCall1(numeric_send, NumericGetDatum(finite)));

	for (int i = 0; i < sum->nscales; i++)
	{
		if (sum->scales[i].count == 0)
			continue;
		pq_sendint64(buffer, sum->scales[i].count);
		pq_sendint32(buffer, sum->scales[i].scale);
	}
	pq_sendint64(buffer, 0);
	pq_sendbytes(buffer, VARDATA(sent), (int) (VARSIZE(sent) - VARHDRSZ));
}

/* Reads what numeric_sum_save() wrote. */
void
numeric_sum_load(NumericSum *sum, StringInfo buffer, MemoryContext context)
{
	int64 count;

	while ((count = pq_getmsgint64(buffer)) != 0)
		*count_of(sum, (int32) pq_getmsgint(buffer, sizeof(int32)), context) = count;
	set_finite(sum,
			   DirectFunctionCall3(numeric_recv, PointerGetDatum(buffer),
								   ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)),
			   context);
}

/* A sum of at least one value, at the largest scale among its values. */
Datum
numeric_sum_total(const NumericSum *sum)
{
	bool special[1 - SCALE_MINUS_INFINITY] = {0};
	int32 scale = 0;

	for (int i = 0; i < sum->nscales; i++)
	{
		if (sum->scales[i].count == 0)
			continue;
		if (sum->scales[i].scale >= 0)
			scale = Max(scale, sum->scales[i].scale);
		else if (sum->scales[i].scale >= SCALE_MINUS_INFINITY)
			special[-sum->scales[i].scale] = true;
	}

	if (special[-SCALE_NAN] || (special[-SCALE_PLUS_INFINITY] && special[-SCALE_MINUS_INFINITY]))
		return special_value("NaN");
	if (special[-SCALE_PLUS_INFINITY])
		return special_value("Infinity");
	if (special[-SCALE_MINUS_INFINITY])
		return special_value("-Infinity");
	if (scale_of(sum->finite) == scale)
		return NumericGetDatum(sum->finite);
	return DirectFunctionCall2(numeric_round, NumericGetDatum(sum->finite), Int32GetDatum(scale));
}

/* The add method of sum_numeric. */
static void
add_numeric(const Aggregate *aggregate, void *state, Datum value, int64 weight)
{
	numeric_sum_add(state, value, weight, aggregate->position->memory);
}

/* The save method of sum_numeric. */
static void
save_numeric(const Aggregate *aggregate, void *state, StoredGroup *stored)
{
	numeric_sum_save(state, &stored->bytes);
}

/* The load method of sum_numeric. */
static void
load_numeric(const Aggregate *aggregate, void *state, StoredGroup *stored)
{
	numeric_sum_load(state, &stored->bytes, aggregate->position->memory);
}

/* The sum of numerics, or their average, divided as PostgreSQL's own is. */
static Datum
numeric_result(const Aggregate *aggregate, void *state, int64 count, FoldKind kind, bool *isnull)
{
	Datum total = numeric_sum_total(state);

	if (kind == FOLD_SUM)
		return total;
	return DirectFunctionCall2(numeric_div, total, NumericGetDatum(int64_to_numeric(count)));
}

/* The scale of a value, or what stands in for it. */
static int32
scale_of(Numeric value)
{
	if (numeric_is_nan(value))
		return SCALE_NAN;
	if (!numeric_is_inf(value))
		return DatumGetInt32(DirectFunctionCall1(numeric_scale, NumericGetDatum(value)));
	return DatumGetBool(DirectFunctionCall2(numeric_gt, NumericGetDatum(value),
											NumericGetDatum(int64_to_numeric(0))))
			   ? SCALE_PLUS_INFINITY
			   : SCALE_MINUS_INFINITY;
}

/* The count for a scale, which is added if need be. */
static int64 *
count_of(NumericSum *sum, int32 scale, MemoryContext context)
{
	Size size = (sum->nscales + 1) * sizeof(ScaleCount);

	for (int i = 0; i < sum->nscales; i++)
	{
		if (sum->scales[i].scale == scale)
			return &sum->scales[i].count;
	}
	sum->scales =
		sum->nscales > 0 ? repalloc(sum->scales, size) : MemoryContextAlloc(context, size);
	sum->scales[sum->nscales] = (ScaleCount){.scale = scale};
	return &sum->scales[sum->nscales++].count;
}

/* Replaces the finite part by a copy of a value. */
static void
set_finite(NumericSum *sum, Datum value, MemoryContext context)
{
	Size size = VARSIZE(DatumGetPointer(value));

	if (sum->finite == NULL)
		sum->finite = MemoryContextAlloc(context, size);
	else if (VARSIZE(sum->finite) < size)
		sum->finite = repalloc(sum->finite, size);
	memcpy(sum->finite, DatumGetPointer(value), size);
}

/* NaN or an infinity. */
static Datum
special_value(const char *name)
{
	return DirectFunctionCall3(numeric_in, CStringGetDatum(name), ObjectIdGetDatum(InvalidOid),
							   Int32GetDatum(-1));
}

const AggregateMethods sum_numeric = {
	.results = FOLD_BIT(FOLD_SUM) | FOLD_BIT(FOLD_AVG),
	.size = sizeof(NumericSum),
	.add = add_numeric,
	.save = save_numeric,
	.load = load_numeric,
	.result = numeric_result,
};
