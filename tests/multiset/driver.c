/*
 * driver.c
 *	  SQL functions that use a multiset directly, for test_multiset.py.
 *
 * Each takes the multiset's table, and values of the composite type that its rows have.  The
 * order is that of the test's model: the first column as a group, the second descending with nulls
 * first, and the others ascending.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "fmgr.h"
#include "funcapi.h"
#include "utils/array.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "multiset/multiset.h"
#include "plan/planner.h"
#include "row/delta.h"
#include "row/row_order.h"

/* The column by which rows expire */
#define TIME_COLUMN 3

typedef struct Cutoff
{
	MultisetExpiry rows;
	TimestampTz time;
} Cutoff;

PG_FUNCTION_INFO_V1(driver_apply);
PG_FUNCTION_INFO_V1(driver_expire);
PG_FUNCTION_INFO_V1(driver_read);

static Multiset *open_multiset(Oid relid, TupleDesc desc);
static Row row_of(Datum value, TupleDesc desc);
static bool is_before_cutoff(MultisetExpiry *self, Datum time);

/* driver_apply(table regclass, rows anyarray, weights bigint[]) */
Datum
driver_apply(PG_FUNCTION_ARGS)
{
	ArrayType *array = PG_GETARG_ARRAYTYPE_P(1);
	const int64 *weights = (const int64 *) ARR_DATA_PTR(PG_GETARG_ARRAYTYPE_P(2));
	TupleDesc desc = lookup_rowtype_tupdesc_copy(ARR_ELEMTYPE(array), -1);
	Multiset *set = open_multiset(PG_GETARG_OID(0), desc);
	Datum *rows;
	int count;

	deconstruct_array(array, ARR_ELEMTYPE(array), -1, false, TYPALIGN_DOUBLE, &rows, NULL, &count);
	for (int i = 0; i < count; i++)
		multiset_add(set, row_of(rows[i], desc), weights[i]);
	multiset_close(set);
	PG_RETURN_VOID();
}

/* driver_expire(table regclass, example anyelement, before timestamptz): the earliest time left */
Datum
driver_expire(PG_FUNCTION_ARGS)
{
	TupleDesc desc = lookup_rowtype_tupdesc_copy(get_fn_expr_argtype(fcinfo->flinfo, 1), -1);
	Multiset *set = open_multiset(PG_GETARG_OID(0), desc);
	Cutoff cutoff = {.rows = {.column = TIME_COLUMN, .has_expired = is_before_cutoff},
					 .time = PG_GETARG_TIMESTAMPTZ(2)};
	Datum earliest;

	multiset_expire(set, &cutoff.rows);
	fcinfo->isnull = !multiset_earliest(set, TIME_COLUMN, &earliest);
	multiset_close(set);
	return earliest;
}

/*
 * driver_read(table regclass, key anyelement, nkeys int, after bool, rank bigint, steps int)
 *
 * Seeks a rank, or the key if that is negative, and moves over some rows, backward if "steps" is
 * negative.  Returns each row with its count and the cursor's rank.
 */
Datum
driver_read(PG_FUNCTION_ARGS)
{
	TupleDesc desc = lookup_rowtype_tupdesc_copy(get_fn_expr_argtype(fcinfo->flinfo, 1), -1);
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Multiset *set = open_multiset(PG_GETARG_OID(0), desc);
	MultisetCursor *cursor = multiset_cursor(set);
	Row key = row_of(PG_GETARG_DATUM(1), desc);
	int steps = PG_GETARG_INT32(5);

	InitMaterializedSRF(fcinfo, 0);

	/* The real seek then starts from a path that the cursor holds already. */
	multiset_seek_rank(cursor, abs(steps));
	if (PG_GETARG_INT64(4) >= 0)
		multiset_seek_rank(cursor, PG_GETARG_INT64(4));
	else if (PG_GETARG_BOOL(3))
		multiset_seek_after(cursor, key, PG_GETARG_INT32(2));
	else
		multiset_seek_before(cursor, key, PG_GETARG_INT32(2));

	for (int i = 0; i < abs(steps) && (steps > 0 ? multiset_next : multiset_previous)(cursor); i++)
	{
		Datum values[] = {
			HeapTupleGetDatum(heap_form_tuple(desc, cursor->row.values, cursor->row.nulls)),
			Int64GetDatum(cursor->count), Int64GetDatum(multiset_rank(cursor))};
		bool nulls[lengthof(values)] = {0};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	multiset_close(set);
	return (Datum) 0;
}

/* Opens a table as the multiset of such rows. */
static Multiset *
open_multiset(Oid relid, TupleDesc desc)
{
	Planner planner = {.plan = palloc0(sizeof(StreamPlan))};
	OrderKey *second = order_key(ORDER_BY_VALUE, 2);
	List *order = list_make2(order_key(ORDER_BY_GROUP, 1), second);

	second->descending = second->nulls_first = true;
	for (int column = 3; column <= desc->natts; column++)
		order = lappend(order, order_key(ORDER_BY_VALUE, column));
	return multiset_open(relid, packed_table_create(&planner, "test", desc, order), NULL);
}

/* The fields of a composite value. */
static Row
row_of(Datum value, TupleDesc desc)
{
	HeapTupleData tuple = {.t_data = DatumGetHeapTupleHeader(value)};
	Row row = row_create(desc->natts);

	tuple.t_len = HeapTupleHeaderGetDatumLength(tuple.t_data);
	heap_deform_tuple(&tuple, desc, row.values, row.nulls);
	return row;
}

/* Whether a time is before that of a Cutoff. */
static bool
is_before_cutoff(MultisetExpiry *self, Datum time)
{
	return DatumGetTimestampTz(time) < ((Cutoff *) self)->time;
}
