/*
 * row_key.c
 *	  Hashes and compares rows on some of their columns.
 *
 * The hashes are stored, in expression indexes on streamext.image_hash() and
 * streamext.key_hash(), so they must never change.  They let an index find rows
 * whatever their types and however wide they are.  NULLs match each other.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/nbtree.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/datum.h"
#include "utils/typcache.h"

#include "compat/compat.h"
#include "row/row_key.h"
#include "util/assertions.h"

#define NULL_HASH UINT64CONST(0x5bd1e9955bd1e995)

typedef enum ValueClass
{
	VALUE_SCALAR, /* passed by value */
	VALUE_BYTES,

	/* Equal rows can differ in bytes: their fields may be compressed or not. */
	VALUE_RECORD,
	VALUE_RECORD_ARRAY,
	VALUE_OPERATOR /* compared with the type's "=" */
} ValueClass;

typedef struct KeyColumn
{
	int position;
	ValueClass class;
	int16 length;
	Datum mask; /* the bits of a scalar that count */
	Oid collation;
	TypeCacheEntry *type;
} KeyColumn;

struct RowKey
{
	int ncolumns;
	KeyColumn columns[FLEXIBLE_ARRAY_MEMBER];
};

/* The fields of a row value or the elements of an array. */
typedef struct Parts
{
	int count;
	Row row;
	TupleDesc desc; /* of a row value */
	Oid element_type;
} Parts;

PG_FUNCTION_INFO_V1(streamext_image_hash);
PG_FUNCTION_INFO_V1(streamext_key_hash);

static Datum hash_arguments(FunctionCallInfo fcinfo, KeyMatch match);
static KeyColumn describe_column(Oid type, int32 typmod, Oid collation, KeyMatch match);
static inline uint64 combine(uint64 hash, uint64 value);
static uint64 hash_value(const KeyColumn *column, Datum value);
static bool values_equal(const KeyColumn *column, Datum a, Datum b);
static uint64 hash_parts(const KeyColumn *column, Datum value);
static int compare_images(const KeyColumn *column, Datum a, Datum b);
static int compare_bytes(const KeyColumn *column, Datum a, Datum b);
static int compare_parts(const KeyColumn *column, Datum a, Datum b);
static inline int compare_numbers(uint64 a, uint64 b);
static Parts take_apart(const KeyColumn *column, Datum value);
static KeyColumn describe_part(const Parts *parts, int i);

/* streamext.image_hash(VARIADIC "any") */
Datum
streamext_image_hash(PG_FUNCTION_ARGS)
{
	return hash_arguments(fcinfo, MATCH_IMAGE);
}

/* streamext.key_hash(VARIADIC "any") */
Datum
streamext_key_hash(PG_FUNCTION_ARGS)
{
	return hash_arguments(fcinfo, MATCH_EQUALITY);
}

/* A key on these columns, which are numbered from 1. */
RowKey *
row_key_create(TupleDesc desc, List *columns, KeyMatch match)
{
	RowKey *key = palloc(offsetof(RowKey, columns) + list_length(columns) * sizeof(KeyColumn));

	key->ncolumns = list_length(columns);
	for (int i = 0; i < key->ncolumns; i++)
	{
		int position = list_nth_int(columns, i) - 1;
		Form_pg_attribute attr = TupleDescAttr(desc, position);

		key->columns[i] =
			describe_column(attr->atttypid, attr->atttypmod, attr->attcollation, match);
		key->columns[i].position = position;
	}
	return key;
}

/* The key under which only identical rows match. */
RowKey *
row_key_whole(TupleDesc desc)
{
	return row_key_create(desc, first_columns(desc->natts), MATCH_IMAGE);
}

/* Whether each column of a key bears on its hash.  One whose type has no hash function does not. */
bool
row_key_has_hash(const RowKey *key)
{
	for (int i = 0; i < key->ncolumns; i++)
	{
		if (key->columns[i].class == VALUE_OPERATOR && !OidIsValid(key->columns[i].type->hash_proc))
			return false;
	}
	return true;
}

