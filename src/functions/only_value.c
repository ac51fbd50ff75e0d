/*
 * only_value.c
 *	  The functions that a streaming scalar subquery is made of.
 */
#include "postgres.h"

#include "fmgr.h"

PG_FUNCTION_INFO_V1(streamext_keep_value);
PG_FUNCTION_INFO_V1(streamext_only_value);

/* The transition function of streamext.some_value(); being strict, it keeps the first value. */
Datum
streamext_keep_value(PG_FUNCTION_ARGS)
{
	PG_RETURN_DATUM(PG_GETARG_DATUM(0));
}

/* streamext.only_value(value, rows): the value, unless the subquery had several rows. */
Datum
streamext_only_value(PG_FUNCTION_ARGS)
{
	if (!PG_ARGISNULL(1) && PG_GETARG_INT64(1) > 1)
		ereport(ERROR, errcode(ERRCODE_CARDINALITY_VIOLATION),
				errmsg("more than one row returned by a subquery used as an expression"));
	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();
	PG_RETURN_DATUM(PG_GETARG_DATUM(0));
}
