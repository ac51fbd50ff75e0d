/*
 * summary.c
 *	  The least and greatest value of a column in a group.
 *
 * Bounds outlive ALTER TABLE and upgrades of the collation library, so they must
 * not depend on a collation.  Strings are ordered bytewise, and other types that
 * may hold strings get no bounds.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "mars3/tier.h"

/* How the bounds of a column of this type are ordered. */
BoundOrder
bound_order_of(Oid type)
{
	TypeCacheEntry *entry = lookup_type_cache(getBaseType(type), TYPECACHE_BTREE_OPFAMILY);
	BoundOrder order = {.type = entry->btree_opintype,
						.family = entry->btree_opf,
						.width = entry->typlen,
						.by_value = entry->typbyval};

	if (order.type == TEXTOID || order.type == BPCHAROID || order.type == ANYENUMOID)
		return order;
	if (!OidIsValid(order.family) || OidIsValid(entry->typcollation) || order.type == JSONBOID ||
		get_typtype(order.type) != TYPTYPE_BASE)
		order.type = InvalidOid;
	return order;
}

/* Sets up comparisons in an order that has a type. */
void
bound_order_prepare(const BoundOrder *order, SortSupport sort)
{
	*sort = (SortSupportData){.ssup_cxt = CurrentMemoryContext, .ssup_collation = C_COLLATION_OID};
	PrepareSortSupportFromOrderingOp(
		get_opfamily_member(order->family, order->type, order->type, BTLessStrategyNumber), sort);
}

/* Appends a column's summary to a directory record. */
void
summary_append(StringInfo out, AttrNumber attnum, const BoundOrder *order, SortSupport sort,
			   const ColumnValues *column, int nrows)
{
	SummaryHeader header = {.type = order->type, .attnum = attnum, .nnulls = 0, .lengths = {0, 0}};
	const char *bytes[2] = {"", ""};
	Datum *values = column->values;
	int rows[2] = {0, 0}; /* of the bounds */

	for (int i = 0; i < nrows; i++)
	{
		if (column->nulls[i])
			header.nnulls++;
		else if (header.nnulls == i || !OidIsValid(order->type))
			rows[0] = rows[1] = i;
		else if (sort->comparator(values[i], values[rows[1]], sort) > 0)
			rows[1] = i;
		else if (sort->comparator(values[i], values[rows[0]], sort) < 0)
			rows[0] = i;
	}

	if (header.nnulls == nrows)
		header.type = InvalidOid;

	/* A bound that is too long ends this loop, and leaves the summary with none. */
	for (int i = 0; i < 2 && OidIsValid(header.type); i++)
	{
		char *value =
			order->by_value ? (char *) &values[rows[i]] : DatumGetPointer(values[rows[i]]);
		Size length = order->by_value	 ? sizeof(Datum)
					  : order->width > 0 ? (Size) order->width
										 : VARSIZE_ANY_EXHDR(value);

		bytes[i] = order->width > 0 ? value : VARDATA_ANY(value);
		header.lengths[i] = length;
		if (length > MAX_BOUND_BYTES)
			header = (SummaryHeader){
				.type = InvalidOid, .attnum = attnum, .nnulls = header.nnulls, .lengths = {0, 0}};
	}

	appendBinaryStringInfo(out, (char *) &header, sizeof(header));
	for (int i = 0; i < 2; i++)
		appendBinaryStringInfo(out, bytes[i], header.lengths[i]);
}

/* Gets the bounds out of a summary, if it has any in this order. */
bool
summary_bounds(const Summary *summary, const BoundOrder *order, Datum bounds[2],
			   BoundSpace space[2])
{
	int width = order->by_value ? (int) sizeof(Datum) : order->width;

	if (!OidIsValid(order->type) || summary->header.type != order->type)
		return false;
	for (int i = 0; i < 2; i++)
	{
		int length = summary->header.lengths[i];
		char *copy = space[i].bytes;

		if (width > 0 && length != width)
			return false;
		bounds[i] = PointerGetDatum(copy);
		if (order->by_value)
			copy = (char *) &bounds[i];
		else if (width < 0)
		{
			SET_VARSIZE(copy, VARHDRSZ + length);
			copy += VARHDRSZ;
		}
		memcpy(copy, summary->bounds[i], length);
	}
	return true;
}
