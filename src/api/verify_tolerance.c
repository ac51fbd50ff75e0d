/*
 * verify_tolerance.c
 *	  Lets verify() accept rounding in floats, and one of two equal values for the other.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/float.h"
#include "utils/lsyscache.h"
#include "utils/tuplesort.h"
#include "utils/typcache.h"

#include "api/verify_tolerance.h"
#include "compat/compat.h"
#include "row/delta.h"
#include "row/row_key.h"

/* How far a plain sum, rounded at every step, may be from the exact one. */
#define FLOAT8_TOLERANCE 1e-9
#define FLOAT4_TOLERANCE 1e-3

/* The rows that only one side has, sorted so that near matches meet. */
typedef struct Leftovers
{
	RowSink sink;
	RowKey *key; /* on the columns that are not floats */
	List *floats;
	TupleTableSlot *slot; /* a row, then the hash of its key */
	Tuplesortstate *sides[2];
} Leftovers;

static void sort_leftover(RowSink *sink, Row row, int64 weight);
static int compare_leftovers(const Leftovers *leftovers, TupleTableSlot *a, TupleTableSlot *b);
static int compare_floats(Oid type, Datum a, Datum b);

/* Counts the differences that remain if values need only be equal, and floats only close. */
int64
verify_count_beyond_tolerance(Delta *differences)
{
	TupleDesc desc = differences->desc;
	TupleDesc wider = desc_with_bigints(desc, 1);
	Leftovers leftovers = {.sink = {.put = sort_leftover}};
	AttrNumber *keys = palloc(wider->natts * sizeof(AttrNumber));
	Oid *operators = palloc(wider->natts * sizeof(Oid));
	List *others = NIL;
	TupleTableSlot *slots[2];
	bool more[2];
	int64 count = differences->magnitude;

	keys[0] = (AttrNumber) wider->natts;
	operators[0] = Int8LessOperator;
	for (int column = 1; column <= desc->natts; column++)
	{
		Oid type = getBaseType(TupleDescAttr(desc, column - 1)->atttypid);

		if (type != FLOAT4OID && type != FLOAT8OID)
		{
			others = lappend_int(others, column);
			continue;
		}
		leftovers.floats = lappend_int(leftovers.floats, column);
		keys[list_length(leftovers.floats)] = (AttrNumber) column;
		operators[list_length(leftovers.floats)] =
			lookup_type_cache(type, TYPECACHE_LT_OPR)->lt_opr;
	}

	leftovers.key = row_key_create(desc, others, MATCH_EQUALITY);
	leftovers.slot = MakeSingleTupleTableSlot(wider, &TTSOpsVirtual);
	for (int side = 0; side < 2; side++)
		leftovers.sides[side] =
			tuplesort_begin_heap(wider, list_length(leftovers.floats) + 1, keys, operators,
								 palloc0(wider->natts * sizeof(Oid)), palloc0(wider->natts),
								 work_mem, NULL, TUPLESORT_NONE);
	delta_replay(differences, &leftovers.sink);

	for (int side = 0; side < 2; side++)
	{
		tuplesort_performsort(leftovers.sides[side]);
		slots[side] = MakeSingleTupleTableSlot(wider, &TTSOpsMinimalTuple);
		more[side] = tuplesort_gettupleslot(leftovers.sides[side], true, false, slots[side], NULL);
	}
	while (more[0] && more[1])
	{
		int order = compare_leftovers(&leftovers, slots[0], slots[1]);

		count -= order == 0 ? 2 : 0;
		if (order <= 0)
			more[0] = tuplesort_gettupleslot(leftovers.sides[0], true, false, slots[0], NULL);
		if (order >= 0)
			more[1] = tuplesort_gettupleslot(leftovers.sides[1], true, false, slots[1], NULL);
	}
	tuplesort_end(leftovers.sides[0]);
	tuplesort_end(leftovers.sides[1]);
	return count;
}

/* A RowSink that sorts a differing row with those of its side. */
static void
sort_leftover(RowSink *sink, Row row, int64 weight)
{
	Leftovers *leftovers = (Leftovers *) sink;
	TupleTableSlot *slot = ExecClearTuple(leftovers->slot);
	int ncolumns = slot->tts_tupleDescriptor->natts - 1;

	memcpy(slot->tts_values, row.values, ncolumns * sizeof(Datum));
	memcpy(slot->tts_isnull, row.nulls, ncolumns * sizeof(bool));
	slot->tts_values[ncolumns] = Int64GetDatum((int64) row_key_hash(leftovers->key, row));
	slot->tts_isnull[ncolumns] = false;
	ExecStoreVirtualTuple(slot);
	for (int64 i = 0; i < (weight < 0 ? -weight : weight); i++)
		tuplesort_puttupleslot(leftovers->sides[weight < 0], slot);
}

/* Orders two differing rows as they were sorted, with 0 for a near match. */
static int
compare_leftovers(const Leftovers *leftovers, TupleTableSlot *a, TupleTableSlot *b)
{
	TupleDesc desc = a->tts_tupleDescriptor;
	int64 hashes[2];
	ListCell *cell;

	CHECK_FOR_INTERRUPTS();
	slot_getallattrs(a);
	slot_getallattrs(b);
	hashes[0] = DatumGetInt64(a->tts_values[desc->natts - 1]);
	hashes[1] = DatumGetInt64(b->tts_values[desc->natts - 1]);
	if (hashes[0] != hashes[1])
		return hashes[0] < hashes[1] ? -1 : 1;

	foreach(cell, leftovers->floats)
	{
		int i = lfirst_int(cell) - 1;
		int order = a->tts_isnull[i] - b->tts_isnull[i];

		if (!a->tts_isnull[i] && !b->tts_isnull[i])
			order = compare_floats(getBaseType(TupleDescAttr(desc, i)->atttypid), a->tts_values[i],
								   b->tts_values[i]);
		if (order != 0)
			return order;
	}
	return row_key_equal(leftovers->key, (Row){.values = a->tts_values, .nulls = a->tts_isnull},
						 (Row){.values = b->tts_values, .nulls = b->tts_isnull})
			   ? 0
			   : -1;
}

/* Orders two floats, with 0 if they are close. */
static int
compare_floats(Oid type, Datum a, Datum b)
{
	double first = type == FLOAT4OID ? DatumGetFloat4(a) : DatumGetFloat8(a);
	double second = type == FLOAT4OID ? DatumGetFloat4(b) : DatumGetFloat8(b);
	double tolerance = type == FLOAT4OID ? FLOAT4_TOLERANCE : FLOAT8_TOLERANCE;

	if (isfinite(first) && isfinite(second) &&
		fabs(first - second) <= tolerance * Max(Max(fabs(first), fabs(second)), 1.0))
		return 0;
	return float8_cmp_internal(first, second);
}
