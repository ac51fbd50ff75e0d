/*
 * references.c
 *	  Limits the number of a query's streaming references.
 *
 * Planning takes more than linear time and memory in the length of a chain of joins or of nested
 * queries, and each reference may need state tables.
 */
#include "postgres.h"

#include "plan/plan.h"
#include "plan/prepare/prepare.h"

/* Raises an error if a prepared query has too many streaming references. */
void
check_reference_limits(Query *query)
{
	if (list_length(streaming_entries(query)) > MAX_STREAMING_REFERENCES)
		ereport(
			ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			errmsg("query exceeds the limit of %d streaming references", MAX_STREAMING_REFERENCES),
			errhint("Split it into several streams that feed each other."));
}
