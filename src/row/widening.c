/*
 * widening.c
 *	  Type changes that keep every value, and the conversion of values across them.
 *
 * A type widens to another if each of its values is one of the other, and prints, compares and
 * sorts there as it did.  The relation is transitive, so a value that was stored several type
 * changes ago is converted in one step.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"

#include "row/widening.h"

static bool typmod_widens(Oid type, int32 from, int32 to);
static int integer_digits(Oid type);
static int numeric_precision(int32 typmod);
static int numeric_scale_bits(int32 typmod);
static Datum widen_value(const ValueWidening *widening, Datum value);
static int64 integer_value(Datum value, int16 length);
static Datum integer_as(int64 value, Oid type);
static Datum widen_array(Datum value, Oid element_type);

/* Whether all values of one type, with its modifier, are values of another. */
bool
type_widens(Oid from, int32 from_typmod, Oid to, int32 to_typmod)
{
	if (from == to)
		return typmod_widens(from, from_typmod, to_typmod);

	if (OidIsValid(get_element_type(from)) && get_array_type(get_element_type(to)) == to)
		return type_widens(get_element_type(from), from_typmod, get_element_type(to), to_typmod);
	if (from == VARCHAROID || from == TEXTOID)
		return to == TEXTOID || (to == VARCHAROID && to_typmod < 0);
	if (integer_digits(from) == 0)
		return false;
	if (to != NUMERICOID)
		return integer_digits(to) > integer_digits(from);
	return to_typmod < 0 || (numeric_scale_bits(to_typmod) == 0 &&
							 numeric_precision(to_typmod) >= integer_digits(from));
}

/* How to read a stored column as a type that its own has widened to. */
ValueWidening
widening_to(const PackedColumn *stored, Oid type)
{
	Oid element;

	if (stored->type == type)
		return (ValueWidening){0};
	if (integer_digits(stored->type) > 0 && (type == NUMERICOID || integer_digits(type) > 0))
		return (ValueWidening){.type = type, .length = stored->length};
	element = get_element_type(type);
	if (stored->length == -1 && OidIsValid(element))
		return (ValueWidening){.type = element, .is_array = true};
	return (ValueWidening){0};
}

/* Converts the first columns of a row in place.  New values are in the current memory context. */
void
widening_apply_to_row(const ValueWidening *widenings, int ncolumns, Row row)
{
	for (int i = 0; i < ncolumns; i++)
	{
		if (!row.nulls[i])
			row.values[i] = widen_value(&widenings[i], row.values[i]);
	}
}

/* Whether converting a value leaves its streamext.image_hash() the same. */
bool
widening_keeps_hash(const ValueWidening *widening, Datum value)
{
	return !widening_converts(widening) || (!widening->is_array && widening->type != NUMERICOID &&
											integer_value(value, widening->length) >= 0);
}

/* Whether one modifier of a type allows all that another does, and stores it in the same way. */
static bool
typmod_widens(Oid type, int32 from, int32 to)
{
	if (from == to)
		return true;
	switch (OidIsValid(get_element_type(type)) ? get_element_type(type) : type)
	{
		case NUMERICOID:
			return to < 0 || (from >= 0 && numeric_scale_bits(from) == numeric_scale_bits(to) &&
							  numeric_precision(from) <= numeric_precision(to));
		case TIMEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
		case TIMETZOID:
		case VARBITOID:
		case VARCHAROID:
			return to < 0 || (from >= 0 && from <= to);
		default:
			return false;
	}
}

/* The most digits that a value of an integer type has; 0 for any other type. */
static int
integer_digits(Oid type)
{
	switch (type)
	{
		case INT2OID:
			return 5;
		case INT4OID:
			return 10;
		case INT8OID:
			return 19;
		default:
			return 0;
	}
}

/* The precision in a modifier of numeric.  PostgreSQL exports nothing that reads one. */
static int
numeric_precision(int32 typmod)
{
	return (typmod - VARHDRSZ) >> 16;
}

/* The bits that hold the scale in a modifier of numeric. */
static int
numeric_scale_bits(int32 typmod)
{
	return (typmod - VARHDRSZ) & 0xffff;
}

/* Converts a value that is not NULL. */
static Datum
widen_value(const ValueWidening *widening, Datum value)
{
	if (!widening_converts(widening))
		return value;
	if (widening->is_array)
		return widen_array(value, widening->type);
	return integer_as(integer_value(value, widening->length), widening->type);
}

/* The value of an integer of this many bytes. */
static int64
integer_value(Datum value, int16 length)
{
	if (length == sizeof(int16))
		return DatumGetInt16(value);
	return length == sizeof(int32) ? DatumGetInt32(value) : DatumGetInt64(value);
}

/* An integer as a value of numeric, or of an integer type that holds it. */
static Datum
integer_as(int64 value, Oid type)
{
	if (type == NUMERICOID)
		return NumericGetDatum(int64_to_numeric(value));
	if (type == INT2OID)
		return Int16GetDatum((int16) value);
	return type == INT4OID ? Int32GetDatum((int32) value) : Int64GetDatum(value);
}

/* An array with its elements converted to a wider type. */
static Datum
widen_array(Datum value, Oid element_type)
{
	ArrayType *array = DatumGetArrayTypeP(value);
	FormData_pg_attribute element = {.atttypid = ARR_ELEMTYPE(array)};
	PackedColumn stored;
	ValueWidening widening;
	Datum *values;
	bool *nulls;
	int count;

	get_typlenbyvalalign(element.atttypid, &element.attlen, &element.attbyval, &element.attalign);
	deconstruct_array(array, element.atttypid, element.attlen, element.attbyval, element.attalign,
					  &values, &nulls, &count);
	stored = packed_column(&element);
	widening = widening_to(&stored, element_type);
	for (int i = 0; i < count; i++)
	{
		if (!nulls[i])
			values[i] = widen_value(&widening, values[i]);
	}

	get_typlenbyvalalign(element_type, &element.attlen, &element.attbyval, &element.attalign);
	return PointerGetDatum(construct_md_array(values, nulls, ARR_NDIM(array), ARR_DIMS(array),
											  ARR_LBOUND(array), element_type, element.attlen,
											  element.attbyval, element.attalign));
}