/* The hash of a row's key. */
uint64
row_key_hash(const RowKey *key, Row row)
{
	uint64 hash = 0;

	for (int i = 0; i < key->ncolumns; i++)
	{
		const KeyColumn *column = &key->columns[i];

		if (row.nulls[column->position])
			hash = combine(hash, NULL_HASH);
		else if (column->class == VALUE_SCALAR)
			hash = combine(hash, row.values[column->position] & column->mask);
		else
			hash = combine(hash, hash_value(column, row.values[column->position]));
	}
	return hash;
}

/* Whether two rows have the same key. */
bool
row_key_equal(const RowKey *key, Row a, Row b)
{
	for (int i = 0; i < key->ncolumns; i++)
	{
		const KeyColumn *column = &key->columns[i];
		int position = column->position;

		if (a.nulls[position] != b.nulls[position])
			return false;
		if (!a.nulls[position] && !values_equal(column, a.values[position], b.values[position]))
			return false;
	}
	return true;
}

/*
 * Orders rows by a key that matches images, so that only those with the same key tie.  The order
 * means nothing, but state is stored in it.
 */
int
row_key_compare_images(const RowKey *key, Row a, Row b)
{
	for (int i = 0; i < key->ncolumns; i++)
	{
		const KeyColumn *column = &key->columns[i];
		int position = column->position;
		int result = a.nulls[position] - b.nulls[position];

		if (result == 0 && !a.nulls[position])
			result = compare_images(column, a.values[position], b.values[position]);
		if (result != 0)
			return result;
	}
	return 0;
}

/* Whether values of this type are equal only if they are identical. */
bool
equality_is_image(Oid type, int32 typmod, Oid collation)
{
	TypeCacheEntry *entry;
	Oid function;

	type = getBaseTypeAndTypmod(type, &typmod);
	if (type == NUMERICOID && typmod >= 0)
		return true;
	if (type == INTERVALOID || (type == BPCHAROID && typmod < 0))
		return false;

	entry = lookup_type_cache(type, TYPECACHE_EQ_OPR | TYPECACHE_BTREE_OPFAMILY);
	if (!OidIsValid(entry->eq_opr))
		return true;
	if (!OidIsValid(entry->btree_opf))
		return false;
	function = get_opfamily_proc(entry->btree_opf, entry->btree_opintype, entry->btree_opintype,
								 BTEQUALIMAGE_PROC);
	return OidIsValid(function) &&
		   DatumGetBool(
			   OidFunctionCall1Coll(function, collation, ObjectIdGetDatum(entry->btree_opintype)));
}

/* The integer list 1, 2, ..., count. */
List *
first_columns(int count)
{
	List *columns = NIL;

	for (int column = 1; column <= count; column++)
		columns = lappend_int(columns, column);
	return columns;
}

/* Hashes a function's arguments as row_key_hash() would a row of them. */
static Datum
hash_arguments(FunctionCallInfo fcinfo, KeyMatch match)
{
	RowKey *key = fcinfo->flinfo->fn_extra;
	Datum values[FUNC_MAX_ARGS];
	bool nulls[FUNC_MAX_ARGS];

	if (key == NULL)
	{
		Node *call = fcinfo->flinfo->fn_expr;

		if (call == NULL || !IsA(call, FuncExpr))
			elog(ERROR, "could not determine the types of the arguments");
		key = MemoryContextAlloc(fcinfo->flinfo->fn_mcxt,
								 offsetof(RowKey, columns) + PG_NARGS() * sizeof(KeyColumn));
		key->ncolumns = PG_NARGS();
		for (int i = 0; i < PG_NARGS(); i++)
		{
			Node *arg = list_nth(((FuncExpr *) call)->args, i);

			key->columns[i] =
				describe_column(exprType(arg), exprTypmod(arg), exprCollation(arg), match);
			key->columns[i].position = i;
		}
		fcinfo->flinfo->fn_extra = key;
	}

	for (int i = 0; i < key->ncolumns; i++)
	{
		values[i] = PG_GETARG_DATUM(i);
		nulls[i] = PG_ARGISNULL(i);
	}
	PG_RETURN_INT64((int64) row_key_hash(key, (Row){.values = values, .nulls = nulls}));
}

