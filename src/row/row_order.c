/*
 * row_order.c
 *	  A total order of rows, in which only identical rows tie.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/sortsupport.h"
#include "utils/typcache.h"

#include "row/delta.h"
#include "row/row_key.h"
#include "row/row_order.h"

#define SIGN_BIT (UINT64CONST(1) << 63)

typedef enum Comparison
{
	COMPARE_INTEGERS, /* values that are passed by value, as signed integers */
	COMPARE_VALUES,	  /* by the type's btree operator class */
	COMPARE_IMAGES,
	COMPARE_HASHES
} Comparison;

typedef struct SortKey
{
	Comparison comparison;
	int position;	   /* of the column; of the last one, if several are hashed */
	bool hashes_row;   /* all columns up to that one, nulls included */
	int direction;	   /* 1 or -1 */
	int null_order;	   /* 1 if nulls come last, else -1 */
	int shift;		   /* the bits of an int64 that an integer does not fill */
	Oid type;		   /* the column's base type */
	SortSupport order; /* for COMPARE_VALUES */
	RowKey *columns;   /* for COMPARE_IMAGES and COMPARE_HASHES */
} SortKey;

struct RowOrder
{
	TupleDesc desc;
	MemoryContext scratch; /* for taking records apart */
	int nkeys;
	SortKey keys[FLEXIBLE_ARRAY_MEMBER];
};

static SortKey sort_key_for(TupleDesc desc, const OrderKey *wanted);
static SortKey image_key(TupleDesc desc, int column);
static bool sorts_as_integer(Oid type);
static inline int compare_key(const RowOrder *order, const SortKey *key, Row a, Row b);
static int compare_in_scratch(const RowOrder *order, const SortKey *key, Row a, Row b);
static inline int64 integer_of(const SortKey *key, Datum value);
static inline bool key_prefix(const SortKey *key, Row row, uint64 *prefix);
static inline uint64 float_prefix(float8 value);

/* An ascending key with nulls last. */
OrderKey *
order_key(OrderKind kind, int column)
{
	OrderKey *key = palloc(sizeof(OrderKey));

	*key = (OrderKey){.kind = kind, .column = column};
	return key;
}

/* The order by a list of OrderKeys, and then by image, in the current memory context. */
RowOrder *
row_order_create(TupleDesc desc, List *keys)
{
	RowOrder *order =
		palloc0(offsetof(RowOrder, keys) + (list_length(keys) + desc->natts) * sizeof(SortKey));
	Bitmapset *decided = NULL; /* columns that are identical in rows which tie so far */
	ListCell *cell;

	order->desc = desc;
	order->scratch = scratch_create();
	foreach(cell, keys)
	{
		SortKey key = sort_key_for(desc, lfirst(cell));

		if (key.comparison == COMPARE_INTEGERS || key.comparison == COMPARE_IMAGES)
			decided = bms_add_member(decided, key.position + 1);
		order->keys[order->nkeys++] = key;
	}
	for (int column = 1; column <= desc->natts; column++)
	{
		if (!bms_is_member(column, decided))
			order->keys[order->nkeys++] = image_key(desc, column);
	}
	return order;
}

/* The descriptor of the rows that an order sorts. */
TupleDesc
row_order_desc(const RowOrder *order)
{
	return order->desc;
}

/* The number of an order's keys, with the hidden ones. */
int
row_order_length(const RowOrder *order)
{
	return order->nkeys;
}

/* Compares two rows.  The result is zero only if they are identical. */
int
row_order_compare(const RowOrder *order, Row a, Row b)
{
	return row_order_compare_first(order, order->nkeys, a, b);
}

/* Compares two rows by an order's first keys, and reads no other columns. */
int
row_order_compare_first(const RowOrder *order, int nkeys, Row a, Row b)
{
	for (int i = 0; i < nkeys; i++)
	{
		int result = compare_key(order, &order->keys[i], a, b);

		if (result != 0)
			return result;
	}
	return 0;
}

/* The number of leading keys in which two rows tie. */
int
row_order_common_keys(const RowOrder *order, Row a, Row b)
{
	int count = 0;

	while (count < order->nkeys && compare_key(order, &order->keys[count], a, b) == 0)
		count++;
	return count;
}

/* Whether an order's first keys depend on a column. */
bool
row_order_reads_column(const RowOrder *order, int nkeys, int column)
{
	for (const SortKey *key = order->keys; key < order->keys + nkeys; key++)
	{
		if (key->position == column - 1 || (key->hashes_row && key->position >= column))
			return true;
	}
	return false;
}

/* A row's prefix, by which a sort can do most comparisons without reading the row. */
OrderPrefix
row_order_prefix(const RowOrder *order, Row row)
{
	OrderPrefix prefix = {0};

	if (order->nkeys > 0 && key_prefix(&order->keys[0], row, &prefix.first) && order->nkeys > 1)
		(void) key_prefix(&order->keys[1], row, &prefix.second);
	return prefix;
}

