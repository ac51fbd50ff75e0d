/*
 * verify_order.c
 *	  Lets verify() accept any order in an aggregate that states none.
 *
 * In the rows that differ, each such value is replaced by the sum of its elements' hashes,
 * which no permutation changes.  Rows that then agree cancel out.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "utils/array.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"

#include "api/verify_order.h"
#include "plan/column_order.h"
#include "row/delta.h"
#include "row/row_key.h"

/* A RowSink that passes rows on with digests in place of their unordered values. */
typedef struct Digester
{
	RowSink sink;
	TupleDesc desc; /* of the original rows */
	List *orders;
	Delta *output;
} Digester;

static void put_digested(RowSink *sink, Row row, int64 weight);
static uint64 digest_array(Datum value);
static uint64 digest_jsonb(Datum value);
static uint64 digest_text(Datum value, const char *separators);
static uint64 hash_span(const char *data, Size length);

/* The differences that remain, given a ColumnOrder for each column.  The delta is consumed. */
Delta *
verify_disregard_order(Delta *differences, List *orders)
{
	Digester digester = {
		.sink = {.put = put_digested}, .desc = differences->desc, .orders = orders};
	TupleDesc desc = CreateTupleDescCopy(differences->desc);
	bool has_unordered = false;

	for (int i = 0; i < desc->natts; i++)
	{
		if (((ColumnOrder *) list_nth(orders, i))->dependence == ORDER_IRRELEVANT)
			continue;
		TupleDescInitEntry(desc, (AttrNumber) (i + 1), NULL, INT8OID, -1, 0);
		has_unordered = true;
	}
	if (!has_unordered)
		return differences;

	digester.output = delta_create(desc);
	delta_replay(differences, &digester.sink);
	delta_destroy(differences);
	return delta_consolidate(digester.output, NULL);
}

/* The RowSink of a Digester.  A value that the order decides is not compared at all. */
static void
put_digested(RowSink *sink, Row row, int64 weight)
{
	Digester *digester = (Digester *) sink;

	row = row_copy(digester->desc, digester->desc->natts, row);
	for (int i = 0; i < digester->desc->natts; i++)
	{
		const ColumnOrder *order = list_nth(digester->orders, i);
		Oid type;

		row.nulls[i] |= order->dependence == ORDER_DECIDES;
		if (row.nulls[i] || order->dependence == ORDER_IRRELEVANT)
			continue;

		type = getBaseType(TupleDescAttr(digester->desc, i)->atttypid);
		if (type_is_array(type))
			row.values[i] = UInt64GetDatum(digest_array(row.values[i]));
		else if (type == JSONBOID)
			row.values[i] = UInt64GetDatum(digest_jsonb(row.values[i]));
		else
			row.values[i] = UInt64GetDatum(digest_text(row.values[i], order->separators));
	}
	delta_add(digester->output, row, weight);
}

/* The digest of an array's elements. */
static uint64
digest_array(Datum value)
{
	ArrayType *array = DatumGetArrayTypeP(value);
	ArrayIterator iterator = array_create_iterator(array, 0, NULL);
	TupleDesc desc = CreateTemplateTupleDesc(1);
	Row element = row_create(1);
	RowKey *key;
	uint64 digest = 0;

	TupleDescInitEntry(desc, 1, NULL, ARR_ELEMTYPE(array), -1, 0);
	key = row_key_whole(desc);
	while (array_iterate(iterator, element.values, element.nulls))
	{
		uint64 hash = row_key_hash(key, element);

		digest += hash_span((char *) &hash, sizeof(hash));
	}
	return digest;
}

/* The digest of a jsonb array's elements.  Other jsonb has no order, and counts as a whole. */
static uint64
digest_jsonb(Datum value)
{
	Jsonb *json = DatumGetJsonbP(value);
	uint64 digest = 0;

	if (!JB_ROOT_IS_ARRAY(json))
		return hash_span(VARDATA(json), VARSIZE(json) - VARHDRSZ);
	for (uint32 i = 0; i < JB_ROOT_COUNT(json); i++)
	{
		Jsonb *element = JsonbValueToJsonb(getIthJsonbValueFromContainer(&json->root, i));

		digest += hash_span(VARDATA(element), VARSIZE(element) - VARHDRSZ);
	}
	return digest;
}

/* The digest of the pieces between separators in a string; with NULL for those, of its bytes. */
static uint64
digest_text(Datum value, const char *separators)
{
	text *string = DatumGetTextPP(value);
	const char *data = VARDATA_ANY(string);
	Size length = VARSIZE_ANY_EXHDR(string);
	Size start = 0;
	uint64 digest = 0;

	for (Size i = 0; i < length; i++)
	{
		if (separators != NULL && strchr(separators, data[i]) == NULL)
			continue;
		digest += hash_span(data + start, i - start) + hash_span(data + i, 1);
		start = i + 1;
	}
	return digest + hash_span(data + start, length - start);
}

/* A hash of some bytes. */
static uint64
hash_span(const char *data, Size length)
{
	return hash_bytes_extended((const unsigned char *) data, (int) length, 0);
}
