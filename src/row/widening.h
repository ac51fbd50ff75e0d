/*
 * widening.h
 *	  Type changes that keep every value, and the conversion of values across them.
 */
#ifndef STREAMEXT_ROW_WIDENING_H
#define STREAMEXT_ROW_WIDENING_H

#include "row/row_format.h"
#include "row/row_key.h"

/* How stored values become those of a wider type.  All zeroes if they serve as they are. */
typedef struct ValueWidening
{
	Oid type;	  /* the wider integer type, or numeric; of the elements if is_array */
	int16 length; /* of the stored integers, unless is_array */
	bool is_array;
} ValueWidening;

extern bool type_widens(Oid from, int32 from_typmod, Oid to, int32 to_typmod);
extern ValueWidening widening_to(const PackedColumn *stored, Oid type);
extern void widening_apply_to_row(const ValueWidening *widenings, int ncolumns, Row row);
extern bool widening_keeps_hash(const ValueWidening *widening, Datum value);

/* Whether values must be converted. */
static inline bool
widening_converts(const ValueWidening *widening)
{
	return OidIsValid(widening->type);
}

#endif