/* Decides how a key is compared. */
static SortKey
sort_key_for(TupleDesc desc, const OrderKey *wanted)
{
	Form_pg_attribute attr;
	SortKey key;
	Oid less;

	if (wanted->kind == ORDER_BY_HASH)
		return (SortKey){.comparison = COMPARE_HASHES,
						 .position = wanted->column - 1,
						 .hashes_row = true,
						 .direction = wanted->descending ? -1 : 1,
						 .columns =
							 row_key_create(desc, first_columns(wanted->column), MATCH_IMAGE)};

	attr = TupleDescAttr(desc, wanted->column - 1);
	key = image_key(desc, wanted->column);
	key.direction = wanted->descending ? -1 : 1;
	key.null_order = wanted->nulls_first ? -1 : 1;
	key.type = getBaseType(attr->atttypid);
	if (attr->attbyval && sorts_as_integer(key.type))
		return key;
	if (wanted->kind == ORDER_BY_GROUP &&
		equality_is_image(attr->atttypid, attr->atttypmod, attr->attcollation))
		return key;

	less = lookup_type_cache(attr->atttypid, TYPECACHE_LT_OPR)->lt_opr;
	if (wanted->kind == ORDER_BY_GROUP && !OidIsValid(less))
	{
		key.comparison = COMPARE_HASHES;
		key.columns = row_key_create(desc, list_make1_int(wanted->column), MATCH_EQUALITY);
		return key;
	}
	key.comparison = COMPARE_VALUES;
	key.order = palloc0(sizeof(SortSupportData));
	key.order->ssup_cxt = CurrentMemoryContext;
	key.order->ssup_collation = attr->attcollation;
	PrepareSortSupportFromOrderingOp(less, key.order);
	return key;
}

/* The key under which only identical values of a column tie. */
static SortKey
image_key(TupleDesc desc, int column)
{
	Form_pg_attribute attr = TupleDescAttr(desc, column - 1);
	SortKey key = {
		.comparison = COMPARE_INTEGERS, .position = column - 1, .direction = 1, .null_order = 1};

	if (attr->attbyval)
		key.shift = ((int) sizeof(int64) - attr->attlen) * BITS_PER_BYTE;
	else
	{
		key.comparison = COMPARE_IMAGES;
		key.columns = row_key_create(desc, list_make1_int(column), MATCH_IMAGE);
	}
	return key;
}

/* Whether a base type's values are signed integers, and sort as those. */
static bool
sorts_as_integer(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID || type == BOOLOID ||
		   type == DATEOID || type == TIMEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID;
}

/* Compares two rows by one key. */
static inline int
compare_key(const RowOrder *order, const SortKey *key, Row a, Row b)
{
	int position = key->position;
	int result;

	if (unlikely(!key->hashes_row && (a.nulls[position] || b.nulls[position])))
		return (a.nulls[position] - b.nulls[position]) * key->null_order;
	if (likely(key->comparison == COMPARE_INTEGERS))
	{
		int64 first = integer_of(key, a.values[position]);
		int64 second = integer_of(key, b.values[position]);

		return ((first > second) - (first < second)) * key->direction;
	}
	if (key->comparison == COMPARE_VALUES)
		result = key->order->comparator(a.values[position], b.values[position], key->order);
	else
		result = compare_in_scratch(order, key, a, b);
	return ((result > 0) - (result < 0)) * key->direction;
}

/* Compares images or hashes, and frees what that allocates. */
static int
compare_in_scratch(const RowOrder *order, const SortKey *key, Row a, Row b)
{
	MemoryContext previous = MemoryContextSwitchTo(order->scratch);
	int result;

	if (key->comparison == COMPARE_IMAGES)
		result = row_key_compare_images(key->columns, a, b);
	else
	{
		int64 first = (int64) row_key_hash(key->columns, a);
		int64 second = (int64) row_key_hash(key->columns, b);

		result = (first > second) - (first < second);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextReset(order->scratch);
	return result;
}

/* A value that is passed by value, as a signed integer. */
static inline int64
integer_of(const SortKey *key, Datum value)
{
	return (int64) ((uint64) value << key->shift) >> key->shift;
}

/*
 * Maps a row's key to a number that never falls as the key rises.  Returns whether only rows
 * that tie in the key have that number.
 */
static inline bool
key_prefix(const SortKey *key, Row row, uint64 *prefix)
{
	bool is_float =
		key->comparison == COMPARE_VALUES && (key->type == FLOAT4OID || key->type == FLOAT8OID);
	Datum value;

	if (key->comparison != COMPARE_INTEGERS && !is_float)
		return false;
	if (row.nulls[key->position])
	{
		*prefix = key->null_order > 0 ? PG_UINT64_MAX : 0;
		return false;
	}
	value = row.values[key->position];
	if (!is_float)
		*prefix = (uint64) integer_of(key, value) ^ SIGN_BIT;
	else
		*prefix =
			float_prefix(key->type == FLOAT4OID ? DatumGetFloat4(value) : DatumGetFloat8(value));
	if (key->direction < 0)
		*prefix = ~*prefix;

	/* Nulls share the least and the greatest number. */
	return *prefix != 0 && *prefix != PG_UINT64_MAX;
}

/* A number that sorts as PostgreSQL sorts floats: the zeroes tie, and every NaN comes last. */
static inline uint64
float_prefix(float8 value)
{
	uint64 bits;

	if (isnan(value))
		return PG_UINT64_MAX - 1;
	if (value == 0)
		return SIGN_BIT;
	memcpy(&bits, &value, sizeof(bits));
	return (bits & SIGN_BIT) != 0 ? ~bits : bits | SIGN_BIT;
}