/* Decides how values of a type are hashed and compared. */
static KeyColumn
describe_column(Oid type, int32 typmod, Oid collation, KeyMatch match)
{
	KeyColumn column = {.collation = collation};
	Oid element;
	bool byval;

	get_typlenbyval(type, &column.length, &byval);
	if (match == MATCH_EQUALITY && !equality_is_image(type, typmod, collation))
	{
		column.class = VALUE_OPERATOR;
		column.type = lookup_type_cache(type, TYPECACHE_EQ_OPR_FINFO | TYPECACHE_HASH_PROC_FINFO);
	}
	else if (byval)
	{
		/* Whether a narrow value is sign-extended depends on where it came from. */
		column.class = VALUE_SCALAR;
		column.mask = ~(Datum) 0 >> (sizeof(Datum) - column.length) * BITS_PER_BYTE;
	}
	else if (type_is_rowtype(type))
		column.class = VALUE_RECORD;
	else if (OidIsValid(element = get_base_element_type(type)) && type_is_rowtype(element))
		column.class = VALUE_RECORD_ARRAY;
	else
		column.class = VALUE_BYTES;
	return column;
}

/* Mixes one more value into a hash. */
static inline uint64
combine(uint64 hash, uint64 value)
{
	hash = (hash ^ value) * UINT64CONST(0x9e3779b97f4a7c15) + 1;
	hash = (hash ^ (hash >> 32)) * UINT64CONST(0xd6e8feb86659fd93);
	return hash ^ (hash >> 32);
}

/* The hash of a value that is not NULL. */
static uint64
hash_value(const KeyColumn *column, Datum value)
{
	switch (column->class)
	{
		case VALUE_SCALAR:
			return value & column->mask;
		case VALUE_BYTES:
			return datum_image_hash(value, false, column->length);
		case VALUE_OPERATOR:
			/* A type that cannot hash leaves all the work to its equality. */
			if (!OidIsValid(column->type->hash_proc))
				return 0;
			return DatumGetUInt32(
				FunctionCall1Coll(&column->type->hash_proc_finfo, column->collation, value));
		default:
			return hash_parts(column, value);
	}
}

/* Whether two values that are not NULL match. */
static bool
values_equal(const KeyColumn *column, Datum a, Datum b)
{
	switch (column->class)
	{
		case VALUE_SCALAR:
			return ((a ^ b) & column->mask) == 0;
		case VALUE_BYTES:
			return datum_image_eq(a, b, false, column->length);
		case VALUE_OPERATOR:
			return DatumGetBool(
				FunctionCall2Coll(&column->type->eq_opr_finfo, column->collation, a, b));
		default:
			return compare_parts(column, a, b) == 0;
	}
}

/* Hashes a row value or an array of them.  NULLs are left out: a row type can gain fields. */
static uint64
hash_parts(const KeyColumn *column, Datum value)
{
	Parts parts = take_apart(column, value);
	uint64 hash = 0;

	for (int i = 0; i < parts.count; i++)
	{
		if (!parts.row.nulls[i])
		{
			KeyColumn part = describe_part(&parts, i);

			hash = combine(hash, hash_value(&part, parts.row.values[i]));
		}
	}
	return hash;
}

/* Orders two values that are not NULL by their images. */
static int
compare_images(const KeyColumn *column, Datum a, Datum b)
{
	StreamAssert(column->class != VALUE_OPERATOR);
	if (column->class == VALUE_SCALAR)
		return compare_numbers(a & column->mask, b & column->mask);
	if (column->class == VALUE_BYTES)
		return compare_bytes(column, a, b);
	return compare_parts(column, a, b);
}

