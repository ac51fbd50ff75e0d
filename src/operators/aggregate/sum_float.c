/*
 * sum_float.c
 *	  Exact sums of floating-point numbers.
 *
 * Every finite double is a whole multiple of 2^-1074, so their sum is an integer
 * of about 2,100 bits.  It is kept in digits of 32 bits, each in an int64 so that
 * carries can wait, and rounded once, when it is read.
 */
#include "postgres.h"

#include <math.h>

#include "libpq/pqformat.h"
#include "port/pg_bitutils.h"
#include "utils/float.h"

#include "operators/aggregate/aggregate.h"
#include "plan/stages/aggregate.h"
#include "util/broken.h"

#define DIGIT_BITS 32
#define DIGIT_MASK INT64CONST(0xffffffff)
#define NDIGITS 70 /* room for 2^63 times the largest double, and a sign */
#define LOWEST_EXPONENT (-1074)
#define FRACTION_BITS 52
#define EXPONENT_MASK 0x7ff

/* An addition changes a digit by less than 2^33. */
#define ADDITIONS_BETWEEN_CARRIES (1 << 28)

enum SpecialValue
{
	SPECIAL_NAN,
	SPECIAL_PLUS_INFINITY,
	SPECIAL_MINUS_INFINITY,
	SPECIAL_MINUS_ZERO,
	SPECIAL_VALUES
};

typedef struct FloatSum
{
	int64 specials[SPECIAL_VALUES];
	int additions;
	int start; /* the digits outside this range are zero; it is empty while "end" is 0 */
	int end;
	int64 digits[NDIGITS];
} FloatSum;

/* A sum as sign * top * 2^exponent, where the last bit of top is set if any below it is. */
typedef struct Rounded
{
	bool negative;
	uint64 top;
	int exponent;
} Rounded;

static void add_double(FloatSum *sum, double value, int64 weight);
static inline void use_digits(FloatSum *sum, int start, int end);
static void carry(int64 *digits, int start, int end);
static bool magnitude_of(const FloatSum *sum, int64 *digits);
static bool is_special(const FloatSum *sum, int64 count, double *result);
static Rounded leading_bits(const FloatSum *sum);

/* Adds a real. */
static void
add_float4(const Aggregate *aggregate, void *state, Datum value, int64 weight)
{
	add_double(state, DatumGetFloat4(value), weight);
}

/* Adds a double precision. */
static void
add_float8(const Aggregate *aggregate, void *state, Datum value, int64 weight)
{
	add_double(state, DatumGetFloat8(value), weight);
}

/* Writes which special counts follow, those counts, the sign, and the digits that are in use. */
static void
save_float(const Aggregate *aggregate, void *state, StoredGroup *stored)
{
	FloatSum *sum = state;
	int64 digits[NDIGITS];
	int flags = magnitude_of(sum, digits) << SPECIAL_VALUES;
	int low = sum->start;
	int high = Min(sum->end + 1, NDIGITS);

	for (int i = 0; i < SPECIAL_VALUES; i++)
		flags |= (sum->specials[i] != 0) << i;
	pq_sendint8(&stored->bytes, flags);
	for (int i = 0; i < SPECIAL_VALUES; i++)
	{
		if (sum->specials[i] != 0)
			pq_sendint64(&stored->bytes, sum->specials[i]);
	}

	while (high > low && digits[high - 1] == 0)
		high--;
	while (low < high && digits[low] == 0)
		low++;
	pq_sendint8(&stored->bytes, low);
	pq_sendint8(&stored->bytes, high);
	for (int i = low; i < high; i++)
		pq_sendint32(&stored->bytes, (uint32) digits[i]);
}

/* Reads what save_float() wrote. */
static void
load_float(const Aggregate *aggregate, void *state, StoredGroup *stored)
{
	FloatSum *sum = state;
	int flags = pq_getmsgbyte(&stored->bytes);
	int64 sign = (flags & (1 << SPECIAL_VALUES)) != 0 ? -1 : 1;
	int low;
	int high;

	for (int i = 0; i < SPECIAL_VALUES; i++)
	{
		if (flags & (1 << i))
			sum->specials[i] = pq_getmsgint64(&stored->bytes);
	}
	low = pq_getmsgbyte(&stored->bytes);
	high = pq_getmsgbyte(&stored->bytes);
	if (high > NDIGITS)
		report_broken("the stream's state is damaged");
	if (low < high)
		use_digits(sum, low, high);
	for (int i = low; i < high; i++)
		sum->digits[i] = sign * pq_getmsgint(&stored->bytes, sizeof(uint32));
}

/* A sum of "count" values, rounded to double precision. */
static Datum
float8_total(void *state, int64 count)
{
	Rounded bits;
	double result;

	if (is_special(state, count, &result))
		return Float8GetDatum(result);
	bits = leading_bits(state);
	result = ldexp((double) bits.top, bits.exponent);
	if (isinf(result))
		float_overflow_error();
	return Float8GetDatum(bits.negative ? -result : result);
}

/* A sum of "count" values, rounded to real. */
static Datum
float4_total(void *state, int64 count)
{
	Rounded bits;
	double special;
	float result;

	if (is_special(state, count, &special))
		return Float4GetDatum((float) special);
	bits = leading_bits(state);
	result = ldexpf((float) bits.top, bits.exponent);
	if (isinf(result))
		float_overflow_error();
	return Float4GetDatum(bits.negative ? -result : result);
}

/* The sum or average of doubles.  PostgreSQL's average starts from plus zero. */
static Datum
float8_result(const Aggregate *aggregate, void *state, int64 count, FoldKind kind, bool *isnull)
{
	Datum total = float8_total(state, count);

	if (kind == FOLD_SUM)
		return total;
	return Float8GetDatum((0.0 + DatumGetFloat8(total)) / (double) count);
}

