/*
 * latest.c
 *	  The aggregates streamext.latest(value, arrival) and streamext.earliest().
 *
 * They run where a group is recomputed.  Rows that are never retracted are
 * folded by the engine instead.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "functions/latest.h"

typedef struct Choice
{
	Datum value;
	int64 arrival;
	int16 length;
	bool byval;
} Choice;

PG_FUNCTION_INFO_V1(streamext_keep_latest);
PG_FUNCTION_INFO_V1(streamext_keep_earliest);
PG_FUNCTION_INFO_V1(streamext_kept_value);

static Datum choose(FunctionCallInfo fcinfo, bool wants_latest);
static bool comes_before(FunctionCallInfo fcinfo, const Choice *choice);

/* The transition function of streamext.latest(). */
Datum
streamext_keep_latest(PG_FUNCTION_ARGS)
{
	return choose(fcinfo, true);
}

/* The transition function of streamext.earliest(). */
Datum
streamext_keep_earliest(PG_FUNCTION_ARGS)
{
	return choose(fcinfo, false);
}

/* The final function of streamext.latest() and streamext.earliest(). */
Datum
streamext_kept_value(PG_FUNCTION_ARGS)
{
	const Choice *choice = PG_ARGISNULL(0) ? NULL : (Choice *) PG_GETARG_POINTER(0);

	if (choice == NULL)
		PG_RETURN_NULL();
	return datumCopy(choice->value, choice->byval, choice->length);
}

/* Returns the state, which is NULL until there is a value, with the better of two values. */
static Datum
choose(FunctionCallInfo fcinfo, bool wants_latest)
{
	Choice *choice = PG_ARGISNULL(0) ? NULL : (Choice *) PG_GETARG_POINTER(0);
	MemoryContext context;
	MemoryContext previous;

	if (!AggCheckCallContext(fcinfo, &context))
		elog(ERROR, "transition function called outside an aggregate");
	if (PG_ARGISNULL(1) || PG_ARGISNULL(2))
	{
		fcinfo->isnull = choice == NULL;
		PG_RETURN_POINTER(choice);
	}

	if (choice == NULL)
	{
		choice = MemoryContextAlloc(context, sizeof(Choice));
		get_typlenbyval(get_fn_expr_argtype(fcinfo->flinfo, 1), &choice->length, &choice->byval);
	}
	else if (comes_before(fcinfo, choice) == wants_latest)
		PG_RETURN_POINTER(choice);
	else if (!choice->byval)
		pfree(DatumGetPointer(choice->value));

	previous = MemoryContextSwitchTo(context);
	choice->value = datumCopy(PG_GETARG_DATUM(1), choice->byval, choice->length);
	choice->arrival = PG_GETARG_INT64(2);
	MemoryContextSwitchTo(previous);
	PG_RETURN_POINTER(choice);
}

/*
 * Whether the row of a call comes before the chosen one.  Stored rows have no order of their
 * own.
 */
static bool
comes_before(FunctionCallInfo fcinfo, const Choice *choice)
{
	if (PG_GETARG_INT64(2) != choice->arrival)
		return PG_GETARG_INT64(2) < choice->arrival;
	return value_sorts_before(PG_GETARG_DATUM(1), choice->value,
							  get_fn_expr_argtype(fcinfo->flinfo, 1), PG_GET_COLLATION());
}

/*
 * Compares values of any type: by its default order, and where that does not tell, by their
 * hashes.
 */
bool
value_sorts_before(Datum a, Datum b, Oid type, Oid collation)
{
	TypeCacheEntry *entry = lookup_type_cache(type, TYPECACHE_CMP_PROC_FINFO);
	int comparison = 0;

	if (OidIsValid(entry->cmp_proc))
		comparison = DatumGetInt32(FunctionCall2Coll(&entry->cmp_proc_finfo, collation, a, b));
	if (comparison != 0)
		return comparison < 0;
	return datum_image_hash(a, entry->typbyval, entry->typlen) <
		   datum_image_hash(b, entry->typbyval, entry->typlen);
}
