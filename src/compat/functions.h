/*
 * functions.h
 *	  The differences between PostgreSQL versions in the handling of SQL functions.
 */
#ifndef STREAMEXT_COMPAT_FUNCTIONS_H
#define STREAMEXT_COMPAT_FUNCTIONS_H

#include "catalog/pg_proc.h"
#include "executor/functions.h"

/*
 * Coerces the outputs of a function's query to its result, which may replace the query.  Returns
 * whether they are the columns of a row, rather than one value.
 */
static inline bool
compat_coerce_function_result(Query **query, Oid type, TupleDesc columns)
{
	List *statement = list_make1(*query);
	bool is_row;

#if PG_VERSION_NUM >= 180000
	is_row = check_sql_fn_retval(list_make1(statement), type, columns, PROKIND_FUNCTION, true);
#elif PG_VERSION_NUM >= 170000
	is_row =
		check_sql_fn_retval(list_make1(statement), type, columns, PROKIND_FUNCTION, true, NULL);
#else
	is_row = check_sql_fn_retval(list_make1(statement), type, columns, true, NULL);
#endif
	*query = linitial(statement);
	return is_row;
}

#endif