/* The sum of reals, or their average, which is in double precision. */
static Datum
float4_result(const Aggregate *aggregate, void *state, int64 count, FoldKind kind, bool *isnull)
{
	if (kind == FOLD_SUM)
		return float4_total(state, count);
	return float8_result(aggregate, state, count, kind, isnull);
}

/* Adds a multiple of a value. */
static void
add_double(FloatSum *sum, double value, int64 weight)
{
	uint64 bits;
	int exponent;
	int position;
	int digit;
	uint128 amount;
	int64 sign;

	if (isnan(value))
		sum->specials[SPECIAL_NAN] += weight;
	else if (isinf(value))
		sum->specials[value > 0 ? SPECIAL_PLUS_INFINITY : SPECIAL_MINUS_INFINITY] += weight;
	else if (value == 0 && signbit(value))
		sum->specials[SPECIAL_MINUS_ZERO] += weight;
	if (!isfinite(value) || value == 0)
		return;

	memcpy(&bits, &value, sizeof(bits));
	exponent = (int) (bits >> FRACTION_BITS) & EXPONENT_MASK;
	amount = bits & ((UINT64CONST(1) << FRACTION_BITS) - 1);
	if (exponent > 0)
		amount |= UINT64CONST(1) << FRACTION_BITS;
	position = Max(exponent - 1, 0);
	amount *= (uint64) (weight < 0 ? -weight : weight);
	sign = (value < 0) != (weight < 0) ? -1 : 1;

	for (digit = position / DIGIT_BITS; amount != 0; digit++, amount >>= DIGIT_BITS)
	{
		uint64 piece = (uint64) (amount & DIGIT_MASK) << (position % DIGIT_BITS);

		sum->digits[digit] += sign * (int64) (piece & DIGIT_MASK);
		sum->digits[digit + 1] += sign * (int64) (piece >> DIGIT_BITS);
	}
	use_digits(sum, position / DIGIT_BITS, digit + 1);
	if (++sum->additions >= ADDITIONS_BETWEEN_CARRIES)
	{
		use_digits(sum, sum->start, NDIGITS);
		carry(sum->digits, sum->start, sum->end);
		sum->additions = 0;
	}
}

/* Extends the range of a sum's digits that may be other than zero. */
static inline void
use_digits(FloatSum *sum, int start, int end)
{
	sum->start = sum->end == 0 ? start : Min(sum->start, start);
	sum->end = Max(sum->end, end);
}

/* Brings all digits of a range but the last, which keeps the sign, into [0, 2^32). */
static void
carry(int64 *digits, int start, int end)
{
	for (int i = start; i < end - 1; i++)
	{
		digits[i + 1] += digits[i] >> DIGIT_BITS;
		digits[i] &= DIGIT_MASK;
	}
}

/*
 * Puts the digits of the sum's absolute value into "digits", and returns whether it is negative.
 * The carries reach at most one digit beyond the sum's range.
 */
static bool
magnitude_of(const FloatSum *sum, int64 *digits)
{
	int end = Min(sum->end + 1, NDIGITS);

	memcpy(digits, sum->digits, sizeof(sum->digits));
	carry(digits, sum->start, end);
	if (digits[end - 1] >= 0)
		return false;
	for (int i = sum->start; i < end; i++)
		digits[i] = -digits[i];
	carry(digits, sum->start, end);
	return true;
}

/* Whether values without digits decide the sum, and if so what it is. */
static bool
is_special(const FloatSum *sum, int64 count, double *result)
{
	bool plus = sum->specials[SPECIAL_PLUS_INFINITY] > 0;
	bool minus = sum->specials[SPECIAL_MINUS_INFINITY] > 0;

	if (sum->specials[SPECIAL_NAN] > 0 || (plus && minus))
		*result = get_float8_nan();
	else if (plus || minus)
		*result = plus ? get_float8_infinity() : -get_float8_infinity();
	else if (sum->specials[SPECIAL_MINUS_ZERO] == count)
		*result = -0.0;
	else
		return false;
	return true;
}

/* Enough of the sum that converting it to either type rounds correctly. */
static Rounded
leading_bits(const FloatSum *sum)
{
	int64 digits[NDIGITS];
	Rounded result = {.negative = magnitude_of(sum, digits), .exponent = LOWEST_EXPONENT};
	int high = Max(Min(sum->end, NDIGITS - 1), 2);
	uint128 window = 0;
	bool sticky = false;

	while (high > 2 && digits[high] == 0)
		high--;
	for (int i = high; i >= high - 2; i--)
		window = window << DIGIT_BITS | (uint64) digits[i];
	for (int i = high - 3; i >= sum->start; i--)
		sticky |= digits[i] != 0;
	result.exponent += (high - 2) * DIGIT_BITS;

	for (; window >> 63 != 0; window >>= 1, result.exponent++)
		sticky |= (window & 1) != 0;
	result.top = (uint64) window | sticky;
	return result;
}

const AggregateMethods sum_float4 = {
	.results = FOLD_BIT(FOLD_SUM) | FOLD_BIT(FOLD_AVG),
	.size = sizeof(FloatSum),
	.add = add_float4,
	.save = save_float,
	.load = load_float,
	.result = float4_result,
};

const AggregateMethods sum_float8 = {
	.results = FOLD_BIT(FOLD_SUM) | FOLD_BIT(FOLD_AVG),
	.size = sizeof(FloatSum),
	.add = add_float8,
	.save = save_float,
	.load = load_float,
	.result = float8_result,
};