/* Orders two values that are passed by reference by their bytes, without any header. */
static int
compare_bytes(const KeyColumn *column, Datum a, Datum b)
{
	struct varlena *first;
	struct varlena *second;
	Size first_length;
	Size second_length;
	int result;

	if (column->length > 0)
		return memcmp(DatumGetPointer(a), DatumGetPointer(b), column->length);
	if (column->length == -2)
		return strcmp(DatumGetCString(a), DatumGetCString(b));

	first = PG_DETOAST_DATUM_PACKED(a);
	second = PG_DETOAST_DATUM_PACKED(b);
	first_length = VARSIZE_ANY_EXHDR(first);
	second_length = VARSIZE_ANY_EXHDR(second);
	result = memcmp(VARDATA_ANY(first), VARDATA_ANY(second), Min(first_length, second_length));
	return result != 0 ? result : compare_numbers(first_length, second_length);
}

/* Orders two row values, or two arrays of them, by the images of their parts. */
static int
compare_parts(const KeyColumn *column, Datum a, Datum b)
{
	Parts first = take_apart(column, a);
	Parts second = take_apart(column, b);
	int result = compare_numbers(first.count, second.count);

	if (result == 0 && column->class == VALUE_RECORD_ARRAY)
	{
		ArrayType *x = DatumGetArrayTypeP(a);
		ArrayType *y = DatumGetArrayTypeP(b);

		/* The lower bounds follow the dimensions. */
		result = compare_numbers(ARR_NDIM(x), ARR_NDIM(y));
		if (result == 0)
			result = memcmp(ARR_DIMS(x), ARR_DIMS(y), sizeof(int) * 2 * ARR_NDIM(x));
	}

	for (int i = 0; result == 0 && i < first.count; i++)
	{
		KeyColumn part;

		result = first.row.nulls[i] - second.row.nulls[i];
		if (result != 0 || first.row.nulls[i])
			continue;
		if (first.desc != NULL)
			result = compare_numbers(TupleDescAttr(first.desc, i)->atttypid,
									 TupleDescAttr(second.desc, i)->atttypid);
		part = describe_part(&first, i);
		if (result == 0)
			result = compare_images(&part, first.row.values[i], second.row.values[i]);
	}
	return result;
}

/* Orders two numbers. */
static inline int
compare_numbers(uint64 a, uint64 b)
{
	return (a > b) - (a < b);
}

/* Splits a row value or an array.  Dropped fields come out as NULL. */
static Parts
take_apart(const KeyColumn *column, Datum value)
{
	Parts parts = {0};
	HeapTupleData tuple = {0};

	check_stack_depth();
	if (column->class == VALUE_RECORD_ARRAY)
	{
		ArrayType *array = DatumGetArrayTypeP(value);

		parts.element_type = ARR_ELEMTYPE(array);
		deconstruct_array(array, parts.element_type, -1, false, TYPALIGN_DOUBLE, &parts.row.values,
						  &parts.row.nulls, &parts.count);
		return parts;
	}

	tuple.t_data = DatumGetHeapTupleHeader(value);
	tuple.t_len = HeapTupleHeaderGetDatumLength(tuple.t_data);
	parts.desc = lookup_rowtype_tupdesc_copy(HeapTupleHeaderGetTypeId(tuple.t_data),
											 HeapTupleHeaderGetTypMod(tuple.t_data));
	parts.count = parts.desc->natts;
	parts.row.values = palloc(parts.count * sizeof(Datum));
	parts.row.nulls = palloc(parts.count * sizeof(bool));
	heap_deform_tuple(&tuple, parts.desc, parts.row.values, parts.row.nulls);
	for (int i = 0; i < parts.count; i++)
		parts.row.nulls[i] |= TupleDescAttr(parts.desc, i)->attisdropped;
	return parts;
}

/* Describes one field or element. */
static KeyColumn
describe_part(const Parts *parts, int i)
{
	Oid type = parts->desc != NULL ? TupleDescAttr(parts->desc, i)->atttypid : parts->element_type;

	return describe_column(type, -1, InvalidOid, MATCH_IMAGE);
}
