/*
 * decimal.h
 *	  Decimals: numerics and doubles as an integer over a power of ten.
 *
 * 12.50 is 1250 at scale 2.  The functions that make a value of a decimal are part of the stored
 * format.
 */
#ifndef STREAMEXT_MARS3_DECIMAL_H
#define STREAMEXT_MARS3_DECIMAL_H

#include "mars3/compat_varlena.h"

#define MAX_DECIMAL_SCALE 9

/* The short form of a numeric on disk: a header, and digits of base 10,000. */
#define NUMERIC_BASE 10000
#define NUMERIC_BASE_PLACES 4
#define NUMERIC_FORM_MASK 0xC000
#define NUMERIC_FORM_SHORT 0x8000
#define NUMERIC_SHORT_NEGATIVE 0x2000
#define NUMERIC_SCALE_SHIFT 7
#define NUMERIC_SCALE_MASK 0x3F
#define NUMERIC_WEIGHT_MASK 0x7F /* in two's complement */

/* A numeric of more digits is not taken for a decimal.  Any int64 can be written in one more. */
#define MAX_DECIMAL_DIGITS 4
#define DECIMAL_NUMERIC_BYTES (VARHDRSZ + (MAX_DECIMAL_DIGITS + 2) * sizeof(uint16))

/* 1.5 * 2^52, near which consecutive doubles are consecutive integers, and its bits. */
#define DOUBLE_BIAS 6755399441055744.0
#define DOUBLE_BIAS_BITS UINT64CONST(0x4338000000000000)

/* Ten to a power of 0 to MAX_DECIMAL_SCALE. */
static inline int64
decimal_unit(int scale)
{
	static const int64 powers[MAX_DECIMAL_SCALE + 1] = {
		1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000, 1000000000};

	return powers[scale];
}

/* The bits of the double nearest to a decimal below 2^51.  AVX2 has no conversion from int64. */
static inline uint64
decimal_to_double(uint64 decimal, double unit)
{
	uint64 bits = decimal + DOUBLE_BIAS_BITS;
	double value;

	memcpy(&value, &bits, sizeof(value));
	value = (value - DOUBLE_BIAS) / unit;
	memcpy(&bits, &value, sizeof(bits));
	return bits;
}

/* Writes a decimal as a numeric, at an aligned place with room for DECIMAL_NUMERIC_BYTES. */
static inline void
decimal_to_numeric(int64 decimal, int scale, char *out)
{
	int fraction = (scale + NUMERIC_BASE_PLACES - 1) / NUMERIC_BASE_PLACES; /* its digits */
	uint64 rest = (decimal < 0 ? 0 - (uint64) decimal : (uint64) decimal) *
				  decimal_unit(fraction * NUMERIC_BASE_PLACES - scale);
	uint16 *words = (uint16 *) (out + VARHDRSZ);
	uint16 digits[MAX_DECIMAL_DIGITS + 1]; /* the lowest first */
	int count = 0;
	int length = 0;

	for (; rest > 0; rest /= NUMERIC_BASE)
		digits[count++] = rest % NUMERIC_BASE;
	words[0] = NUMERIC_FORM_SHORT | scale << NUMERIC_SCALE_SHIFT;
	if (count > 0)
		words[0] |= (decimal < 0 ? NUMERIC_SHORT_NEGATIVE : 0) |
					((count - 1 - fraction) & NUMERIC_WEIGHT_MASK);
	for (int i = 1; i <= count; i++)
	{
		words[i] = digits[count - i];
		length = words[i] != 0 ? i : length;
	}
	SET_VARSIZE(out, VARHDRSZ + (length + 1) * sizeof(uint16));
}

/* Reads a numeric as a decimal below 10^16; returns false if it is TOASTed or does not fit. */
static inline bool
decimal_from_numeric(const char *value, int64 *decimal, int *scale)
{
	const char *data;
	uint64 sum = 0;
	uint16 header;
	int stored;
	int fraction;
	int count;

	if (VARATT_IS_EXTERNAL(value) || VARATT_IS_COMPRESSED(value) ||
		VARSIZE_ANY_EXHDR(value) < sizeof(header))
		return false;
	data = VARDATA_ANY(value);
	memcpy(&header, data, sizeof(header));
	stored = (int) (VARSIZE_ANY_EXHDR(value) / sizeof(uint16)) - 1;
	*scale = (header >> NUMERIC_SCALE_SHIFT) & NUMERIC_SCALE_MASK;
	fraction = (*scale + NUMERIC_BASE_PLACES - 1) / NUMERIC_BASE_PLACES;
	count = (header & 0x3F) - (header & 0x40) + 1 + fraction;
	if ((header & NUMERIC_FORM_MASK) != NUMERIC_FORM_SHORT || *scale > MAX_DECIMAL_SCALE ||
		count > MAX_DECIMAL_DIGITS || stored > count)
		return false;

	for (int i = 0; i < count; i++)
	{
		uint16 digit = 0;

		if (i < stored)
			memcpy(&digit, data + (i + 1) * sizeof(digit), sizeof(digit));
		sum = sum * NUMERIC_BASE + digit;
	}
	*decimal = (int64) sum / decimal_unit(fraction * NUMERIC_BASE_PLACES - *scale);
	if (header & NUMERIC_SHORT_NEGATIVE)
		*decimal = -*decimal;
	return true;
}

#endif
