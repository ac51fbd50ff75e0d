/*
 * mark.c
 *	  The functions that stand, in a stored definition, for what plain SQL cannot say.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "utils/lsyscache.h"

PG_FUNCTION_INFO_V1(streamext_streaming);
PG_FUNCTION_INFO_V1(streamext_stream_only);

/* streamext.streaming(mode): one row of no columns, so joining to it changes nothing. */
Datum
streamext_streaming(PG_FUNCTION_ARGS)
{
	Datum no_values = 0;
	bool no_nulls = true;
	TupleDesc desc;

	if (get_call_result_type(fcinfo, NULL, &desc) != TYPEFUNC_COMPOSITE || desc->natts != 0)
		elog(ERROR, "streamext.streaming() must return a row of no columns");
	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(desc, &no_values, &no_nulls)));
}

/* The body of each function whose calls the planner replaces by columns or stages. */
Datum
streamext_stream_only(PG_FUNCTION_ARGS)
{
	ereport(
		ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		errmsg("streamext.%s() cannot be evaluated here", get_func_name(fcinfo->flinfo->fn_oid)),
		errhint("It stands for a streaming function in the stored query of a stream."));
}
