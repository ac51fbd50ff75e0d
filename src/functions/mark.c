/*
 * mark.c
 *	  The function that stands for the word STREAMING in a stored definition.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"

PG_FUNCTION_INFO_V1(streamext_streaming);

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
