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

/* Values that are not finite are counted under these in place of a scale. */
#define SCALE_NAN (-1)
#define SCALE_PLUS_INFINITY (-2)
#define SCALE_MINUS_INFINITY (-3)

typedef struct ScaleCount
{
	int32 scale;
	int64 count;
} ScaleCount;

typedef struct NumericSum
{
	Numeric finite; /* NULL for zero */
	int nscales;
	ScaleCount *scales;
} NumericSum;

static int32 scale_of(Numeric value);
static int64 *count_of(NumericSum *sum, int32 scale, MemoryContext context);
static void set_finite(NumericSum *sum, Datum value, MemoryContext context);
static Datum special_value(const char *name);

/* Adds a value. */
static void
add_numeric(void *state, Datum value, int64 weight, MemoryContext context)
{
	NumericSum *sum = state;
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
static void
save_numeric(void *state, StringInfo buffer)
{
	NumericSum *sum = state;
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

/* Reads what save_numeric() wrote. */
static void
load_numeric(void *state, StringInfo buffer, MemoryContext context)
{
	int64 count;

	while ((count = pq_getmsgint64(buffer)) != 0)
		*count_of(state, (int32) pq_getmsgint(buffer, sizeof(int32)), context) = count;
	set_finite(state,
			   DirectFunctionCall3(numeric_recv, PointerGetDatum(buffer),
								   ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)),
			   context);
}

/* The sum. */
static Datum
numeric_total(void *state, int64 count)
{
	NumericSum *sum = state;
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

/* The average, divided as PostgreSQL's own is. */
static Datum
numeric_average(void *state, int64 count)
{
	return DirectFunctionCall2(numeric_div, numeric_total(state, count),
							   NumericGetDatum(int64_to_numeric(count)));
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
	sum->scales[sum->nscales] = (ScaleCount){scale, 0};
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

const SumMethods sum_numeric = {sizeof(NumericSum), add_numeric,   save_numeric,
								load_numeric,		numeric_total, numeric_average};
